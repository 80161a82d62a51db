//! The distinct points among some rows, indexed for exact neighbour searches.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use rayon::prelude::*;

use super::kdtree::{ErrorBound, Key, LEAF, Tree, TreeFloat, Visitor, build_order};
use crate::cancel::{CancellationToken, Cancelled};
use crate::features::{FARTHEST, FeatureMatrix};
use crate::numeric::scan::{set_bits, word};
use crate::sampling::hash_order::HashOrder;
use crate::stats::select::high_median;

/// The stored part of a `NeighborIndex`, from which the index can be rebuilt.
#[derive(Clone)]
pub struct UniquePoints {
    /// The factor that each column's differences are multiplied by. Scaling the coordinates instead would make equal
    /// differences round to unequal ones.
    pub weights: Vec<f64>,
    /// The coordinates of the points, row-major and in the tree's order.
    pub coordinates: Vec<f64>,
    /// The number of rows at each point.
    pub counts: Vec<u32>,
}

impl UniquePoints {
    /// Returns whether a fit could have produced these points.
    pub fn is_valid(&self) -> bool {
        let Self { weights, coordinates, counts } = self;
        !coordinates.is_empty()
            && weights.len().checked_mul(counts.len()) == Some(coordinates.len())
            && weights.iter().all(|weight| weight.is_finite() && *weight > 0.0)
            && coordinates.iter().all(|coordinate| coordinate.abs() <= FARTHEST)
            && !counts.contains(&0)
    }
}

/// A k-d tree over distinct points, for exact searches by weighted Euclidean distance.
pub struct NeighborIndex {
    pub locations: UniquePoints,
    /// A power of two that distances are multiplied by, so that their squares stay in range.
    scale_down: f64,
    zoomed_weights: Vec<f64>,
    center: Vec<f64>,
    /// The factor that converts distances scaled by `scale_down` to the tree's units.
    unit: f64,
    index: Index,
}

enum Index {
    Single(Tree<f32>),
    Double(Tree<f64>),
}

/// A point that a search found. `place` is its index among the distinct points.
#[derive(Clone, Copy, Debug)]
pub struct Neighbour {
    /// The squared distance, scaled by the index's `scale_down` before squaring. It decides which neighbours are tied.
    pub squared: f64,
    pub place: u32,
}

impl NeighborIndex {
    /// Rebuilds the index. Returns `None` if no fit could have produced these points.
    pub fn from_locations(locations: UniquePoints) -> Option<Self> {
        locations.is_valid().then(|| Self::index(locations))
    }

    /// Indexes the distinct rows of `points`, which must not be empty. Also returns the point index of each row.
    pub fn of(points: &FeatureMatrix, weights: Vec<f64>) -> (Self, Vec<u32>) {
        let order = HashOrder::new(points).order();
        let firsts = order.firsts();
        // The points are numbered in hash order, so that no choice in the tree depends on the order of the input.
        let distinct = points.select(&firsts);
        let arranged = build_order(&distinct.columns, &weights);
        let (mut of_row, mut counts) = (vec![0; points.len()], vec![1; firsts.len()]);
        arranged.iter().zip(0..).for_each(|(&number, place)| of_row[firsts[number as usize] as usize] = place);
        for equal in order.ties.iter().map(|ties| &order.rows[ties.clone()]) {
            let place = of_row[equal[0] as usize];
            equal.iter().for_each(|&row| of_row[row as usize] = place);
            counts[place as usize] = equal.len() as u32;
        }
        (Self::index(UniquePoints { coordinates: distinct.by_row(&arranged), weights, counts }), of_row)
    }

    fn index(locations: UniquePoints) -> Self {
        let (count, width, coordinates) = (locations.counts.len(), locations.weights.len(), &locations.coordinates);
        let median = |column: usize| {
            let mut probes: Vec<f64> =
                (0..count).step_by(count.div_ceil(101)).map(|place| coordinates[place * width + column]).collect();
            high_median(&mut probes)
        };
        let center: Vec<f64> = (0..width).map(median).collect();
        // This measures a leaf's distance from the center and its size, each in the column where it is largest.
        let measure = |leaf: &[f64]| {
            let (mut out, mut size) = (0f64, 0f64);
            for place in leaf.chunks_exact(width) {
                for (((coordinate, first), center), weight) in
                    place.iter().zip(leaf).zip(&center).zip(&locations.weights)
                {
                    out = out.max((coordinate - center).abs() * weight);
                    size = size.max((coordinate - first).abs() * weight);
                }
            }
            (out, size)
        };
        let leaves: Vec<(f64, f64)> = coordinates.par_chunks(LEAF * width).with_min_len(64).map(measure).collect();
        let extent = leaves.iter().fold(0.0, |extent, &(out, _)| out.max(extent));
        let heaviest = locations.weights.iter().fold(0.0, |heaviest, weight| weight.max(heaviest));
        // The extent is scaled far up, to leave room below it for differences 1e270 times smaller.
        let exponent = if extent > 0.0 { 400.0 - extent.log2().ceil() } else { 0.0 };
        let scale_down = exponent.min(1000.0 - heaviest.log2().ceil()).clamp(-1000.0, 1000.0).exp2();
        let zoomed_weights: Vec<f64> = locations.weights.iter().map(|weight| weight * scale_down).collect();

        // Single precision is twice as fast, so it is used if it can tell the points of most leaves apart.
        let blurred = leaves.iter().filter(|&&(out, size)| size < out * 1e-4 || size < extent * 1e-28).count();
        let is_single = blurred <= leaves.len() / 100 && extent > 0.0 && extent.is_finite();
        let unit = if is_single { 1e14 / (extent * scale_down) } else { 1.0 };
        let coordinate = |place: usize, column: usize| {
            (coordinates[place * width + column] - center[column]) * zoomed_weights[column] * unit
        };
        let index = if is_single {
            Index::Single(Tree::new(count, vec![1.0; width], coordinate))
        } else {
            Index::Double(Tree::new(count, zoomed_weights.clone(), |place, column| coordinates[place * width + column]))
        };
        Self { locations, scale_down, zoomed_weights, center, unit, index }
    }

    pub fn len(&self) -> usize {
        self.locations.counts.len()
    }

    pub fn width(&self) -> usize {
        self.center.len()
    }

    /// Returns the coordinates of all points, row-major. These are the queries for each point's own neighbours.
    pub fn all(&self) -> &[f64] {
        &self.locations.coordinates
    }

    #[inline(always)]
    pub fn at(&self, place: usize) -> &[f64] {
        &self.all()[place * self.width()..][..self.width()]
    }

    #[inline(always)]
    pub fn neighbour(&self, query: &[f64], place: usize) -> Neighbour {
        let terms = query.iter().zip(self.at(place)).zip(&self.zoomed_weights);
        Neighbour {
            squared: terms.fold(0.0, |sum, ((a, b), weight)| sum + ((a - b) * weight).powi(2)),
            place: place as u32,
        }
    }

    pub fn distance(&self, squared: f64) -> f64 {
        squared.sqrt() / self.scale_down
    }

    pub fn squared(&self, distance: f64) -> f64 {
        (distance * self.scale_down).powi(2)
    }

    /// Returns the radius with which a `Visitor` sees every point within `distance`.
    pub fn radius(&self, distance: f64) -> f64 {
        distance * self.scale_down * self.unit
    }

    /// Runs the search for at most `LEAF` queries, given row-major.
    pub fn search(&self, queries: &[f64], visitor: &mut impl Visitor) {
        let width = self.width();
        let coordinate = |query: usize, column: usize| {
            (queries[query * width + column] - self.center[column]) * self.zoomed_weights[column] * self.unit
        };
        match &self.index {
            Index::Single(tree) => tree.search(queries.len() / width, coordinate, visitor),
            Index::Double(tree) => {
                tree.search(queries.len() / width, |query, column| queries[query * width + column], visitor)
            }
        }
    }

    /// Calls `answer` with the rows in row-major form, reordered so that near ones are adjacent. Returns its results in
    /// the original order of the rows.
    pub fn for_rows<R: Clone + Default>(
        &self,
        rows: &FeatureMatrix,
        answer: impl FnOnce(&[f64]) -> Result<Vec<R>, Cancelled>,
    ) -> Result<Vec<R>, Cancelled> {
        let arranged = build_order(&rows.columns, &self.locations.weights);
        let mut answers = vec![R::default(); rows.len()];
        arranged.iter().zip(answer(&rows.by_row(&arranged))?).for_each(|(&row, answer)| answers[row as usize] = answer);
        Ok(answers)
    }

    /// Runs `search` in parallel on each tile of `LEAF` queries, and concatenates the results.
    pub fn each_tile<S: Send, R: Send>(
        &self,
        queries: &[f64],
        cancellation: &CancellationToken,
        scratch: impl Fn() -> S + Sync + Send,
        search: impl Fn(&mut S, &[f64], &mut Vec<R>) + Sync + Send,
    ) -> Result<Vec<R>, Cancelled> {
        let (start, done) = (Instant::now(), AtomicUsize::new(0));
        let tiles = queries.par_chunks(LEAF * self.width()).with_max_len(256).try_fold(
            || (scratch(), Vec::new()),
            |(mut scratch, mut answers), tile| {
                cancellation.check()?;
                search(&mut scratch, tile, &mut answers);
                let done = done.fetch_add(tile.len(), Ordering::Relaxed) + tile.len();
                cancellation.report(done as f64 / queries.len() as f64, start.elapsed());
                Ok((scratch, answers))
            },
        );
        let stretches: Vec<Vec<R>> =
            tiles.map(|stretch| stretch.map(|(_, answers)| answers)).collect::<Result<_, _>>()?;
        let mut answers = Vec::with_capacity(queries.len() / self.width());
        stretches.into_iter().for_each(|stretch| answers.extend(stretch));
        Ok(answers)
    }

    /// Calls `answer` with each query and its `wanted` nearest points, nearest first, including all that are tied with
    /// the last. A point that coincides with the query counts as a neighbour.
    pub fn nearest<R: Send>(
        &self,
        queries: &[f64],
        wanted: usize,
        cancellation: &CancellationToken,
        answer: impl Fn(&[f64], &[Neighbour]) -> R + Sync + Send,
    ) -> Result<Vec<R>, Cancelled> {
        let wanted = wanted.min(self.len());
        let scratch = || (Nearest { wanted, candidates: vec![Vec::new(); LEAF], limits: [0; LEAF] }, Vec::new());
        self.each_tile(queries, cancellation, scratch, |(visitor, neighbours), tile, answers| {
            visitor.limits.fill(wanted);
            self.search(tile, visitor);
            for (query, candidates) in tile.chunks_exact(self.width()).zip(&mut visitor.candidates) {
                // Sorting by the rounded keys first leaves the neighbours nearly in order, so the exact sort is one
                // pass.
                candidates.sort_unstable();
                neighbours.clear();
                neighbours
                    .extend(candidates.drain(..).map(|candidate| self.neighbour(query, candidate as u32 as usize)));
                neighbours.sort_unstable_by_key(|neighbour| (neighbour.squared.to_bits(), neighbour.place));
                answers.push(answer(query, with_ties(neighbours, wanted)));
            }
        })
    }
}

/// Returns the first `wanted` of the sorted neighbours, and all that are tied with the last of them.
pub fn with_ties(neighbours: &[Neighbour], wanted: usize) -> &[Neighbour] {
    match neighbours.get(wanted - 1) {
        Some(last) => {
            &neighbours[..wanted + neighbours[wanted..].iter().take_while(|next| next.squared == last.squared).count()]
        }
        None => neighbours,
    }
}

struct Nearest {
    wanted: usize,
    /// The candidates of each query. Each packs a key above a point index in one integer, which makes selection fast.
    candidates: Vec<Vec<u64>>,
    /// The number of candidates at which each query drops its worst ones.
    limits: [usize; LEAF],
}

impl Visitor for Nearest {
    fn radius(&self) -> f64 {
        f64::INFINITY
    }

    #[inline(always)]
    fn visit_leaf<F: TreeFloat>(
        &mut self,
        query: usize,
        leaf: usize,
        mut hits: u64,
        keys: &[Key; LEAF],
        mut reach: Key,
        error_bound: ErrorBound<F>,
    ) -> Option<Key> {
        let candidates = &mut self.candidates[query];
        if hits.count_ones() as usize > self.wanted + 4 {
            reach = reach.min(error_bound.reach_of(bound_of_least(keys, reach, self.wanted)));
            hits = word(|lane| keys[lane] <= reach);
            self.limits[query] = self.limits[query].max(self.wanted * 2);
        }
        candidates.extend(set_bits(hits).map(|lane| u64::from(keys[lane]) << 32 | (leaf * LEAF + lane) as u64));
        if candidates.len() >= self.limits[query] {
            let last = *candidates.select_nth_unstable(self.wanted - 1).1;
            reach = reach.min(error_bound.reach_of((last >> 32) as Key));
            candidates.retain(|candidate| (candidate >> 32) as Key <= reach);
            self.limits[query] = candidates.len() + candidates.len() / 2 + 4;
        }
        Some(reach)
    }
}

/// Bisects below `high` for a key that bounds the `wanted` smallest of `keys`, and few others.
#[inline(always)]
fn bound_of_least(keys: &[Key; LEAF], high: Key, wanted: usize) -> Key {
    let mut high = keys.iter().fold(0, |most, &key| most.max(if key <= high { key } else { 0 }));
    let mut low = high.saturating_sub(1 << 26);
    for _ in 0..7 {
        let middle = low.midpoint(high);
        let enough = keys.iter().map(|&key| u32::from(key <= middle)).sum::<u32>() as usize >= wanted;
        (low, high) = std::hint::select_unpredictable(enough, (low, middle), (middle, high));
    }
    high
}
