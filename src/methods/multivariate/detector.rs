//! What the methods for several columns have in common.

use std::cell::OnceCell;

use datafusion_outliers_kernels::cancel::{Stop, Stopped};
use datafusion_outliers_kernels::features::Points;
use datafusion_outliers_kernels::numeric::scalar::Span;
use datafusion_outliers_kernels::sampling::hash_order::Shuffle;
use datafusion_outliers_kernels::stats::profile::{Profile, ask_scores};

use super::dataset::{Decoder, Population, Portable, ScoreQuestion};
use crate::format::Storable;
use crate::methods::choices::Scale;
use crate::methods::options::{Allowed, Opt, Setting};
use crate::methods::values::OptionValues;

/// A fitted method. Each result for a row depends on that row alone.
pub trait Detector: Send + Sync {
    /// Higher is more unusual. Never NaN.
    fn score(&self, rows: &Points, stop: &Stop) -> Result<Vec<f64>, Stopped>;

    /// For each row, what each column would be expected to hold, if it knows better than `Examples`.
    fn expect(&self, _rows: &Points, _: &Stop) -> Result<Option<Vec<Vec<Expectation>>>, Stopped> {
        Ok(None)
    }

    /// Whether each row with such a score is an outlier, for `DefaultCut::Judged`.
    fn judge(&self, rows: &Points, _scores: &[f64], _: &Stop) -> Result<Vec<bool>, Stopped> {
        Ok(vec![false; rows.len()])
    }

    fn clusters(&self, rows: &Points, _: &Stop) -> Result<Vec<Option<u32>>, Stopped> {
        Ok(vec![None; rows.len()])
    }

    /// The inverse of the method's `load`.
    fn save(&self) -> postcard::Result<Vec<u8>>;
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Expectation {
    pub value: f64,
    /// How far the row is from that, in a unit that all its columns share.
    pub surprise: f64,
}

#[derive(Clone, Copy, Debug)]
pub enum Train {
    /// Needs all rows in memory.
    Held(fn(&OptionValues, &Training) -> Result<Trained, Stopped>),
    /// Works through a [`Population`]. The decoders are those of the functions that it sends to the rows.
    InPasses(fn(&OptionValues, &dyn Population) -> Result<Trained, Stopped>, &'static [Decoder]),
}

/// `None` unless the bytes hold a sound detector for so many columns.
pub type Load = fn(&[u8], usize) -> Option<Box<dyn Detector>>;

pub struct Trained {
    pub detector: Box<dyn Detector>,
    /// Of the training rows, if they are in memory.
    pub scores: Vec<f64>,
    pub default_cut: DefaultCut,
}

/// What is flagged without `threshold` or `contamination`. On clean data that can be nothing.
#[derive(Clone, Copy)]
pub enum DefaultCut {
    Above(f64),
    /// For scores that say which rows are the most unusual but not whether any is.
    Judged,
}

/// One group's rows in memory, with what several methods need of them.
pub struct Training<'a> {
    pub points: &'a Points,
    pub profiles: Vec<Profile>,
    pub stop: &'a Stop,
    shuffle: OnceCell<Shuffle<'a>>,
}

impl<'a> Training<'a> {
    /// Of at least one row.
    pub fn new(points: &'a Points, stop: &'a Stop) -> Result<Self, Stopped> {
        let profiles =
            points.each_column(|_, column| Profile::of(column, stop)).into_iter().collect::<Result<_, _>>()?;
        Ok(Self::with_profiles(points, profiles, stop))
    }

    pub fn with_profiles(points: &'a Points, profiles: Vec<Profile>, stop: &'a Stop) -> Self {
        Self { points, profiles, stop, shuffle: OnceCell::new() }
    }

    /// The only order that a method may sample or sum in.
    pub fn shuffle(&self) -> &Shuffle<'a> {
        self.shuffle.get_or_init(|| Shuffle::new(self.points))
    }

    pub fn as_population(&self) -> &(dyn Population + 'a) {
        self
    }

    /// The weights that a value of `scale` asks for.
    pub fn scaled(&self, scale: Option<Scale>) -> Vec<f64> {
        self.as_population().weights(|profile| match scale {
            Some(Scale::Raw) => 1.0,
            Some(Scale::Robust) if profile.iqr > 0.0 => profile.iqr,
            Some(Scale::Robust) => profile.spread,
            _ => profile.deviation,
        })
    }
}

impl Population for Training<'_> {
    fn count(&self) -> usize {
        self.points.len()
    }

    fn profiles(&self) -> &[Profile] {
        &self.profiles
    }

    fn stop(&self) -> &Stop {
        self.stop
    }

    fn at(&self, places: &[usize]) -> Result<Points, Stopped> {
        Ok(self.points.select(&self.shuffle().at(places)))
    }

    fn sums(&self, summand: &dyn Portable) -> Result<Vec<f64>, Stopped> {
        Ok(summand.sums(self.points, self.stop)?.into_iter().map(f64::from).collect())
    }

    fn score(&self, probe: &dyn Portable) -> Result<Vec<f64>, Stopped> {
        probe.scores(self.points, self.stop)
    }

    fn about_scores(&self, scores: &[f64], question: ScoreQuestion) -> Result<Span, Stopped> {
        ask_scores(scores, self.stop, question)
    }
}

/// For a method's `load`.
pub fn load_if<D: Detector + Storable + 'static>(
    bytes: &[u8],
    is_sound: impl Fn(&D) -> bool,
) -> Option<Box<dyn Detector>> {
    D::from_stored_bytes(bytes).filter(is_sound).map(|detector| Box::new(detector) as _)
}

pub static THRESHOLD: Opt = Opt {
    name: "threshold",
    about: "Flags the scores above this",
    allowed: Allowed::Number { holds: |_| true, in_words: "a finite number" },
    default: Setting::Absent("a cut that can find nothing"),
};

pub static CONTAMINATION: Opt = Opt {
    name: "contamination",
    about: "Flags this share of the rows, those with the highest scores",
    allowed: Allowed::Number {
        holds: |share| share > 0.0 && share <= 0.5,
        in_words: "a share above 0 and up to 0.5, such as 0.01 for 1%",
    },
    default: Setting::Absent("none"),
};

pub static SCALE: Opt = Opt {
    name: "scale",
    about: "true standardises each column, 'robust' divides it by its interquartile range, and false keeps its units",
    allowed: Allowed::Word(&["true", "false", "robust"]),
    default: Setting::Word("true"),
};

pub static NEIGHBORS: Opt = Opt {
    name: "neighbors",
    about: "How many neighbours a row is compared with. By default half of the rows, where there are at most 20",
    allowed: Allowed::Whole { least: 1, most: 10_000 },
    default: Setting::number(20, 0),
};

/// With all other rows as its neighbours, every row would look alike.
pub fn neighbours(settings: &OptionValues, training: &Training) -> u32 {
    let (wanted, rows) = (settings.whole(&NEIGHBORS) as usize, training.points.len());
    (if settings.given(&NEIGHBORS).is_none() && rows <= wanted { (rows / 2).max(1) } else { wanted }) as u32
}

pub static SEED: Opt = Opt {
    name: "seed",
    about: "Decides the random choices",
    allowed: Allowed::Whole { least: 0, most: 1 << 53 },
    default: Setting::number(0, 0),
};

pub fn one_cut_at_most(settings: &OptionValues) -> Result<(), String> {
    match settings.given(&THRESHOLD).and(settings.given(&CONTAMINATION)) {
        Some(_) => Err("threshold and contamination both say what is flagged. Give one of them".into()),
        None => Ok(()),
    }
}
