//! Scores rows by a fitted model.

use super::events::{Event, events};
use super::noise::STRETCH_ROWS;
use super::robust::{clip, minus, moving_mean, moving_median, moving_rms};
use super::{CLIP, DEFAULT_THRESHOLD, GAP_STEPS, Series, SeriesModel};

/// The median of this many rows on each side ignores a burst of three.
const NEIGHBOURS: usize = 3;
/// The expected value follows the neighbours if that shrinks the deviation to this share.
const FOLLOWING_GAIN: f64 = 0.6;
/// The windows over which residuals raise an inlier's score. Incidents come in all lengths.
const WINDOWS: [usize; 4] = [5, 25, 125, LONGEST_WINDOW];
pub(super) const LONGEST_WINDOW: usize = 625;
/// No residual counts there for more deviations than this, which keeps the running sums accurate after a wild value.
const MAX_RESIDUAL: f64 = 100.0;

/// The results for the rows of a series. A row is an outlier if its score is above the threshold.
pub struct Judgement {
    pub expected: Vec<f64>,
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
    /// The score is NaN for a missing value, and infinity for an infinite one.
    pub scores: Vec<f64>,
    pub events: Vec<Event>,
}

/// Rows with finite values, compared with the baseline.
pub(super) struct Residuals {
    residuals: Vec<f64>,
    /// The `Noise::size` of each row.
    sizes: Vec<f64>,
    expected: Vec<f64>,
    deviations: Vec<f64>,
}

impl Residuals {
    /// Replaces spikes by their expected values, so that a spike is flagged alone and not with the shape around it.
    pub(super) fn without_spikes(&self, values: &[f64]) -> Vec<f64> {
        let is_spike =
            |row: usize| (values[row] - self.expected[row]).abs() > f64::from(DEFAULT_THRESHOLD) * self.deviations[row];
        (0..values.len()).map(|row| if is_spike(row) { self.expected[row] } else { values[row] }).collect()
    }
}

impl SeriesModel {
    /// Judges rows, whose values may be NaN or infinite. Those that go on from the fitted rows have them as neighbours.
    pub fn judge(&self, series: &Series, threshold: f64) -> Judgement {
        let mut expected = self.baseline.at(series);
        let finite: Vec<usize> = (0..series.len()).filter(|&row| series.values[row].is_finite()).collect();
        let (mut context, mut levels) =
            (series.select(finite.iter().copied(), self.unit), Vec::from_iter(finite.iter().map(|&row| expected[row])));
        let pause = context.times.first().map_or(0.0, |first| first - self.tail.times[self.tail.len() - 1]);
        if pause > 0.0 && pause <= GAP_STEPS * self.step {
            levels.splice(..0, self.baseline.at(&self.tail));
            context.clock = Some([self.tail.clock_or_times(), context.clock_or_times()].concat());
            context.times.splice(..0, self.tail.times.iter().copied());
            context.values.splice(..0, self.tail.values.iter().copied());
        }
        let residuals = self.residuals(&context, &levels);
        let of_stretches = self.stretch_scores(&context, &residuals, threshold);

        let (mut deviations, mut scores) = (vec![f64::NAN; series.len()], vec![f64::NAN; series.len()]);
        for (&row, index) in finite.iter().zip(context.len() - finite.len()..) {
            (expected[row], deviations[row], scores[row]) =
                (residuals.expected[index], residuals.deviations[index], of_stretches[index]);
        }
        let (mut lower, mut upper) = (Vec::with_capacity(series.len()), Vec::with_capacity(series.len()));
        for (row, &value) in series.values.iter().enumerate() {
            let deviation =
                if value.is_finite() { deviations[row] } else { self.noise.deviation(self.noise.size(expected[row])) };
            let (center, deviation) = (expected[row] * self.unit, deviation * self.unit);
            let (low, high) =
                ((center - threshold * deviation).max(self.baseline.least), center + threshold * deviation);
            // The bounds decide, whatever the rounding, and also for a negative value of a series that has had none.
            let distance = (value - center).abs() / deviation;
            let own =
                if value < low || value > high { distance.max(threshold.next_up()) } else { distance.min(threshold) };
            (expected[row], scores[row]) = (center, if value.is_nan() { f64::NAN } else { own.max(scores[row]) });
            lower.push(low);
            upper.push(high);
        }
        let events = events(series, &expected, &scores, threshold, GAP_STEPS * self.step);
        Judgement { expected, lower, upper, scores, events }
    }

    /// Compares rows with the baseline's `levels`. Where the residuals wander slowly, the expected value follows the
    /// neighbours, but no further than they usually wander.
    pub(super) fn residuals(&self, series: &Series, levels: &[f64]) -> Residuals {
        let (noise, residuals) = (&self.noise, minus(&series.values, levels));
        let sizes: Vec<f64> = levels.iter().map(|&level| noise.size(level)).collect();
        let (mut expected, mut deviations) =
            (levels.to_vec(), Vec::from_iter(sizes.iter().map(|&size| noise.deviation(size))));
        if noise.local_scale < FOLLOWING_GAIN * noise.scale {
            let longest = ((2 * NEIGHBOURS - 1) as f64 + GAP_STEPS) * self.step;
            for (row, nearby) in (NEIGHBOURS..).zip(moving_median(&residuals, 2 * NEIGHBOURS + 1)) {
                let has_no_gap = series.times[row + NEIGHBOURS] - series.times[row - NEIGHBOURS] <= longest;
                if has_no_gap && nearby.abs() <= CLIP * deviations[row] {
                    expected[row] = (levels[row] + nearby).max(self.baseline.least);
                    deviations[row] = noise.local_deviation(sizes[row]);
                }
            }
        }
        Residuals { residuals, sizes, expected, deviations }
    }

    /// Returns the score that each row has for the stretch of time around it.
    fn stretch_scores(&self, series: &Series, rows: &Residuals, threshold: f64) -> Vec<f64> {
        let (noise, Residuals { residuals, sizes, .. }) = (&self.noise, rows);
        let (usual, deviation) = noise.usual_roughness;
        let mut scores: Vec<f64> =
            noise.roughness(residuals, sizes).into_iter().map(|own| (own - usual) / deviation).collect();
        let standardised =
            Vec::from_iter(residuals.iter().zip(sizes).map(|(residual, &size)| residual / noise.deviation(size)));
        for (rows, scale) in STRETCH_ROWS.into_iter().zip(noise.stretch_scales) {
            // With this limit, half of the stretch must be off.
            let limit = 2.0 * threshold * scale;
            let means = moving_mean(standardised.iter().map(|&residual| clip(residual, -limit, limit)), rows);
            scores.iter_mut().zip(means).for_each(|(score, mean)| *score = score.max(mean.abs() / scale));
        }
        let (mut energies, typical) =
            (vec![0.0; scores.len()], Vec::from_iter(residuals.iter().map(|residual| residual / noise.typical)));
        for rows in WINDOWS {
            let sizes = moving_rms(&typical, rows, MAX_RESIDUAL);
            energies.iter_mut().zip(sizes).for_each(|(energy, size)| *energy += size / WINDOWS.len() as f64);
        }
        if let Some(shapes) = &self.shapes {
            let distances = shapes.distances(&series.times, &rows.without_spikes(&series.values), self.step);
            for (row, distance) in distances.into_iter().flatten().enumerate() {
                let score = (distance - shapes.usual.0).max(0.0) / shapes.usual.1;
                (scores[row], energies[row]) = (scores[row].max(score), energies[row] + score);
            }
        }
        // The energy only ranks rows, so it is mapped to below the threshold.
        scores
            .iter_mut()
            .zip(energies)
            .for_each(|(score, energy)| *score = score.max(threshold * (energy / (energy + 1.0))));
        scores
    }
}
