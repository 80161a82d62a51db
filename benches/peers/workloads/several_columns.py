"""Detectors for several columns, on standard normal data. We read Parquet; the peers start from an array in memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from workloads import Input, Run, Workload

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Array = NDArray[np.float64]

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


def coniferest_forest(path: Path, threads: int) -> Run:
    from coniferest.isoforest import IsolationForest

    points = load(path)
    return lambda: count_top(-IsolationForest(n_jobs=threads, random_seed=0).fit(points).score_samples(points))


def sklearn_forest(path: Path, threads: int) -> Run:
    from joblib import parallel_config
    from sklearn.ensemble import IsolationForest

    points = load(path)

    def run() -> float:
        # Scoring ignores the forest's own n_jobs.
        with parallel_config("threading", n_jobs=threads):
            return count_top(-IsolationForest(n_jobs=threads, random_state=0).fit(points).score_samples(points))

    return run


def sklearn_lof(summary: Callable[[Array], float], path: Path, threads: int) -> Run:
    from sklearn.neighbors import LocalOutlierFactor

    points = load(path)
    return lambda: summary(-LocalOutlierFactor(NEIGHBORS, n_jobs=threads).fit(points).negative_outlier_factor_)


def scipy_search(path: Path, threads: int) -> Run:
    import numpy as np
    from scipy.spatial import cKDTree

    points = load(path)

    def search() -> Callable[[], float]:
        tree = cKDTree(points, balanced_tree=False)
        # Querying in the tree's own order keeps its nodes in cache.
        found = tree.query(points[tree.indices], NEIGHBORS + 1, workers=threads)

        def answer() -> float:
            # Back to the input's order, less each point's match with itself.
            distances, neighbors = (array[np.argsort(tree.indices), 1:] for array in found)
            density = 1 / np.maximum(distances, distances[neighbors, -1]).mean(axis=1)
            return count_lof(density[neighbors].mean(axis=1) / density)

        return answer

    return search


def parallel_dbscan(path: Path, _threads: int) -> Run:
    from dbscan import DBSCAN

    points = load(path)
    return lambda: (DBSCAN(points, eps=EPS, min_samples=MIN_SAMPLES)[0] == -1).sum()


def sklearn_dbscan(path: Path, threads: int) -> Run:
    from sklearn.cluster import DBSCAN

    points = load(path)
    return lambda: (DBSCAN(EPS, min_samples=MIN_SAMPLES, n_jobs=threads).fit_predict(points) == -1).sum()


def pyod_ecod(path: Path, threads: int, *, parallel: bool = False) -> Run:
    from pyod.models.ecod import ECOD

    points = load(path)
    return lambda: ECOD(CONTAMINATION, n_jobs=threads if parallel else 1).fit(points).labels_.sum()


def pyod_hbos(path: Path, _threads: int) -> Run:
    from pyod.models.hbos import HBOS

    points = load(path)
    return lambda: mean(HBOS(BINS, contamination=CONTAMINATION).fit(points).decision_scores_)


def sklearn_mcd(path: Path, _threads: int) -> Run:
    from sklearn.covariance import MinCovDet

    points = load(path)
    return lambda: mean(MinCovDet(random_state=0).fit(points).dist_ ** 0.5)


def count(call: str) -> str:
    return f"SELECT count(*) FROM t WHERE {call}"


WORKLOADS = [
    Workload(
        "iforest 1M x 8",
        normal(1_000_000, 8),
        count(f"is_outlier_iforest({cols(8)}, contamination = {CONTAMINATION})"),
        {"coniferest": coniferest_forest, "scikit-learn": sklearn_forest},
        target=6,
    ),
    Workload(
        "lof 500k x 3",
        normal(500_000, 3),
        count(f"is_outlier_lof({cols(3)}, scale = false)"),
        {"SciPy search alone": scipy_search, "scikit-learn": partial(sklearn_lof, count_lof)},
        target=2,
    ),
    Workload(
        "lof 100k x 8",
        normal(100_000, 8),
        count(f"is_outlier_lof({cols(8)}, scale = false)"),
        {"SciPy search alone": scipy_search, "scikit-learn": partial(sklearn_lof, count_lof)},
        target=2,
    ),
    Workload(
        "lof 30k x 32",
        normal(30_000, 32),
        count(f"is_outlier_lof({cols(32)}, scale = false)"),
        {"scikit-learn": partial(sklearn_lof, mean)},
        target=2,
        # In this many columns hardly a row passes the threshold, so equal counts would prove nothing.
        check_sql=f"SELECT avg(lof_score({cols(32)}, scale = false)) FROM t",
        tolerance=1e-6,
    ),
    Workload(
        "dbscan 1M x 2",
        normal(1_000_000, 2),
        count(f"is_outlier_dbscan({cols(2)}, eps = {EPS}, min_samples = {MIN_SAMPLES})"),
        {"dbscan": parallel_dbscan, "scikit-learn": sklearn_dbscan},
        target=2,
    ),
    Workload(
        "ecod 1M x 8",
        normal(1_000_000, 8),
        count(f"is_outlier_ecod({cols(8)}, contamination = {CONTAMINATION})"),
        {"PyOD n_jobs": partial(pyod_ecod, parallel=True), "PyOD": pyod_ecod},
        target=10,
    ),
    Workload(
        "hbos 1M x 8",
        normal(1_000_000, 8),
        count(f"is_outlier_hbos({cols(8)}, bins = {BINS}, scale = false, contamination = {CONTAMINATION})"),
        {"PyOD": pyod_hbos},
        target=10,
        # Many rows share a score, so the count depends on how ties at the cut are rounded.
        check_sql=f"SELECT avg(hbos_score({cols(8)}, bins = {BINS}, scale = false)) FROM t",
        tolerance=1e-6,
    ),
    Workload(
        "mahalanobis 100k x 8",
        normal(100_000, 8),
        f"SELECT avg(mahalanobis_score({cols(8)})) FROM t",
        {"scikit-learn": sklearn_mcd},
        target=50,
        # Both sides search from random subsets, and need not settle on the same one.
        tolerance=0.03,
    ),
]
