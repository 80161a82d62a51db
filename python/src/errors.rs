//! Turns the engine's errors into the package's exceptions.

use datafusion::common::DataFusionError;
use datafusion_outliers::{UsageError, message};
use pyo3::prelude::*;

pyo3::import_exception!(datafusion_outliers._errors, PlanError);
pyo3::import_exception!(datafusion_outliers._errors, ExecutionError);
pyo3::import_exception!(datafusion_outliers._errors, MemoryLimitError);
pyo3::import_exception!(datafusion_outliers._errors, InternalError);

pub(crate) fn to_python(error: DataFusionError) -> PyErr {
    use DataFusionError::*;
    let cause = message(&error);
    match (UsageError::of(&error), error.find_root()) {
        (Some(UsageError::UnboundVariable { name, .. }), _) => {
            PlanError::new_err(format!("{cause}. Give it one: params={{\"{name}\": ...}}"))
        }
        (Some(_), _) => PlanError::new_err(format!("{cause}, or give a table by name, as in t=df")),
        (_, Plan(_) | SQL(..) | SchemaError(..) | NotImplemented(_) | Configuration(_)) => PlanError::new_err(cause),
        (_, ResourcesExhausted(_)) => {
            MemoryLimitError::new_err(format!("{cause}. The limit is set by Session(memory_limit=...)"))
        }
        _ => ExecutionError::new_err(cause),
    }
}

pub(crate) fn panicked(panic: &(dyn std::any::Any + Send)) -> PyErr {
    let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    InternalError::new_err(format!(
        "internal error, which is a bug in datafusion-outliers: {}",
        cause.unwrap_or_default()
    ))
}
