//! Object stores and web servers.
//!
//! An `ObjectUrl` names an object or a prefix, and `Stores` opens its `Bucket` with the credentials of the environment.
//! A listing gives a `RemoteFile` for each object, whose location includes its version. Every read checks that version,
//! on whichever machine it runs, so byte ranges can be cached and no query mixes two versions.

pub(crate) mod bucket;
mod cache;
mod connect;
pub(crate) mod error;
pub(crate) mod file;
pub(crate) mod network;
pub(crate) mod stores;
pub(crate) mod url;
