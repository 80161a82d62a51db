//! What the command line accepts.

use std::io::{self, IsTerminal};
use std::num::NonZero;
use std::path::{Path, PathBuf};

use crate::{Target, message, table_name};
use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use datafusion::common::{Result, exec_datafusion_err};

const EXAMPLES: &str = "\
Examples:
  outliers --demo -c \"SELECT *, is_outlier_iqr(fare_amount) FROM uber\"
  outliers trips.csv -c \"SELECT * FROM trips WHERE NOT is_outlier_mad(fare, by = zone)\" -o clean.parquet
  outliers -f clean.sql --var in=trips.csv --var out=clean.parquet
  outliers report trips.csv -o report.html
  outliers trips.csv";

/// Detect and treat outliers with SQL, over Parquet and CSV files.
#[derive(Parser)]
#[command(name = "outliers", version, after_help = EXAMPLES, disable_help_subcommand = true)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub job: Option<Job>,

    /// Files, folders, patterns or URLs, each a table named after its stem unless NAME is given; - is standard input
    #[arg(value_name = "[NAME=]FILE")]
    pub tables: Vec<Table>,

    /// Run this SQL [default: start a shell, or read SQL from a pipe]
    #[arg(short, long, value_name = "SQL", conflicts_with = "file", allow_hyphen_values = true)]
    command: Option<String>,

    /// Run the SQL in this file
    #[arg(short, long, value_name = "SCRIPT")]
    pub file: Option<PathBuf>,

    /// Give $NAME a value, which may be a path
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = variable, global = true)]
    pub variables: Vec<(String, String)>,

    /// Add the synthetic tables `uber` and `sensors`
    #[arg(long, global = true)]
    pub demo: bool,

    /// How results are printed [default: table on a terminal, csv in a pipe]
    #[arg(long, conflicts_with = "output")]
    pub format: Option<Format>,

    /// Write the last statement's result to a .parquet, .csv, .tsv, .json, .ndjson, .arrow or .xlsx file
    #[arg(short, long, value_name = "FILE", value_parser = output_file)]
    pub output: Option<Target>,

    /// Stop with status 1 after the first query that gives any row, once those are printed or written
    #[arg(long)]
    pub fail_if_rows: bool,

    /// How many threads to use [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024), global = true)]
    threads: Option<u16>,

    /// Go on in passes or on disk beyond this, such as 512M or 4G [default: 60% of the machine's or container's]
    #[arg(long, value_name = "SIZE", value_parser = size, global = true)]
    pub memory_limit: Option<usize>,

    /// Run queries on the cluster of this scheduler
    #[arg(long, value_name = "HOST:PORT")]
    pub cluster: Option<String>,

    /// The file with the cluster's key [default: ~/.config/outliers/cluster.pem]
    #[cfg(feature = "cluster")]
    #[arg(long, value_name = "FILE", global = true)]
    pub cluster_key: Option<PathBuf>,

    /// Print no messages but errors
    #[arg(short, long, global = true)]
    pub quiet: bool,
}

#[derive(Subcommand)]
pub(crate) enum Job {
    /// Show each numeric column's outliers, in the terminal or as a page
    Report(ReportArguments),
    #[cfg(feature = "cluster")]
    #[command(flatten)]
    Server(crate::cli::servers::Server),
}

#[derive(Args)]
pub(crate) struct ReportArguments {
    /// The file, folder or pattern, or the tables of a query
    #[arg(value_name = "FILE")]
    pub files: Vec<String>,

    /// Report on the rows of this query
    #[arg(short, long, value_name = "QUERY")]
    pub command: Option<String>,

    /// The columns to judge [default: all]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub columns: Vec<String>,

    /// A rule for one column [default: auto]
    #[arg(long)]
    pub method: Option<String>,

    /// Add box plots of the groups of these columns
    #[arg(long, value_name = "G,H", value_delimiter = ',')]
    pub by: Vec<String>,

    /// The two columns of the page's scatter plot [default: the most correlated pairs]
    #[arg(long, value_name = "X,Y", value_delimiter = ',', requires = "output")]
    pub pair: Vec<String>,

    /// The method whose rows the scatter plots mark [default: ensemble]
    #[arg(long, value_name = "METHOD", requires = "output")]
    pub detector: Option<String>,

    /// Write a page that works offline
    #[arg(short, long, value_name = "FILE.html", value_parser = page_file)]
    pub output: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    Table,
    /// One field on each line
    Line,
    Csv,
    Json,
    Ndjson,
    Markdown,
    /// An Arrow IPC stream, for another program to read from a pipe
    Arrow,
}

#[derive(Clone)]
pub(crate) struct Table {
    pub name: String,
    pub path: PathBuf,
}

impl From<&str> for Table {
    fn from(text: &str) -> Self {
        // A folder such as `year=2024` has an equals sign of its own.
        let is_name = |name: &str| !name.is_empty() && !name.contains(std::path::is_separator);
        let is_path = || Path::new(text).iter().next().is_some_and(|first| Path::new(first).exists());
        match text.split_once('=').filter(|(name, _)| is_name(name) && !is_path()) {
            Some((name, path)) => Self { name: name.into(), path: path.into() },
            None => Self { name: table_name(Path::new(text)), path: text.into() },
        }
    }
}

impl Arguments {
    /// `None` for the shell, and for a job. Exits as bad usage if there is no SQL and can be no shell.
    pub(crate) fn sql(&self) -> Result<Option<String>> {
        if self.job.is_some() {
            let has_own =
                self.command.is_some() || self.file.is_some() || self.output.is_some() || self.format.is_some();
            return if has_own || self.fail_if_rows || self.cluster.is_some() {
                bad_usage("give a command's options after its name")
            } else {
                Ok(None)
            };
        }
        let sql = match (&self.command, self.file.as_deref().filter(|path| *path != "-")) {
            (Some(sql), _) => sql.clone(),
            (None, Some(path)) => std::fs::read_to_string(path)
                .map_err(|error| exec_datafusion_err!("cannot read {}: {error}", path.display()))?,
            (None, None) if self.tables.iter().any(|table| table.path == Path::new("-")) => {
                bad_usage("standard input is a table here, so give SQL with -c SQL or with -f SCRIPT")
            }
            (None, None) if io::stdin().is_terminal() && self.output.is_none() && !self.fail_if_rows => {
                return Ok(None);
            }
            (None, None) if io::stdin().is_terminal() => String::new(),
            (None, None) => io::read_to_string(io::stdin())
                .map_err(|error| exec_datafusion_err!("cannot read SQL from the pipe: {error}"))?,
        };
        if sql.trim().is_empty() {
            bad_usage("give SQL with -c SQL, with -f SCRIPT or through a pipe")
        }
        Ok(Some(sql))
    }

    /// A cluster has more cores than its client.
    pub(crate) fn partitions(&self) -> usize {
        if self.cluster.is_some() && self.threads.is_none() { self.threads().max(16) } else { self.threads() }
    }

    pub(crate) fn threads(&self) -> usize {
        self.threads.map_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get), usize::from)
    }
}

pub(crate) fn bad_usage(remedy: &str) -> ! {
    Arguments::command().error(ErrorKind::MissingRequiredArgument, remedy).exit()
}

fn output_file(text: &str) -> Result<Target, String> {
    Target::file(text).map_err(|error| message(&error))
}

fn page_file(text: &str) -> Result<PathBuf, &'static str> {
    let is_page = [".html", ".htm"].iter().any(|end| text.to_lowercase().ends_with(end));
    is_page.then(|| text.into()).ok_or("the name must end in .html")
}

fn size(text: &str) -> Result<usize, &'static str> {
    let text = text.to_uppercase();
    let (number, unit) = text.split_at(text.find(|letter: char| letter.is_alphabetic()).unwrap_or(text.len()));
    let power =
        ["", "K", "M", "G", "T"].iter().position(|known| *known == unit.trim_end_matches('B').trim_end_matches('I'));
    let bytes = number.trim().parse::<f64>().ok().zip(power).map(|(number, power)| number * 1024f64.powi(power as i32));
    bytes
        .filter(|&bytes| bytes >= f64::from(1 << 20))
        .map(|bytes| bytes as usize)
        .ok_or("give a size of 1M or more, such as 512M or 4G")
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| is_name(name))
        .ok_or("give a name of letters, digits and _, then = and the value")?;
    Ok((name.into(), value.into()))
}
