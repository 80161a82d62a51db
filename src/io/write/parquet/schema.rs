//! How each column is stored in Parquet, so that it reads back with the same value, type and metadata.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray};
use arrow::datatypes::{
    DataType, FieldRef, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, Schema, TimeUnit,
    TimestampNanosecondType,
};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use parquet::arrow::{ArrowSchemaConverter, PARQUET_FIELD_ID_META_KEY};
use parquet::basic::{ConvertedType, LogicalType, Type as PhysicalType};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use crate::common::message::message;
use crate::common::types::cast;
use crate::io::metadata::{Annotation, Categories, ColumnMetadata, restored};
use crate::io::nested::{ParquetLeaf, convert_leaves, map_children, map_leaf_types, map_parquet_leaves};

const TWELVE_BYTES: DataType = DataType::FixedSizeBinary(12);
const NANOSECONDS_PER_DAY: i64 = 86_400_000_000_000;
const JULIAN_DAY_OF_1970: i64 = 2_440_588;

/// The Arrow and Parquet schemas with which a file is written.
pub(crate) struct StoredSchema {
    /// The schema that is stored for Arrow readers, with the file's metadata.
    pub arrow: Schema,
    pub parquet: SchemaDescriptor,
    pub columns: Vec<StoredColumn>,
}

/// The Arrow and Parquet types with which one column is written.
#[derive(Clone)]
pub(crate) struct StoredColumn {
    /// The field as the encoder gets it, with intervals and 96-bit timestamps as raw bytes.
    pub field: FieldRef,
    pub parquet: TypePtr,
    pub categories: Option<Arc<Categories>>,
}

impl StoredSchema {
    pub(crate) fn new(schema: &Schema) -> Result<Self> {
        let (restored, mut ids) = (restored(schema), HashSet::new());
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for (original, field) in schema.fields().iter().zip(restored.fields()) {
            let field = with_unique_ids(field, &mut ids);
            let column = StoredColumn::new(&field, ColumnMetadata::of(original));
            columns.push(
                column.map_err(|error| exec_datafusion_err!("the column {}: {}", field.name(), message(&error)))?,
            );
            fields.push(map_leaf_types(&field, &mut storable));
        }
        let roots = columns.iter().map(|column| Arc::clone(&column.parquet)).collect();
        let parquet =
            SchemaDescriptor::new(Arc::new(Type::group_type_builder("arrow_schema").with_fields(roots).build()?));
        Ok(Self { arrow: Schema::new_with_metadata(fields, restored.metadata), parquet, columns })
    }
}

/// Removes repeated field ids, which come from a join or a column selected twice. Only the first field keeps its id.
fn with_unique_ids(field: &FieldRef, seen: &mut HashSet<String>) -> FieldRef {
    let mut field = field.as_ref().clone();
    field.metadata_mut().retain(|key, id| key != PARQUET_FIELD_ID_META_KEY || seen.insert(id.clone()));
    field.set_data_type(map_children(field.data_type(), |child| with_unique_ids(child, seen)));
    Arc::new(field)
}

/// Returns the type to store. Parquet has no unit of seconds and no 64-bit dates, and other tools would see plain
/// integers.
fn storable(leaf: &DataType) -> DataType {
    match leaf {
        DataType::Timestamp(TimeUnit::Second, zone) => DataType::Timestamp(TimeUnit::Millisecond, zone.clone()),
        DataType::Date64 => DataType::Date32,
        DataType::Time32(TimeUnit::Second) => DataType::Time32(TimeUnit::Millisecond),
        DataType::Interval(_) => TWELVE_BYTES,
        // The library cannot encode a dictionary of views, which Polars makes of its categories.
        DataType::Dictionary(keys, values) if **values == DataType::Utf8View => {
            DataType::Dictionary(keys.clone(), DataType::Utf8.into())
        }
        DataType::Dictionary(_, values) if **values == DataType::BinaryView => DataType::BinaryView,
        DataType::Dictionary(_, values) if storable(values) != **values => storable(values),
        other => other.clone(),
    }
}

impl StoredColumn {
    fn new(field: &FieldRef, metadata: ColumnMetadata) -> Result<Self> {
        let (mut annotations, mut leaves) = (metadata.annotations.into_iter(), Vec::new());
        let mut has_union = false;
        let field = map_leaf_types(field, &mut |leaf| {
            has_union |= matches!(leaf, DataType::Union(..));
            let (annotation, stored) = (annotations.next().flatten(), storable(leaf));
            let is_int96 = annotation == Some(Annotation::Int96);
            leaves.push((annotation, stored == TWELVE_BYTES && *leaf != TWELVE_BYTES));
            if is_int96 { TWELVE_BYTES } else { stored }
        });
        if has_union {
            return exec_err!("Parquet has no type for a union. Cast it, or write an Arrow file");
        }
        let plain = ArrowSchemaConverter::new().convert(&Schema::new([Arc::clone(&field)]))?;
        let mut leaves = leaves.into_iter();
        let mut parquet = map_parquet_leaves(&plain.root_schema().get_fields()[0], &mut |leaf| match leaves.next()? {
            (_, true) => Some(ParquetLeaf { converted: ConvertedType::INTERVAL, ..ParquetLeaf::TWELVE_BYTES }),
            (annotation, false) => annotated(leaf, annotation?),
        })?;
        if metadata.is_variant && parquet.is_group() {
            let info = parquet.get_basic_info();
            let variant = Type::group_type_builder(info.name())
                .with_repetition(info.repetition())
                .with_id(info.has_id().then(|| info.id()))
                .with_logical_type(Some(LogicalType::variant(Some(1))))
                .with_fields(parquet.get_fields().to_vec());
            parquet = Arc::new(variant.build()?);
        }
        Ok(Self { field, parquet, categories: metadata.categories.map(Arc::new) })
    }

    /// Converts the array to the type that the encoder takes. Fails if a value would change.
    pub(crate) fn convert(&self, array: &ArrayRef) -> Result<ArrayRef> {
        convert_leaves(array, self.field.data_type(), &convert_leaf)
            .map_err(|error| exec_datafusion_err!("the column {}: {}", self.field.name(), message(&error)))
    }
}

fn annotated(leaf: &Type, annotation: Annotation) -> Option<ParquetLeaf> {
    let logical = match annotation {
        Annotation::Int96 => None,
        Annotation::Enum => Some(LogicalType::Enum),
        Annotation::Bson => Some(LogicalType::Bson),
        Annotation::Geometry { crs } => Some(LogicalType::geometry(crs)),
        Annotation::Geography { crs, edges } => {
            Some(LogicalType::geography(crs, edges.and_then(|name| name.parse().ok())))
        }
        Annotation::UtcTime => match leaf.get_basic_info().logical_type_ref()? {
            LogicalType::Time(time) => Some(LogicalType::time(true, time.unit)),
            _ => return None,
        },
    };
    let physical = if logical.is_some() { leaf.get_physical_type() } else { PhysicalType::INT96 };
    Some(ParquetLeaf { physical, length: -1, logical, converted: ConvertedType::NONE })
}

fn convert_leaf(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    let bytes: Vec<Option<[u8; 12]>> = match array.data_type() {
        DataType::Dictionary(_, values) => return convert_leaf(&cast(array, values)?, wanted),
        DataType::Interval(_) => {
            let intervals = cast(array, &DataType::Interval(IntervalUnit::MonthDayNano))?;
            let intervals = intervals.as_primitive::<IntervalMonthDayNanoType>().iter();
            intervals.map(|interval| interval.map(interval_bytes).transpose()).collect::<Result<_>>()?
        }
        DataType::Timestamp(TimeUnit::Nanosecond, _) if *wanted == TWELVE_BYTES => {
            array.as_primitive::<TimestampNanosecondType>().iter().map(|time| time.map(int96_bytes)).collect()
        }
        own => {
            let stored = cast(array, wanted)?;
            if *own == DataType::Date64 && *cast(&stored, own)? != **array {
                return exec_err!("a date has a time of day. Cast the column to TIMESTAMP");
            }
            return Ok(stored);
        }
    };
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(bytes.into_iter(), 12)?))
}

fn interval_bytes(interval: IntervalMonthDayNano) -> Result<[u8; 12]> {
    let parts = [interval.months.into(), interval.days.into(), interval.nanoseconds / 1_000_000].map(u32::try_from);
    match parts {
        [Ok(months), Ok(days), Ok(milliseconds)] if interval.nanoseconds % 1_000_000 == 0 => {
            Ok(twelve_bytes(u128::from(months) | u128::from(days) << 32 | u128::from(milliseconds) << 64))
        }
        _ => exec_err!(
            "an interval in Parquet cannot be negative, be finer than milliseconds, or have over 1,193 hours. Cast it \
             to VARCHAR, or write an Arrow file"
        ),
    }
}

/// Encodes a 96-bit timestamp as the nanoseconds of the day, followed by the Julian day.
fn int96_bytes(nanoseconds: i64) -> [u8; 12] {
    let day = nanoseconds.div_euclid(NANOSECONDS_PER_DAY) + JULIAN_DAY_OF_1970;
    twelve_bytes(nanoseconds.rem_euclid(NANOSECONDS_PER_DAY) as u128 | (day as u128) << 64)
}

fn twelve_bytes(bits: u128) -> [u8; 12] {
    std::array::from_fn(|index| bits.to_le_bytes()[index])
}
