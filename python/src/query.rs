//! A planned query, and the stream of its rows.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow::datatypes::Schema;
use arrow_pyarrow::PyArrowType;
use datafusion::dataframe::DataFrame;
use datafusion::execution::SendableRecordBatchStream;
use datafusion_outliers::Target;
use futures::TryStreamExt;
use futures::lock::Mutex;
use pyo3::prelude::*;

use crate::session::Session;

#[pyclass(frozen)]
pub(crate) struct Query {
    pub rows: DataFrame,
    pub session: Session,
}

#[pymethods]
impl Query {
    fn schema(&self) -> PyArrowType<Schema> {
        PyArrowType(self.rows.schema().as_arrow().clone())
    }

    fn session(&self) -> Session {
        self.session.clone()
    }

    /// Computes all rows.
    fn collect(&self, py: Python<'_>) -> PyResult<PyArrowType<Box<dyn RecordBatchReader + Send>>> {
        let (session, rows) = (self.session.inner.clone(), self.rows.clone());
        let (schema, batches) = self.session.wait(py, async move {
            let batches = session.stream(rows).await?;
            Ok((batches.schema(), batches.try_collect::<Vec<_>>().await?))
        })?;
        Ok(PyArrowType(Box::new(RecordBatchIterator::new(batches.into_iter().map(Ok), schema))))
    }

    /// Starts the query, and returns the schema of its batches with an iterator over them.
    fn stream(&self, py: Python<'_>) -> PyResult<(PyArrowType<Schema>, Batches)> {
        let (session, rows) = (self.session.inner.clone(), self.rows.clone());
        let batches = self.session.wait(py, async move { session.stream(rows).await })?;
        let schema = PyArrowType(batches.schema().as_ref().clone());
        Ok((schema, Batches { batches: Arc::new(Mutex::new(batches)), session: self.session.clone() }))
    }

    fn write(&self, py: Python<'_>, path: PathBuf) -> PyResult<u64> {
        let (session, rows) = (self.session.inner.clone(), self.rows.clone());
        self.session.wait(py, async move { session.write(rows, &Target::file(path)?).await })
    }
}

#[pyclass(frozen)]
pub(crate) struct Batches {
    batches: Arc<Mutex<SendableRecordBatchStream>>,
    session: Session,
}

#[pymethods]
impl Batches {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<PyArrowType<RecordBatch>>> {
        let batches = Arc::clone(&self.batches);
        Ok(self.session.wait(py, async move { batches.lock().await.try_next().await })?.map(PyArrowType))
    }
}
