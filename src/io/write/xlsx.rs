//! Rows as one worksheet. A value that Excel would change is written as text, and text is never a formula.

use std::io::Write;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float64Type, Schema, TimeUnit, TimestampMillisecondType};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};

use super::out_of_range_dates::spelled_out;
use crate::common::types::plain;

const MAX_ROWS: usize = 1 << 20;
const MAX_COLUMNS: usize = 1 << 14;
/// Excel shows no more digits of a number than these, and saves the rest as zeros.
const MAX_DIGITS: usize = 15;
const MILLISECONDS_PER_DAY: f64 = 86_400_000.0;
/// Excel counts days from 1900, and takes that for a leap year. So only the days from March 1900 on are sure.
const DAY_OF_1970: f64 = 25_569.0;
const SURE_DAYS: std::ops::Range<f64> = 61.0..2_958_466.0;

/// The writer of a workbook with one worksheet.
pub(crate) struct XlsxWriter<W> {
    workbook: Workbook,
    out: W,
    rows: usize,
}

impl<W: Write + Send> XlsxWriter<W> {
    pub(crate) fn new(out: W, schema: &Schema) -> Result<Self> {
        if schema.fields().len() > MAX_COLUMNS {
            return exec_err!("a worksheet holds 16,384 columns, and these are {}", schema.fields().len());
        }
        let mut workbook = Workbook::new();
        let (sheet, bold) = (workbook.add_worksheet_with_constant_memory().map_err(failure)?, Format::new().set_bold());
        sheet.set_freeze_panes(1, 0).map_err(failure)?;
        for (index, field) in schema.fields().iter().enumerate() {
            sheet.write_string_with_format(0, index as u16, field.name(), &bold).map_err(failure)?;
            // A date in a column that is too narrow shows as `####`.
            let least = if field.data_type().is_temporal() { 20 } else { 10 };
            sheet.set_column_width(index as u16, (field.name().len() + 2).clamp(least, 50) as f64).map_err(failure)?;
        }
        Ok(Self { workbook, out, rows: 1 })
    }

    pub(crate) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.rows + batch.num_rows() > MAX_ROWS {
            return exec_err!("a worksheet holds 1,048,575 rows under its header. Write Parquet or CSV, or fewer rows");
        }
        let arrays: Vec<ArrayRef> = spelled_out(batch)?.columns().iter().map(plain).collect::<Result<_>>()?;
        let columns: Vec<Cells> = arrays.iter().map(Cells::new).collect::<Result<_>>()?;
        let sheet = self.workbook.worksheet_from_index(0).map_err(failure)?;
        for row in 0..batch.num_rows() {
            for (index, cells) in columns.iter().enumerate() {
                cells.write(row, sheet, self.rows as u32, index as u16).map_err(|error| {
                    exec_datafusion_err!(
                        "the column {}, in row {}: {error}",
                        batch.schema_ref().field(index).name(),
                        self.rows
                    )
                })?;
            }
            self.rows += 1;
        }
        Ok(())
    }

    pub(crate) fn finish(&mut self) -> Result<()> {
        self.workbook.save_to_writer(&mut self.out).map_err(failure)?;
        Ok(self.out.flush()?)
    }
}

fn failure(error: XlsxError) -> DataFusionError {
    exec_datafusion_err!("{error}")
}

/// One column of one batch.
struct Cells<'a> {
    array: &'a ArrayRef,
    nulls: Option<arrow::buffer::NullBuffer>,
    text: ArrayFormatter<'a>,
    /// The number that Excel holds unchanged for each row, if there is one.
    numbers: Vec<Option<f64>>,
    format: Option<Format>,
}

impl<'a> Cells<'a> {
    fn new(array: &'a ArrayRef) -> Result<Self> {
        let text = ArrayFormatter::try_new(array, &FormatOptions::new().with_null("NULL"))?;
        let (numbers, format) = match array.data_type() {
            DataType::Float64 => {
                let doubles = array.as_primitive::<Float64Type>().iter();
                (doubles.map(|number| number.filter(|number| number.is_finite())).collect(), None)
            }
            numeric if numeric.is_numeric() => {
                let exact = |digits: String| {
                    let is_short = digits.trim_matches(['-', '0', '.']).replace('.', "").len() <= MAX_DIGITS;
                    digits.parse().ok().filter(|number: &f64| number.is_finite() && (is_short || numeric.is_floating()))
                };
                ((0..array.len()).map(|row| exact(text.value(row).to_string())).collect(), None)
            }
            DataType::Date32 | DataType::Date64 => (days(array)?, Some("yyyy-mm-dd")),
            DataType::Timestamp(_, None) => (days(array)?, Some("yyyy-mm-dd hh:mm:ss")),
            _ => (Vec::new(), None),
        };
        let format = format.map(|pattern| Format::new().set_num_format(pattern));
        Ok(Self { array, nulls: array.logical_nulls(), text, numbers, format })
    }

    fn write(&self, index: usize, sheet: &mut Worksheet, row: u32, column: u16) -> Result<(), XlsxError> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(index)) {
            return Ok(());
        }
        match (self.numbers.get(index).copied().flatten(), &self.format, self.array.as_boolean_opt()) {
            (Some(number), Some(format), _) => sheet.write_number_with_format(row, column, number, format),
            (Some(number), None, _) => sheet.write_number(row, column, number),
            (None, _, Some(truths)) => sheet.write_boolean(row, column, truths.value(index)),
            (None, _, None) => sheet.write_string(row, column, self.text.value(index).to_string()),
        }
        .map(drop)
    }
}

/// Converts dates or times to Excel's day numbers, where those hold them exactly.
fn days(times: &ArrayRef) -> Result<Vec<Option<f64>>> {
    let milliseconds = arrow::compute::cast(times, &DataType::Timestamp(TimeUnit::Millisecond, None))?;
    let is_exact = arrow::compute::kernels::cmp::eq(&arrow::compute::cast(&milliseconds, times.data_type())?, times)?;
    let day = |(time, is_exact): (Option<i64>, Option<bool>)| {
        Some(time? as f64 / MILLISECONDS_PER_DAY + DAY_OF_1970)
            .filter(|day| is_exact == Some(true) && SURE_DAYS.contains(day))
    };
    Ok(milliseconds.as_primitive::<TimestampMillisecondType>().iter().zip(&is_exact).map(day).collect())
}
