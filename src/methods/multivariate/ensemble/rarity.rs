//! The ensemble's score of the columns of categories: how rare a row's categories are.
//!
//! They stay out of the distances, where they cost eight points of ROC AUC on labelled tables.

use datafusion_outliers_kernels::features::FeatureMatrix;

use super::{USUAL_SAMPLE, usual};
use crate::format::{stored_as, v2};
use crate::methods::multivariate::encoder::Encoder;

/// The weight of the standardised rarity beside the distances. It did best of those from 0.5 to 100.
const WEIGHT: f64 = 0.5;
/// The least deviation of the rarity, so that categories that are equally common do not magnify noise.
const MIN_DEVIATION: f64 = 0.5;
/// The share of ordinary rows that may be flagged for a new category: half of the 1% that the manual promises.
const MAX_NOVEL: f64 = 0.005;

pub(super) struct Rarity {
    pub columns: Vec<u32>,
    /// For each column, the feature of a new category if that is an outlier, and otherwise infinity.
    novel: Vec<f64>,
    /// The least score of a row with such a category.
    novel_score: f64,
    /// The mean and the deviation of the sum of the features.
    usual: (f64, f64),
}

impl Rarity {
    pub(super) fn fit(sample: &FeatureMatrix, encoders: &[Encoder], novel_score: f64) -> Self {
        // The share of categories that occur once estimates how often a new one comes (Good and Turing). New ones are
        // outliers in the columns with the fewest, for as long as those add up to few rows.
        let count_once =
            |own: &Encoder| sample.columns[own.column as usize].iter().filter(|&&cell| cell >= own.rarest).count();
        let once: Vec<usize> = encoders.iter().map(count_once).collect();
        let novel = |(encoder, own): (&Encoder, &usize)| {
            let together = once.iter().filter(|other| *other <= own).sum::<usize>().max(1);
            if together as f64 <= MAX_NOVEL * sample.len() as f64 { encoder.rarest } else { f64::INFINITY }
        };
        let (columns, novel) =
            (encoders.iter().map(|own| own.column).collect(), encoders.iter().zip(&once).map(novel).collect());
        let rarity = Self { columns, novel, novel_score, usual: (0.0, 1.0) };
        Self { usual: usual(&rarity.sums(&sample.thinned(USUAL_SAMPLE)), MIN_DEVIATION), ..rarity }
    }

    fn sums(&self, rows: &FeatureMatrix) -> Vec<f64> {
        let mut sums = vec![0.0; rows.len()];
        for &column in &self.columns {
            sums.iter_mut().zip(&rows.columns[column as usize]).for_each(|(sum, feature)| *sum += feature);
        }
        sums
    }

    pub(super) fn add_to(&self, scores: &mut [f64], rows: &FeatureMatrix) {
        let (mean, deviation) = self.usual;
        scores.iter_mut().zip(self.sums(rows)).for_each(|(score, sum)| *score += WEIGHT * (sum - mean) / deviation);
        for (&column, novel) in self.columns.iter().zip(&self.novel) {
            let rows = scores.iter_mut().zip(&rows.columns[column as usize]);
            rows.filter(|(_, feature)| *feature >= novel).for_each(|(score, _)| *score = score.max(self.novel_score));
        }
    }
}

stored_as!(Rarity => v2::Rarity { columns => columns, novel => novel, novel_score => novel_score, usual => usual });
