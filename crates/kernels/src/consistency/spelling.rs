//! Finds rare spellings of a column's common values.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::labels::{Counts, total};
use super::{COMMON, MAX_LENGTH, REPEATS, SLIP_SHARE, is_share, is_slip};

/// Shorter words are codes, which are often one letter from each other, as AL and AK are.
const MIN_WORD: usize = 4;
/// Where new values keep coming, longer words too meet by chance, as Kent and Kant do.
pub(super) const MIN_OPEN_WORD: usize = 6;
/// Two edits need twice this many characters, because North Carolina is not South Carolina.
const CHARS_PER_EDIT: usize = 8;
const MAX_EDITS: usize = 3;
/// A value is compared with at most this many common ones, so that nothing is quadratic in the distinct values.
const MAX_TARGETS: usize = 1000;
/// One or two values that look like typos can be real words. With this many, the column is known to have typos.
const MIN_DIFFERENT_TYPOS: usize = 3;
/// If more than this share of the common values are a typo apart, as first names are, nearness means nothing.
const CROWDED: f64 = 0.05;

#[derive(Clone)]
pub struct Spelling {
    /// The usual spelling of each common value, by its folded form.
    pub usual: BTreeMap<String, String>,
    /// The rows of the common values and of their variants. Any other value counts as one row.
    pub counts: BTreeMap<String, u32>,
    /// The folded values that typos are sought of, each with its `signature`. They are listed by their digits, because a
    /// value with other digits is another thing.
    pub targets: BTreeMap<String, Vec<(String, u64)>>,
    /// Whether few rows bring a value of their own.
    pub is_closed: bool,
    /// Whether several rare values are typos, and most are, so that an Iceland among the Irelands is unlikely to be meant.
    pub has_no_tail: bool,
}

/// Returns the text in lower case, with single spaces between its words.
pub(super) fn fold(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    for word in text.split_whitespace() {
        folded.extend([if folded.is_empty() { "" } else { " " }, word]);
    }
    folded.to_lowercase()
}

pub(super) fn digits(text: &str) -> String {
    text.chars().filter(char::is_ascii_digit).collect()
}

/// Returns a set of bits for the text's characters. An edit changes at most two of them.
fn signature(text: &str) -> u64 {
    text.chars().fold(0, |bits, character| bits | 1 << (character as u32 % 64))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphabetic()).filter(|word| !word.is_empty())
}

/// Removes spaces and punctuation, so that "st. louis" equals "st-louis". The sign of "grade a-" stays.
fn squeezed(text: &str) -> String {
    let kept = text.chars().filter(|character| !" .,'_-".contains(*character));
    kept.chain(text.ends_with('-').then_some('-')).collect()
}

/// Returns whether two texts differ only in the order of their letters or in punctuation, which real words seldom do.
pub(super) fn has_same_letters(text: &str, other: &str) -> bool {
    let letters = |text: &str| {
        let mut letters = Vec::from_iter(squeezed(text).chars());
        letters.sort_unstable();
        letters
    };
    letters(text) == letters(other)
}

impl Spelling {
    pub(super) fn fit(counts: &Counts) -> Self {
        let mut spelling = Self {
            usual: BTreeMap::new(),
            counts: BTreeMap::new(),
            targets: BTreeMap::new(),
            is_closed: true,
            has_no_tail: false,
        };
        if counts.first().is_none_or(|(_, most)| *most < COMMON) {
            return spelling;
        }
        let all: Vec<(&str, String, u32)> = counts.iter().map(|&(value, count)| (value, fold(value), count)).collect();
        let (mut by_folded, mut common) = (HashMap::<&str, u32>::default(), Vec::new());
        for (value, folded, count) in &all {
            *by_folded.entry(folded).or_default() += count;
            if *count >= COMMON && value.len() <= MAX_LENGTH && !spelling.usual.contains_key(folded) {
                spelling.usual.insert(folded.clone(), value.to_string());
                spelling.counts.insert(value.to_string(), *count);
                common.push((folded.as_str(), 0));
            }
        }
        common.iter_mut().for_each(|(folded, count)| *count = by_folded[folded]);
        // Otherwise the column holds names, identifiers or free text.
        if is_share(total(common.iter().copied()), 0.5, total(counts.iter().copied())) {
            spelling.choose_targets(&common, &by_folded);
        }
        for (value, folded, count) in
            all.into_iter().filter(|(value, _, count)| *count > 1 && value.len() <= MAX_LENGTH)
        {
            if spelling.usual.contains_key(&folded) || !spelling.near(&folded).is_empty() {
                spelling.counts.insert(value.into(), count);
            }
        }
        spelling
    }

    fn choose_targets(&mut self, common: &Counts, by_folded: &HashMap<&str, u32>) {
        let (mut kept, mut crowded) = (0, 0);
        for &(folded, count) in common.iter().take(MAX_TARGETS) {
            let near = self.near(folded);
            // In a large table, typos are common too.
            if !near.iter().any(|(_, rows)| is_slip(count, *rows)) {
                (kept, crowded) = (kept + 1, crowded + u32::from(!near.is_empty()));
                self.targets.entry(digits(folded)).or_default().push((folded.into(), signature(folded)));
            }
        }
        let (mut typos, mut different_typos, mut others) = (0, 0, 0);
        for (folded, count) in by_folded.iter().filter(|(_, count)| **count < COMMON) {
            if self.near(folded).is_empty() {
                others += count;
            } else {
                (typos, different_typos) = (typos + count, different_typos + 1);
            }
        }
        self.is_closed = f64::from(others) <= SLIP_SHARE * f64::from(by_folded.values().sum::<u32>());
        self.has_no_tail = others <= typos && different_typos >= MIN_DIFFERENT_TYPOS;
        if crowded > REPEATS && f64::from(crowded) > CROWDED * f64::from(kept) {
            self.targets.clear();
        }
    }

    pub(super) fn rows_of(&self, value: &str) -> u32 {
        self.counts.get(value).map_or(1, |&rows| rows.max(1))
    }

    /// Returns the common values that a folded text may be a typo of, with their rows. The likeliest comes first.
    pub(super) fn near(&self, folded: &str) -> Vec<(&str, u32)> {
        let Some(targets) = self.targets.get(&digits(folded)).filter(|_| folded.len() <= MAX_LENGTH) else {
            return Vec::new();
        };
        let (own, most) = (signature(folded), if self.is_closed { MAX_EDITS } else { 1 });
        let candidates = targets
            .iter()
            .filter(|(target, other)| (own ^ other).count_ones() as usize <= 2 * most && target != folded);
        let typo_of = |(target, other): &(String, u64)| {
            let length = target.chars().count();
            let limit = (length / CHARS_PER_EDIT).clamp(1, most);
            ((own ^ other).count_ones() as usize <= 2 * limit && length.abs_diff(folded.chars().count()) <= limit)
                .then_some(())?;
            let (edits, value) = (self.edits(folded, target).filter(|&edits| edits <= limit)?, self.usual.get(target)?);
            Some((edits, std::cmp::Reverse(self.rows_of(value)), value.as_str()))
        };
        let mut found = Vec::from_iter(candidates.filter_map(typo_of));
        found.sort_unstable();
        found.into_iter().map(|(_, rows, value)| (value, rows.0)).collect()
    }

    /// Returns the edit distance, if the two texts differ as a typo does.
    fn edits(&self, folded: &str, target: &str) -> Option<usize> {
        // Slips spare the first letter, and names do not: Cortland is not Portland.
        (self.is_closed || folded.chars().next() == target.chars().next()).then_some(())?;
        let edits = strsim::osa_distance(folded, target);
        // A word has one slip at most: Northeast is not Northwest.
        let changed = words(target).filter(|word| words(folded).all(|own| own != *word));
        let lengths = Vec::from_iter(changed.map(|word| word.chars().count()));
        let shortest = if self.is_closed { MIN_WORD } else { MIN_OPEN_WORD };
        let is_misspelt = edits <= lengths.len() && lengths.iter().any(|&length| length >= shortest);
        let is_punctuated = || {
            let bare = squeezed(folded);
            bare == squeezed(target) && bare.chars().count() >= MIN_WORD && digits(folded).is_empty()
        };
        (is_misspelt || is_punctuated()).then_some(edits)
    }
}
