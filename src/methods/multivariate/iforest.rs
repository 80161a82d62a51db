//! The isolation forest: a row that few random splits isolate is an outlier.

use datafusion_outliers_kernels::cancel::{CancellationToken, Cancelled};
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::forest::Forest;

use super::auto_threshold;
use super::auto_threshold::RowScorer;
use super::dataset::{Dataset, RowFunction, decode};
use super::detector::{CONTAMINATION, SEED, THRESHOLD, Train, Trained, one_threshold_at_most};
use crate::methods::method::{Method, MethodKind};
use crate::methods::options::{Allowed, OptionSpec, Setting};
use crate::methods::values::OptionValues;

pub(crate) static METHOD: Method = Method {
    name: "iforest",
    outlier_is: "that an isolation forest sets apart in few cuts",
    options: &[&TREES, &SAMPLE_SIZE, &SEED, &THRESHOLD, &CONTAMINATION],
    check,
    kind: MethodKind::Detector {
        score_is: "The isolation forest's score, from 0 to 1.",
        takes_categories: true,
        train: Train::InPasses(train, &[decode::<Forest>]),
        load: auto_threshold::load::<Forest>,
    },
};

static TREES: OptionSpec = OptionSpec {
    name: "trees",
    about: "How many trees are grown",
    allowed: Allowed::Whole { least: 1, most: 10_000 },
    default: Setting::number(100, 0),
};

static SAMPLE_SIZE: OptionSpec = OptionSpec {
    name: "sample_size",
    about: "How many rows each tree is grown on",
    allowed: Allowed::Whole { least: 2, most: 1_000_000 },
    default: Setting::number(256, 0),
};

const MAX_SAMPLED: u64 = 10_000_000;

fn check(settings: &OptionValues) -> Result<(), String> {
    let (trees, sample_size) = (settings.whole(&TREES), settings.whole(&SAMPLE_SIZE));
    if trees * sample_size > MAX_SAMPLED {
        return Err(format!(
            "trees = {trees} times sample_size = {sample_size} is more than {MAX_SAMPLED}. Lower one of them"
        ));
    }
    if let Some(threshold) =
        settings.given_number(&THRESHOLD).filter(|threshold| !(0.0..=1.0).contains(&threshold.float))
    {
        return Err(format!(
            "threshold = {} is not allowed. Give a score from 0 to 1, without scikit-learn's minus sign",
            threshold.float
        ));
    }
    one_threshold_at_most(settings)
}

fn train(settings: &OptionValues, rows: &dyn Dataset) -> Result<Trained, Cancelled> {
    let (trees, sample_size) = (settings.whole(&TREES), settings.whole(&SAMPLE_SIZE) as usize);
    let forest = Forest::grow(
        rows.count(),
        |neighbor_index| rows.at(neighbor_index),
        trees,
        sample_size,
        settings.whole(&SEED),
        rows.cancellation(),
    )?;
    let scores = rows.score(&forest)?;
    auto_threshold::trained(forest, scores, rows)
}

impl RowFunction for Forest {
    fn scores(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
        self.score(rows, cancellation)
    }
}

impl RowScorer for Forest {
    fn score(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
        self.score(rows, cancellation)
    }

    fn is_valid_for(&self, width: usize) -> bool {
        self.is_valid_for(width)
    }
}
