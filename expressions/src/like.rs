//! `LIKE` patterns: `%` stands for any run of characters, and `_` for any one.

/// Matching takes at most this many steps for each character of the text.
const MAX_PATTERN_CHARS: usize = 256;

#[derive(Debug)]
pub(crate) struct Pattern(Box<[Element]>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Element {
    Exactly(char),
    AnyOne,
    AnyRun,
}

impl Pattern {
    pub fn new(text: &str, escape: Option<char>) -> Result<Self, String> {
        let mut elements = Vec::new();
        let mut chars = text.chars();
        while let Some(char) = chars.next() {
            elements.push(match char {
                _ if Some(char) == escape => {
                    Element::Exactly(chars.next().ok_or("the pattern ends in its escape")?)
                }
                '%' => Element::AnyRun,
                '_' => Element::AnyOne,
                _ => Element::Exactly(char),
            });
        }
        if elements.len() > MAX_PATTERN_CHARS {
            return Err(format!("a pattern may be at most {MAX_PATTERN_CHARS} characters long"));
        }
        Ok(Self(elements.into()))
    }

    /// What matching takes at worst.
    pub fn steps(&self, text: &str) -> usize {
        self.0.len().saturating_mul(text.len())
    }

    /// Only the latest `%` is ever retried: whatever an earlier one could take, it can take too.
    pub fn matches(&self, text: &str) -> bool {
        let (mut pattern, mut text) = (self.0.iter(), text.chars());
        let mut retry = None;
        loop {
            let element = pattern.next();
            if element == Some(&Element::AnyRun) {
                retry = Some((pattern.clone(), text.clone()));
                continue;
            }
            match (element, text.next()) {
                (None, None) => return true,
                (Some(_), None) => return false,
                (Some(Element::AnyOne), _) => {}
                (Some(Element::Exactly(wanted)), Some(found)) if *wanted == found => {}
                _ => {
                    let Some((after_run, untaken)) = &mut retry else { return false };
                    untaken.next();
                    (pattern, text) = (after_run.clone(), untaken.clone());
                }
            }
        }
    }
}
