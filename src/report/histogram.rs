//! Histograms with equal bins over the bulk of a column and ever wider bins beyond it, so that no distant value
//! flattens the plot.

use arrow::datatypes::DataType;
use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use super::source::{Source, as_double, is_finite, literal};
use super::summary::{FiveNumbers, SummaryRow};

/// How many interquartile ranges beyond the quartiles the bulk reaches.
const REACH: f64 = 5.0;
const MIN_BINS: f64 = 16.0;
const MAX_BINS: f64 = 120.0;
/// Between `SMALLEST` and `LARGEST`, the arithmetic of bins can neither overflow nor underflow.
const SMALLEST: f64 = 1e-300;
const LARGEST: f64 = 1e300;

/// The histogram of a column. The bins `0..bins` have equal width and cover the bulk, and the others cover the tails.
#[derive(Serialize)]
pub(crate) struct Histogram {
    pub start: f64,
    pub width: f64,
    pub bins: i64,
    /// The bars, in the order of their bins.
    pub bars: Vec<Bar>,
}

/// The inliers of a bin, or its outliers.
#[derive(Deserialize, Serialize)]
pub(crate) struct Bar {
    pub bin: i64,
    pub is_outlier: bool,
    pub count: u64,
    pub low: f64,
    pub high: f64,
}

#[derive(Deserialize)]
struct BarRow {
    number: usize,
    #[serde(flatten)]
    bar: Bar,
}

#[derive(Default, Deserialize)]
struct Bounds {
    lower: Option<f64>,
    upper: Option<f64>,
}

/// Returns a histogram for each column, or `None` for a column that has no finite value.
pub(crate) async fn gather(source: &Source<'_>, columns: &[SummaryRow]) -> Result<Vec<Option<Histogram>>> {
    let mut histograms = Vec::new();
    for some in columns.chunks(source.columns_per_query()) {
        let narrow = source.narrowed(some.iter().map(|column| &column.column_name).collect()).await?;
        histograms.extend(in_one_query(&narrow, some).await?);
    }
    Ok(histograms)
}

async fn in_one_query(source: &Source<'_>, columns: &[SummaryRow]) -> Result<Vec<Option<Histogram>>> {
    let mut histograms: Vec<Option<Histogram>> = Vec::new();
    let mut queries: Vec<String> = Vec::new();
    for (number, column) in columns.iter().enumerate() {
        let Some(five) = column.summary.five_numbers() else {
            histograms.push(None);
            continue;
        };
        let (low, high) = bulk(source, &column.column_name, five).await?;
        let is_whole = source.type_of(&column.column_name).is_some_and(DataType::is_integer);
        let histogram = Histogram::over(low, high, column.summary.count, is_whole);
        queries.push(histogram.query(source, number, column));
        histograms.push(Some(histogram));
    }
    if !queries.is_empty() {
        let sql = format!("{} ORDER BY number, bin, is_outlier", queries.join(" UNION ALL "));
        for BarRow { number, bar } in source.query::<BarRow>(&sql).await? {
            if let Some(Some(histogram)) = histograms.get_mut(number) {
                histogram.bars.push(bar);
            }
        }
    }
    histograms.iter_mut().flatten().for_each(Histogram::trim);
    Ok(histograms)
}

async fn bulk(source: &Source<'_>, name: &str, five: FiveNumbers) -> Result<(f64, f64)> {
    let FiveNumbers { min, q1, median, q3, max } = five;
    let (low, high) = if q1 < q3 || min == max {
        (q1 - REACH * (q3 - q1), q3 + REACH * (q3 - q1))
    } else {
        // Where most values are the same, the others set the scale.
        let others = format!("iqr_bounds(nullif({}, {}), k = {REACH}, min_rows = 1)", as_double(name), literal(median));
        let Bounds { lower, upper } = source.value::<Bounds>(&others).await?.unwrap_or_default();
        (lower.unwrap_or(q1).min(q1), upper.unwrap_or(q3).max(q3))
    };
    Ok((low.max(min).clamp(-LARGEST, LARGEST), high.min(max).clamp(-LARGEST, LARGEST)))
}

impl Histogram {
    fn over(low: f64, high: f64, count: u64, is_whole: bool) -> Self {
        let rough = (high - low) / (3.0 * (count as f64).sqrt()).clamp(MIN_BINS, MAX_BINS);
        let is_a_bin_a_value = rough < SMALLEST || is_whole && rough <= 1.0;
        let width = if is_a_bin_a_value { 1.0 } else { round_up(rough) };
        let low = if is_whole { low.floor() } else { low };
        let start = if is_a_bin_a_value { low - 0.5 } else { (low / width).floor() * width };
        let bins = ((high - start) / width + 1e-9).floor().clamp(0.0, 2.0 * MAX_BINS) as i64 + 1;
        Self { start, width, bins, bars: Vec::new() }
    }

    /// Returns the SQL for the bars. The rows are counted in equal bins, which is fast, and only then are the distant
    /// bins merged, into four for each doubling of the distance.
    fn query(&self, source: &Source<'_>, number: usize, column: &SummaryRow) -> String {
        let (start, width, bins) = (literal(self.start), literal(self.width), self.bins);
        // A cast is faster than floor. The excess over 1 keeps 0.3 out of the bin that ends at 0.1 * 3.
        let index = |x: &str| {
            format!("(CAST(greatest(least(({x} - {start}) / {width} + 1.000000001, 1e15), -1e15) AS BIGINT) - 1)")
        };
        format!(
            "SELECT {number} AS number, CAST(CASE WHEN place < 0 THEN -1 - floor(4 * log2(-1e0 * place)) \
               WHEN place >= {bins} THEN {bins} + floor(4 * log2(place - {bins} + 1e0)) ELSE place END AS BIGINT) \
               AS bin, is_outlier, sum(n) AS count, min(low) AS low, max(high) AS high \
             FROM (SELECT {place_of_all} AS place, NOT {accepts_all} AS is_outlier, count(*) AS n, min(x) AS low, \
                 max(x) AS high \
               FROM (SELECT {x} AS x FROM {rows}) WHERE {is_finite} \
               GROUP BY 2 * {place_of_one} + CAST({accepts_one} AS BIGINT)) \
             GROUP BY 2, 3",
            place_of_all = index("min(x)"),
            accepts_all = column.summary.accepts_sql("min(x)"),
            x = as_double(&column.column_name),
            rows = source.sql,
            is_finite = is_finite("x"),
            place_of_one = index("x"),
            accepts_one = column.summary.accepts_sql("x"),
        )
    }

    /// Drops the empty bins at both ends of the bulk.
    fn trim(&mut self) {
        let occupied: Vec<i64> = self.bulk().map(|bar| bar.bin).collect();
        let (Some(&first), Some(&last)) = (occupied.first(), occupied.last()) else { return };
        self.start += first as f64 * self.width;
        self.bins = last - first + 1;
        for bar in &mut self.bars {
            bar.bin -= first;
        }
    }

    pub(crate) fn bulk(&self) -> impl Iterator<Item = &Bar> {
        self.bars.iter().filter(|bar| (0..self.bins).contains(&bar.bin))
    }

    /// Returns the number of negative values. It is a little too high if a bin holds both signs.
    pub(crate) fn negatives(&self) -> u64 {
        self.bars.iter().filter(|bar| bar.low < 0.0).map(|bar| bar.count).sum()
    }
}

/// Rounds up to 1, 2 or 5 times a power of ten.
fn round_up(value: f64) -> f64 {
    let power = 10_f64.powf(value.log10().floor());
    [power, 2.0 * power, 5.0 * power].into_iter().find(|&round| round >= value).unwrap_or(10.0 * power)
}
