//! A broker whose syncs the test can hold up or fail. `sync_gate.c` is the other half.

use std::fmt::Debug;
use std::pin::{Pin, pin};
use std::process::Command;
use std::time::Duration;

use rumqttc::{Packet, Publish, QoS};
use tempfile::TempDir;
use troika_test_support::mqtt_wire::Wire;
use troika_test_support::{Broker, eventually};

/// How long a reply is given to show that it does not wait. A slow machine can only miss a fault.
const QUIET: Duration = Duration::from_millis(40);

pub struct Gate {
    directory: TempDir,
    bystander: Wire,
    writes: u64,
}

impl Gate {
    pub async fn start() -> (Broker, Self) {
        let directory = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let library = directory.path().join("sync_gate.so");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/system/sync_gate.c");
        let built =
            Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(&library).status();
        assert!(built.expect("a C compiler").success());

        let broker =
            Broker::setup().env("LD_PRELOAD", library).env("SYNC_GATE", directory.path()).start();
        let (bystander, _) = Wire::resume(broker.mqtt(), "bystander").await.unwrap();
        (broker, Self { directory, bystander, writes: 0 })
    }

    pub fn fail_the_next_sync(&self) {
        self.create("fail");
    }

    /// Runs `exchange`, which changes durable state. It must outlast a sync that began before it,
    /// and then a sync of its own.
    pub async fn own_sync<T: Debug>(&mut self, what: &str, exchange: impl Future<Output = T>) -> T {
        let mut exchange = pin!(exchange);
        self.hold_a_bystanders_sync().await;
        self.assert_waits(what, exchange.as_mut()).await;
        self.create("pass");
        eventually("the earlier sync to end", async || !self.exists("pass")).await;
        self.remove("held");
        self.assert_waits(what, exchange.as_mut()).await;
        self.remove("hold");
        assert!(matches!(self.bystander.receive().await, Some(Packet::PubAck(_))));
        let reply = exchange.await;
        // Not before: a sync that is still waiting would create it again.
        self.remove("held");
        reply
    }

    /// Runs `exchange` while `change` is not yet synced. It writes nothing, but must wait too.
    pub async fn others_sync<T: Debug>(
        &mut self,
        what: &str,
        change: impl Future<Output: Debug>,
        exchange: impl Future<Output = T>,
    ) -> T {
        let (mut change, mut exchange) = (pin!(change), pin!(exchange));
        self.create("hold");
        self.assert_waits("the change", change.as_mut()).await;
        self.assert_waits(what, exchange.as_mut()).await;
        self.remove("hold");
        let (_, reply) = tokio::join!(change, exchange);
        self.remove("held");
        reply
    }

    /// Runs `exchange` to its end, during one sync that does not.
    pub async fn during_a_sync<T>(&mut self, exchange: impl Future<Output = T>) -> T {
        self.hold_a_bystanders_sync().await;
        let outcome = exchange.await;
        self.remove("hold");
        assert!(matches!(self.bystander.receive().await, Some(Packet::PubAck(_))));
        self.remove("held");
        outcome
    }

    async fn hold_a_bystanders_sync(&mut self) {
        self.create("hold");
        self.writes += 1;
        let publish = Publish::new("bystander", QoS::AtLeastOnce, self.writes.to_string());
        self.bystander.send(Packet::Publish(Publish { pkid: 1, retain: true, ..publish })).await;
        self.wait_for_a_held_sync().await;
    }

    async fn assert_waits(&self, what: &str, exchange: Pin<&mut impl Future<Output: Debug>>) {
        let quiet = async {
            self.wait_for_a_held_sync().await;
            tokio::time::sleep(QUIET).await;
        };
        tokio::select! {
            reply = exchange => panic!("{what} came before its sync: {reply:?}"),
            () = quiet => {}
        }
    }

    async fn wait_for_a_held_sync(&self) {
        eventually("a call to libc's fdatasync", async || self.exists("held")).await;
    }

    fn exists(&self, name: &str) -> bool {
        self.directory.path().join(name).exists()
    }

    fn create(&self, name: &str) {
        std::fs::write(self.directory.path().join(name), "").unwrap();
    }

    fn remove(&self, name: &str) {
        std::fs::remove_file(self.directory.path().join(name)).unwrap();
    }
}
