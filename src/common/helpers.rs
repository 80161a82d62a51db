//! Small helpers that the standard library lacks.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Returns the index of the first item that `is_same` matches with `item`, after appending `item` if there is none.
pub(crate) fn index_or_insert<T>(items: &mut Vec<T>, item: T, is_same: impl Fn(&T, &T) -> bool) -> usize {
    items.iter().position(|known| is_same(known, &item)).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

/// Locks a mutex and ignores poisoning. Use it only for state that a panic cannot leave half changed.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
