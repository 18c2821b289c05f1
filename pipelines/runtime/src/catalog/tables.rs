//! The CSV tables that pipelines look things up in.

use std::sync::Arc;

use tokio::task::block_in_place;
use tracing::error;
use troika_query::{Running, Table};

use super::{Site, TABLES, own_identity, rules};
use crate::run::{Pipeline, store};
use crate::{Error, TableView};

/// The index is for small rows, so a table is stored in pieces.
const PIECE_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Kept {
    pub table: Arc<Table>,
    bytes: usize,
    is_declared: bool,
}

impl Kept {
    /// It blocks.
    pub fn parse(csv: &[u8], is_declared: bool) -> Result<Self, Error> {
        let table = Table::parse(csv).map_err(|fault| Error::Invalid(fault.to_string()))?;
        Ok(Self { table: Arc::new(table), bytes: csv.len(), is_declared })
    }
}

fn space_of(table: &str) -> Arc<str> {
    format!("t/{table}").into()
}

impl Site {
    pub(super) fn table(&self, name: &str) -> Option<Arc<Table>> {
        self.tables.lock().get(name).map(|kept| kept.table.clone())
    }

    pub fn table_views(&self) -> Vec<TableView> {
        let view = |(name, kept): (&String, &Kept)| TableView {
            vhost: self.vhost.clone(),
            name: name.clone(),
            rows: kept.table.rows(),
            bytes: kept.bytes,
            is_declared: kept.is_declared,
        };
        self.tables.lock().iter().map(view).collect()
    }

    /// Empty if no table of that name is stored.
    pub fn stored_csv(&self, name: &str) -> Vec<u8> {
        let mut pieces = self.broker.state(&self.vhost, &space_of(name));
        pieces.sort_unstable();
        Vec::from_iter(pieces.into_iter().map(|(_, piece)| piece)).concat()
    }

    /// It blocks.
    pub(super) fn load_tables(&self) {
        for (name, _) in self.broker.state(&self.vhost, TABLES) {
            let name = String::from_utf8_lossy(&name).into_owned();
            match Kept::parse(&self.stored_csv(&name), false) {
                Ok(kept) => drop(self.tables.lock().insert(name, kept)),
                Err(cause) => error!("table {name} cannot be read: {cause}"),
            }
        }
    }

    /// Says whether it is new. The pipelines that use it see it from their next message on.
    pub async fn put_table(self: Arc<Self>, name: String, csv: Vec<u8>) -> Result<bool, Error> {
        let _changing = self.tasks.lock().await;
        rules::check_name("table", &name)?;
        self.check_changeable_table(&name)?;
        self.check_room_for_table(&name, csv.len())?;
        let kept = block_in_place(|| Kept::parse(&csv, false))?;
        let with_new =
            |it: &str| if it == name { Some(kept.table.clone()) } else { self.table(it) };
        let users = self.users_of(&name);
        // One that lacks another table too is not running, and has no say.
        let is_complete = |user: &&Arc<Pipeline>| {
            user.query.tables().into_iter().all(|table| with_new(table).is_some())
        };
        for user in users.iter().filter(is_complete) {
            block_in_place(|| Running::new(&user.query, 0, &with_new)).map_err(|error| {
                Error::Invalid(format!(
                    "pipeline '{}' could not use it: {}",
                    user.name, error.cause
                ))
            })?;
        }

        let (space, numbered) = (space_of(&name), (0u32..).zip(csv.chunks(PIECE_BYTES)));
        let pieces = numbered.map(|(at, piece)| (at.to_be_bytes().into(), Some(piece.into())));
        let listed = store::put(&TABLES.into(), vec![(name.as_bytes().into(), Some([].into()))]);
        let steps = vec![store::clear(&space), store::put(&space, pieces.collect()), listed];
        self.link(own_identity()).await?.store(steps).await?;

        let is_new = self.tables.lock().insert(name, kept).is_none();
        block_in_place(|| {
            for user in users {
                let mut engine = user.engine.lock();
                engine
                    .as_mut()
                    .map(|it| it.replace_tables(&|name| self.table(name)))
                    .transpose()?;
            }
            Ok(is_new)
        })
    }

    pub async fn delete_table(self: Arc<Self>, name: String) -> Result<(), Error> {
        let _changing = self.tasks.lock().await;
        self.table(&name).ok_or_else(|| Error::Missing("table", name.clone()))?;
        self.check_changeable_table(&name)?;
        if let Some(user) = self.users_of(&name).first() {
            return Err(Error::Invalid(format!("pipeline '{}' uses this table", user.name)));
        }
        let unlisted = store::put(&TABLES.into(), vec![(name.as_bytes().into(), None)]);
        let steps = vec![store::clear(&space_of(&name)), unlisted];
        self.link(own_identity()).await?.store(steps).await?;
        self.tables.lock().remove(&name);
        Ok(())
    }

    fn users_of(&self, table: &str) -> Vec<Arc<Pipeline>> {
        self.all().into_iter().filter(|pipeline| pipeline.query.tables().contains(&table)).collect()
    }

    fn check_changeable_table(&self, name: &str) -> Result<(), Error> {
        if self.tables.lock().get(name).is_some_and(|kept| kept.is_declared) {
            let cause = "this table comes from the settings file; change it there";
            return Err(Error::Invalid(cause.into()));
        }
        Ok(())
    }

    fn check_room_for_table(&self, name: &str, bytes: usize) -> Result<(), Error> {
        let (tables, limits) = (self.tables.lock(), &self.broker.settings().limits);
        let others = tables.iter().filter(|(other, kept)| *other != name && !kept.is_declared);
        let others: Vec<_> = others.map(|(_, kept)| kept.bytes).collect();
        let cause = if others.len() >= limits.pipelines {
            format!("the vhost has {} tables already (limits.pipelines)", others.len())
        } else if bytes + others.iter().sum::<usize>() > limits.table_bytes {
            format!(
                "the vhost's tables would pass {} bytes (limits.table_bytes)",
                limits.table_bytes
            )
        } else {
            return Ok(());
        };
        Err(Error::Invalid(cause))
    }
}
