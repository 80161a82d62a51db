//! Fits on Parquet pages, and fences in the scan, against the same queries on decoded batches. The session is a plain one.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::prelude::SessionContext;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterVersion};
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::{Layout, PLAIN, assert_alike, normal_rows, query, seeded, texts, uniform_rows};

const TYPES: [&str; 16] = [
    "Float64",
    "Float32",
    "Float16",
    "Int8",
    "Int16",
    "Int32",
    "Int64",
    "UInt8",
    "UInt16",
    "UInt32",
    "UInt64",
    "Decimal128(7, 2)",
    "Decimal128(15, 2)",
    "Decimal128(30, 2)",
    "Decimal256(50, 2)",
    "Timestamp(ms)",
];

const QUERIES: [&str; 12] = [
    "SELECT count(*) FROM t WHERE is_outlier_iqr(x)",
    "SELECT count(*) FROM t WHERE NOT is_outlier_mad(x, tail = 'upper')",
    "SELECT count(*), count(*) FILTER (WHERE is_outlier_zscore(x, threshold = 2)) FROM t",
    "SELECT count(*) FILTER (WHERE is_outlier_iqr(x) AND x IS NOT NULL), count(x) FROM t",
    "SELECT is_outlier_percentile(x) AS flag, count(*) FROM t GROUP BY flag ORDER BY flag",
    "SELECT quantile(x, 0.9), mad(x), auto_bounds(x) FROM t",
    "SELECT trimmed_mean(x), esd_bounds(x)['upper'] FROM t",
    "SELECT id, x, outlier_reason(x) FROM t WHERE is_outlier(x) ORDER BY id LIMIT 40",
    "SELECT count(*), sum(id) FROM t WHERE is_outlier(x, id, method = 'iqr', k = 1) AND id % 3 > 0",
    "SELECT zone, mad(x), quantile(x, 0.8) FROM t GROUP BY zone ORDER BY zone",
    "SELECT count(*), sum(id) FROM t WHERE is_outlier_iqr(x, by = zone)",
    "SELECT x IS NULL AS is_missing, count(*) FILTER (WHERE is_outlier_iqr(x)) FROM t GROUP BY 1 ORDER BY 1",
];

const OF_NUMBERS: [&str; 4] = [
    "SELECT * FROM outlier_summary(t, columns = [x], by = zone, method = 'iqr')",
    "SELECT * FROM outlier_summary((SELECT x FROM t))",
    "SELECT count(*) FROM t WHERE is_outlier_iqr(x, min = 3, max = 30)",
    "SELECT count(*), sum(id) FROM detect_outliers(t, method = 'mad', columns = [x]) WHERE is_outlier",
];

/// How a column is drawn and stored.
#[derive(Clone, Debug)]
struct Stored {
    data_type: &'static str,
    rows: usize,
    /// The values are multiples of this, so a large one gives many ties.
    step: f64,
    null_share: f64,
    is_sorted: bool,
    version: WriterVersion,
    /// A small limit makes a chunk fall back to plain pages, and 0 turns the dictionary off.
    dictionary_bytes: usize,
    rows_per_group: usize,
    files: usize,
}

fn stored() -> impl Strategy<Value = Stored> {
    let values = (
        select(&TYPES[..]),
        select(vec![1, 9, 3000, 30_000]),
        select(vec![1e-9, 0.01, 4.0]),
        select(vec![0.0, 0.0, 0.3, 1.0]),
    );
    let versions = select(vec![WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]);
    let layout =
        (prop::bool::weighted(0.2), versions, select(vec![0, 400, 1 << 20]), select(vec![2500, 1 << 20]), 1..4usize);
    (values, layout).prop_map(
        |((data_type, rows, step, null_share), (is_sorted, version, dictionary_bytes, rows_per_group, files))| Stored {
            data_type,
            rows,
            step,
            null_share,
            is_sorted,
            version,
            dictionary_bytes,
            rows_per_group,
            files,
        },
    )
}

impl Stored {
    fn column(&self) -> ArrayRef {
        let data_type: DataType = self.data_type.parse().unwrap();
        let rounded = |row: Vec<f64>| ((2.2 + 0.6 * row[0]).exp().min(120.0) / self.step).round() * self.step;
        let mut values: Vec<f64> = normal_rows(self.rows, 1, 1).into_iter().map(rounded).collect();
        if self.is_sorted {
            values.sort_by(f64::total_cmp);
        }
        let odd =
            [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 0.0].into_iter().filter(|_| data_type.is_floating());
        values.iter_mut().skip(5).step_by(501).zip(odd).for_each(|(value, odd)| *value = odd);
        let cells = values.into_iter().zip(uniform_rows(self.rows, 1, 2));
        let doubles: Float64Array = cells.map(|(value, draw)| (draw[0] >= self.null_share).then_some(value)).collect();
        let steps = if data_type.is_temporal() { DataType::Int64 } else { data_type.clone() };
        cast(&cast(&doubles, &steps).unwrap(), &data_type).unwrap()
    }

    fn write(&self, folder: &Path) {
        let ids = Arc::new(Int64Array::from_iter_values(0..self.rows as i64)) as ArrayRef;
        let zones: StringArray =
            (0..self.rows).map(|row| ["north", "south", "", "east"].get(row * row % 11 % 5).copied()).collect();
        let table = RecordBatch::try_from_iter([("id", ids), ("x", self.column()), ("zone", Arc::new(zones))]).unwrap();
        let properties = WriterProperties::builder()
            .set_writer_version(self.version)
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(self.dictionary_bytes > 0)
            .set_dictionary_page_size_limit(self.dictionary_bytes)
            .set_write_batch_size(100)
            .set_data_page_row_count_limit(700)
            .set_max_row_group_row_count(Some(self.rows_per_group))
            .build();
        for file in 0..self.files {
            let (start, end) = (self.rows * file / self.files, self.rows * (file + 1) / self.files);
            let out = File::create(folder.join(format!("{file}.parquet"))).unwrap();
            let mut writer = ArrowWriter::try_new(out, table.schema(), Some(properties.clone())).unwrap();
            writer.write(&table.slice(start, end - start)).unwrap();
            writer.close().unwrap();
        }
    }
}

async fn session(folder: &Path, lowering: &'static str) -> SessionContext {
    let ctx = Layout { partitions: 2, lowering, ..PLAIN }.session();
    ctx.register_parquet("t", folder.to_str().unwrap(), Default::default()).await.unwrap();
    ctx
}

async fn analyzed(ctx: &SessionContext, sql: &str) -> String {
    texts(query(ctx, &format!("EXPLAIN ANALYZE {sql}")).await.column(1)).concat()
}

async fn compare(stored: &Stored) {
    let folder = tempfile::tempdir().unwrap();
    stored.write(folder.path());
    let (on_pages, on_batches) = (session(folder.path(), "pages").await, session(folder.path(), "replay").await);
    let plan = analyzed(&on_pages, QUERIES[5]).await;
    assert!(plan.contains("page_columns=1"), "{plan}");
    for sql in QUERIES.iter().chain(OF_NUMBERS.iter().filter(|_| !stored.data_type.starts_with("Timestamp"))) {
        let (found, expected) = (query(&on_pages, sql).await, query(&on_batches, sql).await);
        found.columns().iter().zip(expected.columns()).for_each(|(found, expected)| assert_alike(found, expected, sql));
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn pages_give_what_batches_do(stored in stored()) {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(compare(&stored));
    }
}

const LARGE: Stored = Stored {
    data_type: "Float64",
    rows: 160_000,
    step: 1e-9,
    null_share: 0.1,
    is_sorted: false,
    version: WriterVersion::PARQUET_1_0,
    dictionary_bytes: 400,
    rows_per_group: 20_000,
    files: 1,
};

#[tokio::test]
async fn a_column_that_is_large_enough_for_narrow_windows_gives_the_same() {
    compare(&LARGE).await;
    compare(&Stored { data_type: "Decimal128(15, 2)", step: 0.01, ..LARGE }).await;
}

#[tokio::test]
async fn groups_are_counted_on_pages() {
    let (folder, stored) =
        (tempfile::tempdir().unwrap(), Stored { rows: 30_000, step: 0.01, dictionary_bytes: 1 << 20, ..LARGE });
    compare(&stored).await;
    stored.write(folder.path());
    let plan = analyzed(&session(folder.path(), "pages").await, QUERIES[10]).await;
    assert!(plan.contains("page_columns=2"), "{plan}");
}

#[tokio::test]
async fn a_count_reads_no_rows_and_a_list_of_outliers_only_theirs() {
    let folder = tempfile::tempdir().unwrap();
    LARGE.write(folder.path());
    let ctx = session(folder.path(), "pages").await;
    let scanned_rows = |plan: &str| {
        let scan = plan.lines().find(|line| line.contains("DataSourceExec")).unwrap();
        scan.split_once("output_rows=").map(|(_, rest)| rest.split(',').next().unwrap().to_string())
    };
    assert_eq!(scanned_rows(&analyzed(&ctx, QUERIES[0]).await), None);
    // Only the two infinities and the NaN lie so far out.
    let listed = analyzed(&ctx, "SELECT id FROM t WHERE is_outlier_iqr(x, k = 99)").await;
    assert!(scanned_rows(&listed).is_some_and(|rows| rows.parse::<u32>().unwrap() <= 3), "{listed}");
}

#[tokio::test]
async fn a_zone_that_the_table_adds_and_a_limit_beyond_the_type_are_honoured() {
    let cases = [
        ("Timestamp(ns)", "(x TIMESTAMPTZ)", "SELECT iqr_bounds(x) FROM u"),
        ("Float32", "", "SELECT count(*) FROM u WHERE is_outlier_iqr(x, min = 1e39)"),
    ];
    for (data_type, columns, sql) in cases {
        let (folder, mut answers) = (tempfile::tempdir().unwrap(), Vec::new());
        Stored { data_type, rows: 3000, ..LARGE }.write(folder.path());
        for lowering in ["pages", "replay"] {
            let ctx = session(folder.path(), lowering).await;
            query(&ctx, "SET datafusion.execution.time_zone = '+05:00'").await;
            query(
                &ctx,
                &format!("CREATE EXTERNAL TABLE u {columns} STORED AS PARQUET LOCATION '{}/'", folder.path().display()),
            )
            .await;
            answers.push(query(&ctx, sql).await);
        }
        assert_eq!(answers[0], answers[1], "{sql}");
    }
}
