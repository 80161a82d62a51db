//! Has the `parquet` crate decode the values of a single page, whatever their type and encoding.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Fields};
use bytes::Bytes;
use datafusion::common::Result;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema};
use parquet::basic::{Encoding, Repetition};
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor, Type};

/// Decodes values as those of a file whose only column is required, and so has no levels.
pub(super) struct Decoder {
    levels: FieldLevels,
    metadata: ParquetMetaData,
}

impl Decoder {
    /// Returns `None` unless the stored column reads as `data_type`.
    pub(super) fn new(stored: &ColumnDescriptor, data_type: &DataType) -> Option<Self> {
        let leaf = Type::primitive_type_builder(stored.name(), stored.physical_type())
            .with_repetition(Repetition::REQUIRED)
            .with_converted_type(stored.converted_type())
            .with_logical_type(stored.logical_type_ref().cloned())
            .with_length(stored.type_length())
            .with_precision(stored.type_precision())
            .with_scale(stored.type_scale());
        let root = Type::group_type_builder("schema").with_fields(vec![Arc::new(leaf.build().ok()?)]).build().ok()?;
        let schema = Arc::new(SchemaDescriptor::new(Arc::new(root)));
        // A hint may choose between types that store the same numbers, but must not give them another meaning.
        let is_alike = match (parquet_to_arrow_schema(&schema, None).ok()?.field(0).data_type(), data_type) {
            // A scan moves times without a zone into the table's.
            (DataType::Timestamp(own, own_zone), DataType::Timestamp(unit, zone)) => {
                own == unit && (own_zone.is_some() || zone.is_none())
            }
            (own, _) => own == data_type || (own.is_string() && data_type.is_string()),
        };
        let hint = is_alike.then(|| Fields::from(vec![Field::new(stored.name(), data_type.clone(), false)]))?;
        let levels = parquet_to_arrow_field_levels(&schema, ProjectionMask::all(), Some(&hint)).ok()?;
        Some(Self {
            levels,
            metadata: ParquetMetaData::new(FileMetaData::new(1, 0, None, None, schema, None), Vec::new()),
        })
    }

    /// Decodes `count` values, in arrays of at most `batch_size`.
    pub(super) fn decode(
        &self,
        values: Bytes,
        encoding: Encoding,
        count: u32,
        batch_size: usize,
    ) -> Result<impl Iterator<Item = Result<ArrayRef>>> {
        let (def_level_encoding, rep_level_encoding) = (Encoding::RLE, Encoding::RLE);
        let page = Page::DataPage {
            buf: values,
            num_values: count,
            encoding,
            def_level_encoding,
            rep_level_encoding,
            statistics: None,
        };
        let file = FileOfOnePage { page, rows: count as usize, metadata: &self.metadata };
        let reader = ParquetRecordBatchReader::try_new_with_row_groups(
            &self.levels,
            &file,
            batch_size.clamp(1, file.rows.max(1)),
            None,
        )?;
        Ok(reader.map(|batch| Ok(Arc::clone(batch?.column(0)))))
    }
}

struct FileOfOnePage<'a> {
    page: Page,
    rows: usize,
    metadata: &'a ParquetMetaData,
}

impl RowGroups for FileOfOnePage<'_> {
    fn num_rows(&self) -> usize {
        self.rows
    }

    fn column_chunks(&self, _: usize) -> ParquetResult<Box<dyn PageIterator>> {
        Ok(Box::new(OneChunk(Some(self.page.clone()))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::empty())
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

struct OneChunk(Option<Page>);

impl Iterator for OneChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(Ok(Box::new(OnePage(Some(self.0.take()?)))))
    }
}

impl PageIterator for OneChunk {}

struct OnePage(Option<Page>);

impl Iterator for OnePage {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageReader for OnePage {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        Ok(self.0.take())
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        let about =
            |page: &Page| PageMetadata { num_rows: None, num_levels: Some(page.num_values() as usize), is_dict: false };
        Ok(self.0.as_ref().map(about))
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.0 = None;
        Ok(())
    }
}
