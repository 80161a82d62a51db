"""Exact rules with less memory than their column needs. DuckDB has the same limit."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from workloads import OUT_OF_MEMORY, Input, Run, Workload
from workloads.one_column import CONTINUOUS, MAD_REACH, fences

MEBIBYTES = 256


def values(rows: int, seed: int) -> dict[str, object]:
    import numpy as np

    return {"x": np.random.default_rng(seed).lognormal(2.2, 0.6, rows)}


def duckdb(rule: str, path: Path, threads: int) -> Run:
    """Its quantile functions cannot spill, but its sort can."""
    import duckdb

    spills = TemporaryDirectory()
    connection = duckdb.connect(
        config={"threads": threads, "memory_limit": f"{MEBIBYTES}MiB", "temp_directory": spills.name}
    )
    connection.execute("SET enable_progress_bar = false")
    connection.read_parquet(str(path)).create_view("t")

    def number(sql: str) -> float:
        return float(connection.execute(sql).fetchall()[0][0])

    def quantiles(of: str, *shares: float) -> list[float]:
        connection.execute(f"CREATE OR REPLACE TABLE sorted AS SELECT {of} AS v FROM t ORDER BY v")
        last = number("SELECT count(*) - 1 FROM sorted")
        found = []
        for rank, fraction in (divmod(share * last, 1) for share in shares):
            low, high = (number(f"SELECT v FROM sorted WHERE rowid = {int(rank) + step}") for step in (0, 1))
            found.append(low + fraction * (high - low))
        return found

    def run() -> float:
        if rule == "groups":
            ranked = "SELECT key, x, row_number() OVER (w ORDER BY x) - 1 AS r, count(*) OVER w - 1 AS n FROM t"
            q1, q3 = (f"sum(x * greatest(0, 1 - abs(r - {share}::DOUBLE * n)))" for share in (0.25, 0.75))
            fits = f"SELECT key, {q1} AS a, {q3} AS b FROM ({ranked} WINDOW w AS (PARTITION BY key)) GROUP BY key"
            beyond = "x < a - 1.5 * (b - a) OR x > b + 1.5 * (b - a)"
            return number(f"SELECT count(*) FROM t JOIN ({fits}) USING (key) WHERE {beyond}")
        if rule == "mad":
            [median] = quantiles("x", 0.5)
            [mad] = quantiles(f"abs(x - {median:.17e})", 0.5)
            lower, upper = median - MAD_REACH * mad, median + MAD_REACH * mad
        elif rule == "iqr":
            lower, upper = fences(*quantiles("x", 0.25, 0.75))
        else:
            lower, upper = quantiles("x", 0.01, 0.99)
        return number(f"SELECT count(*) FROM t WHERE x NOT BETWEEN {lower:.17e} AND {upper:.17e}")

    def attempt(_folder_that_must_last: object) -> float:
        try:
            return run()
        except duckdb.OutOfMemoryException:
            return OUT_OF_MEMORY

    return partial(attempt, spills)


def limited(name: str, source: Input, call: str, rule: str) -> Workload:
    return Workload(
        f"in {MEBIBYTES} MiB, {name}",
        source,
        f"SELECT count(*) FROM t WHERE {call}",
        {"DuckDB": partial(duckdb, rule)},
        flags=("--memory-limit", f"{MEBIBYTES}M"),
    )


CALLS = {"iqr": "is_outlier_iqr(x)", "mad": "is_outlier_mad(x)", "percentile": "is_outlier_percentile(x, 0.01, 0.99)"}
WORKLOADS = [
    *(limited(f"{rule}, 20M rows", CONTINUOUS, call, rule) for rule, call in CALLS.items()),
    limited("iqr in 200k groups, 20M rows", CONTINUOUS, "is_outlier_iqr(x, by = key)", "groups"),
    *(limited(f"{rule}, 500M rows", Input("values", 500_000_000, values), call, rule) for rule, call in CALLS.items()),
]
