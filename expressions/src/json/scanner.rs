//! Walks JSON text in one pass, checking all of it and building nothing.

/// Scanning recurses this far.
const MAX_DEPTH: usize = 128;

/// Each method gives `None` for invalid JSON, and leaves `at` near the fault.
pub(super) struct Scanner<'t> {
    text: &'t str,
    pub at: usize,
    depth: usize,
    /// Whether the latest string had an escape.
    pub escaped: bool,
}

impl<'t> Scanner<'t> {
    pub fn new(text: &'t str) -> Self {
        Self { text, at: 0, depth: 0, escaped: false }
    }

    #[inline(always)]
    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.byte()? {
                byte if byte > b' ' => return Some(byte),
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.at += 1)
    }

    #[inline(always)]
    pub fn since(&self, start: usize) -> &'t str {
        &self.text[start..self.at]
    }

    /// Passes one value, and gives its text.
    pub fn value(&mut self) -> Option<&'t str> {
        self.peek()?;
        let start = self.at;
        self.skip().map(|()| self.since(start))
    }

    #[inline(always)]
    pub fn skip(&mut self) -> Option<()> {
        match self.peek()? {
            b'"' => self.string(),
            b'-' | b'0'..=b'9' => self.number(),
            _ => self.skip_other(),
        }
    }

    fn skip_other(&mut self) -> Option<()> {
        let word = match self.byte()? {
            b'{' => return self.object(|scanner, _| scanner.skip()),
            b'[' => return self.array(|scanner| scanner.skip()),
            b't' => "true",
            b'f' => "false",
            _ => "null",
        };
        self.text.as_bytes()[self.at..].starts_with(word.as_bytes()).then(|| self.at += word.len())
    }

    /// `member` gets each name with its quotes, and must pass the value.
    #[inline(always)]
    pub fn object(
        &mut self,
        mut member: impl FnMut(&mut Self, &'t str) -> Option<()>,
    ) -> Option<()> {
        self.sequence(b'{', b'}', |scanner| {
            (scanner.peek()? == b'"').then_some(())?;
            let start = scanner.at;
            scanner.string()?;
            let name = scanner.since(start);
            scanner.expect(b':')?;
            member(scanner, name)
        })
    }

    /// `element` must pass each value.
    #[inline(always)]
    pub fn array(&mut self, element: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.sequence(b'[', b']', element)
    }

    #[inline(always)]
    fn sequence(
        &mut self,
        open: u8,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.expect(open).filter(|()| self.depth < MAX_DEPTH)?;
        self.depth += 1;
        if self.peek()? != close {
            loop {
                item(self)?;
                if self.expect(b',').is_none() {
                    break;
                }
            }
        }
        self.depth -= 1;
        self.expect(close)
    }

    #[inline(always)]
    fn string(&mut self) -> Option<()> {
        self.at += 1;
        self.escaped = false;
        loop {
            self.skip_plain_text();
            match self.byte()? {
                b'"' => break,
                b'\\' => self.escape()?,
                ..b' ' => return None,
                _ => self.at += 1,
            }
        }
        self.at += 1;
        Some(())
    }

    /// Eight bytes at a time, up to a quote, a backslash, a control or the last few bytes.
    #[inline(always)]
    fn skip_plain_text(&mut self) {
        const ONES: u64 = u64::MAX / 255;
        let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
        while let Some(chunk) = self.text.as_bytes()[self.at..].first_chunk() {
            let word = u64::from_le_bytes(*chunk);
            let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
            let special = (equal(b'"') | equal(b'\\') | below(word, b' ')) & (ONES << 7);
            if special != 0 {
                self.at += special.trailing_zeros() as usize / 8;
                return;
            }
            self.at += 8;
        }
    }

    fn escape(&mut self) -> Option<()> {
        self.escaped = true;
        self.at += match &self.text.as_bytes()[self.at + 1..] {
            [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'u', rest @ ..] if rest.get(..4)?.iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return None,
        };
        Some(())
    }

    #[inline(always)]
    fn number(&mut self) -> Option<()> {
        self.take(|byte| byte == b'-');
        if !self.take(|byte| byte == b'0') {
            self.digits()?;
        }
        if self.take(|byte| byte == b'.') {
            self.digits()?;
        }
        if self.take(|byte| matches!(byte, b'e' | b'E')) {
            self.take(|byte| matches!(byte, b'+' | b'-'));
            self.digits()?;
        }
        Some(())
    }

    #[inline(always)]
    fn digits(&mut self) -> Option<()> {
        let start = self.at;
        while self.take(|byte| byte.is_ascii_digit()) {}
        (self.at > start).then_some(())
    }

    #[inline(always)]
    fn take(&mut self, wanted: impl Fn(u8) -> bool) -> bool {
        self.byte().filter(|byte| wanted(*byte)).map(|_| self.at += 1).is_some()
    }
}
