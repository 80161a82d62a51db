//! Type inference: the evidence that each block gives about a column, and the type that follows for the whole table.

use std::collections::BTreeSet;

use datafusion::common::Result;

use super::blocks::Block;
use super::cell_types::{Cells, Type};
use super::cells::Cell;
use super::locale::Locale;
use super::numbers::{is_amount, is_identifier, is_number};
use crate::common::spill::SpillableArray;
use crate::io::read::column_cache::ColumnCache;

/// A column's type and locale. `None` means text.
pub(crate) type InferredType = Option<(Type, Locale)>;

/// How many of a block's cells are looked at to tell whether a text column was meant to be numbers.
const SAMPLE_CELLS: usize = 32;
const MAX_CHARACTERS_QUOTED: usize = 60;

/// A cell's text and location, for quoting in a message.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub(crate) struct Quoted {
    pub file: usize,
    pub line: u64,
    pub text: String,
}

/// The evidence that a column's cells give about its type and locale.
#[derive(Clone, Debug)]
pub(crate) struct TypeEvidence {
    /// The type that fits in each locale of `Locale::MARKED`.
    types: [Option<Type>; 2],
    is_plain: bool,
    /// The first cell that is not a number in each locale of `Locale::MARKED`.
    others: [Option<Quoted>; 2],
    /// A cell that both locales parse, but to different values.
    ambiguous: Option<Quoted>,
    /// The number of sampled cells that were numbers, minus the number that were not.
    numbers_ahead: i64,
    pub has_cells: bool,
    /// The currency or percent sign that was taken off the numbers.
    pub unit: Option<&'static str>,
    pub offsets: BTreeSet<i32>,
}

/// One column of one block, cached as the type that was inferred for that block.
pub(crate) struct Column {
    pub evidence: TypeEvidence,
    pub reading: InferredType,
    pub kept: SpillableArray,
}

impl Column {
    pub(crate) fn read(cells: Cells, block: &Block, file: usize, is_text: bool, cache: &ColumnCache) -> Result<Self> {
        let has_cells = cells.cells.iter().any(|cell| !cell.of(cells.bytes).is_empty());
        let mut evidence = TypeEvidence { has_cells, ..TypeEvidence::EMPTY };
        let quoted = |(cell, text): (Cell, &[u8])| Quoted {
            file,
            line: block.line_at(cell.start as usize),
            text: String::from_utf8_lossy(text).chars().take(MAX_CHARACTERS_QUOTED).collect(),
        };
        let found = if is_text || cells.are_sheet_text() {
            evidence.types = [None; 2];
            None
        } else if cells.present().next().is_none() {
            return Ok(Self { evidence, reading: Some((Type::Empty, Locale::Plain)), kept: SpillableArray::NULLS });
        } else if let Some((found, array)) = cells.read(Locale::Plain) {
            evidence.types = [Some(found); 2];
            Some((found, Locale::Plain, array))
        } else {
            let both = Locale::MARKED.map(|style| cells.read(style).map(|(found, array)| (found, style, array)));
            (evidence.types, evidence.is_plain) = (both.each_ref().map(|read| Some(read.as_ref()?.0)), false);
            if both.iter().all(Option::is_some) {
                let is_marked =
                    |(cell, _): &(Cell, &[u8])| Cells { cells: &[*cell], ..cells }.read(Locale::Plain).is_none();
                evidence.ambiguous = cells.present().find(is_marked).map(quoted);
            }
            both.into_iter().flatten().next()
        };
        for (index, style) in Locale::MARKED.into_iter().enumerate().filter(|_| !is_text) {
            if !evidence.types[index].is_some_and(Type::is_number) {
                let style = match cells.options.decimal {
                    Some(mark) => Locale::MARKED[usize::from(mark == b',')],
                    None => style,
                };
                evidence.others[index] = cells.present().find(|(_, text)| !is_number(text, style)).map(quoted);
            }
        }
        if let Some((Type::Timestamp { is_zoned: true, .. }, style, _)) = found {
            evidence.offsets = cells.offsets(style);
        }
        let vote = |(_, text)| if is_amount(text) { 1 } else { -1 };
        evidence.numbers_ahead = cells.present().take(SAMPLE_CELLS).map(vote).sum();
        Ok(match found {
            Some((found, style, array)) => Self { evidence, reading: Some((found, style)), kept: cache.keep(array)? },
            None => Self { evidence, reading: None, kept: cache.keep(cells.text()?)? },
        })
    }

    /// Returns whether a cast turns the cached array into the wanted values. Otherwise the cells must be parsed again.
    pub(crate) fn serves(&self, wanted: InferredType) -> bool {
        match (self.reading, wanted) {
            (Some((_, style)), Some((_, wanted))) => style == Locale::Plain || style == wanted,
            (Some(_), None) => !self.evidence.has_cells,
            (None, _) => self.evidence.unit.is_none(),
        }
    }
}

impl TypeEvidence {
    pub(crate) const EMPTY: Self = Self {
        types: [Some(Type::Empty); 2],
        is_plain: true,
        others: [None, None],
        ambiguous: None,
        numbers_ahead: 0,
        has_cells: false,
        unit: None,
        offsets: BTreeSet::new(),
    };

    /// Merges in the evidence from later rows.
    pub(crate) fn add(&mut self, later: &Self) {
        let is_empty = |evidence: &Self| evidence.types[0] == Some(Type::Empty);
        if is_empty(self) {
            self.unit = later.unit;
        } else if self.unit != later.unit && !is_empty(later) {
            self.types = [None; 2];
        }
        self.offsets.extend(&later.offsets);
        for index in 0..2 {
            self.types[index] = self.types[index].zip(later.types[index]).and_then(|(own, other)| own.join(other));
            self.others[index] = self.others[index].take().or_else(|| later.others[index].clone());
        }
        self.ambiguous = self.ambiguous.take().or_else(|| later.ambiguous.clone());
        self.is_plain &= later.is_plain;
        self.has_cells |= later.has_cells;
        self.numbers_ahead += later.numbers_ahead;
    }

    /// Returns the locale of this column's numbers, if only one locale can parse them.
    pub(crate) fn proof(&self) -> Option<Locale> {
        match self.types {
            [Some(found), None] if found.is_number() => Some(Locale::English),
            [None, Some(found)] if found.is_number() => Some(Locale::Continental),
            _ => None,
        }
    }

    /// Decides the column's type and locale. `proved` holds the locales that other columns have established.
    pub(crate) fn reading(&self, proved: &[Locale], has_semicolons: bool) -> InferredType {
        let style = match self.types {
            // A column of nothing but `NA` may be Namibia.
            [Some(Type::Empty), _] if self.has_cells => return None,
            [Some(found), _] if self.is_plain => return Some((found, Locale::Plain)),
            [Some(english), Some(continental)] if english.is_number() => {
                let has_points =
                    english == Type::Float64 && self.ambiguous.as_ref().is_some_and(|cell| !cell.text.contains(','));
                match proved {
                    [Locale::English] => Locale::English,
                    [Locale::Continental] if has_semicolons || continental == Type::Float64 => Locale::Continental,
                    // Those who write `1.234` for a thousand do not separate cells by commas.
                    [] | [_, _] if has_points && !has_semicolons => Locale::English,
                    _ => return None,
                }
            }
            [Some(_), None] => Locale::English,
            [None, Some(_)] => Locale::Continental,
            _ => return None,
        };
        Some((self.types[usize::from(style == Locale::Continental)]?, style))
    }

    pub(crate) fn has_ambiguous_dates(&self) -> bool {
        self.ambiguous.is_some() && matches!(self.types, [Some(found), Some(_)] if !found.is_number())
    }

    /// Explains why a column is text. Returns the offending cell, the rest of the message, and whether the user would
    /// be surprised.
    pub(crate) fn why_text(&self) -> Option<(&Quoted, String, bool)> {
        if let ([Some(found), Some(_)], Some(cell)) = (self.types, &self.ambiguous) {
            let remedy = if found.is_number() {
                "whose mark may be for decimals or for thousands. Say which with read_csv(path, decimal = '.') or ','"
            } else {
                "which may have the day or the month first. Say which, as in read_csv(path, date_format = '%d/%m/%Y')"
            };
            return Some((cell, remedy.into(), true));
        }
        // The locale that parsed more rows before it failed is the one that was meant.
        let [Some(english), Some(continental)] = &self.others else { return None };
        let cell = if english < continental { continental } else { english };
        Some(if is_identifier(cell.text.as_bytes()) {
            (cell, "which is kept as an identifier. For its number, CAST the column AS DOUBLE".into(), false)
        } else {
            let remedy = format!(
                "which is not a number. Correct it, or take its number with replace and CAST. If it has none, use \
                 read_csv(path, null_values = ['{}']), or leave its line out with skip_lines = [{}]",
                cell.text.replace('\'', "''"),
                cell.line
            );
            (cell, remedy, self.numbers_ahead >= 0)
        })
    }
}
