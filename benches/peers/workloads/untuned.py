"""The IQR rule on other types, orders, keys and file layouts than plain doubles in one ordinary file."""

from functools import partial

from workloads import Input, Workload
from workloads.one_column import ROWS, Values, count_iqr, fares, polars_eager, polars_join, polars_lazy


def varied(kind: str, rows: int, seed: int) -> dict[str, object]:
    import numpy as np
    import pyarrow as pa

    columns: dict[str, Values] = fares(128, rows, seed)
    x, random = columns["x"], np.random.default_rng(seed)
    match kind:
        case "integers":
            return {"x": (x * 128).astype(np.int32)}
        case "decimals":
            return {"x": pa.array(np.round(x * 4) / 4).cast(pa.decimal128(10, 2))}
        case "floats":
            return {"x": x.astype(np.float32)}
        case "nulls":
            return {"x": pa.array(x, mask=random.random(rows) < 0.3)}
        case "sorted":
            return {"x": np.sort(random.lognormal(2.2, 0.6, rows))}
        case "digits":
            return {"x": np.round(x / 8)}
        case _:
            names = pa.array([f"district number {zone}" for zone in range(columns["zone"].max() + 1)])
            return {"x": x, "zone": names.take(columns["zone"])}


def count(name: str, source: Input) -> Workload:
    formula = (lambda x: count_iqr(x.cast(float))) if name == "decimals" else count_iqr
    peers = {"Polars eager": partial(polars_eager, formula), "Polars lazy": partial(polars_lazy, formula)}
    return Workload(f"untuned iqr, {name}", source, "SELECT count(*) FROM t WHERE is_outlier_iqr(x)", {**peers})


def of_kind(kind: str) -> Input:
    return Input(f"fares-{kind}", ROWS, partial(varied, kind))


WORKLOADS = [
    *(count(kind, of_kind(kind)) for kind in ("integers", "decimals", "floats", "nulls", "sorted", "digits")),
    count("one row group", Input("fares-one-group", ROWS, partial(fares, None), rows_a_group=ROWS)),
    count("1,000 files", Input("fares-files", ROWS, partial(fares, None), files=1000)),
    Workload(
        "untuned iqr, text keys",
        of_kind("named"),
        "SELECT count(*) FROM t WHERE is_outlier_iqr(x, by = zone)",
        {"Polars join": partial(polars_join, "zone")},
    ),
]
