//! Files as agencies, loggers and other tools write them, through the built binary.

use std::fs;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader, ParquetMetaDataWriter};
use rust_xlsxwriter::{Format, Workbook};

use crate::binary::{complaint, folder_with, outliers, printed, write_parquet};

/// The rows as CSV, and the notices.
fn read(name: &str, file: impl AsRef<[u8]>, from: &str) -> (String, String) {
    let output = outliers(folder_with(&[(name, file.as_ref())]).path(), &["-c", &format!("FROM {from}")]);
    let [rows, notices] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(output.status.success(), "{notices}");
    (rows, notices)
}

#[test]
fn the_table_is_found_among_titles_comments_units_and_notes() {
    for (file, notice) in [
        ("Scan,Sample 1,Saturday\nt,x\n1,2.5\n2,3.5\n3,4.5\n", "begins on line 2"),
        ("# Made by a logger, twice\n#\n# t;x\n1;2.5\n2;3.5\n3;4.5\n", "begins on line 3"),
        ("# t x\n1 2.5\n2 3.5\n3 4.5\n", ""),
        ("  t     x\n  1   2.5  \n  2   3.5\n  3   4.5\n", ""),
        ("t,x\ns,Deg C\n,Avg\n1,2.5\n2,3.5\n3,4.5\n", "data begins on line 4"),
        ("Price,x\nTicker,ABC\nt,\n1,2.5\n2,3.5\n3,4.5\n", "data begins on line 4"),
        ("t,x\n1,2.5\n2,3.5\n3,4.5\n\nCopyright 2024 An agency, all rights, reserved\n", "from line 6 on"),
        ("t,x\n1,2.5\n2,3.5\n3,4.5\nSource: a survey,\n", "from line 5 on"),
        ("t,x\n1,2.5\n2,3.5\n3,4.5\n# end of file\n", "from line 5 on"),
        ("t,x\n1,$2.50\n2,$3.50\n3,$ 4.50\n", "without its $"),
        ("t;x\n1;2,5 €\n2;3,5\u{a0}€\n3;4,5 €\n", "without its €"),
    ] {
        let (rows, notices) = read("t.txt", file, "'t.txt'");
        assert_eq!(rows, "t,x\n1,2.5\n2,3.5\n3,4.5\n", "{file:?}");
        assert!(notices.contains(notice), "{file:?} gave {notices:?}");
    }
}

#[test]
fn a_line_that_might_be_data_is_never_left_out() {
    for file in [
        "name,age\nBob,unknown\nAnn,3\nEve,4\nMax,5\n",
        "name,a,b\nBob,refused,refused\nAnn,3,4\nEve,4,5\nMax,5,6\n",
        "a,b\nND,ND\n3,4\n4,5\n5,6\n",
        "a,b\nBDL,ND\n3,4\n4,5\n5,6\n",
        "year,v\n2019,1\n2020,2\n2021,3\n\n2022 provisional,\n",
        "a,b\n<0.5,<0.1\n3,4\n4,5\n5,6\n",
        "name,a,b\nAnn,3,4\nEve,4,5\nMax,5,6\nBob,,\n",
        "name,a,b\nAnn,3,4\nEve,4,5\nMax,5,6\n\nBob,,\n",
        "name,a,b,c\nAnn,3,4,1\nEve,4,5,1\nMax,5,6,1\nBob,unknown,,\n",
        "a,1,2,3\nb,4,5,6\nc,2,9,1\nd,7,7,7\n",
    ] {
        assert_eq!(read("t.csv", file, "'t.csv'").0.lines().count(), 5, "{file:?}");
    }
    for file in ["name,x\nAnn,1\nEve,2\nBob\n", "t,x\n1,2\n3,4\n\n5\n"] {
        let said = complaint(folder_with(&[("t.csv", file.as_bytes())]).path(), &["-c", "FROM 't.csv'"]);
        assert!(said.contains("has 1 cell") && said.contains("skip_lines"), "{said}");
    }
    let (rows, _) =
        read("t.csv", "t,x\ns,kg\n1,2\n3,4\nSource: us,\n", "read_csv('t.csv', header = true, keep_notes = true)");
    assert_eq!(rows, "t,x\ns,kg\n1,2\n3,4\nSource: us,\n");
}

#[test]
fn headers_marks_and_units_are_read_as_meant() {
    for (file, rows) in [
        ("\"h\" \"w\"\n\"a b\" 1 2\n\"c\" 3 4\n", "unnamed_1,h,w\na b,1,2\nc,3,4\n"),
        ("\"v\"\n\"1\",5\n\"2\",6\n", "unnamed_1,v\n1,5\n2,6\n"),
        ("h\tw\ngene1\t1\t2\ngene2\t3\t4\n", "unnamed_1,h,w\ngene1,1,2\ngene2,3,4\n"),
        ("store,1,2,3\nA,100,110,90\nB,101,111,91\n", "store,1,2,3\nA,100,110,90\nB,101,111,91\n"),
        ("n,x\na,1\nb,***\nc,.a\nd,#NULL!\ne,: \nf,..\n", "n,x\na,1\nb,\nc,\nd,\ne,\nf,\n"),
        ("n,x,y\na,\"$1,204.00\",12%\nb,-$4.50,-0.5%\nc,NA,\n", "n,x,y\na,1204.0,12.0\nb,-4.5,-0.5\nc,,\n"),
        ("n,x\na,$1\nb,€2\n", "n,x\na,$1\nb,€2\n"),
        ("day\n5 Jan 2024\n6 Jan 2024\n", "day\n2024-01-05\n2024-01-06\n"),
    ] {
        assert_eq!(read("t.txt", file, "'t.txt'").0, rows, "{file:?}");
    }
    assert_eq!(read("t.csv", "n,x\na,$4.50\n", "read_csv('t.csv', text_columns = [x])").0, "n,x\na,$4.50\n");
}

#[test]
fn a_unit_that_changes_far_down_keeps_the_whole_column_as_text() {
    let file = format!("n,x\n{}{}\nSource: a test\n", "a,$1.50\n".repeat(200_000), "b,2.50\n".repeat(200_000));
    let (rows, _) = read("t.csv", file, "(SELECT x, count(*) AS n FROM 't.csv' GROUP BY x) ORDER BY x");
    assert_eq!(rows, "x,n\n$1.50,200000\n2.50,200000\n");
}

#[test]
fn times_keep_their_offset() {
    assert_eq!(read("t.csv", "t\n2024-01-04 08:01+09:00\n", "'t.csv'").0, "t\n2024-01-04T08:01:00+09:00\n");
    let file = "t\n2024-03-31T01:00+01:00\n2024-03-31T03:00+02:00\n";
    let (rows, notices) = read("t.csv", file, "'t.csv'");
    assert_eq!(rows, "t\n2024-03-31T00:00:00Z\n2024-03-31T01:00:00Z\n");
    assert!(notices.contains("several offsets"));
    let local = read("t.csv", file, "read_csv('t.csv', time_zone = 'Europe/Berlin')");
    assert_eq!(local, ("t\n2024-03-31T01:00:00+01:00\n2024-03-31T03:00:00+02:00\n".into(), String::new()));
}

#[test]
fn json_keeps_the_numbers_of_python() {
    let file =
        "{\"x\": NaN, \"n\": 123456789012345678901234, \"s\": \"\\\" NaN\"}\n{\"x\": -Infinity, \"n\": 1}\n{\"x\": 1}";
    assert_eq!(
        read("t.json", file, "'t.json'").0,
        "x,n,s\nNaN,123456789012345678901234,\"\"\" NaN\"\n-inf,1,\n1.0,,\n"
    );
}

#[test]
fn a_workbook_keeps_old_dates_and_refuses_damage() {
    let mut book = Workbook::new();
    let sheet = book.add_worksheet();
    sheet.write_row(0, 0, ["born", "x"]).unwrap();
    for (row, day) in [(1, -18124), (2, -1), (3, 18264)] {
        sheet.write_with_format(row, 0, day, &Format::new().set_num_format("yyyy-mm-dd")).unwrap();
        sheet.write(row, 1, row).unwrap();
    }
    sheet.write(5, 0, "Source: a register").unwrap();
    let (bytes, expected) = (book.save_to_buffer().unwrap(), "born,x\n1850-05-17,1\n1899-12-29,2\n1950-01-01,3\n");
    let (rows, notices) = read("t.xlsx", &bytes, "'t.xlsx'");
    assert_eq!(rows, expected);
    assert!(notices.contains("read_xlsx(path, keep_notes = true)"), "{notices}");

    let start = bytes.windows(10).position(|name| name == b"sheet1.xml").unwrap();
    for place in (start + 200..start + 400).step_by(7) {
        let mut damaged = bytes.clone();
        damaged[place] ^= 4;
        let output = outliers(folder_with(&[("t.xlsx", &damaged)]).path(), &["-c", "FROM 't.xlsx'"]);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.stdout == expected.as_bytes() || said.contains("cannot read t.xlsx"), "{said}");
    }
}

#[test]
fn footers_with_no_row_count_or_a_dictionary_at_zero_lose_no_row() {
    let folder = folder_with(&[]);
    let path = folder.path().join("t.parquet");
    let rows = RecordBatch::try_from_iter([("x", Arc::new(Int64Array::from_iter_values(0..100_000)) as ArrayRef)]);
    let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), rows.as_ref().unwrap().schema(), None).unwrap();
    writer.write(&rows.unwrap()).unwrap();
    let bytes = bytes::Bytes::from(writer.into_inner().unwrap());
    let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes).unwrap();
    let mut groups = footer.row_groups().to_vec();
    for chunk in groups[0].columns_mut() {
        let moved = chunk.clone().into_builder().set_data_page_offset(chunk.byte_range().0 as i64);
        *chunk = moved.set_dictionary_page_offset(Some(0)).build().unwrap();
    }
    let about = FileMetaData::new(1, 0, None, None, footer.file_metadata().schema_descr_ptr(), None);
    let mut file = bytes.to_vec();
    ParquetMetaDataWriter::new(&mut file, &ParquetMetaData::new(about, groups)).finish().unwrap();
    fs::write(path, file).unwrap();
    let sql = "SELECT count(x) AS n, sum(x) AS total FROM 't.parquet'";
    assert_eq!(printed(folder.path(), &["--threads", "4", "-c", sql]), "n,total\n100000,4999950000\n");
}

#[test]
fn statistics_hide_no_nan() {
    let folder = folder_with(&[]);
    let x: ArrayRef = Arc::new(Float64Array::from(vec![1.0, f64::NAN, 2.0, -f64::NAN, 1.0]));
    write_parquet(&folder.path().join("t.parquet"), &RecordBatch::try_from_iter([("x", x)]).unwrap());
    printed(folder.path(), &["-c", "COPY (FROM 't.parquet') TO 't.arrow'"]);
    for rest in [
        "WHERE x > 10",
        "WHERE x < 0",
        "WHERE x > 0 AND x < 2",
        "WHERE x NOT BETWEEN 0 AND 5",
        "ORDER BY x DESC LIMIT 1",
    ] {
        let rows = |file: &str| printed(folder.path(), &["-c", &format!("SELECT x FROM '{file}' {rest}")]);
        assert_eq!(rows("t.parquet"), rows("t.arrow"), "{rest}");
        assert!(rows("t.parquet").lines().count() > 1, "{rest}");
    }
    let external =
        "CREATE EXTERNAL TABLE e (x DOUBLE) STORED AS PARQUET LOCATION 't.parquet'; SELECT max(x) AS x FROM e";
    assert_eq!(printed(folder.path(), &["-c", external]), "x\nNaN\n");
}

#[test]
fn table_formats_are_refused_and_unfinished_parts_skipped() {
    for (mark, format) in
        [("t/_delta_log/0.json", "Delta"), ("t/.hoodie/p", "Hudi"), ("t/metadata/1-a.metadata.json", "Iceberg")]
    {
        let folder = folder_with(&[(mark, b"{}"), ("t/data/a.csv", b"x\n1\n")]);
        for path in ["t", "t/data", "t/data/*.csv", "**/*.csv"] {
            let said = complaint(folder.path(), &["-c", &format!("FROM read_csv('{path}')")]);
            assert!(said.contains(format), "{path}: {said}");
        }
    }
    let folder = folder_with(&[("t/k=1/a.csv", b"x\n1\n"), ("t/_temporary/0/b.csv", b"x\n2\n")]);
    let rows = printed(folder.path(), &["-c", "FROM read_csv('t/**/*.csv', filename = true)"]);
    assert_eq!(rows, "x,k,filename\n1,1,t/k=1/a.csv\n");
    assert_eq!(printed(folder.path(), &["-c", "FROM 't/_temporary/*/*.csv'"]), "x\n2\n");
}

#[test]
fn csv_output_has_no_formulas() {
    let formulas = ["=1+1", " =A1", "+SUM(A1)", "-2+LOG10 (3)", "@cmd|' /C calc'!A0"];
    let harmless = ["-5 below", "-5 below (or so)", "+44 20 5550", "+1(555)123", "@handle", "a=b"];
    let values: Vec<String> =
        formulas.iter().chain(&harmless).map(|text| format!("('{}')", text.replace('\'', "''"))).collect();
    let copy = format!("COPY (SELECT column1 AS \"=x\" FROM (VALUES {})) TO 'out.csv'", values.join(", "));
    let folder = folder_with(&[]);
    let lines =
        || fs::read_to_string(folder.path().join("out.csv")).unwrap().lines().map(String::from).collect::<Vec<_>>();

    let notices = String::from_utf8(outliers(folder.path(), &["-c", &copy]).stderr).unwrap();
    let escaped = ["=x"].iter().chain(&formulas).map(|text| format!("'{text}"));
    assert_eq!(lines(), escaped.chain(harmless.map(String::from)).collect::<Vec<_>>());
    assert!(notices.contains("before 6 cells"), "{notices}");
    printed(folder.path(), &["-c", &format!("{copy} OPTIONS (escape_formulas false)")]);
    assert_eq!(lines(), [&["=x"][..], &formulas, &harmless].concat());
}

#[test]
fn json_is_read_the_same_in_one_block_or_many() {
    let run =
        |text: &str, sql: &str| outliers(folder_with(&[("t.json", text.as_bytes())]).path(), &["t.json", "-c", sql]);
    let escaped = run(r#"{"\ud842\udfb7": "\uD842\uDFB7 \\ud842 \ud83d\ude00"}"#, "SELECT * FROM t");
    assert_eq!(String::from_utf8_lossy(&escaped.stdout), "\u{20bb7}\n\u{20bb7} \\ud842 \u{1f600}\n");

    // The rows take several blocks, and only the last one shows that `x` is no integer.
    let rows: String = (0..40_000).map(|x| format!("{{\"x\": {x}, \"note\": \"{:60}\"}}\n", "")).collect();
    let total = run(&format!("{rows}{{\"x\": 0.5, \"y\": NaN}}"), "SELECT sum(x) AS x, count(y) AS y FROM t");
    assert_eq!(total.stdout, b"x,y\n799980000.5,1\n");
    for (last, cause) in [
        (r#"{"x": [1]}"#, "in record 40001, under 'x', lists, objects and single values are mixed"),
        (r#""x, {}"#, "it is not valid JSON"),
        (r#"{"x": 1,}"#, "at line 40001"),
        ("7", "record 40001 is no object"),
    ] {
        let said = String::from_utf8(run(&format!("{rows}{last}"), "SELECT * FROM t").stderr).unwrap();
        assert!(said.contains(cause), "{said}");
    }
}
