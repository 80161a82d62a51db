"""Rules over a centred frame of one long series. The file is in order, which Polars relies on and the others check."""

from functools import partial
from pathlib import Path

from workloads import Input, Run, Workload
from workloads.one_column import MAD_REACH, beyond_fences, duckdb_sql


def readings(rows: int, seed: int) -> dict[str, object]:
    """A slow wave with heavy-tailed noise."""
    import numpy as np

    random, steps = np.random.default_rng(seed), np.arange(rows)
    return {"ts": steps.astype("datetime64[s]"), "x": 20 + 5 * np.sin(steps / 5000) + random.standard_t(4, rows)}


def polars(rule: str, size: int, path: Path, _threads: int) -> Run:
    import polars as pl

    x = pl.col("x")
    if rule == "zscore":
        mean, deviation = (
            x.rolling_mean(size, min_samples=2, center=True),
            x.rolling_std(size, min_samples=2, center=True),
        )
        first, second, count = mean, deviation, ((x - pl.col("a")).abs() > 3 * pl.col("b")).sum()
    else:
        first, second = (x.rolling_quantile(q, "linear", size, min_samples=2, center=True) for q in (0.25, 0.75))
        count = beyond_fences(x, pl.col("a"), pl.col("b"))
    return lambda: pl.scan_parquet(path).select(x, a=first, b=second).select(count).collect().item()


DUCKDB_RULES = {
    "mad": ("median(x) OVER w AS a, mad(x) OVER w AS b", f"abs(x - a) > {MAD_REACH!r}::DOUBLE * b"),
    "zscore": ("avg(x) OVER w AS a, stddev(x) OVER w AS b", "abs(x - a) > 3 * b"),
    "iqr": (
        "quantile_cont(x, [0.25, 0.75]) OVER w AS q",
        "x < q[1] - 1.5 * (q[2] - q[1]) OR x > q[2] + 1.5 * (q[2] - q[1])",
    ),
}


def rolling(rule: str, size: int, millions: int, target: float | None) -> Workload:
    frame = f"ORDER BY ts ROWS BETWEEN {size // 2} PRECEDING AND {size // 2} FOLLOWING"
    fits, test = DUCKDB_RULES[rule]
    theirs = f"SELECT count(*) FROM (SELECT x, {fits} FROM t WINDOW w AS ({frame})) WHERE {test}"
    peers = {} if rule == "mad" else {"Polars": partial(polars, rule, size)}
    return Workload(
        f"rolling {rule}, {millions}M rows, frame of {size}",
        Input("readings", millions * 1_000_000, readings),
        f"SELECT count(*) FROM t WHERE is_outlier_{rule}(x) OVER ({frame})",
        {**peers, "DuckDB": partial(duckdb_sql, theirs)},
        target=target,
    )


WORKLOADS = [
    rolling("mad", 101, 1, 10),
    *(rolling(rule, 101, millions, 2) for rule in ("zscore", "iqr") for millions in (1, 10)),
]
