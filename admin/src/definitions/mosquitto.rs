//! Mosquitto's `password_file` and `acl_file`.

use std::collections::{BTreeMap, BTreeSet};

use troika_broker::{Change, Grantee, Password, TopicRules};

use super::plan::{Plan, check_filter};

/// Marks the users that such files may replace.
const TAG: &str = "mosquitto";

/// Each user's hash.
pub(super) struct Passwords(BTreeMap<String, String>);

#[derive(Default)]
pub(super) struct Acl {
    users: BTreeMap<String, TopicRules>,
    /// For every user.
    patterns: TopicRules,
    /// Each line that was left out, and why.
    skipped: Vec<(String, &'static str)>,
}

/// With their numbers, and without comments.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

/// Files whose lines end in a bare carriage return would otherwise read as one line.
fn check_characters(text: &str) -> Result<(), String> {
    let is_odd = |line: &str| line.trim().contains(|c: char| c.is_control() && c != '\t');
    match text.lines().position(is_odd) {
        Some(index) => Err(format!(
            "line {}: it has a control character; save the file as UTF-8 with LF or CRLF line ends",
            index + 1
        )),
        None => Ok(()),
    }
}

impl Passwords {
    /// No error quotes a line, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, String> {
        check_characters(text)?;
        let mut hashes = BTreeMap::new();
        for (number, line) in lines(text) {
            let parts = line.split_once(':').filter(|(name, _)| !name.is_empty());
            let (name, hash) = parts.ok_or(format!("line {number}: expected USER:HASH"))?;
            let (name, hash) = (name.trim_end(), hash.trim_start());
            if hashes.insert(name.to_owned(), hash.to_owned()).is_some_and(|other| other != hash) {
                return Err(format!("line {number}: user {name:?} has another password above"));
            }
        }
        Ok(Self(hashes))
    }
}

impl Acl {
    /// A line that is not understood fails the file, since it may be a denial.
    pub fn parse(text: &str) -> Result<Self, String> {
        check_characters(text)?;
        let (mut acl, mut user) = (Self::default(), None);
        for (number, line) in lines(text) {
            let at_line = |problem: String| format!("line {number}: {problem}");
            let (keyword, rest) = first_word(line);
            let rules = match (keyword.as_str(), &user) {
                ("user" | "topic" | "pattern", _) if rest.is_empty() => {
                    return Err(at_line(format!("nothing follows {keyword:?}")));
                }
                ("user", _) => {
                    acl.users.entry(user.insert(rest.to_owned()).clone()).or_default();
                    continue;
                }
                ("pattern", _) => Some(&mut acl.patterns),
                ("topic", user) => user.as_ref().and_then(|user| acl.users.get_mut(user)),
                _ => return Err(at_line("expected a line of user, topic or pattern".into())),
            };
            let why = match rules {
                Some(rules) => add_rule(rules, rest, keyword == "pattern").map_err(at_line)?,
                None => Some("it is for clients with no login; see listen.anonymous_user"),
            };
            acl.skipped.extend(why.map(|why| (format!("line {number} of the ACL, {line:?}"), why)));
        }
        Ok(acl)
    }
}

/// In lower case, and the rest.
fn first_word(text: &str) -> (String, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word.to_lowercase(), rest.trim_start())
}

/// Reads `[ACCESS] TOPIC`. Says why, if the rule is left out.
fn add_rule(
    rules: &mut TopicRules,
    text: &str,
    is_pattern: bool,
) -> Result<Option<&'static str>, String> {
    let (access, topic) = match first_word(text) {
        (_, "") => ("readwrite".into(), text),
        parts => parts,
    };
    let TopicRules { publish, subscribe, deny_publish, deny_subscribe, .. } = rules;
    let lists = match access.as_str() {
        "read" => vec![subscribe],
        "write" => vec![publish],
        "readwrite" => vec![publish, subscribe],
        "deny" => vec![deny_publish, deny_subscribe],
        _ => return Err(format!("expected read, write, readwrite or deny, not {access:?}")),
    };
    if ["$share/", "$queue/", "$delayed/"].iter().any(|start| topic.starts_with(start)) {
        return Ok(Some("topics that start so have a meaning of their own here"));
    }
    // A brace would be read as a placeholder's. A denial grows to the whole level instead.
    let has_brace = |text: &str| text.contains(['{', '}']);
    if has_brace(topic) && access != "deny" {
        return Ok(Some("a rule here cannot hold a brace"));
    }
    let levels = topic.split('/').map(|level| if has_brace(level) { "+" } else { level });
    let mut filter = levels.collect::<Vec<_>>().join("/");
    if is_pattern {
        filter = filter.replace("%u", "{username}").replace("%c", "{client_id}");
    }
    check_filter(&filter)?;
    lists.into_iter().for_each(|list| list.push(filter.clone()));
    Ok(None)
}

/// Each user gets a copy of the patterns, so that the files of another Mosquitto cannot reach it.
pub(super) fn add(
    plan: &mut Plan,
    passwords: Option<&Passwords>,
    acl: Option<&Acl>,
    vhost: Option<&str>,
) {
    let vhost = plan.enter(vhost);
    let earlier = plan.users.values().filter(|user| user.tags.iter().any(|tag| tag == TAG));
    let earlier: BTreeSet<_> = earlier.map(|user| user.name.clone()).collect();
    let mut names =
        passwords.map_or_else(|| earlier.clone(), |hashes| hashes.0.keys().cloned().collect());
    names.extend(acl.iter().flat_map(|acl| acl.users.keys().cloned()));
    for name in earlier.difference(&names) {
        plan.skip(format!("user {name:?}"), "it is from an earlier import, and stays as it is");
    }
    for name in names {
        if plan.users.contains_key(&name) && !earlier.contains(&name) {
            plan.skip(format!("user {name:?} and its rights"), "Troika has a user of that name");
        } else if !plan.skips_declared(&name) {
            add_user(plan, &name, passwords);
            acl.inspect(|acl| add_rules(plan, name, &vhost, acl));
        }
    }
    match acl {
        Some(acl) => acl.skipped.iter().for_each(|(what, why)| plan.skip(what, why)),
        None => plan.skip(
            "rights to topics",
            "there is no ACL file; for all topics, import one that says `pattern readwrite #`",
        ),
    }
}

fn add_user(plan: &mut Plan, name: &str, passwords: Option<&Passwords>) {
    let password = match passwords.map(|hashes| hashes.0.get(name)) {
        Some(Some(hash)) => {
            let hash = hash.starts_with('$').then(|| hash.clone());
            plan.usable_hash(name, hash, "`mosquitto_passwd -U` hashes a file of plain ones")
        }
        Some(None) => {
            let why = "the password file has none, so only a certificate can name it";
            plan.skip(format!("the password of user {name:?}"), why);
            Password::None
        }
        None => Password::Keep,
    };
    let old = plan.users.get(name).map(|old| (old.tags.clone(), old.limits));
    let (tags, limits) = old.unwrap_or((vec![TAG.into()], Default::default()));
    plan.change(Change::PutUser { name: name.into(), tags, password, limits });
    plan.count("users");
}

fn add_rules(plan: &mut Plan, name: String, vhost: &str, acl: &Acl) {
    let join = |list: fn(&TopicRules) -> &Vec<String>| {
        acl.users.get(&name).into_iter().chain([&acl.patterns]).flat_map(list).cloned().collect()
    };
    let mut topics = TopicRules {
        publish: join(|rules| &rules.publish),
        subscribe: join(|rules| &rules.subscribe),
        deny_publish: join(|rules| &rules.deny_publish),
        deny_subscribe: join(|rules| &rules.deny_subscribe),
        needs_permission: false,
    };
    // As in Mosquitto, it may connect and do nothing.
    if topics.is_empty() {
        (topics.deny_publish, topics.deny_subscribe) = (vec!["#".into()], vec!["#".into()]);
    }
    plan.change(Change::SetTopicRules {
        grantee: Grantee::User(name),
        vhost: vhost.into(),
        topics,
    });
    plan.count("topic_rules");
}
