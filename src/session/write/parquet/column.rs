//! One of a table's columns in the open row group, encoded by us or by the library.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::{Result, exec_err};
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::chunk::Chunk;
use super::encodings::without_dictionary;
use crate::model::column::cast;

pub struct Column {
    field: FieldRef,
    encoder: Encoder,
}

enum Encoder {
    Own(Box<Chunk>),
    /// One for each leaf.
    Library(Vec<ArrowColumnWriter>),
}

impl Column {
    /// `has_dictionary` is `None` where the user's properties decide.
    pub fn new(
        field: &FieldRef,
        stored_as: &TypePtr,
        properties: &WriterProperties,
        has_dictionary: Option<bool>,
    ) -> Result<Self> {
        let alone = Arc::new(Type::group_type_builder("schema").with_fields(vec![Arc::clone(stored_as)]).build()?);
        let leaves = SchemaDescriptor::new(Arc::clone(&alone));
        if let (Some(has_dictionary), [leaf]) = (has_dictionary, leaves.columns())
            && let Compression::ZSTD(level) = properties.compression(leaf.path())
            && let Some(chunk) = Chunk::new(Arc::clone(leaf), field.data_type(), level, has_dictionary)
        {
            return Ok(Self { field: Arc::clone(field), encoder: Encoder::Own(Box::new(chunk)) });
        }
        let mut properties = properties.clone().into_builder();
        if has_dictionary == Some(false) {
            properties = properties.set_dictionary_enabled(false).set_encoding(without_dictionary(field.data_type()));
        }
        // Only a file can hand properties to its columns.
        let blank = SerializedFileWriter::new(io::sink(), alone, Arc::new(properties.build()))?;
        let factory = ArrowRowGroupWriterFactory::new(&blank, Arc::new(Schema::new([Arc::clone(field)])));
        Ok(Self { field: Arc::clone(field), encoder: Encoder::Library(factory.create_column_writers(0)?) })
    }

    pub fn write(&mut self, array: &ArrayRef) -> Result<()> {
        let stored = cast(array, self.field.data_type())?;
        if *array.data_type() == DataType::Date64 && *cast(&stored, &DataType::Date64)? != **array {
            return exec_err!("a date in {} has a time of day. Cast the column to TIMESTAMP", self.field.name());
        }
        match &mut self.encoder {
            Encoder::Own(chunk) => chunk.write(&stored),
            Encoder::Library(writers) => Ok(writers
                .iter_mut()
                .zip(compute_leaves(&self.field, &stored)?)
                .try_for_each(|(writer, leaf)| writer.write(&leaf))?),
        }
    }

    pub fn bytes(&self) -> usize {
        match &self.encoder {
            Encoder::Own(chunk) => {
                chunk.bytes + chunk.dictionary.as_ref().map_or(0, |dictionary| dictionary.page.len())
            }
            Encoder::Library(writers) => writers.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum(),
        }
    }

    pub fn has_full_dictionary(&self) -> bool {
        let Encoder::Own(chunk) = &self.encoder else { return false };
        chunk.dictionary.as_ref().is_some_and(|dictionary| dictionary.is_full())
    }

    /// Either all chunks of a file are `indexed`, or none.
    pub fn append_to<W: Write + Send>(self, group: &mut SerializedRowGroupWriter<W>, indexed: bool) -> Result<()> {
        let settle = |closed: &mut ColumnCloseResult| {
            if !indexed {
                (closed.column_index, closed.offset_index) = (None, None);
            }
        };
        match self.encoder {
            Encoder::Own(chunk) => {
                let (bytes, mut closed) = chunk.close()?;
                settle(&mut closed);
                Ok(group.append_column(&bytes, closed)?)
            }
            Encoder::Library(writers) => writers.into_iter().try_for_each(|writer| {
                let mut chunk = writer.close()?;
                settle(chunk.close_mut());
                Ok(chunk.append_to_row_group(group)?)
            }),
        }
    }
}
