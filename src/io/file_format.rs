//! What a file's name says of its format.

use std::path::{Path, PathBuf};

/// A file format that can be read and written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FileKind {
    Parquet,
    Arrow,
    Csv,
    Tsv,
    Json,
    JsonLines,
    Xlsx,
}

/// A codec that compresses a whole text file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Compression {
    Gzip,
    Zstd,
}

pub(crate) const READ_FUNCTIONS: [(&str, FileKind); 5] = [
    ("read_csv", FileKind::Csv),
    ("read_parquet", FileKind::Parquet),
    ("read_json", FileKind::Json),
    ("read_arrow", FileKind::Arrow),
    ("read_xlsx", FileKind::Xlsx),
];

pub(crate) const EXTENSIONS: &str = ".parquet, .csv, .tsv, .json, .ndjson, .jsonl, .arrow or .xlsx";

impl FileKind {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "parquet" | "pq" => Self::Parquet,
            "arrow" | "arrows" | "feather" | "ipc" => Self::Arrow,
            "csv" => Self::Csv,
            "tsv" | "tab" => Self::Tsv,
            "json" => Self::Json,
            "ndjson" | "jsonl" => Self::JsonLines,
            "xlsx" | "xlsm" => Self::Xlsx,
            _ => return None,
        })
    }

    pub(crate) fn of(path: &Path) -> Option<Self> {
        Self::named(Compression::stripped(path).extension()?.to_str()?)
    }

    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::Arrow => "arrow",
            Self::Csv => "csv",
            Self::Tsv => "tsv",
            Self::Json => "json",
            Self::JsonLines => "ndjson",
            Self::Xlsx => "xlsx",
        }
    }

    /// Returns one representative for all formats that share a reader, such as `Csv` for `Tsv`.
    pub(crate) fn family(self) -> Self {
        match self {
            Self::Tsv => Self::Csv,
            Self::JsonLines => Self::Json,
            other => other,
        }
    }

    pub(crate) fn is_text(self) -> bool {
        matches!(self.family(), Self::Csv | Self::Json)
    }
}

impl Compression {
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "gz" | "gzip" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    pub(crate) fn of(path: &Path) -> Option<Self> {
        Self::named(path.extension()?.to_str()?)
    }

    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Gzip => "gz",
            Self::Zstd => "zst",
        }
    }

    /// Returns a file's name without the extension of its compression.
    fn stripped(path: &Path) -> &Path {
        Self::of(path).and(path.file_stem()).map_or(path, Path::new)
    }
}

/// Returns the table name of a file, a folder or a pattern: `trips` for `data/trips.csv.gz` and for `trips/*.csv`.
pub fn table_name(path: &Path) -> String {
    if path == STANDARD_INPUT {
        return "stdin".into();
    }
    let named = path.ancestors().find(|path| path.exists() || !is_pattern(path)).unwrap_or(path);
    let named =
        if named.file_name().is_some() { named.into() } else { named.join(".").canonicalize().unwrap_or_default() };
    let stem = if FileKind::of(&named).is_none() && named.is_dir() {
        named.file_name()
    } else {
        Compression::stripped(&named).file_stem()
    };
    stem.unwrap_or_default().to_string_lossy().into_owned()
}

/// Expands a leading `~` to the home folder, since no shell sees a path inside SQL.
pub(crate) fn in_home(path: &Path) -> PathBuf {
    path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest))).unwrap_or_else(|| path.into())
}

pub(crate) const STANDARD_INPUT: &str = "-";

pub(crate) fn is_pattern(path: &Path) -> bool {
    path.to_string_lossy().contains(['*', '?', '['])
}

/// The folder name that Hive, Spark and pyarrow use for a partition key that is NULL.
pub(crate) const NULL_KEY: &str = "__HIVE_DEFAULT_PARTITION__";
