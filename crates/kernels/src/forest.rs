//! The isolation forest of Liu, Ting and Zhou (2008), with scikit-learn's trees and formula.

use std::sync::OnceLock;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::cancel::{CancellationToken, Cancelled};
use crate::features::FeatureMatrix;
use crate::numeric::native::NativeNumeric;
use crate::sampling::rng::SeededRng;
use crate::simd::vectorised;

/// The number of rows that pass through a tree together.
const BLOCK: usize = 256;
/// The most splits that a tree may have in a `Sweep`. A larger tree is faster to walk row by row.
const MAX_SPLITS_SWEPT: usize = 511;

/// A fitted isolation forest.
#[derive(Serialize, Deserialize)]
pub struct Forest {
    pub trees: Vec<Tree>,
    /// The number of rows that each tree was grown on.
    pub sample_size: u64,
    #[serde(skip)]
    pub sweep: OnceLock<Option<Sweep>>,
}

/// One isolation tree.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tree {
    /// The splits in preorder: each node, then its left subtree, then its right subtree.
    pub splits: Vec<Split>,
    /// The path length of each leaf from left to right: its depth plus the expected length of the rest of the path.
    pub paths: Vec<f64>,
}

/// An inner node of an isolation tree.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Split {
    pub column: u32,
    /// Greater values go right.
    pub threshold: f64,
    pub first_right_leaf: u32,
}

/// Returns the mean length of a failed search in a binary search tree of `rows` keys.
fn expected_path(rows: u64) -> f64 {
    match rows as f64 {
        ..2.0 => 0.0,
        2.0 => 1.0,
        rows => 2.0 * ((rows - 1.0).ln() + std::f64::consts::EULER_GAMMA) - 2.0 * (rows - 1.0) / rows,
    }
}

impl Clone for Forest {
    fn clone(&self) -> Self {
        Self { trees: self.trees.clone(), sample_size: self.sample_size, sweep: OnceLock::new() }
    }
}

impl Forest {
    /// Grows `trees` trees on samples from `count` rows. `rows_at` fetches the rows at the given positions.
    pub fn grow(
        count: usize,
        rows_at: impl FnOnce(&[usize]) -> Result<FeatureMatrix, Cancelled>,
        trees: u64,
        sample_size: usize,
        seed: u64,
        cancellation: &CancellationToken,
    ) -> Result<Self, Cancelled> {
        let sample_size = sample_size.min(count);
        let mut draws = SeededRng::new(seed, 0);
        let places: Vec<usize> = (0..trees).flat_map(|_| draws.distinct(sample_size, count)).collect();
        let mut distinct: Vec<usize> = if count <= places.len() { (0..count).collect() } else { places.clone() };
        distinct.sort_unstable();
        distinct.dedup();
        let row_of = |index: &usize| {
            if distinct.len() == count { *index } else { distinct.partition_point(|other| other < index) }
        };
        let points = &rows_at(&distinct)?;
        let mut rows: Vec<u32> = places.iter().map(|index| row_of(index) as u32).collect();
        let grow = |(number, rows): (usize, &mut [u32])| {
            cancellation.check()?;
            let draws = SeededRng::new(seed, 1 + number as u64);
            let tree = Tree { splits: Vec::new(), paths: Vec::new() };
            let (columns, deepest) = ((0..points.width() as u32).collect(), sample_size.next_power_of_two().ilog2());
            let mut grower = Grower { points, draws, columns, values: Vec::new(), deepest, tree };
            grower.grow(rows, 0);
            Ok(grower.tree)
        };
        let trees = rows.par_chunks_mut(sample_size).enumerate().map(grow).collect::<Result<_, _>>()?;
        Ok(Self { trees, sample_size: sample_size as u64, sweep: OnceLock::new() })
    }

    /// Returns whether deserialised trees are well formed and can be applied to rows of `width` columns.
    pub fn is_valid_for(&self, width: usize) -> bool {
        let is_valid = |tree: &Tree| {
            tree.paths.len() == tree.splits.len() + 1
                && tree.first_leaves().is_some()
                && tree.splits.iter().all(|split| (split.column as usize) < width && split.threshold.is_finite())
        };
        !self.trees.is_empty() && self.trees.iter().all(is_valid)
    }

    /// Returns each row's anomaly score, from 0 to 1. Rows that are isolated in few steps score high.
    pub fn score(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
        let sweep = if rows.len() < 2 * BLOCK {
            &None
        } else {
            self.sweep.get_or_init(|| Sweep::new(&self.trees, rows.width()))
        };
        let usual = self.trees.len() as f64 * expected_path(self.sample_size);
        let mut scores = vec![0.0; rows.len()];
        scores.par_chunks_mut(BLOCK).enumerate().try_for_each_init(Vec::new, |ranks, (block, scores)| {
            cancellation.check()?;
            let first = block * BLOCK;
            match sweep {
                Some(sweep) => sweep.add_paths(rows, first, ranks, scores),
                None => self.trees.iter().for_each(|tree| {
                    scores.iter_mut().zip(first..).for_each(|(sum, row)| *sum += tree.path(rows, row))
                }),
            }
            scores.iter_mut().for_each(|sum| *sum = if usual > 0.0 { (-*sum / usual).exp2() } else { 0.5 });
            Ok(())
        })?;
        Ok(scores)
    }
}

impl Tree {
    fn path(&self, rows: &FeatureMatrix, row: usize) -> f64 {
        let (mut next, mut first, mut end) = (0, 0, self.paths.len());
        while end - first > 1 {
            let Split { column, threshold, first_right_leaf } = self.splits[next];
            let middle = first_right_leaf as usize;
            // A subtree has one split fewer than leaves.
            let goes_right = rows.columns[column as usize][row] > threshold;
            (next, first, end) = std::hint::select_unpredictable(
                goes_right,
                (next + middle - first, middle, end),
                (next + 1, first, middle),
            );
        }
        self.paths[first]
    }

    /// Returns the leftmost leaf under each split, or `None` if the splits do not form a tree.
    fn first_leaves(&self) -> Option<Vec<u32>> {
        let mut pending = vec![(0, self.paths.len() as u32)];
        let first_leaf = |split: &Split| {
            let (first, end) = pending.pop()?;
            let middle = Some(split.first_right_leaf).filter(|middle| (first + 1..end).contains(middle))?;
            pending.extend([(middle, end), (first, middle)].into_iter().filter(|(first, end)| end - first > 1));
            Some(first)
        };
        self.splits.iter().map(first_leaf).collect()
    }
}

struct Grower<'a> {
    points: &'a FeatureMatrix,
    draws: SeededRng,
    columns: Vec<u32>,
    values: Vec<f64>,
    deepest: u32,
    tree: Tree,
}

impl Grower<'_> {
    fn grow(&mut self, rows: &mut [u32], depth: u32) {
        let Some((column, threshold)) = (rows.len() > 1 && depth < self.deepest).then(|| self.choose(rows)).flatten()
        else {
            return self.tree.paths.push(f64::from(depth) + expected_path(rows.len() as u64));
        };
        let mut left = 0;
        for (index, &value) in self.values.iter().enumerate() {
            rows.swap(left, index);
            left += usize::from(value <= threshold);
        }
        let split = self.tree.splits.len();
        self.tree.splits.push(Split { column, threshold, first_right_leaf: 0 });
        self.grow(&mut rows[..left], depth + 1);
        self.tree.splits[split].first_right_leaf = self.tree.paths.len() as u32;
        self.grow(&mut rows[left..], depth + 1);
    }

    /// Picks a random column among those that vary, and a threshold in its range. Leaves the column's values in
    /// `values`.
    fn choose(&mut self, rows: &[u32]) -> Option<(u32, f64)> {
        for untried in (1..=self.columns.len()).rev() {
            self.columns.swap(self.draws.below(untried), untried - 1);
            let column = self.columns[untried - 1];
            let values = &self.points.columns[column as usize];
            self.values.clear();
            self.values.extend(rows.iter().map(|&row| values[row as usize]));
            let widen = |(min, max): (f64, f64), &value: &f64| {
                (if value < min { value } else { min }, if value > max { value } else { max })
            };
            let (min, max) = self.values.iter().fold((f64::MAX, f64::MIN), widen);
            if min < max {
                let threshold = min + self.draws.fraction() * (max - min);
                return Some((column, if threshold < max { threshold } else { min }));
            }
        }
        None
    }
}

/// The forest in a form that scores a block of rows without a branch.
///
/// Each value becomes its 16-bit rank among its column's thresholds, and each row holds the
/// leftmost leaf that it can still reach. A split is then two comparisons and a blend for a whole
/// vector of rows, which beats walking although every row meets every split.
pub struct Sweep {
    /// The thresholds of each column, ascending, and padded with infinities to a length that is a power of two.
    thresholds: Vec<Vec<f64>>,
    trees: Vec<(Vec<Step>, Box<[f64; MAX_SPLITS_SWEPT + 1]>)>,
}

#[derive(Clone, Copy)]
struct Step {
    column: u16,
    rank: i16,
    from_leaf: u16,
    to_leaf: u16,
}

impl Sweep {
    fn new(trees: &[Tree], width: usize) -> Option<Self> {
        let mut thresholds = vec![Vec::new(); width];
        for tree in trees {
            (tree.splits.len() <= MAX_SPLITS_SWEPT).then_some(())?;
            tree.splits.iter().for_each(|split| thresholds[split.column as usize].push(split.threshold));
        }
        for column in &mut thresholds {
            column.sort_unstable_by(f64::order);
            i16::try_from(column.len()).ok()?;
            column.resize((column.len() + 1).next_power_of_two(), f64::INFINITY);
        }
        let steps = |tree: &Tree| {
            let step = |(split, first_leaf): (&Split, u32)| {
                let rank = thresholds[split.column as usize].partition_point(|&other| other < split.threshold) as i16;
                Some(Step {
                    column: split.column.try_into().ok()?,
                    rank,
                    from_leaf: first_leaf as u16,
                    to_leaf: split.first_right_leaf as u16,
                })
            };
            let mut paths = Box::new([0.0; MAX_SPLITS_SWEPT + 1]);
            paths[..tree.paths.len()].copy_from_slice(&tree.paths);
            Some((tree.splits.iter().zip(tree.first_leaves()?).map(step).collect::<Option<_>>()?, paths))
        };
        Some(Self { trees: trees.iter().map(steps).collect::<Option<_>>()?, thresholds })
    }

    fn add_paths(&self, rows: &FeatureMatrix, first: usize, ranks: &mut Vec<[i16; BLOCK]>, sums: &mut [f64]) {
        ranks.clear();
        ranks.extend(
            rows.columns
                .iter()
                .zip(&self.thresholds)
                .map(|(column, thresholds)| ranks_among(&column[first..first + sums.len()], thresholds)),
        );
        for (steps, paths) in &self.trees {
            let ranks = ranks.as_slice();
            let leaves = vectorised(
                #[inline(always)]
                move || {
                    let mut leaves = [0u16; BLOCK];
                    for &Step { column, rank, from_leaf, to_leaf } in steps {
                        for (leaf, &own) in leaves.iter_mut().zip(&ranks[usize::from(column)]) {
                            *leaf = if (*leaf == from_leaf) & (own > rank) { to_leaf } else { *leaf };
                        }
                    }
                    leaves
                },
            );
            sums.iter_mut().zip(&leaves).for_each(|(sum, &leaf)| *sum += paths[usize::from(leaf) & MAX_SPLITS_SWEPT]);
        }
    }
}

/// Returns how many thresholds lie below each value. Several binary searches are interleaved to hide load latency.
fn ranks_among(values: &[f64], thresholds: &[f64]) -> [i16; BLOCK] {
    const TOGETHER: usize = 8;
    let (mut ranks, mut padded) = ([0; BLOCK], [0.0; BLOCK]);
    padded[..values.len()].copy_from_slice(values);
    let Some(last) = thresholds.len().checked_sub(1) else { return ranks };
    for (ranks, values) in ranks.as_chunks_mut::<TOGETHER>().0.iter_mut().zip(padded.as_chunks::<TOGETHER>().0) {
        let (mut below, mut step) = ([0; TOGETHER], thresholds.len() / 2);
        while step > 0 {
            for (below, &value) in below.iter_mut().zip(values) {
                *below = std::hint::select_unpredictable(
                    thresholds[(*below + step - 1) & last] < value,
                    *below + step,
                    *below,
                );
            }
            step /= 2;
        }
        *ranks = below.map(|below| below as i16);
    }
    ranks
}
