//! Each way in, on each protocol that has it: with just the rights that it needs, and without each.

use crate::client::Place::{Exchange, Queue, Topic};
use crate::client::Step::*;
use crate::client::{PROTOCOLS, Step, login, start, user_with_rights};

const DEAD_LETTERS: &str = "x-dead-letter-exchange";
const DEAD_KEY: &str = "x-dead-letter-routing-key";
const ALTERNATE: &str = "alternate-exchange";

/// A step, the first letters of the protocols that have it, and the rights that it needs.
#[rustfmt::skip]
const WAYS: &[(Step, &str, &[&str])] = &[
    (Publish(Topic("a/b")), "MAS", &["publish a/b"]),
    (Publish(Topic("$own/b")), "MAS", &["publish $own/+"]),
    (Publish(Queue("q")), "MAS", &["write q"]),
    (Publish(Queue("q")), "MAS", &["write amq.default"]),
    (Publish(Exchange("x")), "AS", &["write x"]),
    // To a reply address.
    (Publish(Queue("amq.gen-reply")), "MAS", &["write amq.gen-.*"]),
    (Publish(Queue("amq.rabbitmq.reply-to.7")), "MAS", &["write amq.default"]),
    (Retain("a/b"), "MAS", &["publish a/+"]),
    (Delay(Topic("a/b")), "MS", &["publish a/#"]),
    (Delay(Queue("q")), "S", &["write q"]),
    (Commit(Topic("a/b")), "AS", &["publish a/b"]),
    (Commit(Queue("q")), "AS", &["write q"]),
    (Copy(Topic("a/b"), "CC", Topic("c")), "A", &["publish a/b", "publish c"]),
    (Copy(Topic("a/b"), "BCC", Topic("c")), "A", &["publish a/b", "publish c"]),
    (Copy(Queue("q"), "CC", Queue("r")), "A", &["write q", "write r"]),
    (Will(Topic("a/b")), "M", &["publish a/b"]),
    (Will(Queue("q")), "M", &["write q"]),
    (Will(Queue("for-wills")), "M", &["write for-wills", "configure for-wills"]),

    (Subscribe(Topic("a/b")), "MAS", &["subscribe a/b"]),
    (Subscribe(Topic("a/#")), "MAS", &["subscribe a/b"]),
    (Subscribe(Topic("$SYS/#")), "MAS", &["subscribe $SYS/broker/#"]),
    (Subscribe(Queue("q")), "MAS", &["read q"]),
    (Subscribe(Exchange("x")), "AS", &["read x"]),
    (Share("a/+"), "M", &["subscribe a/#"]),
    (AwaitReplies, "AS", &[]),
    (Get("q"), "A", &["read q"]),
    (Purge("q"), "A", &["read q"]),
    (Inspect("q"), "A", &["write q"]),

    (DeleteQueue("gone"), "A", &["configure gone"]),
    (DeclareExchange("y", &[]), "A", &["configure y"]),
    (DeleteExchange("gone"), "A", &["configure gone"]),
    (Bind(Exchange("x"), Queue("q")), "A", &["read x", "write q"]),
    (Unbind(Exchange("x"), Queue("q")), "A", &["read x", "write q"]),
    (Bind(Topic("a/b"), Queue("q")), "A", &["subscribe a/b", "write q"]),
    (Bind(Topic("a/b"), Exchange("x")), "A", &["subscribe a/b", "write x"]),
    (Bind(Exchange("x"), Topic("")), "A", &["read x", "write amq.topic"]),
    (DeclareExchange("a1", &[(ALTERNATE, "x")]), "A", &["configure a1", "read a1", "write x"]),
    (DeclareExchange("a2", &[(ALTERNATE, "amq.topic")]), "A", &["configure a2", "read a2", "write amq.topic"]),
    (DeclareExchange("a3", &[(ALTERNATE, "")]), "A", &["configure a3", "read a3", "write amq.default"]),
];

/// STOMP declares a queue by sending to it, so these have `write` on it throughout.
#[rustfmt::skip]
const DECLARATIONS: &[(Step, &str, &[&str])] = &[
    (DeclareQueue("n", &[]), "AS", &["configure n.*"]),
    (DeclareQueue("n1", &[(DEAD_LETTERS, "x")]), "AS", &["configure n.*", "read n.*", "write x"]),
    (DeclareQueue("n2", &[(DEAD_LETTERS, ""), (DEAD_KEY, "q")]), "AS", &["configure n.*", "read n.*", "write q"]),
    (DeclareQueue("n3", &[(DEAD_LETTERS, "")]), "AS", &["configure n.*", "read n.*", "write amq.default"]),
    (DeclareQueue("n4", &[(DEAD_LETTERS, "amq.topic"), (DEAD_KEY, "a.b")]), "AS", &["configure n.*", "read n.*", "publish a/b"]),
    (DeclareQueue("n5", &[(DEAD_LETTERS, "amq.topic")]), "AS", &["configure n.*", "read n.*", "write amq.topic"]),
];

fn as_settings(rights: &[&str]) -> String {
    let of = |kind| -> Vec<_> {
        rights.iter().filter_map(|right| right.strip_prefix(kind)?.strip_prefix(' ')).collect()
    };
    let names =
        ["configure", "write", "read"].map(|it| format!("{it} = '^({})$'", of(it).join("|")));
    let topics = ["publish", "subscribe"].map(|it| format!("{it} = {:?}", of(it)));
    [&names[..], &topics].concat().join("\n")
}

#[tokio::test]
async fn each_way_in_needs_each_of_its_rights_and_no_other() {
    let (mut settings, mut trials) = (String::new(), Vec::new());
    for (table, given) in [(WAYS, &[][..]), (DECLARATIONS, &["write n.*"])] {
        for &(step, protocols, needed) in table {
            // All of them comes last, since it may make what the others must be refused to.
            for missing in needed.iter().map(Some).chain([None]) {
                let rights = needed.iter().filter(|right| Some(*right) != missing).chain(given);
                let name = format!("user-{}", trials.len());
                let rights: Vec<_> = rights.copied().collect();
                settings += &user_with_rights(&name, &as_settings(&rights));
                trials.push((name, step, protocols, missing));
            }
        }
    }
    let (_broker, doors) = start(&settings);
    doors
        .arrange(&[DeclareQueue("q", &[]), DeclareQueue("r", &[]), DeclareExchange("x", &[])])
        .await;

    for (name, step, protocols, missing) in trials {
        let mut tried = String::new();
        for protocol in PROTOCOLS {
            let Some(outcome) = doors.attempt(protocol, login(&name), step).await else { continue };
            tried += &format!("{protocol:?}")[..1];
            let is_refused = |text: &String| text.contains(&format!("refused for user '{name}'"));
            let is_right = outcome
                .as_ref()
                .map_or_else(|text| missing.is_some() && is_refused(text), |()| missing.is_none());
            assert!(is_right, "{protocol:?} {step:?} without {missing:?}: {outcome:?}");
        }
        assert_eq!(tried, protocols, "{step:?}");
    }
}
