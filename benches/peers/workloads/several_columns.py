"""Detectors for several columns, on standard normal data. We read Parquet; the peers start from an array in memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from workloads import Input, Peer, Run, Workload

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Array = NDArray[np.float64]
    # From the rows' scores to the answer.
    Summary = Callable[[Array], float]
    # Like a peer, but given the rows in place of their file.
    Detector = Callable[[Array, int], Run]

CONTAMINATION = 0.01
NEIGHBORS = 20
LOF_THRESHOLD = 1.5
EPS = 0.02
MIN_SAMPLES = 10
BINS = 10


def names(width: int) -> list[str]:
    return [f"x{index}" for index in range(width)]


def cols(width: int) -> str:
    return ", ".join(names(width))


def normal(rows: int, width: int) -> Input:
    def columns(rows: int, seed: int) -> dict[str, object]:
        import numpy as np

        random = np.random.default_rng(seed)
        return {name: random.standard_normal(rows) for name in names(width)}

    return Input(f"normal-{width}", rows, columns)


def load(path: Path) -> Array:
    import numpy as np
    import pyarrow.parquet as pq

    return np.column_stack([column.to_numpy() for column in pq.read_table(path).columns])


def count_top(scores: Array) -> float:
    import numpy as np

    return float(np.count_nonzero(scores > np.quantile(scores, 1 - CONTAMINATION)))


def count_lof(scores: Array) -> float:
    return float((scores > LOF_THRESHOLD).sum())


def mean(scores: Array) -> float:
    return float(scores.mean())


def coniferest_forest(summary: Summary, points: Array, threads: int) -> Run:
    from coniferest.isoforest import IsolationForest

    return lambda: summary(-IsolationForest(n_jobs=threads, random_seed=0).fit(points).score_samples(points))


def sklearn_forest(points: Array, threads: int) -> Run:
    from joblib import parallel_config
    from sklearn.ensemble import IsolationForest

    def run() -> float:
        # Scoring ignores the forest's own n_jobs.
        with parallel_config("threading", n_jobs=threads):
            return count_top(-IsolationForest(n_jobs=threads, random_state=0).fit(points).score_samples(points))

    return run


def sklearn_lof(summary: Summary, points: Array, threads: int) -> Run:
    from sklearn.neighbors import LocalOutlierFactor

    return lambda: summary(-LocalOutlierFactor(NEIGHBORS, n_jobs=threads).fit(points).negative_outlier_factor_)


def lof(distances: Array, neighbors: NDArray[np.intp]) -> Array:
    import numpy as np

    density = 1 / np.maximum(distances, distances[neighbors, -1]).mean(axis=1)
    return np.asarray(density[neighbors].mean(axis=1) / density)


def scipy_search(
    score: Callable[[Array, NDArray[np.intp]], Array], summary: Summary, points: Array, threads: int
) -> Run:
    import numpy as np
    from scipy.spatial import cKDTree

    def search() -> Callable[[], float]:
        tree = cKDTree(points, balanced_tree=False)
        # Querying in the tree's own order keeps its nodes in cache.
        found = tree.query(points[tree.indices], NEIGHBORS + 1, workers=threads)

        def answer() -> float:
            # Back to the input's order, less each point's match with itself.
            return summary(score(*(array[np.argsort(tree.indices), 1:] for array in found)))

        return answer

    return search


def parallel_dbscan(points: Array, _threads: int) -> Run:
    from dbscan import DBSCAN

    return lambda: (DBSCAN(points, eps=EPS, min_samples=MIN_SAMPLES)[0] == -1).sum()


def sklearn_dbscan(points: Array, threads: int) -> Run:
    from sklearn.cluster import DBSCAN

    return lambda: (DBSCAN(EPS, min_samples=MIN_SAMPLES, n_jobs=threads).fit_predict(points) == -1).sum()


def pyod_ecod(summary: Summary, points: Array, threads: int, *, parallel: bool = False) -> Run:
    from pyod.models.ecod import ECOD

    # PyOD's fit flags the rows too, so the summary is off the clock.
    return lambda: partial(summary, ECOD(CONTAMINATION, n_jobs=threads if parallel else 1).fit(points).decision_scores_)


def pyod_hbos(summary: Summary, points: Array, _threads: int) -> Run:
    from pyod.models.hbos import HBOS

    return lambda: partial(summary, HBOS(BINS, contamination=CONTAMINATION).fit(points).decision_scores_)


def sklearn_mcd(summary: Summary, points: Array, _threads: int) -> Run:
    from sklearn.covariance import MinCovDet

    return lambda: summary(MinCovDet(random_state=0).fit(points).dist_ ** 0.5)


def from_memory(detectors: dict[str, Detector]) -> dict[str, Peer]:
    def peer(detector: Detector, path: Path, threads: int) -> Run:
        return detector(load(path), threads)

    return {name: partial(peer, detector) for name, detector in detectors.items()}


def count(call: str) -> str:
    return f"SELECT count(*) FROM t WHERE {call}"


WORKLOADS = [
    Workload(
        "iforest 1M x 8",
        normal(1_000_000, 8),
        count(f"is_outlier_iforest({cols(8)}, contamination = {CONTAMINATION})"),
        from_memory({"coniferest": partial(coniferest_forest, count_top), "scikit-learn": sklearn_forest}),
        target=6,
    ),
    Workload(
        "lof 500k x 3",
        normal(500_000, 3),
        count(f"is_outlier_lof({cols(3)}, scale = false)"),
        from_memory(
            {
                "SciPy search alone": partial(scipy_search, lof, count_lof),
                "scikit-learn": partial(sklearn_lof, count_lof),
            }
        ),
        target=2,
    ),
    Workload(
        "lof 100k x 8",
        normal(100_000, 8),
        count(f"is_outlier_lof({cols(8)}, scale = false)"),
        from_memory(
            {
                "SciPy search alone": partial(scipy_search, lof, count_lof),
                "scikit-learn": partial(sklearn_lof, count_lof),
            }
        ),
        target=2,
    ),
    Workload(
        "lof 30k x 32",
        normal(30_000, 32),
        count(f"is_outlier_lof({cols(32)}, scale = false)"),
        from_memory({"scikit-learn": partial(sklearn_lof, mean)}),
        target=2,
        # In this many columns hardly a row passes the threshold, so equal counts would prove nothing.
        check_sql=f"SELECT avg(lof_score({cols(32)}, scale = false)) FROM t",
        tolerance=1e-6,
    ),
    Workload(
        "dbscan 1M x 2",
        normal(1_000_000, 2),
        count(f"is_outlier_dbscan({cols(2)}, eps = {EPS}, min_samples = {MIN_SAMPLES})"),
        from_memory({"dbscan": parallel_dbscan, "scikit-learn": sklearn_dbscan}),
        target=2,
    ),
    Workload(
        "ecod 1M x 8",
        normal(1_000_000, 8),
        count(f"is_outlier_ecod({cols(8)}, contamination = {CONTAMINATION})"),
        from_memory(
            {"PyOD n_jobs": partial(pyod_ecod, count_top, parallel=True), "PyOD": partial(pyod_ecod, count_top)}
        ),
        target=10,
    ),
    Workload(
        "hbos 1M x 8",
        normal(1_000_000, 8),
        count(f"is_outlier_hbos({cols(8)}, bins = {BINS}, scale = false, contamination = {CONTAMINATION})"),
        from_memory({"PyOD": partial(pyod_hbos, mean)}),
        target=10,
        # Many rows share a score, so the count depends on how ties at the cut are rounded.
        check_sql=f"SELECT avg(hbos_score({cols(8)}, bins = {BINS}, scale = false)) FROM t",
        tolerance=1e-6,
    ),
    Workload(
        "mahalanobis 100k x 8",
        normal(100_000, 8),
        f"SELECT avg(mahalanobis_score({cols(8)})) FROM t",
        from_memory({"scikit-learn": partial(sklearn_mcd, mean)}),
        target=50,
        # Both sides search from random subsets, and need not settle on the same one.
        tolerance=0.03,
    ),
]
