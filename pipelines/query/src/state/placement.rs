//! Where a row goes among its key's panes, or whether it is too late for all of them.

use std::ops::Range;

use super::{Group, Refusal};
use crate::plan::{Grouping, Window};

pub(super) struct Placement {
    pub index: usize,
    pub span: Range<i64>,
    pub is_new: bool,
}

impl Placement {
    #[inline]
    pub fn find(
        grouping: &Grouping,
        group: Option<&Group>,
        time: i64,
        watermark: i64,
    ) -> Result<Self, Refusal> {
        let pane = |index| group.and_then(|group| group.panes.get(index)).map(|pane| &pane.span);
        let index_from = |start| group.map_or(0, |group| group.index_from(start));
        match grouping.window {
            Window::Unbounded => Ok(Self { index: 0, span: 0..1, is_new: group.is_none() }),
            Window::LastRows(_) => {
                let row =
                    group.and_then(|group| group.panes.back()).map_or(0, |last| last.span.end);
                Ok(Self { index: index_from(row), span: row..row + 1, is_new: true })
            }
            Window::Hop(hop) => {
                if time < watermark && hop.first_end(time) + grouping.timing.lateness <= watermark {
                    return Err(Refusal::Late { watermark });
                }
                let start = time - time.rem_euclid(hop.pane);
                let index = index_from(start);
                let is_new = pane(index).is_none_or(|span| span.start != start);
                Ok(Self { index, span: start..start + hop.pane, is_new })
            }
            Window::Session { gap } => {
                let (next, span) = (index_from(time + 1), time..time + gap);
                let around =
                    next.checked_sub(1).and_then(pane).filter(|session| session.end > time);
                // Anywhere else, it could belong to a session that has closed.
                if time < watermark && around.is_none_or(|session| session.end <= watermark) {
                    return Err(Refusal::Late { watermark });
                }
                let is_new =
                    around.is_none() && pane(next).is_none_or(|next| next.start >= span.end);
                Ok(Self { index: next - usize::from(around.is_some()), span, is_new })
            }
        }
    }
}
