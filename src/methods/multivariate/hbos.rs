//! The histogram-based outlier score of Goldstein and Dengel (2012).

use datafusion_outliers_kernels::cancel::{CancellationToken, Cancelled};
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::numeric::scan::map_into;
use datafusion_outliers_kernels::numeric::sum::CompensatedSum;
use datafusion_outliers_kernels::stats::profile::Profile;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::auto_threshold;
use super::auto_threshold::RowScorer;
use super::dataset::{Dataset, RowFunction, decode};
use super::detector::{CONTAMINATION, THRESHOLD, Train, Trained, one_threshold_at_most};
use crate::format::{detectors, stored_as};
use crate::methods::method::{Method, MethodKind};
use crate::methods::options::{Allowed, OptionSpec, Setting};
use crate::methods::values::OptionValues;

pub(crate) static METHOD: Method = Method {
    name: "hbos",
    outlier_is: "in low bars of its columns' histograms",
    options: &[&BINS, &SCALE, &THRESHOLD, &CONTAMINATION],
    check: one_threshold_at_most,
    kind: MethodKind::Detector {
        score_is: "The sum over the columns of how many times the tallest bar must be halved to match the row's.",
        takes_categories: false,
        train: Train::InPasses(train, &[decode::<Hbos>]),
        load: auto_threshold::load::<Hbos>,
    },
};

static BINS: OptionSpec = OptionSpec {
    name: "bins",
    about: "How many bars of equal width each histogram has",
    allowed: Allowed::Whole { least: 2, most: 10_000 },
    default: Setting::number(10, 0),
};

static SCALE: OptionSpec = OptionSpec {
    name: "scale",
    about: "true measures bars against their column's tallest, and false takes PyOD's densities, which depend on the \
        columns' units",
    allowed: Allowed::Word(&["true", "false"]),
    default: Setting::Word("true"),
};

/// The constant that PyOD adds to every density.
const DENSITY_FLOOR: f64 = 0.1;

/// A fitted HBOS model, with one histogram for each column.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Hbos(Vec<Histogram>);

#[derive(Clone, Serialize, Deserialize)]
struct Histogram {
    min: f64,
    max: f64,
    /// The score of each bin. A last entry holds the score of a new value more than half a bin outside the range.
    contributions: Vec<f64>,
}

/// The number of values that are binned in one block.
const BLOCK: usize = 2048;

impl Histogram {
    fn set_heights(&mut self, counts: &[f64], rows: usize, is_scaled: bool) {
        let tallest = counts.iter().copied().fold(0.0, f64::max);
        let width = if self.max > self.min { self.max - self.min } else { 1.0 } / (counts.len() - 1) as f64;
        let contribution = |&count: &f64| match is_scaled {
            // An empty bin counts as half a row.
            true => (tallest / count.max(0.5)).log2(),
            false => -(count / rows as f64 / width + DENSITY_FLOOR).min(f64::MAX).log2(),
        };
        self.contributions = counts.iter().map(contribution).collect();
    }

    /// Finds the bin of each value, using NumPy's bin edges. A bin includes its lower edge.
    fn find_bars(&self, values: &[f64], bars: &mut Vec<u16>) {
        /// Adding this leaves a small integer in the low bits of a double, which vectorises where a cast does not.
        const SHIFT: f64 = (1u64 << 52) as f64;
        let (min, max, bins) = (self.min, self.max, (self.contributions.len() - 1) as f64);
        let (width, per_unit) = ((max - min) / bins, bins / (max - min));
        map_into(
            values,
            bars,
            #[inline(always)]
            move |value| {
                let guess = ((value - min) * per_unit).floor();
                let bar =
                    guess + f64::from(value >= (guess + 1.0) * width + min) - f64::from(value < guess * width + min);
                let bar = if bar > 0.0 { bar.min(bins - 1.0) } else { 0.0 };
                let is_outside = (value < min - width / 2.0) | (value > max + width / 2.0);
                (SHIFT + if is_outside { bins } else { bar }).to_bits() as u16
            },
        );
    }
}

fn train(settings: &OptionValues, rows: &dyn Dataset) -> Result<Trained, Cancelled> {
    let bars = settings.whole(&BINS) as usize + 1;
    let blank = |profile: &Profile| Histogram { min: profile.min, max: profile.max, contributions: vec![0.0; bars] };
    let mut hbos = Hbos(rows.profiles().iter().map(blank).collect());
    let counts = rows.sums(&hbos)?;
    for (histogram, counts) in hbos.0.iter_mut().zip(counts.chunks(bars)) {
        histogram.set_heights(counts, rows.count(), settings.is_true(&SCALE));
    }
    let scores = rows.score(&hbos)?;
    auto_threshold::trained(hbos, scores, rows)
}

impl RowFunction for Hbos {
    fn scores(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
        self.score(rows, cancellation)
    }

    /// Counts the rows in each bin, column by column.
    fn sums(&self, rows: &FeatureMatrix, _: &CancellationToken) -> Result<Vec<CompensatedSum>, Cancelled> {
        let count = |column: usize, values: &[f64]| {
            let (mut counts, mut bars) = (vec![0u32; self.0[column].contributions.len()], Vec::new());
            for block in values.chunks(BLOCK) {
                self.0[column].find_bars(block, &mut bars);
                bars.iter().for_each(|&bar| counts[usize::from(bar)] += 1);
            }
            counts
        };
        Ok(rows.each_column(count).into_iter().flatten().map(|count| f64::from(count).into()).collect())
    }
}

impl RowScorer for Hbos {
    fn score(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
        let mut scores = vec![0.0; rows.len()];
        scores.par_chunks_mut(BLOCK).enumerate().try_for_each_init(Vec::new, |bars, (block, scores)| {
            for (histogram, values) in self.0.iter().zip(&rows.columns) {
                histogram.find_bars(&values[block * BLOCK..][..scores.len()], bars);
                scores
                    .iter_mut()
                    .zip(&*bars)
                    .for_each(|(score, &bar)| *score += histogram.contributions[usize::from(bar)]);
            }
            cancellation.check()
        })?;
        Ok(scores)
    }

    fn is_valid_for(&self, width: usize) -> bool {
        self.0.len() == width && self.0.iter().all(|histogram| histogram.contributions.len() > 1)
    }
}

stored_as!(Hbos => detectors::Hbos { 0 => histograms });
stored_as!(Histogram => detectors::Histogram { min => min, max => max, contributions => scores });
