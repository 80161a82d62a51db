//! The `by` keys of a stored model, and finding the stored group of a new row.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, UInt32Array, new_null_array};
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::utils::quote_identifier;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;

use crate::common::names::find_name;
use crate::common::types::{cast, plain, plain_type};
use crate::engine::groups::GroupLookup;
use crate::format::{DAMAGED, v2};
use crate::methods::options::listed;

/// Converts each group's key to text for storage, and checks that the text parses back.
pub(crate) fn stored_key(name: &str, values: &ArrayRef) -> Result<v2::Key> {
    let values = plain(values)?;
    let as_text = cast(&values, &DataType::Utf8).ok().map(|texts| v2::Key {
        name: name.into(),
        data_type: values.data_type().to_string(),
        values: texts.as_string::<i32>().iter().map(|text| text.map(String::from)).collect(),
    });
    let reads_back =
        |key: &v2::Key| key_array(key).is_some_and(|read| *read == *values || values.data_type().is_floating());
    as_text.filter(reads_back).ok_or_else(|| {
        exec_datafusion_err!(
            "fit_outliers: a model cannot hold a by key of type {}. Cast it to text or a number",
            values.data_type()
        )
    })
}

fn key_array(key: &v2::Key) -> Option<ArrayRef> {
    match key.data_type.parse().ok()? {
        DataType::Null => Some(new_null_array(&DataType::Null, key.values.len())),
        DataType::Dictionary(..) | DataType::RunEndEncoded(..) => None,
        nested if nested.is_nested() => None,
        data_type => cast(&(Arc::new(StringArray::from(key.values.clone())) as ArrayRef), &data_type).ok(),
    }
}

/// Finds the stored group of each new row.
///
/// A CSV reader infers each file's types from its own values, so the store ID `12` can be a number in one file and text
/// in the next, where it appears with `X9` or `01`. If only one side of a key is text, that text is parsed, and text
/// that does not parse matches nothing.
pub(crate) struct StoredGroups {
    lookup: GroupLookup,
    /// The index of each of the model's keys among those of the call.
    indices: Vec<usize>,
    /// The type that both sides of each key are converted to.
    types: Vec<DataType>,
    parses_text: bool,
}

impl StoredGroups {
    /// Returns `None` for a model without keys. The error explains why the call's keys do not match the model's.
    /// With `by_name`, the call may have more keys than the model, in any order.
    pub(crate) fn new(
        stored: &[v2::Key],
        names: &[String],
        given_types: &[DataType],
        by_name: bool,
    ) -> Result<Option<Self>, String> {
        let find = |key: &v2::Key| {
            find_name(&key.name, names.iter()).ok_or_else(|| {
                format!("the model was fitted by {0}, but is given no such column. Add it, or give by = {0}", key.name)
            })
        };
        let indices: Vec<usize> = match by_name {
            true => stored.iter().map(find).collect::<Result<_, _>>()?,
            false => check_names(stored, names).map(|()| (0..names.len()).collect())?,
        };
        let keys: Vec<ArrayRef> = stored.iter().map(key_array).collect::<Option<_>>().ok_or(DAMAGED)?;
        let pairs =
            || keys.iter().map(|key| key.data_type()).zip(indices.iter().map(|&index| plain_type(&given_types[index])));
        let types: Vec<DataType> = pairs().map(|(own, given)| common_type(own, given)).collect::<Result<_, _>>()?;
        let parses_text = pairs().any(|(own, given)| own.is_string() != given.is_string());
        if keys.is_empty() {
            return Ok(None);
        }
        // Each stored group whose key does not parse gets a tag of its own, so that such groups stay distinct.
        let keys = converted(&keys, &types, parses_text.then_some(|group| group as u32 + 1));
        let lookup = GroupLookup::new(keys.map_err(|error| error.message().to_string())?);
        if lookup.has_equal_keys().map_err(|error| error.message().to_string())? {
            return Err(
                "the by keys' types cannot tell the model's groups apart. Cast them to the types that were fitted"
                    .into(),
            );
        }
        Ok(Some(Self { lookup, indices, types, parses_text }))
    }

    /// Returns each row's group index. A row whose keys the fit never saw gets the index after the last group.
    pub(crate) fn find(&self, keys: &[ArrayRef]) -> Result<Vec<u32>> {
        let keys: Vec<ArrayRef> = self.indices.iter().map(|&index| Arc::clone(&keys[index])).collect();
        self.lookup.groups(&converted(&keys, &self.types, self.parses_text.then_some(|_| u32::MAX))?)
    }
}

/// Casts the keys to `types`. If `tag` is given, it appends a key that is 0 for rows whose text all parsed, and the
/// row's tag otherwise. Without that key, text that does not parse would be mistaken for the NULL group.
fn converted(keys: &[ArrayRef], types: &[DataType], tag: Option<impl Fn(usize) -> u32>) -> Result<Vec<ArrayRef>> {
    let convert = |(key, data_type): (&ArrayRef, &DataType)| match plain_type(key.data_type()).is_string() {
        true => Ok(arrow::compute::cast(key, data_type)?),
        false => cast(key, data_type),
    };
    let mut converted: Vec<ArrayRef> = keys.iter().zip(types).map(convert).collect::<Result<_>>()?;
    if let Some(tag) = tag {
        let mut tags = vec![0; keys[0].len()];
        for (before, after) in keys.iter().zip(&converted) {
            let (before, Some(after)) = (before.logical_nulls(), after.logical_nulls()) else { continue };
            let unparsed = before.map_or_else(|| !after.inner(), |before| before.inner() & &!after.inner());
            unparsed.set_indices().for_each(|row| tags[row] = tag(row));
        }
        converted.push(Arc::new(UInt32Array::from(tags)));
    }
    Ok(converted)
}

fn common_type(own: &DataType, given: &DataType) -> Result<DataType, String> {
    let common = match (own.is_string(), given.is_string()) {
        _ if own.is_null() || given.is_null() => comparison_coercion(own, given),
        (true, false) => Some(type_to_parse(given)),
        (false, true) => Some(type_to_parse(own)),
        _ => comparison_coercion(own, given).filter(|_| own.is_temporal() == given.is_temporal()),
    };
    common.ok_or_else(|| {
        format!("the model's by key is {own}, but is given as {given}. Give the same by as to fit_outliers")
    })
}

/// Returns a type that holds all values of `typed`, and is so precise that parsing does not round other text onto one
/// of them.
fn type_to_parse(typed: &DataType) -> DataType {
    match typed {
        DataType::Date32 | DataType::Date64 => DataType::Timestamp(TimeUnit::Microsecond, None),
        exact if exact.is_integer() || exact.is_decimal() => DataType::Decimal256(76, 30),
        other => other.clone(),
    }
}

/// Checks that each key has the stored name, or is an expression of that column, such as `lower(zone)`. A different
/// column would put nearly every row in an unseen group, or worse, in the wrong one.
fn check_names(stored: &[v2::Key], given: &[String]) -> Result<(), String> {
    let is_same = |(own, given): (&v2::Key, &String)| {
        let (own, given) = (own.name.to_lowercase(), given.to_lowercase());
        given == own || (given.contains('(') && given.split(['(', ')', ',']).any(|argument| argument.trim() == own))
    };
    if stored.len() == given.len() && stored.iter().zip(given).all(is_same) {
        return Ok(());
    }
    let by = |keys: String| if keys.is_empty() { "no by".into() } else { format!("by {keys}") };
    let renaming = match (stored, given) {
        ([own], [_]) => format!(". If it is the same key, rename it in a subquery: AS {}", quote_identifier(&own.name)),
        _ => String::new(),
    };
    Err(format!(
        "the model was fitted with {}, but is given {}. Give the same by as to fit_outliers{renaming}",
        by(listed(stored.iter().map(|key| &key.name), "and")),
        by(listed(given, "and"))
    ))
}
