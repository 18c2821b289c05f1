//! Which topics cross a bridge, and what they are called on the other side.

use anyhow::{Result, ensure};
use rumqttc::v5::mqttbytes::{QoS, has_wildcards, valid_filter};
use troika_broker::Filter;
use troika_config::{BridgeDirection, BridgeTopic};

use super::packets::is_string;

pub struct Routes {
    pub inbound: Vec<Route>,
    pub outbound: Vec<Route>,
}

/// One direction of one of the bridge's topics.
pub struct Route {
    from: Side,
    to: Side,
    pub qos: QoS,
}

#[derive(Clone)]
struct Side {
    prefix: String,
    /// With the prefix.
    filter: String,
}

impl Routes {
    pub fn new(topics: &[BridgeTopic]) -> Result<Self> {
        ensure!(!topics.is_empty(), "topics must not be empty");
        let mut routes = Self { inbound: Vec::new(), outbound: Vec::new() };
        for BridgeTopic { filter, direction, local_prefix, remote_prefix, qos } in topics {
            ensure!(*qos <= 1, "qos must be 0 or 1, not {qos}: a bridge delivers at least once");
            let qos = if *qos == 0 { QoS::AtMostOnce } else { QoS::AtLeastOnce };
            let (local, remote) =
                (Side::new(local_prefix, filter)?, Side::new(remote_prefix, filter)?);
            if *direction != BridgeDirection::In {
                routes.outbound.push(Route { from: local.clone(), to: remote.clone(), qos });
            }
            if *direction != BridgeDirection::Out {
                routes.inbound.push(Route { from: remote, to: local, qos });
            }
        }
        Ok(routes)
    }

    /// Whether the bridge subscribes to any remote topic that it also publishes to.
    pub fn can_echo(&self) -> bool {
        let is_subscribed = |filter| {
            self.inbound.iter().any(|route| Filter(route.filter()).overlaps(Filter(filter)))
        };
        self.outbound.iter().any(|route| is_subscribed(&route.to.filter))
    }
}

impl Route {
    /// What it takes, on the side where it starts.
    pub fn filter(&self) -> &str {
        &self.from.filter
    }
}

impl Side {
    fn new(prefix: &str, filter: &str) -> Result<Self> {
        ensure!(!has_wildcards(prefix), "the prefix {prefix:?} has a wildcard");
        let filter = format!("{prefix}{filter}");
        ensure!(
            valid_filter(&filter) && is_string(&filter),
            "{filter:?} is not a topic filter: a wildcard must be a whole level, and # the last"
        );
        let is_special = ["$share/", "$queue/"].iter().any(|start| filter.starts_with(start));
        ensure!(
            !is_special,
            "{filter:?} is not a plain topic filter, which is all that a bridge carries"
        );
        Ok(Self { prefix: prefix.into(), filter })
    }
}

/// The topic on the other side and the QoS to send it at, by the first route that takes it.
pub fn cross(routes: &[Route], topic: &str) -> Option<(String, QoS)> {
    routes.iter().filter(|route| Filter(route.filter()).matches(topic)).find_map(
        |Route { from, to, qos }| {
            let crossed = [&to.prefix, topic.strip_prefix(&from.prefix)?].concat();
            // Otherwise `site/$queue/jobs` could lose its prefix and reach more than a topic.
            Filter(&to.filter).matches(&crossed).then_some((crossed, *qos))
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn topic(local: &str, remote: &str, filter: &str, direction: BridgeDirection) -> BridgeTopic {
        let (local_prefix, remote_prefix) = (local.into(), remote.into());
        BridgeTopic { filter: filter.into(), direction, local_prefix, remote_prefix, qos: 1 }
    }

    #[test]
    fn prefixes_are_traded_and_never_uncover_a_dollar_topic() {
        let routes = Routes::new(&[topic("", "site/", "#", BridgeDirection::Both)]).unwrap();
        let crossed = |routes, topic| cross(routes, topic).map(|(topic, _)| topic);
        assert_eq!(crossed(&routes.outbound, "é/b").as_deref(), Some("site/é/b"));
        assert_eq!(crossed(&routes.inbound, "site/a/b").as_deref(), Some("a/b"));
        assert_eq!(crossed(&routes.outbound, "$SYS/uptime"), None);
        for topic in ["site", "sites/a", "site/$queue/jobs"] {
            assert_eq!(crossed(&routes.inbound, topic), None, "{topic}");
        }
    }

    #[test]
    fn echoes_are_judged_by_the_remote_topics() {
        let can_echo = |inbound_prefix| {
            let inbound = topic("", inbound_prefix, "+/state", BridgeDirection::In);
            let outbound = topic("", "up/", "lamp/#", BridgeDirection::Out);
            Routes::new(&[inbound, outbound]).unwrap().can_echo()
        };
        assert!(can_echo("up/"));
        assert!(!can_echo("down/"));
    }
}
