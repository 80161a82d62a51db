//! Distance from the center, in the shape of the columns' covariance.

use serde::{Deserialize, Serialize};

use super::detector::{
    CONTAMINATION, DefaultCut, Detector, Expectation, SEED, THRESHOLD, Trained, Training, load_if, one_cut_at_most,
    save,
};
use super::options::{Allowed, Opt, Setting};
use super::settings::Settings;
use super::{Kind, Method};
use crate::stats::ellipsoid::Ellipsoid;
use crate::stats::mcd;
use crate::stats::points::Points;
use crate::stats::profile::far_fence;
use crate::stats::stop::{Stop, Stopped};

pub static METHOD: Method = Method {
    name: "mahalanobis",
    outlier_is: "far from the center, allowing for how the columns vary together",
    options: &[&ROBUST, &SEED, &THRESHOLD, &CONTAMINATION],
    check: one_cut_at_most,
    kind: Kind::Detector {
        score_is: "The Mahalanobis distance, not squared.",
        train,
        load: |bytes, width| load_if(bytes, |stored: &Mahalanobis| stored.is_sound(width)),
    },
};

static ROBUST: Opt = Opt {
    name: "robust",
    about: "true takes the center and shape from the tightest half of the rows (the minimum covariance determinant), and false from all",
    allowed: Allowed::Word(&["true", "false"]),
    default: Setting::Word("true"),
};

/// The share of normal rows that the default cut lets through.
const NORMAL_SHARE: f64 = 0.999;

#[derive(Serialize, Deserialize)]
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

fn train(settings: &Settings, training: &Training) -> Result<Trained, Stopped> {
    let Training { points, stop, .. } = *training;
    let is_robust = settings.word(&ROBUST) == "true";
    let origins = training.profiles.iter().map(|profile| profile.median).collect();
    let frame = Frame {
        origins,
        weights: training.weights(|profile| if is_robust { profile.spread } else { profile.deviation }),
    };
    let shuffled = frame.standardise(&points.select(&training.shuffle().order().rows));
    // With too few rows a covariance puts them all equally far, so each column counts by itself.
    let varying = training.profiles.iter().filter(|profile| profile.spread > 0.0).count();
    let ellipsoid = match is_robust {
        true if points.len() > 2 * points.width() => mcd::fit(&shuffled, settings.whole(&SEED), stop)?,
        false if points.len() > varying + 1 => {
            Ellipsoid::fit(&shuffled, &(0..points.len() as u32).collect::<Vec<_>>(), 0.0, stop)?
        }
        _ => Ellipsoid::sphere(points.width()),
    };
    let normal_cut = mcd::chi_squared(ellipsoid.rank, NORMAL_SHARE).sqrt();
    let detector = Mahalanobis { frame, ellipsoid };
    let scores = detector.score(points, stop)?;
    // The fence holds back the flood that the normal cut lets loose on skewed columns.
    let default_cut = DefaultCut::Above(normal_cut.max(far_fence(&scores, stop)?));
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
        save(self)
    }
}
