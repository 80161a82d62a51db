"""The functions of one column that Polars can express. It reads the file on the clock."""

from dataclasses import replace
from functools import partial

from sweeps import formulas as f
from sweeps.case import FLAGGED, SIZES, SUM, Case, Rival, Shape, total
from sweeps.inputs import Kind
from workloads.one_column import (
    MAD_REACH,
    Fit,
    Formula,
    Use,
    Values,
    beyond,
    count_mad,
    iqr,
    mad,
    polars_eager,
    polars_join,
    polars_lazy,
    polars_per_group,
    quartiles,
    zscore_fences,
)

WIDTHS = total("sum(r['upper'] - r['lower'])")
# Most inputs have values on both sides of each.
LIMITS = (2, 30)


def whole(kind: Kind, formula: Formula, *, lazy: bool = False) -> Rival:
    """Eager is faster for quantiles, and lazy for the rest."""
    name, peer = ("Polars lazy", polars_lazy) if lazy else ("Polars eager", polars_eager)
    return Rival(name, partial(peer, lambda x: formula(f.readable(kind, x))), f.rounding(kind))


def aggregate(kind: Kind, formula: Formula, *, lazy: bool = False) -> Rival:
    if kind.by:
        return Rival("Polars group_by", partial(polars_per_group, formula, kind.by))
    return whole(kind, formula, lazy=lazy)


def per_row(kind: Kind, fit: Fit, use: Use, *, lazy: bool = False) -> Rival:
    if kind.by:
        return Rival("Polars join", partial(polars_join, kind.by, fit=fit, use=use))
    return whole(kind, lambda x: use(x, *fit(x)), lazy=lazy)


def summed(kind: Kind, fit: Fit, use: Use) -> Rival:
    def formula(x: Values) -> Values:
        return use(f.summable(kind, x), *fit(x))

    rival = per_row(kind, fit, use) if kind.by else whole(kind, formula)
    return replace(rival, tolerance=f.treatment_rounding(kind))


def cases(kind: Kind) -> list[Case]:
    def of_spread(rival: Rival) -> Rival:
        """Ties and small groups can have a spread of 0, for which we have fallbacks and Polars has none."""
        return replace(rival, tolerance=None) if kind.name == "ties" or kind.by else rival

    def less(rival: Rival) -> Rival:
        return replace(rival, tolerance=None, does_less=True)

    def row(function: str, summary: str, rival: Rival, *options: str) -> Case:
        return Case(function, Shape.ROW, summary, rival, options)

    def bounds(rule: str, rival: Rival | None, *options: str) -> Case:
        return Case(f"{rule}_bounds", Shape.AGGREGATE, WIDTHS, rival, options)

    def widths(fit: Fit, *, lazy: bool = False) -> Rival:
        return aggregate(kind, lambda x: f.width(*fit(x)), lazy=lazy)

    low, high = (limit * (128 if kind.name == "integers" else 1) for limit in LIMITS)
    limits = f"min={low}", f"max={high}"
    iqr_flags = per_row(kind, f.iqr_fences, beyond)
    mad_flags = per_row(kind, f.median_and_mad, f.beyond_mads) if kind.by else whole(kind, count_mad)
    # A percentile between equal values can come out an ulp to either side of them.
    percentile_flags = replace(per_row(kind, f.percentiles, beyond), tolerance=f.LOOSE)
    iqr_scores = summed(kind, quartiles, lambda *fitted: f.iqr_score(*fitted).sum())
    modified = per_row(kind, f.median_and_mad, lambda x, median, mad: f.score_sizes(x, median, mad * MAD_REACH / 3.5))
    ninth_decile = aggregate(kind, lambda x: x.quantile(0.9, interpolation="linear"))
    return [
        row("is_outlier", FLAGGED, iqr_flags),
        row("outlier_score", SUM, of_spread(iqr_scores)),
        row("outlier_reason", total("sum(length(r))"), less(iqr_flags)),
        Case("fit_outliers", Shape.AGGREGATE, total("count(r)"), less(aggregate(kind, iqr))),
        row("is_outlier_auto", FLAGGED, less(iqr_flags)),
        bounds("auto", less(widths(f.iqr_fences))),
        row("is_outlier_iqr", FLAGGED, iqr_flags),
        bounds("iqr", widths(f.iqr_fences)),
        row("is_outlier_zscore", FLAGGED, per_row(kind, zscore_fences, beyond, lazy=True)),
        bounds("zscore", widths(zscore_fences, lazy=True)),
        row("is_outlier_mad", FLAGGED, of_spread(mad_flags)),
        bounds("mad", of_spread(aggregate(kind, lambda x: 2 * MAD_REACH * mad(x)))),
        row("is_outlier_percentile", FLAGGED, percentile_flags),
        bounds("percentile", widths(f.percentiles)),
        row("is_outlier_range", FLAGGED, whole(kind, lambda x: beyond(x, low, high), lazy=True), *limits),
        # Its fences are its options, which leaves a peer nothing to do.
        bounds("range", None, *limits),
        row("zscore", SIZES, of_spread(per_row(kind, f.moments, f.score_sizes, lazy=True))),
        row("modified_zscore", SIZES, of_spread(modified)),
        Case("mad", Shape.AGGREGATE, SUM, aggregate(kind, mad)),
        Case("iqr", Shape.AGGREGATE, SUM, aggregate(kind, iqr)),
        Case("quantile", Shape.AGGREGATE, SUM, ninth_decile, ("q=0.9",)),
        row("winsorize", SUM, summed(kind, f.percentiles, f.capped)),
        row("cap_outliers", SUM, summed(kind, f.iqr_fences, f.capped)),
        row("null_outliers", SUM, summed(kind, f.iqr_fences, f.kept)),
        row("impute_outliers", SUM, summed(kind, f.fences_and_inlier_median, f.imputed)),
        Case("log1p", Shape.SCALAR, SUM, whole(kind, lambda x: x.log1p().sum(), lazy=True)),
    ]
