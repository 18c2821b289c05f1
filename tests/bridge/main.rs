//! One Troika bridged to another, through a relay that stands for the network.

mod outages;
mod relay;
mod settings;
mod tls;
mod topics;

use troika_test_support::mqtt5::{self, Client, QoS};
use troika_test_support::{Broker, Setup};

use relay::Relay;

const LINKED: &str = "bridge hub is linked";
const BOTH_WAYS: &str = r#"topics = [{ filter = "t/#", direction = "both" }]"#;

fn bridged_to(address: &str, settings: &str) -> Setup {
    let bridge = format!("[[bridges]]\nname = 'hub'\naddress = '{address}'\nclient_id = 'edge'");
    Broker::setup().settings(&format!("{bridge}\n{settings}"))
}

struct Sites {
    edge: Broker,
    hub: Broker,
    relay: Relay,
}

impl Sites {
    async fn linked(settings: &str) -> Self {
        Self::linked_to(Broker::start(), settings).await
    }

    async fn linked_to(hub: Broker, settings: &str) -> Self {
        let relay = Relay::start(None).await;
        relay.connect(&hub);
        let edge = bridged_to(&relay.address, settings).start();
        edge.wait_for_log(LINKED).await;
        Self { edge, hub, relay }
    }
}

/// A persistent session, so that it can be resumed after a restart.
async fn subscriber(broker: &Broker, filter: &str) -> Client {
    let mut client = mqtt5::connect_persistent(broker, "subscriber").await;
    client.subscribe(filter, QoS::AtLeastOnce).await;
    client
}

async fn publish(broker: &Broker, topic: &str, body: &str) {
    let mut client = mqtt5::connect(broker, "publisher").await;
    client.publish(topic, QoS::AtLeastOnce, body).await;
}

/// The next message, as `TOPIC BODY`.
async fn next(client: &mut Client) -> String {
    let message = client.receive().await;
    format!("{} {}", message.topic.escape_ascii(), message.payload.escape_ascii())
}
