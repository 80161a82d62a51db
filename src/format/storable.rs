//! Conversion between a working struct and the struct that is stored for it.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::format::EncodeError;

/// A working type that has a counterpart in the stored format.
pub(crate) trait Storable: Sized {
    type Stored: Serialize + DeserializeOwned;

    fn to_stored(&self) -> Self::Stored;

    /// Gives `None` if the stored values cannot form a valid `Self`.
    fn from_stored(stored: Self::Stored) -> Option<Self>;

    fn to_stored_bytes(&self) -> Result<Vec<u8>, EncodeError> {
        postcard::to_vec(&self.to_stored())
    }

    fn from_stored_bytes(bytes: &[u8]) -> Option<Self> {
        Self::from_stored(decode_exactly(bytes)?)
    }
}

/// Implements [`Storable`] by pairing each working field with a stored one. Fields after a semicolon are caches, which
/// are not stored. Every field of both structs must be named, so a change to either does not compile until it is
/// accounted for here.
macro_rules! stored_as {
    ($working:ty => $stored:path { $($field:tt => $stored_field:ident),* $(,)? $(; $($cache:ident),*)? }) => {
        impl $crate::format::storable::Storable for $working {
            type Stored = $stored;

            fn to_stored(&self) -> $stored {
                $stored { $($stored_field: $crate::format::storable::Storable::to_stored(&self.$field)),* }
            }

            fn from_stored(stored: $stored) -> Option<Self> {
                $(let $stored_field = $crate::format::storable::Storable::from_stored(stored.$stored_field)?;)*
                Some(Self { $($field: $stored_field,)* $($($cache: Default::default()),*)? })
            }
        }
    };
}
pub(crate) use stored_as;

macro_rules! stored_unchanged {
    ($($plain:ty),*) => {$(
        impl Storable for $plain {
            type Stored = Self;

            fn to_stored(&self) -> Self {
                self.to_owned()
            }

            fn from_stored(stored: Self) -> Option<Self> {
                Some(stored)
            }
        }
    )*};
}

stored_unchanged!(bool, u32, u64, f64, String);

impl<A: Storable, B: Storable> Storable for (A, B) {
    type Stored = (A::Stored, B::Stored);

    fn to_stored(&self) -> Self::Stored {
        (self.0.to_stored(), self.1.to_stored())
    }

    fn from_stored((first, second): Self::Stored) -> Option<Self> {
        Some((A::from_stored(first)?, B::from_stored(second)?))
    }
}

impl<T: Storable> Storable for BTreeMap<String, T> {
    type Stored = Vec<(String, T::Stored)>;

    fn to_stored(&self) -> Self::Stored {
        self.iter().map(|(key, value)| (key.clone(), value.to_stored())).collect()
    }

    fn from_stored(stored: Self::Stored) -> Option<Self> {
        stored.into_iter().map(Storable::from_stored).collect()
    }
}

impl<T: Storable> Storable for Vec<T> {
    type Stored = Vec<T::Stored>;

    fn to_stored(&self) -> Self::Stored {
        self.iter().map(T::to_stored).collect()
    }

    fn from_stored(stored: Self::Stored) -> Option<Self> {
        stored.into_iter().map(T::from_stored).collect()
    }
}

impl<T: Storable> Storable for Option<T> {
    type Stored = Option<T::Stored>;

    fn to_stored(&self) -> Self::Stored {
        self.as_ref().map(T::to_stored)
    }

    fn from_stored(stored: Self::Stored) -> Option<Self> {
        stored.map_or(Some(None), |value| T::from_stored(value).map(Some))
    }
}

impl<T: Storable> Storable for [T; 2] {
    type Stored = [T::Stored; 2];

    fn to_stored(&self) -> Self::Stored {
        self.each_ref().map(T::to_stored)
    }

    fn from_stored([first, second]: Self::Stored) -> Option<Self> {
        Some([T::from_stored(first)?, T::from_stored(second)?])
    }
}

/// Decodes one value, and gives `None` if any bytes are left over.
pub(crate) fn decode_exactly<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::take_from_bytes(bytes).ok().and_then(|(value, rest)| rest.is_empty().then_some(value))
}
