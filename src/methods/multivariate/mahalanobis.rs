//! Distance from the center, in the shape of the columns' covariance.

use datafusion_outliers_kernels::cancel::{Stop, Stopped};
use datafusion_outliers_kernels::covariance::ldl::Ellipsoid;
use datafusion_outliers_kernels::covariance::{mcd, sums};
use datafusion_outliers_kernels::features::Points;
use datafusion_outliers_kernels::numeric::sum::Total;
use serde::{Deserialize, Serialize};

use super::dataset::{Population, RowFunction, decode};
use super::detector::{
    CONTAMINATION, DefaultCut, Detector, Expectation, SEED, THRESHOLD, Train, Trained, load_if, one_cut_at_most,
};
use crate::format::{Storable, detectors, stored_as};
use crate::methods::method::{Kind, Method};
use crate::methods::options::{Allowed, Opt, Setting};
use crate::methods::values::OptionValues;

pub static METHOD: Method = Method {
    name: "mahalanobis",
    outlier_is: "far from the center, allowing for how the columns vary together",
    options: &[&ROBUST, &SEED, &THRESHOLD, &CONTAMINATION],
    check: one_cut_at_most,
    kind: Kind::Detector {
        score_is: "The Mahalanobis distance, not squared.",
        train: Train::InPasses(train, &[decode::<Mahalanobis>, decode::<Scatter>]),
        load: |bytes, width| load_if(bytes, |stored: &Mahalanobis| stored.is_sound(width)),
    },
};

static ROBUST: Opt = Opt {
    name: "robust",
    about: "true takes the center and shape from the tightest half of the rows (the minimum covariance determinant), \
        and false from all",
    allowed: Allowed::Word(&["true", "false"]),
    default: Setting::Word("true"),
};

/// The share of normal rows that the default cut lets through.
const NORMAL_SHARE: f64 = 0.999;

/// The tightest half is sought among so many rows. The final center and shape are those of all rows near it.
const SAMPLE: usize = 25_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Mahalanobis {
    pub frame: Frame,
    pub ellipsoid: Ellipsoid,
}

/// Standardises rows: each column minus its origin, times its weight.
#[derive(Clone, Serialize, Deserialize)]
pub struct Frame {
    pub origins: Vec<f64>,
    pub weights: Vec<f64>,
}

impl Frame {
    pub fn standardise(&self, rows: &Points) -> Points {
        /// Products of two such values can be summed.
        const FARTHEST: f64 = 1e140;
        let standardise = |column: usize, values: &[f64]| {
            let (origin, weight) = (self.origins[column], self.weights[column]);
            values.iter().map(|value| ((value - origin) * weight).clamp(-FARTHEST, FARTHEST) + 0.0).collect()
        };
        Points { columns: rows.each_column(standardise) }
    }
}

/// The sums that an ellipsoid is made of, over some rows.
#[derive(Serialize, Deserialize)]
pub struct Scatter {
    frame: Frame,
    members: Members,
    origin: Vec<f64>,
}

/// The rows within a squared distance of an ellipsoid, or without one all rows.
#[derive(Serialize, Deserialize)]
struct Members(Option<(Ellipsoid, f64)>);

impl Members {
    fn among(&self, points: &Points, stop: &Stop) -> Result<Vec<u32>, Stopped> {
        match &self.0 {
            Some((around, limit)) => Ok(mcd::within(&around.squared_distances(points, stop)?, *limit)),
            None => Ok((0..points.len() as u32).collect()),
        }
    }
}

impl RowFunction for Mahalanobis {
    fn scores(&self, rows: &Points, stop: &Stop) -> Result<Vec<f64>, Stopped> {
        self.score(rows, stop)
    }
}

impl RowFunction for Scatter {
    fn sums(&self, rows: &Points, stop: &Stop) -> Result<Vec<Total>, Stopped> {
        let points = self.frame.standardise(rows);
        sums::sums(&points, &self.members.among(&points, stop)?, &self.origin, stop)
    }
}

fn train(settings: &OptionValues, rows: &dyn Population) -> Result<Trained, Stopped> {
    let (count, width, stop) = (rows.count(), rows.profiles().len(), rows.stop());
    let is_robust = settings.is_true(&ROBUST);
    let origins = rows.profiles().iter().map(|profile| profile.median).collect();
    let frame =
        Frame { origins, weights: rows.weights(|profile| if is_robust { profile.spread } else { profile.deviation }) };
    let sample = frame.standardise(&rows.sample(SAMPLE.max(10 * width))?);
    let fit = |members: Members| {
        let in_sample = members.among(&sample, stop)?;
        let Some(&first) = in_sample.first() else { return Ok(None) };
        if sample.len() == count {
            return Ellipsoid::fit(&sample, &in_sample, 0.0, stop).map(Some);
        }
        let origin: Vec<f64> = sample.row(first as usize).collect();
        let sums = rows.sums(&Scatter { frame: frame.clone(), members, origin: origin.clone() })?;
        Ellipsoid::of_sums(sums, &origin, &sample, 0.0, stop).map(Some)
    };
    // With too few rows a covariance puts them all equally far, so each column counts by itself.
    let varying = rows.profiles().iter().filter(|profile| profile.spread > 0.0).count();
    let refit = |raw: &Ellipsoid, limit| fit(Members(Some((raw.clone(), limit))));
    let ellipsoid = match is_robust {
        true if count > 2 * width => Some(mcd::fit(&sample, settings.whole(&SEED), stop, refit)?),
        false if count > varying + 1 => fit(Members(None))?,
        _ => None,
    };
    let detector = Mahalanobis { frame, ellipsoid: ellipsoid.unwrap_or_else(|| Ellipsoid::sphere(width)) };
    let normal_cut = mcd::chi_squared(detector.ellipsoid.rank, NORMAL_SHARE).sqrt();
    let scores = rows.score(&detector)?;
    // The fence holds back the flood that the normal cut lets loose on skewed columns.
    let default_cut = DefaultCut::Above(normal_cut.max(rows.far_fence(&scores)?));
    Ok(Trained { detector: Box::new(detector), scores, default_cut })
}

impl Mahalanobis {
    pub fn is_sound(&self, width: usize) -> bool {
        let Frame { origins, weights } = &self.frame;
        [origins, weights].iter().all(|values| values.len() == width && values.iter().all(|value| value.is_finite()))
            && self.ellipsoid.is_sound(width)
    }
}

impl Detector for Mahalanobis {
    fn score(&self, rows: &Points, stop: &Stop) -> Result<Vec<f64>, Stopped> {
        Ok(self.ellipsoid.squared_distances(&self.frame.standardise(rows), stop)?.into_iter().map(f64::sqrt).collect())
    }

    fn expect(&self, rows: &Points, stop: &Stop) -> Result<Option<Vec<Vec<Expectation>>>, Stopped> {
        let of_row = |(row, surprises): (usize, Vec<(f64, f64)>)| {
            let cells = rows.row(row).zip(surprises).zip(&self.frame.weights);
            cells.map(|((own, (gap, surprise)), weight)| Expectation { value: own - gap / weight, surprise }).collect()
        };
        Ok(Some(
            self.ellipsoid
                .surprises(&self.frame.standardise(rows), stop)?
                .into_iter()
                .enumerate()
                .map(of_row)
                .collect(),
        ))
    }

    fn save(&self) -> postcard::Result<Vec<u8>> {
        self.to_stored_bytes()
    }
}

stored_as!(Mahalanobis => detectors::Mahalanobis { frame => scaler, ellipsoid => covariance });
stored_as!(Frame => detectors::Scaler { origins => origins, weights => weights });
