//! The options of `COPY`. DataFusion's own lists include those for reading, and some that no writer looks at.

use arrow::csv::writer::Terminator;
use datafusion::common::config::{ConfigField, CsvOptions};
use datafusion::common::file_options::csv_writer::CsvWriterOptions;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::Value;

use super::replace::Mode;
use super::target::Target;
use crate::common::message::message;
use crate::io::file_format::{Compression, FileKind};
use crate::methods::options::listed;

const COMMON: [&str; 2] = ["mode", "execution.keep_partition_by_columns"];
const TEXT: [&str; 2] = ["compression", "compression_level"];
const CSV: [&str; 16] = [
    "header",
    "escape_formulas",
    "delimiter",
    "quote",
    "quote_style",
    "escape",
    "double_quote",
    "terminator",
    "null_value",
    "date_format",
    "datetime_format",
    "time_format",
    "timestamp_format",
    "timestamp_tz_format",
    "ignore_leading_whitespace",
    "ignore_trailing_whitespace",
];
const PARQUET: [&str; 18] = [
    "compression",
    "max_row_group_size",
    "max_row_group_bytes",
    "data_page_row_count_limit",
    "data_pagesize_limit",
    "write_batch_size",
    "writer_version",
    "encoding",
    "dictionary_enabled",
    "dictionary_page_size_limit",
    "statistics_enabled",
    "statistics_truncate_length",
    "column_index_truncate_length",
    "bloom_filter_on_write",
    "bloom_filter_fpp",
    "bloom_filter_ndv",
    "created_by",
    "skip_arrow_metadata",
];
/// These can be followed by `::` and a column's name, or for `metadata` a key.
const PARQUET_QUALIFIED: [&str; 8] = [
    "compression",
    "encoding",
    "dictionary_enabled",
    "statistics_enabled",
    "bloom_filter_enabled",
    "bloom_filter_fpp",
    "bloom_filter_ndv",
    "metadata",
];

pub(crate) fn option_text(value: &Value) -> String {
    value.clone().into_string().unwrap_or_else(|| value.to_string())
}

impl Target {
    /// Applies the options, and refuses any that would have no effect on this target.
    pub(super) fn set_options(&mut self, options: &[(String, Value)]) -> Result<()> {
        let mut csv = CsvOptions { delimiter: self.csv.delimiter(), ..CsvOptions::default() };
        let (mut seen, mut terminator) = (Vec::new(), None);
        for (typed, value) in options {
            // What follows `::` is the user's own name, and keeps its case.
            let (name, qualifier) = typed.split_at(typed.find("::").unwrap_or(typed.len()));
            let name = name.to_lowercase().trim_start_matches("format.").replace("has_header", "header");
            let (key, value) = (format!("{name}{qualifier}"), option_text(value));
            self.check_known(&name, !qualifier.is_empty(), typed)?;
            if seen.contains(&key) {
                return plan_err!("COPY is given {typed} twice. Give it once");
            }
            let set = match name.as_str() {
                "mode" => self.set_mode(&value),
                "execution.keep_partition_by_columns" if self.partition_by.is_empty() => {
                    plan_err!("it needs PARTITIONED BY")
                }
                "execution.keep_partition_by_columns" => self.keeps_keys.set("", &value),
                _ if self.kind == FileKind::Parquet => self.parquet.get_or_insert_default().set(&key, &value),
                "compression" => self.set_compression(&value),
                "compression_level" => self.compression_level.set("", &value),
                "terminator" => line_end(&value).map(|end| terminator = Some(end)),
                "header" => csv.set("has_header", &value),
                "escape_formulas" => {
                    let mut escapes = true;
                    escapes.set("", &value).map(|()| self.formulas = escapes.then(Default::default))
                }
                "delimiter" | "quote" | "escape" => character(&value).map(|byte| match name.as_str() {
                    "delimiter" => csv.delimiter = byte,
                    "quote" => csv.quote = byte,
                    _ => csv.escape = Some(byte),
                }),
                format
                    if format.ends_with("_format") && chrono::format::StrftimeItems::new(&value).parse().is_err() =>
                {
                    plan_err!("it is no strftime format")
                }
                _ => csv.set(&key, &value),
            };
            set.map_err(|error| plan_datafusion_err!("COPY cannot use {typed} '{value}': {}", message(&error)))?;
            self.has_parquet_options |= self.kind == FileKind::Parquet && !COMMON.contains(&name.as_str());
            seen.push(key);
        }
        self.check_compression_level()?;
        let is_given = |key: &str| seen.iter().any(|own| own == key);
        let has_dictionary = self.parquet.as_ref().is_some_and(|own| own.global.dictionary_enabled == Some(true));
        if is_given("encoding") && is_given("dictionary_enabled") && has_dictionary {
            return plan_err!(
                "an encoding takes the place of the dictionary. Give encoding or dictionary_enabled true"
            );
        }
        if csv.delimiter == csv.quote {
            return plan_err!("COPY cannot use one character as both delimiter and quote");
        }
        // The writer looks at the escape character only if quotes are not doubled.
        if csv.escape.is_some() && *csv.double_quote.get_or_insert(false) {
            return plan_err!("escape and double_quote true are two ways to write a quote. Give one of them");
        }
        self.csv = CsvWriterOptions::try_from(&csv)?.writer_options;
        if let Some(terminator) = terminator {
            self.csv = self.csv.clone().with_line_terminator(terminator);
        }
        Ok(())
    }

    fn check_known(&self, name: &str, is_qualified: bool, typed: &str) -> Result<()> {
        let own: &[&[&str]] = match self.kind.family() {
            FileKind::Parquet => &[&PARQUET, &COMMON],
            FileKind::Csv => &[&CSV, &TEXT, &COMMON],
            FileKind::Json => &[&TEXT, &COMMON],
            _ => &[&COMMON],
        };
        let is_known = match is_qualified {
            true => self.kind == FileKind::Parquet && PARQUET_QUALIFIED.contains(&name),
            false => own.concat().contains(&name),
        };
        match name {
            _ if is_known => Ok(()),
            _ if name.starts_with("crypto.") => plan_err!("COPY cannot encrypt a file, so {typed} is not supported"),
            _ => plan_err!(
                "COPY has no option {typed} for {}. The options are {}",
                self.kind.extension(),
                listed(own.concat(), "and")
            ),
        }
    }

    fn set_mode(&mut self, value: &str) -> Result<()> {
        self.mode = match Mode::named(value) {
            None => return plan_err!("give 'replace_all', 'replace_partitions' or 'append'"),
            Some(Mode::Append) if !self.is_folder => return plan_err!("it needs a folder. End the name with /"),
            Some(Mode::ReplacePartitions) if self.partition_by.is_empty() => {
                return plan_err!("it needs PARTITIONED BY");
            }
            Some(mode) => mode,
        };
        Ok(())
    }

    fn set_compression(&mut self, value: &str) -> Result<()> {
        let wanted = Compression::named(value);
        if (wanted.is_none() && !value.eq_ignore_ascii_case("uncompressed"))
            || (!self.is_folder && wanted != self.compression)
        {
            return plan_err!("give 'gzip' for a name that ends in .gz, or 'zstd' for .zst");
        }
        self.compression = wanted;
        Ok(())
    }

    fn check_compression_level(&self) -> Result<()> {
        match (self.compression, self.compression_level) {
            (_, None) | (Some(Compression::Gzip), Some(0..=9)) | (Some(Compression::Zstd), Some(1..=22)) => Ok(()),
            _ => plan_err!(
                "compression_level must be from 0 to 9 for gzip or from 1 to 22 for zstd, and needs one of them"
            ),
        }
    }
}

fn character(value: &str) -> Result<u8> {
    match value.as_bytes() {
        b"\\t" => Ok(b'\t'),
        [byte] if !matches!(byte, b'\n' | b'\r') => Ok(*byte),
        _ => value.parse().ok().filter(u8::is_ascii).map_or_else(|| plan_err!("give one ASCII character"), Ok),
    }
}

fn line_end(value: &str) -> Result<Terminator> {
    match value {
        "\r\n" | "\\r\\n" => Ok(Terminator::CRLF),
        "\n" | "\\n" => Ok(Terminator::Any(b'\n')),
        "\r" | "\\r" => Ok(Terminator::Any(b'\r')),
        _ => plan_err!("give '\\n', '\\r\\n' or '\\r'"),
    }
}
