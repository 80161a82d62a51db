//! Temperatures of three rooms every half hour for twelve weeks, with faults that only their context shows.

use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray, TimestampSecondArray};
use datafusion::common::Result;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use super::normal_pair;

const SEED: u64 = 2024;
/// Monday, 1 January 2024.
const START: i64 = 1_704_067_200;
const A_DAY: usize = 48;
const READINGS: usize = 84 * A_DAY;

/// Which readings are off, and by how many degrees.
type Fault = (Range<usize>, f64);

pub(crate) fn batches() -> Result<Vec<RecordBatch>> {
    let at = |day: usize, hour: usize, readings: usize| day * A_DAY + 2 * hour..day * A_DAY + 2 * hour + readings;
    let day_cycle = |reading: usize| -(TAU * reading as f64 / A_DAY as f64).cos();
    let is_weekday = |reading: usize| reading / A_DAY % 7 < 5;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(SEED);
    let mut room = |name: &str, usual: &dyn Fn(usize) -> f64, faults: &[Fault]| {
        let temperatures = (0..READINGS).map(|reading| {
            let off: f64 = faults.iter().filter(|(readings, _)| readings.contains(&reading)).map(|(_, off)| off).sum();
            ((usual(reading) + off + 0.3 * normal_pair(&mut random)[0]) * 100.0).round() / 100.0
        });
        let times = (0..READINGS as i64).map(|reading| START + reading * 86_400 / A_DAY as i64);
        Ok(RecordBatch::try_from_iter([
            ("sensor", Arc::new(StringArray::from(vec![name; READINGS])) as ArrayRef),
            ("ts", Arc::new(TimestampSecondArray::from_iter_values(times))),
            ("temperature", Arc::new(Float64Array::from_iter_values(temperatures))),
        ])?)
    };
    let heated = |reading| if is_weekday(reading) { 19.0 + 2.0 * day_cycle(reading) } else { 17.0 };
    [
        // The heating comes on one Sunday noon, which would be usual on a Monday.
        room("office", &heated, &[(at(41, 12, 4), 4.0)]),
        // Spring comes, and two spikes stay within the range of the whole series.
        room("roof", &|reading| 15.0 * reading as f64 / READINGS as f64, &[(at(10, 3, 1), 6.0), (at(70, 15, 1), -6.0)]),
        // A door stands ajar for a day, and hardly any single reading shows it.
        room("freezer", &|_| -18.0, &[(at(55, 6, A_DAY), 0.5)]),
    ]
    .into_iter()
    .collect()
}
