//! The leaves of nested Arrow and Parquet types. Both list them in the same order, and a dictionary is one leaf.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, make_array};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use parquet::basic::{ConvertedType, LogicalType, Type as PhysicalType};
use parquet::schema::types::{Type, TypePtr};

fn children(data_type: &DataType) -> &[FieldRef] {
    match data_type {
        DataType::Struct(fields) => fields,
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => std::slice::from_ref(item),
        _ => &[],
    }
}

/// Returns the type with each of its direct child fields replaced.
pub(crate) fn map_children(data_type: &DataType, mut map: impl FnMut(&FieldRef) -> FieldRef) -> DataType {
    match data_type {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(map).collect()),
        DataType::List(item) => DataType::List(map(item)),
        DataType::LargeList(item) => DataType::LargeList(map(item)),
        DataType::ListView(item) => DataType::ListView(map(item)),
        DataType::LargeListView(item) => DataType::LargeListView(map(item)),
        DataType::FixedSizeList(item, length) => DataType::FixedSizeList(map(item), *length),
        DataType::Map(entries, is_sorted) => DataType::Map(map(entries), *is_sorted),
        leaf => leaf.clone(),
    }
}

/// Returns the field with the type of each leaf replaced.
pub(crate) fn map_leaf_types(field: &FieldRef, map: &mut dyn FnMut(&DataType) -> DataType) -> FieldRef {
    let data_type = match field.data_type() {
        leaf if children(leaf).is_empty() => map(leaf),
        nested => map_children(nested, |child| map_leaf_types(child, map)),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// Converts the array to the type `wanted`, which has the same nesting. `convert` gets each leaf whose type must
/// change.
pub(crate) fn convert_leaves(
    array: &ArrayRef,
    wanted: &DataType,
    convert: &dyn Fn(&ArrayRef, &DataType) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    if array.data_type() == wanted {
        return Ok(Arc::clone(array));
    }
    if children(wanted).is_empty() {
        return convert(array, wanted);
    }
    let data = array.to_data();
    let converted = data.child_data().iter().zip(children(wanted)).map(|(child, field)| {
        convert_leaves(&make_array(child.clone()), field.data_type(), convert).map(|child| child.to_data())
    });
    let converted = converted.collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().data_type(wanted.clone()).child_data(converted).build()?))
}

pub(crate) fn leaf_arrays(array: &ArrayRef) -> Vec<ArrayRef> {
    match children(array.data_type()) {
        [] => vec![Arc::clone(array)],
        _ => array.to_data().child_data().iter().flat_map(|child| leaf_arrays(&make_array(child.clone()))).collect(),
    }
}

/// How Parquet stores a leaf.
pub(crate) struct ParquetLeaf {
    pub physical: PhysicalType,
    /// The length in bytes, if the physical type is `FIXED_LEN_BYTE_ARRAY`.
    pub length: i32,
    pub logical: Option<LogicalType>,
    pub converted: ConvertedType,
}

impl ParquetLeaf {
    /// Intervals and 96-bit timestamps both have this size.
    pub(crate) const TWELVE_BYTES: Self = Self {
        physical: PhysicalType::FIXED_LEN_BYTE_ARRAY,
        length: 12,
        logical: None,
        converted: ConvertedType::NONE,
    };
}

/// Replaces each leaf of a Parquet type for which `map` returns a new one. Names, repetitions and ids are preserved.
pub(crate) fn map_parquet_leaves(node: &TypePtr, map: &mut dyn FnMut(&Type) -> Option<ParquetLeaf>) -> Result<TypePtr> {
    let info = node.get_basic_info();
    if node.is_group() {
        let fields = node.get_fields().iter().map(|field| map_parquet_leaves(field, map)).collect::<Result<_>>()?;
        return Ok(Arc::new(Type::GroupType { basic_info: info.clone(), fields }));
    }
    let Some(leaf) = map(node) else { return Ok(Arc::clone(node)) };
    let builder = Type::primitive_type_builder(info.name(), leaf.physical)
        .with_repetition(info.repetition())
        .with_id(info.has_id().then(|| info.id()))
        .with_length(leaf.length)
        .with_logical_type(leaf.logical)
        .with_converted_type(leaf.converted);
    Ok(Arc::new(builder.build()?))
}
