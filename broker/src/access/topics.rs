//! The topics that one client may publish and subscribe to.

use std::sync::OnceLock;

use crate::routing::{Filter, Pattern, Trie};
use crate::{Spelling, TopicRules};

const PLACEHOLDERS: [&str; 2] = ["{username}", "{client_id}"];
const SYSTEM_TOPICS: &str = "$SYS/#";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Publish,
    Subscribe,
}

/// How many of a pattern's topics are allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// None, because a rule denies them all.
    Denied,
    Nothing,
    /// Each must be checked.
    Part,
    All,
}

#[derive(Clone, Copy)]
struct Effect {
    direction: Direction,
    denies: bool,
    /// As in a subscription, a leading wildcard allows no topic that starts with `$`.
    skips_dollar: bool,
}

#[derive(Default)]
pub(super) struct Topics {
    rules: Vec<(Pattern, Effect)>,
    /// Built for the first message that needs it, which on most offline sessions never comes.
    trie: OnceLock<Box<Trie<Effect>>>,
}

fn filters(rules: &TopicRules) -> impl Iterator<Item = (&str, Direction, bool)> {
    let lists = [
        (&rules.publish, Direction::Publish, false),
        (&rules.subscribe, Direction::Subscribe, false),
        (&rules.deny_publish, Direction::Publish, true),
        (&rules.deny_subscribe, Direction::Subscribe, true),
    ];
    lists.into_iter().flat_map(|(list, direction, denies)| {
        list.iter().map(move |filter| (filter.as_str(), direction, denies))
    })
}

/// Refuses what would quietly match nothing: as a denial, that would leave a topic open.
pub(crate) fn check_rules(rules: &TopicRules) -> Result<(), String> {
    for (filter, ..) in filters(rules) {
        let plain = fill(filter, [Some("name"); 2]).expect("a plain name fits");
        let problem = if filter.is_empty() || !Filter(&plain).has_sound_wildcards() {
            "is no MQTT filter: + and # each fill a level, and # only the last"
        } else if plain.contains(['{', '}']) {
            "has a placeholder other than {username} and {client_id}"
        } else if ["$share/", "$queue/", "$delayed/"].iter().any(|start| plain.starts_with(start)) {
            "cannot match: name the topic itself, or give a permission on the queue"
        } else {
            continue;
        };
        return Err(format!("the topic rule {filter:?} {problem}"));
    }
    Ok(())
}

/// Puts the names in for their placeholders. `None` if it needs one that is missing or would be
/// more than plain text.
fn fill(mut text: &str, names: [Option<&str>; 2]) -> Option<String> {
    let is_plain =
        |name: &&str| !name.is_empty() && !name.starts_with('$') && !name.contains(['/', '+', '#']);
    let mut filled = String::with_capacity(text.len());
    while let Some(next) = text.chars().next() {
        match PLACEHOLDERS.iter().position(|placeholder| text.starts_with(placeholder)) {
            Some(index) => {
                filled.push_str(names[index].filter(is_plain)?);
                text = &text[PLACEHOLDERS[index].len()..];
            }
            None => {
                filled.push(next);
                text = &text[next.len_utf8()..];
            }
        }
    }
    Some(filled)
}

impl Topics {
    /// With a name that does not fit, an allowance is void, and a denial holds for every name.
    pub fn add_rules(&mut self, rules: &TopicRules, user: &str, client_id: Option<&str>) {
        for (filter, direction, denies) in filters(rules) {
            let level = |level| fill(level, [Some(user), client_id]).or(denies.then(|| "+".into()));
            if let Some(levels) = filter.split('/').map(level).collect::<Option<Vec<_>>>() {
                let pattern = Pattern::new(&levels.join("/"), Spelling::Slashes);
                let skips_dollar = !denies && pattern.starts_with_wildcard();
                self.rules.push((pattern, Effect { direction, denies, skips_dollar }));
            }
        }
    }

    pub fn allow_all(&mut self, direction: Direction) {
        self.add("#", direction, false);
    }

    pub fn add_system_topics(&mut self, denies: bool) {
        self.add(SYSTEM_TOPICS, Direction::Subscribe, denies);
    }

    fn add(&mut self, filter: &str, direction: Direction, denies: bool) {
        let effect = Effect { direction, denies, skips_dollar: false };
        self.rules.push((Pattern::new(filter, Spelling::Slashes), effect));
    }

    /// `topic` is spelled with dots.
    pub fn allows(&self, direction: Direction, topic: &[u8]) -> bool {
        let trie = self.trie.get_or_init(|| {
            let mut trie = Box::<Trie<Effect>>::default();
            for (pattern, effect) in &self.rules {
                trie.edit(pattern, |effects| effects.push(*effect));
            }
            trie
        });
        let (mut is_allowed, mut is_denied) = (false, false);
        trie.visit(topic, false, |effects| {
            for effect in effects.iter().filter(|effect| effect.direction == direction) {
                is_denied |= effect.denies;
                is_allowed |= !(effect.skips_dollar && topic.starts_with(b"$"));
            }
        });
        is_allowed && !is_denied
    }

    pub fn allows_any(&self, direction: Direction) -> bool {
        self.rules.iter().any(|(_, effect)| effect.direction == direction && !effect.denies)
    }

    /// Only [`Topics::allow_all`] does, since no rule's wildcard covers `$` topics.
    pub fn allows_everything(&self, direction: Direction) -> bool {
        let mut rules = self.rules.iter().filter(|(_, effect)| effect.direction == direction);
        rules.any(|(rule, effect)| {
            rule.starts_with_wildcard() && !effect.denies && !effect.skips_dollar
        })
    }

    /// Of the topics that a binding with this pattern would get.
    pub fn reach(&self, direction: Direction, wanted: &Pattern) -> Reach {
        let (mut is_covered, mut is_touched, mut has_hole) = (false, false, false);
        for (rule, effect) in self.rules.iter().filter(|(_, effect)| effect.direction == direction)
        {
            if effect.skips_dollar && wanted.starts_with_dollar()
                || rule.starts_with_dollar() && wanted.starts_with_wildcard()
                || !rule.overlaps(wanted)
            {
                continue;
            }
            match (effect.denies, rule.covers(wanted)) {
                (true, true) => return Reach::Denied,
                (true, false) => has_hole = true,
                (false, covers) => (is_covered, is_touched) = (is_covered || covers, true),
            }
        }
        match is_touched {
            true if is_covered && !has_hole => Reach::All,
            true => Reach::Part,
            false => Reach::Nothing,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random(rng: &mut fastrand::Rng, words: &[&str], separator: &str) -> String {
        let levels = (0..rng.usize(1..4)).map(|_| words[rng.usize(..words.len())]);
        levels.collect::<Vec<_>>().join(separator)
    }

    /// A binding whose reach is `All` is never checked again, so that must be right.
    #[test]
    fn the_reach_of_a_pattern_agrees_with_each_of_its_topics() {
        let mut seen = Vec::new();
        for seed in 0..1_500 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let mut list = |most| {
                let filter = |rng: &mut fastrand::Rng| match rng.u8(..6) {
                    0 => "#".into(),
                    1..3 => random(rng, &["a", "b", "$s", "+"], "/") + "/#",
                    _ => random(rng, &["a", "b", "$s", "+"], "/"),
                };
                (0..rng.usize(..=most)).map(|_| filter(rng)).collect()
            };
            let rules =
                TopicRules { subscribe: list(3), deny_subscribe: list(1), ..Default::default() };
            let mut topics = Topics::default();
            topics.add_rules(&rules, "user", None);
            let wanted = random(rng, &["a", "b", "$s", "*", "#"], ".");
            let (pattern, mut binding) = (Pattern::new(&wanted, Spelling::Dots), Trie::default());
            binding.edit(&pattern, |values| values.push(()));
            let reach = topics.reach(Direction::Subscribe, &pattern);
            for topic in (0..30).map(|_| random(rng, &["a", "b", "$s", "c"], ".")) {
                let mut matches = false;
                binding.visit(topic.as_bytes(), true, |values| matches |= !values.is_empty());
                if matches && reach != Reach::Part {
                    let is_allowed = topics.allows(Direction::Subscribe, topic.as_bytes());
                    assert_eq!(is_allowed, reach == Reach::All, "{rules:?} {wanted} {topic}");
                    seen.push(reach);
                }
            }
        }
        assert!([Reach::Denied, Reach::Nothing, Reach::All].iter().all(|kind| seen.contains(kind)));
    }

    #[test]
    fn a_name_is_only_ever_text() {
        let allows = |user, client_id, topic: &str| {
            let publish = vec!["{username}/#".into(), "by/{client_id}/#".into(), "all/#".into()];
            let deny_publish = vec!["all/{client_id}".into()];
            let rules = TopicRules { publish, deny_publish, ..Default::default() };
            let mut topics = Topics::default();
            topics.add_rules(&rules, user, client_id);
            topics.allows(Direction::Publish, topic.as_bytes())
        };
        assert!(allows("ada", Some("7"), "ada.x") && allows("ada", Some("7"), "by.7.x"));
        assert!(allows("a.b", None, "a/b.x") && !allows("a.b", None, "a.b.x"));
        assert!(allows("ada", Some("7"), "all.8") && !allows("ada", Some("7"), "all.7"));
        for name in ["+", "#", "*", "eve/x", "", "$SYS", "{client_id}"] {
            for topic in ["eve.x", "eve.x.y", ".x", "$SYS.x", "by.eve.x", "by..x"] {
                assert!(!allows("ada", Some(name), topic), "{name} {topic}");
                assert!(!allows(name, Some("by"), topic), "{name} {topic}");
            }
        }
        assert!(!allows("ada", Some("+"), "all.8") && !allows("ada", None, "all.8"));
    }

    #[test]
    fn rules_that_cannot_match_are_refused() {
        let check = |filter: &str| {
            check_rules(&TopicRules { deny_publish: vec![filter.into()], ..Default::default() })
        };
        for filter in ["#", "+/a/#", "a-{client_id}/{username}", "$SYS/#", "/"] {
            assert_eq!(check(filter), Ok(()));
        }
        for filter in ["", "#/a", "a#", "a/b+", "#/#", "{clientid}/#", "$share/g/a", "$queue/q"] {
            assert!(check(filter).is_err(), "{filter}");
        }
    }
}
