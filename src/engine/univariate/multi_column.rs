//! Splits a call of a rule into requests for each column, and combines their outputs into the call's result.

use std::sync::Arc;

use arrow::array::{Array, ArrayBuilder, ArrayRef, AsArray, BooleanArray, StringBuilder};
use arrow::compute::{filter, or};
use arrow::datatypes::Float64Type;
use datafusion::common::Result;

use super::accumulator::picked;
use super::request::{ColumnFit, FitOutput, TailAndLimits};
use crate::catalog::functions::Output;
use crate::engine::spec::CallSpec;
use crate::engine::transform::column::{Rows, Transform, score_array};
use crate::engine::transform::reason::ValueFormatter;

/// Returns the requests that make up a call. `stored` gives a column's tail and limits if they come from a stored
/// model.
pub(crate) fn requests(spec: &CallSpec, stored: impl Fn(usize) -> Option<TailAndLimits>) -> Result<Vec<ColumnFit>> {
    let mut tasks = match spec.function.output {
        _ if spec.settings.method.is_some_and(|method| !method.is_rule()) => vec![],
        Output::Flag | Output::Cluster => vec![FitOutput::Flag],
        Output::Score => vec![FitOutput::Score { is_signed: false }],
        Output::SignedScore => vec![FitOutput::Score { is_signed: true }],
        Output::Reason => vec![FitOutput::Flag, FitOutput::Score { is_signed: true }, FitOutput::Bounds],
        Output::Episode => vec![],
        Output::Cap => vec![FitOutput::Cap],
        Output::Null => vec![FitOutput::Null],
        Output::Impute => vec![FitOutput::Impute],
        Output::Bounds => vec![FitOutput::Bounds],
        Output::Statistic => vec![FitOutput::Statistic],
        Output::Model => vec![FitOutput::Learn, FitOutput::Markers],
        Output::Summary => vec![FitOutput::Describe, FitOutput::Judge],
    };
    let is_fitted_now = stored(0).is_none();
    tasks.extend((is_fitted_now && spec.function.spares_markers()).then_some(FitOutput::Markers));
    tasks.extend((is_fitted_now && spec.chooses_columns).then_some(FitOutput::Choose));
    let mut requests = Vec::new();
    for index in 0..spec.columns.len() {
        for &task in &tasks {
            let request = ColumnFit::new(spec, index, task, stored(index))?;
            if matches!(task, FitOutput::Learn | FitOutput::Markers) && !spec.keys.is_empty() {
                requests.push(ColumnFit { is_pooled: true, ..request.clone() });
            }
            requests.push(request);
        }
    }
    Ok(requests)
}

/// A transform that combines a rule's results for a call's columns: any flag, the highest score, or one reason.
pub(crate) struct MultiColumn {
    pub spec: CallSpec,
    /// The transforms of all columns, in the order that `requests` gives.
    pub parts: Vec<Box<dyn Transform>>,
}

impl Transform for MultiColumn {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        let mut results = self.results(rows, 0)?;
        let first = results.remove(0);
        if !matches!(self.spec.function.output, Output::Flag | Output::Reason) {
            return Ok(results.iter().fold(first, largest));
        }
        let flagged = results.iter().try_fold(first.as_boolean().clone(), |any, flags| or(&any, flags.as_boolean()))?;
        if self.spec.function.output == Output::Flag { Ok(Arc::new(flagged)) } else { self.reasons(rows, &flagged) }
    }
}

/// Returns the larger of each row's two scores. The result is NULL only where both are.
fn largest(scores: ArrayRef, others: &ArrayRef) -> ArrayRef {
    let [mut scores, others] = [&scores, others].map(|array| {
        let mut values = array.as_primitive::<Float64Type>().values().to_vec();
        array.nulls().iter().for_each(|nulls| (!nulls.inner()).set_indices().for_each(|row| values[row] = f64::NAN));
        values
    });
    scores.iter_mut().zip(others).for_each(|(score, other)| *score = score.max(other));
    score_array(scores, None)
}

impl MultiColumn {
    /// Applies the transform at index `task` of each column, and returns one result for each column.
    fn results(&self, rows: &Rows, task: usize) -> Result<Vec<ArrayRef>> {
        let parts = self.parts.iter().skip(task).step_by(self.parts.len() / rows.columns.len());
        parts.zip(rows.columns.chunks(1)).map(|(part, columns)| part.apply(&Rows { columns, ..*rows })).collect()
    }

    /// Returns a reason for each flagged row, which names the flagged column with the highest absolute score.
    fn reasons(&self, all: &Rows, flagged: &BooleanArray) -> Result<ArrayRef> {
        let columns: Vec<ArrayRef> = all.columns.iter().map(|all| filter(all, flagged)).collect::<Result<_, _>>()?;
        let groups = all.groups.map(|groups| picked(groups, flagged.values()));
        let rows = Rows { columns: &columns, groups: groups.as_deref(), counts: None, ..*all };
        let (flags, scores, bounds) = (self.results(&rows, 0)?, self.results(&rows, 1)?, self.results(&rows, 2)?);
        let (mut worst, mut shown) = (vec![None::<(f64, usize)>; columns[0].len()], Vec::new());
        for (index, column) in self.spec.columns.iter().enumerate() {
            let (scores, bounds) = (scores[index].as_primitive::<Float64Type>(), bounds[index].as_struct());
            for row in flags[index].as_boolean().values().set_indices() {
                let score = if scores.is_valid(row) { scores.value(row) } else { 0.0 };
                worst[row] = worst[row].filter(|&(highest, _)| highest.abs() >= score.abs()).or(Some((score, index)));
            }
            let show = |array| ValueFormatter::new(column, array);
            shown.push([show(&columns[index])?, show(bounds.column(0))?, show(bounds.column(1))?]);
        }
        let mut reasons = StringBuilder::with_capacity(flagged.len(), 0);
        for (row, (among_all, (score, index))) in
            flagged.values().set_indices().zip(worst.into_iter().flatten()).enumerate()
        {
            let [values, lower, upper] = &mut shown[index];
            // If the value and its fence are equal as doubles, the sign of the score gives the side.
            let (value, fence) = (values.position(row), lower.position(row));
            let is_low = value < fence || (value == fence && score < 0.0);
            reasons.append_nulls(among_all - reasons.len());
            reasons.append_value(values.beyond(row, is_low, if is_low { lower } else { upper })?);
        }
        reasons.append_nulls(flagged.len() - reasons.len());
        Ok(Arc::new(reasons.finish()))
    }
}
