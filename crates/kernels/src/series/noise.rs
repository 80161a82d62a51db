//! How far a series usually strays from its baseline.

use super::robust::{
    MEDIAN_Z, MIN_TAIL_ROWS, TAIL, clip, differences, in_quadrature, mean, median, minus, moving_mean, moving_rms,
    quantiles, spread, usual,
};
use super::{CLIP, Series};

/// Relative differences below this are rounding errors.
const ROUNDING: f64 = 1e-9;
/// The lengths of the stretches whose mean is judged. They find shifts of about two deviations and of one.
pub(super) const STRETCH_ROWS: [usize; 2] = [7, 25];

#[derive(Clone)]
pub struct Noise {
    /// No deviation is less than this, which follows from the smallest step that the values take.
    pub floor: f64,
    /// The deviation of the residuals, where the baseline is at most `low`.
    pub scale: f64,
    /// The same for the difference from the row's neighbours.
    pub local_scale: f64,
    /// Noise grows as `(baseline / low) ^ power`. The power is 0 for a sensor, a half for counts and 1 for relative errors.
    pub low: f64,
    pub power: f64,
    /// The deviation at the median of the baseline.
    pub typical: f64,
    /// The deviation of the mean of the standardised residuals, for each of `STRETCH_ROWS`.
    pub stretch_scales: [f64; 2],
    /// The usual `roughness` and its deviation.
    pub usual_roughness: (f64, f64),
}

/// Returns the least deviation that values can be said to have. With it, one step of a coarse sensor is no outlier.
pub(super) fn floor(values: &[f64]) -> f64 {
    /// Fewer rows say nothing of the spread.
    const MIN_ROWS: usize = 3;
    /// At the default threshold, three of the smallest steps then pass, as sparse counts need, and four do not.
    const STEP_SHARE: f64 = 0.65;
    let largest =
        values.iter().filter(|_| values.len() < MIN_ROWS).fold(0.0, |largest, value| value.abs().max(largest));
    (STEP_SHARE * resolution(values)).max(largest)
}

fn resolution(values: &[f64]) -> f64 {
    /// A smallest jump that is seen this often is the sensor's step. Two spikes make only four.
    const MIN_REPEATS: usize = 5;
    const MAX_PLACES: i32 = 6;
    /// Where most values are 0, this share of the others is as good as 0.
    const ZERO_SHARE: f64 = 0.01;
    let sizes = || values.iter().map(|value| value.abs());
    let rounding = match median(sizes()) {
        0.0 => ZERO_SHARE * median(sizes().filter(|&size| size > 0.0)),
        size => ROUNDING * size,
    };
    let jumps = || values.windows(2).map(|pair| (pair[1] - pair[0]).abs()).filter(|&jump| jump > rounding);
    let smallest = jumps().fold(f64::INFINITY, f64::min);
    if jumps().filter(|&jump| jump < 1.5 * smallest).count() >= MIN_REPEATS {
        return smallest;
    }
    let is_whole = |value: f64| (value - value.round()).abs() <= ROUNDING * value.abs();
    let mut factors = (0..=MAX_PLACES).map(|places| 10f64.powi(places));
    factors
        .find(|factor| values.iter().all(|value| is_whole(value * factor)))
        .map_or(rounding, |factor| rounding.max(1.0 / factor))
}

impl Noise {
    /// Fits the noise around the baseline's `levels`, which took so many `parameters`.
    pub(super) fn fit(series: &Series, levels: &[f64], parameters: f64, floor: f64, shape_rows: Option<usize>) -> Self {
        /// Scales widen by 1 plus this over the rows, much as Student's t does.
        const FEW_ROWS: f64 = 6.0;
        /// Even a smooth series has corners, so the local scale is at least this share of the other.
        const MIN_LOCAL_SHARE: f64 = 0.1;
        /// The deviation of the roughness of normal noise.
        const MIN_ROUGHNESS_SCALE: f64 = 0.17;
        let (residuals, count) = (minus(&series.values, levels), levels.len() as f64);
        let (low, power) = power_law(series, levels, &residuals, floor);
        let mut noise = Self {
            floor,
            low,
            power,
            scale: 0.0,
            local_scale: 0.0,
            typical: 0.0,
            stretch_scales: [0.0; 2],
            usual_roughness: (0.0, 0.0),
        };
        let sizes: Vec<f64> = levels.iter().map(|&level| noise.size(level)).collect();
        let leveled: Vec<f64> = residuals.iter().zip(&sizes).map(|(residual, size)| residual / size).collect();
        // New rows miss the baseline by more than the fitted ones do.
        let doubt = ((count + parameters) / (count - parameters)).sqrt() * (1.0 + FEW_ROWS / (count - 2.0).max(1.0));
        noise.scale = doubt * scale(&leveled, floor, shape_rows);
        noise.local_scale = match levels.len() {
            ..MIN_TAIL_ROWS => noise.scale,
            _ => (doubt * scale(&differences(&leveled)[1..], floor, shape_rows) / 2f64.sqrt())
                .max(MIN_LOCAL_SHARE * noise.scale),
        };
        noise.typical = noise.deviation(noise.size(median(levels.iter().copied())));
        let clipped = || {
            residuals.iter().zip(&sizes).map(|(residual, &size)| clip(residual / noise.deviation(size), -CLIP, CLIP))
        };
        let stretch_scales =
            STRETCH_ROWS.map(|rows| spread(&moving_mean(clipped(), rows), ROUNDING).max((rows as f64).powf(-0.5)));
        let (middle, deviation) = usual(&noise.roughness(&residuals, &sizes), MIN_ROUGHNESS_SCALE);
        Self { stretch_scales, usual_roughness: (middle.max(1.0), deviation), ..noise }
    }

    /// Returns by how much the noise is multiplied where the baseline is at `level`.
    #[inline]
    pub(super) fn size(&self, level: f64) -> f64 {
        if self.power == 0.0 { 1.0 } else { (level / self.low).max(1.0).powf(self.power) }
    }

    #[inline]
    pub(super) fn deviation(&self, size: f64) -> f64 {
        in_quadrature(self.scale * size, self.floor)
    }

    #[inline]
    pub(super) fn local_deviation(&self, size: f64) -> f64 {
        in_quadrature(self.local_scale * size, self.floor)
    }

    /// Returns the size of the jumps from row to row around each row. It is about 1 for ordinary noise.
    pub(super) fn roughness(&self, residuals: &[f64], sizes: &[f64]) -> Vec<f64> {
        let standardised =
            residuals.iter().zip(sizes).map(|(residual, &size)| residual / (2f64.sqrt() * self.local_deviation(size)));
        moving_rms(&differences(&Vec::from_iter(standardised)), STRETCH_ROWS[1], CLIP)
    }
}

/// Compares the noise in the lowest and the highest quarter of the baseline, and returns `Noise::low` and `Noise::power`.
fn power_law(series: &Series, levels: &[f64], residuals: &[f64], floor: f64) -> (f64, f64) {
    /// Fewer rows, or a smaller ratio of the levels or of the noise, may show growth by chance.
    const MIN_ROWS: usize = 100;
    const MIN_RATIO: f64 = 1.2;
    let [first, third] = quantiles(levels.iter().copied(), [0.25, 0.75]);
    let [(low, low_noise), (high, high_noise)] =
        [(f64::NEG_INFINITY, first), (third, f64::INFINITY)].map(|(from, to)| {
            let rows = || (0..levels.len()).filter(|&row| (from..=to).contains(&levels[row]));
            let noise = median(rows().map(|row| residuals[row].abs())) / MEDIAN_Z;
            (mean(rows().map(|row| levels[row])).max(floor), in_quadrature(noise, floor))
        });
    let may_grow = levels.len() >= MIN_ROWS && series.values.iter().all(|&value| value >= 0.0);
    let grows = may_grow && high > MIN_RATIO * low && high_noise > MIN_RATIO * low_noise;
    (low, if grows { ((high_noise / low_noise).ln() / (high / low).ln()).min(1.0) } else { 0.0 })
}

/// Returns the residuals' deviation. What most cycles do is no anomaly, even if it is as brief as a heartbeat.
fn scale(residuals: &[f64], floor: f64, shape_rows: Option<usize>) -> f64 {
    /// This puts the peak that nine cycles in ten stay under at half of the default threshold.
    const PEAK_Z: f64 = 2.5;
    let cycles = shape_rows.into_iter().flat_map(|rows| residuals.chunks_exact(rows));
    let peaks = cycles.map(|cycle| cycle.iter().fold(0.0, |peak, residual| residual.abs().max(peak)));
    spread(residuals, floor).max(quantiles(peaks, [TAIL])[0] / PEAK_Z)
}
