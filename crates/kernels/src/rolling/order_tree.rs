//! A sorted multiset whose values are inserted and removed one at a time.

use crate::numeric::moments::Moments;
use crate::numeric::native::{Interval, NativeNumeric};

/// Shifting this many values costs less than a further level.
const MAX_PER_LEAF: usize = 256;
const MAX_CHILDREN: usize = 16;

/// A B-tree that counts the values of each subtree and caches their moments.
#[derive(Default)]
pub struct OrderStatisticTree<T> {
    /// In a leaf, these are all its values. In a branch, there is one separator per child: no value of that child is
    /// greater, and no value of the next child is less.
    values: Vec<T>,
    children: Vec<Self>,
    counts: Vec<usize>,
    /// The cached moments of this subtree. They are recomputed on demand from the current values, so a removed value
    /// leaves no rounding error behind.
    moments: Option<Box<Moments>>,
}

impl<T: NativeNumeric> OrderStatisticTree<T> {
    pub fn of_sorted(values: &[T]) -> Self {
        if values.len() <= MAX_PER_LEAF {
            return Self { values: values.to_vec(), ..Self::default() };
        }
        let mut a_child = MAX_PER_LEAF * 3 / 4;
        while a_child * MAX_CHILDREN < values.len() {
            a_child *= MAX_CHILDREN * 3 / 4;
        }
        Self::of_children(values.chunks(a_child).map(Self::of_sorted).collect())
    }

    fn of_children(children: Vec<Self>) -> Self {
        let (values, counts) = children.iter().map(|child| (child.bound(), child.len())).unzip();
        Self { values, children, counts, moments: None }
    }

    fn bound(&self) -> T {
        self.values[self.values.len() - 1]
    }

    fn len(&self) -> usize {
        if self.children.is_empty() { self.values.len() } else { self.counts.iter().sum() }
    }

    #[inline(always)]
    fn position_of(&self, value: T) -> usize {
        self.values.partition_point(|&other| other < value)
    }

    /// Returns the value at the zero-based `rank`.
    #[inline(always)]
    pub fn get(&self, mut rank: usize) -> T {
        let mut node = self;
        while !node.children.is_empty() {
            let mut child = 0;
            while rank >= node.counts[child] {
                rank -= node.counts[child];
                child += 1;
            }
            node = &node.children[child];
        }
        node.values[rank]
    }

    pub fn insert(&mut self, value: T) {
        if let Some(upper) = self.insert_below(value) {
            *self = Self::of_children(vec![std::mem::take(self), upper]);
        }
    }

    /// Inserts into this subtree. If the node grows too large, splits off its upper half and returns it.
    fn insert_below(&mut self, value: T) -> Option<Self> {
        self.moments = None;
        let index = self.position_of(value);
        if self.children.is_empty() {
            self.values.insert(index, value);
            return (self.values.len() > MAX_PER_LEAF)
                .then(|| Self { values: self.values.split_off(MAX_PER_LEAF / 2), ..Self::default() });
        }
        let child = index.min(self.children.len() - 1);
        if index > child {
            self.values[child] = value;
        }
        self.counts[child] += 1;
        let upper = self.children[child].insert_below(value)?;
        self.values.insert(child, self.children[child].bound());
        self.counts[child] -= upper.len();
        self.counts.insert(child + 1, upper.len());
        self.children.insert(child + 1, upper);
        (self.children.len() > MAX_CHILDREN).then(|| Self {
            values: self.values.split_off(MAX_CHILDREN / 2),
            children: self.children.split_off(MAX_CHILDREN / 2),
            counts: self.counts.split_off(MAX_CHILDREN / 2),
            moments: None,
        })
    }

    /// Removes one copy of `value`, which must be present.
    pub fn remove(&mut self, value: T) {
        self.remove_below(value);
        while self.children.len() == 1 {
            *self = self.children.remove(0);
        }
    }

    fn remove_below(&mut self, value: T) {
        self.moments = None;
        let index = self.position_of(value);
        if self.children.is_empty() {
            self.values.remove(index);
            return;
        }
        self.children[index].remove_below(value);
        self.counts[index] -= 1;
        if self.counts[index] > 0 {
            self.values[index] = self.children[index].bound();
        } else {
            self.values.remove(index);
            self.children.remove(index);
            self.counts.remove(index);
        }
    }

    /// Removes one value and inserts another. In a single leaf, only the values between them move.
    #[inline(always)]
    pub fn replace(&mut self, old: T, new: T) {
        if !self.children.is_empty() {
            self.remove(old);
            return self.insert(new);
        }
        self.moments = None;
        let (from, to) = (self.position_of(old), self.position_of(new));
        let is_rising = to > from;
        let (moved, index) = if is_rising { (from + 1..to, from) } else { (to..from, to + 1) };
        self.values.copy_within(moved, index);
        self.values[to - usize::from(is_rising)] = new;
    }

    /// Returns the number of values before the first for which `is_before` is false.
    pub fn count_before(&self, is_before: impl Fn(&T) -> bool + Copy) -> usize {
        let index = self.values.partition_point(is_before);
        match self.children.get(index) {
            _ if self.children.is_empty() => index,
            child => {
                self.counts[..index].iter().sum::<usize>() + child.map_or(0, |child| child.count_before(is_before))
            }
        }
    }

    /// Returns the ranks of the values in `interval`.
    pub fn ranks_in(&self, interval: Interval<T>) -> std::ops::Range<usize> {
        let start = self.count_before(|&value| value < interval.lower);
        start..self.count_before(|&value| value <= interval.upper).max(start)
    }

    pub fn moments(&mut self, ranks: std::ops::Range<usize>) -> Moments {
        let is_whole = ranks.len() == self.len();
        if let Some(known) = self.moments.as_ref().filter(|_| is_whole) {
            return **known;
        }
        let (mut moments, mut start) = (Moments::default(), 0);
        if self.children.is_empty() {
            moments = Moments::of(&self.values[ranks.clone()]);
        }
        for (child, &count) in self.children.iter_mut().zip(&self.counts) {
            let own = ranks.start.saturating_sub(start)..ranks.end.saturating_sub(start).min(count);
            if !own.is_empty() {
                moments = moments.merge(child.moments(own));
            }
            start += count;
        }
        if is_whole {
            self.moments = Some(Box::new(moments));
        }
        moments
    }
}
