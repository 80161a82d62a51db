//! The default method for several columns. Its score is that of the numbers' [`distances`], plus the [`rarity`] of the
//! categories. It learns from one sample, so its memory is fixed.

mod distances;
mod rarity;

use datafusion_outliers_kernels::cancel::{CancellationToken, Cancelled};
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::numeric::moments::Moments;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::auto_threshold::{self, RowScorer};
use super::dataset::{Dataset, RowFunction, decode};
use super::detector::{
    CONTAMINATION, DefaultThreshold, Detector, THRESHOLD, Train, Trained, load_if, one_threshold_at_most,
};
use crate::format::EncodeError;
use crate::format::{Storable, stored_as, v2};
use crate::methods::method::{Method, MethodKind};
use crate::methods::values::OptionValues;
use distances::Distances;
use rarity::Rarity;

pub(crate) static METHOD: Method = Method {
    name: "ensemble",
    outlier_is: "far from the core of the data, off its correlations, or extreme in one column",
    options: &[&THRESHOLD, &CONTAMINATION],
    check: one_threshold_at_most,
    kind: MethodKind::Detector {
        score_is: "The largest of three distances, each in deviations above what is usual for it, plus the rarity of \
            any text and booleans.",
        takes_categories: true,
        train: Train::InPasses(train, &[decode::<Ensemble>]),
        load,
    },
};

/// The scales and the covariance come from a sample of this size.
const SAMPLE: usize = 25_000;
/// The usual size of each member's distances comes from this many rows, which leaves twenty in their top 1%.
const USUAL_SAMPLE: usize = 2048;

struct Ensemble {
    /// It is `None` if all columns are categories.
    distances: Option<Distances>,
    rarity: Option<Rarity>,
}

fn train(_: &OptionValues, training: &dyn Dataset) -> Result<Trained, Cancelled> {
    let (width, encoders) = (training.profiles().len(), training.encoders());
    let sample = training.sample(SAMPLE.max(10 * width))?;
    let numbers = numeric_columns(&sample, &Vec::from_iter(encoders.iter().map(|encoder| encoder.column)));
    let distances = (numbers.width() > 0).then(|| Distances::fit(&numbers, training.cancellation())).transpose()?;
    // The scores of normal data have longer tails with few columns, and are noisier with few rows.
    let threshold = 6.0 + 14.0 / numbers.width().max(1) as f64 + 1000.0 / (training.count() as f64).powf(1.5);
    let threshold = threshold.max(distances.as_ref().map_or(0.0, Distances::least_threshold));
    let rarity = (!encoders.is_empty()).then(|| Rarity::fit(&sample, encoders, threshold + 1.0));
    let ensemble = Ensemble { distances, rarity };
    let scores = training.score(&ensemble)?;
    Ok(Trained { detector: Box::new(ensemble), scores, default_threshold: DefaultThreshold::Above(threshold) })
}

fn numeric_columns(rows: &FeatureMatrix, categorical: &[u32]) -> FeatureMatrix {
    let numeric = (0..).zip(&rows.columns).filter(|(column, _)| !categorical.contains(column));
    FeatureMatrix { columns: numeric.map(|(_, values)| values.clone()).collect() }
}

fn ascending(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut sorted: Vec<f64> = values.map(|value| value.min(f64::MAX)).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    sorted
}

/// Returns the mean and the standard deviation of a member's values, after capping the top 1% of them.
fn usual(values: &[f64], least_deviation: f64) -> (f64, f64) {
    let mut sorted = ascending(values.iter().copied());
    let last_kept = (0.99 * (sorted.len() - 1) as f64) as usize;
    let cap = sorted[last_kept];
    sorted[last_kept..].fill(cap);
    let moments = Moments::of(&sorted);
    (moments.mean().float(), moments.deviation(0).unwrap_or(0.0).max(least_deviation))
}

fn load(bytes: &[u8], width: usize) -> Option<Box<dyn Detector>> {
    match bytes.split_first()? {
        (&v2::CONFIRMED_ENSEMBLE, rest) => auto_threshold::load::<Distances>(rest, width),
        (&v2::ENSEMBLE, rest) => load_if(rest, |Ensemble { distances, rarity }: &Ensemble| {
            let categorical = rarity.as_ref().map_or(&[][..], |rarity| &rarity.columns);
            let numeric = (0..width as u32).filter(|column| !categorical.contains(column)).count();
            numeric + categorical.len() == width && distances.iter().all(|own| numeric > 0 && own.is_valid_for(numeric))
        }),
        _ => None,
    }
}

impl Detector for Ensemble {
    fn score(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
        let mut scores = match (&self.distances, &self.rarity) {
            (None, _) => vec![0.0; rows.len()],
            (Some(distances), None) => distances.score(rows, cancellation)?,
            (Some(distances), Some(rarity)) => {
                distances.score(&numeric_columns(rows, &rarity.columns), cancellation)?
            }
        };
        self.rarity.iter().for_each(|rarity| rarity.add_to(&mut scores, rows));
        Ok(scores)
    }

    fn save(&self) -> Result<Vec<u8>, EncodeError> {
        postcard::to_vec(&(v2::ENSEMBLE, self.to_stored()))
    }
}

impl RowFunction for Ensemble {
    fn scores(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
        self.score(rows, cancellation)
    }
}

/// An ensemble travels to the workers in its stored form.
impl Serialize for Ensemble {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_stored().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Ensemble {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_stored(Deserialize::deserialize(deserializer)?).ok_or_else(|| de::Error::custom("no valid ensemble"))
    }
}

stored_as!(Ensemble => v2::Ensemble { distances => distances, rarity => rarity });
