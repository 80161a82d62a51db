//! The distance to the last of a row's nearest neighbours (Ramaswamy, Rastogi and Shim, 2000).

use datafusion_outliers_kernels::cancel::{Stop, Stopped};
use datafusion_outliers_kernels::features::Points;
use datafusion_outliers_kernels::neighbors::index::{Neighbour, Places};
use datafusion_outliers_kernels::stats::profile::far_fence;

use super::dataset::Population;
use super::detector::{
    CONTAMINATION, DefaultCut, Detector, NEIGHBORS, SCALE, THRESHOLD, Train, Trained, Training, load_if, neighbours,
    one_cut_at_most,
};
use crate::format::{Storable, detectors, stored_as};
use crate::methods::method::{Kind, Method};
use crate::methods::values::OptionValues;

pub static METHOD: Method = Method {
    name: "knn",
    outlier_is: "far from its nearest neighbours",
    options: &[&NEIGHBORS, &SCALE, &THRESHOLD, &CONTAMINATION],
    check: one_cut_at_most,
    kind: Kind::Detector {
        score_is: "The distance to the last of the row's nearest neighbours.",
        train: Train::Held(train),
        load: |bytes, width| load_if(bytes, |knn: &Knn| knn.is_sound(width)),
    },
};

/// How many robust deviations of empty space set an outlier apart, beyond the far fence of the
/// distances. The fence alone would flag the thin tails of normal data in few columns.
pub const GAP: f64 = 1.25;

pub struct Knn {
    pub places: Places,
    pub neighbours: u32,
}

fn train(settings: &OptionValues, training: &Training) -> Result<Trained, Stopped> {
    let weights = training.scaled(settings.choice(&SCALE));
    let (knn, scores) = Knn::fit(training.points, weights, neighbours(settings, training), training.stop)?;
    let default_cut = DefaultCut::Above(knn.far_distance(&scores, training)?);
    Ok(Trained { detector: Box::new(knn), scores, default_cut })
}

impl Knn {
    /// With the distances of the rows themselves.
    pub fn fit(rows: &Points, weights: Vec<f64>, neighbours: u32, stop: &Stop) -> Result<(Self, Vec<f64>), Stopped> {
        let (places, of_row) = Places::of(rows, weights);
        let knn = Self { places, neighbours };
        let of_place = knn.distances(knn.places.all(), stop)?;
        Ok((knn, of_row.iter().map(|&place| of_place[place as usize]).collect()))
    }

    pub fn is_sound(&self, width: usize) -> bool {
        self.places.width() == width && self.neighbours > 0
    }

    /// For queries end to end. One at a known location is taken for one of the rows there.
    fn distances(&self, queries: &[f64], stop: &Stop) -> Result<Vec<f64>, Stopped> {
        self.places.nearest(queries, self.neighbours as usize + 1, stop, |_, nearest| {
            self.others(nearest).last().map_or(0.0, |last| self.places.distance(last.squared))
        })
    }

    /// The places of a query's neighbours.
    fn others<'a>(&'a self, nearest: &'a [Neighbour]) -> impl Iterator<Item = Neighbour> {
        let mut missing = self.neighbours;
        nearest.iter().enumerate().filter_map(move |(rank, &near)| {
            let there = self.places.locations.counts[near.place as usize] - u32::from(rank == 0 && near.squared == 0.0);
            let taken = there.min(missing);
            missing -= taken;
            (taken > 0).then_some(near)
        })
    }

    /// The distance beyond which a row is an outlier, given that of some training rows.
    pub fn far_distance(&self, distances: &[f64], training: &dyn Population) -> Result<f64, Stopped> {
        let spreads = training
            .profiles()
            .iter()
            .zip(&self.places.locations.weights)
            .map(|(profile, weight)| profile.spread * weight);
        let (norm, varying) = spreads
            .filter(|&spread| spread > 0.0)
            .fold((0.0, 0.0), |(norm, count), spread| (spread.hypot(norm), count + 1.0));
        Ok(far_fence(distances, training.stop())? + GAP * norm / f64::max(varying, 1.0).sqrt())
    }
}

impl Detector for Knn {
    fn score(&self, rows: &Points, stop: &Stop) -> Result<Vec<f64>, Stopped> {
        self.places.for_rows(rows, |queries| self.distances(queries, stop))
    }

    fn save(&self) -> postcard::Result<Vec<u8>> {
        self.to_stored_bytes()
    }
}

stored_as!(Knn => detectors::Knn { places => points, neighbours => neighbors });
