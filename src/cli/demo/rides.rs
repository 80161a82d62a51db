//! Taxi rides, with the dirt that real ones have.

use std::f64::consts::TAU;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, TimestampSecondArray};
use datafusion::common::Result;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::normal_pair;

pub(crate) const COUNT: usize = 200_000;

const SEED: u64 = 2009;
const BATCH: usize = 8_000;
/// From the start of 2009 to the middle of 2015, in seconds since 1970.
const PERIOD: std::ops::Range<i64> = 1_230_768_000..1_435_708_800;
const MIDTOWN: [f64; 2] = [-73.980, 40.752];
const KILOMETRES_PER_DEGREE: [f64; 2] = [84.3, 111.1];

struct Ride {
    fare: f64,
    time: i64,
    pickup: [f64; 2],
    dropoff: [f64; 2],
    passengers: i64,
}

pub(crate) fn batches() -> Result<Vec<RecordBatch>> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(SEED);
    let batches = (0..COUNT).step_by(BATCH).map(|first| {
        let rides: Vec<Ride> =
            (first..first + BATCH).map(|number| soiled(ride(&mut random), number, &mut random)).collect();
        batch(&rides, first)
    });
    batches.collect()
}

fn ride(random: &mut Xoshiro256PlusPlus) -> Ride {
    let ([east, north], [length, traffic]) = (normal_pair(random), normal_pair(random));
    let pickup = [MIDTOWN[0] + 0.016 * east + 0.010 * north, MIDTOWN[1] + 0.022 * north];
    let kilometres = (0.75 + 0.8 * length).exp();
    let (up, across) = (TAU * random.random::<f64>()).sin_cos();
    let dropoff = [
        pickup[0] + kilometres * across / KILOMETRES_PER_DEGREE[0],
        pickup[1] + kilometres * up / KILOMETRES_PER_DEGREE[1],
    ];
    let passengers = match random.random_range(0..100) {
        0..69 => 1,
        69..84 => 2,
        84..89 => 3,
        89..91 => 4,
        91..98 => 5,
        _ => 6,
    };
    Ride {
        fare: ((2.5 + 2.8 * kilometres * (0.2 * traffic).exp()) * 10.0).round() / 10.0,
        time: random.random_range(PERIOD),
        pickup: pickup.map(|degrees| (degrees * 1e6).round() / 1e6),
        dropoff: dropoff.map(|degrees| (degrees * 1e6).round() / 1e6),
        passengers,
    }
}

fn soiled(ride: Ride, number: usize, random: &mut Xoshiro256PlusPlus) -> Ride {
    if number == COUNT / 2 {
        return Ride { passengers: 208, ..ride };
    }
    match random.random_range(0..100_000) {
        0..9 => Ride { fare: -ride.fare, ..ride },
        9..12 => Ride { fare: 0.0, ..ride },
        12..17 => Ride { fare: random.random_range(200..500).into(), ..ride },
        17..370 => Ride { passengers: 0, ..ride },
        370..2_250 => Ride { pickup: [0.0; 2], dropoff: [0.0; 2], ..ride },
        _ => ride,
    }
}

fn batch(rides: &[Ride], first: usize) -> Result<RecordBatch> {
    let floats = |of: fn(&Ride) -> f64| Arc::new(Float64Array::from_iter_values(rides.iter().map(of))) as ArrayRef;
    let keys = StringArray::from_iter_values((first..first + rides.len()).map(|number| format!("ride-{number:06}")));
    Ok(RecordBatch::try_from_iter([
        ("key", Arc::new(keys) as ArrayRef),
        ("fare_amount", floats(|ride| ride.fare)),
        ("pickup_datetime", Arc::new(TimestampSecondArray::from_iter_values(rides.iter().map(|ride| ride.time)))),
        ("pickup_longitude", floats(|ride| ride.pickup[0])),
        ("pickup_latitude", floats(|ride| ride.pickup[1])),
        ("dropoff_longitude", floats(|ride| ride.dropoff[0])),
        ("dropoff_latitude", floats(|ride| ride.dropoff[1])),
        ("passenger_count", Arc::new(Int64Array::from_iter_values(rides.iter().map(|ride| ride.passengers)))),
    ])?)
}
