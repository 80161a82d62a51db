//! The rows of `describe_model`: one for each column and group of a stored model.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray, StructArray};
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{DataFusionError, Result};
use datafusion_outliers_kernels::numeric::scalar::Scalar;

use super::save::StoredColumnFit;
use crate::catalog::functions::METHOD;
use crate::format;
use crate::format::{DAMAGED, Storable, v2};

#[derive(Clone, Default)]
struct Row {
    column_name: String,
    method: String,
    options: Option<String>,
    keys: Option<String>,
    is_pooled: bool,
    rows: Option<u64>,
    bounds: Option<[f64; 2]>,
}

pub(crate) fn description_fields() -> Fields {
    use DataType::{Boolean, Float64, Int64, Utf8};
    let fields = [
        ("column_name", Utf8),
        ("method", Utf8),
        ("options", Utf8),
        ("keys", Utf8),
        ("is_pooled", Boolean),
        ("rows", Int64),
        ("lower", Float64),
        ("upper", Float64),
    ];
    fields.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

pub(crate) fn describe(model: &[u8]) -> Result<StructArray> {
    let refusal = |problem: &str| DataFusionError::Execution(format!("describe_model: {problem}"));
    let mut rows = Vec::new();
    for part in format::decode(model).map_err(|problem| refusal(&problem))?.parts {
        rows.extend(rows_of(part).ok_or_else(|| refusal(DAMAGED))?);
    }
    let texts = |of: fn(&Row) -> Option<&String>| Arc::new(rows.iter().map(of).collect::<StringArray>()) as ArrayRef;
    let bounds = |side: usize| Arc::new(rows.iter().map(|row| Some(row.bounds?[side])).collect::<Float64Array>());
    let arrays = vec![
        texts(|row| Some(&row.column_name)),
        texts(|row| Some(&row.method)),
        texts(|row| row.options.as_ref()),
        texts(|row| row.keys.as_ref()),
        Arc::new(rows.iter().map(|row| row.is_pooled).collect::<BooleanArray>()),
        Arc::new(rows.iter().map(|row| i64::try_from(row.rows?).ok()).collect::<Int64Array>()),
        bounds(0),
        bounds(1),
    ];
    Ok(StructArray::try_new(description_fields(), arrays, None)?)
}

fn rows_of(part: v2::Part) -> Option<Vec<Row>> {
    let of_column = |column: &v2::Column| Row {
        column_name: column.name.clone(),
        method: part.method.clone(),
        options: options(&part, column),
        ..Row::default()
    };
    let (common, mut rows): (Vec<Row>, _) = (part.columns.iter().map(of_column).collect(), Vec::new());
    let keys = |group: usize| {
        let key = |key: &v2::Key| format!("{} = {}", key.name, key.values[group].as_deref().unwrap_or("NULL"));
        joined(part.keys.iter().map(key))
    };
    match part.body {
        v2::Body::Detector(_) | v2::Body::Series(_) | v2::Body::Consistency(_) => {
            let groups = 0..part.keys.first().map_or(1, |key| key.values.len());
            for row in common {
                rows.extend(groups.clone().map(|group| Row { keys: keys(group), ..row.clone() }));
            }
        }
        v2::Body::Rule(rules) => {
            for ((row, column), rule) in common.into_iter().zip(&part.columns).zip(rules) {
                let (sides, fit) = StoredColumnFit::from_stored(rule)?;
                let groups = fit.groups.iter().enumerate().map(|(group, rule)| (rule, Some(group)));
                for (rule, group) in groups.chain(fit.pooled.iter().map(|rule| (rule, None))) {
                    let ends = sides.bounds(rule).map(|bounds| [bounds.lower, bounds.upper]);
                    rows.push(Row {
                        keys: group.and_then(keys),
                        is_pooled: group.is_none(),
                        rows: rule.rows,
                        bounds: ends.map(|ends| ends.map(|end| end.to_double(column.decimal_places))),
                        ..row.clone()
                    });
                }
            }
        }
    }
    Some(rows)
}

/// Lists the options that were given for a column, other than its method, as they are written in SQL.
fn options(part: &v2::Part, column: &v2::Column) -> Option<String> {
    let given =
        part.options.iter().filter(|(name, _)| name != METHOD.name).map(|(name, value)| format!("{name} = {value}"));
    let words = [("action", &part.handling.action), ("with", &part.handling.with)];
    let words = words.into_iter().filter_map(|(name, word)| Some(format!("{name} = '{}'", word.as_ref()?)));
    let markers =
        part.handling.missing.iter().filter(|(name, _)| *name == column.name).flat_map(|(_, markers)| markers);
    let markers =
        markers.filter_map(|&marker| Some(Scalar::from_stored(marker)?.to_double(column.decimal_places).to_string()));
    joined(given.chain(words).chain(joined(markers).map(|markers| format!("missing = [{markers}]"))))
}

fn joined(items: impl Iterator<Item = String>) -> Option<String> {
    items.reduce(|all, item| format!("{all}, {item}"))
}
