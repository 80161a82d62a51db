//! A session, which holds tables and plans queries.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_pyarrow::PyArrowType;
use datafusion::common::{Result, TableReference};
use datafusion::dataframe::DataFrame;
use datafusion::datasource::MemTable;
use datafusion::logical_expr::{Expr, ident};
use datafusion_outliers::{Options, OutlierFrame, Report, ReportOptions, ReportRows, Statement, expr_fn};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::to_python;
use crate::options::{options_of, scalar};
use crate::query::Query;
use crate::runtime::wait;

#[derive(Clone)]
#[pyclass(frozen, skip_from_py_object)]
pub(crate) struct Session {
    pub inner: datafusion_outliers::Session,
    notices: Arc<Mutex<Vec<String>>>,
}

impl Session {
    pub(crate) fn wait<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> PyResult<T> {
        let outcome = wait(py, work, || self.inner.cancel());
        let notices = std::mem::take(&mut *self.notices.lock().unwrap_or_else(PoisonError::into_inner));
        for notice in notices {
            py.import("datafusion_outliers._errors")?.call_method1("log_notice", (notice,))?;
        }
        outcome
    }

    fn query(&self, py: Python<'_>, plan: impl Future<Output = Result<DataFrame>> + Send + 'static) -> PyResult<Query> {
        Ok(Query { rows: self.wait(py, plan)?, session: self.clone() })
    }

    /// Divides the batches among the threads, in their order and without copying them.
    fn in_memory(&self, batches: RecordBatchStreamReader) -> Result<Arc<MemTable>> {
        let (schema, config) = (batches.schema(), self.inner.context().copied_config());
        let mut slices: Vec<RecordBatch> = Vec::new();
        for batch in batches {
            let (batch, size) = (batch?, config.batch_size());
            slices.extend(
                (0..batch.num_rows()).step_by(size).map(|first| batch.slice(first, size.min(batch.num_rows() - first))),
            );
        }
        let mut partitions =
            Vec::from_iter(slices.chunks(slices.len().div_ceil(config.target_partitions()).max(1)).map(<[_]>::to_vec));
        partitions.resize(partitions.len().max(1), Vec::new());
        Ok(Arc::new(MemTable::try_new(schema, partitions)?))
    }
}

#[pymethods]
impl Session {
    #[new]
    fn new(threads: Option<std::num::NonZero<usize>>, memory_limit: Option<usize>) -> PyResult<Self> {
        let config = datafusion_outliers::Session::config();
        let config = threads.into_iter().fold(config, |config, threads| config.with_target_partitions(threads.get()));
        let (inner, notices) = (
            datafusion_outliers::Session::with_config(config, memory_limit).map_err(to_python)?,
            Arc::<Mutex<Vec<_>>>::default(),
        );
        let heard = Arc::clone(&notices);
        inner.on_notice(move |notice| heard.lock().unwrap_or_else(PoisonError::into_inner).push(notice.to_string()));
        Ok(Self { inner, notices })
    }

    fn read_arrow(&self, py: Python<'_>, batches: PyArrowType<RecordBatchStreamReader>) -> PyResult<Query> {
        let rows = py.detach(|| self.inner.context().read_table(self.in_memory(batches.0)?));
        Ok(Query { rows: rows.map_err(to_python)?, session: self.clone() })
    }

    fn add_arrow(&self, py: Python<'_>, name: &str, batches: PyArrowType<RecordBatchStreamReader>) -> PyResult<()> {
        let table = py.detach(|| self.in_memory(batches.0)).map_err(to_python)?;
        self.remove(name)?;
        self.inner.context().register_table(TableReference::bare(name), table).map(drop).map_err(to_python)
    }

    fn add_query(&self, name: &str, query: &Query) -> PyResult<()> {
        self.remove(name)?;
        self.inner
            .context()
            .register_table(TableReference::bare(name), query.rows.clone().into_view())
            .map(drop)
            .map_err(to_python)
    }

    fn add_path(&self, name: &str, path: PathBuf) -> PyResult<()> {
        self.remove(name)?;
        self.inner.add_table(name, path).map_err(to_python)
    }

    fn remove(&self, name: &str) -> PyResult<()> {
        self.inner.context().deregister_table(TableReference::bare(name)).map(drop).map_err(to_python)
    }

    /// Runs the statements, and returns the rows of the last without computing them.
    fn sql(&self, py: Python<'_>, script: String, parameters: &Bound<'_, PyDict>) -> PyResult<Query> {
        let value =
            |(name, value): (Bound<PyAny>, Bound<PyAny>)| Ok((name.to_string(), scalar(&name.to_string(), &value)?));
        let (values, session) = (parameters.iter().map(value).collect::<PyResult<Vec<_>>>()?, self.inner.clone());
        self.query(py, async move { session.run_all(Statement::parse_with_values(&script, &values)?).await })
    }

    fn table_function(
        &self,
        py: Python<'_>,
        name: String,
        input: &Query,
        options: &Bound<'_, PyAny>,
    ) -> PyResult<Query> {
        let (rows, options) = (input.rows.clone(), options_of(options)?);
        self.query(py, async move { rows.table_function(&name, options) })
    }

    fn row_function(
        &self,
        py: Python<'_>,
        name: String,
        input: &Query,
        columns: Vec<String>,
        options: &Bound<'_, PyAny>,
    ) -> PyResult<Query> {
        let (rows, options) = (input.rows.clone(), options_of(options)?);
        let function: fn(Vec<Expr>, Options) -> Result<Expr> = match name.as_str() {
            "is_outlier" => expr_fn::is_outlier,
            "outlier_score" => expr_fn::outlier_score,
            _ => expr_fn::outlier_reason,
        };
        self.query(py, async move {
            rows.select([function(columns.into_iter().map(ident).collect(), options)?.alias(name)])
        })
    }

    fn read_bytes(&self, py: Python<'_>, path: PathBuf) -> PyResult<Vec<u8>> {
        let session = self.inner.clone();
        self.wait(py, async move { session.read_bytes(&path).await })
    }

    fn write_bytes(&self, py: Python<'_>, path: PathBuf, bytes: Vec<u8>) -> PyResult<()> {
        let session = self.inner.clone();
        self.wait(py, async move { session.write_bytes(&path, &bytes).await })
    }

    /// Returns the report on a table of this session, or on a path, as text and as a page.
    fn report(
        &self,
        py: Python<'_>,
        table: &str,
        path: Option<PathBuf>,
        names: [Vec<String>; 3],
        methods: [Option<String>; 2],
    ) -> PyResult<(String, String)> {
        const WIDTH: usize = 100;
        let ([columns, by, pair], [method, detector]) = (names, methods);
        let (session, rows) =
            (self.inner.clone(), path.map_or_else(|| ReportRows::of_table(table), |path| ReportRows::of_path(&path)));
        self.wait(py, async move {
            let report = Report::of(&session, &rows, &ReportOptions { columns, method, by, pair, detector }).await?;
            Ok((report.to_text(WIDTH, false), report.to_html().await?))
        })
    }
}
