//! A fitted model, used directly on record batches.

use std::borrow::Borrow;
use std::fmt;
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};

use arrow::array::{ArrayRef, AsArray, BooleanArray, Float64Array, RecordBatch, StringArray};
use arrow::compute::{filter_record_batch, not};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::{DataFusionError, Result, ScalarValue, exec_datafusion_err, exec_err};
use datafusion::logical_expr::{Expr, ident, lit};

use super::expr_fn::call;
use super::options::Options;
use crate::catalog::functions::Function;
use crate::catalog::settings::{ArgValue, Settings};
use crate::common::names::find_name;
use crate::engine::fit_plan::plan::FitPlan;
use crate::engine::spec::{CallSpec, Column};
use crate::engine::stored::load::LoadedModel;
use crate::exec::bind::bind;
use crate::format;
use crate::format::v2;
use crate::methods::choices::{Action, Fill};
use crate::methods::options::{MODEL, WITH, listed};
use crate::planner::call::given;

/// What SQL's `fit_outliers` returns, for use without a session or an async runtime.
///
/// It finds its columns in a batch by name. It is `Send` and `Sync`, and a row's result depends on no
/// other row. Large batches are spread over Rayon's current thread pool.
///
/// ```
/// use datafusion::arrow::array::record_batch;
/// use datafusion_outliers::{Action, Model, Options};
///
/// # use datafusion::arrow::{array as arrow_array, datatypes as arrow_schema};
/// # fn main() -> datafusion::error::Result<()> {
/// let last_month = record_batch!(("fare", Float64, [7.5, 8.0, 9.5, 12.0, 10.0]))?;
/// let model = Model::fit([last_month], &["fare"], Options::new().min(0))?;
///
/// let today = record_batch!(("fare", Float64, [9.0, 350.0]))?;
/// assert_eq!(model.reasons(&today)?.value(1), "fare 350 above 13");
/// assert_eq!(model.treat(&today, Action::Drop)?.num_rows(), 1);
/// # Ok(())
/// # }
/// ```
pub struct Model {
    bytes: Vec<u8>,
    method: String,
    columns: Vec<String>,
    keys: Vec<String>,
    ready: RwLock<Vec<(Use, Arc<LoadedModel>)>>,
}

/// What the model is asked for, and of which types.
#[derive(PartialEq)]
struct Use {
    function: &'static str,
    fill: Option<Fill>,
    /// The one column that is treated.
    column: Option<usize>,
    types: Vec<DataType>,
}

impl Model {
    /// Fits on `columns` of all the batches, of which there must be at least one. Options must be
    /// constants, and `by` and `filter` must name columns.
    pub fn fit(
        batches: impl IntoIterator<Item = impl Borrow<RecordBatch>>,
        columns: &[&str],
        options: Options,
    ) -> Result<Self> {
        let call = call("fit_outliers", columns.iter().copied().map(ident), options)?;
        let mut batches = batches.into_iter().peekable();
        let Some(first) = batches.peek().map(|first| first.borrow().clone()) else {
            return exec_err!("there is no batch to fit a model on");
        };
        let array = |batch: &RecordBatch, argument: &Expr| match argument {
            Expr::Column(column) => column_of(batch, &column.name),
            Expr::Literal(constant, _) => constant.to_array_of_size(0),
            other => exec_err!("Model::fit takes only columns and constants, not {other}"),
        };
        let types: Vec<DataType> = call
            .arguments
            .iter()
            .map(|argument| Ok(array(&first, argument)?.data_type().clone()))
            .collect::<Result<_>>()?;
        let (mut fit_plan, mut wanted) = (FitPlan::default(), Vec::new());
        let (spec, arguments) = bind(
            &call.shape,
            &types,
            |number| given(&call.arguments[number]),
            |number| {
                wanted.push(number);
                wanted.len() - 1
            },
        )?;
        fit_plan.add(spec, arguments)?;
        let arrays = |batch: &RecordBatch| {
            let checked = |&number: &usize| match (&call.arguments[number], array(batch, &call.arguments[number])?) {
                (Expr::Column(_), array) if *array.data_type() == types[number] => Ok(array),
                (argument, _) => exec_err!("{argument} must be a column that has one type in all batches"),
            };
            wanted.iter().map(checked).collect()
        };
        Self::from_bytes(
            Arc::new(fit_plan).aggregate(batches.map(|batch| arrays(batch.borrow())))?.as_binary_view().value(0),
        )
    }

    /// Reads what [`as_bytes`](Self::as_bytes) or SQL's `fit_outliers` gave, in this or an earlier release.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        let bytes = bytes.into();
        let v2::Model { method, columns, keys, .. } = format::decode(&bytes).map_err(DataFusionError::Execution)?;
        let (columns, keys) =
            (columns.into_iter().map(|column| column.name).collect(), keys.into_iter().map(|key| key.name).collect());
        Ok(Self { bytes, method, columns, keys, ready: RwLock::default() })
    }

    /// The bytes that SQL takes as `model`.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Reads a file that [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_bytes(
            std::fs::read(path).map_err(|error| exec_datafusion_err!("cannot read {}: {error}", path.display()))?,
        )
    }

    /// Writes the bytes to a file, which is replaced only once they are all on disk. Since a model can
    /// hold rows of data, only its owner may read the file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let write = || {
            let mut staged = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.parent().unwrap_or(path))?;
            staged.write_all(&self.bytes)?;
            staged.as_file().sync_all()?;
            staged.persist(path).map(drop).map_err(std::io::Error::from)
        };
        write().map_err(|error| exec_datafusion_err!("cannot write {}: {error}", path.display()))
    }

    /// The method's name in SQL.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// The columns that it was fitted on. A batch also needs those of `by`.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// SQL's `is_outlier` for each row.
    pub fn flags(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        Ok(self.apply(batch, "is_outlier", None, None)?.as_boolean().clone())
    }

    /// SQL's `outlier_score` for each row.
    pub fn scores(&self, batch: &RecordBatch) -> Result<Float64Array> {
        Ok(self.apply(batch, "outlier_score", None, None)?.as_primitive().clone())
    }

    /// SQL's `outlier_reason` for each row.
    pub fn reasons(&self, batch: &RecordBatch) -> Result<StringArray> {
        Ok(self.apply(batch, "outlier_reason", None, None)?.as_string().clone())
    }

    /// The batch without its outliers, or with them treated. A detector can only drop.
    pub fn treat(&self, batch: &RecordBatch, action: Action) -> Result<RecordBatch> {
        match action {
            Action::Drop => Ok(filter_record_batch(batch, &not(&self.flags(batch)?)?)?),
            Action::Cap => self.treat_columns(batch, "cap_outliers", None),
            Action::Null => self.treat_columns(batch, "null_outliers", None),
            Action::Impute => self.impute(batch, Fill::Median),
        }
    }

    /// The batch with its outliers replaced by a center of the inliers that were fitted.
    pub fn impute(&self, batch: &RecordBatch, with: Fill) -> Result<RecordBatch> {
        self.treat_columns(batch, "impute_outliers", Some(with))
    }

    fn treat_columns(&self, batch: &RecordBatch, function: &'static str, fill: Option<Fill>) -> Result<RecordBatch> {
        let (schema, mut arrays, _) = batch.clone().into_parts();
        let mut fields = schema.fields().to_vec();
        for (column, name) in self.columns.iter().enumerate() {
            let (treated, index) = (self.apply(batch, function, fill, Some(column))?, schema.index_of(name)?);
            let is_nullable = fields[index].is_nullable() || function == "null_outliers";
            (fields[index], arrays[index]) =
                (Arc::new(fields[index].as_ref().clone().with_nullable(is_nullable)), treated);
        }
        Ok(RecordBatch::try_new(Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone())), arrays)?)
    }

    fn apply(
        &self,
        batch: &RecordBatch,
        function: &'static str,
        fill: Option<Fill>,
        column: Option<usize>,
    ) -> Result<ArrayRef> {
        let names = column.map_or(&self.columns[..], |column| &self.columns[column..=column]);
        let arrays: Vec<ArrayRef> =
            names.iter().chain(&self.keys).map(|name| column_of(batch, name)).collect::<Result<_>>()?;
        let wanted =
            Use { function, fill, column, types: arrays.iter().map(|array| array.data_type().clone()).collect() };
        let find = |ready: &[(Use, Arc<LoadedModel>)]| {
            ready.iter().find(|(made_for, _)| *made_for == wanted).map(|(_, restored)| Arc::clone(restored))
        };
        let known = find(&self.ready.read().unwrap_or_else(PoisonError::into_inner));
        let restored = match known {
            Some(restored) => restored,
            // Decoded outside the lock: Rayon may run another caller's work on this thread meanwhile.
            None => {
                let restored = Arc::new(self.restore(&wanted, names)?);
                let mut ready = self.ready.write().unwrap_or_else(PoisonError::into_inner);
                if find(&ready).is_none() {
                    ready.push((wanted, Arc::clone(&restored)));
                }
                restored
            }
        };
        restored.apply(&arrays[..names.len()], &arrays[names.len()..], None, None)
    }

    fn restore(&self, wanted: &Use, names: &[String]) -> Result<LoadedModel> {
        let function = Function::named(wanted.function);
        let fill = wanted.fill.map(|fill| (WITH.name, ArgValue::Constant(fill.word().into())));
        let options: Vec<_> = [(MODEL.name, ArgValue::Varying)].into_iter().chain(fill).collect();
        let spec = CallSpec {
            function,
            settings: Settings::new(function, names.len(), &options)?,
            columns: names
                .iter()
                .zip(&wanted.types)
                .map(|(name, data_type)| Column::new(function, name, data_type))
                .collect::<Result<_>>()?,
            keys: self.keys.clone(),
            chooses_columns: false,
        };
        LoadedModel::new(&self.bytes, &spec, &wanted.types[names.len()..])
    }
}

fn column_of(batch: &RecordBatch, name: &str) -> Result<ArrayRef> {
    let index = find_name(name, batch.schema_ref().fields().iter().map(|field| field.name()));
    index.map(|index| Arc::clone(batch.column(index))).ok_or_else(|| {
        let names = listed(batch.schema_ref().fields().iter().map(|field| field.name()), "and");
        exec_datafusion_err!("the batch has no column {name}. It has {names}")
    })
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Model")
            .field("method", &self.method)
            .field("columns", &self.columns)
            .field("by", &self.keys)
            .finish_non_exhaustive()
    }
}

impl Options {
    /// Applies a fitted model in place of a new fit.
    pub fn model(self, model: &Model) -> Self {
        self.set(MODEL.name, lit(ScalarValue::BinaryView(Some(model.as_bytes().to_vec()))))
    }
}
