"""The table functions, on x and y. Polars reads the file on the clock."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from sweeps import formulas as f
from sweeps.case import Case, Rival, Shape, total
from sweeps.inputs import Kind
from sweeps.rules import aggregate, per_row
from workloads.one_column import Values, fences, quartiles
from workloads.whole_tables import FIGURES, Table, clean, figures, polars, summarise, with_fences

COLUMNS = ["x", "y"]
# Each column with its fences.
Fenced = list[tuple[Values, Values, Values]]


def count_flagged(columns: Fenced) -> Values:
    import polars as pl

    return pl.any_horizontal(~x.is_between(lower, upper) for x, lower, upper in columns).sum()


def detect(table: Table) -> float:
    return float(table.select(count_flagged(with_fences(table, [0.25, 0.75])[0])).item())


def summarise_group(_x: Values) -> Values:
    import polars as pl

    def of(x: Values) -> list[Values]:
        q1, q3 = quartiles(x)
        return [q1, x.median(), q3, *figures(x, *fences(q1, q3))]

    return pl.sum_horizontal(figure for name in COLUMNS for figure in of(pl.col(name)))


def joined(kind: Kind, reduce: Callable[[Fenced], Values]) -> Rival:
    def y() -> Values:
        import polars as pl

        return pl.col("y")

    def use(x: Values, *limits: Values) -> Values:
        return reduce([(x, limits[0], limits[1]), (y(), limits[2], limits[3])])

    return per_row(kind, lambda x: (*f.iqr_fences(x), *f.iqr_fences(y())), use)


LISTED = f"columns=[{', '.join(COLUMNS)}]"


def cases(kind: Kind) -> list[Case]:
    def whole(job: Callable[[Table], float], cast: Callable[[Kind, Values], Values] = f.readable) -> Rival:
        peer = partial(polars, lambda table: job(cast(kind, table)), columns=COLUMNS)
        return Rival("Polars eager", peer, f.rounding(kind))

    def case(function: str, summary: str, rival: Rival, *options: str) -> Case:
        return Case(function, Shape.TABLE, total(summary), rival, (LISTED, "method='iqr'", *options), "")

    if kind.by:
        flags = joined(kind, count_flagged)
        capped = joined(kind, lambda columns: sum(f.capped(*column) for column in columns))
        # The two differ in which figures a group of one or two rows has.
        summary = replace(aggregate(kind, summarise_group), tolerance=None)
    else:
        flags, capped, summary = whole(detect), whole(partial(clean, "cap"), f.summable), whole(summarise)
    added = "count(*) FILTER (WHERE is_outlier) + sum(outlier_score) + coalesce(sum(length(outlier_reason)), 0)"
    return [
        case("detect_outliers", added, replace(flags, tolerance=None, does_less=True)),
        case(
            "clean_outliers", "sum(x) + sum(y)", replace(capped, tolerance=f.treatment_rounding(kind)), "action='cap'"
        ),
        case("outlier_summary", f"sum({FIGURES})", summary),
        case("outlier_cells", "count(*)", replace(flags, tolerance=None, does_less=True)),
    ]
