//! The columns of a table whose files may each have their own.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;

use super::listing::FileEntry;
use super::reader::Reader;
use crate::common::types::{cast, plain, plain_type};
use crate::io::metadata::differ_in_meaning;

/// Makes names unique: `v, v` become `v, v_2`, and an empty third name becomes `unnamed_3`.
pub(crate) fn deduplicate_names(names: &[&str]) -> Vec<String> {
    let (given, mut used): (HashSet<&str>, _) = (names.iter().copied().collect(), HashSet::new());
    let mut last_numbers = HashMap::new();
    let unique = |(index, &name): (usize, &&str)| {
        let stem = if name.is_empty() { format!("unnamed_{}", index + 1) } else { name.into() };
        let (mut candidate, number) = (stem.clone(), last_numbers.entry(stem.clone()).or_insert(1));
        while (candidate != name && given.contains(candidate.as_str())) || !used.insert(candidate.clone()) {
            *number += 1;
            candidate = format!("{stem}_{number}");
        }
        candidate
    };
    names.iter().enumerate().map(unique).collect()
}

/// Returns all names in order of first appearance, and for each file the table index of each of its columns.
pub(crate) fn matched_by_name(reader: &Reader, names: &[Vec<String>]) -> (Vec<String>, Vec<Vec<usize>>) {
    let (mut all, mut places) = (Vec::new(), HashMap::new());
    let mut index = |name: &String| {
        *places.entry(name.clone()).or_insert_with(|| {
            all.push(name.clone());
            all.len() - 1
        })
    };
    let of_files: Vec<Vec<usize>> = names.iter().map(|names| names.iter().map(&mut index).collect()).collect();
    if let Some((file, names)) = reader.files.iter().zip(names).find(|(_, names)| (1..all.len()).contains(&names.len()))
        && let Some(absent) = all.iter().find(|name| !names.contains(name))
    {
        reader.tell(file, format_args!("it has no column {absent}, which is NULL in its rows"));
    }
    (all, of_files)
}

/// Matches the columns of typed files by name. Each column gets a type that holds the values of all files.
///
/// `read` takes a file index and a column index. It is called only where the common type might round the values.
pub(crate) fn merged<A: Iterator<Item = Result<ArrayRef>>>(
    reader: &Reader,
    schemas: &[SchemaRef],
    read: impl Fn(usize, usize) -> Result<A>,
) -> Result<(Schema, Vec<Vec<usize>>)> {
    let schemas: Vec<&Fields> = schemas.iter().map(|schema| schema.fields()).collect();
    let names: Vec<Vec<String>> = schemas
        .iter()
        .map(|fields| deduplicate_names(&fields.iter().map(|field| field.name().as_str()).collect::<Vec<_>>()))
        .collect();
    let (names, places) = matched_by_name(reader, &names);
    let mut all: Vec<Option<(Field, &FileEntry)>> = vec![None; names.len()];
    let may_lack_columns = schemas.iter().any(|fields| fields.len() < names.len());
    for ((file, fields), places) in reader.files.iter().zip(&schemas).zip(&places) {
        for (field, &index) in fields.iter().zip(places) {
            let (known, first) =
                all[index].get_or_insert_with(|| (field.as_ref().clone().with_name(&names[index]), file));
            let Some(common) = common_type(known.data_type(), field.data_type()) else {
                return exec_err!(
                    "the column {} is {} in {}, but {} in {}. Read them apart, and cast one",
                    known.name(),
                    known.data_type(),
                    first.name.display(),
                    field.data_type(),
                    file.name.display()
                );
            };
            if differ_in_meaning(known, field) {
                let (name, first, file) = (known.name(), first.name.display(), file.name.display());
                return exec_err!(
                    "{first} and {file} have different units or coordinate systems in {name}. Read them apart"
                );
            }
            known.metadata_mut().retain(|key, value| field.metadata().get(key) == Some(value));
            known.set_data_type(common);
            known.set_nullable(known.is_nullable() || field.is_nullable() || may_lack_columns);
        }
    }
    let schema = Schema::new(all.into_iter().flatten().map(|(field, _)| field).collect::<Fields>());
    for (number, (fields, places)) in schemas.iter().zip(&places).enumerate() {
        for (column, (own, common)) in fields.iter().zip(places.iter().map(|&index| schema.field(index))).enumerate() {
            if may_round(own.data_type(), common.data_type()) {
                let check = |mut arrays: A| arrays.try_for_each(|array| check_exact(&array?, common));
                reader.with_context(&reader.files[number], read(number, column).and_then(check))?;
            }
        }
    }
    Ok((schema, places))
}

/// Whether integers or decimals that can have more than 15 digits become doubles.
fn may_round(own: &DataType, common: &DataType) -> bool {
    match (plain_type(own), common) {
        (DataType::List(own), DataType::List(common)) => may_round(own.data_type(), common.data_type()),
        (DataType::Struct(own), DataType::Struct(common)) => own.iter().any(|own| {
            common.find(own.name()).is_some_and(|(_, common)| may_round(own.data_type(), common.data_type()))
        }),
        (own, DataType::Float64) => own.is_numeric() && !own.is_floating() && own.primitive_width() >= Some(8),
        _ => false,
    }
}

/// Returns whether doubles hold all the numbers that `may_round` finds. A decimal must read back with the same digits.
fn is_exact(array: &ArrayRef, common: &DataType) -> Result<bool> {
    let array = plain(array)?;
    Ok(match common {
        _ if !may_round(array.data_type(), common) => true,
        DataType::List(item) => is_exact(array.as_list::<i32>().values(), item.data_type())?,
        DataType::Struct(fields) => fields.iter().try_fold(true, |all, field| {
            let own = array.as_struct().column_by_name(field.name());
            own.map_or(Ok(true), |own| is_exact(own, field.data_type())).map(|is_exact| all && is_exact)
        })?,
        _ if array.data_type().is_integer() => {
            cast(&cast(&array, common)?, array.data_type()).is_ok_and(|back| *back == *array)
        }
        _ => cast(&array, &DataType::Utf8)?.as_string::<i32>().iter().flatten().all(|text| {
            text.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count() <= f64::DIGITS as usize
        }),
    })
}

fn check_exact(array: &ArrayRef, common: &Field) -> Result<()> {
    if is_exact(array, common.data_type())? {
        return Ok(());
    }
    exec_err!(
        "its column {} has numbers with more digits than the doubles of the other files can hold. Read them apart, \
         and cast one",
        common.name()
    )
}

fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    let both = |holds: fn(&DataType) -> bool| holds(a) && holds(b);
    match (a, b) {
        (same, other) | (other, same) if same == other => Some(same.clone()),
        (DataType::Null, other) | (other, DataType::Null) => Some(other.clone()),
        (DataType::Dictionary(_, values), other) | (other, DataType::Dictionary(_, values)) => {
            common_type(values, other)
        }
        // DataFusion would take the coarser unit, and 32-bit floats for integers.
        (DataType::Timestamp(a, zone), DataType::Timestamp(b, other)) => {
            (zone.is_some() == other.is_some()).then(|| DataType::Timestamp(*a.max(b), zone.clone()))
        }
        (DataType::List(a), DataType::List(b)) => {
            Some(DataType::new_list(common_type(a.data_type(), b.data_type())?, true))
        }
        (DataType::Struct(a), DataType::Struct(b)) => {
            let common = |field: &FieldRef| {
                let other = b.find(field.name()).map_or(&DataType::Null, |(_, other)| other.data_type());
                Some(Field::new(field.name(), common_type(field.data_type(), other)?, true))
            };
            let all = a.iter().chain(b.iter().filter(|field| a.find(field.name()).is_none()));
            all.map(common).collect::<Option<Fields>>().map(DataType::Struct)
        }
        _ if both(DataType::is_numeric) && (a.is_floating() || b.is_floating()) => Some(DataType::Float64),
        _ if both(DataType::is_numeric) || both(DataType::is_string) => comparison_coercion(a, b),
        _ => None,
    }
}

/// Returns the columns that are constant within each file, and each file's values. They are the keys of folders such as
/// `year=2024` that are not columns of the files, followed by the file's name if it was requested.
pub(crate) fn file_columns(reader: &Reader, schema: &Schema) -> Result<(Fields, Vec<Vec<ScalarValue>>)> {
    let files = &reader.files;
    let (mut fields, mut values) = (Vec::<Field>::new(), vec![Vec::new(); files.len()]);
    for (key, _) in files.iter().flat_map(|file| &file.keys) {
        if fields.iter().any(|field| field.name() == key) || schema.index_of(key).is_ok() {
            continue;
        }
        let texts = files.iter().map(|file| file.keys.iter().rfind(|(name, _)| name == key)?.1.as_deref());
        let column = typed_keys(&texts.collect::<Vec<_>>());
        fields.push(Field::new(key, column.data_type().clone(), true));
        for (row, values) in values.iter_mut().enumerate() {
            values.push(ScalarValue::try_from_array(&column, row)?);
        }
    }
    if reader.options.filename {
        if schema.index_of("filename").is_ok() || fields.iter().any(|field| field.name() == "filename") {
            return exec_err!(
                "{} has a column filename already, so filename = true cannot add one",
                files[0].name.display()
            );
        }
        fields.push(Field::new("filename", DataType::Utf8, true));
        values.iter_mut().zip(files).for_each(|(values, file)| values.push(file.name.display().to_string().into()));
    }
    Ok((fields.into(), values))
}

/// Converts the values of a partition key to integers, dates, Booleans or doubles, if those print as the same text.
fn typed_keys(keys: &[Option<&str>]) -> ArrayRef {
    let text: ArrayRef = Arc::new(StringArray::from(keys.to_vec()));
    let typed =
        [DataType::Int64, DataType::Date32, DataType::Boolean, DataType::Float64].into_iter().find_map(|wanted| {
            let typed = cast(&text, &wanted).ok()?;
            (cast(&typed, &DataType::Utf8).ok()? == Arc::clone(&text)).then_some(typed)
        });
    typed.unwrap_or(text)
}
