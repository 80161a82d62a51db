"""The functions that go by the order of ts. The files are in that order, which Polars relies on."""

from dataclasses import replace
from functools import partial

from sweeps import formulas as f
from sweeps.case import FLAGGED, FRAME_ROWS, SIZES, SUM, Case, Rival, Shape, partition, total
from sweeps.inputs import Kind
from sweeps.rules import whole
from workloads import rolling
from workloads.one_column import Fit, Use, Values, beyond, duckdb_sql, fences

MOST_ROWS = 2_000_000


def cases(kind: Kind) -> list[Case]:
    def in_groups(x: Values) -> Values:
        return x.over(kind.by) if kind.by else x

    def polars(fit: Fit, use: Use) -> Rival:
        peer = partial(
            rolling.polars,
            lambda x: tuple(map(in_groups, fit(f.readable(kind, x)))),
            lambda x, *statistics: use(f.summable(kind, x), *statistics),
        )
        # Running sums drift, and in a frame many values lie on a fence.
        return Rival("Polars lazy", peer, f.LOOSE)

    def quantiles(*shares: float) -> Fit:
        return partial(rolling.quantiles, shares, FRAME_ROWS)

    def episodes(x: Values) -> Values:
        flag = (x > limit).fill_null(False)
        return (in_groups((flag & ~flag.shift(fill_value=False)).cum_sum()).cast(int) * flag).sum()

    def case(function: str, summary: str, rival: Rival) -> Case:
        return Case(function, Shape.ROLLING, summary, rival, most_rows=MOST_ROWS)

    limit = {"integers": 1280, "ties": 1}.get(kind.name, 10)
    window = partition(kind.by) + rolling.frame(FRAME_ROWS)
    # DuckDB would round a median of decimals. It has no fallback for a MAD of 0.
    query = rolling.duckdb_query("mad", window, "(SELECT * REPLACE (x::DOUBLE AS x) FROM t)")
    mad = Rival("DuckDB", partial(duckdb_sql, query), None if kind.name == "ties" else f.LOOSE)
    # A constant frame scores 0.
    scores = polars(
        partial(rolling.moments, FRAME_ROWS), lambda x, mean, std: f.score_sizes(x, mean, std.replace(0, None))
    )
    # It takes the median of the whole frame, not of its inliers.
    imputed = polars(quantiles(0.25, 0.5, 0.75), lambda x, q1, median, q3: f.imputed(x, *fences(q1, q3), median))
    return [
        Case("episode", Shape.ORDERED, SUM, whole(kind, episodes, lazy=True), columns=f"x > {limit}"),
        Case("is_outlier_series", Shape.ROW, FLAGGED, None, ("time=ts",), most_rows=MOST_ROWS),
        Case("series_score", Shape.ROW, SUM, None, ("time=ts",), most_rows=MOST_ROWS),
        Case("series_bounds", Shape.ROW, total("sum(r['upper'])"), None, ("time=ts",), most_rows=MOST_ROWS),
        Case("outlier_events", Shape.TABLE, total("count(*)"), None, ("time=ts",), most_rows=MOST_ROWS),
        *(
            case(f"is_outlier_{rule}", FLAGGED, polars(*rolling.polars_rule(rule, FRAME_ROWS)))
            for rule in ("iqr", "zscore")
        ),
        case("is_outlier_mad", FLAGGED, mad),
        case("is_outlier_percentile", FLAGGED, polars(quantiles(*f.PERCENTILES), beyond)),
        case("zscore", SIZES, scores),
        case("impute_outliers", SUM, replace(imputed, tolerance=None, does_less=True)),
    ]
