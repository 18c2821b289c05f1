//! Declaring, finding and deleting exchanges.

use super::{RESERVED_PREFIX, check_length, check_unreserved, inequivalent};
use crate::keys::{ExchangeKey, VhostKey};
use crate::machine::Core;
use crate::machine::access::Charge;
use crate::machine::commands::Caller;
use crate::routing::Exchange;
use crate::store::rows;
use crate::{ExchangeDefinition, Refusal, RefusalKind};

pub(super) fn check_not_default(name: &str) -> Result<(), Refusal> {
    if name.is_empty() {
        let text = "operation not permitted on the default exchange";
        return Err(RefusalKind::AccessRefused.because(text));
    }
    Ok(())
}

pub(in crate::machine) fn check_exchange_name(name: &str) -> Result<(), Refusal> {
    check_length("an exchange", name)
}

impl Core {
    pub fn locate_exchange(&self, vhost: VhostKey, name: &str) -> String {
        self.locate(vhost, format_args!("exchange '{}'", name.escape_debug()))
    }

    pub fn find_exchange(&self, vhost: VhostKey, name: &str) -> Option<ExchangeKey> {
        self.vhosts[vhost].exchanges.get(name.as_bytes()).copied()
    }

    pub fn named_exchange(&self, vhost: VhostKey, name: &str) -> Result<ExchangeKey, Refusal> {
        check_not_default(name)?;
        self.find_exchange(vhost, name).ok_or_else(|| self.no_exchange(vhost, name))
    }

    #[cold]
    pub fn no_exchange(&self, vhost: VhostKey, name: &str) -> Refusal {
        RefusalKind::NotFound.because(format!("no {}", self.locate_exchange(vhost, name)))
    }

    pub fn declare_exchange(
        &mut self,
        caller: Caller,
        definition: &ExchangeDefinition,
    ) -> Result<(), Refusal> {
        let (vhost, name) = (caller.vhost, &definition.name);
        self.require_login(caller, "declare an exchange")?;
        check_not_default(name)?;
        check_exchange_name(name)?;
        self.check_arguments(&definition.arguments)?;
        let mut exchange = Exchange::new(0, vhost, definition.clone())?;
        if let Some(key) = self.find_exchange(vhost, name) {
            return match self.exchanges[key].difference(definition) {
                Some(argument) => Err(inequivalent(argument, &self.locate_exchange(vhost, name))),
                None => Ok(()),
            };
        }
        check_unreserved("exchange", name)?;
        self.check_memory_to_declare(caller)?;
        let rights = self.connections[caller.connection].rights.as_ref();
        exchange.user = rights.map(|rights| rights.user().into());
        if definition.durable {
            let ExchangeDefinition { name, kind, auto_delete, internal, arguments, .. } =
                definition.clone();
            let (vhost, user) = (self.vhosts[vhost].id, exchange.user.clone());
            exchange.id = self.store.new_id();
            let row = rows::Exchange { vhost, name, kind, auto_delete, internal, arguments, user };
            self.store.put(exchange.id, &row);
        }
        self.add_exchange(exchange);
        Ok(())
    }

    pub fn add_exchange(&mut self, exchange: Exchange) {
        self.charge_exchange(&exchange, Charge::Add);
        if let Some(user) = &exchange.user {
            *self.exchange_count(user) += 1;
        }
        let (vhost, name) = (exchange.vhost, exchange.definition.name.as_bytes().into());
        self.vhosts[vhost].exchanges.insert(name, self.exchanges.insert(exchange));
    }

    pub fn delete_exchange(
        &mut self,
        caller: Caller,
        name: &str,
        if_unused: bool,
    ) -> Result<(), Refusal> {
        self.require_login(caller, "delete an exchange")?;
        check_not_default(name)?;
        let object = self.locate_exchange(caller.vhost, name);
        if name.starts_with(RESERVED_PREFIX) {
            let text = format!("deletion of system {object} not allowed");
            return Err(RefusalKind::AccessRefused.because(text));
        }
        let Some(key) = self.find_exchange(caller.vhost, name) else { return Ok(()) };
        if if_unused && self.exchanges[key].route_count > 0 {
            return Err(RefusalKind::PreconditionFailed.because(format!("{object} in use")));
        }
        self.remove_exchanges(vec![key]);
        Ok(())
    }

    /// Auto-delete exchanges that were bound only to these go too, however long the chain.
    pub fn remove_exchanges(&mut self, mut keys: Vec<ExchangeKey>) {
        while let Some(key) = keys.pop() {
            let Some(exchange) = self.exchanges.get(key) else { continue };
            for binding in [exchange.bindings(), exchange.sources.clone()].concat() {
                keys.extend(self.take_binding(binding));
            }
            let exchange = self.exchanges.remove(key).expect("just seen");
            self.charge_exchange(&exchange, Charge::Remove);
            self.vhosts[exchange.vhost].exchanges.remove(exchange.definition.name.as_bytes());
            if let Some(user) = &exchange.user {
                *self.exchange_count(user) -= 1;
            }
            if exchange.definition.durable {
                self.store.delete::<rows::Exchange>(exchange.id);
            }
        }
    }
}
