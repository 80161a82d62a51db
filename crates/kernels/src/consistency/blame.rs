//! Judges a batch of rows, and decides which cell of a row is to blame where its cells contradict each other.

use std::collections::{BTreeMap, BTreeSet};

use super::labels::{Labels, MISSING};
use super::pairs::{Decided, GAP};
use super::{CellError, Consistency, ErrorKind, MIN_VALUES, Values, quoted, score};

/// This many signs make a correction sure. Two may be one fact, as a code and its name are.
const WITNESSES: usize = 3;

/// A row's `key` decides that its `column` has another value than it does.
#[derive(Clone, Copy)]
struct Conflict<'a> {
    key: usize,
    column: usize,
    decided: &'a Decided,
    /// Whether the dependency has many groups. One of few may be a mere tendency.
    is_broad: bool,
}

impl Conflict<'_> {
    fn involves(&self, cell: usize) -> bool {
        self.key == cell || self.column == cell
    }
}

/// A number that is beyond a fence of its `key`'s group.
struct Extreme {
    score: f64,
    key: usize,
    column: usize,
    /// The group's last ordinary value on that side.
    edge: f64,
}

/// What speaks against the cells of one row.
#[derive(Default)]
struct Evidence<'a> {
    errors: BTreeMap<usize, CellError>,
    conflicts: Vec<Conflict<'a>>,
    extremes: Vec<Extreme>,
}

struct Batch<'a> {
    names: &'a [&'a str],
    columns: &'a [Option<Values<'a>>],
    labels: Vec<Labels<'a>>,
}

impl Consistency {
    /// Returns the row, the column and the error of each wrong cell. A column that is `None` counts as missing.
    pub fn judge(&self, names: &[&str], columns: &[Option<Values>]) -> Vec<(usize, usize, CellError)> {
        let has_labels = |column: usize| {
            let is_decided = self.dependencies.iter().any(|own| own.column as usize == column);
            self.texts[column].is_some() || is_decided || self.pairs().any(|[key, _]| key as usize == column)
        };
        let labels = columns.iter().enumerate().map(|(column, values)| values.as_ref().filter(|_| has_labels(column)));
        let batch =
            Batch { names, columns, labels: labels.map(|values| values.map(Labels::of).unwrap_or_default()).collect() };
        let mut by_row = BTreeMap::<usize, Evidence>::new();
        self.find_errors(&batch, &mut by_row);
        self.find_conflicts(&batch, &mut by_row);
        self.find_extremes(&batch, &mut by_row);
        let resolve = |(row, evidence)| {
            self.resolve(&batch, row, evidence).into_iter().map(move |(column, error)| (row, column, error))
        };
        by_row.into_iter().flat_map(resolve).collect()
    }

    fn find_errors(&self, batch: &Batch, by_row: &mut BTreeMap<usize, Evidence>) {
        for (column, (text, labels)) in self.texts.iter().zip(&batch.labels).enumerate() {
            let Some(text) = text else { continue };
            let errors = Vec::from_iter(labels.distinct.iter().map(|label| text.judge(batch.names[column], label)));
            for (row, &code) in labels.codes.iter().enumerate() {
                if let Some(Some(error)) = errors.get(code as usize) {
                    by_row.entry(row).or_default().errors.insert(column, error.clone());
                }
            }
        }
    }

    fn find_conflicts<'a>(&'a self, batch: &Batch, by_row: &mut BTreeMap<usize, Evidence<'a>>) {
        for dependency in &self.dependencies {
            let (key, column) = (dependency.key as usize, dependency.column as usize);
            let (keys, values) = (&batch.labels[key], &batch.labels[column]);
            // Each key's group, with the code of its value once a row has shown it.
            let mut groups = Vec::from_iter(
                keys.distinct.iter().map(|label| Some((dependency.groups.get(label.as_ref())?, MISSING))),
            );
            for (row, (&of_key, &code)) in keys.codes.iter().zip(&values.codes).enumerate() {
                match groups.get_mut(of_key as usize) {
                    Some(Some((decided, right))) if code != *right && code != MISSING => {
                        if values.distinct[code as usize] == decided.value {
                            *right = code;
                        } else {
                            let is_broad = dependency.groups.len() >= MIN_VALUES;
                            by_row.entry(row).or_default().conflicts.push(Conflict { key, column, decided, is_broad });
                        }
                    }
                    _ => {}
                }
            }
        }
    }

    fn find_extremes(&self, batch: &Batch, by_row: &mut BTreeMap<usize, Evidence>) {
        for fences in &self.fences {
            let (key, column) = (fences.key as usize, fences.column as usize);
            let (keys, numbers) = (&batch.labels[key], batch.columns[column].as_ref().map_or(&[][..], Values::numbers));
            let groups = Vec::from_iter(keys.distinct.iter().map(|label| fences.groups.get(label.as_ref())));
            for (row, (&code, &number)) in keys.codes.iter().zip(numbers).enumerate() {
                for &(median, edge) in groups.get(code as usize).copied().flatten().into_iter().flatten() {
                    let score = (number - median) / (GAP * (edge - median));
                    if score > 1.0 && number.is_finite() {
                        by_row.entry(row).or_default().extremes.push(Extreme { score, key, column, edge });
                    }
                }
            }
        }
    }

    /// Blames one cell at a time, until no contradiction is left.
    fn resolve(&self, batch: &Batch, row: usize, mut evidence: Evidence) -> BTreeMap<usize, CellError> {
        // A key that is wrong by itself decides nothing.
        let wrong = BTreeSet::from_iter(evidence.errors.keys().copied());
        evidence.conflicts.retain(|own| !wrong.contains(&own.key));
        let label = |column: u32| batch.labels[column as usize].at(row);
        // A value that another column backs is no error, as with Portland in Maine. It may still speak against its key.
        let backing = self.dependencies.iter().take_while(|_| !evidence.conflicts.is_empty()).filter(|own| {
            let decided = label(own.key).and_then(|key| own.groups.get(key));
            !wrong.contains(&(own.key as usize))
                && decided.is_some_and(|decided| Some(decided.value.as_str()) == label(own.column))
        });
        let (backed, mut doubted) = (BTreeSet::from_iter(backing.map(|own| own.column as usize)), wrong);
        while let Some(blamed) = evidence.blame_next(batch, row, &backed) {
            doubted.extend(blamed);
        }
        let Evidence { mut errors, mut extremes, .. } = evidence;
        extremes.sort_by(|a, b| b.score.total_cmp(&a.score));
        for Extreme { score, key, column, edge } in extremes.into_iter().filter(|own| !doubted.contains(&own.key)) {
            let value = batch.columns[column].as_ref().map_or(f64::NAN, |values| values.numbers()[row]);
            let (side, names) = (if value > edge { "most" } else { "least" }, batch.names);
            let (value, edge, group) = (rounded(value), rounded(edge), batch.shown(key, row));
            let reason =
                format!("{} {value}, where rows with {} = {group} are at {side} {edge}", names[column], names[key]);
            errors.entry(column).or_insert(CellError {
                kind: ErrorKind::ExtremeInGroup,
                score,
                reason,
                expected: None,
                is_sure: false,
            });
        }
        errors
    }
}

impl Evidence<'_> {
    /// Blames the cell that most speaks against, and removes its conflicts. Returns it, with any cell that is as suspect.
    fn blame_next(&mut self, batch: &Batch, row: usize, backed: &BTreeSet<usize>) -> Option<Vec<usize>> {
        let open = Vec::from_iter(self.conflicts.iter().copied().filter(|own| !backed.contains(&own.column)));
        let against = |cell: usize| open.iter().filter(move |own| own.column == cell);
        let weight = |cell: usize| {
            let decided = self.conflicts.iter().filter(|own| own.key == cell).map(|own| own.column);
            let rivals = BTreeSet::from_iter(against(cell).map(|own| own.key).chain(decided));
            let unsuited = self.extremes.iter().filter(|own| own.key == cell).count();
            (self.errors.contains_key(&cell), rivals.len(), against(cell).count(), unsuited)
        };
        let suspects = BTreeSet::from_iter(
            open.iter().flat_map(|own| [own.key, own.column]).filter(|cell| !backed.contains(cell)),
        );
        // The later column loses a tie, because details follow their key.
        let cell = suspects.iter().copied().max_by_key(|&cell| weight(cell))?;
        let is_tied = |&other: &usize| {
            other != cell
                && weight(other) == weight(cell)
                && open.iter().any(|own| own.involves(cell) && own.involves(other))
        };
        let tied = Vec::from_iter(suspects.into_iter().filter(is_tied));
        let strength = |own: &&Conflict| {
            ((u64::from(own.decided.agreeing) << 32) / u64::from(own.decided.rows.max(1)), own.decided.agreeing)
        };
        let strongest = against(cell).rev().max_by_key(strength).or_else(|| open.iter().find(|own| own.key == cell))?;
        let Decided { value, agreeing, rows } = strongest.decided;
        let is_agreed = strongest.column == cell && against(cell).all(|own| own.decided.value == *value);
        let expected = (is_agreed && tied.is_empty()).then(|| value.clone());
        let signs = self.conflicts.iter().filter(|own| own.involves(cell) && own.is_broad).count()
            + usize::from(self.errors.contains_key(&cell));
        let is_sure = expected.is_some() && against(cell).count() > 1 && signs >= WITNESSES;

        let (names, own, right) = (batch.names, batch.shown(cell, row), batch.written(strongest.column, value));
        let (key, column) = (names[strongest.key], names[strongest.column]);
        let mut reason = match strongest.column == cell {
            true => format!("{column} {own}, where {agreeing} of {rows} rows with this {key} have {right}"),
            false => format!(
                "{key} {own} has {column} {right} in {agreeing} of {rows} rows, and here {}",
                batch.shown(strongest.column, row)
            ),
        };
        reason.extend(tied.first().map(|&other| format!(", unless {} is wrong", names[other])));
        match self.errors.get_mut(&cell) {
            // The reason from its own column stands, and the row says what the value should be.
            Some(error) if expected.is_some() && !error.is_sure => {
                (error.is_sure, error.expected) = (is_sure || error.expected == expected, expected);
            }
            Some(_) => {}
            None => {
                let score = score(*agreeing, rows.saturating_sub(*agreeing));
                self.errors
                    .insert(cell, CellError { kind: ErrorKind::Contradiction, score, reason, expected, is_sure });
            }
        }
        self.conflicts.retain(|own| !own.involves(cell));
        Some([vec![cell], tied].concat())
    }
}

impl Batch<'_> {
    fn written(&self, column: usize, label: &str) -> String {
        if let Some(Values::Text(_)) = self.columns[column] { quoted(label) } else { label.into() }
    }

    fn shown(&self, column: usize, row: usize) -> String {
        self.written(column, self.labels[column].at(row).unwrap_or_default())
    }
}

/// Rounds a fraction to the digits that a single-precision float has, so that one reads as it was written.
fn rounded(number: f64) -> f64 {
    if number.fract() == 0.0 { number } else { format!("{number:.6e}").parse().unwrap_or(number) }
}
