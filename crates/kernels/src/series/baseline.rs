//! The baseline of a series: its trend plus its seasons.

use super::robust::{clip, in_quadrature, means_by, median, minus, moving_mean, quantile, spread, winsorized};
use super::{CLIP, Season, Series, Trend, WEEK};

/// The trend's window is this share of the series. An anomaly that lasts under half of the window does not move it.
const TREND_SHARE: f64 = 1.0 / 8.0;
/// This window is short enough to follow the year, and long enough to ignore a bad week.
const MAX_TREND_WINDOW: f64 = 2.0 * WEEK;
/// The median of fewer rows is noisy.
const MIN_TREND_ROWS: f64 = 49.0;

#[derive(Clone)]
pub struct Baseline {
    pub trend: Trend,
    pub seasons: Vec<Season>,
    /// The seasons are multiplied by `1 + growth * (trend - middle)`. So they grow with the trend, by anything from not at
    /// all to in proportion.
    pub growth: f64,
    pub middle: f64,
    /// The lowest value that can be expected: 0 for a series that is never negative, and otherwise negative infinity.
    pub least: f64,
}

impl Baseline {
    /// Fits by medians first, and then by the means of the rows that those show to be usual. So an anomaly does not pull
    /// its own baseline. Also returns about how many parameters were fitted.
    pub(super) fn fit(series: &Series, mut seasons: Vec<Season>, step: f64, floor: f64) -> (Self, f64) {
        let (Series { times, values, .. }, count) = (series, series.len() as f64);
        let longest =
            seasons.iter().map(|season| (season.period / step).round_ties_even()).fold(1.0, f64::max).min(count);
        let widest = if series.clock.is_some() { MAX_TREND_WINDOW / step } else { count };
        let width = (TREND_SHARE * count).min(widest).max(MIN_TREND_ROWS).max(2.0 * longest);
        // A weekend is not a trend.
        let width = if seasons.iter().any(|season| season.is_on_clock) { width.max(WEEK / step) } else { width };
        let phases: Vec<Vec<usize>> = seasons.iter().map(|season| season.phases(series, 1)).collect();
        if !seasons.is_empty() {
            let mut rest = minus(values, &moving_mean(winsorized(values), longest as usize));
            for (season, phases) in seasons.iter_mut().zip(&phases) {
                let mut by_phase = vec![Vec::new(); season.profile.len()];
                phases.iter().zip(&rest).for_each(|(&phase, &value)| by_phase[phase].push(value));
                season.profile = by_phase.iter_mut().map(|values| quantile(values, 0.5)).collect();
                rest.iter_mut().zip(phases).for_each(|(value, &phase)| *value -= season.profile[phase]);
            }
        }
        let trend = Trend::fit(times, &minus(values, &seasonal(&seasons, &phases, times.len())), width, step, floor);
        let least = if values.iter().all(|&value| value >= 0.0) { 0.0 } else { f64::NEG_INFINITY };
        let parameters = seasons.iter().map(|season| season.profile.len() as f64).sum::<f64>() + count / width;
        let mut baseline = Self { middle: median(trend.levels.iter().copied()), trend, seasons, growth: 0.0, least };
        if !baseline.seasons.is_empty() {
            let levels = baseline.trend.at(times);
            baseline.refine_seasons(&minus(values, &levels), &levels, &phases, floor);
            baseline.trend = Trend::fit(times, &minus(values, &baseline.grown(&levels, &phases)), width, step, floor);
        }
        (baseline, parameters.min(count / 2.0))
    }

    /// Fits the growth, and corrects the profiles by the usual rows. `levels` is the trend at each row.
    fn refine_seasons(&mut self, detrended: &[f64], levels: &[f64], phases: &[Vec<usize>], floor: f64) {
        let seasonal = seasonal(&self.seasons, phases, levels.len());
        let residuals = minus(detrended, &seasonal);
        let limit = CLIP * in_quadrature(spread(&residuals, floor), floor);
        let (mut products, mut squares) = (0.0, 0.0);
        for row in (0..levels.len()).filter(|&row| residuals[row].abs() <= limit) {
            let regressor = seasonal[row] * (levels[row] - self.middle);
            (products, squares) = (products + regressor * residuals[row], squares + regressor * regressor);
        }
        if self.least == 0.0 && self.middle > 0.0 && squares > 0.0 {
            self.growth = clip(products / squares, 0.0, 1.0 / self.middle);
        }
        for (index, own) in phases.iter().enumerate() {
            let rows = own.iter().copied().zip(minus(detrended, &self.grown(levels, phases)));
            let profile = &mut self.seasons[index].profile;
            let corrections = means_by(rows.filter(|(_, residual)| residual.abs() <= limit), profile.len());
            profile.iter_mut().zip(corrections).for_each(|(value, correction)| *value += correction);
        }
    }

    /// Returns what the seasons add to each row, where the trend is at `levels`.
    fn grown(&self, levels: &[f64], phases: &[Vec<usize>]) -> Vec<f64> {
        let mut sums = seasonal(&self.seasons, phases, levels.len());
        sums.iter_mut()
            .zip(levels)
            .for_each(|(sum, level)| *sum *= (1.0 + self.growth * (level - self.middle)).max(0.0));
        sums
    }

    pub(super) fn at(&self, series: &Series) -> Vec<f64> {
        let phases: Vec<Vec<usize>> = self.seasons.iter().map(|season| season.phases(series, 1)).collect();
        let levels = self.trend.at(&series.times);
        self.grown(&levels, &phases)
            .into_iter()
            .zip(&levels)
            .map(|(added, level)| (level + added).max(self.least))
            .collect()
    }
}

/// Returns the sum of the seasons' profiles at each of `count` rows.
fn seasonal(seasons: &[Season], phases: &[Vec<usize>], count: usize) -> Vec<f64> {
    let mut sums = vec![0.0; count];
    for (season, phases) in seasons.iter().zip(phases) {
        sums.iter_mut().zip(phases).for_each(|(sum, &phase)| *sum += season.profile[phase]);
    }
    sums
}
