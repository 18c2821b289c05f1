//! Which queues and exchanges a permission covers.

use regex_lite::Regex;

use crate::Permission;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verb {
    Configure,
    Write,
    Read,
}

impl Verb {
    pub const ALL: [Self; 3] = [Self::Configure, Self::Write, Self::Read];

    pub fn word(self) -> &'static str {
        ["configure", "write", "read"][self as usize]
    }
}

enum Matcher {
    Nothing,
    Everything,
    Regex(Regex),
}

/// A permission, compiled.
pub(crate) struct Names {
    matchers: [Matcher; 3],
    pub needs_amq_default: bool,
}

impl Names {
    pub const ALL: Self =
        Self { matchers: [const { Matcher::Everything }; 3], needs_amq_default: false };

    pub fn new(permission: &Permission) -> Result<Self, String> {
        let &Permission { ref configure, ref write, ref read, needs_amq_default } = permission;
        let compile = |pattern: &str| match pattern {
            "" => Ok(Matcher::Nothing),
            ".*" | "^.*" | "^.*$" => Ok(Matcher::Everything),
            _ => Regex::new(pattern)
                .map(Matcher::Regex)
                .map_err(|cause| format!("{pattern:?} is no regular expression: {cause}")),
        };
        let matchers = [compile(configure)?, compile(write)?, compile(read)?];
        Ok(Self { matchers, needs_amq_default })
    }

    pub fn contains(&self, verb: Verb, name: &str) -> bool {
        match &self.matchers[verb as usize] {
            Matcher::Nothing => false,
            Matcher::Everything => true,
            Matcher::Regex(regex) => regex.is_match(name),
        }
    }

    pub fn contains_any(&self, verb: Verb) -> bool {
        !matches!(self.matchers[verb as usize], Matcher::Nothing)
    }

    pub fn contains_all(&self, verb: Verb) -> bool {
        matches!(self.matchers[verb as usize], Matcher::Everything)
    }
}
