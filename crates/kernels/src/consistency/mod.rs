//! Finds cells that break the habits of their table, in a model that is fitted on a sample.
//!
//! A [`TextColumn`] judges a text by its own column: by its [`Spelling`], and by whether it is a number, a date or of
//! the usual shape where nearly all others are. A [`Dependency`] knows that one column nearly always decides another, and
//! [`GroupFences`] know the range of a number for each value of a category. [`Consistency`] holds them all, and decides
//! which cell to blame where they disagree with a row.
//!
//! Nothing depends on the order of the rows, because every tie is broken by value.

mod blame;
mod formats;
mod labels;
mod pairs;
mod spelling;
mod text_column;

use rayon::prelude::*;

pub use formats::{DateFormat, NumberFormat, ShapeFormat};
pub use labels::Values;
pub use pairs::{Decided, Dependency, GroupFences};
pub use spelling::Spelling;
pub use text_column::TextColumn;

use labels::Labels;

/// This many rows make a value, a shape or a group a habit. It is also the least odds against a cell.
const COMMON: u32 = 5;
/// A slip may happen this often by chance, or in this share of the right value's rows. What repeats more is meant.
const REPEATS: u32 = 2;
const SLIP_SHARE: f64 = 0.02;
/// This share makes a rule of a column, which leaves room for 5% of errors.
const NEARLY_ALL: f64 = 0.95;
/// The same, where small groups make the share noisy.
const MOST: f64 = 0.9;
/// Fewer distinct values than this are a list of labels, which shows no shape.
const MIN_VALUES: usize = 10;
/// A value of more bytes is prose. The limit bounds the work for a value and the size of a model.
pub const MAX_LENGTH: usize = 256;
/// The first so many columns of categories, and as many measurements, are searched in pairs.
pub const MAX_PAIRED: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    Spelling,
    Shape,
    NotANumber,
    NotADate,
    Contradiction,
    ExtremeInGroup,
}

impl ErrorKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Spelling => "spelling",
            Self::Shape => "shape",
            Self::NotANumber => "not a number",
            Self::NotADate => "not a date",
            Self::Contradiction => "contradiction",
            Self::ExtremeInGroup => "extreme in its group",
        }
    }
}

/// What is wrong with one cell.
#[derive(Clone, Debug)]
pub struct CellError {
    pub kind: ErrorKind,
    /// It is 1 at the limit, as the `auto` rule's score is.
    pub score: f64,
    pub reason: String,
    pub expected: Option<String>,
    /// Whether the expected value is beyond doubt, so that it may replace the cell.
    pub is_sure: bool,
}

/// The habits of a table. Columns are known by their indices.
#[derive(Clone)]
pub struct Consistency {
    /// An entry for each column, which is `None` unless it is text.
    pub texts: Vec<Option<TextColumn>>,
    pub dependencies: Vec<Dependency>,
    pub fences: Vec<GroupFences>,
}

impl Consistency {
    /// Fits a sample. `is_measurement` says of each numeric column whether it is a measurement, rather than a code.
    pub fn fit(columns: &[Values], is_measurement: &[bool]) -> Self {
        /// A measurement of whole numbers with at most this many values is a category too.
        const FEW_VALUES: usize = 20;
        /// Each column keeps this many dependencies, which is enough to outvote one wrong cell.
        const MAX_DECIDERS: usize = 4;
        let of_column = |(index, values): (usize, &Values)| {
            if values.numbers().iter().any(|number| number.fract().abs() > 0.0) {
                return (None, None);
            }
            let mut labels = Labels::of(values).sorted();
            let text = matches!(values, Values::Text(_)).then(|| TextColumn::fit(&labels.counts()));
            if let Some(text) = &text {
                // What is wrong by itself teaches nothing of other columns.
                labels.remove(|label| label.len() > MAX_LENGTH || text.judge("", label).is_some());
            }
            let repeated = labels.counts().iter().filter(|(_, count)| *count > COMMON).count();
            let is_category = repeated >= 2 && (!is_measurement[index] || labels.distinct.len() <= FEW_VALUES);
            (
                text,
                is_category.then(|| {
                    (index as u32, labels.codes, Vec::from_iter(labels.distinct.into_iter().map(String::from)))
                }),
            )
        };
        let (texts, categories): (Vec<_>, Vec<_>) = columns.par_iter().enumerate().map(of_column).unzip();
        let categories: Vec<pairs::Category> =
            categories.into_iter().flatten().take(MAX_PAIRED).map(pairs::Category::new).collect();
        let others = |column: u32| categories.iter().filter(move |key| key.column != column);

        let deciders = |decided: &pairs::Category| {
            let mut found: Vec<Dependency> =
                others(decided.column).filter_map(|key| Dependency::fit(key, decided)).collect();
            found.sort_by_key(|own| std::cmp::Reverse(own.groups.values().map(|group| group.agreeing).sum::<u32>()));
            found.into_iter().take(MAX_DECIDERS)
        };
        let measurements: Vec<usize> =
            (0..columns.len()).filter(|&column| is_measurement[column]).take(MAX_PAIRED).collect();
        let fences =
            |&column: &usize| GroupFences::fit(others(column as u32), column as u32, columns[column].numbers());
        Self {
            texts,
            dependencies: categories.par_iter().flat_map_iter(deciders).collect(),
            fences: measurements.par_iter().filter(|_| !categories.is_empty()).flat_map_iter(fences).collect(),
        }
    }

    /// Returns the pairs of a key and a column that something is known of.
    fn pairs(&self) -> impl Iterator<Item = [u32; 2]> {
        let dependencies = self.dependencies.iter().map(|own| [own.key, own.column]);
        dependencies.chain(self.fences.iter().map(|own| [own.key, own.column]))
    }

    /// Returns whether a column's cells are judged with those of other columns.
    pub fn is_paired(&self, column: usize) -> bool {
        self.pairs().flatten().any(|own| own as usize == column)
    }

    /// Returns whether any cell of a column can be found wrong, or bears on another.
    pub fn uses(&self, column: usize) -> bool {
        self.texts[column].as_ref().is_some_and(TextColumn::has_habits) || self.is_paired(column)
    }

    pub fn is_valid_for(&self, width: usize) -> bool {
        self.texts.len() == width && self.pairs().flatten().all(|column| (column as usize) < width)
    }
}

fn is_slip(rare: u32, common: u32) -> bool {
    rare.saturating_mul(COMMON) <= common && (rare <= REPEATS || f64::from(rare) <= SLIP_SHARE * f64::from(common))
}

fn is_share(part: u32, share: f64, all: u32) -> bool {
    f64::from(part) >= share * f64::from(all)
}

/// Returns the score of a cell that `agreeing` rows speak against and `others` for. Each tenfold of the odds adds 1.
fn score(agreeing: u32, others: u32) -> f64 {
    1.0 + (f64::from(agreeing) / f64::from(others.max(1)) / f64::from(COMMON)).max(1.0).log10()
}

/// Writes a text as SQL does. A long one is cut, so that a reason stays a line.
pub fn quoted(text: &str) -> String {
    const MAX_CHARS: usize = 60;
    let (shown, rest) = text.split_at(text.char_indices().nth(MAX_CHARS).map_or(text.len(), |(index, _)| index));
    format!("'{}{}'", shown.replace('\'', "''"), if rest.is_empty() { "" } else { "..." })
}
