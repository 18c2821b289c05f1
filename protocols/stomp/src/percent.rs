//! The percent codes with which a destination holds any name.

use std::borrow::Cow;

/// For characters that would mean something else in a destination. Any other `%` is itself.
const PERCENT_CODES: [(&str, char); 7] = [
    ("%2F", '/'),
    ("%2C", ','),
    ("%2A", '*'),
    ("%3E", '>'),
    ("%3F", '?'),
    ("%25", '%'),
    ("%00", '\0'),
];

#[inline]
pub fn is_plain(text: &[u8]) -> bool {
    let is_special = |byte| matches!(byte, b',' | b'*' | b'>' | b'?' | b'%' | 0);
    !text.iter().fold(false, |found, &byte| found | is_special(byte))
}

fn code_at_start(text: &str) -> Option<char> {
    let start = text.get(..3)?;
    PERCENT_CODES.iter().find(|(code, _)| code.eq_ignore_ascii_case(start)).map(|&(_, char)| char)
}

pub fn decode(text: &str) -> Cow<'_, str> {
    let (mut decoded, mut rest) = (String::new(), text);
    while let Some(at) = rest.find('%') {
        let code = code_at_start(&rest[at..]);
        decoded.push_str(&rest[..at]);
        decoded.push(code.unwrap_or('%'));
        rest = &rest[at + if code.is_some() { 3 } else { 1 }..];
    }
    if decoded.is_empty() { text.into() } else { (decoded + rest).into() }
}

/// Encodes what a destination cannot hold as it is, and the characters in `also`.
pub fn encode(text: &str, also: &[char]) -> String {
    let mut encoded = String::with_capacity(text.len());
    for (at, char) in text.char_indices() {
        let misleads = match char {
            ',' | '\0' => true,
            '%' => code_at_start(&text[at..]).is_some(),
            '?' => text[at..].starts_with("?consumer."),
            _ => also.contains(&char),
        };
        match PERCENT_CODES.iter().find(|(_, coded)| misleads && *coded == char) {
            Some((code, _)) => encoded.push_str(code),
            None => encoded.push(char),
        }
    }
    encoded
}
