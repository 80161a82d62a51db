"""Every common reader gives back the cells that went in."""

import datetime
import decimal
import os
from pathlib import Path

import duckdb
import fastparquet
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 120_000


def ordinary_table():
    """Has columns that get a dictionary and columns that do not, each with and without NULLs."""
    random = np.random.default_rng(1)
    columns = {
        "id": np.arange(ROWS),
        "wide": random.integers(-(2**62), 2**62, ROWS),
        "narrow": random.integers(-(2**31), 2**31, ROWS, dtype=np.int32),
        "zone": random.integers(1, 266, ROWS),
        "double": random.normal(size=ROWS),
        "single": random.normal(size=ROWS).astype(np.float32),
        "fare": np.round(random.lognormal(2, 0.5, ROWS), 1),
        "time": np.datetime64("2024-01-01", "us") + np.cumsum(random.integers(0, 10**7, ROWS)),
        "vendor": random.choice(["Yellow", "Grün", "", "a long name of a vendor"], ROWS),
        "note": np.char.add("n", random.integers(0, 10**9, ROWS).astype(str)),
        "flag": random.random(ROWS) < 0.3,
    }
    with_nulls = {f"{name}_or_null": pa.array(own, mask=random.random(ROWS) < 0.1) for name, own in columns.items()}
    return pa.table(columns | with_nulls)


def with_fastparquet(path):
    with path.open("rb") as file:
        return pa.Table.from_pandas(fastparquet.ParquetFile(file).to_pandas())


READERS = {
    "pyarrow": pq.read_table,
    "duckdb": lambda path: pa.table(duckdb.read_parquet(str(path))),
    "polars": lambda path: pl.read_parquet(path).to_arrow(),
    "fastparquet": with_fastparquet,
}
NEWER_ENCODINGS = {"id": "DELTA_BINARY_PACKED", "double": "BYTE_STREAM_SPLIT"}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("left_out", [[], ["note", "note_or_null"]])
@pytest.mark.parametrize("rows", ["", "WHERE id % 7 >= 0"], ids=["copied", "encoded"])
def test_readers_agree_cell_for_cell(outliers, tmp_path, reader, version, left_out, rows):
    table = ordinary_table().drop_columns(left_out)
    dictionaries = [name for name in table.column_names if name not in NEWER_ENCODINGS]
    options = {"use_dictionary": dictionaries, "column_encoding": NEWER_ENCODINGS, "data_page_version": version}
    pq.write_table(table, tmp_path / "in.parquet", **options)
    outliers(f"COPY (SELECT *, is_outlier_iqr(fare) AS odd FROM 'in.parquet' {rows}) TO 'out.parquet'")

    assert READERS[reader](tmp_path / "out.parquet").drop_columns("odd").cast(table.schema).equals(table)
    group = pq.read_metadata(tmp_path / "out.parquet").row_group(0)
    encodings = {encoding for place in range(group.num_columns) for encoding in group.column(place).encodings}
    assert encodings <= {"PLAIN", "RLE", "RLE_DICTIONARY"}


def test_the_files_of_parquet_testing_survive_a_round_trip(outliers, tmp_path):
    paths = sorted(Path(os.environ["OUTLIERS_DATA"], "parquet-testing").glob("*.parquet"))
    assert len(paths) >= 30
    for path in paths:
        outliers(f"COPY (FROM '{path}') TO 'out.parquet'")
        before = pq.read_table(path)
        if path.name == "int96_from_spark.parquet":
            # pyarrow overflows on the last value, in the year 290000, which the file's description gives.
            times = pq.read_table(path, coerce_int96_timestamp_unit="us")["a"].cast("int64").to_pylist()
            before = pa.table({"a": pa.array([*times[:-1], 9089380393200000000], pa.timestamp("us"))})
        after = pq.read_table(tmp_path / "out.parquet")
        assert after.schema.equals(before.schema), path.name
        for name, old, new in zip(before.column_names, before.columns, after.columns, strict=True):
            # As text, NaN equals itself.
            assert old.equals(new) or repr(old.to_pylist()) == repr(new.to_pylist()), (path.name, name)


def test_a_workbook_has_text_as_text_and_no_changed_number(outliers, tmp_path):
    moment = datetime.datetime(2024, 2, 29, 13, 14, 15, 250_000)
    cells = {
        "formula": ("=1+1", "=1+1"),
        "zip": ("00501", "00501"),
        "double": (0.1 + 0.2, 0.1 + 0.2),
        "infinite": (float("inf"), "inf"),
        "whole": (123_456_789_012_345, 123_456_789_012_345),
        "long": (1_234_567_890_123_456_789, "1234567890123456789"),
        "money": (decimal.Decimal("12.50"), 12.5),
        "day": (moment.date(), datetime.datetime(2024, 2, 29)),
        "old": (datetime.date(1850, 5, 17), "1850-05-17"),
        "moment": (moment, moment),
        "fine": (moment.replace(microsecond=1), "2024-02-29T13:14:15.000001"),
        "truth": (True, True),
    }
    pq.write_table(pa.table({name: [cell, None, cell] for name, (cell, _) in cells.items()}), tmp_path / "in.parquet")
    outliers("COPY (FROM 'in.parquet') TO 'out.xlsx'")

    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    expected = tuple(cell for _, cell in cells.values())
    assert list(sheet.values) == [tuple(cells), expected, (None,) * len(cells), expected]
    assert sheet["A2"].data_type == "s"
    assert pd.read_excel(tmp_path / "out.xlsx").shape == (3, len(cells))
    assert "1,048,575 rows" in outliers("COPY (SELECT NULL AS x FROM range(1048576)) TO 'big.xlsx'", fails=True)
    assert "the column x" in outliers("COPY (SELECT repeat('a', 40000) AS x) TO 'big.xlsx'", fails=True)
    assert not (tmp_path / "big.xlsx").exists()
