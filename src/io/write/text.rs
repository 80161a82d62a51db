//! Rows as CSV, JSON or Markdown. Batches are formatted and compressed in parallel, and written in their order.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::json::writer::{
    Encoder, EncoderFactory, EncoderOptions, JsonArray, JsonFormat, LineDelimited, NullableEncoder, make_encoder,
};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;

use super::formulas::FormulaGuard;
use super::out_of_range_dates::spelled_out;
use crate::common::message::visible;
use crate::common::threads::finished;
use crate::io::file_format::Compression;

/// The text format in which rows are written.
#[derive(Clone, Debug)]
pub(crate) enum Syntax {
    Delimited(Box<arrow::csv::WriterBuilder>, Option<FormulaGuard>),
    JsonArray,
    JsonLines,
    Markdown,
}

/// A codec and its compression level. Without a level, the codec's default is used.
type CodecAndLevel = (Compression, Option<u32>);

/// A writer of rows in a text format.
pub(crate) struct TextWriter<W> {
    pub out: W,
    syntax: Syntax,
    compression: Option<CodecAndLevel>,
    schema: SchemaRef,
    /// Whether the header is written, or is not this writer's to write.
    has_begun: bool,
    pending: VecDeque<SpawnedTask<Result<Vec<u8>>>>,
    threads: usize,
}

impl<W: Write> TextWriter<W> {
    pub(crate) fn new(
        out: W,
        syntax: Syntax,
        compression: Option<CodecAndLevel>,
        schema: SchemaRef,
        is_first: bool,
        threads: usize,
    ) -> Self {
        Self { out, syntax, compression, schema, has_begun: !is_first, pending: VecDeque::new(), threads }
    }

    pub(crate) async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() > 0 {
            self.start(batch);
        }
        self.drain(self.threads).await
    }

    fn start(&mut self, batch: RecordBatch) {
        let (syntax, compression, is_first) =
            (self.syntax.clone(), self.compression, !std::mem::replace(&mut self.has_begun, true));
        self.pending
            .push_back(SpawnedTask::spawn(async move { compressed(syntax.format(&batch, is_first)?, compression) }));
    }

    /// Writes finished batches until no more than `most` are pending.
    pub(crate) async fn drain(&mut self, most: usize) -> Result<()> {
        while self.pending.len() > most
            && let Some(task) = self.pending.pop_front()
        {
            self.out.write_all(&finished(task).await?)?;
        }
        Ok(())
    }

    /// Finishes the output. A result without rows gets its header only now, so a query that fails at once prints
    /// nothing.
    pub(crate) async fn finish(&mut self) -> Result<()> {
        if !self.has_begun {
            self.start(RecordBatch::new_empty(Arc::clone(&self.schema)));
        }
        self.drain(0).await?;
        if matches!(self.syntax, Syntax::JsonArray) {
            self.out.write_all(&compressed(b"]\n".into(), self.compression)?)?;
        }
        Ok(self.out.flush()?)
    }
}

/// Compresses one piece of text. Both gzip and Zstandard allow a file to consist of several compressed pieces.
fn compressed(text: Vec<u8>, compression: Option<CodecAndLevel>) -> Result<Vec<u8>> {
    Ok(match compression {
        None => text,
        Some((Compression::Zstd, level)) => {
            zstd::bulk::compress(&text, level.map_or(zstd::DEFAULT_COMPRESSION_LEVEL, |level| level as i32))?
        }
        Some((Compression::Gzip, level)) => {
            let mut encoder = flate2::write::GzEncoder::new(
                Vec::new(),
                level.map_or_else(Default::default, flate2::Compression::new),
            );
            encoder.write_all(&text)?;
            encoder.finish()?
        }
    })
}

impl Syntax {
    fn format(&self, batch: &RecordBatch, is_first: bool) -> Result<Vec<u8>> {
        let (batch, mut text) = (&spelled_out(batch)?, Vec::new());
        match self {
            Self::Delimited(options, formulas) => {
                let (mut batch, has_header) = (
                    as_text(batch, |field| field.data_type().is_nested(), str::to_string)?,
                    is_first && options.header(),
                );
                if let Some(formulas) = formulas {
                    batch = formulas.escape(&batch, has_header)?;
                }
                options.clone().with_header(has_header).build(&mut text).write(&batch)?;
            }
            Self::JsonLines => json::<LineDelimited>(batch, &mut text)?,
            Self::JsonArray => {
                json::<JsonArray>(batch, &mut text)?;
                text.pop();
                text[0] = if is_first { b'[' } else { b',' };
            }
            Self::Markdown => {
                let batch = as_text(batch, |_| true, markdown_text)?;
                let mut line = |cells: Vec<&str>| writeln!(text, "| {} |", cells.join(" | "));
                if is_first {
                    line(batch.schema_ref().fields().iter().map(|field| field.name().as_str()).collect())?;
                    line(vec!["---"; batch.num_columns()])?;
                }
                for row in 0..batch.num_rows() {
                    line(batch.columns().iter().map(|column| column.as_string::<i32>().value(row)).collect())?;
                }
            }
        }
        Ok(text)
    }
}

fn json<F: JsonFormat>(batch: &RecordBatch, text: &mut Vec<u8>) -> Result<()> {
    let options =
        arrow::json::WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(BeyondJson));
    let mut writer = options.build::<_, F>(text);
    writer.write(batch)?;
    Ok(writer.finish()?)
}

/// An encoder that writes as text what JSON cannot express. Arrow would turn NaN and infinities into null, and refuse
/// maps that JSON cannot hold.
#[derive(Debug)]
struct BeyondJson;

impl EncoderFactory for BeyondJson {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        static PLAIN: std::sync::LazyLock<EncoderOptions> = std::sync::LazyLock::new(EncoderOptions::default);
        let formatter = || ArrayFormatter::try_new(array, &FormatOptions::new().with_null("NULL"));
        let encoder: Box<dyn Encoder> = if array.data_type().is_floating() {
            let doubles = arrow::compute::cast(array, &DataType::Float64)?;
            let (doubles, mut plain) =
                (doubles.as_primitive::<Float64Type>().values().clone(), make_encoder(field, array, &PLAIN)?);
            Box::new(ByRow(move |row: usize, out: &mut Vec<u8>| match doubles[row] {
                number if number.is_finite() => plain.encode(row, out),
                number if number.is_nan() => out.extend(b"\"NaN\""),
                number => out.extend(if number > 0.0 { &b"\"Infinity\""[..] } else { b"\"-Infinity\"" }),
            }))
        } else if array.as_map_opt().is_some_and(|map| !map.key_type().is_string()) {
            let formatter = formatter()?;
            Box::new(ByRow(move |row: usize, out: &mut Vec<u8>| {
                out.extend(serde_json::Value::from(formatter.value(row).to_string()).to_string().bytes())
            }))
        } else {
            return Ok(None);
        };
        Ok(Some(NullableEncoder::new(encoder, array.logical_nulls())))
    }
}

struct ByRow<F>(F);

impl<F: FnMut(usize, &mut Vec<u8>)> Encoder for ByRow<F> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        self.0(row, out);
    }
}

/// Converts the `chosen` columns, and their names, to escaped text.
pub(crate) fn as_text(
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
        fields.push(Field::new(escape(field.name()), DataType::Utf8, true));
        columns.push(Arc::new((0..batch.num_rows()).map(cell).collect::<Result<StringArray, _>>()?));
    }
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)?)
}

fn markdown_text(text: &str) -> String {
    let characters: Vec<char> = visible(text).chars().collect();
    let is_in_word = |index: usize| {
        index > 0
            && characters[index - 1].is_alphanumeric()
            && characters.get(index + 1).is_some_and(|next| next.is_alphanumeric())
    };
    let mut escaped = String::with_capacity(text.len());
    for (index, &character) in characters.iter().enumerate() {
        match character {
            '\n' => escaped.push_str("<br>"),
            '_' if is_in_word(index) => escaped.push('_'),
            '\\' | '|' | '`' | '*' | '_' | '~' | '[' | ']' | '<' | '>' | '&' => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}
