//! A job that has been fitted, and its results for a batch.

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::common::Result;

use super::{Call, Job, Numbers};
use crate::methods::functions::Output;
use crate::model::apply::{Apply, Rows};
use crate::model::groups::{Groups, Lookup, translate};
use crate::stats::stop::Stop;

pub struct Fitted {
    pub(in crate::model) job: Arc<Job>,
    pub(in crate::model) groups: Vec<Groups>,
    pub(super) appliers: Vec<Box<dyn Apply>>,
    /// The columns that turned out to be measurements, if a call had to choose.
    pub chosen_names: Option<Vec<String>>,
}

/// A batch's arrays, with its rows' groups.
pub struct Placed {
    arrays: Vec<ArrayRef>,
    groups: Vec<Vec<u32>>,
    gathered_at: Option<(usize, usize)>,
}

impl Fitted {
    /// For a batch that the gatherer of `partition` has numbered, after `first_row` others.
    pub fn place_gathered(
        &self,
        arrays: Vec<ArrayRef>,
        numbers: &Numbers,
        partition: usize,
        first_row: usize,
    ) -> Placed {
        let groups = self
            .groups
            .iter()
            .zip(numbers)
            .map(|(groups, numbers)| translate(numbers, &groups.of_partition[partition]));
        Placed { arrays, groups: groups.collect(), gathered_at: Some((partition, first_row)) }
    }

    /// What `place_new` needs. Keep it from batch to batch.
    pub fn lookups(&self) -> Result<Vec<Lookup>> {
        self.groups.iter().map(|groups| Lookup::new(&groups.keys)).collect()
    }

    /// For any batch.
    pub fn place_new(&self, arrays: Vec<ArrayRef>, lookups: &mut [Lookup]) -> Result<Placed> {
        let groups =
            lookups.iter_mut().enumerate().map(|(grouping, lookup)| lookup.groups(&self.job.keys(grouping, &arrays)));
        Ok(Placed { groups: groups.collect::<Result<_>>()?, arrays, gathered_at: None })
    }

    /// Each call's results.
    pub fn apply(&self, batch: &Placed, stop: &Stop) -> Result<Vec<ArrayRef>> {
        let apply = |(call, applier): (&Call, &dyn Apply)| {
            // A model or a summary holds all its groups.
            let grouping =
                call.source.grouping.filter(|_| !matches!(call.spec.function.output, Output::Model | Output::Summary));
            applier.apply(&Rows {
                columns: &call.source.columns(&batch.arrays),
                replacements: call.replacement.map(|place| &batch.arrays[place]),
                groups: grouping.map(|grouping| &batch.groups[grouping][..]),
                gathered_at: batch.gathered_at,
                stop,
            })
        };
        self.job.calls.iter().zip(self.appliers.iter().map(Box::as_ref)).map(apply).collect()
    }
}
