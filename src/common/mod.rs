//! What every layer uses: errors and notices, the matching of names, Arrow's types, spill files and thread pools.

pub(crate) mod constants;
#[cfg(feature = "files")]
pub(crate) mod error;
pub(crate) mod field_metadata;
pub(crate) mod helpers;
pub(crate) mod message;
pub(crate) mod names;
pub(crate) mod notices;
pub(crate) mod spill;
pub(crate) mod threads;
pub(crate) mod types;
