//! Groups the outliers of a series into incidents.

use std::ops::Range;

use super::{FARTHEST, Series};

/// An incident of fewer rows is a spike or a dip.
const MIN_LASTING_ROWS: usize = 7;
/// In a level shift, the sum of the residuals is this share of the sum of their sizes, so four fifths lie on one side.
const ONE_SIDED: f64 = 0.6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EventKind {
    Spike,
    Dip,
    LevelShift,
    ChangeOfVariance,
}

impl EventKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Spike => "spike",
            Self::Dip => "dip",
            Self::LevelShift => "level shift",
            Self::ChangeOfVariance => "change of variance",
        }
    }
}

/// A run of outliers.
pub struct Event {
    /// It starts and ends with an outlier. All rows between are outliers too, or have a missing value.
    pub rows: Range<usize>,
    pub peak_score: f64,
    pub kind: EventKind,
}

/// Returns the runs of rows that score above `threshold`. An inlier ends a run, and so does a step of more than `gap`.
pub(super) fn events(series: &Series, expected: &[f64], scores: &[f64], threshold: f64, gap: f64) -> Vec<Event> {
    let outliers: Vec<usize> = (0..scores.len()).filter(|&row| scores[row] > threshold).collect();
    let goes_on = |&last: &usize, &next: &usize| {
        series.times[next] - series.times[last] <= gap && scores[last + 1..next].iter().all(|score| score.is_nan())
    };
    let event = |rows: &[usize]| {
        let residuals = || rows.iter().map(|&row| (series.values[row] - expected[row]).clamp(-FARTHEST, FARTHEST));
        let largest = residuals().fold(0.0, |largest: f64, own| if own.abs() > largest.abs() { own } else { largest });
        let kind = match rows.len() {
            ..MIN_LASTING_ROWS if largest > 0.0 => EventKind::Spike,
            ..MIN_LASTING_ROWS => EventKind::Dip,
            _ if residuals().sum::<f64>().abs() > ONE_SIDED * residuals().map(f64::abs).sum::<f64>() => {
                EventKind::LevelShift
            }
            _ => EventKind::ChangeOfVariance,
        };
        let peak_score = rows.iter().map(|&row| scores[row]).fold(0.0, f64::max);
        Event { rows: rows[0]..rows[rows.len() - 1] + 1, peak_score, kind }
    };
    outliers.chunk_by(goes_on).map(event).collect()
}
