//! The report as one page: its data as JSON, and the scripts that draw it.

use datafusion::common::{DataFusionError, Result};
use plotly::Plot;
use serde::Serialize;

use super::column::{Column, measurements};
use super::extremes::Extremes;
use super::scatter::Scatter;
use super::source::Source;
use super::timeline::Timeline;
use super::treatments::{RuleCount, Treatment};
use super::{extremes, scatter, timeline, treatments};

const FRAME: &str = include_str!("assets/page.html");
const STYLE: &str = include_str!("assets/page.css");
const SCRIPT: &str = concat!(
    include_str!("assets/elements.js"),
    include_str!("assets/axis.js"),
    include_str!("assets/charts.js"),
    include_str!("assets/column_charts.js"),
    include_str!("assets/table_charts.js"),
    include_str!("assets/column.js"),
    include_str!("assets/page.js"),
);

#[derive(Serialize)]
struct Data<'a> {
    title: &'a str,
    rows: u64,
    method: &'a str,
    by: &'a [String],
    columns: &'a [Column],
    /// This field and `treatments` have a list for each measurement.
    rules: Vec<Vec<RuleCount>>,
    treatments: Vec<Vec<Treatment>>,
    clean_sql: Option<String>,
    extremes: Option<Extremes>,
    scatter: Option<Scatter>,
    timeline: Option<Timeline>,
}

pub(crate) async fn render(source: &Source<'_>, columns: &[Column]) -> Result<String> {
    let measured = measurements(columns);
    let data = Data {
        title: if source.sql == source.offered { &source.title } else { &source.offered },
        rows: source.row_count,
        method: &source.method,
        by: &source.by,
        columns,
        rules: treatments::rule_counts(source, measured).await?,
        treatments: treatments::treatments(source, measured).await?,
        clean_sql: treatments::clean_sql(source, measured),
        extremes: extremes::gather(source, measured).await?,
        scatter: scatter::gather(source, columns).await?,
        timeline: timeline::gather(source, measured).await?,
    };
    let json = serde_json::to_string(&data).map_err(|error| DataFusionError::External(Box::new(error)))?;
    // With no `<` in it, no cell can end the script's element.
    let json = json.replace('<', "\\u003c");
    // The second of these scripts is MathJax. It is left out, since it would read dollars in labels as formulas.
    let libraries = Plot::offline_js_sources();
    let plotly = libraries.split_inclusive("</script>").next().unwrap_or("");
    let head = format!(
        "<style>\n{STYLE}</style>\n{plotly}\n<script id=\"data\" type=\"application/json\">{json}</script>\n\
         <script type=\"module\">\n{SCRIPT}</script>\n</head>"
    );
    Ok(FRAME.replacen("</head>", &head, 1))
}
