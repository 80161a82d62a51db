"""Rules over a centred frame of one long series. The file is in order, which Polars relies on and the others check."""

from functools import partial
from pathlib import Path

from workloads import Input, Run, Workload
from workloads.one_column import MAD_REACH, Fit, Use, Values, beyond_fences, duckdb_sql


def readings(rows: int, seed: int) -> dict[str, object]:
    """A slow wave with heavy-tailed noise."""
    import numpy as np

    random, steps = np.random.default_rng(seed), np.arange(rows)
    return {"ts": steps.astype("datetime64[s]"), "x": 20 + 5 * np.sin(steps / 5000) + random.standard_t(4, rows)}


def moments(size: int, x: Values) -> tuple[Values, ...]:
    return x.rolling_mean(size, min_samples=2, center=True), x.rolling_std(size, min_samples=2, center=True)


def quantiles(shares: tuple[float, ...], size: int, x: Values) -> tuple[Values, ...]:
    return tuple(x.rolling_quantile(share, "linear", size, min_samples=2, center=True) for share in shares)


def beyond_deviations(x: Values, mean: Values, deviation: Values) -> Values:
    return ((x - mean).abs() > 3 * deviation).sum()


def polars(fit: Fit, use: Use, path: Path, _threads: int) -> Run:
    import polars as pl

    x = pl.col("x")
    statistics = {f"s{number}": statistic for number, statistic in enumerate(fit(x))}
    answer = use(x, *map(pl.col, statistics))
    return lambda: pl.scan_parquet(path).select(x, **statistics).select(answer).collect().item()


def polars_rule(rule: str, size: int) -> tuple[Fit, Use]:
    if rule == "zscore":
        return partial(moments, size), beyond_deviations
    return partial(quantiles, (0.25, 0.75), size), beyond_fences


DUCKDB_RULES = {
    "mad": ("median(x) OVER w AS a, mad(x) OVER w AS b", f"abs(x - a) > {MAD_REACH!r}::DOUBLE * b"),
    "zscore": ("avg(x) OVER w AS a, stddev(x) OVER w AS b", "abs(x - a) > 3 * b"),
    "iqr": (
        "quantile_cont(x, [0.25, 0.75]) OVER w AS q",
        "x < q[1] - 1.5 * (q[2] - q[1]) OR x > q[2] + 1.5 * (q[2] - q[1])",
    ),
}


def frame(size: int) -> str:
    return f"ORDER BY ts ROWS BETWEEN {size // 2} PRECEDING AND {size // 2} FOLLOWING"


def duckdb_query(rule: str, window: str, table: str = "t") -> str:
    fits, test = DUCKDB_RULES[rule]
    return f"SELECT count(*) FROM (SELECT x, {fits} FROM {table} WINDOW w AS ({window})) WHERE {test}"


def rolling(rule: str, size: int, millions: int, target: float | None) -> Workload:
    peers = {} if rule == "mad" else {"Polars": partial(polars, *polars_rule(rule, size))}
    return Workload(
        f"rolling {rule}, {millions}M rows, frame of {size}",
        Input("readings", millions * 1_000_000, readings),
        f"SELECT count(*) FROM t WHERE is_outlier_{rule}(x) OVER ({frame(size)})",
        {**peers, "DuckDB": partial(duckdb_sql, duckdb_query(rule, frame(size)))},
        target=target,
    )


def polars_episodes(path: Path, _threads: int) -> Run:
    import polars as pl

    flag = pl.col("x") > 24
    numbers = (flag & ~flag.shift(fill_value=False)).cum_sum().cast(int) * flag
    return lambda: pl.scan_parquet(path).select(numbers.sum()).collect().item()


WORKLOADS = [
    rolling("mad", 101, 1, 20),
    *(rolling(rule, 101, millions, target) for rule, target in [("zscore", 1.2), ("iqr", 2)] for millions in (1, 10)),
    Workload(
        "episode, 10M rows",
        Input("readings", 10_000_000, readings),
        "SELECT sum(r) FROM (SELECT episode(x > 24) OVER (ORDER BY ts) AS r FROM t)",
        {"Polars": polars_episodes},
        target=1,
    ),
]
