//! What the parser accepts is honoured, and anything else is refused by name.

use std::fs::{self, File};
use std::path::Path;

use datafusion_outliers::{Format, Session, message};
use parquet::basic::{Encoding, PageType};
use parquet::file::reader::{FileReader, SerializedFileReader};

use crate::binary::{complaint, folder_with, names_in, printed};

/// The last statement's rows as CSV, or the error's message.
pub(crate) async fn answer(session: &Session, sql: &str) -> Result<String, String> {
    let (rows, mut text) = (session.sql(sql).await.map_err(|error| message(&error))?, Vec::new());
    session.print(rows, Format::Csv, &mut text).await.map_err(|error| message(&error))?;
    Ok(String::from_utf8(text).unwrap())
}

async fn session_with_t() -> Session {
    let session = Session::new().unwrap();
    session.sql("CREATE TABLE t AS SELECT value AS x FROM range(4)").await.unwrap();
    session
}

#[tokio::test]
async fn a_query_may_begin_with_from() {
    let session = session_with_t().await;
    for (sql, expected) in [
        ("FROM t", "x\n0\n1\n2\n3\n"),
        ("FROM t WHERE x > 1 ORDER BY x DESC LIMIT 1", "x\n3\n"),
        ("FROM t SELECT x + 1 AS y WHERE x IS NOT DISTINCT FROM 2", "y\n3\n"),
        ("WITH u AS (FROM t WHERE x = 1) FROM u UNION ALL FROM (FROM t) WHERE x = 3 ORDER BY x", "x\n1\n3\n"),
        ("CREATE VIEW v AS FROM t WHERE x = 0; INSERT INTO t FROM v; SELECT count(*) AS n FROM t", "n\n5\n"),
        ("SELECT extract(year FROM DATE '2024-01-01') AS y, substring(('abc') FROM 2) AS s", "y,s\n2024,bc\n"),
    ] {
        assert_eq!(answer(&session, sql).await.as_deref(), Ok(expected), "{sql}");
    }
}

#[test]
fn a_file_is_never_replaced_by_one_without_columns() {
    let folder = folder_with(&[("own.csv", b"x\n1\n2\n3\n4\n100\n")]);
    printed(folder.path(), &["-c", "COPY (FROM clean_outliers('own.csv', action = 'drop')) TO 'own.csv'"]);
    for sql in ["COPY (SELECT FROM 'own.csv') TO 'own.csv'", "CREATE TABLE t AS SELECT FROM 'own.csv'"] {
        assert!(complaint(folder.path(), &["-c", sql]).contains("has no columns"), "{sql}");
    }
    assert_eq!(fs::read_to_string(folder.path().join("own.csv")).unwrap(), "x\n1\n2\n3\n4\n");
}

#[tokio::test]
async fn syntax_that_would_be_ignored_is_named() {
    let session = session_with_t().await;
    for (sql, name) in [
        ("SELECT * FROM t PREWHERE x > 1", "PREWHERE"),
        ("SELECT x FROM t GROUP BY x WITH ROLLUP", "WITH ROLLUP"),
        ("SELECT * FROM t FOR UPDATE", "FOR UPDATE"),
        ("SELECT * FROM t FORMAT JSON", "FORMAT"),
        ("SELECT * FROM t SETTINGS a = 1", "SETTINGS"),
        ("SELECT * ILIKE 'y%' FROM t", "ILIKE"),
        ("SELECT * REPLACE (cap_outliers(x) AS y) FROM t", "REPLACE names y"),
        ("SELECT * FROM t PARTITION (p0)", "PARTITION"),
        ("SELECT * FROM range(3) WITH ORDINALITY", "WITH ORDINALITY"),
        ("SELECT * FROM t AS u(y DOUBLE)", "a type in a table's alias"),
        ("SELECT * FROM t a JOIN t b", "JOIN without ON"),
        ("SELECT * FROM t POSITIONAL JOIN t b ON true", "POSITIONAL"),
        ("SELECT log1p(x) FILTER (WHERE x > 1) FROM t", "FILTER on a scalar function"),
        ("SELECT abs(x) OVER () FROM t", "OVER on a scalar function"),
        ("SELECT quantile(0.9)(x) FROM t", "a second list of arguments"),
        ("SELECT -INTERVAL '1 day 2 hours'", "a minus before an INTERVAL"),
        ("SELECT 0.1::FLOAT(53)", "FLOAT with more than 24 bits"),
        ("WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r LIMIT 3) SELECT * FROM r", "recursive CTE"),
        ("CREATE TABLE u (x INT PRIMARY KEY)", "PRIMARY KEY"),
        ("DELETE FROM t LIMIT 1", "DELETE with LIMIT"),
        ("DELETE FROM t WHERE x IN (SELECT 1)", "a subquery in DELETE or UPDATE"),
        ("UPDATE t SET x = 9 WHERE EXISTS (SELECT 1 FROM t u WHERE u.x > t.x)", "a subquery in DELETE or UPDATE"),
        ("DROP TEMPORARY TABLE t", "DROP with TEMPORARY"),
        ("SET datafusion.sql_parser.dialect = 'MySQL'", "dialect"),
        ("CREATE VIEW v AS SELECT avg(x) OVER (ORDER BY now() RANGE 3 PRECEDING) FROM t", "has no unit"),
    ] {
        let said = answer(&session, sql).await.unwrap_err();
        assert!(said.contains(name), "{sql}: {said}");
    }
    let unchanged = "DELETE FROM t WHERE false; UPDATE t SET x = 9 WHERE 1 = 0; SELECT sum(x) AS s FROM t";
    assert_eq!(answer(&session, unchanged).await.unwrap(), "s\n6\n");
    let changed = "DELETE FROM t WHERE x = 3; UPDATE t SET x = 9 WHERE x = 0; SELECT sum(x) AS s FROM t";
    assert_eq!(answer(&session, changed).await.unwrap(), "s\n12\n");
}

#[test]
fn any_window_over_dates_that_stayed_text_names_date_format() {
    let folder = folder_with(&[("t.csv", b"month,sales\n1/1/2015,1\n2/1/2015,2\n10/1/2015,3\n")]);
    let said = complaint(folder.path(), &["-q", "t.csv", "-c", "SELECT lag(sales) OVER (ORDER BY month) FROM t"]);
    assert!(said.contains("ordered by the column month") && said.contains("date_format"), "{said}");
}

#[test]
fn long_chains_work_up_to_a_stated_limit() {
    let here = Path::new(".");
    let chain = |term: &dyn Fn(usize) -> String, operator: &str, terms: usize| {
        format!("SELECT {} AS y FROM range(1, 2)", (0..terms).map(term).collect::<Vec<_>>().join(operator))
    };
    let (plain, compared) = (|_| "value".to_string(), |number| format!("value * 2 = {number}"));
    assert_eq!(printed(here, &["-c", &chain(&plain, " + ", 1000)]), "y\n1000\n");
    assert_eq!(printed(here, &["-c", &chain(&compared, " OR ", 990)]), "y\ntrue\n");
    let folder = tempfile::tempdir().unwrap();
    for operator in [" + ", " OR ", " UNION ALL SELECT ", " IS NULL = ", " || "] {
        fs::write(folder.path().join("long.sql"), chain(&plain, operator, 200_000)).unwrap();
        assert!(complaint(folder.path(), &["-f", "long.sql"]).contains("more than 1000 operators"), "{operator}");
    }
    let list = (0..5000).map(|number| format!("-{number}")).collect::<Vec<_>>().join(", ");
    assert_eq!(printed(here, &["-c", &format!("SELECT -7 IN ({list}) AS y")]), "y\ntrue\n");
}

#[test]
fn table_functions_nest_deeply() {
    // The work used to double with each level, which at this depth would exhaust any machine.
    let nested =
        (0..40).fold("t".to_string(), |inner, _| format!("clean_outliers({inner}, action = 'cap', method = 'iqr')"));
    let folder = folder_with(&[("t.csv", b"x\n1\n2\n3\n4\n100\n")]);
    assert_eq!(printed(folder.path(), &["t.csv", "-c", &format!("SELECT max(x) AS x FROM {nested}")]), "x\n7\n");
}

#[test]
fn a_sample_is_the_same_with_any_number_of_threads_and_keeps_the_order() {
    let folder = tempfile::tempdir().unwrap();
    printed(
        folder.path(),
        &["-c", "COPY (SELECT value AS id, value / 500 AS part FROM range(5000)) TO 't' PARTITIONED BY (part)"],
    );
    for size in ["5 PERCENT", "200 ROWS"] {
        let sql = format!("SELECT id FROM t TABLESAMPLE ({size})");
        let [one, three] = ["1", "3"].map(|threads| printed(folder.path(), &["t", "--threads", threads, "-c", &sql]));
        let ids: Vec<u32> = one.lines().skip(1).map(|id| id.parse().unwrap()).collect();
        assert!(one == three && ids.is_sorted() && (189..=311).contains(&ids.len()), "{size}: {ids:?}");
    }
}

#[test]
fn options_of_copy_that_would_have_no_effect_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    for (name, options, expected) in [
        ("x.parquet", "'format.crypto.file_encryption.encrypt_footer' true", "cannot encrypt"),
        ("x.parquet", "max_row_group_size 0", "max_row_group_size must be above 0"),
        ("x.parquet", "write_batch_size 0", "write_batch_size must be above 0"),
        ("x.parquet", "statistics_truncate_length 0", "statistics_truncate_length must be above 0"),
        ("x.parquet", "max_row_group_bytes 0", "max_row_group_bytes"),
        ("x.parquet", "pushdown_filters true", "no option pushdown_filters"),
        ("x.parquet", "'content_defined_chunking.enabled' true", "no option content_defined_chunking"),
        ("x.parquet", "statistics_enabled 'some'", "one of: none, chunk, page"),
        ("x.parquet", "bloom_filter_fpp 2", "bloom_filter_fpp must lie"),
        ("x.parquet", "encoding 'rle_dictionary'", "a dictionary cannot be given"),
        ("x.parquet", "encoding 'delta_binary_packed'", "cannot hold the column Note"),
        ("x.parquet", "'compression::absent' 'snappy'", "names the column absent"),
        ("x.parquet", "compression 'snappy', compression 'lz4'", "compression twice"),
        ("x.parquet", "mode 'append'", "needs a folder"),
        ("x/", "mode 'replace_partitions'", "needs PARTITIONED BY"),
        ("x/", "mode 'merge'", "give 'replace_all'"),
        ("x.csv", "comment '#'", "no option comment"),
        ("x.csv", "compression_level 3", "compression_level must be"),
        ("x.csv", "delimiter '||'", "one ASCII character"),
        ("x.csv", "date_format '%Q'", "no strftime format"),
        ("x.arrow", "compression 'zstd'", "no option compression"),
    ] {
        let sql = format!("COPY (SELECT 1 AS x, 'a' AS \"Note\") TO '{name}' OPTIONS ({options})");
        let said = complaint(folder.path(), &["-c", &sql]);
        assert!(said.contains(expected), "{options}: {said}");
    }
    assert_eq!(names_in(folder.path()), [""; 0]);
}

#[test]
fn options_of_copy_are_honoured() {
    let folder = tempfile::tempdir().unwrap();
    let copy = |name: &str, rows: &str, options: &str| {
        printed(folder.path(), &["--threads", "1", "-c", &format!("COPY ({rows}) TO '{name}' OPTIONS ({options})")]);
        folder.path().join(name)
    };
    let parquet = |options: &str| {
        let rows = "SELECT sin(value) AS \"X\", value % 9 AS n FROM range(30000)";
        SerializedFileReader::new(File::open(copy("x.parquet", rows, options)).unwrap()).unwrap()
    };

    let file = parquet("max_row_group_bytes 50000");
    let sizes: Vec<i64> = file.metadata().row_groups().iter().map(|group| group.compressed_size()).collect();
    assert!(sizes.iter().all(|&size| size <= 50_000) && (5..12).contains(&sizes.len()), "{sizes:?}");

    let pages = parquet("data_page_row_count_limit 1500").get_row_group(0).unwrap().get_column_page_reader(1).unwrap();
    let pages = pages.map(Result::unwrap).filter(|page| page.page_type() != PageType::DICTIONARY_PAGE);
    assert_eq!(pages.map(|page| page.num_values()).collect::<Vec<_>>(), [1500; 20]);

    let file = parquet("'encoding::X' 'byte_stream_split', 'metadata::Owner' 'me', skip_arrow_metadata true");
    let encodings: Vec<Encoding> = file.metadata().row_group(0).column(0).encodings().collect();
    assert!(encodings.contains(&Encoding::BYTE_STREAM_SPLIT) && !encodings.contains(&Encoding::RLE_DICTIONARY));
    let keys = file.metadata().file_metadata().key_value_metadata().unwrap().iter().map(|entry| entry.key.clone());
    assert_eq!(keys.collect::<Vec<_>>(), ["Owner"]);

    let csv = copy(
        "x.csv",
        "SELECT 'a\"b' AS t, NULL AS n",
        "terminator '\\r\\n', escape '!', null_value 'NA', delimiter '\\t'",
    );
    assert_eq!(fs::read_to_string(csv).unwrap(), "t\tn\r\n\"a!\"b\"\tNA\r\n");
    let size =
        |level| copy("x.csv.gz", "FROM range(5000)", &format!("compression_level {level}")).metadata().unwrap().len();
    assert!(size(0) > 2 * size(9));
}
