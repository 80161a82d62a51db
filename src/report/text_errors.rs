//! The cells with an error in their text, or that contradict their row.

use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use super::source::{Source, as_short_text, list_option};

const EXAMPLES_PER_COLUMN: usize = 5;

/// Examples of each column's errors, and a query that lists all.
#[derive(Serialize)]
pub(crate) struct TextErrors {
    /// The examples, by descending number of errors in their column.
    pub examples: Vec<Example>,
    sql: String,
}

/// The cells of a column that are wrong for one reason.
#[derive(Deserialize, Serialize)]
pub(crate) struct Example {
    pub column_name: String,
    pub cells_in_column: u64,
    kind: String,
    pub reason: String,
    expected: Option<String>,
    cells: u64,
}

pub(crate) async fn gather(source: &Source<'_>) -> Result<TextErrors> {
    let cells =
        |rows: &str| format!("outlier_cells({rows}{}) WHERE kind <> 'extreme'", list_option("columns", &source.named));
    let query = format!(
        "SELECT column_name, kind, reason, min({expected}) AS expected, count(*) AS cells, \
           sum(count(*)) OVER (PARTITION BY column_name) AS cells_in_column \
         FROM {cells} GROUP BY column_name, kind, reason \
         QUALIFY row_number() OVER (PARTITION BY column_name ORDER BY max(score) DESC, reason) <= {EXAMPLES_PER_COLUMN} \
         ORDER BY cells_in_column DESC, column_name, max(score) DESC, reason",
        expected = as_short_text("expected"),
        cells = cells(&source.sql),
    );
    let sql = format!("SELECT * FROM {} ORDER BY score DESC", cells(&source.offered));
    Ok(TextErrors { examples: source.query(&query).await?, sql })
}
