//! The types that a column's cells can be read as.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, PrimitiveArray, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::kernels::cmp::eq;
use arrow::compute::{cast, nullif};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, Time64MicrosecondType, TimeUnit,
    TimestampMicrosecondType, TimestampNanosecondType,
};
use datafusion::common::Result;

use super::blocks::Block;
use super::cells::Cell;
use super::dates::Timestamp;
use super::layout::Layout;
use super::locale::{Locale, is_marker};
use super::numbers::MAX_EXACT;
use super::{dates, numbers};
use crate::io::file_format::FileKind;
use crate::io::read::options::ReadOptions;

/// A type that CSV cells can be parsed as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Type {
    /// No cell has a value.
    Empty,
    Int64,
    /// Integers that doubles would round.
    LargeInt64,
    Decimal,
    Float64,
    Date,
    Timestamp {
        is_zoned: bool,
        is_fine: bool,
    },
    Time,
    Boolean,
}

/// The types to try, in order of preference.
const TYPES: [Type; 10] = [
    Type::Int64,
    Type::Decimal,
    Type::Float64,
    Type::Date,
    Type::Timestamp { is_zoned: false, is_fine: false },
    Type::Timestamp { is_zoned: true, is_fine: false },
    Type::Timestamp { is_zoned: false, is_fine: true },
    Type::Timestamp { is_zoned: true, is_fine: true },
    Type::Time,
    Type::Boolean,
];

impl Type {
    /// Returns the type that holds the values of both, if there is one.
    pub(crate) fn join(self, other: Self) -> Option<Self> {
        let holds = |wide, narrow| match (wide, narrow) {
            (_, Self::Empty)
            | (Self::LargeInt64 | Self::Decimal | Self::Float64, Self::Int64)
            | (Self::Decimal, Self::LargeInt64) => true,
            (Self::Timestamp { is_zoned: false, .. }, Self::Date) => true,
            (Self::Timestamp { is_zoned, is_fine: true }, Self::Timestamp { is_zoned: other, .. }) => is_zoned == other,
            _ => wide == narrow,
        };
        if holds(self, other) { Some(self) } else { holds(other, self).then_some(other) }
    }

    pub(crate) fn is_number(self) -> bool {
        matches!(self, Self::Int64 | Self::LargeInt64 | Self::Decimal | Self::Float64)
    }

    pub(crate) fn data_type(self) -> DataType {
        match self {
            Self::Empty => DataType::Null,
            Self::Int64 | Self::LargeInt64 => DataType::Int64,
            Self::Decimal => DataType::Decimal128(38, 0),
            Self::Float64 => DataType::Float64,
            Self::Date => DataType::Date32,
            Self::Timestamp { is_zoned, is_fine } => DataType::Timestamp(
                if is_fine { TimeUnit::Nanosecond } else { TimeUnit::Microsecond },
                is_zoned.then(|| "UTC".into()),
            ),
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Boolean => DataType::Boolean,
        }
    }
}

/// The cells of one column in one block.
#[derive(Clone, Copy)]
pub(crate) struct Cells<'a> {
    pub bytes: &'a [u8],
    pub cells: &'a [Cell],
    pub options: &'a ReadOptions,
    /// Whether the delimiter is a comma. In such a file, nobody writes `1.234` for a thousand.
    pub are_between_commas: bool,
}

impl<'a> Cells<'a> {
    pub(crate) fn new(block: &'a Block, cells: &'a [Cell], layout: &Layout, options: &'a ReadOptions) -> Self {
        Self { bytes: &block.bytes, cells, options, are_between_commas: layout.dialect.delimiter == b',' }
    }

    /// Returns whether a worksheet stores these cells as text, and they would print differently as numbers.
    pub(crate) fn are_sheet_text(self) -> bool {
        let is_quoted = |(cell, _): (Cell, &[u8])| self.bytes[..cell.start as usize].ends_with(b"\"");
        let would_change = |(_, text): (Cell, &[u8])| {
            numbers::real(text, Locale::English).is_some_and(|number| number.to_string().as_bytes() != text)
        };
        self.options.kind == Some(FileKind::Xlsx) && self.present().all(is_quoted) && self.present().any(would_change)
    }

    /// Returns the cells that are not missing, trimmed.
    pub(crate) fn present(self) -> impl Iterator<Item = (Cell, &'a [u8])> {
        self.cells
            .iter()
            .map(move |&cell| (cell, cell.of(self.bytes).trim_ascii()))
            .filter(move |(_, text)| !self.is_missing(text))
    }

    fn is_missing(self, text: &[u8]) -> bool {
        text.is_empty() || (self.options.null_values.is_none() && is_marker(text))
    }

    /// Parses the cells as the first type that fits them all. At least one cell must have a value.
    pub(crate) fn read(self, style: Locale) -> Option<(Type, ArrayRef)> {
        // A cell that fails one type tends to fail the next, and costs nothing to try first.
        let mut doubtful = vec![self.present().next()?.0];
        for wanted in TYPES {
            if (Cells { cells: &doubtful, ..self }).read_as(wanted, style).is_err() {
                continue;
            }
            match self.read_as(wanted, style) {
                Ok(array) => {
                    let wholes = array.as_primitive_opt::<Int64Type>().map_or(&[][..], |wholes| wholes.values());
                    let is_long = wholes.iter().fold(0, |bits, whole| bits | whole.unsigned_abs()) >= MAX_EXACT;
                    return Some((if is_long { Type::LargeInt64 } else { wanted }, array));
                }
                Err(cell) => doubtful.push(cell),
            }
        }
        None
    }

    #[inline(always)]
    fn moment(self, cell: &[u8], style: Locale) -> Option<Timestamp> {
        match &self.options.date_format {
            Some(format) => dates::formatted(cell, format).or_else(|| dates::moment(cell, Locale::Plain)),
            None => dates::moment(cell, style),
        }
    }

    /// Returns the distinct UTC offsets of the timestamps, in seconds.
    pub(crate) fn offsets(self, style: Locale) -> BTreeSet<i32> {
        let mut texts = self.present().map(|(_, text)| text);
        let first = texts.next().unwrap_or_default();
        // Timestamps that end like the first have its offset, and need no parsing.
        let ending = &first[first.iter().rposition(|&byte| !byte.is_ascii_digit() && byte != b':').unwrap_or(0)..];
        let others = texts.filter(|text| !text.ends_with(ending));
        others.chain([first]).filter_map(|text| self.moment(text, style)?.offset).collect()
    }

    /// Parses the cells as `wanted`, or fails with the first cell that does not fit.
    pub(crate) fn read_as(self, wanted: Type, style: Locale) -> Result<ArrayRef, Cell> {
        let marks = match self.options.decimal {
            Some(b',') => Locale::Continental,
            Some(_) => Locale::English,
            None => style,
        };
        let moment = |cell: &[u8]| self.moment(cell, style);
        let zoned =
            |cell: &[u8], is_zoned| moment(cell).filter(|moment: &Timestamp| moment.offset.is_some() == is_zoned);
        let is_date =
            |cell| self.options.date_format.as_ref().is_some_and(|format| dates::formatted(cell, format).is_some());
        if wanted.is_number() && style == Locale::Continental && self.options.decimal.is_none() {
            let is_address = |text| str::from_utf8(text).is_ok_and(|text| text.parse::<std::net::Ipv4Addr>().is_ok());
            let is_doubtful = |(_, text): &(Cell, &'a [u8])| {
                text.contains(&b'.') && !text.contains(&b',') && (self.are_between_commas || is_address(text))
            };
            self.present().find(is_doubtful).map_or(Ok(()), |(cell, _)| Err(cell))?;
        }
        match wanted {
            // Digits such as `20240131` are dates, not numbers, if they match the given date format.
            Type::Int64 | Type::LargeInt64 | Type::Decimal | Type::Float64
                if self.options.date_format.is_some() && self.present().all(|(_, cell)| is_date(cell)) =>
            {
                Err(self.cells[0])
            }
            Type::Empty => Ok(arrow::array::new_null_array(&DataType::Null, self.cells.len())),
            Type::Int64 | Type::LargeInt64 => self.primitives::<Int64Type>(wanted, |cell| numbers::whole(cell, marks)),
            Type::Decimal => self.primitives::<Decimal128Type>(wanted, |cell| numbers::huge(cell, marks)),
            Type::Float64 => self.primitives::<Float64Type>(wanted, |cell| numbers::real(cell, marks)),
            Type::Date => self.primitives::<Date32Type>(wanted, |cell| {
                moment(cell).filter(|moment| moment.time.is_none()).map(|moment| moment.date.to_epoch_days())
            }),
            Type::Timestamp { is_zoned, is_fine: false } => {
                self.primitives::<TimestampMicrosecondType>(wanted, |cell| zoned(cell, is_zoned)?.ticks(1_000_000))
            }
            Type::Timestamp { is_zoned, is_fine: true } => {
                self.primitives::<TimestampNanosecondType>(wanted, |cell| zoned(cell, is_zoned)?.ticks(1_000_000_000))
            }
            Type::Time => self.primitives::<Time64MicrosecondType>(wanted, dates::time_of_day),
            Type::Boolean => {
                let truth =
                    |cell: &[u8]| [&b"false"[..], b"true"].iter().position(|word| word.eq_ignore_ascii_case(cell));
                let (truths, nulls) = self.values(|cell| truth(cell).map(|index| index == 1))?;
                Ok(Arc::new(BooleanArray::new(truths.into(), nulls)))
            }
        }
    }

    #[inline(never)]
    fn primitives<T: ArrowPrimitiveType>(
        self,
        wanted: Type,
        parse: impl Fn(&[u8]) -> Option<T::Native>,
    ) -> Result<ArrayRef, Cell> {
        let (values, nulls) = self.values(parse)?;
        let mut array: ArrayRef =
            Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(wanted.data_type()));
        // A number such as -200 is NULL however it is spelled.
        for marker in self.options.null_values.iter().flatten().filter(|_| wanted.is_number()) {
            array = without(&array, marker).unwrap_or(array);
        }
        Ok(array)
    }

    #[inline(always)]
    fn values<T: Copy + Default>(
        self,
        parse: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<(Vec<T>, Option<NullBuffer>), Cell> {
        let (mut values, mut missing) = (Vec::with_capacity(self.cells.len()), Vec::new());
        for &cell in self.cells {
            let text = cell.of(self.bytes).trim_ascii();
            match if text.is_empty() { None } else { parse(text) } {
                Some(value) => values.push(value),
                None if self.is_missing(text) => {
                    missing.push(values.len());
                    values.push(T::default());
                }
                None => return Err(cell),
            }
        }
        Ok((values, self.nulls(missing)))
    }

    /// Returns the cells as text. Only an empty cell is NULL.
    pub(crate) fn text(self) -> Result<ArrayRef> {
        let offsets = OffsetBuffer::from_lengths(self.cells.iter().map(|cell| (cell.end - cell.start) as usize));
        let mut bytes = Vec::with_capacity(offsets[self.cells.len()] as usize);
        self.cells.iter().for_each(|cell| bytes.extend_from_slice(cell.of(self.bytes)));
        let empty = (0..self.cells.len()).filter(|&row| self.cells[row].start == self.cells[row].end);
        Ok(Arc::new(StringArray::try_new(offsets, bytes.into(), self.nulls(empty.collect()))?))
    }

    fn nulls(self, missing: Vec<usize>) -> Option<NullBuffer> {
        missing.first()?;
        let mut present = BooleanBufferBuilder::new(self.cells.len());
        present.append_n(self.cells.len(), true);
        missing.into_iter().for_each(|row| present.set_bit(row, false));
        Some(present.finish().into())
    }
}

/// Replaces the numbers that equal `marker` with NULL. Returns `None` if no number of this type can equal it.
fn without(numbers: &ArrayRef, marker: &str) -> Option<ArrayRef> {
    let is_exact = numbers.data_type().is_floating() || numbers::huge(marker.as_bytes(), Locale::Plain).is_some();
    let is_number = is_exact && numbers::is_number(marker.as_bytes(), Locale::English);
    let marker = cast(&StringArray::from(vec![is_number.then_some(marker)?]), numbers.data_type()).ok()?;
    nullif(numbers, &eq(numbers, &arrow::array::Scalar::new(marker)).ok()?).ok()
}
