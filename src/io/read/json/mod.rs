//! JSON: an object on each line, or one array of objects.
//!
//! The types must hold for all of a file, so its blocks are read twice, each time in parallel: `serde_json` checks them
//! and infers their `Shape`, and then Arrow's reader decodes them.

mod blocks;
mod numbers;
mod shape;

use std::io::Cursor;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::json::ReaderBuilder;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use rayon::prelude::*;

use super::cached_table::CachedTable;
use super::listing::FileEntry;
use super::reader::Reader;
use super::text::Text;
use blocks::{Block, blocks, unwrap_arrays, without_surrogate_pairs};
use numbers::{stand_in, with_numbers_replaced};
use shape::{Inference, Shape};

const ROWS_PER_BATCH: usize = 8192;
/// How many blocks are in memory at a time for each thread.
const BLOCKS_PER_THREAD: usize = 8;
/// Records with more fields are decoded one batch at a time, since a block that lacks most of them can decode to gigabytes.
const MAX_PARALLEL_FIELDS: usize = 128;

/// What must be done to a block before Arrow's reader can take it.
#[derive(Clone, Copy, Default)]
struct Preparation {
    replaces_numbers: bool,
    unwraps_arrays: bool,
}

pub(crate) fn open(reader: &Reader) -> Result<CachedTable> {
    CachedTable::of_batches(reader, |_, file| batches(reader, file))
}

/// Returns the file's blocks, some at a time.
fn waves<'a>(reader: &'a Reader, file: &FileEntry) -> Result<impl Iterator<Item = Result<Vec<Block>>> + use<'a>> {
    let (mut blocks, count) = (blocks(Text::open(reader, file)?), BLOCKS_PER_THREAD * rayon::current_num_threads());
    let wave = move || Some(blocks.by_ref().take(count).collect::<Result<Vec<_>>>());
    Ok(std::iter::from_fn(wave).take_while(|wave| !wave.as_ref().is_ok_and(Vec::is_empty)))
}

fn batches<'a>(
    reader: &'a Reader,
    file: &FileEntry,
) -> Result<(SchemaRef, impl Iterator<Item = Result<RecordBatch>> + use<'a>)> {
    let (mut shape, mut count, mut preparation) = (Shape::Object(Vec::new()), 0, Preparation::default());
    for wave in waves(reader, file)? {
        let wave = wave?;
        let inferred: Vec<_> = wave.par_iter().map(|block| infer(block, &Shape::Null, 0).ok()).collect();
        for (block, inferred) in wave.iter().zip(inferred) {
            // What went wrong is found again with all earlier records known, so that the error names the right one.
            let (own, needs) = match inferred.filter(|(own, _)| shape.clone().merge(&own.shape).is_some()) {
                Some(inferred) => inferred,
                None => infer(block, &shape, count)?,
            };
            shape.merge(&own.shape);
            count += own.records;
            preparation.replaces_numbers |= needs.replaces_numbers;
            preparation.unwraps_arrays |= needs.unwraps_arrays;
        }
    }
    let DataType::Struct(fields) = shape.data_type() else { return exec_err!("it has no objects") };
    let is_indexed =
        |field: &Arc<Field>| matches!(field.data_type(), DataType::Struct(rows) if rows.find("0").is_some());
    if fields.is_empty() || (count == 1 && fields.iter().all(is_indexed)) {
        return exec_err!("it has no object for each row. From pandas, write it with orient = 'records'");
    }
    let schema = Arc::new(Schema::new(fields));
    let wanted = Arc::clone(&schema);
    let is_wide = schema.flattened_fields().len() > MAX_PARALLEL_FIELDS;
    let decoded = move |wave: Result<Vec<Block>>| -> Box<dyn Iterator<Item = Result<RecordBatch>>> {
        let readers: Result<Vec<_>> =
            wave.and_then(|wave| wave.into_par_iter().map(|block| decoder(block, preparation, &wanted)).collect());
        match readers {
            Ok(readers) if is_wide => Box::new(readers.into_iter().flatten()),
            Ok(readers) => Box::new(readers.into_par_iter().flatten_iter().collect::<Vec<_>>().into_iter()),
            Err(error) => Box::new(std::iter::once(Err(error))),
        }
    };
    Ok((schema, waves(reader, file)?.flat_map(decoded)))
}

/// Infers the shape of a block, starting from that of the `earlier` records.
fn infer(block: &Block, known: &Shape, earlier: u64) -> Result<(Inference, Preparation)> {
    let attempt = |bytes: &[u8]| {
        let mut inference = Inference { shape: known.clone(), ..Inference::default() };
        // `blocks` has checked that this is UTF-8.
        (inference.add(str::from_utf8(bytes).unwrap_or_default()), inference)
    };
    let (mut outcome, mut inference) = attempt(&block.bytes);
    let may_have_odd_numbers = outcome.is_err() || inference.notes.may_be_rounded;
    let replaced = may_have_odd_numbers.then(|| with_numbers_replaced(&block.bytes, stand_in)).flatten();
    if let Some(bytes) = &replaced {
        (outcome, inference) = attempt(bytes);
    }
    let record = earlier + inference.records + 1;
    outcome.map_err(|error| match &inference.notes.problem {
        Some(problem) => exec_datafusion_err!("in record {record}, {problem}"),
        None if error.is_data() => exec_datafusion_err!("record {record} is no object, but each row needs one"),
        None => {
            let (cause, line) = (error.to_string(), block.first_line + error.line().saturating_sub(1));
            let column = error.column() + if error.line() == 1 { block.first_column } else { 0 };
            let cause = cause.trim_end_matches(&format!(" at line {} column {}", error.line(), error.column()));
            exec_datafusion_err!("it is not valid JSON: {cause} at line {line} column {column}")
        }
    })?;
    let preparation =
        Preparation { replaces_numbers: replaced.is_some(), unwraps_arrays: inference.has_array_of_records };
    Ok((inference, preparation))
}

fn decoder(
    Block { mut bytes, .. }: Block,
    preparation: Preparation,
    schema: &SchemaRef,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
    if preparation.replaces_numbers {
        bytes = with_numbers_replaced(&bytes, |number| format!("\"{number}\"")).unwrap_or(bytes);
    }
    if preparation.unwraps_arrays {
        unwrap_arrays(&mut bytes);
    }
    // Numbers in a column that has text elsewhere become text.
    let builder = ReaderBuilder::new(Arc::clone(schema)).with_batch_size(ROWS_PER_BATCH).with_coerce_primitive(true);
    // Arrow's reader gives its error again and again, so the first must end the batches.
    let batches = builder.build(Cursor::new(without_surrogate_pairs(bytes)))?;
    Ok(batches.scan(false, |has_failed, batch| (!std::mem::replace(has_failed, batch.is_err())).then(|| Ok(batch?))))
}
