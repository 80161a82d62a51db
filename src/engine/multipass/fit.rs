//! Fitting a whole plan in passes, and answering those passes from this machine's rows.

use datafusion::common::Result;
use rayon::prelude::*;

use super::local::{Batches, Local};
use super::pass::{Pass, Passes, Room};
use super::state::{Record, Share};
use super::wire::decoded;
use super::{buckets, multivariate, univariate};
use crate::engine::fit_plan::ids::GroupingId;
use crate::engine::fit_plan::plan::Job;

impl Job {
    pub fn fit_afar(&self, passes: &dyn Passes, room: &Room) -> Result<Record> {
        // The columns that detectors use can follow from rules' fits.
        let mut whole = Share::default();
        univariate::fit(self, None, passes, room, &mut whole)?;
        let chosen = self.chosen_by(&whole)?;
        multivariate::fit(self, None, &chosen, passes, room, &mut whole)?;
        let groups = GroupingId::enumerate(&self.groupings).map(|(grouping, _)| passes.by_group(grouping, &chosen));
        Ok(Record { whole, groups: groups.collect::<Result<_>>()? })
    }
}

impl Passes for Local<'_> {
    fn rows(&self) -> Option<u64> {
        self.rows
    }

    fn fold(&self, pass: &[u8]) -> Result<Vec<Vec<u8>>> {
        let answer = |batches: Batches| match decoded(pass)? {
            Pass::Piles(steps) => univariate::answer(self.job, steps, batches),
            Pass::Sheet(inquiry) => multivariate::answer(self.job, &inquiry, batches, self.room.stop),
        };
        self.partitions()?.into_par_iter().with_max_len(1).map(answer).collect()
    }

    fn by_group(&self, grouping: GroupingId, chosen: &[Vec<usize>]) -> Result<Vec<Share>> {
        buckets::Split { local: *self, grouping, chosen, depth: 0, apart: None }.fit()
    }
}
