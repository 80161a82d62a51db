//! Scatter plots of pairs of columns. Each shows the rows that a detector flags, a sample of the rest, and a
//! line fitted to that sample.

use datafusion::common::{Result, plan_err};
use serde::{Deserialize, Serialize};

use super::column::{Column, measurements};
use super::extremes::flagged_rows_sql;
use super::source::{Source, as_double, joined, literal, numbered, quoted, renamed};
use super::timeline::clock;

const MAX_COLUMNS: usize = 12;
const MAX_PAIRS: usize = 4;
const MAX_FLAGGED: usize = 1_000;
const SAMPLE: usize = 2_000;
/// About this many rows are drawn, so that the sample fills even where most of them are alike.
const DRAWN: u64 = 50_000;
/// The modulus of the row hash, which is a prime.
const LOTS: u64 = 1_000_003;
/// The factor by which a pair's score shrinks each time that one of its columns is shown in another pair.
const REPEAT_DISCOUNT: f64 = 0.7;

/// A value for each column.
type Point = Vec<Option<f64>>;

/// The points of the scatter plots, and the pairs of columns to plot.
#[derive(Serialize)]
pub(crate) struct Scatter {
    /// The indices of the plotted columns among the report's columns.
    columns: Vec<usize>,
    sample: Vec<Point>,
    flagged: Vec<Point>,
    flagged_rows: u64,
    detector: String,
    /// All pairs. The first `shown` of them are drawn, and the reader can choose others.
    pairs: Vec<Pair>,
    shown: usize,
    sql: String,
}

/// The two columns of one plot. `x` and `y` are indices into a `Point`.
#[derive(Serialize)]
struct Pair {
    x: usize,
    y: usize,
    trend: Option<Trend>,
}

#[derive(Clone, Copy, Serialize)]
struct Trend {
    slope: f64,
    intercept: f64,
    correlation: f64,
}

#[derive(Deserialize)]
struct PointRow {
    is_flagged: bool,
    all_rows: u64,
    copies: f64,
    cells: Point,
}

pub(crate) async fn gather(source: &Source<'_>, all: &[Column]) -> Result<Option<Scatter>> {
    let varies = |&index: &usize| all[index].histogram.is_some() && all[index].summary.spread().is_some();
    let measured = measurements(all).len();
    let mut places: Vec<usize> = (0..measured).filter(varies).take(MAX_COLUMNS).collect();
    let mut leading = places.len().max(1);
    if !source.pair.is_empty() {
        let place =
            |name: &String| match all.iter().position(|column| column.name == *name && column.histogram.is_some()) {
                Some(place) => Ok(place),
                None => plan_err!("{} has no numbers to plot", quoted(name)),
            };
        (places, leading) = (source.pair.iter().rev().map(place).collect::<Result<_>>()?, 1);
    }
    if places.len() < 2 {
        // A lone measurement is plotted against coordinates and counts. Row numbers and keys seldom have outliers.
        places.extend((measured..all.len()).filter(|index| varies(index) && all[*index].summary.outliers > 0));
        places.truncate(MAX_COLUMNS);
    }
    if places.len() < 2 {
        return Ok(None);
    }
    let columns: Vec<&Column> = places.iter().map(|&index| &all[index]).collect();
    let (mut sample, mut weights, mut flagged, mut flagged_rows) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for row in source.query::<PointRow>(&query(source, &columns)).await? {
        if row.is_flagged {
            flagged_rows = row.all_rows;
            flagged.push(row.cells);
        } else {
            sample.push(row.cells);
            weights.push(row.copies);
        }
    }
    let pairs = most_telling(&columns, leading, &sample, &weights);
    let names = joined(columns.iter().map(|column| quoted(&column.name)));
    let sql = flagged_rows_sql(source, &names, &format!(", method = '{}'", source.detector));
    let (detector, shown) = (source.detector.clone(), pairs.len().min(MAX_PAIRS));
    Ok(Some(Scatter { columns: places, sample, flagged, flagged_rows, detector, pairs, shown, sql }))
}

/// Returns the SQL for the flagged rows and the sample. Rows are sampled by a hash of their values, so the sample does
/// not depend on their order.
fn query(source: &Source<'_>, columns: &[&Column]) -> String {
    let mut terms = vec!["coalesce(seconds, 0e0) * 314159.265".to_string()];
    for (number, summary) in columns.iter().map(|column| &column.summary).enumerate() {
        let weight = 1e9 * (number as f64 + 2.5).sqrt() / summary.spread().unwrap_or(1.0);
        let (median, weight) = (literal(summary.median.unwrap_or(0.0)), literal(weight));
        terms.push(format!("nanvl(coalesce(x{number} - {median}, 0e0), 0e0) * {weight}"));
    }
    format!(
        "SELECT is_flagged, all_rows, copies, [{xs}] AS cells \
         FROM (SELECT *, sum(copies) OVER (PARTITION BY is_flagged) AS all_rows, \
             row_number() OVER (PARTITION BY is_flagged ORDER BY priority, {xs}) AS place \
           FROM (SELECT {xs}, is_flagged, count(*) AS copies, \
               min(CASE WHEN is_flagged THEN -score ELSE lot END) AS priority \
             FROM (SELECT {xs}, is_outlier({xs}, method = '{detector}') AS is_flagged, \
                 outlier_score({xs}, method = '{detector}') AS score, \
                 TRY_CAST(abs({mixed}) AS BIGINT) % {LOTS} AS lot \
               FROM (SELECT {values}, {seconds} AS seconds FROM {rows})) \
             WHERE is_flagged OR lot <= {last_lot} GROUP BY {xs}, is_flagged, CASE WHEN NOT is_flagged THEN lot END)) \
         WHERE place <= CASE WHEN is_flagged THEN {MAX_FLAGGED} ELSE {SAMPLE} END ORDER BY is_flagged, place",
        xs = numbered("x", columns.len()),
        detector = source.detector,
        mixed = terms.join(" + "),
        values = renamed("x", columns.iter().map(|column| as_double(&column.name))),
        seconds = clock(source).map_or_else(|| "0e0".to_string(), |(_, seconds)| seconds),
        rows = source.sql,
        last_lot = LOTS * DRAWN / source.row_count.max(1),
    )
}

/// Orders the pairs from the most correlated, with some variety. Each has one of the first `leading` columns on its y axis.
fn most_telling(columns: &[&Column], leading: usize, sample: &[Point], weights: &[f64]) -> Vec<Pair> {
    let inlier = |point: &Point, index: usize| {
        point.get(index).copied().flatten().filter(|&value| columns[index].summary.accepts(value))
    };
    let mut claims: Vec<(f64, Pair)> = Vec::new();
    for y in 0..leading {
        for x in y + 1..columns.len() {
            let weighted = |(point, &weight)| Some((inlier(point, x)?, inlier(point, y)?, weight));
            let points = Vec::from_iter(sample.iter().zip(weights).filter_map(weighted));
            let trend = Trend::through(&points);
            claims.push((trend.map_or(0.0, |trend| trend.correlation.abs()), Pair { x, y, trend }));
        }
    }
    let mut chosen = Vec::new();
    loop {
        claims.sort_by(|a, b| a.0.total_cmp(&b.0));
        let Some((_, best)) = claims.pop() else { break };
        for (claim, pair) in &mut claims {
            if [pair.x, pair.y].iter().any(|&index| index == best.x || index == best.y) {
                *claim *= REPEAT_DISCOUNT;
            }
        }
        chosen.push(best);
    }
    chosen
}

impl Trend {
    /// Fits a line by least squares. Each point has the number of rows that are at it as its weight.
    fn through(points: &[(f64, f64, f64)]) -> Option<Self> {
        let rows = points.iter().map(|(_, _, weight)| weight).sum::<f64>();
        let mean_x = points.iter().map(|(x, _, weight)| x * weight).sum::<f64>() / rows;
        let mean_y = points.iter().map(|(_, y, weight)| y * weight).sum::<f64>() / rows;
        let (mut xx, mut xy, mut yy) = (0.0_f64, 0.0_f64, 0.0_f64);
        for &(x, y, weight) in points {
            let (across, up) = (x - mean_x, y - mean_y);
            xx += weight * across * across;
            xy += weight * across * up;
            yy += weight * up * up;
        }
        let (slope, correlation) = (xy / xx, xy / (xx.sqrt() * yy.sqrt()));
        (slope.is_finite() && correlation.is_finite()).then_some(Self {
            slope,
            intercept: mean_y - slope * mean_x,
            correlation,
        })
    }
}
