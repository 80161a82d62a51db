"""The detectors, on x and y. The peers start from an array in memory."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sweeps.case import FLAGGED, Case, Rival, Shape, total
from sweeps.formulas import LOOSE
from sweeps.inputs import Kind
from workloads import Run
from workloads import several_columns as peers

if TYPE_CHECKING:
    from workloads.several_columns import Array, Detector

MOST_ROWS = 2_000_000
MOST_NEIGHBOUR_ROWS = 200_000
NEIGHBOUR_METHODS = ("lof", "knn", "dbscan", "ensemble")
MOST_MCD_ROWS = 20_000
# SciPy's tree cannot split equal rows, so its search among them is quadratic.
MOST_TIED_SEARCH_ROWS = 50_000
ENSEMBLE_SAMPLE = 2048
MEAN = total("avg(r)")


def from_memory(detector: Detector, is_scaled: bool, path: Path, threads: int) -> Run:
    import polars as pl

    table = pl.read_parquet(path, columns=["x", "y"]).cast(float)
    # As ours do, they skip a row with no value at all, and take a missing cell for its column's median.
    scored = table.filter(pl.any_horizontal(pl.all().is_not_null()))
    points = scored.select(pl.all().fill_null(pl.all().median())).to_numpy(order="c", writable=True)
    return detector((points - points.mean(axis=0)) / points.std(axis=0) if is_scaled else points, threads)


def search_sample(points: Array, threads: int) -> Run:
    """One of the ensemble's three distances, at its simplest."""
    from scipy.spatial import cKDTree

    sample = points[:: max(1, len(points) // ENSEMBLE_SAMPLE)]
    return lambda: cKDTree(sample).query(points, workers=threads)[0].mean()


def cases(kind: Kind) -> list[Case]:
    def rival(
        name: str, detector: Detector, tolerance: float | None, most_rows: int = MOST_ROWS, *, is_scaled: bool = False
    ) -> Rival:
        # With groups a peer still makes one fit: one for each would mostly time its set-up.
        peer = partial(from_memory, detector, is_scaled)
        return Rival(name, peer, None if kind.by else tolerance, bool(kind.by), most_rows)

    def case(function: str, summary: str, rival: Rival | None, *options: str) -> Case:
        most_rows = MOST_NEIGHBOUR_ROWS if any(method in function for method in NEIGHBOUR_METHODS) else MOST_ROWS
        return Case(function, Shape.ROW, summary, rival, options, "x,y", most_rows)

    def pair(
        method: str,
        name: str,
        detector: partial[Run],
        tolerance: float | None,
        most_rows: int,
        *options: str,
        is_scaled: bool = False,
    ) -> list[Case]:
        """The flag and the score. Counts are not compared, as they hang on how ties at the cut are rounded."""
        flags = rival(name, partial(detector, peers.count_top), None, most_rows, is_scaled=is_scaled)
        scores = rival(name, partial(detector, peers.mean), tolerance, most_rows, is_scaled=is_scaled)
        return [
            case(f"is_outlier_{method}", FLAGGED, flags, *options, f"contamination={peers.CONTAMINATION}"),
            case(f"{method}_score", MEAN, scores, *options),
        ]

    def unless(*kinds: str, tolerance: float) -> float | None:
        return None if kind.name in kinds else tolerance

    search_rows = MOST_TIED_SEARCH_ROWS if kind.name == "ties" else MOST_ROWS
    search = "SciPy search alone"
    lof = partial(peers.scipy_search, peers.lof)
    knn = partial(peers.scipy_search, lambda distances, _: distances[:, -1])
    # Our LOF counts equal rows as one neighbour.
    lof_tolerance = unless("ties", "nulls", "decimals", tolerance=LOOSE)
    ensemble = replace(rival("SciPy", search_sample, None), does_less=True)
    dbscan = rival("dbscan", peers.parallel_dbscan, LOOSE, is_scaled=True)
    density = f"eps={peers.EPS}", f"min_samples={peers.MIN_SAMPLES}", "scale=true"
    # Forests and the search for the tightest half are random, and ties leave them more to chance.
    forest_tolerance = unless("ties", tolerance=0.05)
    mcd_tolerance = unless("ties", "nulls", "sorted", tolerance=0.1)
    # PyOD scores a value on the edge of a bar in the next bar.
    hbos_tolerance = unless("ties", tolerance=LOOSE)
    return [
        case("is_outlier_ensemble", FLAGGED, ensemble),
        case("ensemble_score", MEAN, ensemble),
        case("is_outlier_consistency", FLAGGED, None),
        case("consistency_score", MEAN, None),
        *pair("iforest", "coniferest", partial(peers.coniferest_forest), forest_tolerance, MOST_ROWS),
        *pair("lof", search, lof, lof_tolerance, search_rows, is_scaled=True),
        *pair("knn", search, knn, LOOSE, search_rows, is_scaled=True),
        case("is_outlier_dbscan", FLAGGED, dbscan, *density),
        case("dbscan_score", f"{FLAGGED} > 1", replace(dbscan, does_less=True), *density),
        # A row without values has no cluster either.
        case(
            "dbscan_cluster",
            f"{FLAGGED} IS NULL",
            replace(dbscan, tolerance=None) if kind.name == "nulls" else dbscan,
            *density,
        ),
        *pair("mahalanobis", "scikit-learn", partial(peers.sklearn_mcd), mcd_tolerance, MOST_MCD_ROWS),
        *pair("ecod", "PyOD", partial(peers.pyod_ecod), LOOSE, MOST_ROWS),
        *pair("hbos", "PyOD", partial(peers.pyod_hbos), hbos_tolerance, MOST_ROWS, f"bins={peers.BINS}", "scale=false"),
    ]
