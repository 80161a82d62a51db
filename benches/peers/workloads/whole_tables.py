"""The table functions on a wide table. Everyone reads the Parquet file on the clock, and nobody writes one."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from workloads import Input, Run, Workload
from workloads.one_column import SUM_TOLERANCE, Values, fences

# A Polars DataFrame.
Table: TypeAlias = Any

NAMES = [f"x{number}" for number in range(20)]
FIGURES = "count + missing + mean + stddev + min + q1 + median + q3 + max + skewness + outliers + mean_without_outliers"


def measurements(rows: int, seed: int) -> dict[str, object]:
    """Skewed and normal columns, half of them with ties."""
    import numpy as np

    random = np.random.default_rng(seed)
    columns = [random.lognormal(2, 0.6, rows) if number % 4 < 2 else random.normal(50, 9, rows) for number in range(20)]
    return {
        name: np.round(x * 128) / 128 if number % 2 else x
        for number, (name, x) in enumerate(zip(NAMES, columns, strict=True))
    }


def with_fences(table: Table, probabilities: list[float]) -> tuple[list[tuple[Values, float, float]], float]:
    """Each column with its fences, and the sum of all the quantiles, which Polars finds in one go."""
    import polars as pl

    quantiles = table.select(pl.all().quantile(probabilities, interpolation="linear")).row(0)
    columns = [(pl.col(name), *fences(q1, q3)) for name, (q1, *_, q3) in zip(table.columns, quantiles, strict=True)]
    return columns, sum(map(sum, quantiles))


def figures(x: Values, lower: Values, upper: Values) -> list[Values]:
    inlier = x.is_between(lower, upper)
    plain = [x.count(), x.null_count(), x.mean(), x.std(), x.min(), x.max(), x.skew(bias=False)]
    return [*plain, (~inlier).sum(), x.filter(inlier).mean()]


def summarise(table: Table) -> float:
    columns, quantiles = with_fences(table, [0.25, 0.5, 0.75])
    wanted = [figure for column in columns for figure in figures(*column)]
    return quantiles + float(sum(table.select(figure.alias(str(n)) for n, figure in enumerate(wanted)).row(0)))


def clean(action: str, table: Table) -> float:
    columns, _ = with_fences(table, [0.25, 0.75])
    if action == "cap":
        cleaned = table.lazy().select(x.clip(lower, upper) for x, lower, upper in columns)
    else:
        cleaned = table.lazy().filter(x.is_between(lower, upper) for x, lower, upper in columns)
    return float(sum(cleaned.sum().collect().row(0)))


def polars(job: Callable[[Table], float], path: Path, _threads: int, columns: list[str] | None = None) -> Run:
    import polars as pl

    return lambda: job(pl.read_parquet(path, columns=columns))


TABLE = Input("measurements", 5_000_000, measurements)
# Sums make every cleaned cell count.
TOTAL = " + ".join(f"sum({name})" for name in NAMES)

WORKLOADS = [
    Workload(
        "outlier_summary 5M x 20",
        TABLE,
        f"SELECT sum({FIGURES}) FROM outlier_summary(t, method = 'iqr')",
        {"Polars": partial(polars, summarise)},
        target=3,
        tolerance=SUM_TOLERANCE,
    ),
    *(
        Workload(
            f"clean_outliers {action} 5M x 20",
            TABLE,
            f"SELECT {TOTAL} FROM clean_outliers(t, action = '{action}', method = 'iqr')",
            {"Polars": partial(polars, partial(clean, action))},
            target=1.5,
            tolerance=SUM_TOLERANCE,
        )
        for action in ("cap", "drop")
    ),
]
