//! The native module of the Python package. It only carries tables, options and errors across the boundary.
//!
//! A `Session` plans a `Query`, whose rows Python collects, streams or writes. `runtime` runs that work without the GIL.

mod errors;
mod options;
mod query;
mod runtime;
mod session;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use datafusion_outliers::Model;
use pyo3::prelude::*;

use errors::to_python;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the `outliers` command, and returns its exit status.
#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    let status = py.detach(|| datafusion_outliers::cli::main(arguments));
    // Python knows nothing of Rust's buffer. A pipe that is closed by now needs no more.
    drop(std::io::stdout().flush());
    status
}

/// Checks a model's bytes, and returns its method and its columns.
#[pyfunction]
fn read_model(bytes: &[u8]) -> PyResult<(String, Vec<String>)> {
    let model = Model::from_bytes(bytes).map_err(to_python)?;
    Ok((model.method().into(), model.columns().to_vec()))
}

#[pyfunction]
fn save_model(bytes: &[u8], path: PathBuf) -> PyResult<()> {
    Model::from_bytes(bytes).and_then(|model| model.save(path)).map_err(to_python)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::query::{Batches, Query};
    #[pymodule_export]
    use super::session::Session;
    #[pymodule_export]
    use super::{read_model, run_command, save_model};
}
