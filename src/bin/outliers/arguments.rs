//! What the command line accepts.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::num::NonZero;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use datafusion::common::{Result, exec_datafusion_err};

use crate::print::Format;
use crate::tables::{Kind, Table};

const EXAMPLES: &str = "\
Examples:
  outliers --demo -c \"SELECT *, is_outlier_iqr(fare_amount) FROM uber\"
  outliers trips.csv -c \"SELECT * FROM trips WHERE NOT is_outlier_mad(fare, by = zone)\" -o clean.parquet
  outliers -c \"SHOW FUNCTIONS LIKE '%outlier%'\"";

/// Detect and treat outliers with SQL, over Parquet and CSV files.
#[derive(Parser)]
#[command(name = "outliers", version, after_help = EXAMPLES)]
pub struct Arguments {
    /// Files or folders, each a table named after its stem unless NAME is given
    #[arg(value_name = "[NAME=]FILE")]
    pub tables: Vec<Table>,

    /// Run this SQL [default: read SQL from a pipe]
    #[arg(short, long, value_name = "SQL", conflicts_with = "file", allow_hyphen_values = true)]
    command: Option<String>,

    /// Run the SQL in this file
    #[arg(short, long, value_name = "SCRIPT")]
    file: Option<PathBuf>,

    /// Add the synthetic table `uber`
    #[arg(long)]
    pub demo: bool,

    /// How results are printed [default: table on a terminal, csv in a pipe]
    #[arg(long)]
    pub format: Option<Format>,

    /// Write the last statement's result to a .parquet, .csv, .tsv, .json, .ndjson or .arrow file
    #[arg(short, long, value_name = "FILE", value_parser = output_file)]
    pub output: Option<PathBuf>,

    /// How many threads to use [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,

    /// Print no messages but errors
    #[arg(short, long)]
    pub quiet: bool,
}

impl Arguments {
    /// Exits as bad usage if there is none.
    pub fn sql(&self) -> Result<String> {
        let sql = match (&self.command, self.file.as_deref().filter(|path| *path != "-")) {
            (Some(sql), _) => sql.clone(),
            (None, Some(path)) => std::fs::read_to_string(path)
                .map_err(|error| exec_datafusion_err!("cannot read {}: {error}", path.display()))?,
            (None, None) if io::stdin().is_terminal() => String::new(),
            (None, None) => io::read_to_string(io::stdin())
                .map_err(|error| exec_datafusion_err!("cannot read SQL from the pipe: {error}"))?,
        };
        if sql.trim().is_empty() {
            Self::command()
                .error(ErrorKind::MissingRequiredArgument, "give SQL with -c SQL, with -f SCRIPT or through a pipe")
                .exit()
        }
        Ok(sql.trim_start_matches('\u{feff}').to_string())
    }

    pub fn threads(&self) -> usize {
        self.threads.map_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get), usize::from)
    }

    pub fn tell(&self, message: impl Display) {
        if !self.quiet {
            tell(message);
        }
    }
}

pub fn tell(message: impl Display) {
    // A message that nobody can read is no reason to stop.
    let _ = writeln!(io::stderr(), "{message}");
}

fn output_file(text: &str) -> Result<PathBuf, String> {
    let path = PathBuf::from(text);
    Kind::of(&path).map(|_| path).ok_or_else(|| format!("the name must end in {}", Kind::EXTENSIONS))
}
