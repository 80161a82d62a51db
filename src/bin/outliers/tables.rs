//! Files and folders as tables.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::common::{Result, TableReference, exec_datafusion_err, exec_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::arrow::ArrowFormat;
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::file_format::json::JsonFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::prelude::SessionContext;
use url::Url;

#[derive(Clone)]
pub struct Table {
    pub name: String,
    pub path: PathBuf,
}

impl FromStr for Table {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        // A folder such as `year=2024` has an equals sign of its own.
        let (name, path) = match text.split_once('=').filter(|(name, _)| !name.is_empty() && !Path::new(text).exists())
        {
            Some((name, path)) => (name.to_string(), PathBuf::from(path)),
            None => (Path::new(text).file_stem().unwrap_or_default().to_string_lossy().into_owned(), text.into()),
        };
        Ok(Self { name, path })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Parquet,
    Csv,
    Tsv,
    Json,
    JsonLines,
    Arrow,
}

impl Kind {
    pub const EXTENSIONS: &str = ".parquet, .csv, .tsv, .json, .ndjson, .jsonl or .arrow";

    pub fn of(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_ascii_lowercase().to_str()? {
            "parquet" => Self::Parquet,
            "csv" => Self::Csv,
            "tsv" => Self::Tsv,
            "json" => Self::Json,
            "ndjson" | "jsonl" => Self::JsonLines,
            "arrow" => Self::Arrow,
            _ => return None,
        })
    }

    fn format(self, ctx: &SessionContext, example: &Path) -> io::Result<Arc<dyn FileFormat>> {
        // A scan that starts in the middle of a file cannot tell whether it is inside quotes.
        let csv = || CsvFormat::default().with_has_header(true).with_newlines_in_values(true);
        Ok(match self {
            Self::Parquet => {
                Arc::new(ParquetFormat::default().with_options(ctx.state().default_table_options().parquet))
            }
            Self::Csv => Arc::new(csv()),
            Self::Tsv => Arc::new(csv().with_delimiter(b'\t')),
            // The extension stands both for one array and for an object on each line.
            Self::Json => {
                let first = BufReader::new(File::open(example)?)
                    .bytes()
                    .find(|byte| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace));
                Arc::new(JsonFormat::default().with_newline_delimited(first.transpose()? != Some(b'[')))
            }
            Self::JsonLines => Arc::new(JsonFormat::default()),
            Self::Arrow => Arc::new(ArrowFormat),
        })
    }
}

/// Under its name as given, and in lower case, which is what SQL makes of a name without quotes.
pub async fn register(ctx: &SessionContext, table: &Table) -> Result<()> {
    let provider = open(ctx, &table.path).await?;
    let mut names = vec![table.name.clone(), table.name.to_lowercase()];
    names.dedup();
    for name in names.into_iter().map(TableReference::bare) {
        if ctx.table_exist(name.clone())? {
            return exec_err!(
                "two tables are named {name}. Give one another name, as in other={}",
                table.path.display()
            );
        }
        ctx.register_table(name, provider.clone())?;
    }
    Ok(())
}

pub async fn open(ctx: &SessionContext, path: &Path) -> Result<Arc<ListingTable>> {
    let cannot_read = |cause: &dyn std::fmt::Display| exec_datafusion_err!("cannot read {}: {cause}", path.display());
    let absolute = path.canonicalize().map_err(|error| cannot_read(&error))?;
    let example = if absolute.is_dir() {
        first_data_file(&absolute).map_err(|error| cannot_read(&error))?
    } else {
        Some(path.into())
    };
    let Some((kind, example)) = example.and_then(|example| Kind::of(&example).zip(Some(example))) else {
        return Err(cannot_read(&format_args!(
            "it is no file, or folder of files, whose name ends in {}",
            Kind::EXTENSIONS
        )));
    };
    let extension = example.extension().filter(|_| absolute.is_dir()).unwrap_or_default().to_string_lossy();
    let options = ListingOptions::new(kind.format(ctx, &example).map_err(|error| cannot_read(&error))?)
        .with_file_extension(extension);
    let (state, url) = (ctx.state(), file_url(&absolute, absolute.is_dir())?);
    let schema = options.infer_schema(&state, &url).await.map_err(|error| cannot_read(&crate::message(&error)))?;
    let schema = if matches!(kind, Kind::Csv | Kind::Tsv) { Arc::new(empty_columns_as_text(&schema)) } else { schema };
    let config = ListingTableConfig::new(url).with_listing_options(options).with_schema(schema);
    Ok(Arc::new(ListingTable::try_new(config.infer_partitions_from_path(&state).await?)?))
}

/// Unlike a path, a URL is never taken for a pattern.
pub fn file_url(absolute: &Path, is_folder: bool) -> Result<ListingTableUrl> {
    let url = if is_folder { Url::from_directory_path(absolute) } else { Url::from_file_path(absolute) };
    ListingTableUrl::try_new(
        url.map_err(|()| exec_datafusion_err!("{} is not an absolute path", absolute.display()))?,
        None,
    )
}

fn first_data_file(folder: &Path) -> io::Result<Option<PathBuf>> {
    let mut paths: Vec<PathBuf> = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    paths.sort();
    for path in paths {
        let found = if path.is_dir() { first_data_file(&path)? } else { Kind::of(&path).map(|_| path) };
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}

/// A column that is empty in the rows that decide the types would drop its later values.
fn empty_columns_as_text(schema: &Schema) -> Schema {
    let fields = schema.fields().iter().map(|field| match field.data_type() {
        DataType::Null => field.as_ref().clone().with_data_type(DataType::Utf8),
        _ => field.as_ref().clone(),
    });
    Schema::new(fields.collect::<Vec<_>>())
}
