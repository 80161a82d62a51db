"""Fits and their uses beyond those of the race, for Polars series and expressions alike."""

from sweeps.inputs import Kind
from workloads.one_column import MAD_REACH, SUM_TOLERANCE, Values, fences, quartiles

PERCENTILES = (0.01, 0.99)
# Allows for a few rows that are judged differently, and for values that are rounded to the column's type.
LOOSE = 0.01


def rounding(kind: Kind) -> float:
    """Polars computes with 32-bit floats as they are, where we use doubles."""
    return LOOSE if kind.name == "floats" else SUM_TOLERANCE


def treatment_rounding(kind: Kind) -> float:
    """We round fences to the column's type, and leave a group alone whose fences meet."""
    return LOOSE if kind.name in ("integers", "decimals") or kind.by else rounding(kind)


def readable(kind: Kind, x: Values) -> Values:
    return x.cast(float) if kind.name == "decimals" else x


def summable(kind: Kind, x: Values) -> Values:
    """A sum of 32-bit integers would overflow."""
    return x.cast(float) if kind.name == "integers" else readable(kind, x)


def iqr_fences(x: Values) -> tuple[Values, Values]:
    return fences(*quartiles(x))


def percentiles(x: Values) -> tuple[Values, ...]:
    return tuple(x.quantile(share, interpolation="linear") for share in PERCENTILES)


def moments(x: Values) -> tuple[Values, Values]:
    return x.mean(), x.std()


def median_and_mad(x: Values) -> tuple[Values, Values]:
    median = x.median()
    return median, (x - median).abs().median()


def fences_and_inlier_median(x: Values) -> tuple[Values, ...]:
    lower, upper = iqr_fences(x)
    return lower, upper, x.filter(x.is_between(lower, upper)).median()


def width(lower: Values, upper: Values) -> Values:
    return upper - lower


def beyond_mads(x: Values, median: Values, mad: Values) -> Values:
    return ((x - median).abs() > MAD_REACH * mad).sum()


def score_sizes(x: Values, center: Values, spread: Values) -> Values:
    return ((x - center) / spread).abs().sum()


def iqr_score(x: Values, q1: Values, q3: Values) -> Values:
    """The interquartile ranges beyond the nearer quartile."""
    return (x - x.clip(q1, q3)).abs() / (q3 - q1)


def capped(x: Values, lower: Values, upper: Values) -> Values:
    return x.clip(lower, upper).sum()


def kept(x: Values, lower: Values, upper: Values) -> Values:
    return x.filter(x.is_between(lower, upper)).sum()


def imputed(x: Values, lower: Values, upper: Values, replacement: Values) -> Values:
    is_inlier = x.is_between(lower, upper)
    return x.filter(is_inlier).sum() + (~is_inlier * replacement).sum()
