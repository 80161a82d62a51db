//! The local outlier factor of Breunig, Kriegel, Ng and Sander (2000).
//!
//! As in the paper, all points that are tied at the k-distance are neighbours, and the k-distance counts distinct
//! points. So duplicates never make a density infinite.

use datafusion_outliers_kernels::cancel::{CancellationToken, Cancelled};
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::neighbors::index::{NeighborIndex, Neighbour, with_ties};
use datafusion_outliers_kernels::neighbors::kdtree::LEAF;
use rayon::prelude::*;

use super::detector::{
    CONTAMINATION, DefaultThreshold, Detector, InMemoryDataset, NEIGHBORS, SCALE, THRESHOLD, Train, Trained, load_if,
    neighbours, one_threshold_at_most,
};
use crate::format::EncodeError;
use crate::format::{Storable, detectors, stored_as};
use crate::methods::method::{Method, MethodKind};
use crate::methods::values::OptionValues;

pub(crate) static METHOD: Method = Method {
    name: "lof",
    outlier_is: "in a much thinner spot than its neighbours are (by default, a local outlier factor above 1.5)",
    options: &[&NEIGHBORS, &SCALE, &THRESHOLD, &CONTAMINATION],
    check: one_threshold_at_most,
    kind: MethodKind::Detector {
        score_is: "The local outlier factor: about 1 for a row that is as crowded as its neighbours.",
        takes_categories: false,
        train: Train::InMemory(train),
        load: |bytes, width| load_if(bytes, |lof: &Lof| lof.is_valid_for(width)),
    },
};

const CUSTOMARY_CUT: f64 = 1.5;
/// Neighbour lists longer than this are recomputed instead of cached, so that memory stays linear in the rows.
const LONGEST_LIST_KEPT: usize = 256;

struct Lof {
    neighbor_index: NeighborIndex,
    neighbours: u32,
    /// The k-distance of each distinct point.
    k_distances: Vec<f64>,
    /// The inverse of the local reachability density of each distinct point.
    mean_reaches: Vec<f64>,
}

fn train(settings: &OptionValues, training: &InMemoryDataset) -> Result<Trained, Cancelled> {
    let (neighbor_index, of_row) = NeighborIndex::of(training.points, training.scaled(settings.choice(&SCALE)));
    let mut lof = Lof {
        neighbor_index,
        neighbours: neighbours(settings, training),
        k_distances: Vec::new(),
        mean_reaches: Vec::new(),
    };
    let search = |_: &[f64], nearest: &[Neighbour]| {
        let list: Option<Box<[u32]>> =
            (nearest.len() <= LONGEST_LIST_KEPT).then(|| nearest.iter().map(|near| near.place).collect());
        (lof.neighbor_index.distance(nearest[nearest.len() - 1].squared), list)
    };
    let lists: Vec<_>;
    (lof.k_distances, lists) = lof
        .neighbor_index
        .nearest(lof.neighbor_index.all(), lof.neighbours as usize + 1, training.cancellation, search)?
        .into_iter()
        .unzip();
    lof.mean_reaches = lof.for_each_place(&lists, training.cancellation, Lof::mean_reach)?;
    let of_place = lof.for_each_place(&lists, training.cancellation, Lof::factor)?;
    let scores = of_row.iter().map(|&index| of_place[index as usize]).collect();
    Ok(Trained { detector: Box::new(lof), scores, default_threshold: DefaultThreshold::Above(CUSTOMARY_CUT) })
}

impl Lof {
    fn is_valid_for(&self, width: usize) -> bool {
        let per_place = [self.k_distances.len(), self.mean_reaches.len()];
        self.neighbor_index.width() == width && self.neighbours > 0 && per_place == [self.neighbor_index.len(); 2]
    }

    fn for_each_place(
        &self,
        lists: &[Option<Box<[u32]>>],
        cancellation: &CancellationToken,
        answer: impl Fn(&Self, &[Neighbour]) -> f64 + Sync,
    ) -> Result<Vec<f64>, Cancelled> {
        let mut answers = vec![0.0; lists.len()];
        let tiles = answers
            .par_chunks_mut(LEAF)
            .zip(lists.par_chunks(LEAF))
            .zip(self.neighbor_index.all().par_chunks(LEAF * self.neighbor_index.width()));
        tiles.try_for_each_init(Vec::new, |nearest, ((answers, lists), tile)| {
            cancellation.check()?;
            if lists.contains(&None) {
                answers.copy_from_slice(&self.neighbor_index.nearest(
                    tile,
                    self.neighbours as usize + 1,
                    cancellation,
                    |_, nearest| answer(self, nearest),
                )?);
                return Ok(());
            }
            for ((slot, list), query) in
                answers.iter_mut().zip(lists.iter().flatten()).zip(tile.chunks_exact(self.neighbor_index.width()))
            {
                nearest.clear();
                nearest.extend(list.iter().map(|&index| self.neighbor_index.neighbour(query, index as usize)));
                *slot = answer(self, nearest);
            }
            Ok(())
        })?;
        Ok(answers)
    }

    /// Returns the mean of `term` over a row's neighbours, which include the duplicates of the row.
    fn mean(&self, nearest: &[Neighbour], term: impl Fn(&Neighbour) -> f64) -> f64 {
        let is_known = nearest[0].squared == 0.0;
        let nearest = if is_known { nearest } else { with_ties(nearest, self.neighbours as usize) };
        let (mut sum, mut rows) = (0.0, 0.0);
        for (rank, near) in nearest.iter().enumerate() {
            let count =
                f64::from(self.neighbor_index.locations.counts[near.place as usize] - u32::from(is_known && rank == 0));
            (sum, rows) = (sum + count * term(near), rows + count);
        }
        sum / rows
    }

    fn mean_reach(&self, nearest: &[Neighbour]) -> f64 {
        self.mean(nearest, |near| self.neighbor_index.distance(near.squared).max(self.k_distances[near.place as usize]))
    }

    fn factor(&self, nearest: &[Neighbour]) -> f64 {
        let own = if nearest[0].squared == 0.0 {
            self.mean_reaches[nearest[0].place as usize]
        } else {
            self.mean_reach(nearest)
        };
        let factor = self.mean(nearest, |near| own / self.mean_reaches[near.place as usize]);
        // If all rows are equal, none has a lower density than the others.
        if factor.is_nan() { 1.0 } else { factor }
    }
}

impl Detector for Lof {
    fn score(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
        self.neighbor_index.for_rows(rows, |queries| {
            self.neighbor_index
                .nearest(queries, self.neighbours as usize + 1, cancellation, |_, nearest| self.factor(nearest))
        })
    }

    fn save(&self) -> Result<Vec<u8>, EncodeError> {
        self.to_stored_bytes()
    }
}

stored_as!(Lof => detectors::Lof {
    neighbor_index => points,
    neighbours => neighbors,
    k_distances => k_distances,
    mean_reaches => mean_reach_distances,
});
