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
pub(crate) struct Names([Matcher; 3]);

impl Names {
    pub const ALL: Self = Self([const { Matcher::Everything }; 3]);

    pub fn new(Permission { configure, write, read }: &Permission) -> Result<Self, String> {
        let compile = |pattern: &str| match pattern {
            "" => Ok(Matcher::Nothing),
            ".*" | "^.*" | "^.*$" => Ok(Matcher::Everything),
            _ => Regex::new(pattern)
                .map(Matcher::Regex)
                .map_err(|cause| format!("{pattern:?} is no regular expression: {cause}")),
        };
        Ok(Self([compile(configure)?, compile(write)?, compile(read)?]))
    }

    pub fn contains(&self, verb: Verb, name: &str) -> bool {
        match &self.0[verb as usize] {
            Matcher::Nothing => false,
            Matcher::Everything => true,
            Matcher::Regex(regex) => regex.is_match(name),
        }
    }

    pub fn contains_all(&self, verb: Verb) -> bool {
        matches!(self.0[verb as usize], Matcher::Everything)
    }
}
