//! RabbitMQ asks for both a permission and a topic permission. Here topic rules alone decide, so
//! they must say what the two do together.

use regex_lite::Regex;
use troika_broker::{Permission, TOPIC_EXCHANGE, TopicRules};

use super::topic_regex::{self, Verb};

/// A regular expression, and filters that allow less than it does.
pub(crate) struct Inexact<'a> {
    pub regex: &'a str,
    pub filters: Vec<String>,
}

/// `write` and `read` are regular expressions on routing keys.
pub(crate) fn rules<'a>(
    permission: &Permission,
    [write, read]: [&'a str; 2],
    vhost: &str,
) -> (TopicRules, Vec<Inexact<'a>>) {
    let mut inexact = Vec::new();
    let mut translate = |verb, names: &str, keys: &'a str| {
        let regex = if covers(names, TOPIC_EXCHANGE) { keys } else { "" };
        let (filters, is_exact) = topic_regex::filters(regex, verb, vhost);
        if !is_exact {
            inexact.push(Inexact { regex, filters: filters.clone() });
        }
        // With no rule at all, the permission would open every topic.
        let denials = Vec::from_iter(filters.is_empty().then(|| "#".to_owned()));
        (filters, denials)
    };
    let (publish, deny_publish) = translate(Verb::Write, &permission.write, write);
    let (subscribe, deny_subscribe) = translate(Verb::Read, &permission.read, read);
    (
        TopicRules { publish, subscribe, deny_publish, deny_subscribe, needs_permission: true },
        inexact,
    )
}

/// Whether a permission's pattern allows `name`.
pub(super) fn covers(pattern: &str, name: &str) -> bool {
    !pattern.is_empty() && Regex::new(pattern).is_ok_and(|regex| regex.is_match(name))
}
