//! The noise of DBSCAN (Ester, Kriegel, Sander and Xu, 1996).

use std::sync::OnceLock;

use datafusion_outliers_kernels::cancel::{Stop, Stopped};
use datafusion_outliers_kernels::features::Points;
use datafusion_outliers_kernels::neighbors::dbscan;
use datafusion_outliers_kernels::neighbors::dbscan::Subset;
use datafusion_outliers_kernels::neighbors::index::{Neighbour, Places};

use super::detector::{DefaultCut, Detector, SCALE, Train, Trained, Training, load_if};
use super::knn::Knn;
use crate::format::{Storable, detectors, stored_as};
use crate::methods::choices::Scale;
use crate::methods::method::{Kind, Method, nothing_to_check};
use crate::methods::options::{Allowed, Opt, Setting};
use crate::methods::values::OptionValues;

pub static METHOD: Method = Method {
    name: "dbscan",
    outlier_is: "that DBSCAN leaves out of every cluster",
    options: &[&EPS, &MIN_SAMPLES, &SCALE_UNLESS_EPS],
    check: nothing_to_check,
    kind: Kind::Detector {
        score_is: "The distance to the nearest core row, as a multiple of eps: above 1 for noise.",
        train: Train::Held(train),
        load: |bytes, width| load_if(bytes, |dbscan: &Dbscan| dbscan.is_sound(width)),
    },
};

static EPS: Opt = Opt {
    name: "eps",
    about: "The radius of a neighbourhood",
    allowed: Allowed::POSITIVE,
    default: Setting::Absent("chosen from the data"),
};

static MIN_SAMPLES: Opt = Opt {
    name: "min_samples",
    about: "How many rows within eps, itself included, make a row a core",
    allowed: Allowed::Whole { least: 1, most: 1_000_000 },
    default: Setting::number(5, 0),
};

static SCALE_UNLESS_EPS: Opt = Opt { default: Setting::Absent("false if eps is given, and otherwise true"), ..SCALE };

/// How many rows `eps` is chosen from.
const PROBES: usize = 2048;

struct Dbscan {
    places: Places,
    eps: f64,
    is_core: Vec<bool>,
    cores: OnceLock<Subset>,
    /// Only `dbscan_cluster` needs them.
    clusters: OnceLock<Vec<u32>>,
}

fn train(settings: &OptionValues, training: &Training) -> Result<Trained, Stopped> {
    let (given_eps, least, stop) = (settings.given_number(&EPS), settings.whole(&MIN_SAMPLES), training.stop);
    let scale = settings.choice(&SCALE_UNLESS_EPS).or(given_eps.map(|_| Scale::Raw));
    let (places, of_row) = Places::of(training.points, training.scaled(scale));
    let knn = Knn { places, neighbours: (least - 1).max(1) as u32 };
    let eps = match given_eps {
        Some(eps) => eps.float,
        None => {
            let probes = training.as_population().sample(PROBES)?;
            knn.far_distance(&knn.score(&probes, stop)?, training)?.max(f64::MIN_POSITIVE)
        }
    };
    let is_core = dbscan::cores(&knn.places, eps, least, stop)?;
    let dbscan = Dbscan { places: knn.places, eps, is_core, cores: OnceLock::new(), clusters: OnceLock::new() };

    let outer = || (0..dbscan.places.len()).filter(|&place| !dbscan.is_core[place]);
    let queries: Vec<f64> = outer().flat_map(|place| dbscan.places.at(place)).copied().collect();
    let mut of_place = vec![0.0; dbscan.places.len()];
    outer()
        .zip(dbscan.nearest_cores(&queries, stop)?)
        .for_each(|(place, core)| of_place[place] = dbscan.score_of(core));
    let scores = of_row.iter().map(|&place| of_place[place as usize]).collect();
    Ok(Trained { detector: Box::new(dbscan), scores, default_cut: DefaultCut::Above(1.0) })
}

impl Dbscan {
    fn is_sound(&self, width: usize) -> bool {
        self.places.width() == width && self.is_core.len() == self.places.len() && self.eps > 0.0
    }

    fn cores(&self) -> &Subset {
        self.cores.get_or_init(|| Subset::new(&self.is_core))
    }

    fn nearest_cores(&self, queries: &[f64], stop: &Stop) -> Result<Vec<Option<Neighbour>>, Stopped> {
        dbscan::nearest_member(&self.places, self.cores(), queries, stop)
    }

    fn is_within_eps(&self, core: &Neighbour) -> bool {
        core.squared <= self.places.squared(self.eps)
    }

    /// Squares decide, as in scikit-learn, and the rounded root is kept on their side of 1.
    fn score_of(&self, core: Option<Neighbour>) -> f64 {
        core.map_or(f64::INFINITY, |core| {
            let ratio = self.places.distance(core.squared) / self.eps;
            if self.is_within_eps(&core) { ratio.min(1.0) } else { ratio.max(1f64.next_up()) }
        })
    }
}

impl Detector for Dbscan {
    fn score(&self, rows: &Points, stop: &Stop) -> Result<Vec<f64>, Stopped> {
        let cores = self.places.for_rows(rows, |queries| self.nearest_cores(queries, stop))?;
        Ok(cores.into_iter().map(|core| self.score_of(core)).collect())
    }

    /// A row on the border of two clusters joins that of its nearest core.
    fn clusters(&self, rows: &Points, stop: &Stop) -> Result<Vec<Option<u32>>, Stopped> {
        let clusters = match self.clusters.get() {
            Some(clusters) => clusters,
            None => {
                let clusters = dbscan::clusters(&self.places, self.cores(), self.eps, stop)?;
                self.clusters.get_or_init(|| clusters)
            }
        };
        let cores = self.places.for_rows(rows, |queries| self.nearest_cores(queries, stop))?;
        Ok(cores
            .into_iter()
            .map(|core| core.filter(|core| self.is_within_eps(core)).map(|core| clusters[core.place as usize]))
            .collect())
    }

    fn save(&self) -> postcard::Result<Vec<u8>> {
        self.to_stored_bytes()
    }
}

stored_as!(Dbscan => detectors::Dbscan { places => points, eps => eps, is_core => is_core; cores, clusters });
