//! Results as text, in the order of the input.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::json::writer::{JsonArray, JsonFormat, LineDelimited};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow::util::pretty::pretty_format_batches_with_schema;
use clap::ValueEnum;
use datafusion::common::Result;
use datafusion::dataframe::DataFrame;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::common::spawn_buffered;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt, stream};

const ROWS_ON_A_TERMINAL: usize = 40;

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    #[value(skip)]
    Tsv,
    Json,
    Ndjson,
    Markdown,
}

pub async fn to_standard_output(result: DataFrame, format: Option<Format>) -> Result<()> {
    let is_terminal = io::stdout().is_terminal();
    let batches = in_order(result).await?;
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match format {
        None | Some(Format::Table) if is_terminal => table(batches, ROWS_ON_A_TERMINAL, &mut out).await?,
        _ => print(batches, format.unwrap_or(Format::Csv), &mut out).await?,
    };
    Ok(out.flush()?)
}

/// All partitions start at once, and are drained one after another.
pub async fn in_order(result: DataFrame) -> Result<SendableRecordBatchStream> {
    let schema = Arc::clone(result.schema().inner());
    let partitions = result.execute_stream_partitioned().await?;
    let schema = partitions.first().map_or(schema, |partition| partition.schema());
    let started: Vec<_> = partitions.into_iter().map(|partition| spawn_buffered(partition, 4)).collect();
    Ok(Box::pin(RecordBatchStreamAdapter::new(schema, stream::iter(started).flatten())))
}

/// Returns how many rows there were.
pub async fn print(batches: SendableRecordBatchStream, format: Format, out: &mut impl Write) -> Result<usize> {
    match format {
        Format::Table => table(batches, usize::MAX, out).await,
        Format::Csv => delimited(batches, b',', out).await,
        Format::Tsv => delimited(batches, b'\t', out).await,
        Format::Json => {
            let rows = json::<JsonArray>(batches, out).await?;
            writeln!(out)?;
            Ok(rows)
        }
        Format::Ndjson => json::<LineDelimited>(batches, out).await,
        Format::Markdown => markdown(batches, out).await,
    }
}

/// Hands `write` every batch, or an empty one if there is none. So a header is written for a result
/// without rows, but not for a query that fails at once.
async fn each_batch(
    mut batches: SendableRecordBatchStream,
    mut write: impl FnMut(&RecordBatch, bool) -> Result<()>,
) -> Result<usize> {
    let first = batches.try_next().await?.unwrap_or_else(|| RecordBatch::new_empty(batches.schema()));
    write(&first, true)?;
    let mut rows = first.num_rows();
    while let Some(batch) = batches.try_next().await? {
        write(&batch, false)?;
        rows += batch.num_rows();
    }
    Ok(rows)
}

async fn table(batches: SendableRecordBatchStream, most_rows: usize, out: &mut impl Write) -> Result<usize> {
    let (mut shown, mut room): (Vec<RecordBatch>, _) = (Vec::new(), most_rows);
    let rows = each_batch(batches, |batch, is_first| {
        if is_first || room > 0 {
            let part = batch.slice(0, batch.num_rows().min(room));
            room -= part.num_rows();
            shown.push(as_text(&part, |_| true, visible)?);
        }
        Ok(())
    })
    .await?;
    writeln!(out, "{}", pretty_format_batches_with_schema(shown[0].schema(), &shown)?)?;
    if rows > most_rows {
        writeln!(out, "The first {most_rows} of {rows} rows. For all, add --format csv or -o FILE.")?;
    }
    Ok(rows)
}

async fn delimited(batches: SendableRecordBatchStream, delimiter: u8, out: &mut impl Write) -> Result<usize> {
    let mut text = Vec::new();
    each_batch(batches, |batch, is_first| {
        // Through a buffer, since the CSV writer turns a closed pipe into an error like any other.
        text.clear();
        let batch = as_text(batch, |field| field.data_type().is_nested(), str::to_string)?;
        arrow::csv::WriterBuilder::new()
            .with_header(is_first)
            .with_delimiter(delimiter)
            .build(&mut text)
            .write(&batch)?;
        Ok(out.write_all(&text)?)
    })
    .await
}

async fn json<F: JsonFormat>(batches: SendableRecordBatchStream, out: &mut impl Write) -> Result<usize> {
    let mut writer = arrow::json::WriterBuilder::new().with_explicit_nulls(true).build::<_, F>(out);
    let rows = each_batch(batches, |batch, _| Ok(writer.write(batch)?)).await?;
    writer.finish()?;
    Ok(rows)
}

async fn markdown(batches: SendableRecordBatchStream, out: &mut impl Write) -> Result<usize> {
    let mut line = |cells: Vec<&str>| writeln!(out, "| {} |", cells.join(" | "));
    each_batch(batches, |batch, is_first| {
        let batch = as_text(batch, |_| true, markdown_text)?;
        if is_first {
            line(batch.schema_ref().fields().iter().map(|field| field.name().as_str()).collect())?;
            line(vec!["---"; batch.num_columns()])?;
        }
        for row in 0..batch.num_rows() {
            line(batch.columns().iter().map(|column| column.as_string::<i32>().value(row)).collect())?;
        }
        Ok(())
    })
    .await
}

/// The batch with the `chosen` columns, and their names, as escaped text.
fn as_text(
    batch: &RecordBatch,
    chosen: impl Fn(&Field) -> bool,
    escape: impl Fn(&str) -> String,
) -> Result<RecordBatch> {
    let (mut fields, mut columns) = (Vec::new(), Vec::<ArrayRef>::new());
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        if !chosen(field) {
            fields.push(field.as_ref().clone());
            columns.push(Arc::clone(column));
            continue;
        }
        let formatter = ArrayFormatter::try_new(column, &FormatOptions::new().with_null("NULL"))?;
        let nulls = column.logical_nulls();
        let cell = |row| match &nulls {
            Some(nulls) if nulls.is_null(row) => Ok(None),
            _ => formatter.value(row).try_to_string().map(|text| Some(escape(&text))),
        };
        fields.push(Field::new(escape(field.name()), arrow::datatypes::DataType::Utf8, true));
        columns.push(Arc::new((0..batch.num_rows()).map(cell).collect::<Result<StringArray, _>>()?));
    }
    let schema: SchemaRef = Arc::new(Schema::new(fields));
    Ok(RecordBatch::try_new_with_options(
        schema,
        columns,
        &RecordBatchOptions::new().with_row_count(Some(batch.num_rows())),
    )?)
}

/// Spells out the control characters that could drive a terminal.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && character != '\n' {
            shown.extend(character.escape_default())
        } else {
            shown.push(character)
        }
    }
    shown
}

fn markdown_text(text: &str) -> String {
    let characters: Vec<char> = visible(text).chars().collect();
    let is_in_word = |place: usize| {
        place > 0
            && characters[place - 1].is_alphanumeric()
            && characters.get(place + 1).is_some_and(|next| next.is_alphanumeric())
    };
    let mut escaped = String::with_capacity(text.len());
    for (place, &character) in characters.iter().enumerate() {
        match character {
            '\n' => escaped.push_str("<br>"),
            '_' if is_in_word(place) => escaped.push('_'),
            '\\' | '|' | '`' | '*' | '_' | '~' | '[' | ']' | '<' | '>' | '&' => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}
