//! Adding and removing bindings, each in constant time however many share its key or its queue.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use slotmap::SlotMap;

use super::exchanges::check_not_default;
use crate::keys::{BindingKey, ExchangeKey};
use crate::machine::Core;
use crate::machine::access::{Charge, identity_of};
use crate::machine::commands::Caller;
use crate::routing::{Binding, Route, Selector, Target};
use crate::store::rows;
use crate::{BindOptions, BindingDefinition, Destination, Refusal, RefusalKind, Spelling};

#[derive(Default)]
pub(crate) struct Bindings {
    pub all: SlotMap<BindingKey, Binding>,
    index: HashTable<BindingKey>,
    hasher: RandomState,
}

impl Bindings {
    pub fn find(&self, binding: &Binding) -> Option<BindingKey> {
        let hash = self.hasher.hash_one(binding.address());
        self.index.find(hash, |&key| self.all[key].is_same(binding)).copied()
    }

    fn insert(&mut self, binding: Binding) -> BindingKey {
        let key = self.all.insert(binding);
        let hash = |&key: &BindingKey| self.hasher.hash_one(self.all[key].address());
        self.index.insert_unique(hash(&key), key, hash);
        key
    }

    fn remove(&mut self, key: BindingKey) -> Option<Binding> {
        let binding = self.all.remove(key)?;
        let hash = self.hasher.hash_one(binding.address());
        self.index
            .find_entry(hash, |&found| found == key)
            .expect("every binding is indexed")
            .remove();
        Some(binding)
    }
}

impl Core {
    pub fn bind(
        &mut self,
        caller: Caller,
        definition: &BindingDefinition,
        options: BindOptions,
    ) -> Result<(), Refusal> {
        let binding = self.resolve_binding(caller, definition)?;
        let exchange = &self.exchanges[binding.exchange];
        exchange.check(&binding)?;
        if exchange.matches_topics() {
            self.check_depth(binding.key.as_bytes(), binding.spelling)?;
        }
        let (target, has_retained) = (binding.target, exchange.is_topic_exchange);
        let existing = self.bindings.find(&binding);
        let holder = self.binding_holder(caller, &binding);
        let key = match existing {
            Some(key) => {
                self.claim_binding(key, holder);
                key
            }
            None => {
                self.check_arguments(&binding.arguments)?;
                self.check_memory_to_bind(target)?;
                if !options.replace {
                    self.check_subscriptions(self.binding_count(target))?;
                }
                self.create_binding(Binding { holder, ..binding })
            }
        };
        let Target::Queue(queue) = target else { return Ok(()) };
        if options.replace {
            let others = self.queues[queue].bindings.clone().into_iter();
            others.filter(|&other| other != key).for_each(|other| self.remove_binding(other));
        }
        if options.send_retained && has_retained && existing.is_none() {
            self.start_scan(caller.connection, queue, key);
        }
        Ok(())
    }

    fn binding_count(&self, target: Target) -> usize {
        match target {
            Target::Queue(key) => self.queues[key].bindings.len(),
            Target::Exchange(key) => self.exchanges[key].sources.len(),
        }
    }

    pub fn unbind(
        &mut self,
        caller: Caller,
        definition: &BindingDefinition,
    ) -> Result<(), Refusal> {
        match self.resolve_binding(caller, definition).map(|binding| self.bindings.find(&binding)) {
            Ok(Some(key)) => self.remove_binding(key),
            Ok(None) | Err(Refusal { kind: RefusalKind::NotFound, .. }) => {}
            Err(refusal) => return Err(refusal),
        }
        Ok(())
    }

    pub fn resolve_binding(
        &self,
        caller: Caller,
        definition: &BindingDefinition,
    ) -> Result<Binding, Refusal> {
        if let Destination::Exchange(name) = &definition.destination {
            check_not_default(name)?;
        }
        let exchange = self.named_exchange(caller.vhost, &definition.exchange)?;
        let target = match &definition.destination {
            Destination::Queue(name) => Target::Queue(self.named_queue(caller, name)?),
            Destination::Exchange(name) => {
                Target::Exchange(self.named_exchange(caller.vhost, name)?)
            }
        };
        let mut binding = Binding::new(exchange, target, &definition.key, Spelling::Dots);
        binding.arguments = definition.arguments.clone();
        binding.arguments.sort_by(|a, b| a.0.cmp(&b.0));
        binding.selector =
            definition.selector.as_deref().map(Selector::parse).transpose()?.map(Box::new);
        Ok(binding)
    }

    /// A binding is durable if both its ends are.
    pub fn create_binding(&mut self, mut binding: Binding) -> BindingKey {
        let is_durable = match binding.target {
            Target::Queue(key) => self.queues[key].is_durable,
            Target::Exchange(key) => self.exchanges[key].definition.durable,
        };
        if is_durable && self.exchanges[binding.exchange].definition.durable {
            let (id, row) = (*binding.id.insert(self.store.new_id()), self.binding_row(&binding));
            self.store.put(id, &row);
        }
        self.add_binding(binding)
    }

    pub fn binding_row(&self, binding: &Binding) -> rows::Binding {
        let exchange = &self.exchanges[binding.exchange];
        rows::Binding {
            vhost: self.vhosts[exchange.vhost].id,
            exchange: exchange.definition.name.clone(),
            destination: match binding.target {
                Target::Queue(key) => rows::Destination::Queue(self.queues[key].id),
                Target::Exchange(key) => {
                    rows::Destination::Exchange(self.exchanges[key].definition.name.clone())
                }
            },
            key: binding.key.to_string(),
            spelling: binding.spelling,
            arguments: binding.arguments.clone(),
            selector: binding.selector_source().map(String::from),
            options: binding.options,
            holder: identity_of(&binding.holder).filter(|_| !self.feeds_private_queue(binding)),
        }
    }

    pub fn add_binding(&mut self, mut binding: Binding) -> BindingKey {
        binding.is_guarded = self.needs_guard(&binding, binding.holder.as_deref());
        self.charge_binding(&binding, Charge::Add);
        let key = self.bindings.insert(binding);
        let binding = &mut self.bindings.all[key];
        let Binding { target, options, is_guarded, .. } = *binding;
        let has_selector = binding.selector.is_some();
        let route = Route { binding: key, target, options, has_selector, is_guarded };
        let exchange = &mut self.exchanges[binding.exchange];
        exchange.route_count += 1;
        binding.slot = exchange.edit(binding, |routes| push(routes, route));
        let siblings = match target {
            Target::Queue(queue) => self.queues[queue].bindings_mut(),
            Target::Exchange(exchange) => &mut self.exchanges[exchange].sources,
        };
        binding.target_slot = push(siblings, key);
        key
    }

    pub fn remove_binding(&mut self, key: BindingKey) {
        if let Some(exchange) = self.take_binding(key) {
            self.remove_exchanges(vec![exchange]);
        }
    }

    /// Returns its exchange if that should now delete itself.
    pub(super) fn take_binding(&mut self, key: BindingKey) -> Option<ExchangeKey> {
        let binding = self.bindings.remove(key)?;
        self.charge_binding(&binding, Charge::Remove);
        if let Some(id) = binding.id {
            self.store.delete::<rows::Binding>(id);
        }
        let siblings = match binding.target {
            Target::Queue(queue) => self.queues[queue].bindings_mut(),
            Target::Exchange(exchange) => &mut self.exchanges[exchange].sources,
        };
        if let Some(moved) = remove(siblings, binding.target_slot) {
            self.bindings.all[moved].target_slot = binding.target_slot;
        }
        let exchange = &mut self.exchanges[binding.exchange];
        if let Some(moved) = exchange.edit(&binding, |routes| remove(routes, binding.slot)) {
            self.bindings.all[moved.binding].slot = binding.slot;
        }
        exchange.route_count -= 1;
        (exchange.route_count == 0 && exchange.definition.auto_delete).then_some(binding.exchange)
    }
}

/// Returns the new item's slot. Most lists hold one item, so the first takes no spare room.
fn push<T>(list: &mut Vec<T>, item: T) -> u32 {
    list.reserve_exact(usize::from(list.is_empty()));
    list.push(item);
    list.len() as u32 - 1
}

/// Returns the item that took the slot over.
fn remove<T: Copy>(list: &mut Vec<T>, slot: u32) -> Option<T> {
    list.swap_remove(slot as usize);
    list.get(slot as usize).copied()
}
