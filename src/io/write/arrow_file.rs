//! Rows as an Arrow IPC file, which allows one dictionary for a column where each batch brings its own.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, DictionaryArray, Int32Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use arrow::ipc::writer::FileWriter;
use datafusion::common::{Result, exec_datafusion_err};

use crate::common::types::{cast, plain_type};
use crate::io::metadata::{ColumnMetadata, restored};
use crate::io::nested::{convert_leaves, map_leaf_types};

/// The writer of one Arrow IPC file.
pub(crate) struct ArrowWriter<W: Write> {
    pub file: FileWriter<W>,
    /// The dictionary of each column whose categories are known. Other dictionaries are written as their values.
    dictionaries: Vec<Option<ArrayRef>>,
}

impl<W: Write> ArrowWriter<W> {
    pub(crate) fn new(out: W, schema: &Schema) -> Result<Self> {
        let dictionary = |field: &FieldRef| {
            let values = StringArray::from(ColumnMetadata::of(field).categories?.values);
            arrow::compute::cast(&values, plain_type(field.data_type())).ok()
        };
        let dictionaries: Vec<Option<ArrayRef>> = schema.fields().iter().map(dictionary).collect();
        let restored = restored(schema);
        let fields = restored.fields().iter().zip(&dictionaries).map(|(field, dictionary)| match dictionary {
            Some(_) => Arc::clone(field),
            None => map_leaf_types(field, &mut |leaf| plain_type(leaf).clone()),
        });
        let schema = Schema::new_with_metadata(fields.collect::<Vec<_>>(), restored.metadata().clone());
        Ok(Self { file: FileWriter::try_new(out, &schema)?, dictionaries })
    }

    pub(crate) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let schema = Arc::clone(self.file.schema());
        let columns = batch.columns().iter().zip(schema.fields()).zip(&self.dictionaries);
        let columns = columns.map(|((array, field), dictionary)| match dictionary {
            Some(dictionary) => encoded(array, field, dictionary),
            None => convert_leaves(array, field.data_type(), &cast),
        });
        Ok(self.file.write(&RecordBatch::try_new(Arc::clone(&schema), columns.collect::<Result<_>>()?)?)?)
    }
}

fn encoded(array: &ArrayRef, field: &Field, dictionary: &ArrayRef) -> Result<ArrayRef> {
    let (texts, categories) = (cast(array, &DataType::Utf8)?, cast(dictionary, &DataType::Utf8)?);
    let keys: std::collections::HashMap<&str, i32> = categories.as_string::<i32>().iter().flatten().zip(0..).collect();
    let key = |text: &str| {
        keys.get(text).copied().ok_or_else(|| {
            exec_datafusion_err!("'{text}' is not among the first categories of {}. Cast it to VARCHAR", field.name())
        })
    };
    let keys = texts.as_string::<i32>().iter().map(|text| text.map(key).transpose()).collect::<Result<Int32Array>>()?;
    cast(&(Arc::new(DictionaryArray::try_new(keys, Arc::clone(dictionary))?) as ArrayRef), field.data_type())
}
