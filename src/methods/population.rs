//! What a detector may ask about rows that need not be in memory.

use serde::{Deserialize, Serialize};

use super::hbos::Hbos;
use super::mahalanobis::{Mahalanobis, Scatter};
use super::remote::Ranker;
use crate::methods::detector::Detector;
use crate::stats::facts::{Asked, Facts, QUARTILES};
use crate::stats::forest::Forest;
use crate::stats::number::Number;
use crate::stats::points::Points;
use crate::stats::profile::Profile;
use crate::stats::real::Span;
use crate::stats::shuffle::spread;
use crate::stats::stop::{Stop, Stopped};
use crate::stats::totals::Total;

pub type ScoreQuestion<'a> = &'a dyn Fn(&mut dyn Facts) -> Asked<Span>;

/// One group's rows, at least one.
pub trait Population {
    fn count(&self) -> usize;

    fn profiles(&self) -> &[Profile];

    fn stop(&self) -> &Stop;

    /// The rows at some places of the shuffle, the only order that a method may sample in.
    fn at(&self, places: &[usize]) -> Result<Points, Stopped>;

    /// Over all rows.
    fn sums(&self, summand: Summand) -> Result<Vec<f64>, Stopped>;

    /// Every row's score by `probe`, or none if they cannot be held.
    fn score(&self, probe: Probe) -> Result<Vec<f64>, Stopped>;

    /// `scores` are what `score` gave last. Infinity counts as the largest double.
    fn about_scores(&self, scores: &[f64], question: ScoreQuestion) -> Result<Span, Stopped>;
}

impl dyn Population + '_ {
    /// At most `most` rows, evenly spread.
    pub fn sample(&self, most: usize) -> Result<Points, Stopped> {
        self.at(&spread(most, self.count()))
    }

    pub fn quantile(&self, scores: &[f64], probability: Number) -> Result<f64, Stopped> {
        Ok(self.about_scores(scores, &|facts| facts.quantiles([probability; 2]))?.lower.float())
    }

    pub fn far_fence(&self, scores: &[f64]) -> Result<f64, Stopped> {
        self.about_scores(scores, &|facts| facts.quantiles(QUARTILES)).map(crate::stats::profile::far_fence_of)
    }

    /// What each column is multiplied by so that `unit` of it becomes 1.
    pub fn weights(&self, unit: impl Fn(&Profile) -> f64) -> Vec<f64> {
        let weight =
            |profile| Some(unit(profile)).filter(|&unit| unit > 0.0).map_or(1.0, |unit| (1.0 / unit).min(f64::MAX));
        self.profiles().iter().map(weight).collect()
    }
}

/// A way of scoring that can be sent to where the rows are.
#[derive(Serialize, Deserialize)]
pub enum Probe {
    Forest(Forest),
    Hbos(Hbos),
    Mahalanobis(Mahalanobis),
}

/// The same for what is added up.
#[derive(Serialize, Deserialize)]
pub enum Summand {
    Bars(Hbos),
    Scatter(Scatter),
}

impl Probe {
    pub fn measure(&self, rows: &Points, stop: &Stop) -> Result<Vec<f64>, Stopped> {
        match self {
            Self::Forest(forest) => forest.score(rows, stop),
            Self::Hbos(hbos) => hbos.score(rows, stop),
            Self::Mahalanobis(distance) => distance.score(rows, stop),
        }
    }
}

impl Summand {
    pub fn sums(&self, rows: &Points, stop: &Stop) -> Result<Vec<Total>, Stopped> {
        match self {
            Self::Bars(hbos) => Ok(hbos.count_bars(rows).into_iter().map(Total::from).collect()),
            Self::Scatter(scatter) => scatter.sums(rows, stop),
        }
    }
}
