//! From a statement to its plan, clause by clause.

use troika_expressions::sqlparser::ast::Expr;
use troika_expressions::{Mistake, Scalar, json};
use twox_hash::XxHash3_64;

use super::aggregates::Over;
use super::binder::{Binder, Stage, built_in_name, given_name, is_per_row};
use super::literals::number;
use super::{Column, Grouping, Key, Output, Plan, Ranking, Slot, Template, Timing, Window, places};
use crate::Source;
use crate::syntax::Statement;

/// Looking a key up by its text tries two readings of each part.
const MAX_KEYS: usize = 8;
/// The best rows of a window are held until all of its keys have been seen.
const MAX_LIMIT: usize = 1000;

pub(crate) fn build(statement: &Statement) -> Result<Plan, Mistake> {
    // The key and the window are needed first, but `OVER` reveals them only on the way.
    match plan(statement, None)? {
        (plan, None) => Ok(plan),
        (_, Some(_)) if !statement.group_by.is_empty() => {
            Err(Mistake::about(&statement.group_by[0], "GROUP BY cannot be combined with OVER"))
        }
        (_, Some(over)) => plan(statement, Some(&over)).map(|(plan, _)| plan),
    }
}

fn plan(statement: &Statement, over: Option<&Over>) -> Result<(Plan, Option<Over>), Mistake> {
    let source = places::source(&statement.source)?;
    let sample =
        statement.sample.as_ref().map(|percent| number(percent, 0.0..=100.0)).transpose()?;
    let mut binder = Binder::new(statement);
    let unnest = statement.unnest.as_ref().map(|(array, _)| binder.bind(array, 0)).transpose()?;
    binder.element = statement.unnest.as_ref().map(|(_, name)| name);
    let filter = statement.filter.as_ref().map(|filter| binder.bind(filter, 0)).transpose()?;
    let (keys, time) = group_by(statement, over, &mut binder)?;
    let event_time = time.map(|time| binder.bind(time, 0)).transpose()?;
    let event_time =
        event_time.filter(|slot| !matches!(binder.columns[*slot], Column::ArrivalTime));

    binder.stage = Stage::Output;
    let outputs = outputs(statement, &mut binder)?;
    let having = statement.having.as_ref().map(|having| binder.bind(having, 0)).transpose()?;
    let ranking = ranking(statement, &mut binder)?;
    let at = statement.sink.name.span.start;
    let (sink, topic) = places::sink(&statement.sink, |text| {
        Template::parse(text, at, |name| {
            if let Some(output) = outputs.iter().find(|output| output.name == name) {
                Ok(output.value)
            } else if statement.star.is_some() || keys.iter().any(|key| key.name == name) {
                binder.named(name, at, 0)
            } else {
                Err(Mistake::at(at, format!("{{{name}}} is not a column of the select list")))
            }
        })
    })?;

    let Binder {
        columns, fields, lookups, aggregates, window, over, keys: key_trees, steps, ..
    } = binder;
    let timing = match (event_time, statement.options.first()) {
        (Some(_), _) => Timing::parse(&statement.options, window, ranking.is_some())?,
        (None, None) => Timing::default(),
        (None, Some((name, _))) => {
            return Err(Mistake::at(name.span.start, "options are for windows on event time"));
        }
    };
    let is_grouped = !statement.group_by.is_empty() || !aggregates.is_empty();
    if let (false, Some(having)) = (is_grouped, &statement.having) {
        return Err(Mistake::about(having, "HAVING needs GROUP BY or an aggregate: use WHERE"));
    }
    let grouping = is_grouped.then_some(Grouping {
        keys,
        window,
        time: event_time,
        timing,
        aggregates,
        having,
        ranking,
    });
    let fingerprint = grouping.as_ref().map_or(0, |grouping| {
        let trees = statement.unnest.iter().map(|(array, _)| array).chain(key_trees).chain(time);
        fingerprint(&source, trees, grouping)
    });
    let (sample, star) = (sample.map(|percent: f64| percent / 100.0), statement.star.is_some());
    let plan = Plan {
        source,
        sink,
        columns,
        fields,
        lookups,
        sample,
        unnest,
        filter,
        grouping,
        star,
        outputs,
        topic,
        fingerprint,
        steps,
    };
    Ok((plan, over))
}

/// Tells `binder` the window and the keys, and gives the keys and the window's time.
fn group_by<'s>(
    statement: &'s Statement,
    over: Option<&'s Over>,
    binder: &mut Binder<'s>,
) -> Result<(Vec<Key>, Option<&'s Expr>), Mistake> {
    let (mut keys, mut time) = (Vec::new(), None);
    binder.window = over.and_then(|over| over.window).unwrap_or(Window::Unbounded);
    for tree in over.map_or(&statement.group_by, |over| &over.partition) {
        if let Some((window, its_time)) = Window::parse(tree)? {
            if binder.window != Window::Unbounded {
                return Err(Mistake::about(tree, "a statement can have only one window"));
            }
            (binder.window, time) = (window, its_time);
            continue;
        }
        let items = &statement.items;
        let item = match tree {
            Expr::Value(_) => Some(number(tree, 1..=items.len())? - 1),
            Expr::Identifier(name) => {
                let is_bound =
                    matches!(built_in_name(name).as_str(), "window_start" | "window_end");
                let is_window = |tree| matches!(Window::parse(tree), Ok(Some((_, Some(_)))));
                if is_bound && statement.group_by.iter().any(is_window) {
                    let cause = "the window already groups by this: write payload.name for a field";
                    return Err(Mistake::about(tree, cause));
                }
                items
                    .iter()
                    .position(|item| given_name(item) == Some(&name.value) && is_per_row(item))
            }
            _ => None,
        };
        if keys.len() == MAX_KEYS {
            return Err(Mistake::about(tree, format!("a key may have at most {MAX_KEYS} parts")));
        }
        let (tree, value) = match item {
            Some(item) => (&items[item].value, binder.item(item, 0)?),
            None => (tree, binder.bind(tree, 0)?),
        };
        let name = items.iter().find(|item| item.value == *tree).and_then(given_name);
        keys.push(Key { name: name.map_or_else(|| tree.to_string(), String::from), value });
        binder.keys.push(tree);
    }
    Ok((keys, time))
}

fn outputs(statement: &Statement, binder: &mut Binder<'_>) -> Result<Vec<Output>, Mistake> {
    if let Some(star) = statement.star.filter(|_| binder.window.is_timed()) {
        return Err(Mistake::at(star, "a window's row has no *: name its keys and aggregates"));
    }
    let mut outputs = Vec::<Output>::new();
    for (index, item) in statement.items.iter().enumerate() {
        let value = binder.item(index, 0)?;
        let name = given_name(item).map_or_else(|| item.value.to_string(), String::from);
        if outputs.iter().any(|output| output.name == name) {
            let cause = format!("two columns are named {name}: give one an alias");
            return Err(Mistake::about(&item.value, cause));
        }
        outputs.push(output(name, value));
    }
    if let (Some(_), Some(element)) = (statement.star, binder.element)
        && outputs.iter().all(|output| output.name != element.value)
    {
        outputs.push(output(element.value.clone(), binder.add(Column::Element)));
    }
    Ok(outputs)
}

fn output(name: String, value: Slot) -> Output {
    let mut label = Vec::new();
    json::write(&Scalar::Text(name.as_str().into()), &mut label);
    label.push(b':');
    Output { name, label, value }
}

fn ranking(statement: &Statement, binder: &mut Binder<'_>) -> Result<Option<Ranking>, Mistake> {
    let Some(ranking) = &statement.ranking else { return Ok(None) };
    if !matches!(binder.window, Window::Hop(_)) {
        let cause =
            "ORDER BY ranks the keys of a TUMBLE or a HOP: elsewhere use top or approx_top_k";
        return Err(Mistake::about(&ranking.order[0].0, cause));
    }
    let order = ranking.order.iter().map(|(tree, descending)| {
        let slot = match tree {
            Expr::Value(_) => binder.item(number(tree, 1..=statement.items.len())? - 1, 0),
            _ => binder.bind(tree, 0),
        };
        slot.map(|slot| (slot, *descending))
    });
    let order = order.collect::<Result<_, _>>()?;
    Ok(Some(Ranking { order, limit: number(&ranking.limit, 1..=MAX_LIMIT)? }))
}

/// Covers all that gives stored state its meaning. Changing this discards users' state.
fn fingerprint<'t>(
    source: &Source,
    trees: impl Iterator<Item = &'t Expr>,
    grouping: &Grouping,
) -> u64 {
    let source = match source {
        Source::Topic(filter) => format!("topic {filter}"),
        Source::Queue(name) => format!("queue {name}"),
        Source::Stream(name) => format!("stream {name}"),
    };
    let mut parts = vec![source, grouping.window.signature(), grouping.timing.lateness.to_string()];
    parts.extend(trees.map(Expr::to_string));
    parts.extend(grouping.aggregates.iter().map(|aggregate| aggregate.text.clone()));
    XxHash3_64::oneshot(parts.join("\0").as_bytes())
}
