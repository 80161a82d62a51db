//! What a file says about a column beyond its Arrow type, such as that it holds geometry or is pandas' index.
//!
//! The reader attaches this to the column's field, and the writer restores it from there. DataFusion keeps a field's
//! metadata only while the column is untouched, so what a query makes untrue is dropped on the way.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, TimeUnit};
use parquet::basic::{LogicalType, Type as PhysicalType};
use parquet::schema::types::Type;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use crate::common::field_metadata::COLUMN_METADATA_KEY;

/// The prefixes of the keys with which writers describe themselves, or all the columns of their file.
const KEYS_OF_ONE_FILE: [&str; 10] = [
    "ARROW:",
    "org.apache.spark.",
    "com.databricks.",
    "parquet.",
    "avro.",
    "iceberg.",
    "writer.",
    "huggingface",
    "hoodie",
    "dremio.",
];

/// The metadata of one column that its Arrow type does not express.
#[derive(Debug, Default, Deserialize, PartialEq, Serialize)]
pub(crate) struct ColumnMetadata {
    /// The Arrow type to which the other fields apply. It is recorded because a cast keeps a field's metadata.
    data_type: String,
    /// The annotation of each Parquet leaf. It is empty if no leaf has one.
    pub annotations: Vec<Option<Annotation>>,
    pub is_variant: bool,
    pub categories: Option<Categories>,
    /// The column's entry in the GeoParquet metadata, and the GeoParquet version.
    geo: Option<(Value, Value)>,
    /// The column's entry in the metadata of pandas.
    pandas: Option<Value>,
    index_level: Option<usize>,
}

/// A Parquet type that reads as the same Arrow type as a plainer one does.
#[derive(Debug, Deserialize, PartialEq, Serialize)]
pub(crate) enum Annotation {
    Enum,
    Bson,
    UtcTime,
    Int96,
    Geometry { crs: Option<String> },
    Geography { crs: Option<String>, edges: Option<String> },
}

/// The values of a string dictionary in their order, including those that no row uses.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Categories {
    pub values: Vec<String>,
    pub is_ordered: bool,
}

impl Annotation {
    pub(crate) fn of(leaf: &Type) -> Option<Self> {
        Some(match leaf.get_basic_info().logical_type_ref() {
            _ if leaf.get_physical_type() == PhysicalType::INT96 => Self::Int96,
            Some(LogicalType::Enum) => Self::Enum,
            Some(LogicalType::Bson) => Self::Bson,
            Some(LogicalType::Time(time)) if time.is_adjusted_to_u_t_c => Self::UtcTime,
            Some(LogicalType::Geometry(geometry)) => Self::Geometry { crs: geometry.crs.clone() },
            Some(LogicalType::Geography(geography)) => Self::Geography {
                crs: geography.crs.clone(),
                edges: geography.algorithm.map(|algorithm| algorithm.to_string()),
            },
            _ => return None,
        })
    }
}

/// The metadata of a whole file, as its reader takes it apart.
pub(crate) struct FileMetadata {
    geo: Value,
    pandas: Value,
    /// The entries that do not depend on the file's columns.
    pub rest: HashMap<String, String>,
}

impl FileMetadata {
    pub(crate) fn new(mut entries: HashMap<String, String>) -> Self {
        let mut parsed =
            |key| entries.remove(key).and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        let (mut geo, pandas): (Value, Value) = (parsed("geo"), parsed("pandas"));
        // The extent and the kinds of the geometry would not hold once rows are removed or added. Both are optional.
        let columns = geo.get_mut("columns").and_then(Value::as_object_mut);
        for column in columns.into_iter().flat_map(|columns| columns.values_mut()).filter_map(Value::as_object_mut) {
            column.remove("bbox");
            column.insert("geometry_types".into(), json!([]));
        }
        entries.retain(|key, _| !KEYS_OF_ONE_FILE.iter().any(|start| key.starts_with(start)));
        Self { geo, pandas, rest: entries }
    }

    fn pandas_entry(&self, field: &Field) -> Option<&Value> {
        self.pandas["columns"].as_array()?.iter().find(|entry| entry["field_name"] == *field.name())
    }

    /// Whether the order of the column's dictionary means something.
    pub(crate) fn has_categories(&self, field: &Field) -> bool {
        matches!(field.data_type(), DataType::Dictionary(_, values) if values.is_string())
            && (field.dict_is_ordered() == Some(true) || self.pandas_entry(field).is_some())
    }

    pub(crate) fn of_column(&self, field: &Field, categories: Option<Vec<String>>) -> ColumnMetadata {
        let index = self.pandas["index_columns"].as_array();
        let index_level = index.and_then(|names| names.iter().position(|name| name == field.name()));
        // Nullable types such as `Int64` and those of `pyarrow` are what pandas cannot tell from the Arrow type.
        let is_extension = |name: &str| name.starts_with(char::is_uppercase) || name.ends_with("[pyarrow]");
        let pandas = self.pandas_entry(field).filter(|entry| match entry["pandas_type"] == "categorical" {
            true => categories.is_some() || index_level.is_some(),
            false => {
                let name = entry["numpy_type"].as_str().unwrap_or_default();
                index_level.is_some() || is_extension(name) || matches!(name, "boolean" | "string")
            }
        });
        let is_ordered = field.dict_is_ordered() == Some(true);
        ColumnMetadata {
            categories: categories.map(|values| Categories { values, is_ordered }),
            geo: self.geo["columns"].get(field.name()).map(|entry| (entry.clone(), self.geo["version"].clone())),
            pandas: pandas.filter(|entry| entry.is_object()).cloned(),
            index_level,
            ..ColumnMetadata::default()
        }
    }
}

impl ColumnMetadata {
    pub(crate) fn of(field: &Field) -> Self {
        let attached = field.metadata().get(COLUMN_METADATA_KEY).and_then(|text| serde_json::from_str(text).ok());
        attached.filter(|own: &Self| own.data_type == field.data_type().to_string()).unwrap_or_default()
    }

    pub(crate) fn attached_to(mut self, field: &FieldRef) -> FieldRef {
        if self == Self::default() {
            return FieldRef::clone(field);
        }
        self.data_type = field.data_type().to_string();
        let mut field = field.as_ref().clone();
        field.metadata_mut().insert(COLUMN_METADATA_KEY, json!(self).to_string());
        field.into()
    }
}

/// Whether the same value would mean different things in the two columns, as in two coordinate systems or in periods
/// of a month and of a day.
pub(crate) fn differ_in_meaning(a: &Field, b: &Field) -> bool {
    let geometry = |field: &Field| {
        let ColumnMetadata { mut annotations, geo, .. } = ColumnMetadata::of(field);
        annotations.retain(|own| matches!(own, Some(Annotation::Geometry { .. } | Annotation::Geography { .. })));
        let system = geo.map(|(entry, _)| ["encoding", "crs", "edges"].map(|key| entry.get(key).cloned()));
        (system.is_some() || !annotations.is_empty()).then_some((system, annotations))
    };
    let extension = |field: &'_ Field| {
        Some((field.extension_type_name()?.to_owned(), field.extension_type_metadata().map(str::to_owned)))
    };
    a.metadata() != b.metadata()
        && (geometry(a).zip(geometry(b)).is_some_and(|(a, b)| a != b)
            || extension(a).zip(extension(b)).is_some_and(|(a, b)| a != b))
}

/// Returns the schema to write, with the GeoParquet and pandas metadata rebuilt and this crate's own removed.
pub(crate) fn restored(schema: &Schema) -> Schema {
    let columns: Vec<ColumnMetadata> = schema.fields().iter().map(|field| ColumnMetadata::of(field)).collect();
    let mut metadata = FileMetadata::new(schema.metadata().into()).rest;
    metadata.extend(geo_entry(schema, &columns).map(|entry| ("geo".into(), entry.to_string())));
    metadata.extend(pandas_entry(schema, &columns).map(|entry| ("pandas".into(), entry.to_string())));
    let fields = schema.fields().iter().zip(&columns).map(|(field, column)| {
        let is_ordered = column.categories.as_ref().is_some_and(|categories| categories.is_ordered);
        let mut field = field.as_ref().clone().with_dict_is_ordered(is_ordered);
        field.metadata_mut().remove(COLUMN_METADATA_KEY);
        field
    });
    Schema::new_with_metadata(fields.collect::<Vec<_>>(), metadata)
}

fn geo_entry(schema: &Schema, columns: &[ColumnMetadata]) -> Option<Value> {
    let (mut entries, mut version) = (serde_json::Map::new(), None);
    for (field, column) in schema.fields().iter().zip(columns) {
        let Some((mut entry, own_version)) = column.geo.clone() else { continue };
        let covering = entry["covering"]["bbox"]["xmin"][0].as_str();
        if covering.is_some_and(|name| schema.index_of(name).is_err()) {
            entry.as_object_mut()?.remove("covering");
        }
        entries.insert(field.name().clone(), entry);
        version.get_or_insert(own_version);
    }
    Some(json!({"version": version?, "primary_column": entries.keys().next()?, "columns": entries}))
}

fn pandas_entry(schema: &Schema, columns: &[ColumnMetadata]) -> Option<Value> {
    columns.iter().find(|column| column.pandas.is_some())?;
    let (mut entries, mut index) = (Vec::new(), std::collections::BTreeMap::new());
    for (field, column) in schema.fields().iter().zip(columns) {
        let mut entry = column.pandas.clone().unwrap_or_else(|| plain_pandas_entry(field));
        // An index without a name keeps having none, unless the query gave it one.
        if entry["field_name"] != *field.name() {
            (entry["name"], entry["field_name"]) = (json!(field.name()), json!(field.name()));
        }
        if let Some(level) = column.index_level {
            index.entry(level).or_insert(field.name());
        }
        entries.push(entry);
    }
    Some(json!({"index_columns": index.values().collect::<Vec<_>>(), "column_indexes": [], "columns": entries}))
}

/// fastparquet needs an entry for every column, and takes a timestamp's unit and zone from it.
fn plain_pandas_entry(field: &Field) -> Value {
    let (pandas_type, numpy_type, metadata) = match field.data_type() {
        DataType::Timestamp(unit, zone) => {
            let unit = match unit {
                TimeUnit::Second | TimeUnit::Millisecond => "ms",
                TimeUnit::Microsecond => "us",
                TimeUnit::Nanosecond => "ns",
            };
            let pandas_type = if zone.is_some() { "datetimetz" } else { "datetime" };
            (pandas_type, format!("datetime64[{unit}]"), zone.as_deref().map(|zone| json!({"timezone": zone})))
        }
        _ => ("object", "object".into(), None),
    };
    json!({"pandas_type": pandas_type, "numpy_type": numpy_type, "metadata": metadata})
}
