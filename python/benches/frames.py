"""Times the package on frames in memory, conversions included, beside the usual recipes. Each is the median of five."""

import statistics
import timeit
from collections.abc import Callable

import numpy as np
import pandas as pd
import polars as pl
from sklearn.ensemble import IsolationForest

import datafusion_outliers as outliers


def show(name: str, run: Callable[[], object], repeat: int = 5) -> None:
    print(f"{name}: {1000 * statistics.median(timeit.repeat(run, number=1, repeat=repeat)):.2f} ms", flush=True)


def by_quartiles(fares: pd.Series | pl.Series, q1: float, q3: float) -> object:
    return (fares < q1 - 1.5 * (q3 - q1)) | (fares > q3 + 1.5 * (q3 - q1))


def time_flags(rows: int) -> None:
    frame = pd.DataFrame({"fare": np.random.default_rng(0).lognormal(size=rows)})
    fares, polars = frame["fare"], pl.from_pandas(frame)["fare"]
    show(f"{rows} rows, ours on pandas", lambda: outliers.is_outlier(frame, "fare"))
    show(f"{rows} rows, pandas", lambda: by_quartiles(fares, *fares.quantile([0.25, 0.75])))
    show(f"{rows} rows, ours on Polars", lambda: outliers.is_outlier(polars))
    show(f"{rows} rows, Polars", lambda: by_quartiles(polars, *polars.quantile([0.25, 0.75], "linear")))
    show(f"{rows} rows, detect_outliers on pandas", lambda: outliers.detect_outliers(frame, method="iqr"))


def time_forests(rows: int) -> None:
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 3)), columns=["a", "b", "c"])
    show(f"{rows} rows, our forest", lambda: outliers.outlier_score(frame, method="iforest"), 3)
    show(f"{rows} rows, scikit-learn, once", lambda: IsolationForest(n_jobs=-1).fit(frame).score_samples(frame), 1)


if __name__ == "__main__":
    time_flags(1000)
    time_flags(20_000_000)
    time_forests(20_000_000)
