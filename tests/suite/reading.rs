//! Files as people save them, through the built binary.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Decimal128Array, Float64Array, Int32Array, Int64Array, ListArray, RecordBatch, StringArray,
};
use arrow::datatypes::Int64Type;
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};

use crate::binary::{command, complaint, folder_with, has_panicked, outliers, printed, write_parquet};

const ALL: &str = "SELECT * FROM t";
const TYPES: &str = "SELECT string_agg(data_type, ' ') AS types FROM information_schema.columns WHERE table_name = 't'";

fn result(file: impl AsRef<[u8]>, sql: &str) -> String {
    printed(folder_with(&[("t.csv", file.as_ref())]).path(), &["t.csv", "-c", sql])
}

fn refusal(file: impl AsRef<[u8]>, sql: &str) -> String {
    complaint(folder_with(&[("t.csv", file.as_ref())]).path(), &["t.csv", "-q", "-c", sql])
}

fn notices(file: &str) -> String {
    let output = outliers(folder_with(&[("t.csv", file.as_bytes())]).path(), &["t.csv", "-c", ALL]);
    assert!(output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}

#[test]
fn ordinary_files_give_what_a_clean_one_gives() {
    let clean = "name,fare,day\nAnn,1234.5,2024-01-31\n\"B, b\",,2024-02-01\nNA,-2.0,\n";
    for file in [
        clean,
        "\u{feff}name,fare,day\r\nAnn,1234.5,2024-01-31\r\n\"B, b\",NA,2024-02-01\r\nNA,-2,#N/A",
        "name,fare,day\rAnn,1.2345e3,2024/1/31\r\r\"B, b\",null,2024/2/1\r  \rNA,−2,\r,,\r,,\r",
        "sep=;\nname;fare;day\nAnn;1.234,5;31.01.2024\nB, b;n/a;01.02.2024\nNA;-2;\n",
        "name;fare;day;;\nAnn;1\u{a0}234,50;31/01/2024;;\nB, b;;01/02/2024;;\nNA;-2,0;;;\n;;;;\n",
        "Fares by day\nExported:,2024-03-01\n\nname,fare,day\nAnn,\"1,234.5\",1/31/2024\n\"B, b\",,2/1/2024\nNA,-2,\n",
        "Fares,,\n,,\n name , fare ,day \nAnn, 1234.5 ,31-Jan-2024\n\"B, b\",-,\"February 1, 2024\"\nNA,-2,\n",
        "name\tfare\tday\nAnn\t1234.5\t2024-01-31\nB, b\t\t2024-02-01\nNA\t-2\t\n",
        "name, fare, day\nAnn, 1234.5, 2024-01-31\n\"B, b\", , \"2024-02-01\"\nNA, -2, \n",
        "\"name\"|\"fare\"|\"day\"\n\"Ann\"|\"1234.5\"|\"2024-01-31\"\n\"B, \
         b\"|\"\"|\"2024-02-01\"\n\"NA\"|\"-2\"|\"\"\n",
    ] {
        assert_eq!(result(file, ALL), clean, "{file:?}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(result(utf16, ALL), clean);
}

#[test]
fn types_hold_for_the_whole_file() {
    // Several blocks, so that each finds another type.
    let rows = 400_000;
    let after = |first: &str, last: &str| format!("id,x\n{}0,{last}\n", format!("1,{first}\n").repeat(rows));
    assert_eq!(result(after("1", "2.5"), "SELECT sum(x) AS s FROM t"), "s\n400002.5\n");
    assert_eq!(result(after("", "2.5"), "SELECT count(x) AS n FROM t"), "n\n1\n");
    let counts = "SELECT x, count(*) AS n FROM t GROUP BY x ORDER BY n";
    assert_eq!(result(after("1.50", "abc"), counts), "x,n\nabc,1\n1.50,400000\n");
    assert_eq!(result(after("NA", "FR"), counts), "x,n\nFR,1\nNA,400000\n");
    assert_eq!(result(after("501", "00501"), counts), "x,n\n00501,1\n501,400000\n");
    assert_eq!(result(after("\"1,234\"", "\"0,5\""), counts), "x,n\n0.5,1\n1.234,400000\n");
    assert_eq!(result(after("03/04/2024", "13/04/2024"), counts), "x,n\n2024-04-13,1\n2024-04-03,400000\n");
    assert_has(&refusal(after("1", "abc"), "SELECT mad(x) FROM t"), "Line 400002 of t.csv has 'abc'");
}

#[test]
fn quoted_newlines_cross_no_block() {
    let file = format!(
        "n,note\n{}",
        (0..15_001).map(|n| format!("{n},\"{}\n7,\"\"x\"\"\"\n", "a".repeat(90))).collect::<String>()
    );
    assert_eq!(result(&file, "SELECT count(*) AS n, count(DISTINCT note) AS notes FROM t"), "n,notes\n15001,1\n");
    assert_eq!(result(&file, ALL), file);
}

#[test]
fn what_a_number_would_damage_stays_as_it_is() {
    let file = "zip,phone,long,huge,mixed,version,country\n\
                00501,+15551234567,9007199254740993,123456789012345678901,9007199254740993,1.2.10,NA\n\
                10001,+15557654321,1,2,0.5,1.3.11,NA\n";
    assert_eq!(result(file, ALL), file);
    assert_eq!(result(file, TYPES), "types\n\"Utf8 Utf8 Int64 Decimal128(38, 0) Utf8 Utf8 Utf8\"\n");
    assert_eq!(result("x\n9\nNA\n10\n", ALL), "x\n9\n\"\"\n10\n");
    assert_eq!(result("x\n9\n\"\"\n\nNaN\n-inf\n", ALL), "x\n9.0\n\"\"\nNaN\n-inf\n");
    for file in ["x\n1\n\n3\n", "x,y\n1,2\n,\n\n3,4\n"] {
        assert_has(&notices(file), "keep_empty_rows = true");
        assert_eq!(result(file, "SELECT count(*) AS n FROM read_csv('t.csv', keep_empty_rows = true)"), "n\n3\n");
    }
    assert_eq!(notices("x,y\n1,2\n\n3,4\n,\n,\n"), "");
    assert_eq!(result("x\r\n1\r\n\r\n3\r\n", "SELECT count(*) AS n FROM read_csv('t.csv', pad_rows = true)"), "n\n3\n");
    assert_eq!(result("ip;v\n192.168.100.200;1\n", ALL), "ip,v\n192.168.100.200,1\n");
    assert_eq!(result("size\n5\" nail\n6\n", ALL), "size\n\"5\"\" nail\"\n6\n");
    assert_eq!(result("x\n2,5\n3\n", ALL), "x\n2.5\n3.0\n");
    assert_eq!(result("note\na;b\nc;d\n", ALL), "note\na;b\nc;d\n");
}

#[test]
fn times_in_their_usual_spellings() {
    let file = "a,b,c,d\n2024-01-31 23:30,1/31/2024 11:30:05 PM,2024-01-31T23:30:00+01:00,09:05:00\n\
                2024-02-01,2/1/2024 12:00 AM,2024-02-01 00:00:00.123456789 UTC,9:05:00.5\n";
    let expected = "a,b,c,d\n2024-01-31T23:30:00,2024-01-31T23:30:05,2024-01-31T22:30:00Z,09:05:00\n\
                    2024-02-01T00:00:00,2024-02-01T00:00:00,2024-02-01T00:00:00.123456789Z,09:05:00.500\n";
    assert_eq!(result(file, ALL), expected);
}

#[test]
fn headers_are_told_apart() {
    assert_eq!(result(",v,v,v_2,V\n1,2,3,4,5\n", ALL), "unnamed_1,v,v_3,v_2,V\n1,2,3,4,5\n");
    assert_eq!(result(",value\n0,1.5\n1,2.5\n", ALL), "unnamed_1,value\n0,1.5\n1,2.5\n");
    assert_eq!(result("country,2019,2020\nFR,1,2\n", ALL), "country,2019,2020\nFR,1,2\n");
    assert_eq!(result(",0\n0,5\n1,7\n", ALL), "unnamed_1,0\n0,5\n1,7\n");
    assert_eq!(result("2000\n1500\n", ALL), "column_1\n2000\n1500\n");
    assert_eq!(result("Staff,,\nname,city,team\na,b,c\n", ALL), "name,city,team\na,b,c\n");
    assert_eq!(result("Report\n\nv\n1.5\n", ALL), "v\n1.5\n");
    assert_eq!(result("# made by a, b and c\nv,w\n1,2\n\x1a", ALL), "v,w\n1,2\n");
    let sparse = "name,city,\nann,rome,\nbob,oslo,\ncy,bern,late\ndi,bonn,3\ned,linz,4\n";
    assert_eq!(result(sparse, "SELECT count(name) AS n FROM t"), "n\n5\n");
    assert_has(&refusal("name\nSmith, John\nDoe, Jane\nRoe, Al\n", ALL), "line 2 has 2 cells");
    assert_eq!(result("0,1\n5,7\n", ALL), "0,1\n5,7\n");
    assert_eq!(result("1.5,7\n2.5,8\n", ALL), "column_1,column_2\n1.5,7\n2.5,8\n");
    assert_has(&notices("1.5,7\n2.5,8\n"), "header = true");
    assert_eq!(result("a,b\n", "SELECT a, is_outlier_iqr(b) AS flag FROM t"), "a,flag\n");
}

#[test]
fn what_is_ambiguous_stays_text_and_says_so() {
    for (file, remedy) in [
        ("x\n03/04/2024\n05/06/2024\n", "date_format"),
        ("x\n\"1,234\"\n\"5,678\"\n", "decimal = '.'"),
        ("id;x\n1;1.234\n2;5.678\n", "decimal = '.'"),
    ] {
        assert_eq!(result(file, "SELECT DISTINCT arrow_typeof(x) AS x FROM t"), "x\nUtf8\n");
        assert_has(&notices(file), remedy);
        assert_has(&refusal(file, "SELECT is_outlier_iqr(x) FROM t"), remedy);
    }
    assert_eq!(result("x,y\n\"1,234\",0.5\n", ALL), "x,y\n1234,0.5\n");
    assert_eq!(result("x;y\n1,234;0,5\n", ALL), "x,y\n1.234,0.5\n");
    assert_eq!(result("x\n1.234\n", "SELECT x * 2 AS x FROM t"), "x\n2.468\n");
}

#[test]
fn units_and_totals_do_not_pass_as_data() {
    assert_eq!(result("item,mass\n,kg\na,1\nb,2\n", ALL), "item,mass\na,1\nb,2\n");
    let units = "item,mass\nz,lost\na,1\nb,2\nc,4\n";
    assert_has(&notices(units), "Line 2 has 'lost'");
    assert_has(
        &refusal(units, "SELECT * FROM clean_outliers(t, action = 'cap', columns = [mass])"),
        "skip_lines = [2]",
    );

    let totals = "id,mass\n1,1\n2,2\n3,4\nTotal,7\n,\n";
    assert_eq!(result(totals, "SELECT sum(id) AS ids, max(mass) AS most FROM t"), "ids,most\n6,4\n");
    assert_has(&notices(totals), "line 5 holds the totals");
    assert_has(&refusal("id,mass\n1,1\n2,2\n3,3\nAverage,2\n", ALL), "line 5 has 'Average', so it may hold totals");
    assert_has(&refusal("id,mass\n1,1\n2,2\n3,4\n,7\n", ALL), "line 5 has the sums");
    for doubtful in ["a,1\nb,2\nc,4\nAll,7\n", "Total,7\na,1\nb,2\nc,4\n", "a,1\nb,2\nTotal,3\nSource: a survey,\n"] {
        assert_has(&refusal(format!("k,v\n{doubtful}"), ALL), "may hold totals");
    }
    assert_has(&refusal("firm,sales,staff\nShell,10,1\nBP,20,1\nTotal,77,2\n", ALL), "line 4 has 'Total'");
    for data in ["x\n1\n2\n3\n", "sex,n\nTotal,3\nMale,1\nTotal,4\n", "id,x\n1,1\n2,2\n3,4\n,9\n"] {
        assert_eq!(result(data, ALL), data);
    }
}

#[test]
fn bad_files_name_their_line_and_the_remedy() {
    let cases: [(&[u8], &str); 6] = [
        (
            b"a,b\n1,x\n2,caf\xe9\n",
            "line 3 has bytes that are not UTF-8. Name the encoding, as in read_csv(path, encoding",
        ),
        (b"a,b\r\n1,\"x\r\ny\"\r\n2,3,4\r\n5,6\r\n", "line 4 has 3 cells where the table has 2"),
        (b"a,b\n1,2\n3,4\n5", "line 4 has 1 cell where the table has 2: read_csv(path, pad_rows = true)"),
        (b"a,b\n1,2\n3,\"4\n5,6\n", "line 3 opens a quote that is never closed"),
        (b"a,b\n1,\"5 inch\n2,\"6 inch\n", "line 2 has a quoted cell with text after"),
        (b"\n\n", "it is empty"),
    ];
    for (file, expected) in cases {
        assert_has(&refusal(file, ALL), &format!("cannot read t.csv: {expected}"));
    }
}

#[test]
fn read_csv_overrides_each_choice() {
    let cases: [(&[u8], &str, &str); 15] = [
        (b"a:b\n1:2\n", "delimiter = ':'", "a,b\n1,2\n"),
        (b"a,b\n1,2\n", "header => false", "column_1,column_2\na,b\n1,2\n"),
        (b"a\ncaf\xe9\n", "encoding = 'latin1'", "a\ncafé\n"),
        (b"a,b\n-200,NA\n1,x\n", "null_values = [-200, 'x']", "a,b\n,NA\n1,\n"),
        (b"x,y\n1,2\na,b\n3,4\n", "skip = 2", "a,b\n3,4\n"),
        (b"a,b\nm,kg\n1,2\nend\n", "skip_lines = [2, 4]", "a,b\n1,2\n"),
        (b"a,b\n1,2\n3\n", "pad_rows = true", "a,b\n1,2\n3,\n"),
        (b"a\n\"1,234\"\n", "decimal = ','", "a\n1.234\n"),
        (b"a\n03/04/24\n", "date_format = '%d/%m/%y'", "a\n2024-04-03\n"),
        (b"A,b\n1.50,1.50\n", "text_columns = [a]", "A,b\n1.50,1.5\n"),
        (b"a,b\n\"x,1\n", "quote = ''", "a,b\n\"\"\"x\",1\n"),
        (b"a\n\"x\\\"y\"\n", "escape = '\\'", "a\n\"x\"\"y\"\n"),
        (b"a;b\n-200,0;-200\n1,5;2\n", "null_values = [-200]", "a,b\n,\n1.5,2\n"),
        (b"a,b\nx,1\ny,2\nTotal,3\n", "totals = false", "a,b\nx,1\ny,2\nTotal,3\n"),
        (b"a,b\n1,1\n2,2\nall,9\n", "totals = true", "a,b\n1,1\n2,2\n"),
    ];
    for (file, options, expected) in cases {
        assert_eq!(result(file, &format!("SELECT * FROM read_csv('t.csv', {options})")), expected, "{options}");
    }
    assert_eq!(
        result(
            "x\n1\n2\n3\n4\n100\n",
            "SELECT max(x) AS m FROM clean_outliers(read_csv('t.csv'), action = 'cap', method = 'iqr')"
        ),
        "m\n7\n"
    );
    assert_has(
        &refusal("a\n1\n", "SELECT * FROM read_csv('t.csv', sep = ';')"),
        "unknown option sep. The options are delimiter",
    );
    assert_has(&refusal("a\n1\n", "SELECT * FROM read_csv('t.csv', header = 2)"), "Give true or false");
}

#[test]
fn several_files_are_matched_by_name_in_the_order_of_their_numbers() {
    let folder = folder_with(&[
        ("d [1]/year=2024/part-10.CSV", b"hi;lo\n4,5;3\n"),
        ("d [1]/year=2024/part-2.csv", b"lo,hi\n1,2\n"),
        ("d [1]/year=__HIVE_DEFAULT_PARTITION__/ü.csv", b"lo\n5\n"),
        ("d [1]/_SUCCESS", b""),
        ("d [1]/.hidden.csv", b"lo,hi\n0,0\n"),
    ]);
    let run = |from: &str| printed(folder.path(), &["-c", &format!("SELECT * FROM '{from}'")]);
    assert_eq!(run("d [1]"), "lo,hi,year\n1,2.0,2024\n3,4.5,2024\n5,,\n");
    assert_eq!(run("d [1]/*/part-?.csv"), "lo,hi,year\n1,2,2024\n");
    assert_has(&complaint(folder.path(), &["-c", "SELECT * FROM '*.parquet'"]), "no file is there");
}

fn batch(columns: &[(&str, ArrayRef)]) -> RecordBatch {
    RecordBatch::try_from_iter(columns.to_vec()).unwrap()
}

#[test]
fn parquet_files_are_matched_by_name_and_lose_no_column() {
    let folder = tempfile::tempdir().unwrap();
    let (one, half): (ArrayRef, ArrayRef) =
        (Arc::new(Int32Array::from(vec![1])), Arc::new(Float64Array::from(vec![0.5])));
    let (long, text): (ArrayRef, ArrayRef) =
        (Arc::new(Int64Array::from(vec![1 << 40])), Arc::new(StringArray::from(vec!["x"])));
    write_parquet(&folder.path().join("d/k=a%2Fb/1.parquet"), &batch(&[("lo", one.clone()), ("hi", one.clone())]));
    write_parquet(
        &folder.path().join("d/k=c/2.PARQUET"),
        &batch(&[("hi", half.clone()), ("lo", long), ("new", text.clone())]),
    );
    write_parquet(&folder.path().join("twice.parquet"), &batch(&[("v", one.clone()), ("v", half)]));
    write_parquet(&folder.path().join("v.parquet"), &batch(&[("v", text)]));
    let run = |sql: &str| printed(folder.path(), &["d", "twice.parquet", "-c", sql]);
    assert_eq!(run("SELECT * FROM d"), "lo,hi,new,k\n1,1.0,,a/b\n1099511627776,0.5,x,c\n");
    assert_eq!(run("SELECT hi FROM d WHERE k = 'c'"), "hi\n0.5\n");
    assert_eq!(run("SELECT * FROM twice"), "v,v_2\n1,0.5\n");
    assert_has(
        &complaint(folder.path(), &["-c", "SELECT * FROM '*.parquet'"]),
        "the column v is Int32 in twice.parquet, but Utf8",
    );
}

#[test]
fn no_number_is_rounded_to_match_the_doubles_of_another_file() {
    let folder =
        folder_with(&[("j/1.json", b"{\"s\": {\"v\": 0.5}}"), ("j/2.json", b"{\"s\": {\"v\": 9007199254740993}}")]);
    let whole = |whole: i64| Arc::new(Int64Array::from(vec![whole])) as ArrayRef;
    let decimal = |digits| Arc::new(Decimal128Array::from(vec![digits]).with_precision_and_scale(38, 18).unwrap());
    for (name, values) in [
        ("exact", whole(1 << 60)),
        ("odd", whole((1 << 53) + 1)),
        ("greatest", whole(i64::MAX)),
        ("price", decimal(4_350_000_000_000_000_000)),
        ("fine", decimal(4_350_000_000_000_000_001)),
    ] {
        let files: [ArrayRef; 2] = [Arc::new(Float64Array::from(vec![0.5])), values];
        for (number, values) in files.into_iter().enumerate() {
            write_parquet(&folder.path().join(format!("{name}/{number}.parquet")), &batch(&[("v", values)]));
        }
    }
    assert_eq!(
        printed(folder.path(), &["t=exact", "-c", "SELECT max(v)::BIGINT AS v FROM t"]),
        "v\n1152921504606846976\n"
    );
    assert_eq!(printed(folder.path(), &["t=price", "-c", ALL]), "v\n0.5\n4.35\n");
    for (table, place) in [
        ("t=odd", "1.parquet: its column v"),
        ("t=greatest", "1.parquet: its column v"),
        ("t=fine", "1.parquet: its column v"),
        ("t=j", "2.json: its column s"),
    ] {
        assert_has(&complaint(folder.path(), &[table, "-c", ALL]), &format!("{place} has numbers with more digits"));
    }
}

#[test]
fn threads_that_share_a_row_group_give_each_row_once_and_in_order() {
    let folder = tempfile::tempdir().unwrap();
    for (number, ids) in [0..130_000, 130_000..130_000, 130_000..130_007, 130_007..170_000].into_iter().enumerate() {
        let noise = Int64Array::from_iter_values(ids.clone().map(|id: i64| id.wrapping_mul(0x5851_f42d_4c95_7f2d)));
        let lists = ids.clone().map(|id| (id % 5 > 0).then(|| vec![Some(id); id as usize % 3]));
        let columns: [(&str, ArrayRef); 3] = [
            ("id", Arc::new(Int64Array::from_iter_values(ids))),
            ("noise", Arc::new(noise)),
            ("list", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists))),
        ];
        write_parquet(&folder.path().join(format!("t/{number}.parquet")), &batch(&columns));
    }
    let line = |id: i64| format!("{id},{}\n", if id % 5 > 0 && id % 3 > 0 { id } else { -1 });
    for threads in ["2", "7"] {
        let run = |sql: &str| printed(folder.path(), &["t", "--threads", threads, "-c", sql]);
        let sql = "SELECT id, coalesce(list[1], -1) AS first FROM t";
        assert_has(&run(&format!("EXPLAIN FORMAT INDENT {sql}")), "0.parquet:1..");
        assert!(run(sql) == format!("id,first\n{}", (0..170_000).map(line).collect::<String>()), "{threads} threads");
        let sql = "SELECT count(*) AS n, quantile(id, 0.5) AS middle FROM t WHERE id BETWEEN 60000 AND 140000";
        assert_eq!(run(sql), "n,middle\n80001,100000.0\n");
    }
}

#[test]
fn compressed_text_json_and_standard_input() {
    let csv = "b;a\n1,5;x\n";
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(csv.as_bytes()).unwrap();
    let (gzip, zstd) = (gzip.finish().unwrap(), zstd::encode_all(csv.as_bytes(), 1).unwrap());
    let lines = format!("\u{feff}{}\r\n{{\"b\": 0.5, \"a\": \"x\"}}\n", "{\"b\": 1}\n".repeat(2000));
    let files: [(&str, &[u8]); 5] = [
        ("t.csv.GZ", &gzip),
        ("t.tsv.zst", &zstd),
        ("t.txt", csv.as_bytes()),
        ("t.json", br#"[{"b": 1.5, "a": "x"}]"#),
        ("t.jsonl", b"{\"b\": 1.5, \"a\": \"x\"}"),
    ];
    let folder = folder_with(
        &[&files[..], &[("late.ndjson", lines.as_bytes()), ("cut.csv.gz", &gzip[..gzip.len() - 9])]].concat(),
    );
    for (name, bytes) in files {
        assert_eq!(printed(folder.path(), &[name, "-c", ALL]), "b,a\n1.5,x\n", "{name}");
        let mut piped = command(folder.path(), &["-", "-c", "SELECT b, a FROM stdin"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        piped.stdin.take().unwrap().write_all(bytes).unwrap();
        assert_eq!(piped.wait_with_output().unwrap().stdout, b"b,a\n1.5,x\n", "{name}");
    }
    assert_eq!(
        printed(folder.path(), &["late.ndjson", "-c", "SELECT sum(b) AS b, max(a) AS a FROM late"]),
        "b,a\n2000.5,x\n"
    );
    assert_has(&complaint(folder.path(), &["-c", "SELECT * FROM 'cut.csv.gz'"]), "cannot read cut.csv.gz");
}

#[test]
fn what_one_file_shows_is_not_forced_on_another() {
    let folder = folder_with(&[
        ("1.csv", b"k;v\na;1,5\n"),
        ("2.csv", b"k,v\nb,1.234\n"),
        ("1.jsonl", br#"{"s": {"a": 1, "b": 2}, "n": 18446744073709551615, "l": [{"x": 1}, null]}"#),
        ("2.jsonl", br#"{"s": {"a": 0.5, "c": 3}, "m": 9007199254740993} {"m": 0.5}"#),
    ]);
    let run = |sql: &str| printed(folder.path(), &["--format", "ndjson", "-c", sql]);
    assert_eq!(run("SELECT v FROM '*.csv'"), "{\"v\":\"1,5\"}\n{\"v\":\"1.234\"}\n");
    let expected = [
        r#"{"s":{"a":1.0,"b":2,"c":null},"n":18446744073709551615,"l":[{"x":1},null],"m":null}"#,
        r#"{"s":{"a":0.5,"b":null,"c":3},"n":null,"l":null,"m":"9007199254740993"}"#,
    ];
    assert_eq!(run("SELECT * FROM '*.jsonl' LIMIT 2").lines().collect::<Vec<_>>(), expected);
}

#[test]
fn a_damaged_file_gives_rows_or_an_error() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["t.arrow", "t.parquet"] {
        printed(folder.path(), &["-c", "SELECT value, value::TEXT AS text FROM range(20)", "-o", name]);
        let whole = fs::read(folder.path().join(name)).unwrap();
        for place in (0..whole.len()).step_by(whole.len() / 40) {
            let mut damaged = whole.clone();
            damaged[place] ^= 0x7f;
            fs::write(folder.path().join(name), damaged).unwrap();
            let output = outliers(folder.path(), &[name, "-c", ALL]);
            let said = String::from_utf8_lossy(&output.stderr);
            let is_refused = output.status.code() == Some(1) && said.contains(name) && !has_panicked(&said);
            assert!(output.status.success() || is_refused, "{name}, byte {place}: {said}");
        }
    }
}

fn write_workbook(path: &Path) -> Result<(), rust_xlsxwriter::XlsxError> {
    let (mut book, day) = (Workbook::new(), Format::new().set_num_format("dd/mm/yy"));
    let sheet = book.add_worksheet().write(0, 0, "Fares")?.write_row(2, 0, ["zip", "fare", "day", "note"])?;
    sheet.write(3, 0, "00501")?.write(3, 1, 1.234)?.write_with_format(
        3,
        2,
        &ExcelDateTime::from_ymd(2024, 4, 3)?,
        &day,
    )?;
    sheet.write(3, 3, "a \"b\",\nc")?.write(4, 0, "10001")?.write(4, 1, 2)?.write(5, 0, "Total")?.write(5, 1, 3.234)?;
    book.add_worksheet().set_name("Other")?.write_column(1, 1, ["x", "1.10"])?;
    book.save(path)
}

#[test]
fn a_worksheet_is_read_like_its_csv() {
    let folder = folder_with(&[("fake.xlsx", b"a,b\n")]);
    write_workbook(&folder.path().join("t.xlsx")).unwrap();
    let run = |sql: &str| printed(folder.path(), &["t.xlsx", "-c", sql]);
    assert_eq!(run(ALL), "zip,fare,day,note\n00501,1.234,2024-04-03,\"a \"\"b\"\",\nc\"\n10001,2.0,,\n");
    assert_eq!(run("SELECT x FROM read_xlsx('t.xlsx', sheet = 'Other')"), "x\n1.10\n");
    assert_has(&complaint(folder.path(), &["-c", "SELECT * FROM 'fake.xlsx'"]), "it is no readable workbook");
}

#[test]
fn names_match_exactly_or_else_in_any_case() {
    let file = "MedInc,Zone,ab,AB\n1,a,1,2\n2,a,1,2\n3,a,1,2\n4,a,1,2\n100,b,1,2\n";
    for (sql, expected) in [
        ("SELECT MedInc, T.zone, ab, AB FROM T WHERE is_outlier_iqr(medinc)", "MedInc,Zone,ab,AB\n100,b,1,2\n"),
        ("SELECT max(MEDINC) AS Top FROM (SELECT cap_outliers(medinc) AS medinc FROM t) ORDER BY top", "Top\n7\n"),
        (
            "WITH C AS (SELECT * EXCLUDE (ZONE, ab, AB) FROM t) SELECT c.medinc FROM c ORDER BY medinc LIMIT 1",
            "MedInc\n1\n",
        ),
        ("SELECT * REPLACE (0 AS medinc) FROM t LIMIT 1", "MedInc,Zone,ab,AB\n0,a,1,2\n"),
        (
            "SELECT count(*) AS n FROM t a JOIN t b USING (zone) WHERE a.medinc < (SELECT max(medinc) FROM t WHERE \
             zone = a.zone)",
            "n\n12\n",
        ),
        (
            "SELECT max(medinc_original) AS m FROM clean_outliers(t, action = 'cap', columns = [medinc], audit = true)",
            "m\n100\n",
        ),
        ("WITH RECURSIVE r AS (SELECT 1 AS N UNION ALL SELECT n + 1 FROM r WHERE N < 2) SELECT n FROM r", "N\n1\n2\n"),
        (
            "CREATE VIEW V AS SELECT zone AS Z FROM t; SELECT z FROM v UNION SELECT 'c' ORDER BY z DESC LIMIT 1",
            "Z\nc\n",
        ),
        (
            "SELECT count(*) AS n FROM t NATURAL JOIN (SELECT 'b' AS zone) z JOIN (SELECT 100 AS MEDINC) m USING \
             (medinc)",
            "n\n1\n",
        ),
        (
            "CREATE TABLE c AS SELECT zone FROM t LIMIT 0; INSERT INTO c(zone) VALUES ('x'); SELECT * FROM c",
            "Zone\nx\n",
        ),
        ("CREATE TABLE c AS SELECT {'Age': 3} AS Info; SELECT info.age AS a FROM c", "a\n3\n"),
    ] {
        assert_eq!(result(file, sql), expected, "{sql}");
    }
    assert_has(&refusal(file, "SELECT 1 AS Total UNION BY NAME SELECT 2 AS total"), "differ only in case");
    assert_has(&refusal(file, "SELECT \"medinc\" FROM t"), "No field named medinc");
}

#[test]
fn a_file_that_a_script_has_written_is_read_anew() {
    for name in ["t.csv", "t.parquet"] {
        let folder = tempfile::tempdir().unwrap();
        let sql = format!(
            "COPY (SELECT 1 AS x) TO '{name}'; COPY (SELECT x + 1 AS x FROM '{name}') TO '{name}'; SELECT * FROM \
             '{name}'"
        );
        assert_eq!(printed(folder.path(), &["-c", &sql]), "x\n2\n");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}

#[test]
fn a_space_that_does_not_break_is_a_space_in_a_time() {
    assert_eq!(result("t,x\n2024-01-02\u{a0}3:04:05\u{202f}PM,1\n", "SELECT t FROM t"), "t\n2024-01-02T15:04:05\n");
}

#[test]
fn any_arithmetic_on_a_text_column_quotes_the_cell_that_made_it_text() {
    for sql in ["SELECT sum(Fare) FROM t", "SELECT fare * 2 FROM t"] {
        assert_has(&refusal("Fare,n\n1,1\n2,2\n3 EUR,3\n4,4\n", sql), "3 EUR");
    }
}

#[test]
fn an_empty_row_of_a_workbook_is_told_of_or_kept() {
    let folder = folder_with(&[]);
    printed(folder.path(), &["-c", "COPY (FROM (VALUES (1, 2), (NULL, NULL), (3, 4)) AS t(x, y)) TO 't.xlsx'"]);
    let output = outliers(folder.path(), &["-c", "FROM 't.xlsx'"]);
    assert_eq!(output.stdout, b"x,y\n1,2\n3,4\n");
    assert_has(&String::from_utf8(output.stderr).unwrap(), "keep_empty_rows = true");
    assert_eq!(
        printed(folder.path(), &["-c", "FROM read_xlsx('t.xlsx', keep_empty_rows = true)"]),
        "x,y\n1,2\n,\n3,4\n"
    );
}
