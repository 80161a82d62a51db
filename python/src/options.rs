//! Turns keyword arguments into the engine's options, which check them.

use arrow::array::{ArrayData, make_array};
use arrow_pyarrow::PyArrowType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use datafusion_outliers::Options;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::{PlanError, to_python};

/// Converts any single value that pyarrow can.
pub(crate) fn scalar(name: &str, value: &Bound<'_, PyAny>) -> PyResult<ScalarValue> {
    let array = value.py().import("pyarrow")?.call_method1("array", ([value],));
    let array = array.map_err(|_| {
        PlanError::new_err(format!("{name} = {value:?} is not a number, a text, a truth value or a time"))
    })?;
    let PyArrowType(data) = array.extract::<PyArrowType<ArrayData>>()?;
    ScalarValue::try_from_array(&make_array(data), 0).map_err(to_python)
}

fn names(option: &str, value: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    let names = value
        .extract::<String>()
        .map(|name| vec![name])
        .or_else(|_| value.try_iter()?.map(|name| name?.extract()).collect());
    names.map_err(|_: PyErr| {
        PlanError::new_err(format!("{option} = {value:?} is not allowed. Give a column's name, or a list of names"))
    })
}

fn markers(value: &Bound<'_, PyAny>) -> PyResult<Vec<ScalarValue>> {
    let all = value
        .try_iter()
        .map_err(|_| PlanError::new_err(format!("missing = {value:?} is not allowed. Give a list, such as [-999]")))?;
    all.map(|marker| scalar("missing", &marker?)).collect()
}

fn entries<'py>(option: &str, value: &Bound<'py, PyAny>) -> PyResult<Vec<(String, Bound<'py, PyAny>)>> {
    let entries = value
        .cast::<PyDict>()
        .map_err(|_| PlanError::new_err(format!("{option} = {value:?} is not allowed. Give a dict")))?;
    entries.iter().map(|(name, value)| Ok((name.str()?.extract()?, value))).collect()
}

/// Converts a dict of options. `None` leaves an option at its default, and `with_` stands for `with`.
pub(crate) fn options_of(given: &Bound<'_, PyAny>) -> PyResult<Options> {
    let mut options = Options::new();
    for (name, value) in entries("a rule", given)?.into_iter().filter(|(_, value)| !value.is_none()) {
        options = match name.trim_end_matches('_') {
            "by" => options.by(names(&name, &value)?),
            "columns" => options.columns(names(&name, &value)?),
            "exclude" => options.exclude(names(&name, &value)?),
            "keep" => options.keep(names(&name, &value)?),
            "time" if let [time] = &names(&name, &value)?[..] => options.time(time),
            "filter" if let [flags] = &names(&name, &value)?[..] => {
                options.filter(datafusion::logical_expr::ident(flags))
            }
            "missing" if value.is_instance_of::<PyDict>() => {
                let add = |options: Options, (column, value): (String, _)| {
                    Ok::<_, PyErr>(options.missing_in(&column, markers(&value)?))
                };
                entries(&name, &value)?.into_iter().try_fold(options, add)?
            }
            "missing" => options.missing(markers(&value)?),
            "rules" => {
                let add = |options: Options, (column, rule): (String, _)| {
                    Ok::<_, PyErr>(options.rule(&column, options_of(&rule)?))
                };
                entries(&name, &value)?.into_iter().try_fold(options, add)?
            }
            // A view holds the bytes once, however many rows repeat them.
            "model" if let Ok(bytes) = value.extract::<&[u8]>() => {
                options.set("model", lit(ScalarValue::BinaryView(Some(bytes.into()))))
            }
            other => options.set(other, lit(scalar(other, &value)?)),
        };
    }
    Ok(options)
}
