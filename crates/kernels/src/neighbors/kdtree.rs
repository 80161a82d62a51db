//! A k-d tree that is searched by 64 queries at once, in leaves of 64 points.
//!
//! In few dimensions the boxes prune nearly everything. In many they prune nothing, and the same
//! search is a blocked brute force in which each leaf is loaded once for all queries.
//!
//! The tree is only a filter. It works in rounded coordinates, in single precision where that is enough, and reports
//! every point that may be within a query's reach (its current search radius). Callers decide by exact distances. In
//! single precision, coordinates are centred and weighted beforehand. In double precision, they are left as they are
//! and their differences are weighted, which is slower but as precise far from the center as near it.

use std::ops::Sub;

use rayon::prelude::*;

use crate::features::PARALLEL_VALUES;
use crate::numeric::scan::word;
use crate::rolling::sort::sortable;
use crate::simd::{has_avx512, vectorised};

pub const LEAF: usize = 64;

/// A rounded squared distance, as bits that sort like it.
pub type Key = u32;

/// The float type, `f32` or `f64`, in which a tree stores coordinates and computes distances.
pub trait TreeFloat: Copy + PartialOrd + Sub<Output = Self> + Send + Sync {
    const EPSILON: f64;
    const SMALLEST_POSITIVE: f64;
    /// Coordinates up to this size have squares that can be summed.
    const LARGEST: f64;

    /// Whether the coordinates already have their weights applied.
    const IS_WEIGHTED: bool;

    fn narrow(wide: f64) -> Self;
    fn plus_square(self, difference: Self, weight: f64) -> Self;
    fn key(self) -> Key;
    /// Returns an upper bound on all numbers that have this key.
    fn top_of(key: Key) -> f64;
}

macro_rules! coarse {
    ($float:ty, $bits:ty, largest: $largest:expr, is_weighted: $is_weighted:expr) => {
        impl TreeFloat for $float {
            const EPSILON: f64 = <$float>::EPSILON as f64;
            const SMALLEST_POSITIVE: f64 = <$float>::MIN_POSITIVE as f64;
            const LARGEST: f64 = $largest;
            const IS_WEIGHTED: bool = $is_weighted;

            #[inline(always)]
            fn narrow(wide: f64) -> Self {
                wide as $float
            }

            #[inline(always)]
            fn plus_square(self, difference: Self, weight: f64) -> Self {
                let term = if $is_weighted { difference } else { difference * weight as $float };
                term.mul_add(term, self)
            }

            #[inline(always)]
            fn key(self) -> Key {
                (self.to_bits() >> (<$bits>::BITS - Key::BITS)) as Key
            }

            #[inline(always)]
            fn top_of(key: Key) -> f64 {
                (Self::from_bits(((key + 1) as $bits) << (<$bits>::BITS - Key::BITS)) as f64).min(f64::INFINITY)
            }
        }
    };
}

coarse!(f32, u32, largest: 1e16, is_weighted: true);
coarse!(f64, u64, largest: f64::MAX, is_weighted: false);

/// The rounding error of one query's distances. It widens a distance to a reach that rounding cannot make too small.
#[derive(Clone, Copy)]
pub struct ErrorBound<F> {
    factor: f64,
    slack: f64,
    precision: std::marker::PhantomData<F>,
}

impl<F: TreeFloat> ErrorBound<F> {
    /// Returns a reach that covers every point within `distance`, which is in the tree's units.
    #[inline(always)]
    pub fn reach(self, distance: f64) -> Key {
        F::narrow((distance * self.factor + self.slack).powi(2)).key()
    }

    /// Returns a reach that covers every point that is no farther than one with this key.
    #[inline(always)]
    pub fn reach_of(self, key: Key) -> Key {
        self.reach(F::top_of(key).sqrt())
    }
}

/// The callbacks that direct a search and collect its results.
pub trait Visitor {
    /// Returns the initial search radius of every query, in the tree's units.
    fn radius(&self) -> f64;

    /// Returns whether a node, numbered by `node_of`, may hold anything of interest.
    #[inline(always)]
    fn admits(&self, _node: usize) -> bool {
        true
    }

    /// Visits a leaf. `hits` is a bitmask of its points that are within reach. Returns the query's new reach, or `None`
    /// to end its search.
    fn visit_leaf<F: TreeFloat>(
        &mut self,
        query: usize,
        leaf: usize,
        hits: u64,
        keys: &[Key; LEAF],
        reach: Key,
        error_bound: ErrorBound<F>,
    ) -> Option<Key>;
}

/// Returns the index of the node over the leaves `first..end`. Each node splits its leaves evenly between its children.
pub fn node_of(first: usize, end: usize) -> usize {
    if end - first == 1 { 2 * first } else { 2 * first.midpoint(end) - 1 }
}

/// A balanced k-d tree in flat arrays, whose nodes are indexed by `node_of`.
pub struct Tree<F> {
    width: usize,
    weights: Vec<f64>,
    /// The coordinates of the points, in one array per leaf and column. NaN pads the last leaf.
    leaves: Vec<[F; LEAF]>,
    /// The bounding boxes, as the least and greatest coordinate per node and column.
    boxes: Vec<[F; 2]>,
    /// The split of each inner node: a column, and a coordinate below which the first child is the nearer.
    cuts: Vec<(usize, F)>,
}

impl<F: TreeFloat> Tree<F> {
    /// Builds a tree over at least one point. `coordinate(point, column)` must give the points in the order of
    /// `build_order`.
    pub fn new(count: usize, weights: Vec<f64>, coordinate: impl Fn(usize, usize) -> f64 + Sync) -> Self {
        let (width, leaf_count) = (weights.len(), count.div_ceil(LEAF));
        let cell =
            |point: usize, column: usize| F::narrow(if point < count { coordinate(point, column) } else { f64::NAN });
        let lanes = (0..leaf_count * width).into_par_iter().with_min_len(PARALLEL_VALUES / LEAF);
        let leaves =
            lanes.map(|index| std::array::from_fn(|lane| cell(index / width * LEAF + lane, index % width))).collect();
        let (nodes, zero) = (2 * leaf_count - 1, F::narrow(0.0));
        let mut tree =
            Self { width, weights, leaves, boxes: vec![[zero; 2]; nodes * width], cuts: vec![(0, zero); nodes] };
        tree.enclose(0, leaf_count);
        tree
    }

    fn enclose(&mut self, first: usize, end: usize) {
        let (node, middle, width) = (node_of(first, end), first.midpoint(end), self.width);
        let hull = |[low, high]: [F; 2], [from, to]: [F; 2]| {
            [if from < low { from } else { low }, if to > high { to } else { high }]
        };
        if end - first == 1 {
            for (slot, lanes) in self.boxes[node * width..].iter_mut().zip(&self.leaves[first * width..end * width]) {
                *slot = lanes.iter().fold([lanes[0]; 2], |so_far, &coordinate| hull(so_far, [coordinate; 2]));
            }
            return;
        }
        self.enclose(first, middle);
        self.enclose(middle, end);
        let mut widest = F::narrow(0.0);
        for column in 0..width {
            let [left, right] =
                [node_of(first, middle), node_of(middle, end)].map(|child| self.boxes[child * width + column]);
            self.boxes[node * width + column] = hull(left, right);
            let lead = F::narrow(0.0).plus_square(right[0] - left[0], self.weights[column]);
            if right[0] > left[0] && lead >= widest {
                (widest, self.cuts[node]) = (lead, (column, right[0]));
            }
        }
    }

    /// Searches for at most `LEAF` queries, which should lie close together.
    pub fn search(&self, count: usize, coordinate: impl Fn(usize, usize) -> f64, visitor: &mut impl Visitor) {
        let mut tile = vec![[F::narrow(0.0); LEAF]; self.width];
        let gauges: [ErrorBound<F>; LEAF] = std::array::from_fn(|query| {
            let mut squares = 0.0;
            for (column, lanes) in tile.iter_mut().enumerate().filter(|_| query < count) {
                let exact = coordinate(query, column);
                lanes[query] = F::narrow(exact.clamp(-F::LARGEST, F::LARGEST));
                squares += if exact.abs() > F::LARGEST { f64::INFINITY } else { exact * exact };
            }
            // This allows for twice the error of one rounded distance, because a reach is derived from one such
            // distance and compared with another.
            let factor = 1.0 + (2 * self.width + 32) as f64 * F::EPSILON;
            let slack = if F::IS_WEIGHTED { 8.0 * F::EPSILON * squares.sqrt() } else { 0.0 }
                + 2.0 * (self.width as f64 * F::SMALLEST_POSITIVE).sqrt();
            ErrorBound { factor, slack, precision: std::marker::PhantomData }
        });
        let reaches = gauges.map(|error_bound| error_bound.reach(visitor.radius()));
        vectorised(
            #[inline(always)]
            || self.descend(&tile, u64::MAX >> (LEAF - count), reaches, &gauges, visitor),
        );
    }

    #[inline(always)]
    fn descend(
        &self,
        tile: &[[F; LEAF]],
        mut searching: u64,
        mut reaches: [Key; LEAF],
        gauges: &[ErrorBound<F>; LEAF],
        visitor: &mut impl Visitor,
    ) {
        let (endless, has_avx512) = (F::narrow(f64::INFINITY).key(), has_avx512());
        let mut pending = vec![(0, self.leaves.len() / self.width, searching)];
        while let Some((first, end, queries)) = pending.pop() {
            let node = node_of(first, end);
            if queries & searching == 0 || !visitor.admits(node) {
                continue;
            }
            let gaps = gaps(tile, &self.boxes[node * self.width..], &self.weights);
            let mut queries = queries & searching & word(|lane| gaps[lane].key() <= reaches[lane]);
            if end - first > 1 && queries != 0 {
                let (column, cut) = self.cuts[node];
                let lower = queries & word(|lane| tile[column][lane] < cut);
                let (mut near, mut far, mut others) =
                    ((first, first.midpoint(end)), (first.midpoint(end), end), queries & !lower);
                if others.count_ones() > lower.count_ones() {
                    (near, far, others) = (far, near, lower);
                }
                // All queries first visit the child that is nearer to the majority. The exceptions are those with no
                // bound yet, which would otherwise accept every point on that side.
                let unbounded = others & word(|lane| reaches[lane] >= endless);
                pending.extend([
                    (near.0, near.1, unbounded),
                    (far.0, far.1, queries),
                    (near.0, near.1, queries & !unbounded),
                ]);
                continue;
            }
            while queries != 0 {
                // Two queries at a time share the leaf's loads and hide each other's latency.
                let one = queries.trailing_zeros() as usize % LEAF;
                queries &= queries - 1;
                let other = if queries == 0 { one } else { queries.trailing_zeros() as usize % LEAF };
                queries &= queries.wrapping_sub(1);
                let leaf = &self.leaves[first * self.width..];
                let keys = match has_avx512 {
                    true => distances::<F, LEAF>(tile, [one, other], leaf, &self.weights),
                    false => distances::<F, 16>(tile, [one, other], leaf, &self.weights),
                };
                for (query, keys) in [one, other].into_iter().zip(&keys).take(1 + usize::from(one != other)) {
                    let reach = reaches[query];
                    let hits = word(|lane| keys[lane] <= reach);
                    if hits != 0 {
                        match visitor.visit_leaf(query, first, hits, keys, reach, gauges[query]) {
                            Some(reach) => reaches[query] = reach,
                            None => searching &= !(1 << query),
                        }
                    }
                }
            }
        }
    }
}

/// Returns each query's squared distance to a box.
#[inline(always)]
fn gaps<F: TreeFloat>(tile: &[[F; LEAF]], sides: &[[F; 2]], weights: &[f64]) -> [F; LEAF] {
    let mut sums = [F::narrow(0.0); LEAF];
    for ((lanes, &[low, high]), &weight) in tile.iter().zip(sides).zip(weights) {
        for (sum, &coordinate) in sums.iter_mut().zip(lanes) {
            let nearest = if coordinate > low { coordinate } else { low };
            *sum = sum.plus_square(coordinate - if nearest < high { nearest } else { high }, weight);
        }
    }
    sums
}

/// Returns the keys of two queries' distances to a leaf's points, of which it takes `POINTS` at a time. Their sums must
/// fit in the processor's registers, or the loop takes twice as long.
#[inline(always)]
fn distances<F: TreeFloat, const POINTS: usize>(
    tile: &[[F; LEAF]],
    queries: [usize; 2],
    leaf: &[[F; LEAF]],
    weights: &[f64],
) -> [[Key; LEAF]; 2] {
    let mut keys = [[0; LEAF]; 2];
    for first in (0..LEAF / POINTS).map(|part| part * POINTS) {
        let (mut ones, mut others) = ([F::narrow(0.0); POINTS], [F::narrow(0.0); POINTS]);
        for ((lanes, points), &weight) in tile.iter().zip(leaf).zip(weights) {
            let (one, other) = (lanes[queries[0]], lanes[queries[1]]);
            for lane in 0..POINTS {
                ones[lane] = ones[lane].plus_square(points[first + lane] - one, weight);
                others[lane] = others[lane].plus_square(points[first + lane] - other, weight);
            }
        }
        for lane in 0..POINTS {
            (keys[0][first + lane], keys[1][first + lane]) = (ones[lane].key(), others[lane].key());
        }
    }
    keys
}

/// Orders the rows so that each node's points are contiguous. The rows are halved recursively along the column in which
/// their weighted values vary most.
pub fn build_order(columns: &[Vec<f64>], weights: &[f64]) -> Vec<u32> {
    let mut entries: Vec<u64> = (0..columns[0].len() as u64).collect();
    split_node(&mut entries, columns, weights);
    entries.into_iter().map(|entry| entry as u32).collect()
}

/// Splits `entries` recursively. An entry's low 32 bits are its row index, and its high 32 bits hold a sort key.
fn split_node(entries: &mut [u64], columns: &[Vec<f64>], weights: &[f64]) {
    const PROBES: usize = 24;
    if entries.len() <= LEAF {
        return;
    }
    let probes: [usize; PROBES] = std::array::from_fn(|probe| entries[probe * entries.len() / PROBES] as u32 as usize);
    let variation =
        |column: &[f64]| probes.windows(2).map(|pair| (column[pair[0]] - column[pair[1]]).abs()).sum::<f64>();
    let variations = columns.iter().zip(weights).map(|(column, weight)| (variation(column) * weight, column));
    let Some((_, column)) = variations.max_by(|a, b| a.0.total_cmp(&b.0)) else { return };
    // Values are measured from one of the points, so the top 32 bits are precise enough however far out they lie.
    let origin = column[probes[0]];
    for entry in entries.iter_mut() {
        let row = *entry as u32;
        *entry = sortable(column[row as usize] - origin) & !u64::from(u32::MAX) | u64::from(row);
    }
    let (middle, in_parallel) = (entries.len().div_ceil(LEAF) / 2 * LEAF, entries.len() > PARALLEL_VALUES / 4);
    entries.select_nth_unstable(middle);
    let (left, right) = entries.split_at_mut(middle);
    if in_parallel {
        rayon::join(|| split_node(left, columns, weights), || split_node(right, columns, weights));
    } else {
        split_node(left, columns, weights);
        split_node(right, columns, weights);
    }
}
