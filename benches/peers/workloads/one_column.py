"""Rules and aggregates for one column. Everyone reads the Parquet file on the clock."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from workloads import Input, Peer, Run, Workload

ROWS = 20_000_000
ZONES = 265
ROWS_PER_KEY = 100
# A modified z-score of 3.5, in MADs.
MAD_REACH = 3.5 / 0.6744897501960817
# Sums of floats depend on the order of addition.
SUM_TOLERANCE = 1e-9

# A Polars expression or Series, or a NumPy array: the rules below need only their operators.
Values: TypeAlias = Any
Formula = Callable[[Values], Values]
# From a column to its statistics.
Fit = Callable[[Values], tuple[Values, ...]]
# From a column and its statistics to one number.
Use = Callable[..., Values]


def fares(steps_per_unit: int | None, rows: int, seed: int) -> dict[str, object]:
    import numpy as np

    random = np.random.default_rng(seed)
    x = random.lognormal(2.2, 0.6, rows)
    popularity = 1 / np.arange(1, ZONES + 1)
    return {
        "x": x if steps_per_unit is None else np.round(x * steps_per_unit) / steps_per_unit,
        "zone": random.choice(ZONES, rows, p=popularity / popularity.sum()),
        "key": random.integers(max(1, rows // ROWS_PER_KEY), size=rows),
    }


CONTINUOUS = Input("fares", ROWS, partial(fares, None))
CENTS = Input("fares-cents", ROWS, partial(fares, 100))
# In small groups many prices lie on a fence, and libraries that interpolate an ulp apart judge them differently.
# Steps of 1/128 tie about as often as cents but are exact in binary, so the counts must agree to the row.
BINARY_CENTS = Input("fares-128ths", ROWS, partial(fares, 128))


def fences(q1: Values, q3: Values) -> tuple[Values, Values]:
    return q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1)


def beyond(x: Values, lower: Values, upper: Values) -> Values:
    return ((x < lower) | (x > upper)).sum()


def beyond_fences(x: Values, q1: Values, q3: Values) -> Values:
    return beyond(x, *fences(q1, q3))


def zscore_fences(x: Values) -> tuple[Values, Values]:
    mean, reach = x.mean(), 3 * x.std(ddof=1)
    return mean - reach, mean + reach


def quartiles(x: Values) -> tuple[Values, Values]:
    return x.quantile(0.25, interpolation="linear"), x.quantile(0.75, interpolation="linear")


def count_iqr(x: Values) -> Values:
    return beyond_fences(x, *quartiles(x))


def count_mad(x: Values) -> Values:
    deviation = (x - x.median()).abs()
    return (deviation > MAD_REACH * deviation.median()).sum()


def count_zscore(x: Values) -> Values:
    return beyond(x, *zscore_fences(x))


def mad(x: Values) -> Values:
    return (x - x.median()).abs().median()


def iqr(x: Values) -> Values:
    q1, q3 = quartiles(x)
    return q3 - q1


def polars_lazy(formula: Formula, path: Path, _threads: int) -> Run:
    import polars as pl

    return lambda: pl.scan_parquet(path).select(formula(pl.col("x"))).collect().item()


def polars_eager(formula: Formula, path: Path, _threads: int) -> Run:
    import polars as pl

    return lambda: formula(pl.read_parquet(path, columns=["x"])["x"])


def polars_per_group(formula: Formula, by: str, path: Path, _threads: int) -> Run:
    import polars as pl

    return lambda: pl.scan_parquet(path).group_by(by).agg(m=formula(pl.col("x"))).select(pl.sum("m")).collect().item()


def polars_join(by: str, path: Path, _threads: int, fit: Fit = quartiles, use: Use = beyond_fences) -> Run:
    import polars as pl

    def run() -> float:
        table = pl.scan_parquet(path)
        statistics = {f"s{number}": statistic for number, statistic in enumerate(fit(pl.col("x")))}
        joined = table.join(table.group_by(by).agg(**statistics), on=by)
        return float(joined.select(use(pl.col("x"), *map(pl.col, statistics))).collect().item())

    return run


def duckdb_sql(sql: str, path: Path, threads: int) -> Run:
    import duckdb

    connection = duckdb.connect(config={"threads": threads})
    connection.execute("SET enable_progress_bar = false")
    connection.read_parquet(str(path)).create_view("t")
    return lambda: connection.execute(sql).fetchall()[0][0]


def numpy_array(formula: Formula, path: Path, threads: int) -> Run:
    import pyarrow as pa
    import pyarrow.parquet as pq

    pa.set_cpu_count(threads)
    return lambda: formula(pq.read_table(path, columns=["x"])["x"].to_numpy())


def numpy_count_iqr(x: Values) -> Values:
    import numpy as np

    return beyond_fences(x, *np.quantile(x, [0.25, 0.75]))


def numpy_count_mad(x: Values) -> Values:
    import numpy as np

    deviation = np.abs(x - np.median(x))
    return np.count_nonzero(deviation > MAD_REACH * np.median(deviation))


def numpy_mad(x: Values) -> Values:
    import numpy as np

    return np.median(np.abs(x - np.median(x)), overwrite_input=True)


QUARTILES = "quantile_cont(x, [0.25, 0.75]) AS q"
BEYOND_FENCES = "x < q[1] - 1.5 * (q[2] - q[1]) OR x > q[2] + 1.5 * (q[2] - q[1])"


def duckdb_count(statistics: str, condition: str) -> str:
    return f"SELECT count(*) FROM t, (SELECT {statistics} FROM t) WHERE {condition}"


def ungrouped(polars: Formula, numpy: Formula, duckdb: str) -> dict[str, Peer]:
    return {
        "Polars eager": partial(polars_eager, polars),
        "Polars lazy": partial(polars_lazy, polars),
        "NumPy": partial(numpy_array, numpy),
        "DuckDB": partial(duckdb_sql, duckdb),
    }


def grouped_iqr(by: str) -> dict[str, Peer]:
    fits = f"SELECT {by}, {QUARTILES} FROM t GROUP BY {by}"
    return {
        "Polars join": partial(polars_join, by),
        "Polars group_by": partial(polars_per_group, count_iqr, by),
        "DuckDB": partial(duckdb_sql, f"SELECT count(*) FROM t JOIN ({fits}) USING ({by}) WHERE {BEYOND_FENCES}"),
    }


# Each names its input with ties, and also runs on continuous values.
TIED = [
    Workload(
        "count iqr",
        CENTS,
        "SELECT count(*) FROM t WHERE is_outlier_iqr(x)",
        ungrouped(count_iqr, numpy_count_iqr, duckdb_count(QUARTILES, BEYOND_FENCES)),
        target=2.5,
    ),
    Workload(
        "count mad",
        CENTS,
        "SELECT count(*) FROM t WHERE is_outlier_mad(x)",
        ungrouped(
            count_mad, numpy_count_mad, duckdb_count("median(x) AS m, mad(x) AS d", f"abs(x - m) > {MAD_REACH} * d")
        ),
        target=3,
    ),
    Workload(
        "count zscore",
        CENTS,
        "SELECT count(*) FROM t WHERE is_outlier_zscore(x)",
        ungrouped(count_zscore, count_zscore, duckdb_count("avg(x) AS m, stddev_samp(x) AS s", "abs(x - m) > 3 * s")),
        target=2,
    ),
    Workload(
        "count iqr in 265 groups",
        BINARY_CENTS,
        "SELECT count(*) FROM t WHERE is_outlier_iqr(x, by = zone)",
        grouped_iqr("zone"),
        target=2.5,
    ),
    Workload(
        "count iqr in 200k groups",
        BINARY_CENTS,
        "SELECT count(*) FROM t WHERE is_outlier_iqr(x, by = key)",
        grouped_iqr("key"),
        target=2.5,
    ),
    Workload(
        "aggregate mad",
        CENTS,
        "SELECT mad(x) FROM t",
        ungrouped(mad, numpy_mad, "SELECT mad(x) FROM t"),
        # Libraries round the midpoint of the two middle values differently.
        tolerance=1e-12,
    ),
    Workload(
        "aggregate iqr in 200k groups",
        CENTS,
        "SELECT sum(m) FROM (SELECT iqr(x) AS m FROM t GROUP BY key)",
        {
            "Polars": partial(polars_per_group, iqr, "key"),
            "DuckDB": partial(duckdb_sql, f"SELECT sum(q[2] - q[1]) FROM (SELECT {QUARTILES} FROM t GROUP BY key)"),
        },
        tolerance=SUM_TOLERANCE,
    ),
]

# The fences of so many interquartile ranges leave about one row in 150,000.
FAR = 16


def polars_extreme_rows(path: Path, _threads: int) -> Run:
    import polars as pl

    def run() -> float:
        q1, q3 = quartiles(pl.read_parquet(path, columns=["x"])["x"])
        is_extreme = ~pl.col("x").is_between(q1 - FAR * (q3 - q1), q3 + FAR * (q3 - q1))
        rows = pl.scan_parquet(path).filter(is_extreme).collect()
        return float(rows["zone"].sum() + rows["key"].sum() + rows.height)

    return run


WORKLOADS = [
    *(
        replace(row, name=f"{row.name}, {kind}", input=values)
        for row in TIED
        for kind, values in [("continuous", CONTINUOUS), ("ties", row.input)]
    ),
    *(
        Workload(
            f"extreme rows, {kind}",
            values,
            f"SELECT sum(zone) + sum(key) + count(x) FROM t WHERE is_outlier_iqr(x, k = {FAR})",
            {"Polars": polars_extreme_rows},
            target=2,
        )
        for kind, values in [("continuous", CONTINUOUS), ("ties", CENTS)]
    ),
    Workload(
        "count auto, beside iqr",
        CONTINUOUS,
        "SELECT count(*) FROM t WHERE is_outlier_auto(x)",
        {"Polars, by the IQR rule": partial(polars_eager, count_iqr)},
        check_sql="SELECT count(*) FROM t WHERE is_outlier_iqr(x)",
    ),
]
