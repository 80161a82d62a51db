//! Computes the medcouple of Brys, Hubert and Struyf (2004) exactly, in O(n log n).
//!
//! It is the median of `(a - b) / (a + b)` over all pairs of a distance `a` above the median and a distance `b` below
//! it. That kernel rises with `a / b`, and unlike the kernel the ratio stays monotone in each argument after rounding.
//! So the ratios form a sorted matrix, which can be searched without being materialised.

use rayon::prelude::*;

use super::select::{first_from, select};
use crate::numeric::native::NativeNumeric;
use crate::numeric::scalar::Scalar;
use crate::numeric::scan::{append_picked, bitmap};
use crate::rolling::sort::sort_by_key;

/// Returns the medcouple of `values`, which must not be empty.
pub fn medcouple<T: NativeNumeric>(values: &[T], median: Scalar) -> f64 {
    let (near, rest) = T::split(median);
    let side = |sign: f64| {
        let (distance, mut picked) = (move |value: T| ((value.minus(near) - rest) * sign).min(f64::MAX), Vec::new());
        append_picked(values, &bitmap(values, move |value| distance(value) > 0.0), &mut picked);
        let mut distances: Vec<f64> = picked.into_iter().map(distance).collect();
        sort_by_key(&mut distances, |distance| distance.to_bits());
        distances
    };
    let mut ratios = Ratios { above: side(1.0), below: side(-1.0) };
    ratios.below.reverse();

    // A value tied with the median gives -1 with each lower value and 1 with each higher one. The pairs of two tied
    // values form a square with zeros on its diagonal, and -1 and 1 to either side.
    let (above, below) = (ratios.above.len() as u128, ratios.below.len() as u128);
    let ties = values.len() as u128 - above - below;
    let minus_ones = ties * below + ties * ties.saturating_sub(1) / 2;
    let negatives = if ties == 0 { 0 } else { ratios.cut(1f64.next_down()).count };
    let index = |rank: u128| match rank.checked_sub(minus_ones) {
        None => Place::Known(-1.0),
        Some(rank) if rank < negatives => Place::Ratio(rank),
        Some(rank) if rank < negatives + ties => Place::Known(0.0),
        Some(rank) if rank < above * below + ties => Place::Ratio(rank - ties),
        Some(_) => Place::Known(1.0),
    };
    let kernel = |ratio: f64| (ratio - 1.0) / (ratio + 1.0);
    let at = |index| match index {
        Place::Known(kernel) => kernel,
        Place::Ratio(rank) => kernel(ratios.at(rank)[0]),
    };
    let pairs = (above + ties) * (below + ties);
    match (index((pairs - 1) / 2), index(pairs / 2)) {
        (Place::Ratio(first), Place::Ratio(second)) => {
            let both = ratios.at(first);
            kernel(both[0]).midpoint(kernel(both[(second - first) as usize]))
        }
        (first, second) => at(first).midpoint(at(second)),
    }
}

/// What lies at a rank among all pairs: a kernel value that is known from ties, or a rank among the `Ratios`.
enum Place {
    Known(f64),
    Ratio(u128),
}

/// The implicit matrix of `above[row] / below[column]`. Its rows and columns both ascend, because `above` ascends and
/// `below` descends.
struct Ratios {
    above: Vec<f64>,
    below: Vec<f64>,
}

/// The cells of the matrix whose ratio is at most `limit`.
struct Cut {
    limit: f64,
    /// The number of such cells in each row.
    frontier: Vec<usize>,
    count: u128,
}

/// The number of walks along the frontier that are interleaved, because each step of a walk waits for a division.
const WALKS: usize = 8;
const ROWS_PER_WALK: usize = 4096;

impl Ratios {
    #[inline(always)]
    fn cell(&self, row: usize, column: usize) -> f64 {
        (self.above[row] / self.below[column]).min(f64::MAX)
    }

    fn cut(&self, limit: f64) -> Cut {
        let mut frontier = vec![0; self.above.len()];
        let stripes = frontier.par_chunks_mut(WALKS * ROWS_PER_WALK).enumerate();
        let count = stripes.map(|(stripe, frontier)| self.walk(stripe * WALKS * ROWS_PER_WALK, limit, frontier)).sum();
        Cut { limit, frontier, count }
    }

    /// Fills in the `frontier` of the rows from `first` on, and returns its sum.
    fn walk(&self, first: usize, limit: f64, frontier: &mut [usize]) -> u128 {
        let is_beyond = |row: usize, column: usize| self.cell(first + row, column) > limit;
        let search = |row: usize, most: usize| first_from(most, 0..most, |column| is_beyond(row, column));
        let start = |walk: usize| frontier.len() * walk / WALKS;
        let ends: [usize; WALKS] = std::array::from_fn(|walk| start(walk + 1));
        let mut walks: [_; WALKS] = std::array::from_fn(|walk| (start(walk), search(start(walk), self.below.len())));
        let safe_steps = |walks: &[(usize, usize)]| {
            walks.iter().zip(ends).map(|(&(row, columns), end)| columns.min(end - row)).min().unwrap_or(0)
        };
        while let steps @ 1.. = safe_steps(&walks) {
            for _ in 0..steps {
                for (row, columns) in &mut walks {
                    let moves_left = is_beyond(*row, *columns - 1);
                    frontier[*row] = *columns;
                    (*row, *columns) = (*row + usize::from(!moves_left), *columns - usize::from(moves_left));
                }
            }
        }
        for ((row, mut columns), end) in walks.into_iter().zip(ends) {
            for (row, slot) in (row..).zip(&mut frontier[row..end]) {
                columns = search(row, columns);
                *slot = columns;
            }
        }
        frontier.iter().map(|&columns| columns as u128).sum()
    }

    /// Returns the ratios at `rank` and at the next rank, if there is one.
    ///
    /// A lower and an upper `Cut` close in on the rank. Their limits come from a sample of the cells between them.
    fn at(&self, rank: u128) -> [f64; 2] {
        let (rows, columns) = (self.above.len(), self.below.len());
        let budget = ((rows + columns) as u128 / 16).max(256);
        let mut low = Cut { limit: -1.0, frontier: vec![0; rows], count: 0 };
        let mut high = Cut { limit: f64::MAX, frontier: vec![columns; rows], count: rows as u128 * columns as u128 };
        let found = loop {
            if low.limit == high.limit.next_down() {
                break vec![high.limit; 2];
            }
            let step = (high.count - low.count).div_ceil(budget);
            let mut sample = self.sample(&low, &high, step as usize);
            let (index, last) = (((rank - low.count) / step) as u64, sample.len() as u64 - 1);
            if step == 1 {
                break select(&mut sample, &[index, last.min(index + 1)]);
            }
            let margin = sample.len().isqrt() as u64;
            let pivots = select(&mut sample, &[index.saturating_sub(margin), last.min(index + margin)]);
            // The last two are needed only if the rank is not between the pivots.
            for limit in [pivots[0], pivots[1].next_down(), pivots[0].next_down(), pivots[1]] {
                if low.limit < limit && limit < high.limit {
                    let cut = self.cut(limit);
                    if rank < cut.count { high = cut } else { low = cut }
                }
            }
        };
        [found[0], if rank + 1 < high.count { found[1] } else { self.least_beyond(&high) }]
    }

    fn least_beyond(&self, cut: &Cut) -> f64 {
        let firsts = cut.frontier.iter().enumerate().filter(|&(_, &column)| column < self.below.len());
        firsts.map(|(row, &column)| self.cell(row, column)).fold(f64::MAX, f64::min)
    }

    /// Returns every `step`-th of the cells between `low` and `high`.
    fn sample(&self, low: &Cut, high: &Cut, step: usize) -> Vec<f64> {
        let (mut sample, mut skip) = (Vec::new(), 0);
        for (row, (&from, &to)) in low.frontier.iter().zip(&high.frontier).enumerate() {
            while skip < to - from {
                sample.push(self.cell(row, from + skip));
                skip += step;
            }
            skip -= to - from;
        }
        sample
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn ranks_are_those_of_the_matrix_written_out() {
        let mut random = SmallRng::seed_from_u64(1);
        for (rows, columns, steps) in
            [(300, 400, 1 << 30), (300, 400, 3), (300, 400, 40), (40_000, 9, 999), (2, 9000, 50)]
        {
            let mut side = |length| {
                let mut side: Vec<f64> = (0..length).map(|_| f64::from(random.random_range(1..=steps))).collect();
                side.sort_by(f64::total_cmp);
                side
            };
            let ratios = Ratios { above: side(rows), below: side(columns).into_iter().rev().collect() };
            let mut all: Vec<f64> = ratios.above.iter().flat_map(|a| ratios.below.iter().map(move |b| a / b)).collect();
            all.sort_by(f64::total_cmp);
            let last_tied = all.partition_point(|&ratio| ratio <= all[all.len() / 3]) - 1;
            for rank in [0, 17, last_tied, all.len() / 2, all.len() - 2] {
                assert_eq!(ratios.at(rank as u128), all[rank..rank + 2], "{rank} of {rows} by {columns}");
            }
        }
    }
}
