//! The report as one page: its data as JSON, and the scripts that draw it.

use datafusion::common::{DataFusionError, Result};
use plotly::Plot;
use serde::Serialize;

use super::column::{Column, Columns, OtherColumn, measurements};
use super::extremes::Extremes;
use super::scatter::Scatter;
use super::source::Source;
use super::text_errors::TextErrors;
use super::timeline::Timeline;
use super::treatments::{Comparison, WholeTable};
use super::{extremes, scatter, timeline, treatments};

const FRAME: &str = include_str!("assets/page.html");
const STYLE: &str = include_str!("assets/page.css");
const SCRIPT: &str = concat!(
    include_str!("assets/elements.js"),
    include_str!("assets/axis.js"),
    include_str!("assets/charts.js"),
    include_str!("assets/column_charts.js"),
    include_str!("assets/scatter.js"),
    include_str!("assets/timeline.js"),
    include_str!("assets/groups.js"),
    include_str!("assets/column.js"),
    include_str!("assets/overview.js"),
    include_str!("assets/rows.js"),
    include_str!("assets/page.js"),
);

#[derive(Serialize)]
struct Data<'a> {
    title: &'a str,
    query: Option<&'a String>,
    rows: u64,
    method: &'a str,
    by: &'a [String],
    columns: &'a [Column],
    others: &'a [OtherColumn],
    /// There is one for each measurement.
    comparisons: Vec<Comparison>,
    whole_table: Option<WholeTable>,
    text_errors: Option<&'a TextErrors>,
    extremes: Option<Extremes>,
    scatter: Option<Scatter>,
    timeline: Option<Timeline>,
}

pub(crate) async fn render(source: &Source<'_>, all: &Columns, text_errors: Option<&TextErrors>) -> Result<String> {
    let (columns, measured) = (&all.numeric[..], measurements(&all.numeric));
    let data = Data {
        title: &source.title,
        query: (source.sql != source.offered).then_some(&source.offered),
        rows: source.row_count,
        method: &source.method,
        by: &source.by,
        columns,
        others: &all.others,
        comparisons: treatments::compare(source, measured).await?,
        whole_table: treatments::whole_table(source, measured).await?,
        text_errors,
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
