//! Fitting multivariate detectors on whole columns, in passes.

use std::cell::RefCell;

use arrow::array::ArrayRef;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion_outliers_kernels::cancel::{CancellationToken, Cancelled};
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::numeric::moments::Moments;
use datafusion_outliers_kernels::numeric::scalar::Bounds;
use datafusion_outliers_kernels::numeric::sum::CompensatedSum;
use datafusion_outliers_kernels::sampling::hash_sample::{HashSample, rows_at};
use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, StatResult, run_passes};
use datafusion_outliers_kernels::stats::passes::{PassDriver, PassState, bytes_of_passes};
use datafusion_outliers_kernels::stats::profile::Profile;
use serde::{Deserialize, Serialize};

use super::pass::{MemoryBudget, Pass, Passes};
use super::state::PartialFitState;
use super::wire::{decoded, encoded, unreadable};
use crate::engine::fit_plan::ids::{DetectorInputId, GroupingId};
use crate::engine::fit_plan::plan::FitPlan;
use crate::engine::multivariate::features::RawFeatures;
use crate::engine::multivariate::fit::{fit_models, stores_a_model};
use crate::engine::multivariate::prepare::{ColumnExtent, Prepared, Preprocessor, RawColumns, prepare};
use crate::engine::multivariate::transform::Detection;
use crate::methods::decode_row_function;
use crate::methods::multivariate::dataset::{Dataset, Portable, RowFunction, ScoreStatistic};
use crate::methods::multivariate::encoder::Encoder;

/// The settings that turn a batch into a `FeatureMatrix`.
#[derive(Clone, Serialize, Deserialize)]
struct FeatureView {
    detector_input: DetectorInputId,
    chosen: Vec<usize>,
    /// The origin of each column. With `None`, values stay unscaled, as in `RawFeatures::steps`.
    origins: Option<Vec<f64>>,
    /// With `None`, categories stay codes and missing values stay NaN.
    preprocessor: Option<Preprocessor>,
}

#[derive(Serialize, Deserialize)]
enum PassRequest {
    /// The row count, and a partial state over the non-missing values of each listed column.
    Columns(u64, Vec<(usize, PassState<f64>)>),
    Rows(HashSample),
    Sums(Vec<CompensatedSum>),
    Scores(PassState<f64>),
}

fn add_to(sums: &mut Vec<CompensatedSum>, more: Vec<CompensatedSum>) {
    sums.resize(sums.len().max(more.len()), CompensatedSum::default());
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = *sum + more);
}

impl PassRequest {
    fn add(
        &mut self,
        mut points: FeatureMatrix,
        function: Option<&dyn RowFunction>,
        cancellation: &CancellationToken,
    ) -> Result<(), Cancelled> {
        match (self, function) {
            (Self::Columns(rows, steps), _) => {
                *rows += points.len() as u64;
                for (column, step) in steps {
                    points.columns[*column].retain(|value| !value.is_nan());
                    step.add(&points.columns[*column]);
                }
            }
            (Self::Rows(search), _) => search.add(&points),
            (_, None) => {}
            (Self::Sums(sums), Some(function)) => add_to(sums, function.sums(&points, cancellation)?),
            (Self::Scores(step), Some(function)) => step.add(
                &function.scores(&points, cancellation)?.iter().map(|score| score.min(f64::MAX)).collect::<Vec<_>>(),
            ),
        }
        Ok(())
    }

    fn merge(mut self, other: Self) -> Self {
        match (&mut self, other) {
            (Self::Columns(rows, steps), Self::Columns(more, others)) => {
                *rows += more;
                steps.iter_mut().zip(others).for_each(|((_, step), (_, other))| step.merge(other));
            }
            (Self::Rows(search), Self::Rows(other)) => search.merge(other),
            (Self::Sums(sums), Self::Sums(more)) => add_to(sums, more),
            (Self::Scores(step), Self::Scores(other)) => step.merge(other),
            _ => unreachable!("both are copies of one request"),
        }
        self
    }
}

/// Answers a serialised `PassRequest` from one partition's batches.
pub(crate) fn answer(
    fit_plan: &FitPlan,
    request: &[u8],
    batches: impl Iterator<Item = Result<Vec<ArrayRef>>>,
    cancellation: &CancellationToken,
) -> Result<Vec<u8>> {
    let (view, function, mut pass_request): (FeatureView, Option<&[u8]>, PassRequest) =
        postcard::from_bytes(request).map_err(unreadable)?;
    let function =
        function.map(|bytes| decode_row_function(bytes).ok_or_else(|| unreadable("no such function"))).transpose()?;
    let source =
        &fit_plan.detector_inputs.get(view.detector_input.0).ok_or_else(|| unreadable("no such columns"))?.source;
    let columns = fit_plan.specs_of(view.detector_input, &view.chosen).swap_remove(0).columns;
    for arrays in batches {
        let arrays = arrays?;
        let all = RawFeatures::read(&columns, arrays[0].len(), |index| {
            std::iter::once(&arrays[source.columns[view.chosen[index]]])
        })?;
        let mut rows = all.usable_rows();
        if let Some(filter) = source.filter(&arrays)? {
            rows.retain(|&row| arrow::array::Array::is_valid(&filter, row as usize) && filter.value(row as usize));
        }
        let positions = if rows.len() == all.steps.len() { all } else { all.select(&rows) };
        let mut points = if let Some(origins) = &view.origins { positions.measured(origins) } else { positions.steps };
        view.preprocessor.iter().try_for_each(|preprocessor| preprocessor.apply(&mut points, cancellation))?;
        pass_request.add(points, function.as_deref(), cancellation)?;
    }
    encoded(&pass_request)
}

/// Fits the detector inputs of `grouping` as if all rows were one group, and adds the models to `share`.
pub(crate) fn fit(
    fit_plan: &FitPlan,
    grouping: Option<GroupingId>,
    chosen: &[Vec<usize>],
    passes: &dyn Passes,
    budget: &MemoryBudget,
    share: &mut PartialFitState,
) -> Result<()> {
    for (detector_input, chosen) in DetectorInputId::enumerate(chosen).filter(|(detector_input, chosen)| {
        fit_plan.detector_inputs[*detector_input].source.grouping == grouping && !chosen.is_empty()
    }) {
        let (specs, reservation) = (fit_plan.specs_of(detector_input, chosen), budget.reservation.new_empty());
        let a_column = bytes_of_passes(passes.rows().unwrap_or(0), size_of::<f64>());
        let together = (budget.bytes / a_column.max(1)).clamp(1, chosen.len());
        if reservation.try_grow(together * a_column).is_err() && together * a_column > 1 << 22 {
            return fit_plan.refuse_for_memory(together * a_column);
        }
        let view = FeatureView { detector_input, chosen: chosen.clone(), origins: None, preprocessor: None };
        let mut rows = MultiPassDataset {
            passes,
            view,
            together,
            count: 0,
            profiles: Vec::new(),
            cancellation: budget.cancellation,
            scores: RefCell::default(),
            error: RefCell::default(),
        };
        let (extents, mut models) = (rows.extents()?, vec![None; specs.len()]);
        if rows.count > 0 {
            let scores_others =
                fit_plan.detector_inputs[detector_input].source.filter.is_some() || stores_a_model(&specs);
            let Prepared { origins, profiles, preprocessor } =
                prepare(&mut rows, &specs[0].columns, &extents, scores_others, budget.cancellation)?;
            rows.profiles = profiles;
            models = fit_models(&rows, None, &origins, preprocessor, &specs, false)
                .map_err(|stopped| rows.error.take().unwrap_or(stopped.into()))?;
        }
        let stored = |(spec, model): (_, Option<(_, _)>)| {
            Detection::into_stored(Detection {
                spec,
                models: vec![model.map(|(model, _)| model)],
                training_scores: Vec::new(),
            })
        };
        share.models.push((detector_input, specs.into_iter().zip(models).map(stored).collect::<Result<_>>()?));
    }
    Ok(())
}

struct MultiPassDataset<'a> {
    passes: &'a dyn Passes,
    view: FeatureView,
    /// The number of columns whose statistics are computed in the same pass.
    together: usize,
    count: u64,
    profiles: Vec<Profile>,
    cancellation: &'a CancellationToken,
    scores: RefCell<Option<(Vec<u8>, PassDriver<f64>)>>,
    /// The error that stopped a detector. It is kept here because the methods of `Dataset` can only return `Cancelled`.
    error: RefCell<Option<DataFusionError>>,
}

impl MultiPassDataset<'_> {
    fn send(&self, pass_request: PassRequest, function: Option<&[u8]>) -> Result<PassRequest> {
        let answers =
            self.passes.fold(&encoded(&Pass::Detectors(encoded(&(&self.view, function, pass_request))?.into()))?)?;
        let answers: Vec<PassRequest> = answers.into_iter().map(|answer| decoded(&answer)).collect::<Result<_>>()?;
        answers.into_iter().reduce(PassRequest::merge).ok_or_else(|| unreadable("no partition answered"))
    }

    /// Finds which columns have missing or huge values. It also sets `count` to the number of rows.
    fn extents(&mut self) -> Result<Vec<ColumnExtent>> {
        let all = self.compute(&vec![true; self.view.chosen.len()], |stats| stats.moments(Bounds::ALL))?;
        let extent = |present: Moments| ColumnExtent {
            has_missing: present.count < self.count,
            has_huge_values: present.count > 0
                && [present.min, present.max].iter().any(|end| ColumnExtent::is_huge(end.float())),
        };
        Ok(all.into_iter().flatten().map(extent).collect())
    }

    fn noted<T>(&self, outcome: Result<T>) -> Result<T, Cancelled> {
        outcome.map_err(|error| {
            self.error.replace(Some(error));
            Cancelled
        })
    }
}

impl Dataset for MultiPassDataset<'_> {
    fn count(&self) -> usize {
        self.count as usize
    }

    fn profiles(&self) -> &[Profile] {
        &self.profiles
    }

    fn encoders(&self) -> &[Encoder] {
        self.view.preprocessor.as_ref().map_or(&[], |preprocessor| &preprocessor.encoders)
    }

    fn cancellation(&self) -> &CancellationToken {
        self.cancellation
    }

    fn at(&self, places: &[usize]) -> Result<FeatureMatrix, Cancelled> {
        let pass = |search| match self.send(PassRequest::Rows(search), None)? {
            PassRequest::Rows(search) => Ok(search),
            _ => Err(unreadable("another answer")),
        };
        let found = rows_at(places, self.count, self.view.chosen.len(), pass);
        self.noted(
            found.and_then(|rows| rows.ok_or_else(|| exec_datafusion_err!("the rows changed while they were read"))),
        )
    }

    fn sums(&self, summand: &dyn Portable) -> Result<Vec<f64>, Cancelled> {
        let function = self.noted(summand.to_bytes().map_err(unreadable))?;
        match self.noted(self.send(PassRequest::Sums(Vec::new()), Some(&function)))? {
            PassRequest::Sums(sums) => Ok(sums.into_iter().map(f64::from).collect()),
            _ => self.noted(Err(unreadable("another answer"))),
        }
    }

    fn score(&self, probe: &dyn Portable) -> Result<Vec<f64>, Cancelled> {
        self.scores.replace(Some((self.noted(probe.to_bytes().map_err(unreadable))?, PassDriver::new(true, true))));
        Ok(Vec::new())
    }

    fn about_scores(&self, _: &[f64], stat_request: ScoreStatistic) -> Result<Bounds, Cancelled> {
        let mut scores = self.scores.borrow_mut();
        let (probe, steps) = scores.as_mut().ok_or(Cancelled)?;
        let pass = |mut pending: Vec<(usize, PassState<f64>)>, steps: &mut [PassDriver<f64>]| {
            let PassRequest::Scores(filled) = self.send(PassRequest::Scores(pending.swap_remove(0).1), Some(probe))?
            else {
                return Err(unreadable("another answer"));
            };
            steps[0].take(filled);
            Ok(())
        };
        Ok(self.noted(run_passes(std::slice::from_mut(steps), |_, steps| Ok(steps.attempt(stat_request)), pass))?[0])
    }
}

impl RawColumns for MultiPassDataset<'_> {
    type Error = DataFusionError;

    fn compute<R: Send>(
        &mut self,
        wanted: &[bool],
        statistic: impl Fn(&mut dyn ColumnStats) -> StatResult<R> + Sync,
    ) -> Result<Vec<Option<R>>> {
        let mut results: Vec<Option<R>> = wanted.iter().map(|_| None).collect();
        for columns in Vec::from_iter((0..wanted.len()).filter(|&column| wanted[column])).chunks(self.together) {
            let pass = |pending: Vec<(usize, PassState<f64>)>, all: &mut [PassDriver<f64>]| {
                let (indices, steps): (Vec<usize>, _) =
                    pending.into_iter().map(|(index, step)| (index, (columns[index], step))).unzip();
                let PassRequest::Columns(rows, filled) = self.send(PassRequest::Columns(0, steps), None)? else {
                    return Err(unreadable("another answer"));
                };
                self.count = rows;
                indices.into_iter().zip(filled).for_each(|(index, (_, step))| all[index].take(step));
                Ok(())
            };
            let mut all: Vec<PassDriver<f64>> = columns.iter().map(|_| PassDriver::new(true, true)).collect();
            let found = run_passes(&mut all, |_, steps| Ok(steps.attempt(&statistic)), pass)?;
            columns.iter().zip(found).for_each(|(&column, result)| results[column] = Some(result));
        }
        Ok(results)
    }

    fn set_origins(&mut self, origins: &[f64]) {
        self.view.origins = Some(origins.to_vec());
    }

    fn preprocess(&mut self, preprocessor: &Preprocessor) -> Result<()> {
        self.view.preprocessor = Some(preprocessor.clone());
        Ok(())
    }

    fn sample_rows(&self, most: usize) -> Result<FeatureMatrix> {
        (self as &dyn Dataset).sample(most).map_err(|stopped| self.error.take().unwrap_or(stopped.into()))
    }
}
