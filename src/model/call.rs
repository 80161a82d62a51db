//! One call of a job, and how its fitted parts come together.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray, BooleanArray, new_null_array};
use arrow::datatypes::DataType;
use datafusion::common::Result;

use super::apply::{Apply, PerGroup, Rows};
use super::detect::Detection;
use super::groups::Groups;
use super::request::Request;
use super::rules::Combined;
use super::spec::Spec;
use super::stored::{LearnedColumn, model_bytes, refuse_if_empty};
use super::summary::{Summary, Surveyed};
use super::table::Finished;
use crate::format::v2;
use crate::methods::functions::{Function, Output};
use crate::notices::{CallCounts, Finding};

/// A request, with the place of its column in the call and that of its pile in the job.
#[derive(Debug)]
pub struct Part {
    pub column: usize,
    pub pile: usize,
    /// Among the pile's requests.
    pub slot: usize,
    pub request: Request,
}

/// A call after the fit of its parts.
pub struct Assembly<'a> {
    spec: &'a Spec,
    /// For each column, why it is no measurement.
    ruled_out: Vec<Option<String>>,
    parts: Vec<(&'a Part, Finished)>,
}

impl<'a> Assembly<'a> {
    pub fn new(spec: &'a Spec, finished: impl Iterator<Item = (&'a Part, Finished)>) -> Self {
        let mut assembly = Self { spec, ruled_out: vec![None; spec.columns.len()], parts: Vec::new() };
        for (part, finished) in finished {
            match finished {
                Finished::RuledOut(reason) => assembly.ruled_out[part.column] = reason,
                other => assembly.parts.push((part, other)),
            }
        }
        assembly
    }

    /// The places of the columns that are used.
    pub fn chosen(&self) -> Vec<usize> {
        (0..self.ruled_out.len()).filter(|&column| self.ruled_out[column].is_none()).collect()
    }

    /// With `allows_empty_model`, a model that has learned nothing is no error.
    pub fn applier(
        self,
        detection: Option<Detection>,
        groups: Option<&Groups>,
        allows_empty_model: bool,
    ) -> Result<Box<dyn Apply>> {
        let (spec, chosen) = (self.spec, self.chosen());
        let mut learned: Vec<LearnedColumn> = spec.columns.iter().map(|_| LearnedColumn::default()).collect();
        let (mut appliers, mut sides, mut surveys) = (Vec::new(), Vec::new(), Vec::new());
        for (Part { column, request, .. }, finished) in self.parts {
            let own = &mut learned[*column];
            match finished {
                Finished::Applier(applier) if self.ruled_out[*column].is_none() => {
                    appliers.push((*column, request.sides.limits, applier))
                }
                Finished::Learned(mut pooled) if request.is_pooled => own.pooled = pooled.pop(),
                Finished::Learned(groups) => {
                    own.groups = groups;
                    sides.push(request.sides);
                }
                Finished::Markers(mut pooled) if request.is_pooled => {
                    own.markers.pooled = pooled.pop().unwrap_or_default()
                }
                Finished::Markers(groups) => own.markers.by_group = groups,
                Finished::Surveys(groups) => surveys.push(groups),
                _ => {}
            }
        }
        let inner: Box<dyn Apply> = match (spec.function.output, detection) {
            (Output::Summary, _) => {
                let mut surveys = surveys.into_iter();
                let surveyed =
                    |ruled_out| Some(Surveyed { ruled_out, described: surveys.next()?, judged: surveys.next()? });
                return Ok(Box::new(Summary::new(
                    spec,
                    groups,
                    &self.ruled_out.into_iter().filter_map(surveyed).collect::<Vec<_>>(),
                )?));
            }
            (Output::Model, detection) => {
                let body = match detection {
                    Some(detection) => v2::Body::Detector(detection.into_stored()?),
                    None => {
                        v2::Body::Rule(learned.iter().zip(sides).map(|(own, sides)| own.to_stored(sides)).collect())
                    }
                };
                if !allows_empty_model {
                    refuse_if_empty(spec, &body)?;
                }
                let bytes = model_bytes(spec, groups, body)?;
                Box::new(PerGroup(Arc::new(BinaryViewArray::from_iter_values([bytes]))))
            }
            (_, Some(detection)) => Box::new(detection),
            (_, None) => {
                let protect = |(column, limits, applier): (usize, _, _)| {
                    learned[column].markers.protect(&spec.columns[column].kind, limits, applier)
                };
                Box::new(Combined { spec: spec.narrowed(&chosen), parts: appliers.into_iter().map(protect).collect() })
            }
        };
        Ok(Box::new(OnColumns { output: spec.function.output, chosen, inner }))
    }
}

/// Shows `inner` only some of a call's columns.
pub struct OnColumns {
    pub output: Output,
    pub chosen: Vec<usize>,
    pub inner: Box<dyn Apply>,
}

impl Apply for OnColumns {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        if self.chosen.is_empty() {
            if self.output == Output::Flag {
                rows.count_findings("", |_| Some(Finding::NoColumn));
            }
            return Ok(unjudged(self.output, &rows.columns[0]));
        }
        let columns: Vec<ArrayRef> = self.chosen.iter().map(|&place| Arc::clone(&rows.columns[place])).collect();
        self.inner.apply(&Rows { columns: &columns, ..*rows })
    }
}

/// A row function's result where there is nothing to judge by.
pub fn unjudged(output: Output, first: &ArrayRef) -> ArrayRef {
    match output {
        Output::Flag => Arc::new(BooleanArray::new(arrow::buffer::BooleanBuffer::new_unset(first.len()), None)),
        Output::Cap | Output::Null | Output::Impute => Arc::clone(first),
        Output::Reason => new_null_array(&DataType::Utf8, first.len()),
        Output::Cluster => new_null_array(&DataType::Int64, first.len()),
        _ => new_null_array(&DataType::Float64, first.len()),
    }
}

/// Counts the rows that a call was applied to, and those that `clean_outliers` drops for its `results`.
pub fn count_results(function: &Function, results: &ArrayRef, counts: &CallCounts) {
    counts.add_rows(results.len());
    if function.drops_rows() {
        counts.add(Finding::Dropped, "", results.as_boolean().true_count());
    }
}
