//! CSV tables, for lookups by key and by longest IP prefix.

use std::net::IpAddr;
use std::sync::OnceLock;

use foldhash::HashMap;
use ipnet::IpNet;
use troika_expressions::{Scalar, json};

use crate::TableError;

/// A CSV table. Its first line names the columns, and its first column is the key.
#[derive(Debug)]
pub struct Table {
    columns: Vec<String>,
    /// All cells, row after row, and where each one ends.
    cells: String,
    ends: Vec<usize>,
    /// The line of the file that each row starts on.
    lines: Vec<u64>,
    by_key: HashMap<Box<str>, usize>,
    by_prefix: OnceLock<Result<Prefixes, TableError>>,
}

#[derive(Debug, Default)]
struct Prefixes {
    rows: HashMap<IpNet, usize>,
    /// The lengths in use for IPv4 and for IPv6, longest first.
    lengths: [Vec<u8>; 2],
}

impl Table {
    pub fn parse(csv: &[u8]) -> Result<Self, TableError> {
        let mut table = Self {
            columns: Vec::new(),
            cells: String::new(),
            ends: Vec::new(),
            lines: Vec::new(),
            by_key: HashMap::default(),
            by_prefix: OnceLock::new(),
        };
        let mut builder = csv::ReaderBuilder::new();
        let mut reader = builder.has_headers(false).flexible(true).from_reader(csv);
        let (mut record, mut line, mut counted) = (csv::ByteRecord::new(), 1, 0);
        loop {
            // The reader's own position lies before any blank lines, and within a CRLF.
            let after = reader.position().byte() as usize;
            let start =
                after + csv[after..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
            line += csv[counted..start].iter().filter(|byte| **byte == b'\n').count() as u64;
            counted = start;
            let error = |cause| TableError { cause, line };
            if !reader.read_byte_record(&mut record).map_err(|cause| error(cause.to_string()))? {
                break;
            }
            let text = &csv[start..reader.position().byte() as usize];
            if record.iter().any(|cell| cell.contains(&b'\n'))
                && text.iter().filter(|byte| **byte == b'"').count() % 2 == 1
            {
                return Err(error("a quote is never closed".into()));
            }
            table.add(&record, line).map_err(error)?;
        }
        if table.columns.is_empty() {
            return Err(TableError {
                cause: "the first line must name the columns".into(),
                line: 1,
            });
        }
        Ok(table)
    }

    fn add(&mut self, record: &csv::ByteRecord, line: u64) -> Result<(), String> {
        let cells = record.iter().map(|cell| str::from_utf8(cell).map(str::trim));
        let cells: Vec<_> = cells.collect::<Result<_, _>>().map_err(|_| "the text is not UTF-8")?;
        if cells.iter().all(|cell| cell.is_empty()) {
            return Ok(());
        }
        if self.columns.is_empty() {
            if matches!(cells[..], [only] if only.contains([';', '\t'])) {
                return Err("the columns must be separated by commas".into());
            }
            self.columns = cells.into_iter().map(String::from).collect();
            return Ok(());
        }
        if cells.len() != self.columns.len() {
            let (found, expected) = (cells.len(), self.columns.len());
            return Err(format!("expected {expected} values, as on the first line, found {found}"));
        }
        if let Some(earlier) = self.by_key.insert(cells[0].into(), self.lines.len()) {
            return Err(format!("the key is the same as on line {}", self.lines[earlier]));
        }
        self.lines.push(line);
        for cell in cells {
            self.cells.push_str(cell);
            self.ends.push(self.cells.len());
        }
        Ok(())
    }

    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    pub(crate) fn columns(&self) -> &[String] {
        &self.columns
    }

    /// In any letter case, if none has exactly that name.
    pub(crate) fn column(&self, name: &str) -> Option<usize> {
        let exact = self.columns.iter().position(|column| column == name);
        exact.or_else(|| self.columns.iter().position(|column| column.eq_ignore_ascii_case(name)))
    }

    /// NULL if it is empty, and a number if JSON would read it as one, which `007` is not.
    pub(crate) fn value(&self, row: usize, column: usize) -> Scalar<'_> {
        match self.cell(row, column) {
            "" => Scalar::Null,
            text => match json::parse(text) {
                Ok(number @ Scalar::Integer(_)) => number,
                Ok(number @ Scalar::Float(_)) if text.contains('.') => number,
                _ => Scalar::Text(text.into()),
            },
        }
    }

    fn cell(&self, row: usize, column: usize) -> &str {
        let index = row * self.columns.len() + column;
        &self.cells[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }

    pub(crate) fn row_by_key(&self, key: &str) -> Option<usize> {
        self.by_key.get(key).copied()
    }

    pub(crate) fn row_by_prefix(&self, address: &str) -> Option<usize> {
        let prefixes = self.prefixes().ok()?;
        let address = address.parse::<IpAddr>().ok()?.to_canonical();
        prefixes.lengths[usize::from(address.is_ipv6())].iter().find_map(|length| {
            prefixes.rows.get(&IpNet::new(address, *length).ok()?.trunc()).copied()
        })
    }

    pub(crate) fn check_prefixes(&self) -> Result<(), &TableError> {
        self.prefixes().map(drop)
    }

    fn prefixes(&self) -> Result<&Prefixes, &TableError> {
        self.by_prefix.get_or_init(|| self.index_prefixes()).as_ref()
    }

    fn index_prefixes(&self) -> Result<Prefixes, TableError> {
        let mut prefixes = Prefixes::default();
        for (row, &line) in self.lines.iter().enumerate() {
            let key = self.cell(row, 0);
            let network = key.parse().or_else(|_| key.parse::<IpAddr>().map(IpNet::from));
            let cause = "the key is not an address or a prefix such as 10.0.0.0/8";
            let network = network.map_err(|_| TableError { cause: cause.into(), line })?.trunc();
            if let Some(earlier) = prefixes.rows.insert(network, row) {
                let cause = format!("the prefix is the same as on line {}", self.lines[earlier]);
                return Err(TableError { cause, line });
            }
            let lengths = &mut prefixes.lengths[usize::from(network.addr().is_ipv6())];
            if let Err(at) = lengths.binary_search_by(|length| network.prefix_len().cmp(length)) {
                lengths.insert(at, network.prefix_len());
            }
        }
        Ok(prefixes)
    }
}
