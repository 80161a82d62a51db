//! Derives advice from a column's statistics.

use serde::Serialize;

use super::histogram::Histogram;
use super::number::count;
use super::source::{Source, quoted};
use super::summary::{Marker, Summary, SummaryRow};

/// One suggestion about a column.
#[derive(Serialize)]
pub(crate) struct Advice {
    pub title: String,
    pub text: String,
    /// A query for the column's summary with the advice applied.
    sql: Option<String>,
}

#[derive(PartialEq)]
enum Skew {
    Left,
    Right,
}

/// Returns the direction of a column's skew, if it has one. One extreme value is enough for a high skewness, so the
/// quartiles must be asymmetric too, and by more than chance.
fn skew(summary: &Summary) -> Option<Skew> {
    let (five, skewness) = (summary.five_numbers()?, summary.skewness?);
    let lean = ((five.q3 - five.median) - (five.median - five.q1)) / summary.spread()?;
    let is_skewed = lean.abs() > (3.0 / (summary.count as f64).sqrt()).max(0.1) && skewness * lean.signum() > 1.0;
    is_skewed.then_some(if lean > 0.0 { Skew::Right } else { Skew::Left })
}

/// Returns whether the column is like prices or distances: skewed to the right, and hardly ever negative.
fn is_an_amount(summary: &Summary, histogram: &Histogram) -> bool {
    skew(summary) == Some(Skew::Right) && histogram.negatives() < summary.count / 100 + 1
}

pub(crate) fn about(
    source: &Source<'_>,
    column: &SummaryRow,
    histogram: &Histogram,
    is_measurement: bool,
) -> Vec<Advice> {
    let (summary, method) = (&column.summary, source.method_option());
    let Some(five) = summary.five_numbers() else { return Vec::new() };
    let advice = |title: &str, text: &str, options: Option<String>| Advice {
        title: title.to_string(),
        text: text.to_string(),
        sql: options.map(|options| {
            let name = quoted(&column.column_name);
            format!("SELECT * FROM outlier_summary({}, columns = [{name}], {options})", source.offered)
        }),
    };
    let (lowest, median) = (summary.figure(five.min), summary.figure(five.median));

    // A sentinel for missing values distorts every statistic that other advice would rest on.
    if let Some(Marker { value, repeats }) = column.marker() {
        let title = format!("{} looks like a marker for “missing”", summary.figure(value));
        let text = format!(
            "It occurs {} times, apart from the other values. If it is one, make it NULL before you judge the rest.",
            count(repeats)
        );
        return vec![advice(
            &title,
            &text,
            Some(format!("missing = {{{}: [{value}]}}{method}", quoted(&column.column_name))),
        )];
    }
    if summary.fences_meet() && five.min < five.max {
        let text =
            format!("Most values are {median}, so the rule flags all others. No treatment changes such a column.");
        return vec![advice("The fences meet, so leave the column alone", &text, None)];
    }
    let mut all = Vec::new();
    if !is_measurement {
        return all;
    }
    if column.too_few_values {
        let text = "Among so few, no z-score can pass the threshold. Use the MAD rule.";
        all.push(advice("Too few values for z-scores", text, Some("method = 'mad'".to_string())));
    }
    if let Some(mean) = summary.mean.filter(|&mean| !summary.accepts(mean) && summary.outliers > 0) {
        let text = format!("Extreme values pull it to {}. Quote the median, {median}.", summary.figure(mean));
        all.push(advice("The mean is itself an outlier", &text, None));
    }
    if let Some(skew) = skew(summary).filter(|_| !method.is_empty()) {
        let title = if skew == Skew::Right { "Skewed to the right" } else { "Skewed to the left" };
        let text = "Much of the long tail may be real. The auto rule flags only what stands apart from it.";
        all.push(advice(title, text, Some("method = 'auto'".to_string())));
    }
    if is_an_amount(summary, histogram) && five.min < 0.0 && summary.fences().0 < 0.0 {
        let text = format!("The lowest is {lowest}. If none should be, say so with min = 0.");
        all.push(advice("A few values are negative", &text, Some(format!("min = 0{method}"))));
    }
    all
}
