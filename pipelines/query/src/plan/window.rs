//! The kinds of window, their arithmetic, and the options that say when they close.

use troika_expressions::sqlparser::ast::{Expr, Ident};
use troika_expressions::time::interval_ms;
use troika_expressions::{Mistake, arguments};

use super::literals::number;

/// Bounds the work of one row, and of inserting one pane.
const MAX_PANES: i64 = 100_000;
pub(super) const MAX_ROWS: usize = 10_000;
/// A late row is followed by a new row for each closed window that it falls in.
const MAX_UPDATES: i64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Window {
    /// Running aggregates.
    Unbounded,
    LastRows(usize),
    /// `TUMBLE` is a hop by the window's size.
    Hop(Hop),
    Session {
        gap: i64,
    },
}

/// Windows that start at every multiple of `slide`. Each is made of whole panes, which it shares
/// with the windows that it overlaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hop {
    pub slide: i64,
    pub size: i64,
    pub pane: i64,
}

impl Hop {
    /// The end of the first window that ends after `time`.
    pub fn first_end(self, time: i64) -> i64 {
        time - (time - self.size).rem_euclid(self.slide) + self.slide
    }

    /// The end of the last window that holds `time`.
    pub fn last_end(self, time: i64) -> i64 {
        time - time.rem_euclid(self.slide) + self.size
    }
}

impl Window {
    pub(super) const FUNCTIONS: [&str; 4] = ["tumble", "hop", "session", "last_rows"];

    /// The window that `tree` calls for, if any, with its time.
    pub(super) fn parse(tree: &Expr) -> Result<Option<(Self, Option<&Expr>)>, Mistake> {
        let Expr::Function(call) = tree else { return Ok(None) };
        let name = call.name.to_string();
        if !Self::FUNCTIONS.contains(&name.as_str()) || call.over.is_some() || call.filter.is_some()
        {
            return Ok(None);
        }
        Ok(Some(match (name.as_str(), &arguments(tree, call)?[..]) {
            ("tumble", &[time, size]) => (Self::hop(size, size)?, Some(time)),
            ("hop", &[time, slide, size]) => (Self::hop(slide, size)?, Some(time)),
            ("session", &[time, gap]) => (Self::Session { gap: length(gap)? }, Some(time)),
            ("last_rows", &[count]) => (Self::LastRows(number(count, 1..=MAX_ROWS)?), None),
            _ => {
                let cause = "expected TUMBLE(time, size), HOP(time, slide, size), \
                             SESSION(time, gap) or LAST_ROWS(count)";
                return Err(Mistake::about(tree, cause));
            }
        }))
    }

    fn hop(slide_tree: &Expr, size: &Expr) -> Result<Self, Mistake> {
        let (slide, size) = (length(slide_tree)?, length(size)?);
        let (mut pane, mut rest) = (size, slide);
        while rest > 0 {
            (pane, rest) = (rest, pane % rest);
        }
        let cause = if slide > size {
            "the slide is longer than the window: write HOP(time, slide, size)".into()
        } else if size / pane > MAX_PANES {
            format!(
                "the size must be at most {MAX_PANES} times a length that divides it and the slide"
            )
        } else {
            return Ok(Self::Hop(Hop { slide, size, pane }));
        };
        Err(Mistake::about(slide_tree, cause))
    }

    /// Whether rows come as windows close, rather than one for each row of input.
    pub fn is_timed(self) -> bool {
        matches!(self, Self::Hop(_) | Self::Session { .. })
    }

    /// For fingerprints, so it never changes.
    pub(super) fn signature(self) -> String {
        match self {
            Self::Unbounded => "unbounded".into(),
            Self::LastRows(count) => format!("rows {count}"),
            Self::Hop(Hop { slide, size, .. }) => format!("hop {slide} {size}"),
            Self::Session { gap } => format!("session {gap}"),
        }
    }
}

fn length(tree: &Expr) -> Result<i64, Mistake> {
    match interval_ms(tree)? {
        0 => Err(Mistake::about(tree, "this interval cannot be zero")),
        ms => Ok(ms),
    }
}

/// How event time moves, in milliseconds. All are zero for other windows.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timing {
    /// How far the watermark stays behind the newest event.
    pub delay: i64,
    /// How long a closed window still takes rows.
    pub lateness: i64,
    /// After this much silence, event time moves with the clock.
    pub idle: i64,
    /// How far event time may run ahead of the clock.
    pub skew: i64,
}

impl Timing {
    pub(super) fn parse(
        options: &[(Ident, Expr)],
        window: Window,
        is_ranked: bool,
    ) -> Result<Self, Mistake> {
        let mut timing = Self { delay: 5000, lateness: 0, idle: 5000, skew: 0 };
        for (index, (name, value)) in options.iter().enumerate() {
            let refuse = |cause: &str| Err(Mistake::at(name.span.start, cause));
            let lowercase = name.value.to_lowercase();
            let option = match lowercase.as_str() {
                "watermark" => &mut timing.delay,
                "lateness" => &mut timing.lateness,
                "idle" => &mut timing.idle,
                "skew" => &mut timing.skew,
                _ => return refuse("the options are watermark, lateness, idle and skew"),
            };
            if options[..index].iter().any(|(other, _)| other.value.to_lowercase() == lowercase) {
                return refuse("this option is given twice");
            }
            *option = interval_ms(value)?;
            if let Window::Hop(hop) = window
                && timing.lateness.min(hop.size) / hop.slide > MAX_UPDATES
            {
                return refuse(&format!("lateness may be at most {MAX_UPDATES} slides"));
            }
        }
        // A newer row cannot stand in for a session that has merged, or a rank that is lost.
        if is_ranked || matches!(window, Window::Session { .. }) {
            timing.delay += std::mem::take(&mut timing.lateness);
        }
        Ok(timing)
    }
}
