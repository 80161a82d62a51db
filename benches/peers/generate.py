"""Writes a workload's input: `generate.py WORKLOAD ROWS FILE`."""

import math
import os
import shutil
import sys
from functools import partial
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from workloads import Input, discover

SEED = 1


def generate(source: Input, rows: int, path: Path) -> None:
    table = pa.table(source.columns(rows, SEED))
    write = partial(
        pq.write_table,
        row_group_size=source.rows_a_group,
        use_dictionary=[name for name in table.column_names if name not in source.steady],
        column_encoding=dict.fromkeys(source.steady, "DELTA_BINARY_PACKED"),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    # A file under its final name is reused, so it must be whole.
    unfinished = path.with_suffix(f".{os.getpid()}.tmp")
    try:
        if path.suffix == ".csv":
            pl.DataFrame(table).write_csv(unfinished, datetime_format="%Y-%m-%d %H:%M:%S")
        elif path.suffix == ".jsonl":
            pl.DataFrame(table).write_ndjson(unfinished)
        elif source.files > 1:
            unfinished.mkdir()
            each = math.ceil(rows / source.files)
            for start in range(0, rows, each):
                write(table.slice(start, each), unfinished / f"{start:012}.parquet")
        else:
            write(table, unfinished)
        unfinished.replace(path)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.unlink(missing_ok=True)


if __name__ == "__main__":
    generate(discover()[sys.argv[1]].input, int(sys.argv[2]), Path(sys.argv[3]))
