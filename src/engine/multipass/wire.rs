//! Serialising and deserialising the states of a fit.

use datafusion::common::{Result, exec_datafusion_err};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) fn encoded(state: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_vec(state).map_err(|error| exec_datafusion_err!("a fit's state cannot be sent: {error}"))
}

pub(crate) fn decoded<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(unreadable)
}

pub(crate) fn unreadable(error: impl std::fmt::Display) -> datafusion::common::DataFusionError {
    exec_datafusion_err!("a fit's state cannot be read ({error}). All machines of a cluster need the same version")
}
