"""An untouched column keeps its type and its metadata."""

import datetime
import json

import duckdb
import fastparquet
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

FLAGGED = "COPY (SELECT *, is_outlier_iqr(x) AS odd FROM 'in.parquet' WHERE x > 0) TO 'out.parquet'"
POINT = bytes.fromhex("0101000000000000000000f03f0000000000000040")


def customers():
    grades = pd.Categorical(["high", "low", "high", "mid"], ["low", "mid", "unused", "high"], ordered=True)
    columns = {"x": [0.0, 1.0, 2.0, 3.0], "grade": grades, "visits": pd.array([1, None, 3, 4], "Int64")}
    return pd.DataFrame(columns, index=pd.Index(["a", "b", "c", "d"], name="customer"))


@pytest.mark.parametrize("read", [pd.read_parquet, lambda path: fastparquet.ParquetFile(str(path)).to_pandas()])
@pytest.mark.parametrize("options", ["", "OPTIONS (compression 'snappy')", "OPTIONS (compression 'gzip(3)')"])
def test_pandas_gets_back_its_index_and_ordered_categories(outliers, tmp_path, read, options):
    customers().to_parquet(tmp_path / "in.parquet")
    outliers(
        "CREATE TABLE t AS FROM clean_outliers('in.parquet', columns = [x], action = 'drop');"
        f"COPY (SELECT *, TIMESTAMP '2024-01-01' AS seen FROM t WHERE x > 0) TO 'out.parquet' {options}"
    )
    after = read(tmp_path / "out.parquet")
    assert list(after["grade"].cat.categories) == ["low", "mid", "unused", "high"]
    pd.testing.assert_frame_equal(after.drop(columns="seen"), customers().iloc[1:], check_index_type=False)


def test_pandas_metadata_follows_the_query(outliers, tmp_path):
    customers().to_parquet(tmp_path / "in.parquet")
    outliers("COPY (SELECT grade AS level, visits / 2.0 AS visits FROM 'in.parquet') TO 'out.parquet'")
    frame = pd.read_parquet(tmp_path / "out.parquet")
    assert (frame.index.name, frame["level"].cat.ordered, frame["visits"][0]) == (None, True, 0.5)

    outliers("COPY (FROM 'in.parquet') TO 'out.arrow'; COPY (FROM 'out.arrow') TO 'out.parquet'")
    pd.testing.assert_frame_equal(pyarrow.feather.read_feather(tmp_path / "out.arrow"), customers())
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), customers())
    assert "grade" in outliers("COPY (FROM 'in.parquet') TO 'out.parquet' OPTIONS (encoding 'plain')", fails=True)


def test_the_types_of_duckdb_come_back(outliers, tmp_path):
    duckdb.sql(
        """SELECT 1.0::DOUBLE AS x, INTERVAL '1 year 2 months 3 days 700 hours' AS term,
        [{'wait': INTERVAL '5 months 1 second'}, NULL] AS terms, 'POINT (1 2)'::GEOMETRY AS place,
        '{"a": 1}'::JSON AS document, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::UUID AS key,
        TIMETZ '12:00:00+00' AS noon"""
    ).write_parquet(str(tmp_path / "in.parquet"))
    outliers(FLAGGED)

    def described(name):
        rows = duckdb.sql(f"SELECT COLUMNS(lambda c: c != 'odd') FROM '{tmp_path / name}'")
        return rows.types, rows.select("COLUMNS(*)::VARCHAR").fetchall()

    assert described("out.parquet") == described("in.parquet")
    assert "the column t" in outliers("COPY (SELECT INTERVAL '1 microsecond' AS t) TO 'out.parquet'", fails=True)


def test_geoparquet_stays_geoparquet(outliers, tmp_path):
    def write(name, crs):
        column = {"encoding": "WKB", "geometry_types": [], "crs": crs}
        geo = {"version": "1.0.0", "primary_column": "place", "columns": {"place": column}}
        metadata = {"geo": json.dumps(geo), "licence": "CC0"}
        pq.write_table(pa.table({"x": [1.0], "place": [POINT]}, metadata=metadata), tmp_path / name)
        return geo

    geo = write("in.parquet", {"name": "one"})
    outliers(FLAGGED)
    metadata = pq.read_metadata(tmp_path / "out.parquet").metadata
    assert (json.loads(metadata[b"geo"]), metadata[b"licence"]) == (geo, b"CC0")
    outliers("COPY (SELECT x, encode(place, 'hex') AS place FROM 'in.parquet') TO 'out.parquet'")
    assert b"geo" not in pq.read_metadata(tmp_path / "out.parquet").metadata
    write("in2.parquet", {"name": "another"})
    for mixed in [
        "FROM 'in*.parquet'",
        "FROM 'in.parquet' UNION ALL FROM 'in2.parquet'",
        "CREATE TABLE t AS FROM 'in.parquet'; INSERT INTO t FROM 'in2.parquet'",
    ]:
        assert "coordinate systems" in outliers(mixed, fails=True)


def test_metadata_does_not_get_in_the_way_of_a_recursive_query(outliers, tmp_path):
    customers().to_parquet(tmp_path / "in.parquet")
    from_file = "SELECT visits AS n FROM 'in.parquet' WHERE x = 0 UNION ALL SELECT n + 1 FROM r WHERE n < 3"
    to_file = "SELECT 2 AS n UNION ALL SELECT visits FROM r JOIN 'in.parquet' ON visits = n + 1"
    for terms in [from_file, to_file]:
        assert outliers(f"WITH RECURSIVE r AS ({terms}) SELECT count(*) AS n FROM r") == "n\n3\n"


def test_the_categories_of_polars_can_be_written(outliers, tmp_path):
    pl.DataFrame({"kind": pl.Series(["a", None, "b"], dtype=pl.Categorical)}).write_ipc(tmp_path / "in.arrow")
    outliers("COPY (FROM 'in.arrow') TO 'out.parquet'")
    assert pl.read_parquet(tmp_path / "out.parquet")["kind"].to_list() == ["a", None, "b"]


def test_nested_times_keep_their_value(outliers, tmp_path):
    def round_trip(time, unit, **options):
        kind = pa.struct([("until", pa.timestamp(unit)), ("all", pa.list_(pa.timestamp(unit)))])
        table = pa.table({"x": [1.0, 2.0], "s": pa.array([{"until": time, "all": [time, None]}, None], kind)})
        pq.write_table(table, tmp_path / "in.parquet", store_schema=False, **options)
        outliers(FLAGGED)
        assert pq.read_table(tmp_path / "out.parquet")["s"].to_pylist() == table["s"].to_pylist()
        return pq.read_metadata(tmp_path / "out.parquet").schema.column(1).physical_type

    assert round_trip(datetime.datetime(9999, 12, 31), "us", use_deprecated_int96_timestamps=True) == "INT64"
    # Spark reads these, and no nanoseconds of 64 bits.
    assert round_trip(datetime.datetime(1960, 1, 2, 3), "us", use_deprecated_int96_timestamps=True) == "INT96"

    seconds = pa.array([[datetime.datetime(2024, 1, 1, 12)]], pa.list_(pa.timestamp("s")))
    pyarrow.feather.write_feather(pa.table({"times": seconds}), tmp_path / "in.arrow")
    outliers("COPY (FROM 'in.arrow') TO 'out.parquet'")
    assert duckdb.read_parquet(str(tmp_path / "out.parquet")).fetchall() == [(seconds[0].as_py(),)]


def test_field_ids_stay_and_do_not_repeat(outliers, tmp_path):
    schema = pa.schema([pa.field("x", pa.float64(), metadata={"PARQUET:field_id": "7", "unit": "kg"})])
    pq.write_table(pa.table({"x": [1.0]}, schema), tmp_path / "in.parquet")
    outliers("COPY (SELECT x, x AS again FROM 'in.parquet') TO 'out.parquet'")
    first, second = pq.read_schema(tmp_path / "out.parquet")
    assert (first.metadata, second.metadata) == ({b"PARQUET:field_id": b"7", b"unit": b"kg"}, {b"unit": b"kg"})


def test_a_page_that_fails_its_checksum_is_an_error(outliers, tmp_path):
    path, marker = tmp_path / "in.parquet", 0x1122334455667788
    options = {"compression": None, "use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
    pq.write_table(pa.table({"x": [marker, 1]}), path, **options)
    path.write_bytes(path.read_bytes().replace(marker.to_bytes(8, "little"), (marker + 1).to_bytes(8, "little")))
    complaint = outliers("SELECT sum(x) FROM 'in.parquet'", fails=True)
    assert "in.parquet" in complaint
    assert "checksum" in complaint
