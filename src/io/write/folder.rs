//! A folder with a subfolder for each value of some keys, such as `year=2024`.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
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
use crate::io::file_format::NULL_KEY;

const MAX_PARTS: usize = 100_000;
/// Rows are buffered until there are this many bytes of them, so that row groups are not tiny.
const MAX_BYTES_WAITING: usize = 128 << 20;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub(crate) fn part_name(target: &Target) -> String {
    let compression = target.compression.map(|compression| format!(".{}", compression.extension()));
    format!("{PART_NAME}{}.{}{}", target.partition_by.len(), target.kind.extension(), compression.unwrap_or_default())
}

#[derive(Default)]
struct Part {
    output: Option<Output>,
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
    let schema = Arc::new(all.project(&kept)?);
    let (mut parts, mut rows, mut waiting) = (HashMap::<String, Part>::new(), 0, 0);
    while let Some(batch) = batches.try_next().await? {
        let values = batch.project(&kept)?;
        for (subfolder, own) in rows_by_subfolder(&batch, &keys)? {
            let own = take_record_batch(&values, &UInt32Array::from(own))?;
            waiting += own.get_array_memory_size();
            parts.entry(subfolder).or_default().waiting.push(own);
        }
        if parts.len() > MAX_PARTS {
            return exec_err!("the keys of PARTITIONED BY have more than {MAX_PARTS} values. Give coarser ones");
        }
        rows += batch.num_rows() as u64;
        if waiting > MAX_BYTES_WAITING {
            for (subfolder, part) in parts.iter_mut().filter(|(_, part)| !part.waiting.is_empty()) {
                let mut output = part.written(&folder.join(subfolder), target, &schema, context).await?;
                output.pause().await?;
                part.output = Some(output);
            }
            waiting = 0;
        }
    }
    if parts.is_empty() {
        Part::default().written(folder, target, &all, context).await?.finish(Vec::new()).await?;
    }
    for (subfolder, mut part) in parts {
        part.written(&folder.join(subfolder), target, &schema, context).await?.finish(Vec::new()).await?;
    }
    Ok(rows)
}

impl Part {
    /// Writes the buffered rows, and returns the part's output file.
    async fn written(
        &mut self,
        folder: &Path,
        target: &Target,
        schema: &SchemaRef,
        context: &TaskContext,
    ) -> Result<Output> {
        // Nothing else here yields, and an interrupt must get a chance to run.
        tokio::task::yield_now().await;
        let mut output = match self.output.take() {
            Some(output) => output,
            None => {
                std::fs::create_dir_all(folder)?;
                Output::new(folder.join(part_name(target)), target, Arc::clone(schema), context, true)?
            }
        };
        for batch in self.waiting.drain(..) {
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
