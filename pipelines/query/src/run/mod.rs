//! A query at work.

mod closing;
mod current;
mod intake;
mod output;
mod row;

use std::sync::Arc;

use closing::{Cost, Leaders, Windows};
use intake::Intake;
use output::Rendered;
use troika_expressions::{Meter, Mistake};

use crate::plan::Lookup;
use crate::state::State;
use crate::{Host, Message, OnChange, Query, SqlError, StateError, Table};

/// The processor time that one message or one window may take, and what a message's size adds.
const BASE_TIME_MS: u64 = 1_000;
const BYTES_PER_MS: u64 = 4 << 10;

/// A query with its state. `Send`.
pub struct Running {
    program: Program,
    /// `None` unless the query groups.
    state: Option<State>,
    leaders: Leaders,
    /// Buffers, kept so that a message needs no allocation.
    key: Vec<u8>,
    rendered: Rendered,
}

/// A query with its tables.
struct Program {
    query: Query,
    /// For each lookup of the plan, its table and the column's index.
    tables: Vec<(Arc<Table>, usize)>,
    /// It starts again for each message, window and question.
    meter: Meter,
}

impl Running {
    /// Starts with no state. Fails if a table is missing, or lacks what the statement asks of it.
    pub fn new(
        query: &Query,
        state_limit_bytes: usize,
        tables: &dyn Fn(&str) -> Option<Arc<Table>>,
    ) -> Result<Self, SqlError> {
        let mut running = Self {
            program: Program { query: query.clone(), tables: Vec::new(), meter: Meter::new(0) },
            state: query
                .plan
                .grouping
                .as_ref()
                .map(|grouping| State::new(grouping, state_limit_bytes)),
            leaders: Leaders::default(),
            key: Vec::new(),
            rendered: Rendered::default(),
        };
        running.replace_tables(tables).map(|()| running)
    }

    /// Looks things up in newer tables from now on. On failure the old ones stay.
    pub fn replace_tables(
        &mut self,
        tables: &dyn Fn(&str) -> Option<Arc<Table>>,
    ) -> Result<(), SqlError> {
        let query = &self.program.query;
        let found = query.plan.lookups.iter().map(|lookup| {
            find_column(lookup, tables(&lookup.table))
                .map_err(|cause| query.error(&Mistake::at(lookup.location, cause)))
        });
        self.program.tables = found.collect::<Result<_, _>>()?;
        Ok(())
    }

    /// Takes back all stored entries, in any order, before the first message.
    pub fn restore<K: AsRef<[u8]>, V: AsRef<[u8]>>(
        &mut self,
        entries: impl IntoIterator<Item = (K, V)>,
    ) -> Result<(), StateError> {
        let mut entries = entries.into_iter();
        let (Some(grouping), Some(state)) = (&self.program.query.plan.grouping, &mut self.state)
        else {
            return entries.next().map_or(Ok(()), |_| Err(StateError));
        };
        let restored = entries
            .try_for_each(|(key, value)| state.restore(grouping, key.as_ref(), value.as_ref()));
        state.resume(grouping);
        restored.ok_or(StateError)
    }

    /// Takes one message. A window's first row comes from [`Self::close_windows`].
    pub fn push(&mut self, message: &Message<'_>, host: &mut dyn Host) {
        let Self { program, state, key, rendered, .. } = self;
        program.meter.restart(BASE_TIME_MS + message.payload.len() as u64 / BYTES_PER_MS);
        Intake { program, state: state.as_mut(), host, key, rendered, cost: Cost::default() }
            .take(message);
        if let (Some(grouping), Some(state)) = (&program.query.plan.grouping, state)
            && grouping.window.is_timed()
        {
            state.note_arrival(message.arrival_ms);
        }
    }

    /// Whether the last message may have taken long, so that a driver should look at its clock.
    #[inline]
    pub fn has_toiled(&self) -> bool {
        self.program.meter.is_notable()
    }

    /// Lets time pass. Call it only when the source has nothing left that arrived before `now_ms`.
    pub fn tick(&mut self, now_ms: i64) {
        self.state.iter_mut().for_each(|state| state.tick(now_ms));
    }

    /// When to [`tick`](Self::tick) if no message comes first. It can be in the past.
    pub fn next_tick_ms(&self) -> Option<i64> {
        self.state.as_ref()?.next_tick()
    }

    /// Ends the input, as when trying a statement on samples: every open window becomes due.
    pub fn finish(&mut self) {
        self.state.iter_mut().for_each(State::finish);
    }

    /// Emits the rows of about `budget` due windows at most, and tells whether more are due.
    /// Messages may be pushed and changes taken between calls.
    pub fn close_windows(&mut self, budget: usize, host: &mut dyn Host) -> bool {
        let Self { program, state, leaders, rendered, .. } = self;
        let (Some(grouping), Some(state)) = (&program.query.plan.grouping, state) else {
            return false;
        };
        Windows { program, grouping, state, cost: &mut Cost::default() }
            .close(budget, leaders, rendered, host)
    }

    /// Gives each entry that changed since the last call, once: its key (at most 9 bytes) and its
    /// value, or `None` to delete it.
    pub fn take_changes(&mut self, change: &mut OnChange<'_>) {
        self.state.iter_mut().for_each(|state| state.take_changes(change));
    }

    /// What counts towards the state limit.
    pub fn state_bytes(&self) -> usize {
        self.state.as_ref().map_or(0, |state| state.groups.bytes)
    }

    /// How many keys have state.
    pub fn keys(&self) -> usize {
        self.state.as_ref().map_or(0, |state| state.groups.all.len())
    }

    /// Windows that end by this time are due.
    pub fn watermark_ms(&self) -> Option<i64> {
        self.state.as_ref()?.watermark()
    }
}

fn find_column(lookup: &Lookup, table: Option<Arc<Table>>) -> Result<(Arc<Table>, usize), String> {
    let Lookup { table: name, column, .. } = lookup;
    let table = table.ok_or_else(|| format!("there is no table {name}"))?;
    let index = table.column(column).ok_or_else(|| {
        format!("table {name} has no column {column}, only {}", table.columns().join(", "))
    })?;
    if lookup.by_prefix {
        table.check_prefixes().map_err(|error| format!("table {name}, {error}"))?;
    }
    Ok((table, index))
}
