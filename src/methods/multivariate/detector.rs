//! The traits, types and options that the multivariate detectors share.

use std::cell::OnceCell;

use datafusion_outliers_kernels::cancel::{CancellationToken, Cancelled};
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::numeric::scalar::Bounds;
use datafusion_outliers_kernels::sampling::hash_order::HashOrder;
use datafusion_outliers_kernels::stats::profile::{Profile, ask_scores};

use super::dataset::{Dataset, Decoder, Portable, ScoreStatistic};
use super::encoder::Encoder;
use crate::format::EncodeError;
use crate::format::Storable;
use crate::methods::choices::Scale;
use crate::methods::options::{Allowed, OptionSpec, Setting};
use crate::methods::values::OptionValues;

/// A fitted multivariate method. Each result for a row depends on that row alone.
pub(crate) trait Detector: Send + Sync {
    /// Scores each row. A higher score is more unusual, and no score is NaN.
    fn score(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled>;

    /// Decides whether each row is an outlier, given its score. This is used with `DefaultThreshold::ByDetector`.
    fn judge(&self, rows: &FeatureMatrix, _scores: &[f64], _: &CancellationToken) -> Result<Vec<bool>, Cancelled> {
        Ok(vec![false; rows.len()])
    }

    fn clusters(&self, rows: &FeatureMatrix, _: &CancellationToken) -> Result<Vec<Option<u32>>, Cancelled> {
        Ok(vec![None; rows.len()])
    }

    /// Serialises the detector into the bytes that the method's `load` reads.
    fn save(&self) -> Result<Vec<u8>, EncodeError>;
}

/// The function that trains a detector, by how it reads the rows.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Train {
    /// Needs all rows in memory.
    InMemory(fn(&OptionValues, &InMemoryDataset) -> Result<Trained, Cancelled>),
    /// Reads the rows through a [`Dataset`]. The decoders deserialise the row functions that it sends to the workers.
    InPasses(fn(&OptionValues, &dyn Dataset) -> Result<Trained, Cancelled>, &'static [Decoder]),
}

/// A function that deserialises a detector. It returns `None` unless the bytes hold a valid detector for the given
/// number of columns.
pub(crate) type Load = fn(&[u8], usize) -> Option<Box<dyn Detector>>;

/// The result of training a detector.
pub(crate) struct Trained {
    pub detector: Box<dyn Detector>,
    /// The scores of the training rows. This is empty if the rows are not in memory.
    pub scores: Vec<f64>,
    pub default_threshold: DefaultThreshold,
}

/// How rows are flagged when neither `threshold` nor `contamination` is given. Clean data may have no flagged rows.
#[derive(Clone, Copy)]
pub(crate) enum DefaultThreshold {
    Above(f64),
    /// `Detector::judge` decides, because the scores rank the rows but do not say whether any is an outlier.
    ByDetector,
}

/// The rows of one group in memory, with their column profiles and their hash order.
pub(crate) struct InMemoryDataset<'a> {
    pub points: &'a FeatureMatrix,
    pub profiles: Vec<Profile>,
    pub encoders: &'a [Encoder],
    pub cancellation: &'a CancellationToken,
    hash_order: OnceCell<HashOrder<'a>>,
}

impl<'a> InMemoryDataset<'a> {
    /// Profiles the columns of `points`, which must have at least one row.
    pub(crate) fn new(points: &'a FeatureMatrix, cancellation: &'a CancellationToken) -> Result<Self, Cancelled> {
        let profiles =
            points.each_column(|_, column| Profile::of(column, cancellation)).into_iter().collect::<Result<_, _>>()?;
        Ok(Self::with_profiles(points, profiles, cancellation))
    }

    pub(crate) fn with_profiles(
        points: &'a FeatureMatrix,
        profiles: Vec<Profile>,
        cancellation: &'a CancellationToken,
    ) -> Self {
        Self { points, profiles, encoders: &[], cancellation, hash_order: OnceCell::new() }
    }

    /// Returns the hash order of the rows, which is the only order that a method may sample or sum in.
    pub(crate) fn hash_order(&self) -> &HashOrder<'a> {
        self.hash_order.get_or_init(|| HashOrder::new(self.points))
    }

    pub(crate) fn as_dataset(&self) -> &(dyn Dataset + 'a) {
        self
    }

    /// Returns the column weights for a value of the `scale` option.
    pub(crate) fn scaled(&self, scale: Option<Scale>) -> Vec<f64> {
        self.as_dataset().weights(|profile| match scale {
            Some(Scale::Raw) => 1.0,
            Some(Scale::Robust) if profile.iqr > 0.0 => profile.iqr,
            Some(Scale::Robust) => profile.spread,
            _ => profile.deviation,
        })
    }
}

impl Dataset for InMemoryDataset<'_> {
    fn count(&self) -> usize {
        self.points.len()
    }

    fn profiles(&self) -> &[Profile] {
        &self.profiles
    }

    fn encoders(&self) -> &[Encoder] {
        self.encoders
    }

    fn cancellation(&self) -> &CancellationToken {
        self.cancellation
    }

    fn at(&self, neighbor_index: &[usize]) -> Result<FeatureMatrix, Cancelled> {
        Ok(self.points.select(&self.hash_order().at(neighbor_index)))
    }

    fn sums(&self, summand: &dyn Portable) -> Result<Vec<f64>, Cancelled> {
        Ok(summand.sums(self.points, self.cancellation)?.into_iter().map(f64::from).collect())
    }

    fn score(&self, probe: &dyn Portable) -> Result<Vec<f64>, Cancelled> {
        probe.scores(self.points, self.cancellation)
    }

    fn about_scores(&self, scores: &[f64], stat_request: ScoreStatistic) -> Result<Bounds, Cancelled> {
        ask_scores(scores, self.cancellation, stat_request)
    }
}

/// Deserialises a detector and returns it if it is valid. Methods implement `load` with this.
pub(crate) fn load_if<D: Detector + Storable + 'static>(
    bytes: &[u8],
    is_valid_for: impl Fn(&D) -> bool,
) -> Option<Box<dyn Detector>> {
    D::from_stored_bytes(bytes).filter(is_valid_for).map(|detector| Box::new(detector) as _)
}

pub(crate) static THRESHOLD: OptionSpec = OptionSpec {
    name: "threshold",
    about: "Flags the scores above this",
    allowed: Allowed::Number { holds: |_| true, in_words: "a finite number" },
    default: Setting::Absent("automatic, which may flag no row of clean data"),
};

pub(crate) static CONTAMINATION: OptionSpec = OptionSpec {
    name: "contamination",
    about: "Flags this share of the rows, those with the highest scores",
    allowed: Allowed::Number {
        holds: |share| share > 0.0 && share <= 0.5,
        in_words: "a share above 0 and up to 0.5, such as 0.01 for 1%",
    },
    default: Setting::Absent("none"),
};

pub(crate) static SCALE: OptionSpec = OptionSpec {
    name: "scale",
    about: "true standardises each column, 'robust' divides it by its interquartile range, and false keeps its units",
    allowed: Allowed::Word(&["true", "false", "robust"]),
    default: Setting::Word("true"),
};

pub(crate) static NEIGHBORS: OptionSpec = OptionSpec {
    name: "neighbors",
    about: "How many neighbours a row is compared with. By default half of the rows, where there are at most 20",
    allowed: Allowed::Whole { least: 1, most: 10_000 },
    default: Setting::number(20, 0),
};

/// Returns the number of neighbours to use. The default drops to half of the rows in a small table, because every row
/// would look alike with all other rows as its neighbours.
pub(crate) fn neighbours(settings: &OptionValues, training: &InMemoryDataset) -> u32 {
    let (wanted, rows) = (settings.whole(&NEIGHBORS) as usize, training.points.len());
    (if settings.given(&NEIGHBORS).is_none() && rows <= wanted { (rows / 2).max(1) } else { wanted }) as u32
}

pub(crate) static SEED: OptionSpec = OptionSpec {
    name: "seed",
    about: "Decides the random choices",
    allowed: Allowed::Whole { least: 0, most: 1 << 53 },
    default: Setting::number(0, 0),
};

pub(crate) fn one_threshold_at_most(settings: &OptionValues) -> Result<(), String> {
    match settings.given(&THRESHOLD).and(settings.given(&CONTAMINATION)) {
        Some(_) => Err("threshold and contamination both say what is flagged. Give one of them".into()),
        None => Ok(()),
    }
}
