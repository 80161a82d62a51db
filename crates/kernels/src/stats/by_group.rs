//! Sorts values by group, so that each group's values are contiguous.

/// The offset of each group's values in the output of `sort_by_group`.
pub struct Starts(Vec<usize>);

impl Starts {
    /// Returns the end offset of each group.
    pub fn into_ends(mut self) -> Vec<usize> {
        self.0.split_off(1)
    }

    /// Returns the values of `group` in `sorted`. They are empty if the group was not yet known at the sort.
    pub fn of<'a, T>(&self, group: u32, sorted: &'a [T]) -> &'a [T] {
        match self.0.get(group as usize..(group as usize).saturating_add(2)) {
            Some(&[start, end]) => &sorted[start..end],
            _ => &[],
        }
    }
}

/// Sorts values by group with a stable counting sort. Each chunk pairs values with their group indices, which are below
/// `groups`.
pub fn sort_by_group<T: Copy + Default>(chunks: &[(&[T], &[u32])], groups: usize) -> (Vec<T>, Starts) {
    // Each count is stored at `group + 2`, so that scattering leaves each group's start at `starts[group]`.
    let mut starts = vec![0; groups + 2];
    for (_, groups) in chunks {
        groups.iter().for_each(|&group| starts[group as usize + 2] += 1);
    }
    for group in 1..starts.len() {
        starts[group] += starts[group - 1];
    }
    let mut sorted = vec![T::default(); starts.pop().unwrap_or(0)];
    let next = &mut starts[1..];
    for (chunk, groups) in chunks {
        for (&value, &group) in chunk.iter().zip(*groups) {
            let index = &mut next[group as usize];
            sorted[*index] = value;
            *index += 1;
        }
    }
    (sorted, Starts(starts))
}
