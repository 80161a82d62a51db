//! A call with `model = ...`. It fits nothing, so it is a true scalar function, and streams.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex};

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array};
use arrow::compute::{interleave, take};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use rayon::ThreadPool;

use super::udf::{UNCOERCED, result, result_type};
use crate::catalog::functions::Output;
use crate::catalog::settings::ArgValue;
use crate::common::helpers::locked;
use crate::common::notices::{CallCounts, Finding};
use crate::common::threads::shared_pool;
use crate::common::types::{cast, plain};
use crate::engine::consistency::results::unchecked_marks;
use crate::engine::fit_plan::arguments::Arguments;
use crate::engine::spec::CallSpec;
use crate::engine::stored::load::{LoadedModel, NULL_MODEL, refusal};
use crate::engine::transform::call::{count_results, default_output};
use crate::exec::bind::bind;
use crate::exec::signature::CallSignature;

/// The cache of decoded models is cleared when their serialised sizes add up to more than this.
const MAX_CACHED_BYTES: usize = 1 << 28;

/// The scalar function that applies a stored model, and caches the models that it has decoded.
pub(crate) struct ModelUdf {
    pub shape: CallSignature,
    /// The findings that this call has counted in one query. If it is `None`, nothing is counted.
    pub counts: Option<Arc<CallCounts>>,
    cache: Arc<Mutex<Cache>>,
}

/// A model's length and its checksum.
type Fingerprint = (usize, Option<[u8; 4]>);

#[derive(Default)]
struct Cache {
    models: HashMap<Fingerprint, Arc<Cached>>,
    size: usize,
}

struct Cached {
    bytes: Vec<u8>,
    /// The array that the bytes were copied from. A model at the same address needs no comparison.
    source: Option<ArrayRef>,
    spec: CallSpec,
    key_types: Vec<DataType>,
    restored: LoadedModel,
}

fn print(bytes: &[u8]) -> Fingerprint {
    (bytes.len(), bytes.last_chunk().copied())
}

impl ModelUdf {
    pub(crate) fn new(shape: CallSignature) -> Self {
        Self { shape, counts: None, cache: Arc::default() }
    }

    /// Returns a copy for one query, which counts its own findings and shares the decoded models.
    #[cfg(feature = "files")]
    pub(crate) fn counting(&self) -> Self {
        Self { shape: self.shape.clone(), counts: Some(Arc::default()), cache: Arc::clone(&self.cache) }
    }

    fn restore(
        &self,
        bytes: &[u8],
        source: Option<&ArrayRef>,
        spec: &CallSpec,
        key_types: Vec<DataType>,
        pool: &ThreadPool,
    ) -> Result<Arc<Cached>> {
        // The lock is held while decoding, so that other partitions wait for the result and do not decode too.
        let mut cache = locked(&self.cache);
        let is_same = |cached: &&Arc<Cached>| {
            let is_in_place = |source: &ArrayRef| std::ptr::eq(source.as_binary_view().value(0), bytes);
            (cached.source.as_ref().is_some_and(is_in_place) || cached.bytes == bytes)
                && cached.spec == *spec
                && cached.key_types == key_types
        };
        if let Some(cached) = cache.models.get(&print(bytes)).filter(is_same) {
            return Ok(Arc::clone(cached));
        }
        let restored = pool.install(|| LoadedModel::new(bytes, spec, &key_types))?;
        if cache.size > MAX_CACHED_BYTES {
            *cache = Cache::default();
        }
        let cached = Arc::new(Cached {
            bytes: bytes.to_vec(),
            source: source.cloned(),
            spec: spec.clone(),
            key_types,
            restored,
        });
        cache.size += bytes.len();
        cache.models.insert(print(bytes), Arc::clone(&cached));
        Ok(cached)
    }
}

/// One batch's arguments.
struct Batch<'a> {
    scorer: &'a ModelUdf,
    spec: CallSpec,
    places: Arguments,
    call: &'a ScalarFunctionArgs,
    pool: &'a ThreadPool,
    /// The array of a model that is the same in all rows, as that of a table function's own fit is.
    source: Option<ArrayRef>,
}

impl Batch<'_> {
    /// Applies one model to the given `rows`, or to all rows if that is `None`.
    fn results(&self, model: Option<&[u8]>, rows: Option<&UInt64Array>) -> Result<ArrayRef> {
        let array = |&index: &usize| match (&self.call.args[index], rows) {
            (ColumnarValue::Array(all), Some(rows)) => Ok(take(all, rows, None)?),
            (value, _) => value.to_array(rows.map_or(self.call.number_rows, Array::len)),
        };
        let columns: Vec<ArrayRef> = self.places.columns.iter().map(array).collect::<Result<_>>()?;
        let counts = self.scorer.counts.as_deref();
        let Some(model) = model else {
            if self.scorer.shape.has_fixed_model && !columns[0].is_empty() {
                return Err(refusal(&self.spec, NULL_MODEL));
            }
            counts.inspect(|counts| counts.add(Finding::NullModel, &self.spec.column_names(), columns[0].len()));
            return Ok(match self.spec.function.output {
                Output::Marks => unchecked_marks(&columns),
                output => default_output(output, &columns[0]),
            });
        };
        let keys: Vec<ArrayRef> = match &self.places.key_candidates {
            Some(index) => array(index)?.as_struct().columns().to_vec(),
            None => self.places.keys.columns.iter().map(array).collect::<Result<_>>()?,
        };
        let replacements = self.places.replacement.as_ref().map(array).transpose()?;
        let cached = self.scorer.restore(
            model,
            self.source.as_ref(),
            &self.spec,
            keys.iter().map(|key| key.data_type().clone()).collect(),
            self.pool,
        )?;
        let apply = || cached.restored.apply(&columns, &keys, replacements.as_ref(), counts);
        if cached.restored.is_detector { self.pool.install(apply) } else { apply() }
    }

    /// Applies each row's own model, for a column of models such as a join gives.
    fn results_by_row(&self, models: &ArrayRef) -> Result<ArrayRef> {
        let models = cast(&plain(models)?, &DataType::BinaryView)?;
        let (mut distinct, mut known, mut places) =
            (Vec::<(Option<&[u8]>, Vec<u64>)>::new(), HashMap::<_, usize>::new(), Vec::new());
        let is_same =
            |a: Option<&[u8]>, b: Option<&[u8]>| a.map(std::ptr::from_ref) == b.map(std::ptr::from_ref) || a == b;
        for (model, row) in models.as_binary_view().iter().zip(0..) {
            let last =
                places.last().map(|&(number, _)| number).filter(|&number: &usize| is_same(distinct[number].0, model));
            let found = last
                .or_else(|| known.get(&model.map(print)).copied().filter(|&number| is_same(distinct[number].0, model)));
            let number = found.unwrap_or_else(|| {
                known.insert(model.map(print), distinct.len());
                distinct.push((model, Vec::new()));
                distinct.len() - 1
            });
            // The next row is likely to share this one's memory, which spares comparing the bytes.
            distinct[number].0 = model;
            places.push((number, distinct[number].1.len()));
            distinct[number].1.push(row);
        }
        if distinct.len() <= 1 {
            return self.results(distinct.pop().and_then(|(model, _)| model), None);
        }
        let parts: Vec<ArrayRef> =
            distinct.into_iter().map(|(model, rows)| self.results(model, Some(&rows.into()))).collect::<Result<_>>()?;
        Ok(interleave(&parts.iter().map(Arc::as_ref).collect::<Vec<&dyn Array>>(), &places)?)
    }
}

impl ScalarUDFImpl for ModelUdf {
    fn name(&self) -> &str {
        &self.shape.function.name
    }

    fn signature(&self) -> &Signature {
        // DataFusion may evaluate a non-volatile function twice for a row, which would count that row twice.
        static COUNTING: LazyLock<Signature> = LazyLock::new(|| Signature::variadic_any(Volatility::Volatile));
        if self.counts.is_some() { &COUNTING } else { &UNCOERCED }
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        Ok(self.shape.describe(arguments))
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        result_type(&self.shape, types)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        result(&self.shape, arguments.arg_fields)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let types: Vec<DataType> = call.args.iter().map(ColumnarValue::data_type).collect();
        let given = |number: usize| match &call.args[number] {
            ColumnarValue::Scalar(value) if !types[number].is_binary() => Ok(ArgValue::Constant(value.clone())),
            _ => Ok(ArgValue::Varying),
        };
        let (spec, places) = bind(&self.shape, &types, given, |number| number)?;
        let pool = &shared_pool(call.config_options.execution.target_partitions)?;
        let model = places.model.map(|index| &call.args[index]);
        let source = match model {
            Some(ColumnarValue::Array(models)) if self.shape.has_fixed_model && !models.is_empty() => {
                Some(models.slice(0, 1)).filter(|model| model.data_type() == &DataType::BinaryView)
            }
            _ => None,
        };
        let batch = Batch { scorer: self, spec, places, call: &call, pool, source };
        let results = match model {
            _ if let Some(model) = &batch.source => {
                batch.results(model.as_binary_view().iter().flatten().next(), None)?
            }
            Some(ColumnarValue::Scalar(
                ScalarValue::Binary(bytes) | ScalarValue::LargeBinary(bytes) | ScalarValue::BinaryView(bytes),
            )) => batch.results(bytes.as_deref(), None)?,
            Some(models) if !models.data_type().is_null() => {
                batch.results_by_row(&models.to_array(call.number_rows)?)?
            }
            _ => batch.results(None, None)?,
        };
        self.counts.iter().for_each(|counts| count_results(&batch.spec, &results, counts));
        Ok(ColumnarValue::Array(results))
    }
}

impl fmt::Debug for ModelUdf {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.shape.fmt(f)
    }
}

impl PartialEq for ModelUdf {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape
    }
}

impl Eq for ModelUdf {}

impl std::hash::Hash for ModelUdf {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.shape.hash(state);
    }
}
