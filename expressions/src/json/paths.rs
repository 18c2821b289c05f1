//! Picks the values at known paths out of JSON text.

use sqlparser::ast::Expr;

use super::scanner::Scanner;
use super::{Invalid, decode, unquote, whole};
use crate::{Mistake, Scalar, quoted};

/// No JSON that the scanner takes has a longer path, and a tree of paths is dropped recursively.
const MAX_STEPS: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Member(Box<str>),
    /// From 0.
    Element(usize),
}

/// A tree of paths, each with a place in the results.
#[derive(Debug, Default)]
pub struct Paths {
    place: Option<usize>,
    below: Vec<(Step, Paths)>,
}

impl Paths {
    /// The one path that the literal `'a.b[0]'` or `'$.a.b[0]'` spells.
    pub fn parse(literal: &Expr) -> Result<Self, Mistake> {
        let cause = "expected a path in single quotes, such as 'a.b[0]'";
        quoted(literal).and_then(Self::spelled).ok_or_else(|| Mistake::about(literal, cause))
    }

    fn spelled(text: &str) -> Option<Self> {
        let mut steps = Vec::new();
        let text = text.strip_prefix("$.").or(text.strip_prefix('$')).unwrap_or(text);
        for part in text.split('.').filter(|_| !text.is_empty()) {
            let mut pieces = part.split('[');
            match pieces.next()? {
                "" if part.is_empty() => return None,
                "" => {}
                name => steps.push(Step::Member(name.into())),
            }
            for index in pieces {
                steps.push(Step::Element(index.strip_suffix(']')?.parse().ok()?));
            }
        }
        (steps.len() <= MAX_STEPS).then(|| Self::single(&steps))
    }

    pub fn single(path: &[Step]) -> Self {
        let mut paths = Self::default();
        paths.insert(path, 0);
        paths
    }

    /// The place of `path`, which is `unused` if it is new.
    pub fn insert(&mut self, path: &[Step], unused: usize) -> usize {
        let mut tree = self;
        for step in path {
            let known = tree.below.iter().position(|(known, _)| known == step);
            let index = known.unwrap_or_else(|| {
                tree.below.push((step.clone(), Self::default()));
                tree.below.len() - 1
            });
            tree = &mut tree.below[index].1;
        }
        *tree.place.get_or_insert(unused)
    }

    /// Puts the text of each path's value at its place, for [`decode`]. Others are left alone.
    pub fn extract<'t>(&self, text: &'t str, places: &mut [&'t str]) -> Result<(), Invalid> {
        whole(text, |scanner| self.visit(scanner, places))
    }

    /// The value of a [single](Self::single) path within JSON, or within text that holds JSON.
    pub fn value_in<'a>(&self, json: Scalar<'a>) -> Scalar<'a> {
        fn find<'t>(paths: &Paths, text: &'t str) -> Scalar<'t> {
            let mut found = [""];
            paths.extract(text, &mut found).map_or(Scalar::Null, |()| decode(found[0]))
        }
        match json.into_text() {
            Some(std::borrow::Cow::Borrowed(text)) => find(self, text),
            Some(text) => find(self, &text).into_owned(),
            None => Scalar::Null,
        }
    }

    #[inline(always)]
    fn visit<'t>(&self, scanner: &mut Scanner<'t>, places: &mut [&'t str]) -> Option<()> {
        let first = scanner.peek()?;
        let start = scanner.at;
        match first {
            b'{' if !self.below.is_empty() => self.visit_members(scanner, places)?,
            b'[' if !self.below.is_empty() => self.visit_elements(scanner, places)?,
            _ => scanner.skip()?,
        }
        if let Some(place) = self.place {
            places[place] = scanner.since(start);
        }
        Some(())
    }

    fn visit_members<'t>(&self, scanner: &mut Scanner<'t>, places: &mut [&'t str]) -> Option<()> {
        scanner.object(|scanner, quoted| {
            let below = match scanner.escaped {
                true => self.member(unquote(quoted).as_bytes()),
                false => self.member(&quoted.as_bytes()[1..quoted.len() - 1]),
            };
            match below {
                Some(below) => below.visit(scanner, places),
                None => scanner.skip(),
            }
        })
    }

    #[inline(always)]
    fn member(&self, name: &[u8]) -> Option<&Self> {
        // Names are short, so a loop beats a call of `memcmp`.
        let is_it =
            |known: &str| known.len() == name.len() && known.bytes().eq(name.iter().copied());
        let found = self.below.iter().find(|(step, _)| matches!(step, Step::Member(n) if is_it(n)));
        found.map(|(_, below)| below)
    }

    fn visit_elements<'t>(&self, scanner: &mut Scanner<'t>, places: &mut [&'t str]) -> Option<()> {
        let mut indexes = 0..;
        scanner.array(|scanner| {
            let element = Step::Element(indexes.next()?);
            match self.below.iter().find(|(step, _)| *step == element) {
                Some((_, below)) => below.visit(scanner, places),
                None => scanner.skip(),
            }
        })
    }
}
