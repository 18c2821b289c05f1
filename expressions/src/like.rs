//! `LIKE` patterns: `%` stands for any run of characters, and `_` for any one.
//!
//! The `%`s cut a pattern into pieces of fixed length. The first and the last are tied to the ends
//! of the text. Each other is taken where it first fits, which leaves the most for those after it,
//! so matching reads the text once, whatever the pattern.

use std::collections::BTreeMap;

use memchr::memmem;

/// A set of places in a piece then fits a few machine words.
const MAX_PATTERN_CHARS: usize = 256;
const MAX_WORDS: usize = MAX_PATTERN_CHARS / 64;

/// `None` stands for any one character.
type Piece = [Option<char>];
/// A bit for each place in a piece.
type Places = [u64; MAX_WORDS];

#[derive(Debug)]
pub(crate) struct Pattern {
    start: Box<Piece>,
    middle: Box<[Needle]>,
    /// What follows the last `%`, if there is one.
    end: Option<Box<Piece>>,
}

impl Pattern {
    pub fn new(text: &str, escape: Option<char>) -> Result<Self, String> {
        let (mut pieces, mut piece) = (Vec::new(), Vec::new());
        let mut chars = text.chars();
        while let Some(char) = chars.next() {
            match char {
                _ if Some(char) == escape => {
                    piece.push(Some(chars.next().ok_or("the pattern ends in its escape")?));
                }
                '%' => pieces.push(std::mem::take(&mut piece)),
                '_' => piece.push(None),
                _ => piece.push(Some(char)),
            }
        }
        let length = pieces.iter().map(|piece| piece.len() + 1).sum::<usize>() + piece.len();
        if length > MAX_PATTERN_CHARS {
            return Err(format!("a pattern may be at most {MAX_PATTERN_CHARS} characters long"));
        }
        let Some((start, middle)) = pieces.split_first() else {
            return Ok(Self { start: piece.into(), middle: Box::default(), end: None });
        };
        let middle = middle.iter().filter(|piece| !piece.is_empty()).map(|it| Needle::new(it));
        Ok(Self { start: start[..].into(), middle: middle.collect(), end: Some(piece.into()) })
    }

    pub fn matches(&self, text: &str) -> bool {
        let fits = |wanted: &Option<char>, found: Option<char>| {
            found.is_some_and(|found| wanted.is_none_or(|wanted| wanted == found))
        };
        let mut chars = text.chars();
        if !self.start.iter().all(|wanted| fits(wanted, chars.next())) {
            return false;
        }
        let Some(end) = &self.end else { return chars.next().is_none() };
        end.iter().rev().all(|wanted| fits(wanted, chars.next_back()))
            && self.middle.iter().try_fold(chars.as_str(), |rest, it| it.after(rest)).is_some()
    }
}

/// A piece to search for. It is not empty.
#[derive(Debug)]
enum Needle {
    Plain(Box<str>),
    Gapped(Box<Gapped>),
}

impl Needle {
    fn new(piece: &Piece) -> Self {
        let plain: Option<Box<str>> = piece.iter().copied().collect();
        plain.map_or_else(|| Self::Gapped(Gapped::new(piece).into()), Self::Plain)
    }

    /// What follows its first occurrence.
    fn after<'a>(&self, text: &'a str) -> Option<&'a str> {
        match self {
            Self::Plain(plain) => {
                memmem::find(text.as_bytes(), plain.as_bytes()).map(|at| &text[at + plain.len()..])
            }
            Self::Gapped(gapped) if gapped.last_place < 64 => gapped.after::<1>(text),
            Self::Gapped(gapped) => gapped.after::<MAX_WORDS>(text),
        }
    }
}

/// A piece with a `_`, for the shift-and search, which follows all partial matches at once.
#[derive(Debug)]
struct Gapped {
    /// The places that each of its characters fits, in the order of the characters.
    named: Box<[(char, Places)]>,
    /// For each ASCII character, its index in `named`, or an index past the end.
    ascii: [u8; 128],
    /// The places that every character fits.
    gaps: Places,
    last_place: usize,
}

impl Gapped {
    fn new(piece: &Piece) -> Self {
        let add = |places: &mut Places, place: usize| places[place / 64] |= 1 << (place % 64);
        let (mut named, mut gaps) = (BTreeMap::new(), Places::default());
        for place in (0..piece.len()).filter(|&place| piece[place].is_none()) {
            add(&mut gaps, place);
        }
        for (place, char) in piece.iter().enumerate() {
            if let Some(char) = char {
                add(named.entry(*char).or_insert(gaps), place);
            }
        }
        let mut ascii = [u8::MAX; 128];
        for (index, char) in named.keys().take_while(|char| char.is_ascii()).enumerate() {
            ascii[*char as usize] = index as u8;
        }
        Self { named: named.into_iter().collect(), ascii, gaps, last_place: piece.len() - 1 }
    }

    fn places(&self, char: char) -> &Places {
        let index = match self.ascii.get(char as usize) {
            Some(index) => Some(usize::from(*index)),
            None => self.named.binary_search_by_key(&char, |(named, _)| *named).ok(),
        };
        index.and_then(|index| self.named.get(index)).map_or(&self.gaps, |(_, places)| places)
    }

    /// `WORDS` must be enough for its places.
    fn after<'a, const WORDS: usize>(&self, text: &'a str) -> Option<&'a str> {
        let (last_word, last_bit) = (self.last_place / 64, 1 << (self.last_place % 64));
        // The places up to which the piece fits the characters just read.
        let mut reached = [0_u64; WORDS];
        let mut chars = text.chars();
        while reached[last_word] & last_bit == 0 {
            let mut carry = 1;
            for (word, fitting) in reached.iter_mut().zip(self.places(chars.next()?)) {
                (*word, carry) = ((*word << 1 | carry) & fitting, *word >> 63);
            }
        }
        Some(chars.as_str())
    }
}
