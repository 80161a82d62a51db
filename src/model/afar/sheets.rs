//! Detectors over whole columns, in passes.

use std::cell::RefCell;

use arrow::array::ArrayRef;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use serde::{Deserialize, Serialize};

use super::{Pass, Passes, Room, Share, decoded, encoded, unreadable};
use crate::methods::population::{Population, Probe, ScoreQuestion, Summand};
use crate::model::detect::{Detection, fill_missing};
use crate::model::job::Job;
use crate::model::position::{COARSE, Positions};
use crate::model::sheet::fit_models;
use crate::stats::facts::{Asked, Facts};
use crate::stats::points::Points;
use crate::stats::profile::Profile;
use crate::stats::real::Span;
use crate::stats::search::{Search, rows_at};
use crate::stats::steps::{Step, Steps, bytes_of_steps};
use crate::stats::stop::{Stop, Stopped};
use crate::stats::totals::Total;

/// How a batch becomes points.
#[derive(Clone, Serialize, Deserialize)]
pub struct View {
    sheet: usize,
    chosen: Vec<usize>,
    /// Without any, cells stay in their columns' steps.
    origins: Option<Vec<f64>>,
    /// NaN leaves a missing cell missing.
    fills: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub enum Inquiry {
    /// How many rows there are, and a step for some columns' present cells.
    Columns(u64, Vec<(usize, Step<f64>)>),
    Rows(Search),
    Sums(Summand, Vec<Total>),
    Scores(Probe, Step<f64>),
}

fn add_to(sums: &mut Vec<Total>, more: Vec<Total>) {
    sums.resize(sums.len().max(more.len()), Total::default());
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = *sum + more);
}

impl Inquiry {
    fn add(&mut self, mut points: Points, stop: &Stop) -> Result<(), Stopped> {
        match self {
            Self::Columns(rows, steps) => {
                *rows += points.len() as u64;
                for (column, step) in steps {
                    points.columns[*column].retain(|value| !value.is_nan());
                    step.add(&points.columns[*column]);
                }
            }
            Self::Rows(search) => search.add(&points),
            Self::Sums(summand, sums) => add_to(sums, summand.sums(&points, stop)?),
            Self::Scores(probe, step) => {
                step.add(&probe.measure(&points, stop)?.iter().map(|score| score.min(f64::MAX)).collect::<Vec<_>>())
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
            (Self::Sums(_, sums), Self::Sums(_, more)) => add_to(sums, more),
            (Self::Scores(_, step), Self::Scores(_, other)) => step.merge(other),
            _ => unreachable!("both are copies of one inquiry"),
        }
        self
    }
}

/// One partition's answer.
pub fn answer(
    job: &Job,
    view: &View,
    mut inquiry: Inquiry,
    batches: impl Iterator<Item = Result<Vec<ArrayRef>>>,
    stop: &Stop,
) -> Result<Vec<u8>> {
    let (source, _) = job.sheets.get(view.sheet).ok_or_else(|| unreadable("no such columns"))?;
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
        inquiry.add(points, stop)?;
    }
    encoded(&inquiry)
}

/// Adds the models of the sheets of `grouping`, as if all rows were one group.
pub fn fit(
    job: &Job,
    grouping: Option<usize>,
    chosen: &[Vec<usize>],
    passes: &dyn Passes,
    room: &Room,
    share: &mut Share,
) -> Result<()> {
    for (sheet, chosen) in chosen
        .iter()
        .enumerate()
        .filter(|(sheet, chosen)| job.sheets[*sheet].0.grouping == grouping && !chosen.is_empty())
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
        let models = match rows.survey(&specs[0].columns)? {
            Some(origins) => fit_models(&rows, None, &origins, &specs, false)
                .map_err(|stopped| rows.error.take().unwrap_or(stopped.into()))?,
            None => vec![None; specs.len()],
        };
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
    fn inquire(&self, inquiry: Inquiry) -> Result<Inquiry> {
        let answers = self.passes.fold(&encoded(&Pass::Sheet(self.view.clone(), Box::new(inquiry)))?)?;
        let answers: Vec<Inquiry> = answers.into_iter().map(|answer| decoded(&answer)).collect::<Result<_>>()?;
        answers.into_iter().reduce(Inquiry::merge).ok_or_else(|| unreadable("no partition answered"))
    }

    /// What `question` makes of each column's present cells, given also how many rows there are.
    fn each_column<R>(&mut self, question: impl Fn(usize, &mut dyn Facts, u64) -> Asked<R>) -> Result<Vec<R>> {
        let mut answers: Vec<Option<R>> = self.view.chosen.iter().map(|_| None).collect();
        for first in (0..answers.len()).step_by(self.together) {
            let mut all: Vec<Steps<f64>> =
                (first..answers.len()).take(self.together).map(|_| Steps::new(true, true)).collect();
            loop {
                let mut pending = Vec::new();
                for (column, steps) in (first..).zip(&mut all) {
                    match steps.attempt(|facts| question(column, facts, self.count)) {
                        Ok(answer) => answers[column] = Some(answer),
                        Err(step) => pending.push((column, step)),
                    }
                }
                if pending.is_empty() {
                    break;
                }
                let Inquiry::Columns(rows, filled) = self.inquire(Inquiry::Columns(0, pending))? else {
                    return Err(unreadable("another answer"));
                };
                self.count = rows;
                filled.into_iter().for_each(|(column, step)| all[column - first].take(step));
            }
        }
        Ok(answers.into_iter().flatten().collect())
    }

    /// Finds what a fit in memory finds first: origins, the medians that fill missing cells, and profiles.
    /// Returns the origins, unless there are no rows.
    fn survey(&mut self, columns: &[crate::model::spec::Column]) -> Result<Option<Vec<f64>>> {
        let origin = |column: usize, facts: &mut dyn Facts, rows: u64| {
            let (kind, all) = (&columns[column].kind, facts.moments(Span::ALL)?);
            let may_be_far =
                !kind.is_float() && all.count > 0 && all.min.float().abs().max(all.max.float().abs()) >= COARSE;
            let high_median = if may_be_far { facts.ranked(&[all.count / 2])?[0].float() } else { 0.0 };
            Ok((kind.origin(high_median), all.count < rows))
        };
        let (origins, has_gaps): (Vec<f64>, Vec<bool>) = self.each_column(origin)?.into_iter().unzip();
        if self.count == 0 {
            return Ok(None);
        }
        self.view.origins = Some(origins.clone());
        if has_gaps.contains(&true) {
            self.view.fills =
                self.each_column(|_, facts, _| Ok(if facts.count() > 0 { facts.median()?.float() } else { 0.0 }))?;
        }
        self.profiles = self.each_column(|_, facts, _| Profile::ask(facts))?;
        Ok(Some(origins))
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
        let pass = |search| match self.inquire(Inquiry::Rows(search))? {
            Inquiry::Rows(search) => Ok(search),
            _ => Err(unreadable("another answer")),
        };
        let found = rows_at(places, self.count, self.profiles.len(), pass);
        self.noted(
            found.and_then(|rows| rows.ok_or_else(|| exec_datafusion_err!("the rows changed while they were read"))),
        )
    }

    fn sums(&self, summand: Summand) -> Result<Vec<f64>, Stopped> {
        match self.noted(self.inquire(Inquiry::Sums(summand, Vec::new())))? {
            Inquiry::Sums(_, sums) => Ok(sums.into_iter().map(f64::from).collect()),
            _ => self.noted(Err(unreadable("another answer"))),
        }
    }

    fn score(&self, probe: Probe) -> Result<Vec<f64>, Stopped> {
        self.scores.replace(Some((self.noted(encoded(&probe))?, Steps::new(true, true))));
        Ok(Vec::new())
    }

    fn about_scores(&self, _: &[f64], question: ScoreQuestion) -> Result<Span, Stopped> {
        let mut scores = self.scores.borrow_mut();
        let (probe, steps) = scores.as_mut().ok_or(Stopped)?;
        loop {
            match steps.attempt(question) {
                Ok(answer) => return Ok(answer),
                Err(step) => {
                    match self.noted(decoded(probe).and_then(|probe| self.inquire(Inquiry::Scores(probe, step))))? {
                        Inquiry::Scores(_, filled) => steps.take(filled),
                        _ => return self.noted(Err(unreadable("another answer"))),
                    }
                }
            }
        }
    }
}
