//! One column of the open row group, encoded by this crate or by the `parquet` crate.

use std::io;
use std::io::Write;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Schema};
use bytes::Bytes;
use datafusion::common::{Result, exec_err};
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, Type as PhysicalType};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type};

use super::chunk::Chunk;
use super::schema::StoredColumn;
use crate::common::types::cast;
use crate::io::nested::{ParquetLeaf, map_parquet_leaves};

/// The encoder of one column in the open row group.
pub(crate) struct Column {
    stored: StoredColumn,
    leaves: Vec<ColumnDescPtr>,
    encoder: Encoder,
}

enum Encoder {
    Own(Box<Chunk>),
    /// The `parquet` crate's writers, one for each leaf.
    Library(Vec<ArrowColumnWriter>),
}

impl Column {
    /// Creates the encoder. `has_dictionary` is `None` if the user's properties decide.
    pub(crate) fn new(
        stored: &StoredColumn,
        properties: &WriterProperties,
        has_dictionary: Option<bool>,
    ) -> Result<Self> {
        let alone =
            Arc::new(Type::group_type_builder("schema").with_fields(vec![Arc::clone(&stored.parquet)]).build()?);
        let leaves = SchemaDescriptor::new(Arc::clone(&alone)).columns().to_vec();
        let encoder = match (own_chunk(stored, &leaves, properties, has_dictionary), &stored.categories) {
            (Some(chunk), _) => Encoder::Own(Box::new(chunk)),
            // The library's dictionary has the values in the order of their first rows.
            (None, Some(categories)) if categories.is_ordered => {
                return exec_err!(
                    "the order of the categories in {} can only be kept without options for pages, and with zstd, \
                     snappy, gzip or no compression. Leave out the option, or cast the column to VARCHAR",
                    stored.field.name()
                );
            }
            (None, _) => {
                let mut properties = properties.clone().into_builder();
                if has_dictionary == Some(false) {
                    properties = properties.set_dictionary_enabled(false);
                }
                // The library cannot encode 96-bit timestamps, whose pages are those of any other 12 bytes.
                let as_bytes = &mut |leaf: &Type| {
                    (leaf.get_physical_type() == PhysicalType::INT96).then_some(ParquetLeaf::TWELVE_BYTES)
                };
                // Only a file can hand properties to its columns.
                let encoded = map_parquet_leaves(&alone, as_bytes)?;
                let blank = SerializedFileWriter::new(io::sink(), encoded, Arc::new(properties.build()))?;
                let schema = Arc::new(Schema::new([Arc::clone(&stored.field)]));
                Encoder::Library(ArrowRowGroupWriterFactory::try_new(&blank, schema)?.create_column_writers(0)?)
            }
        };
        Ok(Self { stored: stored.clone(), leaves, encoder })
    }

    pub(crate) fn write(&mut self, array: &ArrayRef) -> Result<()> {
        let array = self.stored.convert(array)?;
        match &mut self.encoder {
            Encoder::Own(chunk) if self.stored.categories.is_some() => chunk.write(&cast(&array, &DataType::Utf8)?),
            Encoder::Own(chunk) => chunk.write(&array),
            Encoder::Library(writers) => Ok(writers
                .iter_mut()
                .zip(compute_leaves(&self.stored.field, &array)?)
                .try_for_each(|(writer, leaf)| writer.write(&leaf))?),
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        match &self.encoder {
            Encoder::Own(chunk) => {
                chunk.bytes + chunk.dictionary.as_ref().map_or(0, |dictionary| dictionary.page.len())
            }
            Encoder::Library(writers) => writers.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum(),
        }
    }

    pub(crate) fn has_full_dictionary(&self) -> bool {
        let Encoder::Own(chunk) = &self.encoder else { return false };
        self.stored.categories.is_none() && chunk.dictionary.as_ref().is_some_and(|dictionary| dictionary.is_full())
    }

    /// Ends the column's chunks, which frees its encoders.
    pub(crate) fn close(self) -> Result<ClosedColumn> {
        Ok(match self.encoder {
            Encoder::Own(chunk) => ClosedColumn::Own(Box::new(chunk.close()?)),
            Encoder::Library(writers) => {
                let close = |(writer, leaf): (ArrowColumnWriter, ColumnDescPtr)| {
                    let mut chunk = writer.close()?;
                    if leaf.physical_type() == PhysicalType::INT96 {
                        relabel(chunk.close_mut(), leaf)?;
                    }
                    Ok(chunk)
                };
                ClosedColumn::Library(writers.into_iter().zip(self.leaves).map(close).collect::<Result<_>>()?)
            }
        })
    }
}

/// The encoded chunks of one column of a row group.
pub(crate) enum ClosedColumn {
    Own(Box<(Bytes, ColumnCloseResult)>),
    Library(Vec<ArrowColumnChunk>),
}

impl ClosedColumn {
    /// Appends the chunks to the row group. `indexed` must be the same for all chunks of a file.
    pub(crate) fn append_to<W: Write + Send>(
        self,
        group: &mut SerializedRowGroupWriter<W>,
        indexed: bool,
    ) -> Result<()> {
        let settle = |closed: &mut ColumnCloseResult| {
            if !indexed {
                (closed.column_index, closed.offset_index) = (None, None);
            }
        };
        match self {
            Self::Own(chunk) => {
                let (bytes, mut closed) = *chunk;
                settle(&mut closed);
                Ok(group.append_column(&bytes, closed)?)
            }
            Self::Library(chunks) => chunks.into_iter().try_for_each(|mut chunk| {
                settle(chunk.close_mut());
                Ok(chunk.append_to_row_group(group)?)
            }),
        }
    }
}

/// Returns this crate's encoder for the column, or `None` if it is left to the `parquet` crate.
fn own_chunk(
    stored: &StoredColumn,
    leaves: &[ColumnDescPtr],
    properties: &WriterProperties,
    has_dictionary: Option<bool>,
) -> Option<Chunk> {
    let ([leaf], Some(has_dictionary)) = (leaves, has_dictionary) else { return None };
    let codec = properties.compression(leaf.path());
    match &stored.categories {
        Some(categories) => Chunk::of_categories(Arc::clone(leaf), codec, &categories.values),
        None if matches!(codec, Compression::ZSTD(_)) => {
            Chunk::new(Arc::clone(leaf), stored.field.data_type(), codec, has_dictionary)
        }
        None => None,
    }
}

/// Relabels a chunk's pages as the type of `leaf`. Its statistics and indexes described raw bytes, so they are dropped.
fn relabel(closed: &mut ColumnCloseResult, leaf: ColumnDescPtr) -> Result<()> {
    let old = &closed.metadata;
    closed.metadata = ColumnChunkMetaData::builder(leaf)
        .set_encodings_mask(*old.encodings_mask())
        .set_compression(old.compression())
        .set_num_values(old.num_values())
        .set_total_compressed_size(old.compressed_size())
        .set_total_uncompressed_size(old.uncompressed_size())
        .set_dictionary_page_offset(old.dictionary_page_offset())
        .set_data_page_offset(old.data_page_offset())
        .build()?;
    closed.column_index = None;
    Ok(())
}
