//! The users and rights of a document.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use regex_lite::Regex;
use troika_broker::{
    ADMINISTRATOR, Change, Grantee, MONITORING, Password, Permission, TOPIC_EXCHANGE, TopicRules,
};

use super::document::{self, Document, OWN_HASH, RABBITMQ_HASHES, TopicPermission, User};
use super::plan::{NO_MEANING, Plan};
use super::topic_permission::{self, Inexact, covers};
use super::topic_regex;
use crate::users::named_limits;

/// Any other tag would put its user in a group here, with that group's rights.
const RABBITMQ_TAGS: [&str; 4] = [ADMINISTRATOR, MONITORING, "policymaker", "management"];

pub(super) fn add(plan: &mut Plan, document: &Document) {
    let is_foreign = document.troika_version.is_none();
    let permissions = document.permissions.iter().chain(&document.tag_permissions);
    let skipped = skipped_users(plan, document);
    let is_taken =
        |grantee: &Grantee| !matches!(grantee, Grantee::User(name) if skipped.contains(name));
    for user in document.users.iter().filter(|user| !skipped.contains(&user.name)) {
        add_user(plan, user, is_foreign);
    }

    let mut restrictions = BTreeMap::<_, Vec<_>>::new();
    for entry in &document.topic_permissions {
        let key = (Grantee::User(entry.user.clone()), entry.vhost.clone());
        restrictions.entry(key).or_default().push(entry);
    }
    let mut permitted = BTreeSet::new();
    for entry in permissions {
        let key = (grantee_of(&entry.grantee), entry.vhost.clone());
        if is_taken(&key.0) {
            let topics = restrictions.get(&key).map_or(&[][..], Vec::as_slice);
            add_permission(plan, entry, topics, is_foreign);
            permitted.insert(key);
        }
    }
    for key in restrictions.keys().filter(|key| is_taken(&key.0) && !permitted.contains(*key)) {
        plan.skip(describe("topic permission", key), "the file gives no permission there");
    }
    for entry in &document.topic_rules {
        let (grantee, vhost) = (grantee_of(&entry.grantee), entry.vhost.clone());
        let topics = TopicRules {
            publish: entry.publish.clone(),
            subscribe: entry.subscribe.clone(),
            deny_publish: entry.deny_publish.clone(),
            deny_subscribe: entry.deny_subscribe.clone(),
            needs_permission: entry.needs_permission,
        };
        if is_taken(&grantee) {
            plan.change(Change::SetTopicRules { grantee, vhost, topics });
            plan.count("topic_rules");
        }
    }
    if is_foreign {
        let users = document.users.iter().filter(|user| !skipped.contains(&user.name));
        fence_administrators(plan, users, permitted);
    }
}

fn skipped_users(plan: &mut Plan, document: &Document) -> HashSet<String> {
    let grantees = document.permissions.iter().map(|entry| &entry.grantee);
    let grantees = grantees.chain(document.topic_rules.iter().map(|entry| &entry.grantee));
    let holders = grantees.filter_map(|grantee| match grantee {
        document::Grantee::User { user } => Some(user),
        document::Grantee::Tag { .. } => None,
    });
    let names: BTreeSet<_> = document.users.iter().map(|user| &user.name).chain(holders).collect();
    let skipped = names.into_iter().filter(|name| {
        let is_local_only = *name == "guest" && document.troika_version.is_none();
        if is_local_only {
            let why =
                "RabbitMQ admits it from loopback alone, and here it would work from anywhere";
            plan.skip("user \"guest\" and its rights", why);
        }
        is_local_only || plan.skips_declared(name)
    });
    skipped.cloned().collect()
}

fn add_user(plan: &mut Plan, user: &User, is_foreign: bool) {
    let name = &user.name;
    let password = match (&user.password, user.password_hash.as_deref()) {
        (Some(plain), None | Some("")) if !plain.is_empty() => Password::Plain(plain.to_string()),
        (_, None) => Password::Keep,
        (_, Some("")) => Password::None,
        (_, Some(hash)) => {
            let algorithm = user.hashing_algorithm.as_deref().unwrap_or(RABBITMQ_HASHES[0].0);
            let mut known = RABBITMQ_HASHES.into_iter().chain([(OWN_HASH, "")]);
            let prefix = known.find(|(known, _)| *known == algorithm).map(|(_, prefix)| prefix);
            let hash = prefix.map(|prefix| format!("{prefix}{hash}"));
            plan.usable_hash(name, hash, "set one with `troika users reset-password`")
        }
    };
    let (tags, others): (_, Vec<_>) =
        user.tags.iter().cloned().partition(|tag| !is_foreign || RABBITMQ_TAGS.contains(&&**tag));
    others
        .iter()
        .for_each(|tag| plan.skip(format!("the tag {tag:?} of user {name:?}"), NO_MEANING));
    let mut limits = plan.users.get(name).map(|old| old.limits).unwrap_or_default();
    for (key, value) in &user.limits {
        match named_limits(&mut limits).into_iter().find(|(known, _)| known == key) {
            // A negative limit is RabbitMQ's way to ask for none.
            Some((_, limit)) if value.is_i64() || value.is_u64() => *limit = value.as_u64(),
            _ => plan.skip(format!("the limit {key:?} of user {name:?}"), NO_MEANING),
        }
    }
    plan.change(Change::PutUser { name: name.clone(), tags, password, limits });
    plan.count("users");
}

fn add_permission(
    plan: &mut Plan,
    entry: &document::Permission,
    topics: &[&TopicPermission],
    is_foreign: bool,
) {
    let key = (grantee_of(&entry.grantee), entry.vhost.clone());
    let mut narrow = |verb: &str, pattern: &String, restriction: fn(&TopicPermission) -> &str| {
        let elsewhere = topics.iter().find(|topics| {
            topics.exchange != TOPIC_EXCHANGE
                && !topic_regex::is_everything(restriction(topics))
                && covers(pattern, &topics.exchange)
        });
        let why = match (Regex::new(pattern), elsewhere) {
            (Ok(_), None) => return pattern.clone(),
            (Err(cause), _) => format!("{pattern:?} cannot be used here ({cause})"),
            (_, Some(TopicPermission { exchange, .. })) => {
                format!(
                    "its topic permission on {exchange:?} cannot be kept: those are for amq.topic"
                )
            }
        };
        plan.skip(describe(&format!("{verb} permission"), &key), why + ", so it has none");
        String::new()
    };
    let permission = Permission {
        configure: narrow("configure", &entry.configure, |_| ".*"),
        write: narrow("write", &entry.write, |topics| &topics.write),
        read: narrow("read", &entry.read, |topics| &topics.read),
        needs_amq_default: is_foreign || entry.needs_amq_default,
    };
    if let Some(topics) = topics.iter().rfind(|topics| topics.exchange == TOPIC_EXCHANGE) {
        add_topic_rules(plan, &key, &permission, topics);
    }
    let (grantee, vhost) = key;
    plan.change(Change::SetPermission { grantee, vhost, permission: Some(permission) });
    plan.count("permissions");
}

fn add_topic_rules(
    plan: &mut Plan,
    key: &(Grantee, String),
    permission: &Permission,
    entry: &TopicPermission,
) {
    let (topics, inexact) =
        topic_permission::rules(permission, [&entry.write, &entry.read], &entry.vhost);
    for Inexact { regex, filters } in inexact {
        let what = describe(&format!("part of the topic permission {regex:?}"), key);
        plan.skip(what, format!("no MQTT filter says the same, so it has only {filters:?}"));
    }
    plan.change(Change::SetTopicRules { grantee: key.0.clone(), vhost: key.1.clone(), topics });
    plan.count("topic_rules");
}

/// Without a permission, an administrator may do nothing in RabbitMQ, and everything here.
fn fence_administrators<'a>(
    plan: &mut Plan,
    users: impl Iterator<Item = &'a User>,
    mut permitted: BTreeSet<(Grantee, String)>,
) {
    let grants = plan.broker.grants().into_iter().filter(|grant| grant.permission.is_some());
    permitted.extend(grants.map(|grant| (grant.grantee, grant.vhost)));
    let is_administrator = |tags: &[String]| tags.iter().any(|tag| tag == ADMINISTRATOR);
    for user in users.filter(|user| is_administrator(&user.tags)) {
        for vhost in plan.vhosts.clone() {
            let key = (Grantee::User(user.name.clone()), vhost);
            if !permitted.contains(&key) {
                let ((grantee, vhost), permission) = (key, Some(Permission::default()));
                plan.change(Change::SetPermission { grantee, vhost, permission });
            }
        }
    }
}

fn grantee_of(grantee: &document::Grantee) -> Grantee {
    match grantee {
        document::Grantee::User { user } => Grantee::User(user.clone()),
        document::Grantee::Tag { tag } => Grantee::Tag(tag.clone()),
    }
}

fn describe(right: &str, (grantee, vhost): &(Grantee, String)) -> String {
    let (Grantee::User(name) | Grantee::Tag(name)) = grantee;
    format!("{right} of {name:?} in vhost {vhost:?}")
}
