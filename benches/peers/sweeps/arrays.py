"""The functions of one column that Polars lacks. It reads the file on the clock, and hands each group to NumPy."""

import math
from dataclasses import replace
from functools import partial

from sweeps.case import FLAGGED, SUM, Case, Rival, Shape
from sweeps.formulas import LOOSE, width
from sweeps.inputs import Kind
from sweeps.rules import WIDTHS
from workloads.one_column import Formula, Values, beyond
from workloads.whole_tables import Table, polars

PROPORTION = 0.1
# The medcouple of statsmodels loops in Python.
MOST_MEDCOUPLE_ROWS = 50_000
# So does the ESD test, for a tenth of each group.
MOST_GROUPED_ESD_ROWS = 2_000_000


def medcouple(x: Values) -> float:
    from statsmodels.stats import stattools

    # The fast form is not meant for so few values.
    return float(stattools.medcouple(x, use_fast=len(x) >= 10)) if len(x) > 1 else 0


def adjbox_fences(x: Values) -> tuple[float, float]:
    import numpy as np

    (q1, q3), skew = np.quantile(x, [0.25, 0.75]), medcouple(x)
    below, above = (-4, 3) if skew >= 0 else (-3, 4)
    return q1 - 1.5 * math.exp(below * skew) * (q3 - q1), q3 + 1.5 * math.exp(above * skew) * (q3 - q1)


def count_esd(x: Values) -> int:
    """Rosner's test, with running sums over the sorted values."""
    import numpy as np
    from scipy.special import stdtrit

    x = np.sort(x - x.mean())
    sizes = len(x) - np.arange(min(max(len(x) // 10, 3), 10_000, (len(x) - 1) // 2))
    t = -stdtrit(sizes - 2, 0.05 / (2 * sizes))
    criticals = (sizes - 1) * t / np.sqrt((sizes - 2 + t * t) * sizes)
    low, high, first, second, rejected = 0, len(x) - 1, x.sum(), x @ x, 0
    for size, critical in zip(sizes.tolist(), criticals.tolist(), strict=True):
        mean = first / size
        deviation = math.sqrt(max(second - first * mean, 0) / (size - 1))
        if x[high] - mean >= mean - x[low]:
            value, high = x[high], high - 1
        else:
            value, low = x[low], low + 1
        if abs(value - mean) > critical * deviation:
            rejected = len(x) - size + 1
        first, second = first - value, second - value * value
    return rejected


def trimmed_mean(x: Values) -> float:
    from scipy.stats import trim_mean

    return float(trim_mean(x, PROPORTION))


def winsorized_mean(x: Values) -> float:
    import numpy as np

    cut = int(PROPORTION * len(x))
    ends = [cut, len(x) - 1 - cut]
    return float(x.clip(*np.partition(x, ends)[ends]).mean())


def cases(kind: Kind) -> list[Case]:
    def rival(name: str, formula: Formula) -> Rival:
        def job(table: Table) -> float:
            groups = table.partition_by(kind.by, include_key=False) if kind.by else [table]
            return float(sum(formula(group["x"].drop_nulls().cast(float).to_numpy()) for group in groups))

        return Rival(name, partial(polars, job, columns=["x", kind.by] if kind.by else ["x"]))

    def skewed(formula: Formula) -> Rival:
        # Its fast form is approximate, and by its own account unreliable with many ties.
        tolerance = None if kind.name in ("ties", "decimals") or kind.by else LOOSE
        return replace(rival("statsmodels", formula), tolerance=tolerance, most_rows=MOST_MEDCOUPLE_ROWS)

    # We give equal values one verdict, and the textbook does not.
    esd = replace(rival("NumPy", count_esd), tolerance=None if kind.name in ("ties", "decimals") else LOOSE)
    if kind.by:
        esd = replace(esd, most_rows=MOST_GROUPED_ESD_ROWS)
    return [
        Case("is_outlier_adjbox", Shape.ROW, FLAGGED, skewed(lambda x: beyond(x, *adjbox_fences(x)))),
        Case("adjbox_bounds", Shape.AGGREGATE, WIDTHS, skewed(lambda x: width(*adjbox_fences(x)))),
        Case("medcouple", Shape.AGGREGATE, SUM, skewed(medcouple)),
        Case("is_outlier_esd", Shape.ROW, FLAGGED, esd),
        Case("esd_bounds", Shape.AGGREGATE, WIDTHS, replace(esd, tolerance=None, does_less=True)),
        Case("trimmed_mean", Shape.AGGREGATE, SUM, rival("SciPy", trimmed_mean)),
        Case("winsorized_mean", Shape.AGGREGATE, SUM, rival("NumPy", winsorized_mean)),
    ]
