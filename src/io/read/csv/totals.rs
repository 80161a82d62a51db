//! Detects a row of totals, which would otherwise be the worst outlier of every column.

use arrow::array::AsArray;
use arrow::compute::sum;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, exec_err};

use super::blocks::Block;
use super::cells::Cell;
use super::infer::Column;
use super::numbers::is_amount;
use crate::common::types::cast;

const LABELS: &str = "total,totals,grand total,subtotal,sum,average,mean,summe,gesamt,gesamtergebnis,insgesamt,\
                      total général,somme,totale,totaal,suma,итого,合计,总计,合計";
/// The maximum number of rows of notes that may follow the totals.
const MAX_NOTES: usize = 10;

/// A block's rows, or some of them.
pub(crate) struct Part {
    pub block: usize,
    pub first_row: usize,
    pub rows: usize,
    pub columns: Vec<Column>,
    pub suspect: Option<Suspect>,
}

/// A row that may hold totals.
pub(crate) struct Suspect {
    pub line: u64,
    sign: Sign,
}

#[derive(PartialEq)]
enum Sign {
    /// The user has said that the last row holds totals.
    Declared,
    Label(String),
    /// A weak sign, such as `All`, `Total sales` or an empty first cell. It counts only if the sums agree.
    Hint,
}

/// Returns which of a block's first row and its last row with numbers may hold totals. Any block may turn out to be the
/// file's last.
pub(crate) fn suspects(block: &Block, columns: &[Vec<Cell>], has_totals: Option<bool>) -> Vec<(usize, Suspect)> {
    let (rows, text) = (columns[0].len(), |cell: &Cell| cell.of(&block.bytes).trim_ascii());
    let has_numbers = |&row: &usize| columns.iter().any(|column| is_amount(text(&column[row])));
    let sign = |row: usize| {
        // A label that other rows have too is a category, not a sign of totals.
        let is_alone =
            |column: &Vec<Cell>| column.iter().filter(|other| text(other) == text(&column[row])).nth(1).is_none();
        let of_cell = |(index, column): (usize, &Vec<Cell>)| {
            let cell = String::from_utf8_lossy(text(&column[row]));
            let words = cell.trim_end_matches([':', ' ']).to_lowercase();
            let is_label = LABELS.split(',').any(|label| label == words);
            let is_hint =
                matches!(&*words, "all" | "overall") || words.starts_with("total") || (index == 0 && cell.is_empty());
            ((is_label || is_hint) && is_alone(column))
                .then(|| if is_label { Sign::Label(cell.into()) } else { Sign::Hint })
        };
        columns.iter().enumerate().filter_map(of_cell).max_by_key(|sign| *sign != Sign::Hint)
    };
    let mut found: Vec<(usize, Sign)> = match has_totals {
        Some(has_totals) => {
            rows.checked_sub(1).filter(|_| has_totals).map(|last| (last, Sign::Declared)).into_iter().collect()
        }
        None => {
            let (first, last) =
                ((0..rows).take(1).find(has_numbers), (0..rows).rev().take(MAX_NOTES).find(has_numbers));
            first.into_iter().chain(last).filter_map(|row| Some((row, sign(row)?))).collect()
        }
    };
    found.dedup_by_key(|(row, _)| *row);
    found
        .into_iter()
        .map(|(row, sign)| (row, Suspect { line: block.line_at(columns[0][row].start as usize), sign }))
        .collect()
}

/// Leaves out a last row that surely holds totals, and returns its line. Fails for a row that may hold them.
pub(crate) fn leave_out(parts: &mut Vec<Part>) -> Result<Option<u64>> {
    let rows: usize = parts.iter().map(|part| part.rows).sum();
    let mut rows_below = rows;
    for (index, part) in parts.iter().enumerate() {
        rows_below -= part.rows;
        let Some(Suspect { line, sign }) = part.suspect.as_ref().filter(|_| index == 0 || rows_below < MAX_NOTES)
        else {
            continue;
        };
        let agree = if *sign == Sign::Declared || rows < 3 { Vec::new() } else { agreement(parts, index)? };
        let all_agree = !agree.is_empty() && !agree.contains(&false);
        let problem = match sign {
            Sign::Declared | Sign::Label(_) if rows_below == 0 && (all_agree || *sign == Sign::Declared) => {
                return Ok(parts.pop().and_then(|last| last.suspect).map(|suspect| suspect.line));
            }
            Sign::Label(label) if agree.contains(&true) || (rows_below == 0 && rows > 2) => format!("has '{label}'"),
            Sign::Hint if all_agree && rows > 3 => "has the sums of the other rows".into(),
            _ => continue,
        };
        return exec_err!(
            "line {line} {problem}, so it may hold totals. Leave it out with read_csv(path, skip_lines = [{line}]), or \
             keep it with totals = false"
        );
    }
    Ok(None)
}

/// Returns, for each nonzero number in the row `parts[own]`, whether the rest of its column adds up to it.
fn agreement(parts: &[Part], own: usize) -> Result<Vec<bool>> {
    let total = |part: &Part, index: usize| -> Result<f64> {
        let values = part.columns[index].kept.load(part.rows)?;
        let numbers = values.data_type().is_numeric().then(|| cast(&values, &DataType::Float64)).transpose()?;
        Ok(numbers.and_then(|numbers| sum(numbers.as_primitive::<Float64Type>())).unwrap_or(0.0))
    };
    let mut agree = Vec::new();
    for index in 0..parts[own].columns.len() {
        let stated = total(&parts[own], index)?;
        if stated != 0.0 {
            let rest = parts.iter().map(|part| total(part, index)).sum::<Result<f64>>()? - stated;
            // Totals are often rounded to cents.
            agree.push((rest - stated).abs() <= (1e-9 * rest.abs()).max(0.0051_f64.min(1e-4 * rest.abs())));
        }
    }
    Ok(agree)
}
