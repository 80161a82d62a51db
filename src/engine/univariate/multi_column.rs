//! Splits a call of a rule into requests for each column, and combines their outputs into the call's result.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::{filter, or};
use arrow::datatypes::Float64Type;
use datafusion::common::Result;

use super::accumulator::picked;
use super::cells::{Judged, VERDICT_COLUMNS};
use super::request::{ColumnFit, FitOutput, TailAndLimits};
use crate::catalog::functions::Output;
use crate::engine::spec::CallSpec;
use crate::engine::transform::cells::{Cell, cell_lists};
use crate::engine::transform::column::{Inliers, Rows, Transform, score_array};
use crate::methods::options::MODEL;

/// Returns the requests that make up a call. `stored` gives a column's tail and limits if they come from a stored
/// model.
pub(crate) fn requests(spec: &CallSpec, stored: impl Fn(usize) -> Option<TailAndLimits>) -> Result<Vec<ColumnFit>> {
    let mut tasks = match spec.function.output {
        Output::Summary if spec.is_series() => vec![FitOutput::Describe],
        _ if spec.settings.method.is_some_and(|method| !method.is_rule()) => vec![],
        Output::Flag | Output::Cluster => vec![FitOutput::Flag],
        Output::Score => vec![FitOutput::Score { is_signed: false }],
        Output::SignedScore => vec![FitOutput::Score { is_signed: true }],
        Output::Reason | Output::Cells | Output::Verdict => {
            vec![FitOutput::Flag, FitOutput::Score { is_signed: true }, FitOutput::Bounds]
        }
        Output::Episode | Output::Cleaned | Output::Band | Output::Events | Output::Marks => vec![],
        Output::Cap => vec![FitOutput::Cap],
        Output::Null => vec![FitOutput::Null],
        Output::Impute => vec![FitOutput::Impute],
        Output::Bounds => vec![FitOutput::Bounds],
        Output::Statistic => vec![FitOutput::Statistic],
        Output::Model => vec![FitOutput::Learn, FitOutput::Markers],
        Output::Summary => vec![FitOutput::Describe, FitOutput::Judge],
    };
    let is_fitted_now = stored(0).is_none() && spec.settings.given(&MODEL).is_none();
    let finds_markers = spec.function.spares_markers() || (spec.is_series() && spec.function.output == Output::Model);
    tasks.extend((is_fitted_now && finds_markers).then_some(FitOutput::Markers));
    tasks.extend((is_fitted_now && spec.chooses_columns).then_some(FitOutput::Choose));
    let mut requests = Vec::new();
    for index in 0..spec.columns.len() {
        let tasks = match (spec.table.has_verdicts, index % VERDICT_COLUMNS) {
            _ if index + spec.table.marks >= spec.columns.len() => &[FitOutput::Tally],
            (false, _) => &tasks[..],
            (true, 0) => &[FitOutput::Describe],
            (true, _) => &[FitOutput::Tally],
        };
        for &task in tasks {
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
    fn inliers(&self) -> Option<Vec<Inliers>> {
        (self.spec.function.output == Output::Flag).then_some(())?;
        let of_column = |(column, part): (usize, &dyn Transform)| Some(Inliers { column, ..part.inliers()?.pop()? });
        self.parts.iter().map(Box::as_ref).enumerate().map(of_column).collect()
    }

    fn cells(&self, rows: &Rows) -> Result<Vec<Cell<'_>>> {
        let flagged = self.flagged(rows)?;
        self.judged_where(rows, &flagged)?.cells(&flagged)
    }

    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        let output = self.spec.function.output;
        if !matches!(output, Output::Flag | Output::Reason | Output::Cells | Output::Verdict) {
            let mut results = self.results(rows, 0)?;
            let first = results.remove(0);
            return Ok(results.iter().fold(first, largest));
        }
        let flagged = self.flagged(rows)?;
        match output {
            Output::Flag => Ok(Arc::new(flagged)),
            Output::Verdict => self.judged(&Rows { counts: None, ..*rows })?.verdicts(),
            Output::Cells => cell_lists(flagged.len(), self.judged_where(rows, &flagged)?.cells(&flagged)?),
            _ => self.judged_where(rows, &flagged)?.reasons(&flagged),
        }
    }
}

/// Returns the larger of each row's two scores. The result is NULL only where both are.
pub(crate) fn largest(scores: ArrayRef, others: &ArrayRef) -> ArrayRef {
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
        let apply = |(index, (part, columns)): (usize, (&dyn Transform, _))| {
            let groups = rows.groups_by_column.map_or(rows.groups, |groups| groups[index].as_deref());
            part.apply(&Rows { columns, groups, ..*rows })
        };
        parts.map(Box::as_ref).zip(rows.columns.chunks(1)).enumerate().map(apply).collect()
    }

    fn flagged(&self, rows: &Rows) -> Result<BooleanArray> {
        let results = self.results(rows, 0)?;
        Ok(results[1..].iter().try_fold(results[0].as_boolean().clone(), |any, flags| or(&any, flags.as_boolean()))?)
    }

    fn judged(&self, rows: &Rows) -> Result<Judged<'_>> {
        let (flags, scores, bounds) = (self.results(rows, 0)?, self.results(rows, 1)?, self.results(rows, 2)?);
        Ok(Judged { columns: &self.spec.columns, values: rows.columns.to_vec(), flags, scores, bounds })
    }

    /// Judges only the `flagged` rows, which are usually few.
    fn judged_where(&self, all: &Rows, flagged: &BooleanArray) -> Result<Judged<'_>> {
        let columns: Vec<ArrayRef> = all.columns.iter().map(|all| filter(all, flagged)).collect::<Result<_, _>>()?;
        let pick = |groups: Option<&[u32]>| groups.map(|groups| picked(groups, flagged.values()));
        let groups = pick(all.groups);
        let by_column: Option<Vec<_>> =
            all.groups_by_column.map(|columns| columns.iter().map(|groups| pick(groups.as_deref())).collect());
        let (groups, groups_by_column) = (groups.as_deref(), by_column.as_deref());
        self.judged(&Rows { columns: &columns, groups, groups_by_column, counts: None, ..*all })
    }
}
