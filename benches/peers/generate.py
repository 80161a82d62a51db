"""Writes a workload's input: `generate.py WORKLOAD ROWS FILE`."""

import os
import sys
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from workloads import discover

SEED = 1


def generate(workload: str, rows: int, path: Path) -> None:
    table = pa.table(discover()[workload].input.columns(rows, SEED))
    path.parent.mkdir(parents=True, exist_ok=True)
    # A file under its final name is reused, so it must be whole.
    unfinished = path.with_suffix(f".{os.getpid()}.tmp")
    try:
        if path.suffix == ".csv":
            pl.DataFrame(table).write_csv(unfinished, datetime_format="%Y-%m-%d %H:%M:%S")
        else:
            pq.write_table(table, unfinished)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


if __name__ == "__main__":
    generate(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
