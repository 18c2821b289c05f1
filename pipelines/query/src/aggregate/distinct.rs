//! Counts distinct values: exactly while they are few, then by HyperLogLog.

use troika_expressions::Scalar;
use twox_hash::XxHash3_64;

use crate::codec::{Reader, Writer};

const MAX_EXACT: usize = 384;
/// For a standard error of 1.6%.
const INDEX_BITS: u32 = 12;
const REGISTERS: usize = 1 << INDEX_BITS;
/// A register is stored in six bits.
const STORED_BYTES: usize = REGISTERS / 4 * 3;

#[derive(Clone)]
pub(crate) enum Distinct {
    /// Sorted.
    Hashes(Vec<u64>),
    Registers(Box<[u8]>),
}

impl Default for Distinct {
    fn default() -> Self {
        Self::Hashes(Vec::new())
    }
}

impl Distinct {
    pub fn add(&mut self, value: &Scalar<'_>) {
        // Hashes are stored, so this never changes. The seed keeps kinds apart.
        let (seed, bytes): (u64, &[u8]) = match value {
            Scalar::Text(text) | Scalar::Json(text) => (0, text.as_bytes()),
            Scalar::Float(float) if float.fract() != 0.0 || value.to_integer().is_none() => {
                (1, &float.to_le_bytes())
            }
            Scalar::Bool(truth) => (2, &[u8::from(*truth)]),
            _ => (3, &value.to_integer().unwrap_or_default().to_le_bytes()),
        };
        self.insert(XxHash3_64::oneshot_with_seed(seed, bytes));
    }

    fn insert(&mut self, hash: u64) {
        match self {
            Self::Hashes(hashes) => match hashes.binary_search(&hash) {
                Ok(_) => {}
                Err(at) if hashes.len() < MAX_EXACT => hashes.insert(at, hash),
                Err(_) => {
                    self.merge(&Self::Registers(vec![0; REGISTERS].into()));
                    self.insert(hash);
                }
            },
            Self::Registers(registers) => {
                let register = &mut registers[hash as usize % REGISTERS];
                let rank = (hash | (REGISTERS as u64 - 1)).leading_zeros() as u8 + 1;
                *register = rank.max(*register);
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        match (&mut *self, other) {
            (_, Self::Hashes(hashes)) => hashes.iter().for_each(|hash| self.insert(*hash)),
            (Self::Registers(own), Self::Registers(others)) => {
                own.iter_mut().zip(others).for_each(|(own, other)| *own = *other.max(own));
            }
            (Self::Hashes(_), Self::Registers(_)) => {
                let hashes = std::mem::replace(self, other.clone());
                self.merge(&hashes);
            }
        }
    }

    /// By Ertl's estimator, which needs no correction for small counts.
    pub fn estimate(&self) -> i64 {
        let registers = match self {
            Self::Hashes(hashes) => return hashes.len() as i64,
            Self::Registers(registers) => registers,
        };
        let mut with_rank = [0_u32; 64];
        registers.iter().for_each(|rank| with_rank[usize::from(*rank)] += 1);
        let used =
            with_rank[1..].iter().rev().fold(0.0, |sum, count| (sum + f64::from(*count)) / 2.0);
        let size = REGISTERS as f64;
        let mut power = f64::from(with_rank[0]) / size;
        let mut unused = power;
        for doublings in 0..32 {
            power *= power;
            unused += power * (1_u64 << doublings) as f64;
        }
        (size * size / (2.0 * std::f64::consts::LN_2) / (used + size * unused)).round() as i64
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Hashes(hashes) => size_of_val(&hashes[..]),
            Self::Registers(_) => REGISTERS,
        }
    }

    pub fn write(&self, out: &mut Writer<'_>) {
        out.byte(matches!(self, Self::Registers(_)).into());
        out.bytes(&match self {
            Self::Hashes(hashes) => {
                Vec::from_iter(hashes.iter().flat_map(|hash| hash.to_le_bytes()))
            }
            Self::Registers(registers) => {
                // The fourth of each four is spread over the top bits of the other three.
                let pack = |&[a, b, c, d]: &[u8; 4]| [a | d << 6, b | d >> 2 << 6, c | d >> 4 << 6];
                registers.as_chunks().0.iter().flat_map(pack).collect()
            }
        });
    }

    pub fn read(from: &mut Reader<'_>) -> Option<Self> {
        match (from.byte()?, from.bytes()?) {
            (0, bytes) => Some(Self::Hashes(
                bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect(),
            )),
            (1, bytes) if bytes.len() == STORED_BYTES => {
                let unpack = |&[a, b, c]: &[u8; 3]| {
                    [a & 63, b & 63, c & 63, a >> 6 | b >> 6 << 2 | c >> 6 << 4]
                };
                Some(Self::Registers(bytes.as_chunks().0.iter().flat_map(unpack).collect()))
            }
            _ => None,
        }
    }
}
