//! Converts DataFusion's Parquet options to writer properties, refusing what the writer would ignore or panic on.

use datafusion::common::config::{ParquetOptions, TableParquetOptions};
use datafusion::common::{Result, plan_err};
use parquet::basic::{Encoding, Type};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};

use super::schema::StoredSchema;
use crate::methods::options::listed;

/// Whether the options leave it to the writer how pages are made.
pub(crate) fn leaves_pages_open(options: &TableParquetOptions) -> bool {
    let of_pages = |options: &ParquetOptions| {
        (
            (options.encoding, options.dictionary_enabled, options.dictionary_page_size_limit),
            (options.statistics_enabled, options.statistics_truncate_length),
            (options.data_pagesize_limit, options.data_page_row_count_limit, options.write_batch_size),
            (options.writer_version, options.column_index_truncate_length, options.bloom_filter_on_write),
            (options.bloom_filter_fpp, options.bloom_filter_ndv),
        )
    };
    of_pages(&options.global) == of_pages(&ParquetOptions::default()) && options.column_specific_options.is_empty()
}

pub(crate) fn writer_properties(options: &TableParquetOptions, stored: &StoredSchema) -> Result<WriterProperties> {
    let (mut options, schema) = (options.clone(), &stored.parquet);
    for (key, value) in stored.arrow.metadata() {
        options.key_value_metadata.entry(key.clone()).or_insert_with(|| Some(value.clone()));
    }
    let global = &mut options.global;
    let sizes = [
        ("max_row_group_size", Some(global.max_row_group_size)),
        ("data_page_row_count_limit", Some(global.data_page_row_count_limit)),
        ("data_pagesize_limit", Some(global.data_pagesize_limit)),
        ("write_batch_size", Some(global.write_batch_size)),
        ("dictionary_page_size_limit", Some(global.dictionary_page_size_limit)),
        ("statistics_truncate_length", global.statistics_truncate_length),
        ("column_index_truncate_length", global.column_index_truncate_length),
    ];
    if let Some((name, _)) = sizes.iter().find(|(_, size)| *size == Some(0)) {
        return plan_err!("{name} must be above 0");
    }
    if global.content_defined_chunking.enabled {
        return plan_err!("content_defined_chunking is not supported");
    }
    // The writer looks at a page's size only between batches of values.
    global.write_batch_size = largest_divisor(global.data_page_row_count_limit, global.write_batch_size);
    // The caller adds the schema itself.
    global.skip_arrow_metadata = true;
    check_column_options(
        &global.encoding.map(|encoding| encoding.to_string()),
        &global.statistics_enabled.map(|level| level.to_string()),
        global.bloom_filter_fpp,
        global.bloom_filter_ndv,
    )?;
    // An encoding is only the fallback of a dictionary, so it would seem to be ignored beside one.
    if global.encoding.is_some() {
        global.dictionary_enabled = Some(false);
    }
    let paths: Vec<String> = schema.columns().iter().map(|column| column.path().string()).collect();
    for (name, column) in &mut options.column_specific_options {
        if !schema.columns().iter().any(|leaf| leaf.path().parts().iter().eq(name.split('.'))) {
            return plan_err!("an option names the column {name}, but the columns are {}", listed(&paths, "and"));
        }
        check_column_options(
            &column.encoding,
            &column.statistics_enabled,
            column.bloom_filter_fpp,
            column.bloom_filter_ndv,
        )?;
        if column.encoding.is_some() {
            column.dictionary_enabled.get_or_insert(false);
        }
    }
    let properties = WriterPropertiesBuilder::try_from(&options)?.build();
    for column in schema.columns() {
        if let Some(encoding) =
            properties.encoding(column.path()).filter(|&own| !can_encode(own, column.physical_type()))
        {
            return plan_err!(
                "the encoding {encoding} cannot hold the column {}. Give it to single columns, as in 'encoding::name'",
                column.path().string()
            );
        }
    }
    Ok(properties)
}

/// Returns the largest batch size up to `most` with which pages end exactly at `rows`.
fn largest_divisor(rows: usize, most: usize) -> usize {
    (1..=most.min(rows).min(1 << 20)).rfind(|&size| rows.is_multiple_of(size)).unwrap_or(1)
}

fn check_column_options(
    encoding: &Option<String>,
    statistics: &Option<String>,
    false_positives: Option<f64>,
    distinct_values: Option<u64>,
) -> Result<()> {
    if encoding.as_ref().is_some_and(|name| name.to_lowercase().ends_with("_dictionary")) {
        return plan_err!("a dictionary cannot be given as the encoding. Use dictionary_enabled, which is the default");
    }
    if statistics.as_ref().is_some_and(|level| !["none", "chunk", "page"].contains(&level.to_lowercase().as_str())) {
        return plan_err!("statistics_enabled must be 'none', 'chunk' or 'page'");
    }
    if false_positives.is_some_and(|share| !(share > 0.0 && share < 1.0)) || distinct_values == Some(0) {
        return plan_err!("bloom_filter_fpp must lie between 0 and 1, and bloom_filter_ndv above 0");
    }
    Ok(())
}

/// Returns whether the Parquet specification allows this encoding for the physical type.
fn can_encode(encoding: Encoding, physical: Type) -> bool {
    match encoding {
        Encoding::PLAIN => true,
        Encoding::RLE => physical == Type::BOOLEAN,
        Encoding::DELTA_BINARY_PACKED => matches!(physical, Type::INT32 | Type::INT64),
        Encoding::DELTA_LENGTH_BYTE_ARRAY => physical == Type::BYTE_ARRAY,
        Encoding::DELTA_BYTE_ARRAY => matches!(physical, Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY),
        Encoding::BYTE_STREAM_SPLIT => !matches!(physical, Type::BOOLEAN | Type::BYTE_ARRAY | Type::INT96),
        _ => false,
    }
}
