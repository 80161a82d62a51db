//! Rules over whole columns, in passes that all columns share.

use arrow::array::ArrayRef;
use datafusion::common::Result;
use datafusion_outliers_kernels::numeric::native::Value;
use datafusion_outliers_kernels::numeric::sum::running_totals;
use datafusion_outliers_kernels::stats::column_stats::run_passes;
use datafusion_outliers_kernels::stats::passes::{Step, Steps, bytes_of_steps};
use serde_bytes::ByteBuf;

use super::pass::{Pass, Passes, Room};
use super::state::Share;
use super::wire::{decoded, encoded, unreadable};
use crate::common::types::with_lane;
use crate::engine::fit_plan::arguments::Source;
use crate::engine::fit_plan::ids::{GroupingId, RuleInputId};
use crate::engine::fit_plan::plan::{Job, RuleInput};
use crate::engine::univariate::accumulator::{Intake, picked, usable};
use crate::engine::univariate::column_summary::LeftOut;
use crate::engine::univariate::group_params::{Outcome, outcomes};
use crate::engine::univariate::request::Request;

/// Adds the outcomes of the piles of `grouping`, as if all rows were one group.
pub fn fit(job: &Job, grouping: Option<GroupingId>, passes: &dyn Passes, room: &Room, share: &mut Share) -> Result<()> {
    let own = RuleInputId::enumerate(&job.piles).filter(|(_, input)| input.source.grouping == grouping);
    let mut waiting: Vec<RuleInputId> = own.map(|(id, _)| id).collect();
    let need = |&pile: &RuleInputId| {
        let (intake, rows) = (&job.piles[pile].intake, passes.rows().unwrap_or(0));
        if intake.keeps_values {
            bytes_of_steps(rows, intake.width()) + intake.sorting_bytes * rows as usize
        } else {
            0
        }
    };
    while !waiting.is_empty() {
        let fitting = running_totals(waiting.iter().map(need)).take_while(|&sum| sum <= room.bytes);
        let wave: Vec<RuleInputId> = waiting.drain(..fitting.count().max(1)).collect();
        let (reservation, bytes) = (room.reservation.new_empty(), wave.iter().map(need).sum());
        if reservation.try_grow(bytes).is_err() && bytes > 1 << 22 {
            return job.refuse_for_memory(bytes);
        }
        let start = |&pile: &RuleInputId| -> Box<dyn Asker> {
            let RuleInput { intake, requests, .. } = &job.piles[pile];
            with_lane!(intake.column.lane, T => {
                let steps = Steps::new(intake.keeps_values, intake.folds_moments);
                Box::new(Asking::<T> { requests, steps, left_out: LeftOut::default() })
            })
        };
        let pass = |pending: Vec<(usize, Vec<u8>)>, askers: &mut [Box<dyn Asker + '_>]| {
            let (indices, steps): (Vec<usize>, _) =
                pending.into_iter().map(|(index, step)| (index, (wave[index], step.into()))).unzip();
            let answers = passes.fold(&encoded(&Pass::Piles(steps))?)?;
            let answers: Vec<Vec<ByteBuf>> =
                answers.into_iter().map(|answer| decoded(&answer)).collect::<Result<_>>()?;
            let mut indices = indices.into_iter().enumerate();
            indices.try_for_each(|(place, index)| {
                askers[index].take(&mut answers.iter().filter_map(|steps| steps.get(place)))
            })
        };
        let results = run_passes(&mut Vec::from_iter(wave.iter().map(start)), |_, asker| asker.attempt(), pass)?;
        for (&pile, outcomes) in wave.iter().zip(results) {
            share.outcomes.push((
                pile,
                outcomes.iter().map(|outcome| encoded(outcome).map(ByteBuf::from)).collect::<Result<_>>()?,
            ));
        }
    }
    Ok(())
}

trait Asker {
    /// Each request's outcome, or else the next step.
    fn attempt(&mut self) -> Result<Result<Vec<Outcome>, Vec<u8>>>;

    fn take(&mut self, filled: &mut dyn Iterator<Item = &ByteBuf>) -> Result<()>;
}

struct Asking<'a, T: Value> {
    requests: &'a [Request],
    steps: Steps<T>,
    left_out: LeftOut,
}

impl<T: Value> Asker for Asking<'_, T> {
    fn attempt(&mut self) -> Result<Result<Vec<Outcome>, Vec<u8>>> {
        match self.steps.attempt(|facts| outcomes(self.requests, facts, self.left_out)) {
            Ok(outcomes) => Ok(Ok(outcomes)),
            Err(step) => encoded(&step).map(Err),
        }
    }

    fn take(&mut self, filled: &mut dyn Iterator<Item = &ByteBuf>) -> Result<()> {
        let (mut all, mut left_out): (Step<T>, LeftOut) =
            decoded(filled.next().ok_or_else(|| unreadable("no partition answered"))?)?;
        for bytes in filled {
            let (step, more): (Step<T>, LeftOut) = decoded(bytes)?;
            all.merge(step);
            left_out = left_out.plus(more);
        }
        self.left_out = left_out;
        self.steps.take(all);
        Ok(())
    }
}

/// One partition's answer to a step for each of some piles.
pub fn answer(
    job: &Job,
    steps: Vec<(RuleInputId, ByteBuf)>,
    batches: impl Iterator<Item = Result<Vec<ArrayRef>>>,
) -> Result<Vec<u8>> {
    let mut fillers: Vec<Box<dyn Filler>> = Vec::new();
    for (pile, step) in steps {
        let RuleInput { source, intake, .. } = job.piles.get(pile.0).ok_or_else(|| unreadable("no such column"))?;
        fillers.push(with_lane!(intake.column.lane, T => {
            Box::new(Filling::<T> { source, intake, step: decoded(&step)?, left_out: vec![LeftOut::default()] })
        }));
    }
    for arrays in batches {
        let arrays = arrays?;
        fillers.iter_mut().try_for_each(|filler| filler.add(&arrays))?;
    }
    encoded(&fillers.into_iter().map(|filler| filler.filled().map(ByteBuf::from)).collect::<Result<Vec<_>>>()?)
}

trait Filler {
    fn add(&mut self, arrays: &[ArrayRef]) -> Result<()>;

    fn filled(self: Box<Self>) -> Result<Vec<u8>>;
}

struct Filling<'a, T: Value> {
    source: &'a Source,
    intake: &'a Intake,
    step: Step<T>,
    left_out: Vec<LeftOut>,
}

impl<T: Value> Filler for Filling<'_, T> {
    fn add(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        let cells = self.intake.column.cells::<T>(&arrays[self.source.columns[0]])?;
        match usable(&cells, self.intake.limits, self.source.filter(arrays)?.as_ref()) {
            None => self.step.add(&cells.values),
            Some(taken) => {
                self.intake.count_left_out(&cells, &taken, None, &mut self.left_out);
                self.step.add(&picked(&cells.values, &taken));
            }
        }
        Ok(())
    }

    fn filled(self: Box<Self>) -> Result<Vec<u8>> {
        encoded(&(self.step, self.left_out[0]))
    }
}
