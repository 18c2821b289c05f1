//! The parts that stored entries and keys are made of. Their meaning never changes.
//!
//! Whole numbers are LEB128, after zigzag if they have a sign. A float is its eight bytes, least
//! significant first. Bytes follow their count. A value is a tag, then what the tag calls for.

use troika_expressions::Scalar;

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const INTEGER: u8 = 3;
const FLOAT: u8 = 4;
const TEXT: u8 = 5;
const JSON: u8 = 6;

pub(crate) struct Writer<'a>(pub &'a mut Vec<u8>);

impl Writer<'_> {
    pub fn byte(&mut self, byte: u8) {
        self.0.push(byte);
    }

    pub fn unsigned(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.byte(number as u8 | 0x80);
            number >>= 7;
        }
        self.byte(number as u8);
    }

    pub fn signed(&mut self, number: i64) {
        self.unsigned(((number << 1) ^ (number >> 63)) as u64);
    }

    pub fn float(&mut self, number: f64) {
        self.0.extend_from_slice(&number.to_le_bytes());
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.unsigned(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }

    pub fn list<T>(&mut self, items: &[T], write: impl Fn(&mut Self, &T)) {
        self.unsigned(items.len() as u64);
        items.iter().for_each(|item| write(self, item));
    }

    pub fn value(&mut self, value: &Scalar<'_>) {
        match value {
            Scalar::Null => self.byte(NULL),
            Scalar::Bool(truth) => self.byte(if *truth { TRUE } else { FALSE }),
            Scalar::Integer(integer) => {
                self.byte(INTEGER);
                self.signed(*integer);
            }
            Scalar::Float(float) => {
                self.byte(FLOAT);
                self.float(*float);
            }
            Scalar::Text(text) | Scalar::Json(text) => {
                self.byte(if matches!(value, Scalar::Text(_)) { TEXT } else { JSON });
                self.bytes(text.as_bytes());
            }
        }
    }

    /// Like [`Self::value`], but `1.0` is written as `1`, so equal numbers are one key.
    pub fn key(&mut self, value: &Scalar<'_>) {
        match value {
            Scalar::Float(float) if float.fract() == 0.0 && float.abs() < i64::MAX as f64 => {
                self.value(&Scalar::Integer(*float as i64));
            }
            _ => self.value(value),
        }
    }
}

/// Each method gives `None` for bytes that no [`Writer`] wrote.
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn unsigned(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    pub fn signed(&mut self) -> Option<i64> {
        self.unsigned().map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
    }

    pub fn float(&mut self) -> Option<f64> {
        self.0.split_off(..8)?.try_into().ok().map(f64::from_le_bytes)
    }

    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.unsigned()?.try_into().ok()?;
        self.0.split_off(..length)
    }

    pub fn list<T>(&mut self, read: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.unsigned()?).map(|_| read(self)).collect()
    }

    pub fn value(&mut self) -> Option<Scalar<'a>> {
        Some(match self.byte()? {
            NULL => Scalar::Null,
            FALSE => Scalar::Bool(false),
            TRUE => Scalar::Bool(true),
            INTEGER => Scalar::Integer(self.signed()?),
            FLOAT => Scalar::Float(self.float()?),
            TEXT => Scalar::Text(str::from_utf8(self.bytes()?).ok()?.into()),
            JSON => Scalar::Json(str::from_utf8(self.bytes()?).ok()?.into()),
            _ => return None,
        })
    }
}
