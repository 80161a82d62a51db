//! A last row that sums up the others, and would be the worst outlier of every column.

use arrow::array::AsArray;
use arrow::compute::sum;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, exec_err};

use super::Part;
use super::cells::Cell;
use super::numbers::is_number;
use super::reading::Style;
use crate::model::column::cast;

const LABELS: [&str; 20] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sum",
    "average",
    "mean",
    "summe",
    "gesamt",
    "gesamtergebnis",
    "insgesamt",
    "total général",
    "somme",
    "totale",
    "totaal",
    "suma",
    "итого",
    "合计",
    "总计",
    "合計",
];

/// A last row that may hold totals.
pub struct Suspect {
    pub line: u64,
    /// Without one, the row stands out only by lacking its first cell.
    pub label: Option<String>,
}

/// The label of the block's last row, or an empty one, if that row may hold totals.
pub fn label(bytes: &[u8], columns: &[Vec<Cell>]) -> Option<Option<String>> {
    let text = |cell: &Cell| cell.of(bytes).trim_ascii();
    let last = || columns.iter().filter_map(|column| column.split_last());
    last().find(|(cell, _)| Style::MARKED.iter().any(|&style| is_number(text(cell), style)))?;
    let is_label = |cell: &Cell| {
        let words = String::from_utf8_lossy(text(cell)).to_lowercase();
        LABELS.contains(&words.trim_end_matches([':', ' ']))
    };
    // Where other rows have the same cell, it is a category.
    let is_new = |(cell, above): &(&Cell, &[Cell])| above.iter().all(|other| text(other) != text(cell));
    match last().find(|(cell, _)| !text(cell).is_empty()).filter(|found| is_label(found.0) && is_new(found)) {
        Some((cell, _)) => Some(Some(String::from_utf8_lossy(text(cell)).into())),
        None => last().next().filter(|found| text(found.0).is_empty() && is_new(found)).map(|_| None),
    }
}

/// Whether the last of a file's parts, which is the suspect alone, holds totals. Fails where that cannot be told.
pub fn are_totals(suspect: &Suspect, last: &Part, above: &[Part]) -> Result<bool> {
    let rows_above: usize = above.iter().map(|part| part.rows).sum();
    let total = |parts: &[Part], place: usize| {
        parts.iter().try_fold(Some(0.0), |total: Option<f64>, part| {
            let values = part.columns[place].kept.load(part.rows)?;
            if !values.data_type().is_numeric() && !values.data_type().is_null() {
                return Ok(None);
            }
            let own = sum(cast(&values, &DataType::Float64)?.as_primitive::<Float64Type>()).unwrap_or(0.0);
            Ok::<_, datafusion::common::DataFusionError>(total.map(|total| total + own))
        })
    };
    let mut agree = Vec::new();
    for place in 0..last.columns.len() {
        if let Some(stated) = total(std::slice::from_ref(last), place)?.filter(|&stated| stated != 0.0) {
            // Totals are often rounded to cents.
            agree.push(
                total(above, place)?.is_some_and(|sum| {
                    (sum - stated).abs() <= (1e-9 * sum.abs()).max(0.0051_f64.min(1e-4 * sum.abs()))
                }),
            );
        }
    }
    match &suspect.label {
        _ if rows_above < 2 => Ok(false),
        Some(_) if agree.contains(&true) => Ok(true),
        None if rows_above < 3 || agree.is_empty() || agree.contains(&false) => Ok(false),
        label => exec_err!(
            "line {} {}, so it may hold totals. Leave it out with read_csv(path, totals = true), or keep it with totals = false",
            suspect.line,
            label.as_ref().map_or("has the sums of the rows above".into(), |label| format!(
                "is the last and begins with '{label}'"
            ))
        ),
    }
}
