//! The slow course of a series.

use super::robust::{clip, in_quadrature, interpolate, mean, median, minus, moving_mean, moving_median, spread};
use super::{CLIP, GAP_STEPS};

/// The median of this many rows ignores a spike.
const MIN_BLOCK_ROWS: usize = 4;
/// This bounds the size of a model.
const MAX_KNOTS: usize = 256;
/// The trend takes a lasting step this many blocks late, so that the rows after the step are flagged.
const HOLD_BLOCKS: usize = 3;
/// A step is more than this many deviations of the noise, and more than this many of the trend's usual moves.
const STEP_IN_NOISE: f64 = 2.0;
const STEP_IN_MOVES: f64 = 10.0;

/// A line through some points, which goes straight on beyond them.
#[derive(Clone)]
pub struct Trend {
    pub knots: Vec<f64>,
    pub levels: Vec<f64>,
    /// The slopes before the first knot and after the last.
    pub slopes: [f64; 2],
    /// How long the fitted rows lasted. The trend is extrapolated no further.
    pub span: f64,
}

impl Trend {
    /// Fits a straight line, a moving median of the medians of blocks, and the moving mean of what the usual rows leave.
    /// The moving windows have about `width` rows.
    pub(super) fn fit(times: &[f64], values: &[f64], width: f64, step: f64, floor: f64) -> Self {
        let (count, start) = (times.len(), times[0]);
        let edges = block_edges(times, step);
        let blocks = edges.len() - 1;
        let by_block = |values: &[f64], statistic: fn(&[f64]) -> f64| {
            Vec::from_iter(edges.windows(2).map(|ends| statistic(&values[ends[0]..ends[1]])))
        };
        let medians = |values: &[f64]| by_block(values, |block| median(block.iter().copied()));
        let means = |values: &[f64]| by_block(values, |block| mean(block.iter().copied()));
        let half = ((width * blocks as f64 / count as f64 / 2.0).round_ties_even() as usize)
            .max(HOLD_BLOCKS)
            .min((blocks - 1) / 2);
        let window = 2 * half + 1;
        let slope = |times: &[f64], levels: &[f64]| {
            let slope = |end: usize| (levels[end] - levels[end - half]) / (times[end] - times[end - half]).max(step);
            median((half..times.len()).map(slope))
        };

        let elapsed: Vec<f64> = times.iter().map(|time| time - start).collect();
        let centers: Vec<f64> = means(&elapsed).into_iter().map(|elapsed| start + elapsed).collect();
        let tilt = slope(&centers, &medians(values));
        let untilted: Vec<f64> = values.iter().zip(&elapsed).map(|(value, elapsed)| value - tilt * elapsed).collect();
        let (knots, mut levels) = (centers[half..blocks - half].to_vec(), moving_median(&medians(&untilted), window));
        let mut residuals = minus(&untilted, &interpolate(times.iter().copied(), &knots, &levels));
        let noise = in_quadrature(spread(&residuals, floor), floor);
        residuals.iter_mut().filter(|residual| residual.abs() > CLIP * noise).for_each(|residual| *residual = 0.0);
        levels.iter_mut().zip(&moving_mean(means(&residuals), window)[half..]).for_each(|(level, left)| *level += left);

        let slopes = match levels.len().checked_sub(2 * window) {
            Some(last) => [0, last].map(|first| tilt + slope(&knots[first..][..2 * window], &levels[first..])),
            None => [tilt; 2],
        };
        hold_steps(&mut levels, &knots, noise, step);
        levels.iter_mut().zip(&knots).for_each(|(level, knot)| *level += tilt * (knot - start));
        Self { knots, levels, slopes, span: elapsed[count - 1] }
    }

    /// Evaluates the trend at ascending times.
    pub(super) fn at(&self, times: &[f64]) -> Vec<f64> {
        let (first, last) = (self.knots[0], self.knots[self.knots.len() - 1]);
        let mut levels = interpolate(times.iter().copied(), &self.knots, &self.levels);
        for (level, time) in levels.iter_mut().zip(times) {
            *level += self.slopes[0] * clip(time - first, -self.span, 0.0)
                + self.slopes[1] * clip(time - last, 0.0, self.span);
        }
        levels
    }
}

/// Divides the rows into blocks of equal length, which are cut again at long gaps. Returns their first rows and the end.
fn block_edges(times: &[f64], step: f64) -> Vec<usize> {
    let (count, blocks) = (times.len(), (times.len() / MIN_BLOCK_ROWS).clamp(1, MAX_KNOTS));
    let gap = ((times[count - 1] - times[0]) / blocks as f64).max(GAP_STEPS * step);
    let after_gaps = (1..count).filter(|&row| times[row] - times[row - 1] > gap);
    let mut edges: Vec<usize> = (0..=blocks).map(|block| (block * count).div_ceil(blocks)).chain(after_gaps).collect();
    edges.sort_unstable();
    edges.dedup();
    edges
}

fn hold_steps(levels: &mut [f64], knots: &[f64], noise: f64, step: f64) {
    let earlier = levels.to_vec();
    let jump = |end: usize| (earlier[end] - earlier[end - HOLD_BLOCKS]).abs();
    let pace = |end: usize| jump(end) / (knots[end] - knots[end - HOLD_BLOCKS]).max(step);
    let usual_pace = median((HOLD_BLOCKS..earlier.len()).map(pace));
    for end in (HOLD_BLOCKS..earlier.len())
        .filter(|&end| jump(end) > STEP_IN_NOISE * noise && pace(end) > STEP_IN_MOVES * usual_pace)
    {
        levels[end] = earlier[end - HOLD_BLOCKS];
    }
}
