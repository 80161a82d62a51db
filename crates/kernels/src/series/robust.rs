//! Quantiles, robust scales and moving windows on slices.

/// The median of the absolute values of normal noise.
pub(super) const MEDIAN_Z: f64 = 0.6745;
/// This quantile sees the tails, and ignores a tenth of bad rows.
pub(super) const TAIL: f64 = 0.9;
/// With fewer rows, that quantile may be the outlier itself.
pub(super) const MIN_TAIL_ROWS: usize = 30;

/// Limits a value to a range. Unlike `f64::clamp`, it accepts any limits.
#[inline(always)]
pub(super) fn clip(value: f64, low: f64, high: f64) -> f64 {
    value.max(low).min(high)
}

/// Returns the length of a vector. `f64::hypot` is several times slower, and no square here can overflow.
#[inline(always)]
pub(super) fn in_quadrature(a: f64, b: f64) -> f64 {
    (a * a + b * b).sqrt()
}

/// Returns the mean, or 0 of no values.
pub(super) fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0usize), |(sum, count), value| (sum + value, count + 1));
    sum / count.max(1) as f64
}

/// Returns a quantile with linear interpolation, or 0 of no values. It reorders them.
pub(super) fn quantile(values: &mut [f64], probability: f64) -> f64 {
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    let position = probability * last as f64;
    let (_, &mut low, above) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    match position.fract() {
        0.0 => low,
        fraction => low + fraction * (above.iter().copied().fold(f64::INFINITY, f64::min) - low),
    }
}

pub(super) fn quantiles<const N: usize>(values: impl IntoIterator<Item = f64>, probabilities: [f64; N]) -> [f64; N] {
    let mut values = Vec::from_iter(values);
    probabilities.map(|probability| quantile(&mut values, probability))
}

pub(super) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantiles(values, [0.5])[0]
}

/// Clips the most extreme values, so that means can stand in for medians.
pub(super) fn winsorized(values: &[f64]) -> Vec<f64> {
    const CLIPPED: f64 = 0.005;
    let [low, high] = quantiles(values.iter().copied(), [CLIPPED, 1.0 - CLIPPED]);
    values.iter().map(|&value| clip(value, low, high)).collect()
}

pub(super) fn minus(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// Returns each value minus the one before it, and 0 for the first.
pub(super) fn differences(values: &[f64]) -> Vec<f64> {
    values.iter().take(1).chain(values).zip(values).map(|(before, value)| value - before).collect()
}

/// Estimates the deviation of residuals about 0. It is unbiased for normal noise, and wider for heavy tails.
pub(super) fn spread(residuals: &[f64], floor: f64) -> f64 {
    /// The `TAIL` quantile of the absolute values of normal noise.
    const TAIL_Z: f64 = 1.645;
    /// Tails that are heavier than normal there are heavier still beyond, so the scale widens by that ratio to this power.
    const HEAVY: f64 = 0.75;
    /// The widening is limited, because the tail may be a long incident, unless most of the series' parts have it too. An
    /// incident touches two of them.
    const MAX_WIDENING: f64 = 4.0;
    const PARTS: usize = 5;
    let [core, tail] = quantiles(residuals.iter().map(|residual| residual.abs()), [0.5, TAIL]);
    let (core, tail) = (core / MEDIAN_Z, tail / TAIL_Z);
    if residuals.len() < MIN_TAIL_ROWS {
        return core;
    }
    let core = in_quadrature(core, floor);
    let widened = tail * (tail / core).max(1.0).powf(HEAVY);
    if widened <= MAX_WIDENING * core {
        return widened;
    }
    let tails = residuals
        .chunks(residuals.len().div_ceil(PARTS))
        .map(|part| quantiles(part.iter().map(|own| own.abs()), [TAIL])[0]);
    widened.min((MAX_WIDENING * core).max(median(tails) / TAIL_Z))
}

/// Returns the median of a statistic and its deviation upwards, which is at least `least`.
pub(super) fn usual(statistics: &[f64], least: f64) -> (f64, f64) {
    /// The `TAIL` quantile of the standard normal distribution.
    const TAIL_Z: f64 = 1.2816;
    let [middle, high] = quantiles(statistics.iter().copied(), [0.5, TAIL]);
    (middle, ((high - middle) / TAIL_Z).max(least))
}

/// Returns the sum of the values before each index, up to and including their count.
pub(super) fn running_sums(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut total = 0.0;
    let sums = [0.0].into_iter().chain(values).map(|value| {
        total += value;
        total
    });
    sums.collect()
}

/// Returns the mean of a centred window. At the ends it slides inwards, and rows that it still lacks count as 0.
pub(super) fn moving_mean(values: impl IntoIterator<Item = f64>, width: usize) -> Vec<f64> {
    let sums = running_sums(values);
    let (count, share) = (sums.len() - 1, 1.0 / width as f64);
    let held = width.min(count);
    let mut means = Vec::with_capacity(count);
    means.resize(held / 2, sums[held] * share);
    means.extend(sums[held..].iter().zip(&sums).map(|(end, start)| (end - start) * share));
    means.resize(count, (sums[count] - sums[count - held]) * share);
    means
}

/// Returns the root mean square of a centred window, in which no value counts for more than `limit`.
pub(super) fn moving_rms(values: &[f64], width: usize, limit: f64) -> Vec<f64> {
    let mut means = moving_mean(values.iter().map(|value| value.abs().min(limit).powi(2)), width);
    means.iter_mut().for_each(|mean| *mean = mean.max(0.0).sqrt());
    means
}

/// Returns the median of each whole window.
pub(super) fn moving_median(values: &[f64], width: usize) -> Vec<f64> {
    let mut window = vec![0.0; width];
    let median = |values: &[f64]| {
        window.copy_from_slice(values);
        quantile(&mut window, 0.5)
    };
    values.windows(width).map(median).collect()
}

/// Returns the mean of the values of each group, or 0 for an empty group.
pub(super) fn means_by(items: impl IntoIterator<Item = (usize, f64)>, groups: usize) -> Vec<f64> {
    let mut totals = vec![(0.0, 0.0); groups];
    items.into_iter().for_each(|(group, value)| totals[group] = (totals[group].0 + value, totals[group].1 + 1.0));
    totals.into_iter().map(|(sum, count)| sum / f64::max(count, 1.0)).collect()
}

/// Evaluates the line through the points at ascending positions. It is level beyond the first and the last point.
pub(super) fn interpolate(positions: impl IntoIterator<Item = f64>, knots: &[f64], levels: &[f64]) -> Vec<f64> {
    let mut next = 0;
    let at = |position: f64| {
        while next < knots.len() && knots[next] <= position {
            next += 1;
        }
        match (next.checked_sub(1), knots.get(next)) {
            (None, _) => levels[0],
            (Some(last), None) => levels[last],
            (Some(last), Some(end)) => {
                levels[last] + (levels[next] - levels[last]) * ((position - knots[last]) / (end - knots[last]))
            }
        }
    };
    positions.into_iter().map(at).collect()
}
