//! Encodes one column of one row group, for the most common types.
//!
//! The `parquet` crate encodes value by value and this module a page at a time, which makes a whole `COPY` about 1.4
//! times as fast. The page headers and the file's footer are still written by that crate.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, StringArray};
use arrow::compute::{filter, max, max_string, min, min_string};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use bytes::Bytes;
use datafusion::common::Result;
use parquet::basic::{Compression, Encoding, Type};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder};
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::dictionary::{Dictionary, bits_of};
use super::packing;
use crate::common::types::{cast, joined};

const LONGEST_STATISTIC: usize = 64;

/// The encoder of one column chunk.
pub(crate) struct Chunk {
    column: ColumnDescPtr,
    data_type: DataType,
    codec: Compression,
    pub dictionary: Option<Dictionary>,
    /// The compressed pages, each with its number of rows.
    pages: Vec<(CompressedPage, usize)>,
    pub bytes: usize,
    nulls: usize,
    /// Whether the dictionary may have entries that no row has.
    has_unused_entries: bool,
    /// The least and the greatest value of each page, where the dictionary does not show them.
    extremes: Vec<ArrayRef>,
}

impl Chunk {
    /// Returns `None` for a column that is left to the `parquet` crate.
    pub(crate) fn new(
        column: ColumnDescPtr,
        data_type: &DataType,
        codec: Compression,
        has_dictionary: bool,
    ) -> Option<Self> {
        let has_type = match data_type {
            DataType::Int32 | DataType::Int64 | DataType::Float32 | DataType::Float64 => true,
            DataType::Date32 | DataType::Timestamp(..) => true,
            DataType::Utf8 => has_dictionary,
            _ => false,
        };
        let has_codec = matches!(
            codec,
            Compression::ZSTD(_) | Compression::SNAPPY | Compression::GZIP(_) | Compression::UNCOMPRESSED
        );
        (has_type && has_codec && cfg!(target_endian = "little")).then(|| Self {
            column,
            data_type: data_type.clone(),
            codec,
            dictionary: has_dictionary.then(Dictionary::new),
            pages: Vec::new(),
            bytes: 0,
            nulls: 0,
            has_unused_entries: false,
            extremes: Vec::new(),
        })
    }

    /// Creates a text chunk whose dictionary begins with `categories`, since readers take their order from there.
    pub(crate) fn of_categories(column: ColumnDescPtr, codec: Compression, categories: &[String]) -> Option<Self> {
        let mut chunk = Self::new(column, &DataType::Utf8, codec, true)?;
        chunk.dictionary.as_mut()?.numbers(&StringArray::from_iter_values(categories));
        chunk.has_unused_entries = true;
        Some(chunk)
    }

    fn encoding(&self) -> Encoding {
        if self.dictionary.is_some() { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN }
    }

    /// Encodes the array as one page.
    pub(crate) fn write(&mut self, array: &ArrayRef) -> Result<()> {
        let (mut page, nulls) = (Vec::new(), array.nulls().filter(|nulls| nulls.null_count() > 0));
        if self.column.max_def_level() > 0 {
            packing::levels(nulls, array.len(), &mut page);
        }
        let values =
            nulls.map_or(Ok(array.clone()), |nulls| filter(array, &BooleanArray::new(nulls.inner().clone(), None)))?;
        self.nulls += array.len() - values.len();
        match (&mut self.dictionary, self.data_type.primitive_width()) {
            (Some(dictionary), _) => packing::places(&dictionary.numbers(&values), dictionary.len(), &mut page),
            (None, Some(4)) => page.extend_from_slice(bits_of::<i32>(&values).inner()),
            (None, _) => page.extend_from_slice(bits_of::<i64>(&values).inner()),
        }
        if self.dictionary.is_none() || self.has_unused_entries {
            self.extremes.push(extremes(&values)?);
        }
        let compressed = Page::DataPage {
            buf: self.compressed(&page)?,
            num_values: array.len() as u32,
            encoding: self.encoding(),
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.bytes += compressed.buffer().len();
        self.pages.push((CompressedPage::new(compressed, page.len()), array.len()));
        Ok(())
    }

    fn compressed(&self, page: &[u8]) -> Result<Bytes> {
        thread_local!(static ZSTD: std::cell::RefCell<zstd::bulk::Compressor<'static>> = Default::default());
        let mut bytes = match self.codec {
            Compression::ZSTD(level) => ZSTD.with_borrow_mut(|zstd| {
                zstd.set_compression_level(level.compression_level()).and_then(|()| zstd.compress(page))
            })?,
            Compression::SNAPPY => snap::raw::Encoder::new().compress_vec(page).map_err(std::io::Error::from)?,
            Compression::GZIP(level) => {
                let mut gzip =
                    flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(level.compression_level()));
                gzip.write_all(page).and_then(|()| gzip.finish())?
            }
            _ => page.to_vec(),
        };
        bytes.shrink_to_fit();
        Ok(bytes.into())
    }

    /// Returns the chunk's bytes and its metadata for the footer.
    pub(crate) fn close(self) -> Result<(Bytes, ColumnCloseResult)> {
        let mut out = TrackedWrite::new(Vec::with_capacity(
            self.bytes + 64 * self.pages.len() + self.dictionary.as_ref().map_or(0, |dictionary| dictionary.page.len()),
        ));
        let mut about = ColumnChunkMetaData::builder(self.column.clone()).set_statistics(self.statistics()?);
        let (mut writer, mut offsets) = (SerializedPageWriter::new(&mut out), OffsetIndexBuilder::new());
        let (mut encodings, mut unpacked, mut rows) = (vec![Encoding::RLE, self.encoding()], 0, 0);
        if let Some(dictionary) = &self.dictionary {
            let (buf, num_values) = (self.compressed(&dictionary.page)?, dictionary.len() as u32);
            let page = Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
            let written = writer.write_page(CompressedPage::new(page, dictionary.page.len()))?;
            about = about.set_dictionary_page_offset(Some(0)).set_data_page_offset(written.bytes_written as i64);
            unpacked += written.uncompressed_size;
            encodings.push(Encoding::PLAIN);
        }
        for (page, own_rows) in self.pages {
            let written = writer.write_page(page)?;
            offsets.append_row_count(own_rows as i64);
            offsets.append_offset_and_size(written.offset as i64, written.compressed_size as i32);
            (unpacked, rows) = (unpacked + written.uncompressed_size, rows + own_rows);
        }
        let bytes = Bytes::from(out.into_inner()?);
        let about = about.set_compression(self.codec).set_encodings(encodings).set_num_values(rows as i64);
        let closed = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: rows as u64,
            metadata: about
                .set_total_compressed_size(bytes.len() as i64)
                .set_total_uncompressed_size(unpacked as i64)
                .build()?,
            bloom_filter: None,
            column_index: None,
            offset_index: Some(offsets.build()),
        };
        Ok((bytes, closed))
    }

    fn statistics(&self) -> Result<Statistics> {
        let ends = extremes(&match &self.dictionary {
            Some(dictionary) if !self.has_unused_entries => dictionary.entries(&self.data_type)?,
            _ => joined(&self.extremes)?,
        })?;
        let nulls = Some(self.nulls as u64);
        let wholes = || [0, 1].map(|end| ends.as_primitive::<Int64Type>().iter().nth(end).flatten());
        // The bounds are omitted if one is NaN, so no reader skips a NaN that its filter would keep. A zero may have
        // either sign.
        let floats = || match ends.as_primitive::<Float64Type>().iter().flatten().collect::<Vec<_>>()[..] {
            [least, most] if least <= most => [Some(if least == 0.0 { -0.0 } else { least }), Some(most + 0.0)],
            _ => [None; 2],
        };
        fn of<T>(
            new: impl Fn(Option<T>, Option<T>, Option<u64>, Option<u64>, bool) -> Statistics,
            [least, most]: [Option<T>; 2],
            nulls: Option<u64>,
        ) -> Statistics {
            new(least, most, None, nulls, false)
        }
        Ok(match self.column.physical_type() {
            Type::INT32 => of(Statistics::int32, wholes().map(|end| end.map(|end| end as i32)), nulls),
            Type::INT64 => of(Statistics::int64, wholes(), nulls),
            Type::FLOAT => of(Statistics::float, floats().map(|end| end.map(|end| end as f32)), nulls),
            Type::DOUBLE => of(Statistics::double, floats(), nulls),
            _ => {
                let texts = ends.as_string::<i32>();
                let are_short = texts.iter().all(|text| text.is_some_and(|text| text.len() <= LONGEST_STATISTIC));
                of(Statistics::byte_array, [0, 1].map(|end| are_short.then(|| texts.value(end).into())), nulls)
            }
        })
    }
}

/// Returns the minimum and the maximum, as text, doubles or 64-bit integers. Either may be NaN or NULL.
fn extremes(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(if let Some(texts) = values.as_string_opt::<i32>() {
        Arc::new(StringArray::from(vec![min_string(texts), max_string(texts)]))
    } else if values.data_type().is_floating() {
        let doubles = cast(values, &DataType::Float64)?;
        Arc::new(Float64Array::from([min, max].map(|end| end(doubles.as_primitive::<Float64Type>())).to_vec()))
    } else {
        let wholes = cast(values, &DataType::Int64)?;
        Arc::new(Int64Array::from([min, max].map(|end| end(wholes.as_primitive::<Int64Type>())).to_vec()))
    })
}
