//! Typed indices into the lists of a fit plan, so that one kind cannot be taken for another.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

macro_rules! typed_index {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        pub struct $name(pub usize);

        impl $name {
            /// Pairs each item with its index.
            pub fn enumerate<T>(items: impl IntoIterator<Item = T>) -> impl Iterator<Item = (Self, T)> {
                (0..).map(Self).zip(items)
            }
        }

        impl<T> Index<$name> for [T] {
            type Output = T;

            fn index(&self, index: $name) -> &T {
                &self[index.0]
            }
        }

        impl<T> Index<$name> for Vec<T> {
            type Output = T;

            fn index(&self, index: $name) -> &T {
                &self[index.0]
            }
        }

        impl<T> IndexMut<$name> for Vec<T> {
            fn index_mut(&mut self, index: $name) -> &mut T {
                &mut self[index.0]
            }
        }
    };
}

typed_index! {
    /// Identifies one set of `by` keys.
    GroupingId
}

typed_index! {
    /// Identifies one column that rules are fitted on.
    RuleInputId
}

typed_index! {
    /// Identifies one set of columns that detectors are fitted on.
    DetectorInputId
}

typed_index! {
    /// Identifies one column that is fitted as a time series.
    SeriesInputId
}

typed_index! {
    /// Identifies one set of columns whose consistency is checked.
    ConsistencyInputId
}
