//! A workload with the command line's overrides applied and checked.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::args::{Args, MqttVersion, Target};
use super::workload::{Kind, Protocol, Shape, Workload};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Publish and consume for a set time.
    Timed,
    /// Publish and consume this many messages in each group.
    Counted(u64),
    /// Only publish, this many messages in each group.
    Fill(u64),
    /// Only consume, this many messages at each subscriber.
    Drain(u64),
}

impl Mode {
    /// Whether subscribers get each message as it is published.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Timed | Self::Counted(_))
    }
}

pub struct Plan {
    pub workload: Workload,
    pub shape: Shape,
    pub mode: Mode,
    pub name: String,
    pub target: Target,
    pub mqtt_version: MqttVersion,
    pub competing: bool,
    pub exact_filters: bool,
    pub user_properties: u8,
    pub rate: Option<u32>,
    pub warm_up: Duration,
    pub duration: Duration,
    pub timeout: Duration,
}

impl Plan {
    pub fn new(args: &Args) -> Result<Self> {
        let (workload, given) = (args.workload, &args.overrides);
        let own = workload.shape;
        let shape = Shape {
            groups: given.groups.unwrap_or(own.groups),
            publishers: given.publishers.unwrap_or(own.publishers),
            subscribers: given.subscribers.unwrap_or(own.subscribers),
            window: if workload.qos == 0 { 0 } else { given.window.unwrap_or(own.window) },
            ahead: given.ahead.unwrap_or(own.ahead),
            prefetch: given.prefetch.unwrap_or(own.prefetch),
            topics: given.topics.unwrap_or(own.topics),
            queues: given.queues.unwrap_or(own.queues),
            body_bytes: given.body_bytes.unwrap_or(own.body_bytes),
        };
        let backlog = args.fill.map(Mode::Fill).or(args.drain.map(Mode::Drain));
        let mode = backlog.or(args.messages.map(Mode::Counted)).unwrap_or(Mode::Timed);
        ensure!(
            mode == Mode::Timed || matches!(workload.kind, Kind::Throughput | Kind::Latency),
            "{} sends no messages to count",
            workload.name
        );
        ensure!(
            shape.queues == 1
                || (workload.publish_over == Protocol::Amqp && workload.feature.is_none()),
            "--queues needs a plain AMQP workload, such as amqp-durable"
        );
        ensure!(
            shape.subscribers == 1 || (shape.queues == 1 && workload.feature.is_none()),
            "this workload has one subscriber in each group: use --groups for more"
        );
        ensure!(
            given.user_properties == 0 || given.mqtt_version == MqttVersion::V5,
            "--user-properties needs --mqtt-version 5"
        );
        if backlog.is_some() {
            ensure!(!given.competing, "--fill and --drain do not go with --competing");
            ensure!(
                workload.kind == Kind::Throughput && workload.qos > 0,
                "--fill and --drain need a workload that stores and confirms in bulk, such as amqp-durable or mqtt-q1"
            );
            ensure!(
                workload.consume_over != Protocol::Stomp || shape.subscribers == 1,
                "several STOMP subscribers share a topic, which keeps no backlog: use --groups for several queues"
            );
        }
        let name = args.name.clone().unwrap_or_else(|| match mode {
            Mode::Timed | Mode::Counted(_) => format!("b{:06x}", fastrand::u32(..1 << 24)),
            Mode::Fill(_) | Mode::Drain(_) => "bench-backlog".into(),
        });
        Ok(Self {
            workload,
            shape,
            mode,
            name,
            target: args.target.clone(),
            mqtt_version: given.mqtt_version,
            competing: given.competing,
            exact_filters: given.exact_filters,
            user_properties: given.user_properties,
            rate: given.rate,
            warm_up: given.warm_up,
            duration: given.duration,
            timeout: given.timeout,
        })
    }

    /// Whether messages go to a topic that each subscriber subscribes to, rather than straight to the group's queue.
    pub fn uses_topics(&self) -> bool {
        self.workload.publish_over == Protocol::Mqtt || self.copies() > 1
    }

    /// How many subscribers get each message.
    pub fn copies(&self) -> u32 {
        if self.competing { 1 } else { self.shape.subscribers }
    }

    /// How many of a backlog's `messages` come from one publisher.
    pub fn share(&self, messages: u64, publisher: u32) -> u64 {
        let publishers = u64::from(self.shape.publishers);
        messages / publishers + u64::from(u64::from(publisher) < messages % publishers)
    }

    pub fn address(&self, protocol: Protocol) -> &str {
        let Target { mqtt, amqp, stomp, tls, .. } = &self.target;
        let (given, plain, secure) = match protocol {
            Protocol::Mqtt => (mqtt, "127.0.0.1:1883", "127.0.0.1:8883"),
            Protocol::Amqp => (amqp, "127.0.0.1:5672", "127.0.0.1:5671"),
            Protocol::Stomp => (stomp, "127.0.0.1:61613", "127.0.0.1:61614"),
        };
        given.as_deref().unwrap_or(if *tls { secure } else { plain })
    }

    pub fn user(&self) -> &str {
        self.target.user.as_deref().unwrap_or("guest")
    }

    pub fn password(&self) -> &str {
        self.target.password.as_deref().unwrap_or("guest")
    }

    pub fn vhost(&self) -> &str {
        self.target.vhost.as_deref().unwrap_or("/")
    }

    #[cfg(test)]
    pub fn parse(command_line: &str) -> Result<Self> {
        Self::new(&Args::parse(command_line)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_override_only_their_own_part_of_the_shape() {
        let shape = Plan::parse("mqtt-q1 --window 7 --groups 3").unwrap().shape;
        assert_eq!((shape.window, shape.groups, shape.publishers, shape.ahead), (7, 3, 10, 2_000));
    }

    #[test]
    fn a_backlog_is_shared_out_whole() {
        let plan = Plan::parse("mqtt-q1 --publishers 3").unwrap();
        assert_eq!([0, 1, 2].map(|publisher| plan.share(11, publisher)), [4, 4, 3]);
    }

    #[test]
    fn impossible_runs_are_refused_with_the_reason() {
        for (command_line, reason) in [
            ("mqtt-q0 --fill 5", "stores and confirms"),
            ("stomp-durable --drain 5 --subscribers 2", "keeps no backlog"),
            ("mqtt-idle --messages 5", "sends no messages"),
            ("mqtt-q1 --queues 5", "plain AMQP"),
            ("amqp-headers --subscribers 2", "one subscriber"),
            ("mqtt-q0 --body-bytes 19", "0, or 20 to"),
            ("mqtt-q0 --user-properties 1", "--mqtt-version 5"),
            ("mqtt-q0 --duration 0", "more than 0"),
            ("mqtt-q0 --warm-up NaN", "number of seconds"),
            ("mqtt-q0 --name a/#", "letters, digits"),
            ("stomp-durable --user a\nb", "control characters"),
        ] {
            let error = Plan::parse(command_line).err().expect(command_line).to_string();
            assert!(error.contains(reason), "{command_line}: {error}");
        }
    }
}
