//! The rules as their definitions state them, with no regard for speed.

use statrs::distribution::{ContinuousCDF, StudentsT};

pub fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values
}

/// NumPy's default.
pub fn quantile(sorted: &[f64], probability: f64) -> f64 {
    let position = (sorted.len() - 1) as f64 * probability;
    let (below, above, t) = (sorted[position as usize], sorted[position.ceil() as usize], position.fract());
    if t < 0.5 { below + (above - below) * t } else { above - (above - below) * (1.0 - t) }
}

pub fn median(sorted: &[f64]) -> f64 {
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

pub fn mean(values: &[f64]) -> f64 {
    values[0] + values.iter().map(|value| value - values[0]).sum::<f64>() / values.len() as f64
}

pub fn deviation(values: &[f64]) -> f64 {
    let mean = mean(values);
    (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() - 1) as f64).sqrt()
}

pub fn mad(values: &[f64]) -> f64 {
    let center = median(values);
    median(&sorted(values.iter().map(|value| (value - center).abs())))
}

pub fn trimmed_mean(sorted: &[f64], proportion: f64) -> f64 {
    let cut = (proportion * sorted.len() as f64) as usize;
    mean(&sorted[cut..sorted.len() - cut])
}

pub fn winsorized_mean(sorted: &[f64], proportion: f64) -> f64 {
    let cut = (proportion * sorted.len() as f64) as usize;
    mean(&sorted.iter().map(|value| value.clamp(sorted[cut], sorted[sorted.len() - 1 - cut])).collect::<Vec<_>>())
}

pub fn medcouple(values: &[f64]) -> f64 {
    let center = median(values);
    let lower: Vec<f64> = values.iter().rev().copied().filter(|&value| value <= center).collect();
    let upper: Vec<f64> = values.iter().copied().filter(|&value| value >= center).collect();
    let ties = values.iter().filter(|&&value| value == center).count() as i64;
    let mut kernels = Vec::new();
    for (i, &low) in lower.iter().enumerate() {
        for (j, &high) in upper.iter().enumerate() {
            let tied = ((i + j + 1) as i64 - ties).signum() as f64;
            kernels.push(if low == high { tied } else { ((high - center) - (center - low)) / (high - low) });
        }
    }
    median(&sorted(kernels))
}

/// The fences of a rule at its defaults. `None` for ESD, which has `esd_outliers`.
pub fn fences(method: &str, sorted: &[f64]) -> Option<(f64, f64)> {
    let (q1, q3) = (quantile(sorted, 0.25), quantile(sorted, 0.75));
    let around = |center: f64, radius: f64| (center - radius, center + radius);
    Some(match method {
        "iqr" => (q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1)),
        "percentile" => (quantile(sorted, 0.01), quantile(sorted, 0.99)),
        "zscore" => around(mean(sorted), 3.0 * deviation(sorted)),
        "mad" if mad(sorted) > 0.0 => around(median(sorted), 3.5 * mad(sorted) / 0.6744897501960817),
        "mad" => {
            let center = median(sorted);
            around(
                center,
                3.5 * 1.2533141373155 * mean(&sorted.iter().map(|value| (value - center).abs()).collect::<Vec<_>>()),
            )
        }
        "adjbox" => {
            let skew = medcouple(sorted);
            let (down, up) = if skew < 0.0 { (-3.0, 4.0) } else { (-4.0, 3.0) };
            (q1 - 1.5 * (down * skew).exp() * (q3 - q1), q3 + 1.5 * (up * skew).exp() * (q3 - q1))
        }
        _ => return None,
    })
}

/// The values that Rosner's procedure rejects at the 5% level.
pub fn esd_outliers(sorted: &[f64], most: usize) -> Vec<f64> {
    let (mut left, mut removed, mut rejected) = (sorted.to_vec(), Vec::new(), 0);
    for _ in 0..most.min((sorted.len() - 1) / 2) {
        let (n, mean, deviation) = (left.len() as f64, mean(&left), deviation(&left));
        let farthest = if mean - left[0] > left[left.len() - 1] - mean { 0 } else { left.len() - 1 };
        removed.push(left.remove(farthest));
        let t = StudentsT::new(0.0, 1.0, n - 2.0).unwrap().inverse_cdf(1.0 - 0.05 / (2.0 * n));
        if (removed[removed.len() - 1] - mean).abs() / deviation > (n - 1.0) * t / ((n - 2.0 + t * t) * n).sqrt() {
            rejected = removed.len();
        }
    }
    removed[..rejected].to_vec()
}
