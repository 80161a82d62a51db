//! Converts a worksheet to CSV, so that titles, headers and types are detected in the same way for both.

use std::io::{BufWriter, Write};

use calamine::{DataRef, Reader as _, SheetVisible, Xlsx, XlsxError, open_workbook};
use chrono::{Datelike, Days, NaiveDateTime, Timelike};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use tempfile::NamedTempFile;

use super::listing::FileEntry;
use super::reader::Reader;
use crate::methods::options::listed;

pub(crate) const DELIMITER: u8 = b',';

/// The most rows that Excel allows.
const MAX_ROWS: u32 = 1 << 20;
const MAX_COLUMNS: u32 = 1 << 14;

pub(crate) fn as_csv(reader: &Reader, file: &FileEntry) -> Result<NamedTempFile> {
    let damaged = |error: XlsxError| exec_datafusion_err!("it is no readable workbook ({error})");
    check_checksums(file).map_err(|error| exec_datafusion_err!("it is no readable workbook ({error})"))?;
    let mut book: Xlsx<_> = open_workbook(&file.path).map_err(damaged)?;
    let sheets = book.sheets_metadata().iter().filter(|sheet| sheet.visible == SheetVisible::Visible);
    let shown: Vec<String> = sheets.map(|sheet| sheet.name.clone()).collect();
    let names = listed(shown.iter().map(|name| format!("'{name}'")), "and");
    let sheet = match (&reader.options.sheet, shown.first()) {
        (Some(wanted), _) if book.sheet_names().contains(wanted) => wanted,
        (Some(wanted), _) => return exec_err!("it has no sheet '{wanted}', only {names}"),
        (None, Some(first)) => first,
        (None, None) => return exec_err!("it has no visible sheet"),
    };
    if reader.options.sheet.is_none() && shown.len() > 1 {
        reader.tell(
            file,
            format_args!("the first of the sheets {names} is read. For another, use read_xlsx(path, sheet = name)"),
        );
    }
    let (mut cells, mut out) =
        (book.worksheet_cells_reader(sheet).map_err(damaged)?, BufWriter::new(NamedTempFile::new()?));
    let mut at = (0, 0);
    let mut last = None;
    while let Some(cell) = cells.next_cell_with_formula().map_err(damaged)? {
        reader.cancellation.check()?;
        let (row, column) = cell.pos;
        if last.replace((row, column)) >= Some((row, column)) || row >= MAX_ROWS || column >= MAX_COLUMNS {
            return exec_err!("a cell of row {} is out of place", u64::from(row) + 1);
        }
        if cell.value == DataRef::Empty && cell.formula.is_some_and(|formula| !formula.is_empty()) {
            return exec_err!(
                "a formula in row {} has no stored result. Open it in a spreadsheet, and save it",
                row + 1
            );
        }
        let Some(text) = as_text(&cell.value) else { continue };
        let first_column = if row == at.0 { at.1 } else { 0 };
        (at.0..row).try_for_each(|_| out.write_all(b"\n"))?;
        (first_column..column).try_for_each(|_| out.write_all(&[DELIMITER]))?;
        out.write_all(text.as_bytes())?;
        at = (row, column);
    }
    Ok(out.into_inner().map_err(|error| error.into_error())?)
}

/// Verifies the checksum of each zip entry. The zip reader does so only at an entry's end, which the workbook reader
/// does not reach.
fn check_checksums(file: &FileEntry) -> zip::result::ZipResult<()> {
    let mut parts = zip::ZipArchive::new(std::fs::File::open(&file.path)?)?;
    for number in 0..parts.len() {
        std::io::copy(&mut parts.by_index(number)?, &mut std::io::sink())?;
    }
    Ok(())
}

/// Corrects dates before 1900. The workbook reader adds a day to those before March 1900, for the leap day that Excel
/// wrongly counts. Excel has no days before 1900, and the programs that write them as negative numbers count no such
/// day.
fn without_leap_day(moment: NaiveDateTime) -> NaiveDateTime {
    let is_negative = (moment.year(), moment.ordinal()) < (1899, 365);
    moment.checked_sub_days(Days::new(is_negative.into())).unwrap_or(moment)
}

fn as_text(value: &DataRef) -> Option<String> {
    let quoted = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
    Some(match value {
        DataRef::Empty => return None,
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) if number.abs() < 2f64.powi(53) => number.to_string(),
        DataRef::Float(number) => format!("{number:e}"),
        DataRef::Bool(truth) => truth.to_string(),
        DataRef::SharedString(text) => quoted(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => quoted(text),
        DataRef::Error(error) => error.to_string(),
        DataRef::DateTime(moment) => match moment.as_datetime().filter(|_| !moment.is_duration()).map(without_leap_day)
        {
            Some(time) if (0.0..1.0).contains(&moment.as_f64()) => time.time().to_string(),
            Some(day) if day.num_seconds_from_midnight() == 0 && day.nanosecond() == 0 => day.date().to_string(),
            Some(moment) => moment.to_string(),
            None => moment.as_f64().to_string(),
        },
    })
}
