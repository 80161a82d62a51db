//! Anomaly detection in one time series.
//!
//! [`SeriesModel::fit`] learns a baseline, which is a [`Trend`] plus [`Season`]s, and the [`Noise`] around it.
//! [`SeriesModel::judge`] then scores rows, which may be the fitted ones or later ones:
//!
//! 1. A row's expected value is the baseline. Where the residuals wander, it also follows the row's neighbours.
//! 2. Its bounds lie `threshold` deviations on each side. A row beyond them is an outlier.
//! 3. A row is also an outlier if its stretch of time is: by the mean of the residuals, by their roughness, or, in a
//!    series with a cycle such as a heartbeat, by the distance of its [`Shapes`] from all others.
//! 4. Below the threshold, the score also rises with the residuals nearby, which ranks the rows around an incident high.
//!
//! The decomposition is by medians rather than STL, which needs evenly spaced rows without gaps.

mod baseline;
mod events;
mod judge;
mod noise;
mod robust;
mod seasons;
mod shapes;
mod trend;

pub use baseline::Baseline;
pub use events::{Event, EventKind};
pub use judge::Judgement;
pub use noise::Noise;
pub use seasons::Season;
pub use shapes::Shapes;
pub use trend::Trend;

use robust::{mean, median};

pub const DAY: f64 = 86_400.0;
pub const WEEK: f64 = 7.0 * DAY;
pub const YEAR: f64 = 365.2425 * DAY;

/// In deviations. Normal noise would need only 3.3 for 0.1% of false alarms, but counts are skewed and scales uncertain.
pub const DEFAULT_THRESHOLD: i32 = 5;
/// A step of more than this many usual ones is a gap: two missing rows are not one, and three are.
pub const GAP_STEPS: f64 = 3.5;
/// A row that is more deviations out than this teaches the fit nothing more.
const CLIP: f64 = 3.0;
/// Values are clamped to this many units, so that sums of their squares stay finite.
const FARTHEST: f64 = 1e100;

/// The rows of one series, in ascending order of their finite times.
#[derive(Clone, Default)]
pub struct Series {
    /// In seconds if there is a `clock`.
    pub times: Vec<f64>,
    /// The local clock's reading at each time, in seconds. It is `None` if the times are plain numbers.
    pub clock: Option<Vec<f64>>,
    pub values: Vec<f64>,
}

impl Series {
    fn len(&self) -> usize {
        self.times.len()
    }

    fn clock_or_times(&self) -> &[f64] {
        self.clock.as_deref().unwrap_or(&self.times)
    }

    /// Returns some rows, with their values in multiples of `unit`.
    fn select(&self, rows: impl Iterator<Item = usize> + Clone, unit: f64) -> Self {
        let of = |all: &[f64]| rows.clone().map(|row| all[row]).collect();
        let values = rows.clone().map(|row| (self.values[row] / unit).clamp(-FARTHEST, FARTHEST)).collect();
        Self { times: of(&self.times), clock: self.clock.as_deref().map(of), values }
    }
}

/// What was learned of one series.
#[derive(Clone)]
pub struct SeriesModel {
    /// What the values are divided by. It is 1 unless they are so large or small that their squares would not fit.
    pub unit: f64,
    /// The usual time from one row to the next.
    pub step: f64,
    pub baseline: Baseline,
    pub noise: Noise,
    pub shapes: Option<Shapes>,
    /// The last rows that were fitted, which are the neighbours of the rows that follow them.
    pub tail: Series,
}

impl SeriesModel {
    /// Fits a series of finite values, of which there is at least one. `period` replaces the search for seasons.
    pub fn fit(series: &Series, period: Option<f64>) -> Self {
        let size = median(series.values.iter().map(|value| value.abs()));
        let unit = if size == 0.0 || (1e-50..1e50).contains(&size) { 1.0 } else { size.log2().floor().exp2() };
        let (series, step) = (&series.select(0..series.len(), unit), usual_step(&series.times));
        let floor = noise::floor(&series.values);
        let (seasons, cycle) = seasons::find(series, step, period);
        let shape_rows = cycle.and_then(|cycle| shapes::rows_per_shape(cycle / step, series.len()));
        let (baseline, parameters) = Baseline::fit(series, seasons, step, floor);
        let levels = baseline.at(series);
        let noise = Noise::fit(series, &levels, parameters, floor, shape_rows);
        let tail_rows = judge::LONGEST_WINDOW.max(2 * shape_rows.unwrap_or(0));
        let tail = series.select(series.len().saturating_sub(tail_rows)..series.len(), 1.0);
        let mut model = Self { unit, step, baseline, noise, shapes: None, tail };
        if let Some(rows) = shape_rows {
            let values = model.residuals(series, &levels).without_spikes(&series.values);
            model.shapes = Shapes::fit(&series.times, &values, rows, step, floor);
        }
        model
    }

    pub fn periods(&self) -> impl Iterator<Item = f64> {
        self.baseline.seasons.iter().filter(|season| season.is_found).map(|season| season.period)
    }

    /// Returns whether the lists have the lengths that a fit gives them. A stored model comes from outside.
    pub fn is_valid(&self) -> bool {
        let (Baseline { trend, seasons, .. }, tail) = (&self.baseline, &self.tail);
        [tail.values.len(), tail.clock_or_times().len()] == [tail.len(); 2]
            && tail.len() > 0
            && trend.knots.len() == trend.levels.len()
            && !trend.knots.is_empty()
            && seasons.iter().all(|season| !season.profile.is_empty())
            && self.shapes.iter().all(Shapes::is_valid)
    }
}

/// Returns the mean of the steps that are near the median one, which suits months and jitter.
fn usual_step(times: &[f64]) -> f64 {
    let mut steps: Vec<f64> = times.windows(2).map(|pair| pair[1] - pair[0]).filter(|&step| step > 0.0).collect();
    let Some(last) = steps.len().checked_sub(1) else { return 1.0 };
    let middle = *steps.select_nth_unstable_by(last / 2, f64::total_cmp).1;
    mean(steps.into_iter().filter(|step| (step / middle - 1.0).abs() < 0.5))
}
