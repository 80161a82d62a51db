//! The cells of a column, and their distinct values as text.

use std::borrow::Cow;
use std::hash::Hash;

use foldhash::HashMap;

/// The code of a missing or empty cell.
pub(super) const MISSING: u32 = u32::MAX;

/// Each distinct value with its number of rows.
pub(super) type Counts<'a> = [(&'a str, u32)];

pub enum Values<'a> {
    Text(Vec<Option<&'a str>>),
    Booleans(Vec<Option<bool>>),
    /// NaN stands for a missing number.
    Numbers(Vec<f64>),
}

impl Values<'_> {
    pub fn select(&self, rows: &[u32]) -> Self {
        fn of<T: Copy>(all: &[T], rows: &[u32]) -> Vec<T> {
            rows.iter().map(|&row| all[row as usize]).collect()
        }
        match self {
            Self::Text(texts) => Self::Text(of(texts, rows)),
            Self::Booleans(truths) => Self::Booleans(of(truths, rows)),
            Self::Numbers(numbers) => Self::Numbers(of(numbers, rows)),
        }
    }

    /// Returns the numbers, or none if the column is not numeric.
    pub fn numbers(&self) -> &[f64] {
        if let Self::Numbers(numbers) = self { numbers } else { &[] }
    }
}

/// A column as a dictionary of texts.
#[derive(Default)]
pub(super) struct Labels<'a> {
    pub distinct: Vec<Cow<'a, str>>,
    pub codes: Vec<u32>,
}

impl<'a> Labels<'a> {
    pub(super) fn of(values: &Values<'a>) -> Self {
        match values {
            Values::Text(texts) => {
                Self::intern(texts.iter().map(|text| text.filter(|text| !text.is_empty())), Cow::from)
            }
            Values::Booleans(truths) => Self::intern(truths.iter().copied(), |truth| truth.to_string().into()),
            Values::Numbers(numbers) => {
                let bits = numbers.iter().map(|number| number.is_finite().then(|| number.to_bits()));
                Self::intern(bits, |bits| f64::from_bits(bits).to_string().into())
            }
        }
    }

    fn intern<T: Copy + Eq + Hash>(cells: impl Iterator<Item = Option<T>>, label: impl Fn(T) -> Cow<'a, str>) -> Self {
        let (mut known, mut distinct) = (HashMap::default(), Vec::new());
        let mut code = |value: T| {
            *known.entry(value).or_insert_with(|| {
                distinct.push(label(value));
                distinct.len() as u32 - 1
            })
        };
        let codes = cells.map(|cell| cell.map_or(MISSING, &mut code)).collect();
        Self { distinct, codes }
    }

    /// Renumbers the labels in ascending order.
    pub(super) fn sorted(mut self) -> Self {
        let mut order: Vec<(Cow<str>, usize)> = self.distinct.into_iter().zip(0..).collect();
        order.sort_unstable();
        let mut renumbered = vec![0; order.len()];
        order.iter().zip(0..).for_each(|((_, old), new)| renumbered[*old] = new);
        self.codes.iter_mut().filter(|code| **code != MISSING).for_each(|code| *code = renumbered[*code as usize]);
        Self { distinct: order.into_iter().map(|(label, _)| label).collect(), codes: self.codes }
    }

    /// Makes the cells with some labels missing.
    pub(super) fn remove(&mut self, is_removed: impl Fn(&str) -> bool) {
        let removed: Vec<bool> = self.distinct.iter().map(|label| is_removed(label)).collect();
        self.codes
            .iter_mut()
            .filter(|code| removed.get(**code as usize) == Some(&true))
            .for_each(|code| *code = MISSING);
    }

    /// Returns the labels with their counts, the most frequent first, and otherwise in the order of their codes.
    pub(super) fn counts(&self) -> Vec<(&str, u32)> {
        let mut counts: Vec<(&str, u32)> = self.distinct.iter().map(|label| (label.as_ref(), 0)).collect();
        self.codes.iter().filter(|&&code| code != MISSING).for_each(|&code| counts[code as usize].1 += 1);
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        counts
    }

    pub(super) fn at(&self, row: usize) -> Option<&str> {
        self.distinct.get(*self.codes.get(row)? as usize).map(AsRef::as_ref)
    }
}

pub(super) fn total<T>(counts: impl IntoIterator<Item = (T, u32)>) -> u32 {
    counts.into_iter().map(|(_, count)| count).sum()
}

/// Adds up the counts of equal keys. The most frequent key comes first, and the least of those that are tied.
pub(super) fn tally<K: Ord + Hash>(counts: impl IntoIterator<Item = (K, u32)>) -> Vec<(K, u32)> {
    let mut sums = HashMap::default();
    counts.into_iter().for_each(|(key, count)| *sums.entry(key).or_insert(0) += count);
    let mut sums = Vec::from_iter(sums);
    sums.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    sums
}
