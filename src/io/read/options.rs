//! The options of `read_csv` and its siblings, each of which overrides one choice of the reader.

use datafusion::common::{Result, plan_err};
use encoding_rs::Encoding;

use crate::io::file_format::{Compression, FileKind};
use crate::methods::options::listed;

/// An option's value: a constant or a name as text, or a list of those.
pub(crate) type Typed = Vec<String>;

/// The options that control how a table's files are read.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ReadOptions {
    /// The file format. If it is `None`, the file names decide.
    pub kind: Option<FileKind>,
    pub compression: Option<Compression>,
    pub encoding: Option<&'static Encoding>,
    pub delimiter: Option<u8>,
    pub quote: Option<Option<u8>>,
    pub escape: Option<u8>,
    pub header: Option<bool>,
    pub skip: Option<u64>,
    pub skip_lines: Vec<u64>,
    pub pad_rows: bool,
    pub totals: Option<bool>,
    pub keep_notes: bool,
    pub keep_empty_rows: bool,
    pub null_values: Option<Vec<String>>,
    pub decimal: Option<u8>,
    pub date_format: Option<String>,
    pub text_columns: Vec<String>,
    pub all_text: bool,
    pub sheet: Option<String>,
    pub time_zone: Option<String>,
    pub filename: bool,
}

type Known = (&'static str, &'static str);

const OF_ALL: &[Known] = &[("filename", "Whether a last column has the name of each row's file. Default: false")];
const OF_TEXT: &[Known] = &[
    ("encoding", "Such as 'windows-1252'. Default: UTF-8, or what a byte order mark says"),
    ("compression", "'gzip' or 'zstd'. Default: what the name says"),
];
const OF_DIALECTS: &[Known] = &[
    ("delimiter", "One character. Default: the comma, semicolon, tab or bar that makes a table"),
    ("quote", "One character, or '' for none. Default: a double quote"),
    ("escape", "What stands before a quote inside quotes. Default: another quote"),
    ("pad_rows", "Whether a row may lack its last cells. Default: false"),
];
const OF_CELLS: &[Known] = &[
    ("header", "Whether the first row has the names. Default: unless it looks like the rows below"),
    ("skip", "How many lines stand above the table. Default: those that look like titles"),
    ("skip_lines", "Lines to leave out, as in [2, 100]"),
    ("totals", "Whether the last row holds totals, and is left out. Default: if it says so and adds up"),
    ("keep_notes", "Whether lines below the table that look like notes are rows. Default: false"),
    ("keep_empty_rows", "Whether a row whose cells are all empty is a row of NULLs. Default: false"),
    ("null_values", "The cells that are NULL, in every column. Default: NA and the like, except among text"),
    ("decimal", "'.' or ','. Default: what the numbers prove"),
    ("date_format", "As in '%d/%m/%y'. Default: the spellings that are not ambiguous"),
    ("time_zone", "In which times with an offset are shown, as in 'Europe/Paris'. Default: their offset, or else UTC"),
    ("text_columns", "Columns that stay text, as in [zip]"),
    ("all_text", "Whether every column stays text. Default: false"),
];

impl ReadOptions {
    /// Returns the name and description of each option for this format.
    pub(crate) fn known(kind: FileKind) -> Vec<Known> {
        match kind.family() {
            FileKind::Csv => [OF_DIALECTS, OF_CELLS, OF_TEXT, OF_ALL].concat(),
            FileKind::Json => [OF_TEXT, OF_ALL].concat(),
            FileKind::Xlsx => [&[("sheet", "A sheet's name. Default: the first")], OF_CELLS, OF_ALL].concat(),
            _ => OF_ALL.to_vec(),
        }
    }

    pub(crate) fn new(kind: FileKind, given: Vec<(String, Typed)>) -> Result<Self> {
        let known: Vec<&str> = Self::known(kind).into_iter().map(|(name, _)| name).collect();
        let (mut options, function) = (Self { kind: Some(kind), ..Self::default() }, kind.extension());
        for (index, (name, value)) in given.iter().enumerate() {
            if !known.contains(&name.as_str()) {
                return plan_err!("read_{function}: unknown option {name}. The options are {}", listed(known, "and"));
            }
            if given[..index].iter().any(|(earlier, _)| earlier == name) {
                return plan_err!("read_{function}: {name} is given twice");
            }
            if let Err(allowed) = options.set(name, value) {
                return plan_err!("read_{function}: {name} = '{}' is not allowed. Give {allowed}", value.join("', '"));
            }
        }
        if options.delimiter.is_some() && options.delimiter == options.quote.unwrap_or(Some(b'"')) {
            return plan_err!("read_{function}: the delimiter and the quote must differ");
        }
        Ok(options)
    }

    /// Sets one option. The error describes the values that are allowed.
    fn set(&mut self, name: &str, values: &[String]) -> Result<(), &'static str> {
        let one = if let [one] = values { Ok(one.as_str()) } else { Err("one value") };
        let truth = || one?.to_lowercase().parse::<bool>().map_err(|_| "true or false");
        let character = || match one?.as_bytes() {
            b"\\t" | b"tab" => Ok(b'\t'),
            [byte] if !matches!(byte, b'\n' | b'\r') => Ok(*byte),
            _ => Err("one ASCII character, or '\\t' for a tab"),
        };
        match name {
            "compression" => self.compression = Some(Compression::named(one?).ok_or("'gzip' or 'zstd'")?),
            "encoding" => {
                let label = one?.to_lowercase().replace("latin-", "latin").replace("utf-8-sig", "utf-8");
                let encoding = Encoding::for_label_no_replacement(label.as_bytes());
                self.encoding = Some(encoding.ok_or("a name such as 'windows-1252', 'utf-16le' or 'shift_jis'")?);
            }
            "delimiter" => self.delimiter = Some(character()?),
            "quote" => self.quote = Some(if one?.is_empty() { None } else { Some(character()?) }),
            "escape" => self.escape = Some(character()?),
            "header" => self.header = Some(truth()?),
            "skip" => self.skip = Some(one?.parse().map_err(|_| "the number of lines above the table")?),
            "skip_lines" => {
                let lines = values.iter().map(|line| line.parse().map_err(|_| "line numbers, as in [2, 100]"));
                self.skip_lines = lines.collect::<Result<_, _>>()?;
            }
            "pad_rows" => self.pad_rows = truth()?,
            "totals" => self.totals = Some(truth()?),
            "keep_notes" => self.keep_notes = truth()?,
            "keep_empty_rows" => self.keep_empty_rows = truth()?,
            "null_values" => self.null_values = Some(values.to_vec()),
            "decimal" => self.decimal = Some(character().ok().filter(|mark| b".,".contains(mark)).ok_or("'.' or ','")?),
            "date_format" => {
                let is_valid = one?.contains('%') && chrono::format::StrftimeItems::new(one?).parse().is_ok();
                self.date_format = Some(is_valid.then_some(one?).ok_or("a format such as '%d/%m/%Y'")?.into());
            }
            "text_columns" => self.text_columns = values.to_vec(),
            "time_zone" => {
                one?.parse::<arrow::array::timezone::Tz>().map_err(|_| "a zone such as 'Europe/Paris' or '+09:00'")?;
                self.time_zone = Some(one?.into());
            }
            "filename" => self.filename = truth()?,
            "all_text" => self.all_text = truth()?,
            _ => self.sheet = Some(one?.into()),
        }
        Ok(())
    }
}
