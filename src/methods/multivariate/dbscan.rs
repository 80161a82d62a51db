//! Flags the rows that DBSCAN labels as noise (Ester, Kriegel, Sander and Xu, 1996).

use std::sync::OnceLock;

use datafusion_outliers_kernels::cancel::{CancellationToken, Cancelled};
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::neighbors::dbscan;
use datafusion_outliers_kernels::neighbors::dbscan::Subset;
use datafusion_outliers_kernels::neighbors::index::{NeighborIndex, Neighbour};

use super::detector::{DefaultThreshold, Detector, InMemoryDataset, SCALE, Train, Trained, load_if};
use super::knn::Knn;
use crate::format::EncodeError;
use crate::format::{Storable, detectors, stored_as};
use crate::methods::choices::Scale;
use crate::methods::method::{Method, MethodKind, nothing_to_check};
use crate::methods::options::{Allowed, OptionSpec, Setting};
use crate::methods::values::OptionValues;

pub(crate) static METHOD: Method = Method {
    name: "dbscan",
    outlier_is: "that DBSCAN leaves out of every cluster",
    options: &[&EPS, &MIN_SAMPLES, &SCALE_UNLESS_EPS],
    check: nothing_to_check,
    kind: MethodKind::Detector {
        score_is: "The distance to the nearest core row, as a multiple of eps: above 1 for noise.",
        takes_categories: false,
        train: Train::InMemory(train),
        load: |bytes, width| load_if(bytes, |dbscan: &Dbscan| dbscan.is_valid_for(width)),
    },
};

static EPS: OptionSpec = OptionSpec {
    name: "eps",
    about: "The radius of a neighbourhood",
    allowed: Allowed::POSITIVE,
    default: Setting::Absent("chosen from the data"),
};

static MIN_SAMPLES: OptionSpec = OptionSpec {
    name: "min_samples",
    about: "How many rows within eps, itself included, make a row a core",
    allowed: Allowed::Whole { least: 1, most: 1_000_000 },
    default: Setting::number(5, 0),
};

static SCALE_UNLESS_EPS: OptionSpec =
    OptionSpec { default: Setting::Absent("false if eps is given, and otherwise true"), ..SCALE };

/// The number of sampled rows from which the default `eps` is estimated.
const PROBES: usize = 2048;

struct Dbscan {
    neighbor_index: NeighborIndex,
    eps: f64,
    is_core: Vec<bool>,
    cores: OnceLock<Subset>,
    /// The cluster labels, computed on first use because only `dbscan_cluster` needs them.
    clusters: OnceLock<Vec<u32>>,
}

fn train(settings: &OptionValues, training: &InMemoryDataset) -> Result<Trained, Cancelled> {
    let (given_eps, mut least, cancellation) =
        (settings.given_number(&EPS), settings.whole(&MIN_SAMPLES), training.cancellation);
    if given_eps.is_none() && settings.given(&MIN_SAMPLES).is_none() {
        // A table of fewer rows would have no core row, and be noise throughout.
        least = least.min(training.points.len() as u64);
    }
    let scale = settings.choice(&SCALE_UNLESS_EPS).or(given_eps.map(|_| Scale::Raw));
    let (neighbor_index, of_row) = NeighborIndex::of(training.points, training.scaled(scale));
    let knn = Knn { neighbor_index, neighbours: (least - 1).max(1) as u32 };
    let eps = match given_eps {
        Some(eps) => eps.float,
        None => {
            let probes = training.as_dataset().sample(PROBES)?;
            knn.far_distance(&knn.score(&probes, cancellation)?, training)?.max(f64::MIN_POSITIVE)
        }
    };
    let is_core = dbscan::cores(&knn.neighbor_index, eps, least, cancellation)?;
    let dbscan =
        Dbscan { neighbor_index: knn.neighbor_index, eps, is_core, cores: OnceLock::new(), clusters: OnceLock::new() };

    let outer = || (0..dbscan.neighbor_index.len()).filter(|&index| !dbscan.is_core[index]);
    let queries: Vec<f64> = outer().flat_map(|index| dbscan.neighbor_index.at(index)).copied().collect();
    let mut of_place = vec![0.0; dbscan.neighbor_index.len()];
    outer()
        .zip(dbscan.nearest_cores(&queries, cancellation)?)
        .for_each(|(index, core)| of_place[index] = dbscan.score_of(core));
    let scores = of_row.iter().map(|&index| of_place[index as usize]).collect();
    Ok(Trained { detector: Box::new(dbscan), scores, default_threshold: DefaultThreshold::Above(1.0) })
}

impl Dbscan {
    fn is_valid_for(&self, width: usize) -> bool {
        self.neighbor_index.width() == width && self.is_core.len() == self.neighbor_index.len() && self.eps > 0.0
    }

    fn cores(&self) -> &Subset {
        self.cores.get_or_init(|| Subset::new(&self.is_core))
    }

    fn nearest_cores(
        &self,
        queries: &[f64],
        cancellation: &CancellationToken,
    ) -> Result<Vec<Option<Neighbour>>, Cancelled> {
        dbscan::nearest_member(&self.neighbor_index, self.cores(), queries, cancellation)
    }

    fn is_within_eps(&self, core: &Neighbour) -> bool {
        core.squared <= self.neighbor_index.squared(self.eps)
    }

    /// Returns the distance to the core point divided by `eps`. Squared distances decide what is noise, as in
    /// scikit-learn, so the rounded ratio is clamped to the side of 1 that agrees with them.
    fn score_of(&self, core: Option<Neighbour>) -> f64 {
        core.map_or(f64::INFINITY, |core| {
            let ratio = self.neighbor_index.distance(core.squared) / self.eps;
            if self.is_within_eps(&core) { ratio.min(1.0) } else { ratio.max(1f64.next_up()) }
        })
    }
}

impl Detector for Dbscan {
    fn score(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
        let cores = self.neighbor_index.for_rows(rows, |queries| self.nearest_cores(queries, cancellation))?;
        Ok(cores.into_iter().map(|core| self.score_of(core)).collect())
    }

    /// Assigns rows to clusters. A row on the border of two clusters joins that of its nearest core point.
    fn clusters(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<Option<u32>>, Cancelled> {
        let clusters = match self.clusters.get() {
            Some(clusters) => clusters,
            None => {
                let clusters = dbscan::clusters(&self.neighbor_index, self.cores(), self.eps, cancellation)?;
                self.clusters.get_or_init(|| clusters)
            }
        };
        let cores = self.neighbor_index.for_rows(rows, |queries| self.nearest_cores(queries, cancellation))?;
        Ok(cores
            .into_iter()
            .map(|core| core.filter(|core| self.is_within_eps(core)).map(|core| clusters[core.place as usize]))
            .collect())
    }

    fn save(&self) -> Result<Vec<u8>, EncodeError> {
        self.to_stored_bytes()
    }
}

stored_as!(Dbscan => detectors::Dbscan { neighbor_index => points, eps => eps, is_core => is_core; cores, clusters });
