//! Fitting on rows that are not in memory, because they are too many or on other machines.
//!
//! Whole columns are fitted in passes: a small blank state goes to each partition, which fills it from its rows.
//! Groups are dealt into buckets that are small enough to be fitted in memory. Either way the result is a
//! [`Record`], which is small and can be sent to where it is applied.

mod buckets;
mod local;
mod piles;
mod record;
mod sheets;

use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::memory_pool::MemoryReservation;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::job::Job;
use crate::stats::stop::Stop;
pub use local::{Batches, Local};
pub use record::{Record, Share};

/// A request to all partitions, and each one's answer.
#[derive(Serialize, Deserialize)]
pub enum Pass {
    /// A step for each of some piles.
    Piles(Vec<(usize, serde_bytes::ByteBuf)>),
    Sheet(sheets::View, Box<sheets::Inquiry>),
}

pub trait Passes: Sync {
    /// No fewer than there are, if that is known.
    fn rows(&self) -> Option<u64>;

    /// Every partition's answer to a `Pass`, both as bytes.
    fn fold(&self, pass: &[u8]) -> Result<Vec<Vec<u8>>>;

    /// Fits each group of a grouping. `chosen` has the columns that each sheet uses.
    fn by_group(&self, grouping: usize, chosen: &[Vec<usize>]) -> Result<Vec<Share>>;
}

/// What a fit may use.
pub struct Room<'a> {
    pub bytes: usize,
    pub reservation: &'a MemoryReservation,
    pub stop: &'a Stop,
}

impl Job {
    pub fn fit_afar(&self, passes: &dyn Passes, room: &Room) -> Result<Record> {
        // The columns that detectors use can follow from rules' fits.
        let mut whole = Share::default();
        piles::fit(self, None, passes, room, &mut whole)?;
        let chosen = self.chosen_by(&whole)?;
        sheets::fit(self, None, &chosen, passes, room, &mut whole)?;
        let groups = (0..self.groupings.len()).map(|grouping| passes.by_group(grouping, &chosen));
        Ok(Record { whole, groups: groups.collect::<Result<_>>()? })
    }
}

pub fn encoded(state: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_allocvec(state).map_err(|error| exec_datafusion_err!("a fit's state cannot be sent: {error}"))
}

pub fn decoded<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(unreadable)
}

pub fn unreadable(error: impl std::fmt::Display) -> datafusion::common::DataFusionError {
    exec_datafusion_err!("a fit's state cannot be read ({error}). All machines of a cluster need the same version")
}
