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
use crate::catalog::functions::{Function, Output};
use crate::catalog::settings::{ArgValue, Settings};
use crate::catalog::tables::CLEAN;
use crate::common::helpers::index_or_insert;
use crate::common::names::find_name;
use crate::engine::fit_plan::plan::FitPlan;
use crate::engine::spec::{CallSpec, Column, TableContext};
use crate::engine::stored::describe::describe;
use crate::engine::stored::load::LoadedModel;
use crate::exec::bind::bind;
use crate::format;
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
    /// Whether its own markers or actions turn cells into NULL.
    adds_nulls: bool,
    ready: RwLock<Vec<(Use, Arc<LoadedModel>)>>,
}

/// What the model is asked for, and of which types.
#[derive(PartialEq)]
struct Use {
    function: &'static Function,
    action: Option<Action>,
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
        let (mut methods, mut columns, mut keys, mut adds_nulls) = (Vec::new(), Vec::new(), Vec::new(), false);
        for part in format::decode(&bytes).map_err(DataFusionError::Execution)?.parts {
            adds_nulls |=
                !part.handling.missing.is_empty() || part.handling.action.as_deref() == Some(Action::Null.word());
            index_or_insert(&mut methods, part.method, String::eq);
            let earlier = columns.clone();
            columns.extend(part.columns.into_iter().map(|column| column.name).filter(|name| !earlier.contains(name)));
            let earlier = keys.clone();
            keys.extend(part.keys.into_iter().map(|key| key.name).filter(|key| !earlier.contains(key)));
        }
        let method = methods.join(", ");
        Ok(Self { bytes, method, columns, keys, adds_nulls, ready: RwLock::default() })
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

    /// The method's name in SQL. If the columns have different methods, it lists them with commas.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// The columns that it was fitted on. A batch also needs those of `by`.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// SQL's `describe_model`: a row for each column and group, with the method and the fences.
    pub fn describe(&self) -> Result<RecordBatch> {
        describe(&self.bytes).map(RecordBatch::from)
    }

    /// SQL's `is_outlier` for each row.
    pub fn flags(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        Ok(self.apply(batch, Function::named("is_outlier"), None, None, None)?.as_boolean().clone())
    }

    /// SQL's `outlier_score` for each row.
    pub fn scores(&self, batch: &RecordBatch) -> Result<Float64Array> {
        Ok(self.apply(batch, Function::named("outlier_score"), None, None, None)?.as_primitive().clone())
    }

    /// SQL's `outlier_reason` for each row.
    pub fn reasons(&self, batch: &RecordBatch) -> Result<StringArray> {
        Ok(self.apply(batch, Function::named("outlier_reason"), None, None, None)?.as_string().clone())
    }

    /// SQL's `clean_outliers`: the batch without its outliers, or with them treated. A column whose rule has an action
    /// of its own gets that one. A detector can only drop.
    pub fn treat(&self, batch: &RecordBatch, action: Action) -> Result<RecordBatch> {
        self.clean(batch, action, None)
    }

    /// The batch with its outliers replaced by a center of the inliers that were fitted.
    pub fn impute(&self, batch: &RecordBatch, with: Fill) -> Result<RecordBatch> {
        self.clean(batch, Action::Impute, Some(with))
    }

    fn clean(&self, batch: &RecordBatch, action: Action, fill: Option<Fill>) -> Result<RecordBatch> {
        let is_dropped = self.apply(batch, CLEAN.call(Output::Flag), Some(action), None, None)?;
        let batch = &filter_record_batch(batch, &not(is_dropped.as_boolean())?)?;
        let (schema, mut arrays, _) = batch.clone().into_parts();
        let mut fields = schema.fields().to_vec();
        for (column, name) in self.columns.iter().enumerate() {
            let (treated, index) = (
                self.apply(batch, CLEAN.call(Output::Cleaned), Some(action), fill, Some(column))?,
                index_in(batch, name)?,
            );
            let is_nullable = fields[index].is_nullable() || action == Action::Null || self.adds_nulls;
            (fields[index], arrays[index]) =
                (Arc::new(fields[index].as_ref().clone().with_nullable(is_nullable)), treated);
        }
        Ok(RecordBatch::try_new(Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone())), arrays)?)
    }

    fn apply(
        &self,
        batch: &RecordBatch,
        function: &'static Function,
        action: Option<Action>,
        fill: Option<Fill>,
        column: Option<usize>,
    ) -> Result<ArrayRef> {
        let names = column.map_or(&self.columns[..], |column| &self.columns[column..=column]);
        let arrays: Vec<ArrayRef> =
            names.iter().chain(&self.keys_for(column)).map(|name| column_of(batch, name)).collect::<Result<_>>()?;
        let wanted = Use {
            function,
            action,
            fill,
            column,
            types: arrays.iter().map(|array| array.data_type().clone()).collect(),
        };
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

    /// Returns the candidates for the keys of a call. One that treats a `column` finds the rest of its row among them.
    fn keys_for(&self, column: Option<usize>) -> Vec<String> {
        self.keys.iter().chain(self.columns.iter().filter(|_| column.is_some())).cloned().collect()
    }

    fn restore(&self, wanted: &Use, names: &[String]) -> Result<LoadedModel> {
        let function = wanted.function;
        let fill = wanted.fill.map(|fill| (WITH.name, ArgValue::Constant(fill.word().into())));
        let options: Vec<_> = [(MODEL.name, ArgValue::Varying)].into_iter().chain(fill).collect();
        let spec = CallSpec {
            function,
            settings: Settings::new(function, names.len(), &options)?,
            columns: names
                .iter()
                .zip(&wanted.types)
                .map(|(name, data_type)| Column::new(function, None, name, data_type))
                .collect::<Result<_>>()?,
            keys: self.keys_for(wanted.column),
            chooses_columns: false,
            table: TableContext {
                action: wanted.action,
                finds_keys: wanted.column.is_some(),
                ..TableContext::default()
            },
        };
        LoadedModel::new(&self.bytes, &spec, &wanted.types[names.len()..])
    }
}

fn column_of(batch: &RecordBatch, name: &str) -> Result<ArrayRef> {
    Ok(Arc::clone(batch.column(index_in(batch, name)?)))
}

fn index_in(batch: &RecordBatch, name: &str) -> Result<usize> {
    let index = find_name(name, batch.schema_ref().fields().iter().map(|field| field.name()));
    index.ok_or_else(|| {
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
