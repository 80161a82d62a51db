//! A rule's result for a call, put together from its outputs for each column.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, StringArray};
use arrow::compute::or;
use arrow::datatypes::Float64Type;
use datafusion::common::Result;

use super::apply::{Apply, Rows};
use super::reason::{Wording, cell};
use super::request::{Request, Sides, Task};
use super::spec::Spec;
use crate::methods::functions::Output;

/// The requests that make up a call, each with its column's place. `stored` gives a model's sides.
pub fn requests(spec: &Spec, stored: impl Fn(usize) -> Option<Sides>) -> Result<Vec<(usize, Request)>> {
    let mut tasks = match spec.function.output {
        _ if spec.settings.method.is_some_and(|method| !method.is_rule()) => vec![],
        Output::Flag | Output::Cluster => vec![Task::Flag],
        Output::Score => vec![Task::Score { is_signed: false }],
        Output::SignedScore => vec![Task::Score { is_signed: true }],
        Output::Reason => vec![Task::Flag, Task::Score { is_signed: true }, Task::Bounds],
        Output::Cap => vec![Task::Cap],
        Output::Null => vec![Task::Null],
        Output::Impute => vec![Task::Impute],
        Output::Bounds => vec![Task::Bounds],
        Output::Statistic => vec![Task::Statistic],
        Output::Model => vec![Task::Learn],
        Output::Summary => vec![Task::Describe, Task::Judge],
    };
    tasks.extend((spec.chooses_columns && stored(0).is_none()).then_some(Task::Choose));
    let of_column = spec.columns.iter().enumerate().flat_map(|column| tasks.iter().map(move |&task| (column, task)));
    of_column.map(|((place, column), task)| Ok((place, Request::new(spec, column, task, stored(place))?))).collect()
}

pub struct Combined {
    pub spec: Spec,
    /// In the order of `requests`.
    pub parts: Vec<Box<dyn Apply>>,
}

impl Apply for Combined {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        let parts_a_column = self.parts.len() / rows.columns.len();
        let of_part = |(place, part): (usize, &dyn Apply)| {
            part.apply(&Rows { columns: std::slice::from_ref(&rows.columns[place / parts_a_column]), ..*rows })
        };
        let results: Vec<ArrayRef> =
            self.parts.iter().map(Box::as_ref).enumerate().map(of_part).collect::<Result<_>>()?;
        let mut others = results[1..].iter();
        match self.spec.function.output {
            Output::Reason => self.reasons(rows, &results),
            Output::Flag => Ok(Arc::new(
                others.try_fold(results[0].as_boolean().clone(), |any, flags| or(&any, flags.as_boolean()))?,
            )),
            _ => Ok(others.fold(Arc::clone(&results[0]), |largest, scores| {
                let pairs = largest.as_primitive::<Float64Type>().iter().zip(scores.as_primitive::<Float64Type>());
                Arc::new(pairs.map(|(a, b)| a.into_iter().chain(b).reduce(f64::max)).collect::<Float64Array>())
            })),
        }
    }
}

impl Combined {
    /// Names the flagged column with the highest score.
    fn reasons(&self, rows: &Rows, results: &[ArrayRef]) -> Result<ArrayRef> {
        let mut worst: Vec<Option<(f64, usize)>> = vec![None; rows.columns[0].len()];
        let results = results.as_chunks::<3>().0;
        for (place, [flags, scores, _]) in results.iter().enumerate() {
            let scores = scores.as_primitive::<Float64Type>();
            for row in flags.as_boolean().values().set_indices() {
                let score = if scores.is_valid(row) { scores.value(row) } else { 0.0 };
                worst[row] = worst[row].filter(|&(highest, _)| highest.abs() >= score.abs()).or(Some((score, place)));
            }
        }
        let reason = |row: usize, (score, place): (f64, usize)| {
            let (column, bounds) = (&self.spec.columns[place], results[place][2].as_struct());
            let value = cell(column, &rows.columns[place], row)?;
            let (lower, upper) = (cell(column, bounds.column(0), row)?, cell(column, bounds.column(1), row)?);
            // Where doubles cannot tell the value from its fence, the score has the side.
            let is_low = value.position < lower.position || (value.position == lower.position && score < 0.0);
            Ok(Wording { column, value }.beyond(is_low, if is_low { lower } else { upper }))
        };
        let reasons =
            worst.into_iter().enumerate().map(|(row, worst)| worst.map(|worst| reason(row, worst)).transpose());
        Ok(Arc::new(reasons.collect::<Result<StringArray>>()?))
    }
}
