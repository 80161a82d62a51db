//! Running totals.

use std::ops::Add;

/// The sum up to and including each item.
pub fn running_totals<T: Add<Output = T> + Copy + Default>(items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    items.scan(T::default(), |sum, item| {
        *sum = *sum + item;
        Some(*sum)
    })
}
