//! Rules over whole columns, in passes that all columns share.

use arrow::array::ArrayRef;
use datafusion::common::Result;
use serde_bytes::ByteBuf;

use super::{Pass, Passes, Room, Share, decoded, encoded, unreadable};
use crate::model::column::with_lane;
use crate::model::job::{Job, Source};
use crate::model::pile::{Intake, LeftOut, picked, usable};
use crate::model::request::Request;
use crate::model::table::{Outcome, outcomes};
use crate::stats::steps::{Step, Steps, bytes_of_steps};
use crate::stats::totals::running_totals;
use crate::stats::value::Value;

/// Adds the outcomes of the piles of `grouping`, as if all rows were one group.
pub fn fit(job: &Job, grouping: Option<usize>, passes: &dyn Passes, room: &Room, share: &mut Share) -> Result<()> {
    let mut waiting: Vec<usize> = (0..job.piles.len()).filter(|&pile| job.piles[pile].0.grouping == grouping).collect();
    let need = |&pile: &usize| {
        let (intake, rows) = (&job.piles[pile].1, passes.rows().unwrap_or(0));
        if intake.keeps_values {
            bytes_of_steps(rows, intake.width()) + intake.sorting_bytes * rows as usize
        } else {
            0
        }
    };
    while !waiting.is_empty() {
        let fitting = running_totals(waiting.iter().map(need)).take_while(|&sum| sum <= room.bytes);
        let wave: Vec<usize> = waiting.drain(..fitting.count().max(1)).collect();
        let (reservation, bytes) = (room.reservation.new_empty(), wave.iter().map(need).sum());
        if reservation.try_grow(bytes).is_err() && bytes > 1 << 22 {
            return job.refuse_for_memory(bytes);
        }
        let start = |pile: usize| {
            let (intake, requests) = (&job.piles[pile].1, job.requests_of(pile));
            let (draws_sample, folds_moments) = (intake.keeps_values, intake.folds_moments);
            let asker: Box<dyn Asker> = with_lane!(intake.column.lane, T => {
                let steps = Steps::new(draws_sample, folds_moments);
                Box::new(Asking::<T> { requests, steps, left_out: LeftOut::default() })
            });
            (pile, asker)
        };
        let mut askers: Vec<_> = wave.into_iter().map(start).collect();
        loop {
            let (mut steps, mut pending) = (Vec::new(), Vec::new());
            for (pile, mut asker) in askers {
                match asker.attempt()? {
                    Ok(outcomes) => share.outcomes.push((
                        pile,
                        outcomes.iter().map(|outcome| encoded(outcome).map(ByteBuf::from)).collect::<Result<_>>()?,
                    )),
                    Err(step) => {
                        steps.push((pile, step.into()));
                        pending.push((pile, asker));
                    }
                }
            }
            if pending.is_empty() {
                break;
            }
            let answers: Vec<Vec<ByteBuf>> = passes
                .fold(&encoded(&Pass::Piles(steps))?)?
                .into_iter()
                .map(|answer| decoded(&answer))
                .collect::<Result<_>>()?;
            for (place, (_, asker)) in pending.iter_mut().enumerate() {
                asker.take(&mut answers.iter().filter_map(|steps| steps.get(place)))?;
            }
            askers = pending;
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
    requests: Vec<&'a Request>,
    steps: Steps<T>,
    left_out: LeftOut,
}

impl<T: Value> Asker for Asking<'_, T> {
    fn attempt(&mut self) -> Result<Result<Vec<Outcome>, Vec<u8>>> {
        match self.steps.attempt(|facts| outcomes(&self.requests, facts, self.left_out)) {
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
    steps: Vec<(usize, ByteBuf)>,
    batches: impl Iterator<Item = Result<Vec<ArrayRef>>>,
) -> Result<Vec<u8>> {
    let mut fillers: Vec<Box<dyn Filler>> = Vec::new();
    for (pile, step) in steps {
        let (source, intake) = job.piles.get(pile).ok_or_else(|| unreadable("no such column"))?;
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
