//! The rules as their definitions state them, with no regard for speed.

use statrs::distribution::{ContinuousCDF, StudentsT};

pub(crate) fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values
}

/// NumPy's default.
pub(crate) fn quantile(sorted: &[f64], probability: f64) -> f64 {
    let position = (sorted.len() - 1) as f64 * probability;
    let (below, above, t) = (sorted[position as usize], sorted[position.ceil() as usize], position.fract());
    if t < 0.5 { below + (above - below) * t } else { above - (above - below) * (1.0 - t) }
}

pub(crate) fn median(sorted: &[f64]) -> f64 {
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

pub(crate) fn mean(values: &[f64]) -> f64 {
    values[0] + values.iter().map(|value| value - values[0]).sum::<f64>() / values.len() as f64
}

pub(crate) fn deviation(values: &[f64]) -> f64 {
    let mean = mean(values);
    (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() - 1) as f64).sqrt()
}

pub(crate) fn mad(values: &[f64]) -> f64 {
    let center = median(values);
    median(&sorted(values.iter().map(|value| (value - center).abs())))
}

pub(crate) fn trimmed_mean(sorted: &[f64], proportion: f64) -> f64 {
    let cut = (proportion * sorted.len() as f64) as usize;
    mean(&sorted[cut..sorted.len() - cut])
}

pub(crate) fn winsorized_mean(sorted: &[f64], proportion: f64) -> f64 {
    let cut = (proportion * sorted.len() as f64) as usize;
    mean(&sorted.iter().map(|value| value.clamp(sorted[cut], sorted[sorted.len() - 1 - cut])).collect::<Vec<_>>())
}

pub(crate) fn medcouple(values: &[f64]) -> f64 {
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
pub(crate) fn fences(method: &str, sorted: &[f64]) -> Option<(f64, f64)> {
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
pub(crate) fn esd_outliers(sorted: &[f64], most: usize) -> Vec<f64> {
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

fn squared_distance(a: &[f64], b: &[f64], weights: &[f64]) -> f64 {
    a.iter().zip(b).zip(weights).map(|((a, b), weight)| ((a - b) * weight).powi(2)).sum()
}

/// The squared distances between all rows.
pub(crate) fn distance_matrix(rows: &[Vec<f64>], is_scaled: bool) -> Vec<Vec<f64>> {
    let weight = |column: usize| {
        let values: Vec<f64> = rows.iter().map(|row| row[column]).collect();
        let population = deviation(&values) * ((rows.len() - 1) as f64 / rows.len() as f64).sqrt();
        if is_scaled && population > 0.0 { 1.0 / population } else { 1.0 }
    };
    let weights: Vec<f64> = (0..rows[0].len()).map(weight).collect();
    rows.iter().map(|a| rows.iter().map(|b| squared_distance(a, b, &weights)).collect()).collect()
}

pub(crate) fn knn(squares: &[Vec<f64>], neighbours: usize) -> Vec<f64> {
    squares.iter().map(|row| sorted(row.iter().copied())[neighbours.min(row.len() - 1)].sqrt()).collect()
}

/// With the k-distance over distinct locations, and all ties as neighbours.
pub(crate) fn lof(squares: &[Vec<f64>], neighbours: usize) -> Vec<f64> {
    let all = || 0..squares.len();
    let is_first_there = |&row: &usize| !squares[row][..row].contains(&0.0);
    let locations: Vec<usize> = all().filter(is_first_there).collect();
    if locations.len() == 1 {
        return vec![1.0; squares.len()];
    }
    let limits: Vec<f64> = squares
        .iter()
        .map(|row| sorted(locations.iter().map(|&other| row[other]))[neighbours.min(locations.len() - 1)])
        .collect();
    let over_neighbours = |row: usize, term: &dyn Fn(usize) -> f64| {
        mean(&all().filter(|&other| other != row && squares[row][other] <= limits[row]).map(term).collect::<Vec<_>>())
    };
    let densities: Vec<f64> =
        all().map(|row| 1.0 / over_neighbours(row, &|other| squares[row][other].max(limits[other]).sqrt())).collect();
    all().map(|row| over_neighbours(row, &|other| densities[other]) / densities[row]).collect()
}

/// For each core row the least row of its cluster, and for each row the clusters that it may be in.
pub(crate) fn dbscan(squares: &[Vec<f64>], eps: f64, min_samples: usize) -> (Vec<Option<usize>>, Vec<Vec<usize>>) {
    let near = |row: usize| (0..squares.len()).filter(move |&other| squares[row][other] <= eps * eps);
    let mut clusters: Vec<Option<usize>> =
        (0..squares.len()).map(|row| (near(row).count() >= min_samples).then_some(row)).collect();
    loop {
        let joined: Vec<_> = (0..squares.len())
            .map(|row| clusters[row].and(near(row).filter_map(|other| clusters[other]).min()))
            .collect();
        if joined == clusters {
            return (
                joined,
                (0..squares.len()).map(|row| near(row).filter_map(|other| clusters[other]).collect()).collect(),
            );
        }
        clusters = joined;
    }
}

/// The chance that a random outlier scores higher than a random inlier, in percent.
#[cfg(feature = "cli")]
pub(crate) fn roc_auc(scores_and_labels: &[(f64, bool)]) -> f64 {
    let inliers = sorted(scores_and_labels.iter().filter(|(_, label)| !label).map(|(score, _)| *score));
    let beaten = |score: f64| {
        (inliers.partition_point(|&other| other < score) + inliers.partition_point(|&other| other <= score)) as f64
            / 2.0
    };
    100.0
        * mean(
            &scores_and_labels.iter().filter(|(_, label)| *label).map(|(score, _)| beaten(*score)).collect::<Vec<_>>(),
        )
        / inliers.len() as f64
}
