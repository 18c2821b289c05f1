//! Making and deleting virtual hosts.

use crate::keys::VhostKey;
use crate::machine::Core;
use crate::machine::access::Usage;
use crate::store::rows;

impl Core {
    pub fn put_vhost(&mut self, name: String, stored_bytes: Option<u64>) -> VhostKey {
        let key = self.find_vhost(&name).unwrap_or_else(|| {
            let id = self.store.new_id();
            self.add_vhost(id, name.clone())
        });
        self.store.put(self.vhosts[key].id, &rows::Vhost { name, stored_bytes });
        self.limit_vhost(key, stored_bytes);
        key
    }

    pub fn limit_vhost(&mut self, key: VhostKey, stored_bytes: Option<u64>) {
        (self.vhosts[key].stored_bytes, self.vhosts[key].usage) = (stored_bytes, Usage::default());
        self.access.has_quotas |= self.vhost_limit(key).is_some();
    }

    pub fn remove_vhost(&mut self, key: VhostKey) {
        for client_id in self.vhosts[key].wills.keys().cloned().collect::<Vec<_>>() {
            self.take_will(key, &client_id);
        }
        let connections = self.connections.all.iter().filter(|(_, it)| it.vhost == Some(key));
        for connection in connections.map(|(key, _)| key).collect::<Vec<_>>() {
            self.expel(connection);
            self.connections[connection].vhost = None;
        }
        for queue in self.vhosts[key].queues().collect::<Vec<_>>() {
            self.remove_queue(queue);
        }
        self.remove_exchanges(self.vhosts[key].exchanges.values().copied().collect());
        let vhost = self.vhosts.remove(key).expect("just used");
        self.delete_policies_of(&vhost.name);
        vhost.retained.delete(&mut self.store);
        vhost.spaces.delete(&mut self.store);
        self.store.delete::<rows::Vhost>(vhost.id);
    }
}
