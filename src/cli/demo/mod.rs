//! Synthetic tables, the same on every run.

mod rides;
mod sensors;

use std::f64::consts::TAU;
use std::sync::Arc;

use crate::Session;
use datafusion::common::Result;
use datafusion::datasource::MemTable;
use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;

pub(crate) const RIDES: &str = "uber";

/// Returns what to tell of them.
pub(crate) fn add_tables(session: &Session, partitions: usize) -> Result<String> {
    for (name, batches) in [(RIDES, rides::batches()?), ("sensors", sensors::batches()?)] {
        let partitions = batches.chunks(batches.len().div_ceil(partitions)).map(<[_]>::to_vec).collect();
        session.context().register_table(name, Arc::new(MemTable::try_new(batches[0].schema(), partitions)?))?;
    }
    Ok(format!("{RIDES} is a synthetic table of {} rides, and sensors one of temperatures.", rides::COUNT))
}

/// The Box-Muller transform.
fn normal_pair(random: &mut Xoshiro256PlusPlus) -> [f64; 2] {
    let radius = (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt();
    let (sine, cosine) = (TAU * random.random::<f64>()).sin_cos();
    [radius * cosine, radius * sine]
}
