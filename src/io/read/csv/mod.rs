//! CSV as people save it.
//!
//! Blocks are parsed in parallel, each column of each block as the narrowest type that fits it. The types of the
//! table follow when all are done. A block is parsed again only where a cast would lose something, as when a column
//! of numbers turns out to be text.

mod blocks;
mod cell_types;
mod cells;
mod columns;
mod dates;
mod infer;
mod layout;
mod locale;
mod numbers;
mod sample;
mod shape;
mod totals;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::datatypes::{DataType, Field, Schema};
use chrono::FixedOffset;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use rayon::prelude::*;

use super::cached_table::{CachedTable, Chunk};
use super::columns::matched_by_name;
use super::reader::{Opened, Reader, TextColumn};
use super::text::Text;
use crate::common::names::resolve_name;
use blocks::{Block, Blocks};
use cell_types::Cells;
use infer::{Column, InferredType, TypeEvidence};
use layout::Layout;
use locale::Locale;
use sample::SAMPLE_ROWS;
use totals::Part;

struct File {
    layout: Layout,
    parts: Vec<Part>,
}

pub(crate) fn open(reader: &Reader) -> Result<Opened> {
    let mut files = reader.each_file(|number, _| read_file(reader, number))?;
    if files.iter().all(Option::is_none) {
        return reader.with_context(&reader.files[0], exec_err!("it is empty"));
    }
    let names: Vec<Vec<String>> = files.iter().map(|file| file.iter().flat_map(File::names).collect()).collect();
    let (names, places) = matched_by_name(reader, &names);
    if let Some(absent) = reader.options.text_columns.iter().find(|wanted| resolve_name(wanted, &names).is_none()) {
        return reader.with_context(
            &reader.files[0],
            exec_err!("text_columns names {absent}, but the columns are {}", names.join(", ")),
        );
    }

    let mut all_evidence = vec![TypeEvidence::EMPTY; names.len()];
    for (file, places) in files.iter().zip(&places) {
        for part in file.iter().flat_map(|file| &file.parts) {
            part.columns.iter().zip(places).for_each(|(column, &index)| all_evidence[index].add(&column.evidence));
        }
    }
    let proved: Vec<Locale> = Locale::MARKED
        .into_iter()
        .filter(|&style| all_evidence.iter().any(|evidence| evidence.proof() == Some(style)))
        .collect();
    let has_semicolons = files.iter().flatten().all(|file| file.layout.dialect.delimiter == b';');
    let readings: Vec<InferredType> =
        all_evidence.iter().map(|evidence| evidence.reading(&proved, has_semicolons)).collect();
    files.par_iter_mut().zip(&places).enumerate().try_for_each(|(number, (file, places))| {
        let wanted: Vec<InferredType> = places.iter().map(|&index| readings[index]).collect();
        reader.with_context(
            &reader.files[number],
            file.as_mut().map_or(Ok(()), |file| file.settle(reader, number, &wanted)),
        )
    })?;

    let mut text_columns = Vec::new();
    for ((name, evidence), _) in names.iter().zip(&all_evidence).zip(&readings).filter(|(_, reading)| reading.is_none())
    {
        if let Some((cell, rest, is_surprising)) = evidence.why_text() {
            let (file, line, text) = (&reader.files[cell.file], cell.line, &cell.text);
            if is_surprising {
                reader.tell(file, format_args!("the column {name} is text. Line {line} has '{text}', {rest}"));
            }
            text_columns.push(TextColumn {
                name: name.clone(),
                has_ambiguous_dates: evidence.has_ambiguous_dates(),
                because: reader
                    .with_own_function(format!("Line {line} of {} has '{text}', {rest}", file.name.display())),
            });
        }
    }
    let fields =
        names.iter().zip(&all_evidence).zip(&readings).map(|((name, own), &reading)| field(reader, name, own, reading));
    let schema = Schema::new(fields.collect::<Vec<_>>());
    if reader.options.time_zone.is_some() && all_evidence.iter().all(|evidence| evidence.offsets.is_empty()) {
        return reader
            .with_context(&reader.files[0], exec_err!("time_zone is for times with an offset, and it has none"));
    }
    let chunk =
        |part: Part| Chunk { rows: part.rows, columns: part.columns.into_iter().map(|column| column.kept).collect() };
    let chunks = files.into_iter().map(|file| file.into_iter().flat_map(|file| file.parts).map(chunk).collect());
    Ok(Opened::new(Arc::new(CachedTable::new(reader, schema, chunks.zip(places))?), text_columns))
}

/// Builds a column's field, and sends a notice about anything in the text that its type does not show.
fn field(reader: &Reader, name: &str, evidence: &TypeEvidence, reading: InferredType) -> Field {
    let tell = |notice: String| reader.tell(&reader.files[0], format_args!("the column {name} {notice}"));
    if let Some(unit) = evidence.unit.filter(|_| reading.is_some()) {
        tell(format!(
            "is read as numbers, without its {unit}. To keep the text, use read_csv(path, text_columns = [...])"
        ));
    }
    let mut data_type = reading.map_or(DataType::Utf8, |(found, _)| found.data_type());
    if let DataType::Timestamp(_, Some(zone)) = &mut data_type {
        match (&reader.options.time_zone, &Vec::from_iter(&evidence.offsets)[..]) {
            (Some(given), _) => *zone = given.as_str().into(),
            (None, [0]) => {}
            (None, [offset]) => *zone = FixedOffset::east_opt(**offset).map_or("UTC".into(), |own| own.to_string().into()),
            _ => tell("has several offsets, and is shown in UTC. For local days, use read_csv(path, time_zone = 'Europe/Paris') or the like".into()),
        }
    }
    Field::new(name, data_type, true)
}

/// Opens a file, and returns its block reader and its first lines.
fn start(reader: &Reader, file: usize) -> Result<(Blocks<'_>, Block)> {
    let mut blocks = Blocks::new(Text::open(reader, &reader.files[file])?);
    let head = blocks.head(reader.options.skip.unwrap_or(0).saturating_add(SAMPLE_ROWS as u64))?;
    Ok((blocks, head))
}

/// Applies `work` to each block and returns the results in order. If several blocks fail, the first error is returned.
fn each_block<T: Send>(
    mut blocks: Blocks,
    layout: &Layout,
    work: impl Fn(usize, Block) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    blocks.take(layout.body);
    let has_failed = AtomicBool::new(false);
    let noted = |is_error: bool| has_failed.fetch_or(is_error, Ordering::Relaxed);
    let next = || {
        let block = (!noted(false)).then(|| blocks.next(layout.dialect, layout.names.len()).transpose())??;
        noted(block.is_err());
        Some(block)
    };
    let worked = std::iter::from_fn(next).enumerate().par_bridge().map(|(number, block)| {
        let outcome = block.and_then(|block| work(number, block));
        noted(outcome.is_err());
        (number, outcome)
    });
    let mut outcomes: Vec<_> = worked.collect();
    outcomes.sort_unstable_by_key(|(number, _)| *number);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

/// Parses one file. Returns `None` if it has no cell.
fn read_file(reader: &Reader, file: usize) -> Result<Option<File>> {
    let (options, (blocks, head)) = (&reader.options, start(reader, file)?);
    let Some(layout) = Layout::find(reader, &reader.files[file], &head)? else { return Ok(None) };
    let as_text: Vec<&String> =
        options.text_columns.iter().filter_map(|name| resolve_name(name, &layout.names)).collect();
    let is_text: Vec<bool> = layout.names.iter().map(|name| options.all_text || as_text.contains(&name)).collect();
    let tell = |notice: String| reader.tell(&reader.files[file], notice);
    let parts = each_block(blocks, &layout, |number, mut block| {
        if let Some(line) = block.cut_notes(&layout, options) {
            tell(format!(
                "the text from line {line} on is left out. If it is data, use read_csv(path, keep_notes = true)"
            ));
        }
        let (mut columns, gaps) = block.columns(&layout, options)?;
        let units: Vec<_> = columns
            .iter_mut()
            .zip(&is_text)
            .map(|(cells, is_text)| (!is_text).then(|| block.strip_unit(cells))?)
            .collect();
        let part = |rows: std::ops::Range<usize>, suspect| {
            let column = |index: usize| {
                let cells = Cells::new(&block, &columns[index][rows.clone()], &layout, options);
                let mut column = Column::read(cells, &block, file, is_text[index], &reader.cache)?;
                column.evidence.unit = units[index];
                Ok(column)
            };
            let columns = (0..columns.len()).map(column).collect::<Result<_>>()?;
            Ok::<_, DataFusionError>(Part { block: number, first_row: rows.start, rows: rows.len(), columns, suspect })
        };
        // A possible row of totals gets a part of its own, so that it does not affect the types of the other rows.
        let (mut parts, mut next) = (Vec::new(), 0);
        for (row, suspect) in totals::suspects(&block, &columns, options.totals) {
            parts.extend([part(next..row, None)?, part(row..row + 1, Some(suspect))?]);
            next = row + 1;
        }
        parts.push(part(next..columns[0].len(), None)?);
        Ok((parts, gaps))
    })?;
    if parts.iter().any(|(_, gaps)| *gaps > 0) {
        tell("its empty rows are left out. If they are missing values, read it with keep_empty_rows = true".into());
    }
    let mut parts: Vec<Part> = parts.into_iter().flat_map(|(parts, _)| parts).filter(|part| part.rows > 0).collect();
    if let Some(line) = totals::leave_out(&mut parts)?.filter(|_| options.totals.is_none()) {
        let remedy = "To keep it, use read_csv(path, totals = false)";
        tell(format!("line {line} holds the totals of the rows above, and is left out. {remedy}"));
    }
    Ok(Some(File { layout, parts }))
}

impl File {
    /// Returns the column names, without the unnamed and empty columns that trailing delimiters make.
    fn names(&self) -> Vec<String> {
        let is_real = |&index: &usize| {
            !self.layout.is_unnamed[index] || self.parts.iter().any(|part| part.columns[index].evidence.has_cells)
        };
        self.layout.names[..(0..self.layout.names.len()).rfind(is_real).map_or(0, |last| last + 1)].to_vec()
    }

    /// Parses those cells again whose cached arrays cannot be cast to the `wanted` types.
    fn settle(&mut self, reader: &Reader, file: usize, wanted: &[InferredType]) -> Result<()> {
        let is_settled = |part: &Part| part.columns.iter().zip(wanted).all(|(column, &wanted)| column.serves(wanted));
        if self.parts.iter().all(is_settled) {
            return Ok(());
        }
        let changed = || exec_datafusion_err!("it changed while it was read");
        let redone = each_block(start(reader, file)?.0, &self.layout, |number, mut block| {
            let first = self.parts.partition_point(|part| part.block < number);
            let open: Vec<_> = self
                .parts
                .iter()
                .enumerate()
                .skip(first)
                .take_while(|(_, part)| part.block == number)
                .filter(|(_, part)| !is_settled(part))
                .collect();
            block.cut_notes(&self.layout, &reader.options);
            let mut columns =
                if open.is_empty() { Vec::new() } else { block.columns(&self.layout, &reader.options)?.0 };
            for (cells, _) in columns.iter_mut().zip(wanted).filter(|(_, wanted)| wanted.is_some()) {
                block.strip_unit(cells);
            }
            let mut redone = Vec::new();
            for (part_place, part) in open {
                for (index, &wanted) in
                    wanted.iter().enumerate().filter(|&(index, &wanted)| !part.columns[index].serves(wanted))
                {
                    let cells = columns[index].get(part.first_row..part.first_row + part.rows).ok_or_else(changed)?;
                    let cells = Cells::new(&block, cells, &self.layout, &reader.options);
                    let array = match wanted {
                        Some((found, style)) => cells.read_as(found, style).map_err(|_| changed())?,
                        None => cells.text()?,
                    };
                    redone.push((part_place, index, reader.cache.keep(array)?));
                }
            }
            Ok(redone)
        })?;
        for (part, index, kept) in redone.into_iter().flatten() {
            let column = &mut self.parts[part].columns[index];
            (column.kept, column.reading, column.evidence.unit) = (kept, wanted[index], None);
        }
        if self.parts.iter().all(is_settled) { Ok(()) } else { Err(changed()) }
    }
}
