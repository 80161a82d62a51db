//! JSON: an object on each line, or one array of objects.

use std::io::{BufRead, BufReader, Cursor, Read};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use arrow::json::ReaderBuilder;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use serde_json::{Deserializer, Value};

use super::cached_table::CachedTable;
use super::listing::FileEntry;
use super::reader::Reader;
use super::text::{Text, first_fault};

const ROWS_PER_BATCH: usize = 8192;
/// The maximum number of keys in an object. More keys than this are data, and a column for each would take quadratic
/// memory.
const MAX_KEYS: usize = 10_000;

pub(crate) fn open(reader: &Reader) -> Result<CachedTable> {
    CachedTable::of_batches(reader, |_, file| batches(reader, file))
}

/// Reads the file twice, since its types must hold for all of it.
fn batches<'a>(
    reader: &'a Reader,
    file: &FileEntry,
) -> Result<(SchemaRef, impl Iterator<Item = Result<RecordBatch>> + use<'a>)> {
    let (mut shape, mut count) = (Shape::Object(Vec::new()), 0);
    for object in objects(Text::open(reader, file)?, stand_in) {
        count += 1;
        let object = object?;
        if !object.is_object() {
            return exec_err!("record {count} is no object, but each row needs one");
        }
        shape.add(&object).map_err(|problem| exec_datafusion_err!("in record {count}, {problem}"))?;
    }
    let DataType::Struct(fields) = shape.data_type() else { return exec_err!("it has no objects") };
    let is_indexed =
        |field: &Arc<Field>| matches!(field.data_type(), DataType::Struct(rows) if rows.find("0").is_some());
    if fields.is_empty() || (count == 1 && fields.iter().all(is_indexed)) {
        return exec_err!("it has no object for each row. From pandas, write it with orient = 'records'");
    }
    let schema = Arc::new(Schema::new(fields));
    // Numbers in a column that has text elsewhere become text.
    let mut decoder = ReaderBuilder::new(Arc::clone(&schema))
        .with_batch_size(ROWS_PER_BATCH)
        .with_coerce_primitive(true)
        .build_decoder()?;
    let mut objects = objects(Text::open(reader, file)?, |number| format!("\"{number}\""));
    let mut next = move || {
        // Objects are passed as text, since the decoder loses the largest integers when it is given values.
        for object in objects.by_ref().take(ROWS_PER_BATCH) {
            decoder.decode(object?.to_string().as_bytes())?;
        }
        Ok(decoder.flush()?)
    };
    Ok((schema, std::iter::from_fn(move || next().transpose())))
}

/// The inferred type that holds all the values seen at one JSON path.
#[derive(Default)]
enum Shape {
    #[default]
    Null,
    /// A bit set of the kinds of scalar that were seen.
    Single(u8),
    List(Box<Self>),
    Object(Vec<(String, Self)>),
}

const TRUTH: u8 = 1;
const NEGATIVE: u8 = 2;
const WHOLE: u8 = 4;
/// Integers that doubles would round. `UNSIGNED` marks those that need all 64 bits.
const LONG: u8 = 8;
const UNSIGNED: u8 = 16;
const REAL: u8 = 32;
const TEXT: u8 = 64;
/// Whole numbers of more than 64 bits and up to 38 digits.
const HUGE: u8 = 128;
const HUGE_STAND_IN: &str = "\0a huge integer";

type Replace = fn(&str) -> String;

impl Shape {
    fn add(&mut self, value: &Value) -> Result<(), String> {
        if matches!(self, Self::Null) {
            *self = match value {
                Value::Null => Self::Null,
                Value::Array(_) => Self::List(Box::default()),
                Value::Object(_) => Self::Object(Vec::new()),
                _ => Self::Single(0),
            };
        }
        match (self, value) {
            (_, Value::Null) => {}
            (Self::Single(sorts), Value::Bool(_)) => *sorts |= TRUTH,
            (Self::Single(sorts), Value::String(text)) => {
                *sorts |= if text == HUGE_STAND_IN { LONG | HUGE } else { TEXT }
            }
            (Self::Single(sorts), Value::Number(number)) => {
                *sorts |= match number.as_i64() {
                    Some(whole) => {
                        (if whole < 0 { NEGATIVE } else { WHOLE })
                            | if whole.unsigned_abs() > 1 << 53 { LONG } else { 0 }
                    }
                    None if number.is_u64() => LONG | UNSIGNED,
                    None => REAL,
                }
            }
            (Self::List(shape), Value::Array(items)) => items.iter().try_for_each(|item| shape.add(item))?,
            (Self::Object(shapes), Value::Object(fields)) => {
                let mut next = 0;
                for (name, field) in fields {
                    // Keys mostly come in the same order.
                    let known = (next..shapes.len()).chain(0..next).find(|&index| shapes[index].0 == *name);
                    if known.is_none() {
                        shapes.push((name.clone(), Self::Null));
                    }
                    if shapes.len() > MAX_KEYS {
                        return Err(format!("an object has had more than {MAX_KEYS} different keys"));
                    }
                    next = known.unwrap_or(shapes.len() - 1) + 1;
                    shapes[next - 1].1.add(field).map_err(|problem| format!("under '{name}', {problem}"))?;
                }
            }
            _ => return Err("lists, objects and single values are mixed, which no column can hold".into()),
        }
        Ok(())
    }

    fn data_type(&self) -> DataType {
        let has = |sorts: u8, both: u8| sorts & both == both;
        match self {
            Self::Null => DataType::Null,
            &Self::Single(TRUTH) => DataType::Boolean,
            &Self::Single(sorts) if sorts & (TEXT | TRUTH) != 0 || has(sorts, LONG | REAL) => DataType::Utf8,
            &Self::Single(sorts) if has(sorts, HUGE) || has(sorts, UNSIGNED | NEGATIVE) => DataType::Decimal128(38, 0),
            &Self::Single(sorts) if has(sorts, REAL) => DataType::Float64,
            &Self::Single(sorts) if has(sorts, UNSIGNED) => DataType::UInt64,
            Self::Single(_) => DataType::Int64,
            Self::List(items) => DataType::new_list(items.data_type(), true),
            Self::Object(fields) => DataType::Struct(
                fields.iter().map(|(name, shape)| Field::new(name, shape.data_type(), true)).collect::<Fields>(),
            ),
        }
    }
}

/// Returns what the inference pass sees in place of a number that the JSON parser would refuse or round.
fn stand_in(number: &str) -> String {
    match number.trim_start_matches('-') {
        "NaN" | "Infinity" => "0.5".into(),
        digits if digits.len() <= 38 => Value::from(HUGE_STAND_IN).to_string(),
        _ => "\"\"".into(),
    }
}

/// Replaces Python's `NaN` and `Infinity`, and integers beyond 64 bits, outside of strings. Returns `None` if there are
/// none.
fn with_numbers_replaced(line: &[u8], replace: Replace) -> Option<Vec<u8>> {
    let (mut replaced, mut copied, mut next) = (Vec::new(), 0, 0);
    while next < line.len() {
        let length =
            line[next..].iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
        let word = &line[next..next + length];
        let is_huge = |text: &str| {
            text.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit())
                && text.parse::<i64>().is_err()
                && text.parse::<u64>().is_err()
        };
        if matches!(word, b"NaN" | b"Infinity" | b"-Infinity")
            || (length >= 20 && str::from_utf8(word).is_ok_and(is_huge))
        {
            replaced.extend([&line[copied..next], replace(&String::from_utf8_lossy(word)).as_bytes()].concat());
            copied = next + length;
        } else if line[next] == b'"' {
            next += 1;
            while let Some(&byte) = line.get(next).filter(|&&byte| byte != b'"') {
                next += if byte == b'\\' { 2 } else { 1 };
            }
        }
        next += length.max(1);
    }
    (copied > 0).then(|| [&replaced, &line[copied..]].concat())
}

fn objects(text: Text<'_>, replace: Replace) -> impl Iterator<Item = Result<Value>> {
    let checked = Checked {
        lines: BufReader::new(text.bytes),
        line: Cursor::default(),
        number: 0,
        decoded_from: text.decoded_from,
        replace,
    };
    Deserializer::from_reader(BufReader::new(checked)).into_iter::<Value>().flat_map(|value| match value {
        Ok(Value::Array(items)) => items.into_iter().map(Ok).collect(),
        other => vec![other.map_err(|error| exec_datafusion_err!("it is not valid JSON: {error}"))],
    })
}

/// A reader that passes text on line by line, and fails at the first invalid bytes.
struct Checked<R> {
    lines: R,
    line: Cursor<Vec<u8>>,
    number: u64,
    decoded_from: Option<&'static encoding_rs::Encoding>,
    replace: Replace,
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
            if let Some(line) = with_numbers_replaced(self.line.get_ref(), self.replace) {
                *self.line.get_mut() = line;
            }
        }
        self.line.read(buffer)
    }
}
