//! A folder with a subfolder for each value of some keys, such as `year=2024`.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::SchemaRef;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::{Result, exec_err, plan_datafusion_err, plan_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use futures::TryStreamExt;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::output::Output;
use super::replace::PART_NAME;
use super::target::Target;
use crate::common::names::resolve_name;
use crate::common::spill::{from_bytes, to_bytes};
use crate::exec::budget::limit_of;
use crate::io::file_format::NULL_KEY;

const MAX_PARTS: usize = 100_000;
/// Rows are buffered until they take a quarter of the memory limit, within these bytes, so that row groups are not tiny.
const BYTES_WAITING: std::ops::RangeInclusive<usize> = 16 << 20..=128 << 20;
/// An unfinished file holds its footer in memory. The rows of further partitions wait on disk until the input has ended.
const MAX_UNFINISHED: usize = 128;
const SPILL_NAME: &str = "spilled";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub(crate) fn part_name(target: &Target) -> String {
    let compression = target.compression.map(|compression| format!(".{}", compression.extension()));
    format!("{PART_NAME}{}.{}{}", target.partition_by.len(), target.kind.extension(), compression.unwrap_or_default())
}

#[derive(Default)]
struct Part {
    output: Option<Box<Output>>,
    /// The buffered rows, each as the index of its batch and its index in that.
    waiting: Vec<(u32, u32)>,
    has_spilled: bool,
}

/// What all partitions of one write share.
struct Writing<'a> {
    folder: &'a Path,
    target: &'a Target,
    context: &'a TaskContext,
    schema: SchemaRef,
    waiting: Vec<RecordBatch>,
}

pub(crate) async fn write(
    mut batches: SendableRecordBatchStream,
    folder: &Path,
    target: &Target,
    context: &TaskContext,
) -> Result<u64> {
    let all = batches.schema();
    let names: Vec<String> = all.fields().iter().map(|field| field.name().clone()).collect();
    let mut keys = Vec::new();
    for key in &target.partition_by {
        let name = resolve_name(key.trim_matches('"'), &names).ok_or_else(|| {
            plan_datafusion_err!("PARTITIONED BY names {key}, but the columns are {}", names.join(", "))
        })?;
        keys.push(all.index_of(name)?);
    }
    let kept: Vec<usize> = (0..names.len()).filter(|index| target.keeps_keys || !keys.contains(index)).collect();
    if kept.is_empty() {
        return plan_err!("PARTITIONED BY names every column, and leaves none for the files");
    }
    let mut writing = Writing { folder, target, context, schema: Arc::new(all.project(&kept)?), waiting: Vec::new() };
    let most_bytes = (limit_of(context.memory_pool().as_ref()) / 4).clamp(*BYTES_WAITING.start(), *BYTES_WAITING.end());
    let (mut parts, mut rows, mut bytes, mut unfinished) = (HashMap::<String, Part>::new(), 0, 0, 0);
    while let Some(batch) = batches.try_next().await? {
        let number = writing.waiting.len() as u32;
        for (subfolder, own) in rows_by_subfolder(&batch, &keys)? {
            parts.entry(subfolder).or_default().waiting.extend(own.into_iter().map(|row| (number, row)));
        }
        if parts.len() > MAX_PARTS {
            return exec_err!("the keys of PARTITIONED BY have more than {MAX_PARTS} values. Give coarser ones");
        }
        let values = batch.project(&kept)?;
        rows += batch.num_rows() as u64;
        bytes += values.get_array_memory_size() + batch.num_rows() * size_of::<(u32, u32)>();
        writing.waiting.push(values);
        if bytes > most_bytes {
            for (subfolder, part) in parts.iter_mut().filter(|(_, part)| !part.waiting.is_empty()) {
                if part.output.is_none() && unfinished == MAX_UNFINISHED {
                    writing.spill(subfolder, part).await?;
                    continue;
                }
                unfinished += usize::from(part.output.is_none());
                let mut output = writing.written(subfolder, part).await?;
                output.pause().await?;
                part.output = Some(output);
            }
            (writing.waiting, bytes) = (Vec::new(), 0);
        }
    }
    if parts.is_empty() {
        writing.schema = all;
        parts.insert(String::new(), Part::default());
    }
    for (subfolder, mut part) in parts {
        writing.written(&subfolder, &mut part).await?.finish(Vec::new()).await?;
    }
    Ok(rows)
}

impl Writing<'_> {
    /// Takes a part's buffered rows, as one batch for each that they came in.
    fn take(&self, part: &mut Part) -> Result<Vec<RecordBatch>> {
        let own = |rows: &[(u32, u32)]| {
            let indices = UInt32Array::from_iter_values(rows.iter().map(|&(_, row)| row));
            Ok(take_record_batch(&self.waiting[rows[0].0 as usize], &indices)?)
        };
        std::mem::take(&mut part.waiting).chunk_by(|a, b| a.0 == b.0).map(own).collect()
    }

    /// Makes a part's folder, and returns its path.
    async fn enter(&self, subfolder: &str) -> Result<PathBuf> {
        // Nothing else here yields, and an interrupt must get a chance to run.
        tokio::task::yield_now().await;
        let folder = self.folder.join(subfolder);
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    /// Appends a part's buffered rows to its spill file, after their length.
    async fn spill(&self, subfolder: &str, part: &mut Part) -> Result<()> {
        let bytes = to_bytes(concat_batches(&self.schema, &self.take(part)?)?.columns())?;
        let path = self.enter(subfolder).await?.join(SPILL_NAME);
        // Two keys that differ only in case can be one folder.
        let mut file = File::options().append(true).create_new(!part.has_spilled).open(path)?;
        part.has_spilled = true;
        Ok(file.write_all(&[&bytes.len().to_le_bytes(), &bytes[..]].concat())?)
    }

    /// Writes a part's spilled and buffered rows, and returns its output file.
    async fn written(&self, subfolder: &str, part: &mut Part) -> Result<Box<Output>> {
        let folder = self.enter(subfolder).await?;
        let create = || {
            Output::new(folder.join(part_name(self.target)), self.target, Arc::clone(&self.schema), self.context, true)
        };
        let mut output = part.output.take().map_or_else(|| create().map(Box::new), Ok)?;
        if std::mem::take(&mut part.has_spilled) {
            let mut file = BufReader::new(File::open(folder.join(SPILL_NAME))?);
            while !file.fill_buf()?.is_empty() {
                let mut length = [0; size_of::<usize>()];
                file.read_exact(&mut length)?;
                let mut bytes = vec![0; usize::from_le_bytes(length)];
                file.read_exact(&mut bytes)?;
                output.write(RecordBatch::try_new(Arc::clone(&self.schema), from_bytes(bytes)?)?).await?;
            }
            fs::remove_file(folder.join(SPILL_NAME))?;
        }
        for batch in self.take(part)? {
            output.write(batch).await?;
        }
        Ok(output)
    }
}

fn rows_by_subfolder(batch: &RecordBatch, keys: &[usize]) -> Result<HashMap<String, Vec<u32>>> {
    let options = FormatOptions::new().with_null(NULL_KEY);
    let key = |&index: &usize| {
        Ok((
            utf8_percent_encode(batch.schema_ref().field(index).name(), ESCAPED).to_string(),
            ArrayFormatter::try_new(batch.column(index), &options)?,
        ))
    };
    let keys = keys.iter().map(key).collect::<Result<Vec<_>>>()?;
    let (mut rows, mut subfolder, mut value) = (HashMap::<String, Vec<u32>>::new(), String::new(), String::new());
    for row in 0..batch.num_rows() {
        subfolder.clear();
        for (name, formatter) in &keys {
            value.clear();
            formatter.value(row).write(&mut value)?;
            write!(subfolder, "{name}={}/", utf8_percent_encode(&value, ESCAPED))?;
        }
        match rows.get_mut(&subfolder) {
            Some(known) => known.push(row as u32),
            None => drop(rows.insert(subfolder.clone(), vec![row as u32])),
        }
    }
    Ok(rows)
}
