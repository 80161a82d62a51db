//! The Mahalanobis distance: the distance from the center, allowing for the covariance of the columns.

use datafusion_outliers_kernels::cancel::{CancellationToken, Cancelled};
use datafusion_outliers_kernels::covariance::ldl::Covariance;
use datafusion_outliers_kernels::covariance::{mcd, sums};
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::numeric::sum::CompensatedSum;
use serde::{Deserialize, Serialize};

use super::dataset::{Dataset, RowFunction, decode};
use super::detector::{
    CONTAMINATION, DefaultThreshold, Detector, SEED, THRESHOLD, Train, Trained, load_if, one_threshold_at_most,
};
use crate::format::EncodeError;
use crate::format::{Storable, detectors, stored_as};
use crate::methods::method::{Method, MethodKind};
use crate::methods::options::{Allowed, OptionSpec, Setting};
use crate::methods::values::OptionValues;

pub(crate) static METHOD: Method = Method {
    name: "mahalanobis",
    outlier_is: "far from the center, allowing for how the columns vary together",
    options: &[&ROBUST, &SEED, &THRESHOLD, &CONTAMINATION],
    check: one_threshold_at_most,
    kind: MethodKind::Detector {
        score_is: "The Mahalanobis distance, not squared.",
        takes_categories: false,
        train: Train::InPasses(train, &[decode::<Mahalanobis>, decode::<Scatter>]),
        load: |bytes, width| load_if(bytes, |stored: &Mahalanobis| stored.is_valid_for(width)),
    },
};

static ROBUST: OptionSpec = OptionSpec {
    name: "robust",
    about: "true takes the center and shape from the tightest half of the rows (the minimum covariance determinant), \
        and false from all",
    allowed: Allowed::Word(&["true", "false"]),
    default: Setting::Word("true"),
};

/// The fraction of normally distributed rows that the chi-squared threshold accepts.
const NORMAL_SHARE: f64 = 0.999;

/// The sample size for the minimum covariance determinant search. The final center and covariance are computed from all
/// rows near that estimate.
const SAMPLE: usize = 25_000;

/// A fitted Mahalanobis detector: a scaler, and the covariance of the scaled rows.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Mahalanobis {
    pub frame: StandardScaler,
    pub covariance: Covariance,
}

/// Standardises rows: each column minus its origin, times its weight.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StandardScaler {
    pub origins: Vec<f64>,
    pub weights: Vec<f64>,
}

impl StandardScaler {
    pub(crate) fn standardise(&self, rows: &FeatureMatrix) -> FeatureMatrix {
        /// Values are clamped to this size, so that sums of their products do not overflow.
        const FARTHEST: f64 = 1e140;
        let standardise = |column: usize, values: &[f64]| {
            let (origin, weight) = (self.origins[column], self.weights[column]);
            values.iter().map(|value| ((value - origin) * weight).clamp(-FARTHEST, FARTHEST) + 0.0).collect()
        };
        FeatureMatrix { columns: rows.each_column(standardise) }
    }
}

/// The row function that computes the sums for a covariance estimate, over the rows of a `Support`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Scatter {
    frame: StandardScaler,
    members: Support,
    origin: Vec<f64>,
}

/// The rows within a given squared Mahalanobis distance under a covariance estimate, or all rows if it is `None`.
#[derive(Serialize, Deserialize)]
struct Support(Option<(Covariance, f64)>);

impl Support {
    fn among(&self, points: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<u32>, Cancelled> {
        match &self.0 {
            Some((around, limit)) => Ok(mcd::within(&around.squared_distances(points, cancellation)?, *limit)),
            None => Ok((0..points.len() as u32).collect()),
        }
    }
}

impl RowFunction for Mahalanobis {
    fn scores(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
        self.score(rows, cancellation)
    }
}

impl RowFunction for Scatter {
    fn sums(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<CompensatedSum>, Cancelled> {
        let points = self.frame.standardise(rows);
        sums::sums(&points, &self.members.among(&points, cancellation)?, &self.origin, cancellation)
    }
}

fn train(settings: &OptionValues, rows: &dyn Dataset) -> Result<Trained, Cancelled> {
    let (count, width, cancellation) = (rows.count(), rows.profiles().len(), rows.cancellation());
    let is_robust = settings.is_true(&ROBUST);
    let origins = rows.profiles().iter().map(|profile| profile.median).collect();
    let frame = StandardScaler {
        origins,
        weights: rows.weights(|profile| if is_robust { profile.spread } else { profile.deviation }),
    };
    let sample = frame.standardise(&rows.sample(SAMPLE.max(10 * width))?);
    let fit = |members: Support| {
        let in_sample = members.among(&sample, cancellation)?;
        let Some(&first) = in_sample.first() else { return Ok(None) };
        if sample.len() == count {
            return Covariance::fit(&sample, &in_sample, 0.0, cancellation).map(Some);
        }
        let origin: Vec<f64> = sample.row(first as usize).collect();
        let sums = rows.sums(&Scatter { frame: frame.clone(), members, origin: origin.clone() })?;
        Covariance::of_sums(sums, &origin, &sample, 0.0, cancellation).map(Some)
    };
    // With too few rows a covariance puts them all equally far away, so the columns are treated as independent.
    let varying = rows.profiles().iter().filter(|profile| profile.spread > 0.0).count();
    let refit = |raw: &Covariance, limit| fit(Support(Some((raw.clone(), limit))));
    let covariance = match is_robust {
        true if count > 2 * width => Some(mcd::fit(&sample, settings.whole(&SEED), cancellation, refit)?),
        false if count > varying + 1 => fit(Support(None))?,
        _ => None,
    };
    let correction = match (is_robust, &covariance) {
        (true, Some(covariance)) => small_sample_factor(count, covariance.rank as usize),
        // Only each column's spread is estimated, which is as uncertain as a covariance of two columns.
        (true, None) => small_sample_factor(count, 2),
        (false, _) => 1.0,
    };
    let detector = Mahalanobis { frame, covariance: covariance.unwrap_or_else(|| Covariance::sphere(width)) };
    let normal_cut = correction * mcd::chi_squared(detector.covariance.rank, NORMAL_SHARE).sqrt();
    let scores = rows.score(&detector)?;
    // The chi-squared threshold flags too many rows of skewed data, so use the larger of it and Q3 + 3 IQR of the
    // scores.
    let default_threshold = DefaultThreshold::Above(normal_cut.max(rows.far_fence(&scores)?));
    Ok(Trained { detector: Box::new(detector), scores, default_threshold })
}

/// Returns the factor by which the robust distances of normal rows exceed their chi-squared limit. The tightest half of
/// few rows is far tighter than their distribution (Hardin and Rocke, 2005). The curve lies above the 99.4% points of
/// simulated samples of 2 to 100 rows in 1 to 10 columns.
fn small_sample_factor(count: usize, width: usize) -> f64 {
    1.0 + 17.0 * ((width + 2) as f64 / count as f64).powf(1.5)
}

impl Mahalanobis {
    pub(crate) fn is_valid_for(&self, width: usize) -> bool {
        let StandardScaler { origins, weights } = &self.frame;
        [origins, weights].iter().all(|values| values.len() == width && values.iter().all(|value| value.is_finite()))
            && self.covariance.is_valid_for(width)
    }
}

impl Detector for Mahalanobis {
    fn score(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
        Ok(self
            .covariance
            .squared_distances(&self.frame.standardise(rows), cancellation)?
            .into_iter()
            .map(f64::sqrt)
            .collect())
    }

    fn save(&self) -> Result<Vec<u8>, EncodeError> {
        self.to_stored_bytes()
    }
}

stored_as!(Mahalanobis => detectors::Mahalanobis { frame => scaler, covariance => covariance });
stored_as!(StandardScaler => detectors::Scaler { origins => origins, weights => weights });
