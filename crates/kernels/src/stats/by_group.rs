//! Bringing each group's values together.

/// Where each group's values stand after `sort_by_group`.
pub struct Starts(Vec<usize>);

impl Starts {
    /// Where each group ends.
    pub fn into_ends(mut self) -> Vec<usize> {
        self.0.split_off(1)
    }

    /// Empty for a group that was not known yet.
    pub fn of<'a, T>(&self, group: u32, sorted: &'a [T]) -> &'a [T] {
        match self.0.get(group as usize..(group as usize).saturating_add(2)) {
            Some(&[start, end]) => &sorted[start..end],
            _ => &[],
        }
    }
}

/// A stable counting sort of chunks of values, each with its group among `groups`.
pub fn sort_by_group<T: Copy + Default>(chunks: &[(&[T], &[u32])], groups: usize) -> (Vec<T>, Starts) {
    // Counted two places on, so that scattering leaves each group's start in its own place.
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
