"""Building a cleaned Parquet file. Everyone reads and writes on the clock, with zstd at their own default level."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from workloads import Input, Run, Workload, output_of
from workloads.one_column import SUM_TOLERANCE, Values, quartiles


def trips(rows: int, seed: int) -> dict[str, object]:
    import numpy as np

    random = np.random.default_rng(seed)
    miles = np.round(random.lognormal(0.7, 0.8, rows), 2)
    fare = np.round(3 + 2.6 * miles * random.lognormal(0, 0.2, rows), 2)
    seconds = np.cumsum(random.integers(0, 12, rows)).astype("timedelta64[s]")
    return {
        "id": np.arange(rows),
        "pickup": (np.datetime64("2024-01-01T00:00:00") + seconds).astype("datetime64[us]"),
        "vendor": random.choice(["Yellow", "Green", "Black Car", "Shared"], rows),
        "zone": random.integers(1, 266, rows),
        "passengers": random.integers(1, 7, rows),
        "miles": miles,
        "fare": fare,
        "tip": np.round(fare * random.choice([0, 0.15, 0.2, 0.25], rows), 2),
        "longitude": np.round(random.normal(-73.97, 0.04, rows), 6),
    }


def total_fare(path: Path) -> float:
    import polars as pl

    return float(pl.scan_parquet(output_of(path)).select(pl.sum("fare")).collect().item())


def polars(action: str, is_eager: bool, path: Path, _threads: int) -> Run:
    import polars as pl

    def run() -> Callable[[], float]:
        rows = pl.scan_csv(path, try_parse_dates=True) if path.suffix == ".csv" else pl.scan_parquet(path)
        rows = rows.collect().lazy() if is_eager else rows
        fare: Values = pl.col("fare")
        q1, q3 = rows.select(q.alias(str(n)) for n, q in enumerate(quartiles(fare))).collect().row(0)
        lower, upper = q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1)
        cleaned = {
            "drop": rows.filter(fare.is_between(lower, upper)),
            "flag": rows.with_columns(is_outlier=~fare.is_between(lower, upper)),
            "cap": rows.with_columns(fare.clip(lower, upper)),
        }
        cleaned[action].sink_parquet(output_of(path), compression="zstd")
        return partial(total_fare, path)

    return run


def duckdb(is_eager: bool, path: Path, threads: int) -> Run:
    import duckdb

    connection = duckdb.connect(config={"threads": threads})
    connection.execute("SET enable_progress_bar = false")
    (connection.read_csv if path.suffix == ".csv" else connection.read_parquet)(str(path)).create_view("file")

    def run() -> Callable[[], float]:
        connection.execute(f"CREATE OR REPLACE {'TABLE' if is_eager else 'VIEW'} t AS FROM file")
        [((q1, q3),)] = connection.execute("SELECT quantile_cont(fare, [0.25, 0.75]) FROM t").fetchall()
        kept = connection.sql(f"FROM t WHERE fare BETWEEN {q1 - 1.5 * (q3 - q1):.17e} AND {q3 + 1.5 * (q3 - q1):.17e}")
        kept.write_parquet(str(output_of(path)), compression="zstd")
        return partial(total_fare, path)

    return run


TRIPS = Input("trips", 5_000_000, trips)
QUERIES = {
    "drop": "SELECT * FROM t WHERE NOT is_outlier_iqr(fare)",
    "flag": "SELECT *, is_outlier_iqr(fare) AS is_outlier FROM t",
    "cap": "SELECT * REPLACE (cap_outliers(fare) AS fare) FROM t",
}


def cleaning(action: str, source: Input, target: float, **peers: Callable[[Path, int], Run]) -> Workload:
    return Workload(
        f"{action} 5M trips, {source.extension} to parquet",
        source,
        f"COPY ({QUERIES[action]}) TO $out; SELECT count(*) FROM $out",
        {name.replace("_", " "): peer for name, peer in peers.items()},
        target=target,
        tolerance=SUM_TOLERANCE,
        check_sql="SELECT sum(fare) FROM $out",
    )


def duckdb_quartiles(path: Path, threads: int) -> Run:
    import duckdb

    connection = duckdb.connect(config={"threads": threads})
    sql = "SELECT q[2] - q[1] FROM (SELECT quantile_cont(fare, [0.25, 0.75]) AS q FROM read_json(?))"
    return lambda: connection.execute(sql, [str(path)]).fetchall()[0][0]


WORKLOADS = [
    Workload(
        "quartiles of 1M JSON lines",
        replace(TRIPS, rows=1_000_000, extension="jsonl"),
        "SELECT iqr(fare) FROM t",
        {"DuckDB": duckdb_quartiles},
        target=0.5,
        tolerance=SUM_TOLERANCE,
    ),
    cleaning("drop", TRIPS, 1.5, Polars=partial(polars, "drop", False), DuckDB=partial(duckdb, False)),
    cleaning("flag", TRIPS, 2.5, Polars=partial(polars, "flag", False)),
    cleaning("cap", TRIPS, 2, Polars=partial(polars, "cap", False)),
    cleaning(
        "drop",
        replace(TRIPS, extension="csv"),
        2,
        DuckDB=partial(duckdb, False),
        DuckDB_through_a_table=partial(duckdb, True),
        Polars=partial(polars, "drop", True),
    ),
]
