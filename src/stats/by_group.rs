//! Bringing each group's values together.

/// One partition's values, sorted by group.
pub struct ByGroup<T> {
    values: Vec<T>,
    /// Where each group starts, and where the last one ends.
    starts: Vec<usize>,
}

impl<T: Copy + Default> ByGroup<T> {
    /// A counting sort of chunks of values, each with its group among `groups`.
    pub fn sort(chunks: &[(&[T], &[u32])], groups: usize) -> Self {
        // Counted two places on, so that scattering leaves each group's start in its own place.
        let mut starts = vec![0; groups + 2];
        for &group in chunks.iter().flat_map(|(_, groups)| *groups) {
            starts[group as usize + 2] += 1;
        }
        for group in 1..starts.len() {
            starts[group] += starts[group - 1];
        }
        let mut values = vec![T::default(); starts.pop().unwrap_or(0)];
        let next = &mut starts[1..];
        for (chunk, groups) in chunks {
            for (&value, &group) in chunk.iter().zip(*groups) {
                let place = &mut next[group as usize];
                values[*place] = value;
                *place += 1;
            }
        }
        Self { values, starts }
    }

    pub fn group(&self, group: u32) -> &[T] {
        &self.values[self.starts[group as usize]..self.starts[group as usize + 1]]
    }
}
