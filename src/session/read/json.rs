//! JSON: an object on each line, or one array of objects.

use std::io::{BufRead, BufReader, Cursor, Read};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::json::ReaderBuilder;
use arrow::json::reader::infer_json_schema_from_iterator;
use datafusion::common::Result;
use serde_json::{Deserializer, Value};

use super::Reader;
use super::listing::Listed;
use super::parsed::Parsed;
use super::text::{Text, first_fault};

const ROWS_A_BATCH: usize = 8192;

pub fn open(reader: &Reader) -> Result<Parsed> {
    Parsed::of_batches(reader, |file| batches(reader, file))
}

/// Reads the file twice, since its types must hold for all of it.
fn batches<'a>(
    reader: &'a Reader,
    file: &Listed,
) -> Result<(SchemaRef, impl Iterator<Item = Result<RecordBatch>> + use<'a>)> {
    let mut first_inexact = None;
    let checked = objects(Text::open(reader, file)?).inspect(|object| {
        first_inexact = first_inexact.take().or_else(|| object.as_ref().ok().and_then(beyond_integers));
    });
    let schema = Arc::new(infer_json_schema_from_iterator(checked)?);
    if let Some(number) = first_inexact {
        return Err(ArrowError::JsonError(format!(
            "{number} is too large for an integer, and would lose digits. Put it in quotes"
        ))
        .into());
    }
    // Numbers in a column that has text elsewhere become text.
    let mut decoder = ReaderBuilder::new(Arc::clone(&schema)).with_coerce_primitive(true).build_decoder()?;
    let mut objects = objects(Text::open(reader, file)?);
    let mut next = move || {
        decoder.serialize(&objects.by_ref().take(ROWS_A_BATCH).collect::<Result<Vec<_>, _>>()?)?;
        Ok(decoder.flush()?)
    };
    Ok((schema, std::iter::from_fn(move || next().transpose())))
}

fn beyond_integers(value: &Value) -> Option<u64> {
    match value {
        Value::Number(number) => number.as_u64().filter(|_| !number.is_i64()),
        Value::Array(items) => items.iter().find_map(beyond_integers),
        Value::Object(fields) => fields.values().find_map(beyond_integers),
        _ => None,
    }
}

fn objects(text: Text<'_>) -> impl Iterator<Item = Result<Value, ArrowError>> {
    let values = Deserializer::from_reader(BufReader::new(Checked {
        lines: BufReader::new(text.bytes),
        line: Cursor::default(),
        number: 0,
        decoded_from: text.decoded_from,
    }));
    values.into_iter::<Value>().flat_map(|value| match value {
        Ok(Value::Array(items)) => items.into_iter().map(Ok).collect(),
        other => vec![other.map_err(|error| ArrowError::JsonError(error.to_string()))],
    })
}

/// Passes text on line by line, as far as it is text.
struct Checked<R> {
    lines: R,
    line: Cursor<Vec<u8>>,
    number: u64,
    decoded_from: Option<&'static encoding_rs::Encoding>,
}

impl<R: BufRead> Read for Checked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if self.line.fill_buf()?.is_empty() {
            self.line.get_mut().clear();
            self.line.set_position(0);
            self.lines.read_until(b'\n', self.line.get_mut())?;
            self.number += 1;
            if let Some((_, fault)) = first_fault(self.line.get_ref(), self.decoded_from) {
                return Err(std::io::Error::other(format!(
                    "line {} {}",
                    self.number,
                    fault.replace("read_csv", "read_json")
                )));
            }
        }
        self.line.read(buffer)
    }
}
