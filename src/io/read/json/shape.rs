//! Infers the types of JSON records while they are parsed, without building their values.

use std::fmt;

use arrow::datatypes::{DataType, Field, Fields};
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::numbers::HUGE_STAND_IN;

/// The maximum number of keys in an object. More keys than this are data, and a column for each would take quadratic
/// memory.
const MAX_KEYS: usize = 10_000;
const MIXED: &str = "lists, objects and single values are mixed, which no column can hold";

/// The inferred type that holds all the values seen at one JSON path.
#[derive(Clone, Default)]
pub(super) enum Shape {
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

impl Shape {
    /// Widens this shape to hold the values of `other` too. Returns `None` if no type holds both.
    pub(super) fn merge(&mut self, other: &Self) -> Option<()> {
        match (self, other) {
            (_, Self::Null) => {}
            (own @ Self::Null, _) => own.clone_from(other),
            (Self::Single(sorts), Self::Single(more)) => *sorts |= more,
            (Self::List(items), Self::List(more)) => items.merge(more)?,
            (Self::Object(fields), Self::Object(more)) => {
                let mut next = 0;
                more.iter().try_for_each(|(name, shape)| {
                    field_named(fields, name, &mut next).and_then(|index| fields[index].1.merge(shape))
                })?;
            }
            _ => return None,
        }
        Some(())
    }

    pub(super) fn data_type(&self) -> DataType {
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

/// Returns the index of a key, which is added if it is new. Keys mostly come in one order, so the search starts at `next`.
fn field_named(fields: &mut Vec<(String, Shape)>, name: &str, next: &mut usize) -> Option<usize> {
    let index = (*next..fields.len()).chain(0..*next).find(|&index| fields[index].0 == name).unwrap_or(fields.len());
    if index == fields.len() {
        fields.push((name.into(), Shape::Null));
    }
    *next = index + 1;
    (index < MAX_KEYS).then_some(index)
}

/// The shape of some records, and what else was noticed in them.
#[derive(Default)]
pub(super) struct Inference {
    pub shape: Shape,
    pub records: u64,
    pub has_array_of_records: bool,
    pub notes: Notes,
    pub is_within_value: bool,
}

#[derive(Default)]
pub(super) struct Notes {
    /// Whether a number may have been an integer beyond 64 bits, which the parser gives as a double.
    pub may_be_rounded: bool,
    /// Why the values have no common type, if the parsing failed for that reason.
    pub problem: Option<String>,
}

impl Inference {
    /// Adds the records of `text`, which are objects, each on its own or in an array. The text must end with a
    /// line, so that an unfinished string is not taken for its end.
    pub(super) fn add(&mut self, text: &str) -> serde_json::Result<()> {
        let mut parser = serde_json::Deserializer::from_str(text);
        loop {
            // The parser cannot tell cheaply whether it is at the end, so the first bytes of a value are noted.
            self.is_within_value = false;
            match parser.deserialize_any(Records { inference: self, is_in_array: false }) {
                Err(error) if error.is_eof() && !self.is_within_value => {
                    return Ok(());
                }
                outcome => outcome?,
            }
        }
    }
}

/// Visits a record, or an array of them.
struct Records<'a> {
    inference: &'a mut Inference,
    is_in_array: bool,
}

impl<'de> DeserializeSeed<'de> for Records<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Records<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<(), A::Error> {
        self.inference.is_within_value = true;
        let Inference { shape, notes, records, .. } = self.inference;
        Values { shape, notes }.visit_map(object).map(|()| *records += 1)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut records: A) -> Result<(), A::Error> {
        if self.is_in_array {
            return Err(Error::custom("an array of arrays"));
        }
        (self.inference.has_array_of_records, self.inference.is_within_value) = (true, true);
        while records.next_element_seed(Records { inference: self.inference, is_in_array: true })?.is_some() {}
        Ok(())
    }
}

/// Visits a value, and widens `shape` to hold it.
struct Values<'a> {
    shape: &'a mut Shape,
    notes: &'a mut Notes,
}

impl Notes {
    fn fail<T, E: Error>(&mut self, problem: impl Into<String>) -> Result<T, E> {
        Err(E::custom(self.problem.insert(problem.into())))
    }
}

impl Values<'_> {
    fn single<E: Error>(self, sort: u8) -> Result<(), E> {
        match self.shape {
            Shape::Single(sorts) => *sorts |= sort,
            Shape::Null => *self.shape = Shape::Single(sort),
            _ => return self.notes.fail(MIXED),
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Values<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Values<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<(), E> {
        self.single(TRUTH)
    }

    fn visit_i64<E: Error>(self, whole: i64) -> Result<(), E> {
        self.single(if whole < 0 { NEGATIVE } else { WHOLE } | if whole.unsigned_abs() > 1 << 53 { LONG } else { 0 })
    }

    fn visit_u64<E: Error>(self, whole: u64) -> Result<(), E> {
        match i64::try_from(whole) {
            Ok(whole) => self.visit_i64(whole),
            Err(_) => self.single(LONG | UNSIGNED),
        }
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<(), E> {
        self.notes.may_be_rounded |= number.abs() >= i64::MAX as f64;
        self.single(REAL)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.single(if text == HUGE_STAND_IN { LONG | HUGE } else { TEXT })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        if let Shape::Null = self.shape {
            *self.shape = Shape::List(Box::default());
        }
        let Shape::List(shape) = self.shape else { return self.notes.fail(MIXED) };
        while items.next_element_seed(Values { shape, notes: self.notes })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        if let Shape::Null = self.shape {
            *self.shape = Shape::Object(Vec::new());
        }
        let (Shape::Object(fields), mut next) = (self.shape, 0) else { return self.notes.fail(MIXED) };
        while let Some(index) = object.next_key_seed(Key { fields, next: &mut next })? {
            let Some(index) = index else {
                return self.notes.fail(format!("an object has had more than {MAX_KEYS} different keys"));
            };
            let (name, shape) = &mut fields[index];
            object.next_value_seed(Values { shape, notes: self.notes }).inspect_err(|_| {
                self.notes.problem = self.notes.problem.take().map(|problem| format!("under '{name}', {problem}"));
            })?;
        }
        Ok(())
    }
}

/// Visits a key, and gives its index among `fields`.
struct Key<'a> {
    fields: &'a mut Vec<(String, Shape)>,
    next: &'a mut usize,
}

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: Error>(self, name: &str) -> Result<Self::Value, E> {
        Ok(field_named(self.fields, name, self.next))
    }
}
