//! Values in order, which come and go one at a time: a B-tree that counts, and keeps the moments of its branches.

use crate::numeric::moments::Moments;
use crate::numeric::native::{Interval, Value};

/// Shifting this many values costs less than a further level.
const MOST_IN_A_LEAF: usize = 256;
const MOST_CHILDREN: usize = 16;

#[derive(Default)]
pub struct SortedTree<T> {
    /// Of a leaf, all its values. Of a branch, one for each child: none of the child's is greater, and none of the
    /// next child's is less.
    values: Vec<T>,
    children: Vec<Self>,
    counts: Vec<usize>,
    /// Computed from what is there now, when asked for, so a value that has left leaves no trace.
    moments: Option<Box<Moments>>,
}

impl<T: Value> SortedTree<T> {
    pub fn of_sorted(values: &[T]) -> Self {
        if values.len() <= MOST_IN_A_LEAF {
            return Self { values: values.to_vec(), ..Self::default() };
        }
        let mut a_child = MOST_IN_A_LEAF * 3 / 4;
        while a_child * MOST_CHILDREN < values.len() {
            a_child *= MOST_CHILDREN * 3 / 4;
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
    fn place_of(&self, value: T) -> usize {
        self.values.partition_point(|&other| other < value)
    }

    /// The value that has `rank` others before it.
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

    /// Returns the upper half of a node that has grown too large.
    fn insert_below(&mut self, value: T) -> Option<Self> {
        self.moments = None;
        let place = self.place_of(value);
        if self.children.is_empty() {
            self.values.insert(place, value);
            return (self.values.len() > MOST_IN_A_LEAF)
                .then(|| Self { values: self.values.split_off(MOST_IN_A_LEAF / 2), ..Self::default() });
        }
        let child = place.min(self.children.len() - 1);
        if place > child {
            self.values[child] = value;
        }
        self.counts[child] += 1;
        let upper = self.children[child].insert_below(value)?;
        self.values.insert(child, self.children[child].bound());
        self.counts[child] -= upper.len();
        self.counts.insert(child + 1, upper.len());
        self.children.insert(child + 1, upper);
        (self.children.len() > MOST_CHILDREN).then(|| Self {
            values: self.values.split_off(MOST_CHILDREN / 2),
            children: self.children.split_off(MOST_CHILDREN / 2),
            counts: self.counts.split_off(MOST_CHILDREN / 2),
            moments: None,
        })
    }

    /// Of a value that is there.
    pub fn remove(&mut self, value: T) {
        self.remove_below(value);
        while self.children.len() == 1 {
            *self = self.children.remove(0);
        }
    }

    fn remove_below(&mut self, value: T) {
        self.moments = None;
        let place = self.place_of(value);
        if self.children.is_empty() {
            self.values.remove(place);
            return;
        }
        self.children[place].remove_below(value);
        self.counts[place] -= 1;
        if self.counts[place] > 0 {
            self.values[place] = self.children[place].bound();
        } else {
            self.values.remove(place);
            self.children.remove(place);
            self.counts.remove(place);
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
        let (from, to) = (self.place_of(old), self.place_of(new));
        let is_rising = to > from;
        let (moved, place) = if is_rising { (from + 1..to, from) } else { (to..from, to + 1) };
        self.values.copy_within(moved, place);
        self.values[to - usize::from(is_rising)] = new;
    }

    /// How many values there are before the first for which `is_before` fails.
    pub fn count_before(&self, is_before: impl Fn(&T) -> bool + Copy) -> usize {
        let place = self.values.partition_point(is_before);
        match self.children.get(place) {
            _ if self.children.is_empty() => place,
            child => {
                self.counts[..place].iter().sum::<usize>() + child.map_or(0, |child| child.count_before(is_before))
            }
        }
    }

    /// The ranks of the values in `interval`.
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
