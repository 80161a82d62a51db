//! Any table, saved in any dialect, reads back as itself.

use arrow::compute::concat_batches;
use arrow::datatypes::DataType;
use datafusion_outliers::Session;
use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;

use crate::binary::folder_with;
use crate::support::{seeded, texts};

#[derive(Clone, Debug)]
struct Row {
    name: Option<String>,
    count: Option<i32>,
    cents: Option<i32>,
    day: Option<(u32, u32, u32)>,
    zip: u32,
}

#[derive(Clone, Debug)]
struct Dialect {
    delimiter: char,
    line_end: &'static str,
    start: &'static str,
    has_title: bool,
    quotes_all: bool,
    has_decimal_commas: bool,
    thousands: bool,
    missing: &'static str,
    date: &'static str,
    has_empty_rows: bool,
    has_last_line_end: bool,
    first_column: usize,
}

fn rows() -> impl Strategy<Value = Vec<Row>> {
    let day = (1900..2100u32, 1..=12u32, 1..=28u32);
    let cells = (
        weighted(0.8, "[a-zé][a-z,;\t|\"\n ']{0,8}[a-z]|NA"),
        weighted(0.8, any::<i32>()),
        weighted(0.8, any::<i32>()),
        weighted(0.8, day),
        0..100_000u32,
    );
    // This row settles each type, the decimal mark, and the order of day and month.
    let settling =
        Row { name: Some("first".into()), count: Some(7), cents: Some(150), day: Some((2024, 1, 31)), zip: 501 };
    (
        vec(cells.prop_map(|(name, count, cents, day, zip)| Row { name, count, cents, day, zip }), 0..12),
        any::<prop::sample::Index>(),
    )
        .prop_map(move |(mut rows, place)| {
            rows.insert(place.index(rows.len() + 1), settling.clone());
            rows
        })
}

fn dialects() -> impl Strategy<Value = Dialect> {
    let marks =
        (select(vec![',', ';', '\t', '|']), select(vec!["\n", "\r\n", "\r"]), select(vec!["", "\u{feff}", "sep="]));
    let spellings =
        (select(vec!["", "NA", "N/A", "null", "#N/A"]), select(vec!["y-m-d", "y/m/d", "d.m.y", "d/m/y", "m/d/y"]));
    (marks, spellings, any::<[bool; 6]>(), 0..5usize).prop_map(
        |((delimiter, line_end, start), (missing, date), choices, first_column)| {
            let [has_title, quotes_all, has_decimal_commas, thousands, has_empty_rows, has_last_line_end] = choices;
            // Between tabs or commas, `1.234` would be ambiguous.
            let thousands = thousands && (!has_decimal_commas || delimiter == ';');
            Dialect {
                delimiter,
                line_end,
                start,
                has_title,
                quotes_all,
                has_decimal_commas,
                thousands,
                missing,
                date,
                has_empty_rows,
                has_last_line_end,
                first_column,
            }
        },
    )
}

impl Dialect {
    fn number(&self, number: i32, places: usize) -> String {
        let digits = format!("{:0width$}", number.unsigned_abs(), width = places + 1);
        let (whole, fraction) = digits.split_at(digits.len() - places);
        let (decimal, between) = if self.has_decimal_commas { (",", ".") } else { (".", ",") };
        let groups: Vec<&str> = whole.as_bytes().rchunks(3).rev().map(|group| str::from_utf8(group).unwrap()).collect();
        let sign = if number < 0 { "-" } else { "" };
        format!(
            "{sign}{}{}{fraction}",
            groups.join(if self.thousands { between } else { "" }),
            if places > 0 { decimal } else { "" }
        )
    }

    fn line(&self, mut cells: [String; 5]) -> String {
        cells.rotate_left(self.first_column);
        let needs_quotes = |cell: &str| self.quotes_all || cell.contains([self.delimiter, '"', '\n']);
        cells
            .map(|cell| if needs_quotes(&cell) { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell })
            .join(&self.delimiter.to_string())
    }

    fn file(&self, rows: &[Row]) -> String {
        let mut lines = Vec::new();
        lines.extend((self.start == "sep=").then(|| format!("sep={}", self.delimiter)));
        lines.extend(self.has_title.then(|| ["Rides of the year".into(), String::new()]).into_iter().flatten());
        lines.push(self.line(["name", "count", "price", "day", "zip"].map(String::from)));
        for row in rows {
            let date = |(y, m, d): (u32, u32, u32)| {
                self.date.replace('y', &y.to_string()).replace('m', &m.to_string()).replace('d', &format!("{d:02}"))
            };
            let [count, price, day] = [
                row.count.map(|count| self.number(count, 0)),
                row.cents.map(|cents| self.number(cents, 2)),
                row.day.map(date),
            ]
            .map(|cell| cell.unwrap_or(self.missing.into()));
            lines.push(self.line([row.name.clone().unwrap_or_default(), count, price, day, format!("{:05}", row.zip)]));
            lines.extend(self.has_empty_rows.then(|| self.line(Default::default())));
        }
        let end = if self.has_last_line_end { self.line_end } else { "" };
        format!("{}{}{end}", self.start.trim_start_matches("sep="), lines.join(self.line_end))
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_table_reads_back_from_any_dialect(rows in rows(), dialect in dialects()) {
        let file = dialect.file(&rows);
        let (folder, session) = (folder_with(&[("t.csv", file.as_bytes())]), Session::new().unwrap());
        session.add_table("t", folder.path().join("t.csv")).unwrap();
        let read = async { session.sql("SELECT name, count, price, day, zip FROM t").await?.collect().await };
        let batches = tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(read);
        prop_assert!(batches.is_ok(), "{file:?}: {batches:?}");
        let batches = batches.unwrap();
        let table = concat_batches(&batches[0].schema(), &batches).unwrap();

        let types: Vec<&DataType> = table.columns().iter().map(|column| column.data_type()).collect();
        prop_assert_eq!(types, [&DataType::Utf8, &DataType::Int64, &DataType::Float64, &DataType::Date32, &DataType::Utf8], "{:?}", file);
        let cells: [fn(&Row) -> Option<String>; 5] = [
            |row| row.name.clone(),
            |row| row.count.map(|count| count.to_string()),
            |row| row.cents.map(|cents| format!("{:?}", f64::from(cents) / 100.0)),
            |row| row.day.map(|(year, month, day)| format!("{year}-{month:02}-{day:02}")),
            |row| Some(format!("{:05}", row.zip)),
        ];
        for (column, cell) in table.columns().iter().zip(cells) {
            let expected: Vec<String> = rows.iter().map(|row| cell(row).unwrap_or("NULL".into())).collect();
            prop_assert_eq!(texts(column), expected, "{:?}", file);
        }
    }

    #[test]
    fn no_text_causes_a_panic(file in "([0-9]{1,3}|[,;\t\"\n\r .:/-]|NA|Total|é|sep=|2024-01-0){0,40}") {
        let (folder, session) = (folder_with(&[("t.csv", file.as_bytes())]), Session::new().unwrap());
        session.add_table("t", folder.path().join("t.csv")).unwrap();
        let read = async { session.sql("SELECT * FROM t").await?.collect().await };
        if let Err(error) = tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(read) {
            prop_assert!(error.to_string().contains("cannot read"), "{file:?}: {error}");
        }
    }
}
