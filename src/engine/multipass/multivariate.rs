//! Detectors over whole columns, in passes.

use std::cell::RefCell;

use arrow::array::ArrayRef;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion_outliers_kernels::cancel::{Stop, Stopped};
use datafusion_outliers_kernels::features::Points;
use datafusion_outliers_kernels::numeric::moments::Moments;
use datafusion_outliers_kernels::numeric::scalar::Span;
use datafusion_outliers_kernels::numeric::sum::Total;
use datafusion_outliers_kernels::sampling::hash_sample::{Search, rows_at};
use datafusion_outliers_kernels::stats::column_stats::{Asked, Facts, run_passes};
use datafusion_outliers_kernels::stats::passes::{Step, Steps, bytes_of_steps};
use datafusion_outliers_kernels::stats::profile::Profile;
use serde::{Deserialize, Serialize};

use super::pass::{Pass, Passes, Room};
use super::state::Share;
use super::wire::{decoded, encoded, unreadable};
use crate::engine::fit_plan::ids::{DetectorInputId, GroupingId};
use crate::engine::fit_plan::plan::Job;
use crate::engine::multivariate::features::Positions;
use crate::engine::multivariate::fit::fit_models;
use crate::engine::multivariate::prepare::{ColumnExtent, Prepared, RawColumns, prepare};
use crate::engine::multivariate::transform::{Detection, fill_missing};
use crate::methods::decode_row_function;
use crate::methods::multivariate::dataset::{Population, Portable, RowFunction, ScoreQuestion};

/// How a batch becomes points.
#[derive(Clone, Serialize, Deserialize)]
struct View {
    sheet: DetectorInputId,
    chosen: Vec<usize>,
    /// Without any, cells stay in their columns' steps.
    origins: Option<Vec<f64>>,
    /// NaN leaves a missing cell missing.
    fills: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
enum Inquiry {
    /// How many rows there are, and a step for some columns' present cells.
    Columns(u64, Vec<(usize, Step<f64>)>),
    Rows(Search),
    Sums(Vec<Total>),
    Scores(Step<f64>),
}

fn add_to(sums: &mut Vec<Total>, more: Vec<Total>) {
    sums.resize(sums.len().max(more.len()), Total::default());
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = *sum + more);
}

impl Inquiry {
    fn add(&mut self, mut points: Points, function: Option<&dyn RowFunction>, stop: &Stop) -> Result<(), Stopped> {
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
            (Self::Sums(sums), Some(function)) => add_to(sums, function.sums(&points, stop)?),
            (Self::Scores(step), Some(function)) => {
                step.add(&function.scores(&points, stop)?.iter().map(|score| score.min(f64::MAX)).collect::<Vec<_>>())
            }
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
            _ => unreachable!("both are copies of one inquiry"),
        }
        self
    }
}

/// One partition's answer.
pub fn answer(
    job: &Job,
    request: &[u8],
    batches: impl Iterator<Item = Result<Vec<ArrayRef>>>,
    stop: &Stop,
) -> Result<Vec<u8>> {
    let (view, function, mut inquiry): (View, Option<&[u8]>, Inquiry) =
        postcard::from_bytes(request).map_err(unreadable)?;
    let function =
        function.map(|bytes| decode_row_function(bytes).ok_or_else(|| unreadable("no such function"))).transpose()?;
    let source = &job.sheets.get(view.sheet.0).ok_or_else(|| unreadable("no such columns"))?.source;
    let columns = job.specs_of(view.sheet, &view.chosen).swap_remove(0).columns;
    for arrays in batches {
        let arrays = arrays?;
        let all = Positions::read(&columns, arrays[0].len(), |place| {
            std::iter::once(&arrays[source.columns[view.chosen[place]]])
        })?;
        let mut rows = all.usable_rows();
        if let Some(filter) = source.filter(&arrays)? {
            rows.retain(|&row| arrow::array::Array::is_valid(&filter, row as usize) && filter.value(row as usize));
        }
        let positions = if rows.len() == all.steps.len() { all } else { all.select(&rows) };
        let mut points = if let Some(origins) = &view.origins { positions.measured(origins) } else { positions.steps };
        fill_missing(&mut points, &view.fills);
        inquiry.add(points, function.as_deref(), stop)?;
    }
    encoded(&inquiry)
}

/// Adds the models of the sheets of `grouping`, as if all rows were one group.
pub fn fit(
    job: &Job,
    grouping: Option<GroupingId>,
    chosen: &[Vec<usize>],
    passes: &dyn Passes,
    room: &Room,
    share: &mut Share,
) -> Result<()> {
    for (sheet, chosen) in DetectorInputId::enumerate(chosen)
        .filter(|(sheet, chosen)| job.sheets[*sheet].source.grouping == grouping && !chosen.is_empty())
    {
        let (specs, reservation) = (job.specs_of(sheet, chosen), room.reservation.new_empty());
        let a_column = bytes_of_steps(passes.rows().unwrap_or(0), size_of::<f64>());
        let together = (room.bytes / a_column.max(1)).clamp(1, chosen.len());
        if reservation.try_grow(together * a_column).is_err() && together * a_column > 1 << 22 {
            return job.refuse_for_memory(together * a_column);
        }
        let view = View { sheet, chosen: chosen.clone(), origins: None, fills: vec![f64::NAN; chosen.len()] };
        let mut rows = Afar {
            passes,
            view,
            together,
            count: 0,
            profiles: Vec::new(),
            stop: room.stop,
            scores: RefCell::default(),
            error: RefCell::default(),
        };
        let (extents, mut models) = (rows.extents()?, vec![None; specs.len()]);
        if rows.count > 0 {
            let Prepared { origins, profiles } = prepare(&mut rows, &specs[0].columns, &extents)?;
            rows.profiles = profiles;
            models = fit_models(&rows, None, &origins, &specs, false)
                .map_err(|stopped| rows.error.take().unwrap_or(stopped.into()))?;
        }
        let stored = |(spec, model): (_, Option<(_, _)>)| {
            Detection::into_stored(Detection {
                spec,
                models: vec![model.map(|(model, _)| model)],
                known_scores: Vec::new(),
            })
        };
        share.models.push((sheet, specs.into_iter().zip(models).map(stored).collect::<Result<_>>()?));
    }
    Ok(())
}

struct Afar<'a> {
    passes: &'a dyn Passes,
    view: View,
    /// How many columns' steps share a pass.
    together: usize,
    count: u64,
    profiles: Vec<Profile>,
    stop: &'a Stop,
    scores: RefCell<Option<(Vec<u8>, Steps<f64>)>>,
    /// Why a detector was stopped.
    error: RefCell<Option<DataFusionError>>,
}

impl Afar<'_> {
    fn inquire(&self, inquiry: Inquiry, function: Option<&[u8]>) -> Result<Inquiry> {
        let answers = self.passes.fold(&encoded(&Pass::Sheet(encoded(&(&self.view, function, inquiry))?.into()))?)?;
        let answers: Vec<Inquiry> = answers.into_iter().map(|answer| decoded(&answer)).collect::<Result<_>>()?;
        answers.into_iter().reduce(Inquiry::merge).ok_or_else(|| unreadable("no partition answered"))
    }

    /// Also counts the rows.
    fn extents(&mut self) -> Result<Vec<ColumnExtent>> {
        let all = self.compute(&vec![true; self.view.chosen.len()], |facts| facts.moments(Span::ALL))?;
        let extent = |present: Moments| ColumnExtent {
            has_missing: present.count < self.count,
            has_huge_values: present.count > 0
                && [present.min, present.max].iter().any(|end| ColumnExtent::is_huge(end.float())),
        };
        Ok(all.into_iter().flatten().map(extent).collect())
    }

    fn noted<T>(&self, outcome: Result<T>) -> Result<T, Stopped> {
        outcome.map_err(|error| {
            self.error.replace(Some(error));
            Stopped
        })
    }
}

impl Population for Afar<'_> {
    fn count(&self) -> usize {
        self.count as usize
    }

    fn profiles(&self) -> &[Profile] {
        &self.profiles
    }

    fn stop(&self) -> &Stop {
        self.stop
    }

    fn at(&self, places: &[usize]) -> Result<Points, Stopped> {
        let pass = |search| match self.inquire(Inquiry::Rows(search), None)? {
            Inquiry::Rows(search) => Ok(search),
            _ => Err(unreadable("another answer")),
        };
        let found = rows_at(places, self.count, self.profiles.len(), pass);
        self.noted(
            found.and_then(|rows| rows.ok_or_else(|| exec_datafusion_err!("the rows changed while they were read"))),
        )
    }

    fn sums(&self, summand: &dyn Portable) -> Result<Vec<f64>, Stopped> {
        let function = self.noted(summand.to_bytes().map_err(unreadable))?;
        match self.noted(self.inquire(Inquiry::Sums(Vec::new()), Some(&function)))? {
            Inquiry::Sums(sums) => Ok(sums.into_iter().map(f64::from).collect()),
            _ => self.noted(Err(unreadable("another answer"))),
        }
    }

    fn score(&self, probe: &dyn Portable) -> Result<Vec<f64>, Stopped> {
        self.scores.replace(Some((self.noted(probe.to_bytes().map_err(unreadable))?, Steps::new(true, true))));
        Ok(Vec::new())
    }

    fn about_scores(&self, _: &[f64], question: ScoreQuestion) -> Result<Span, Stopped> {
        let mut scores = self.scores.borrow_mut();
        let (probe, steps) = scores.as_mut().ok_or(Stopped)?;
        let pass = |mut pending: Vec<(usize, Step<f64>)>, steps: &mut [Steps<f64>]| {
            let Inquiry::Scores(filled) = self.inquire(Inquiry::Scores(pending.swap_remove(0).1), Some(probe))? else {
                return Err(unreadable("another answer"));
            };
            steps[0].take(filled);
            Ok(())
        };
        Ok(self.noted(run_passes(std::slice::from_mut(steps), |_, steps| Ok(steps.attempt(question)), pass))?[0])
    }
}

impl RawColumns for Afar<'_> {
    type Error = DataFusionError;

    fn compute<R: Send>(
        &mut self,
        wanted: &[bool],
        statistic: impl Fn(&mut dyn Facts) -> Asked<R> + Sync,
    ) -> Result<Vec<Option<R>>> {
        let mut results: Vec<Option<R>> = wanted.iter().map(|_| None).collect();
        for columns in Vec::from_iter((0..wanted.len()).filter(|&column| wanted[column])).chunks(self.together) {
            let pass = |pending: Vec<(usize, Step<f64>)>, all: &mut [Steps<f64>]| {
                let (indices, steps): (Vec<usize>, _) =
                    pending.into_iter().map(|(index, step)| (index, (columns[index], step))).unzip();
                let Inquiry::Columns(rows, filled) = self.inquire(Inquiry::Columns(0, steps), None)? else {
                    return Err(unreadable("another answer"));
                };
                self.count = rows;
                indices.into_iter().zip(filled).for_each(|(index, (_, step))| all[index].take(step));
                Ok(())
            };
            let mut all: Vec<Steps<f64>> = columns.iter().map(|_| Steps::new(true, true)).collect();
            let found = run_passes(&mut all, |_, steps| Ok(steps.attempt(&statistic)), pass)?;
            columns.iter().zip(found).for_each(|(&column, result)| results[column] = Some(result));
        }
        Ok(results)
    }

    fn set_origins(&mut self, origins: &[f64]) {
        self.view.origins = Some(origins.to_vec());
    }

    fn set_fills(&mut self, fills: &[f64]) {
        self.view.fills = fills.to_vec();
    }
}
