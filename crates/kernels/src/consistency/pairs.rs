//! What one column says of another: a value that it decides, or the range of a number.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::labels::MISSING;
use super::{COMMON, MOST, NEARLY_ALL, REPEATS, SLIP_SHARE, is_share, is_slip};

/// A column of categories in the sample.
pub(super) struct Category {
    pub column: u32,
    codes: Vec<u32>,
    /// The labels, in ascending order.
    labels: Vec<String>,
    /// The code and the rows of each label that has more than `COMMON` of them.
    groups: Vec<(usize, Vec<u32>)>,
}

impl Category {
    pub(super) fn new((column, codes, labels): (u32, Vec<u32>, Vec<String>)) -> Self {
        let mut rows = vec![Vec::new(); labels.len()];
        (0..).zip(&codes).filter(|(_, code)| **code != MISSING).for_each(|(row, &code)| rows[code as usize].push(row));
        let groups = rows.into_iter().enumerate().filter(|(_, rows)| rows.len() > COMMON as usize).collect();
        Self { column, codes, labels, groups }
    }
}

/// A key column that nearly always decides another column: an approximate functional dependency.
#[derive(Clone)]
pub struct Dependency {
    pub key: u32,
    pub column: u32,
    pub groups: BTreeMap<String, Decided>,
}

/// The value that `agreeing` of a key's `rows` have.
#[derive(Clone)]
pub struct Decided {
    pub value: String,
    pub agreeing: u32,
    pub rows: u32,
}

impl Dependency {
    pub(super) fn fit(key: &Category, decided: &Category) -> Option<Self> {
        /// The key must remove this share of the errors of always guessing the most frequent value.
        const EXPLAINED: f64 = 0.8;
        /// Only the largest groups are kept, which bounds the size of a model.
        const MAX_GROUPS: usize = 5000;
        let [mut in_group, mut seen, mut as_usual] = [(); 3].map(|()| vec![0u32; decided.labels.len()]);
        let mut groups = Vec::new();
        for (label, members) in &key.groups {
            let mut values: Vec<usize> = Vec::new();
            for code in members.iter().map(|&row| decided.codes[row as usize]).filter(|&code| code != MISSING) {
                values.extend((in_group[code as usize] == 0).then_some(code as usize));
                in_group[code as usize] += 1;
            }
            let mut counts =
                Vec::from_iter(values.into_iter().map(|value| (std::mem::take(&mut in_group[value]), value)));
            let rows: u32 = counts.iter().map(|(count, _)| count).sum();
            if rows > COMMON {
                counts.sort_unstable_by_key(|&(count, value)| (Reverse(count), value));
                counts.iter().for_each(|&(count, value)| seen[value] += count);
                let (agreeing, usual) = counts[0];
                as_usual[usual] += agreeing;
                if counts
                    .get(1)
                    .is_none_or(|&(next, _)| is_slip(next, agreeing) && (rows - agreeing) * COMMON <= agreeing)
                {
                    groups.push((*label, counts, rows));
                }
            }
        }
        // A value that repeats under a key, and is the usual one of no other key, is that key's long tail.
        groups.retain(|(_, counts, _)| counts.iter().all(|&(count, value)| count <= REPEATS || as_usual[value] > 0));
        let (all, agreeing): (u32, u32) = (seen.iter().sum(), as_usual.iter().sum());
        let decides_several = groups.iter().any(|(_, counts, _)| counts[0].1 != groups[0].1[0].1);
        let holds =
            is_share(groups.iter().map(|(.., rows)| rows).sum(), MOST, all) && is_share(agreeing, NEARLY_ALL, all);
        // The values that are usual for no key are left out here, since they may be the very errors that are sought.
        let known: u32 = seen.iter().zip(&as_usual).filter(|(_, usual)| **usual > 0).map(|(seen, _)| seen).sum();
        let by_guessing = f64::from(known) - f64::from(*seen.iter().max()?);
        (decides_several && holds && f64::from(known - agreeing) <= (1.0 - EXPLAINED) * by_guessing).then_some(())?;
        groups.sort_by_key(|(.., rows)| Reverse(*rows));
        let groups = groups.into_iter().take(MAX_GROUPS).map(|(label, counts, rows)| {
            (
                key.labels[label].clone(),
                Decided { value: decided.labels[counts[0].1].clone(), agreeing: counts[0].0, rows },
            )
        });
        Some(Self { key: key.column, column: decided.column, groups: groups.collect() })
    }
}

/// A fence lies this many times as far from the group's median as its last ordinary value does.
pub(super) const GAP: f64 = 2.0;
/// A group needs this many rows and distinct numbers for its range to be known.
const MIN_GROUP_ROWS: usize = 30;
const MIN_GROUP_VALUES: usize = 5;

/// The range of a measurement for some values of a key column, where it is much narrower than for all rows.
#[derive(Clone)]
pub struct GroupFences {
    pub key: u32,
    pub column: u32,
    /// For each side of a group that has a fence, the group's median and its last ordinary value.
    pub groups: BTreeMap<String, Vec<(f64, f64)>>,
}

impl GroupFences {
    /// Fits the `numbers` of a column by each of the `keys`.
    pub(super) fn fit<'a>(keys: impl Iterator<Item = &'a Category>, column: u32, numbers: &[f64]) -> Vec<Self> {
        /// Only the largest groups are kept, which bounds the size of a model.
        const MAX_GROUPS: usize = 100;
        let mut sorted: Vec<(f64, usize)> =
            numbers.iter().copied().zip(0..).filter(|(number, _)| number.is_finite()).collect();
        sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let by_key = |key: &Category| {
            let (mut all, mut by_label) = (Vec::with_capacity(sorted.len()), vec![Vec::new(); key.labels.len()]);
            for &(number, row) in &sorted {
                if let Some(own) = by_label.get_mut(key.codes[row] as usize) {
                    own.push(number);
                    all.push(number);
                }
            }
            let mut largest =
                Vec::from_iter(key.labels.iter().zip(by_label).filter(|(_, own)| own.len() >= MIN_GROUP_ROWS));
            largest.sort_by_key(|(_, own)| Reverse(own.len()));
            let fences = |(label, own): (&String, Vec<f64>)| {
                let sides = Vec::from_iter([1.0, -1.0].into_iter().filter_map(|sign| fence(&own, &all, sign)));
                (!sides.is_empty()).then(|| (label.clone(), sides))
            };
            let groups = BTreeMap::from_iter(largest.into_iter().take(MAX_GROUPS).filter_map(fences));
            (!groups.is_empty()).then_some(Self { key: key.column, column, groups })
        };
        keys.filter_map(by_key).collect()
    }
}

/// Returns the median and the last ordinary value of a group's `own` sorted numbers, on the side of `sign`, if enough of
/// `all` numbers lie beyond that fence.
fn fence(own: &[f64], all: &[f64], sign: f64) -> Option<(f64, f64)> {
    /// This share of the other rows must pass the fence, so that the group is what matters.
    const ELSEWHERE: f64 = 0.1;
    /// So many of the group's own rows would pass it if it were like the others. Small groups are narrow by chance.
    const MISSING_ROWS: f64 = 10.0;
    let at = |sorted: &[f64], index: usize| sign * sorted[if sign > 0.0 { index } else { sorted.len() - 1 - index }];
    let (count, others) = (own.len(), all.len() - own.len());
    let (median, mut last) =
        (at(own, count / 2), count - 1 - (REPEATS as usize).max((SLIP_SHARE * count as f64) as usize));
    let has_range = at(own, last) != median && own.chunk_by(f64::eq).nth(MIN_GROUP_VALUES - 1).is_some();
    (has_range && others >= MIN_GROUP_ROWS).then_some(())?;
    while last + 1 < count && at(own, last + 1) - median <= GAP * (at(own, last) - median) {
        last += 1;
    }
    let beyond = count - 1 - last + (ELSEWHERE.max(MISSING_ROWS / count as f64) * others as f64).ceil() as usize;
    (at(all, all.len() - beyond) - median > GAP * (at(own, last) - median))
        .then(|| (sign * median, sign * at(own, last)))
}
