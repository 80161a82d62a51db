//! The pages that we encode ourselves, read back by the Parquet library.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float32Array, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow::compute::{cast, concat_batches, sort};
use arrow::datatypes::DataType;
use datafusion_outliers::{Session, Target};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use proptest::prelude::*;
use proptest::sample::select;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::support::{floats, seeded};

/// A column of each type from these bits, among which NaN, both zeros and the types' ends can be.
fn table(bits: &[Option<i64>]) -> RecordBatch {
    let each = || bits.iter().copied();
    let longs: ArrayRef = Arc::new(each().collect::<Int64Array>());
    let ints: ArrayRef = Arc::new(each().map(|bits| bits.map(|bits| bits as i32)).collect::<Int32Array>());
    let text = |bits: i64| format!("é{:x}", bits >> 2).repeat(bits as usize % 4);
    RecordBatch::try_from_iter([
        ("time", cast(&longs, &"Timestamp(ns, \"UTC\")".parse().unwrap()).unwrap()),
        ("day", cast(&ints, &DataType::Date32).unwrap()),
        ("long", longs),
        ("int", ints),
        ("double", Arc::new(each().map(|bits| bits.map(|bits| f64::from_bits(bits as u64))).collect::<Float64Array>())),
        ("float", Arc::new(each().map(|bits| bits.map(|bits| f32::from_bits(bits as u32))).collect::<Float32Array>())),
        ("text", Arc::new(each().map(|bits| bits.map(text)).collect::<StringArray>())),
    ])
    .unwrap()
}

/// Returns how many row groups there were.
fn check_round_trip(table: &RecordBatch) -> usize {
    let (folder, session) = (
        tempfile::tempdir().unwrap(),
        Session::with_config(Session::config().with_target_partitions(1), None).unwrap(),
    );
    let target = Target::file(folder.path().join("t.parquet")).unwrap();
    let written = session.write(session.context().read_batch(table.clone()).unwrap(), &target);
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(written).unwrap();

    let file = ParquetRecordBatchReaderBuilder::try_new(File::open(target.path()).unwrap()).unwrap();
    let (footer, schema) = (Arc::clone(file.metadata()), Arc::clone(file.schema()));
    let read: Vec<RecordBatch> = file.build().unwrap().map(Result::unwrap).collect();
    assert!(concat_batches(&schema, &read).unwrap().columns() == table.columns());
    for (field, column) in schema.fields().iter().zip(table.columns()).filter(|_| footer.num_row_groups() == 1) {
        let statistics =
            StatisticsConverter::try_new(field.name(), &schema, footer.file_metadata().schema_descr()).unwrap();
        assert_eq!(statistics.row_group_null_counts(footer.row_groups()).unwrap().value(0), column.null_count() as u64);
        let stated = [statistics.row_group_mins(footer.row_groups()), statistics.row_group_maxes(footer.row_groups())];
        let is_float = field.data_type().is_floating();
        let has_none =
            column.null_count() == column.len() || (is_float && floats(column).into_iter().flatten().any(f64::is_nan));
        let sorted = sort(column, None).unwrap();
        for (stated, place) in stated.map(Result::unwrap).iter().zip([column.null_count(), column.len() - 1]) {
            match (has_none, is_float) {
                (true, _) => assert!(stated.is_null(0), "{field}"),
                (_, true) => assert_eq!(floats(stated)[0], floats(&sorted)[place]),
                _ => assert_eq!(stated, &sorted.slice(place, 1), "{field}"),
            }
        }
    }
    footer.num_row_groups()
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn every_bit_reads_back(
        rows in select(vec![1, 2, 9, 1025, 1153, 1154, 5000]),
        width in 0..=64u32,
        (is_rising, null_share, seed) in (any::<bool>(), select(vec![0.0, 0.3, 1.0]), any::<u64>()),
    ) {
        let (mut random, mut last) = (Xoshiro256PlusPlus::seed_from_u64(seed), 0i64);
        let bits = (0..rows).map(|_| {
            let drawn = random.random::<u64>().unbounded_shr(64 - width) as i64;
            last = if is_rising { last.wrapping_add(drawn) } else { drawn.wrapping_sub(3) };
            (!random.random_bool(null_share)).then_some(last)
        });
        check_round_trip(&table(&bits.collect::<Vec<_>>()));
    }
}

#[test]
fn a_column_that_outgrows_its_dictionary_goes_on_without_one() {
    let bits: Vec<Option<i64>> = (0..400_000).map(|row| Some(if row % 2 == 0 { 0 } else { row })).collect();
    assert_eq!(check_round_trip(&table(&bits).project(&[2, 4]).unwrap()), 2);
}

#[tokio::test]
async fn untouched_columns_are_copied_only_while_they_keep_their_rows() {
    let (folder, session) = (tempfile::tempdir().unwrap(), Session::new().unwrap());
    let all = table(&(0..260_000).map(|row| (row % 7 != 0).then_some(row * row % 1009)).collect::<Vec<_>>());
    std::fs::create_dir(folder.path().join("in")).unwrap();
    for (name, rows) in [("in/a.parquet", all.slice(0, 150_000)), ("in/b.parquet", all.slice(150_000, 110_000))] {
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        let properties = properties.set_max_row_group_row_count(Some(60_000)).build();
        let file = File::create(folder.path().join(name)).unwrap();
        let mut writer = ArrowWriter::try_new(file, rows.schema(), Some(properties)).unwrap();
        writer.write(&rows).unwrap();
        writer.close().unwrap();
    }
    session.add_table("t", folder.path().join("in")).unwrap();
    let out = folder.path().join("out.parquet");
    for (sql, copied) in [
        ("SELECT *, is_outlier_iqr(long, k = 0.1) AS odd FROM t", 7),
        ("SELECT * REPLACE (winsorize(int, 0.2) AS int) FROM t", 6),
        ("SELECT text, time, day, float, long AS int, int AS long FROM t", 4),
        ("SELECT *, is_outlier_iqr(long) AS odd FROM t WHERE long > 5", 0),
        ("SELECT *, is_outlier_iqr(long) AS odd FROM t ORDER BY long", 0),
        ("SELECT *, is_outlier_iqr(long) AS odd FROM t LIMIT 70000", 0),
    ] {
        let streamed = session.stream(session.sql(sql).await.unwrap()).await.unwrap();
        let expected = datafusion::physical_plan::common::collect(streamed).await.unwrap();
        session.write(session.sql(sql).await.unwrap(), &Target::file(&out).unwrap()).await.unwrap();
        let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(&out).unwrap()).unwrap();
        let chunks = reader.metadata().row_group(0).columns();
        assert_eq!(chunks.iter().filter(|chunk| chunk.compression() == Compression::SNAPPY).count(), copied, "{sql}");
        let found: Vec<RecordBatch> = reader.build().unwrap().map(Result::unwrap).collect();
        let [found, expected] = [found, expected].map(|all| concat_batches(all[0].schema_ref(), &all).unwrap());
        assert!(found.columns() == expected.columns(), "{sql}");
    }
}
