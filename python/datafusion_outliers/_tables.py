"""Converts tables to Arrow, and results back to the kind of their input."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

from ._errors import PlanError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


def is_instance(value: object, module: str, *names: str) -> bool:
    """Test for a class of an optional library, which is loaded already if the value is one."""
    return module in sys.modules and isinstance(value, tuple(getattr(sys.modules[module], name) for name in names))


def is_path(table: object) -> bool:
    return isinstance(table, (str, os.PathLike))


def as_frame(table: Any) -> Any:
    """Turn a single column, a NumPy array or a lazy Polars frame into a table."""
    import pyarrow as pa

    if is_instance(table, "pandas", "Series") or is_instance(table, "polars", "Series"):
        return table.to_frame(table.name if table.name not in (None, "") else "x")
    if is_instance(table, "polars", "LazyFrame"):
        return table.collect()
    if isinstance(table, (pa.Array, pa.ChunkedArray)):
        return pa.table({"x": table})
    if is_instance(table, "numpy", "ndarray") and table.ndim in (1, 2):
        columns = table.T if table.ndim == 2 else [table]
        return pa.table({f"x{index}": pa.array(values) for index, values in enumerate(columns)})
    return table


def to_arrow(table: Any, *, keeps_nan: bool = False) -> pa.Table:
    """Convert a frame, without copying where Arrow allows.

    NaN in a pandas column becomes NULL, unless `keeps_nan` spares that pass for a function that takes both as missing.
    """
    import pyarrow as pa

    if is_instance(table, "pandas", "DataFrame"):
        columns = [_pandas_column(name, values, keeps_nan) for name, values in table.items()]
        return pa.Table.from_arrays(columns, names=[str(name) for name in table.columns])
    if isinstance(table, pa.Table):
        return table
    if hasattr(table, "__arrow_c_stream__") or hasattr(table, "__arrow_c_array__"):
        return pa.table(table)
    raise TypeError(f"a table is a data frame, an Arrow stream or a path, and not a {type(table).__name__}")


def _pandas_column(name: object, values: pd.Series, keeps_nan: bool) -> pa.Array:
    import pyarrow as pa

    try:
        if keeps_nan and values.dtype in ("float32", "float64"):
            return pa.array(values.to_numpy(), from_pandas=False)
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise PlanError(f"the column {name} has no one type ({error}). Convert it with astype, or drop it") from error


def like(table: Any, result: pa.Table) -> Any:
    """Convert a result to the library of `table`."""
    if is_instance(table, "pandas", "DataFrame"):
        return result.to_pandas()
    if is_instance(table, "polars", "DataFrame"):
        return sys.modules["polars"].from_arrow(result, rechunk=False)
    return result


def updated(frame: pd.DataFrame, before: pa.Table | None, after: pa.Table) -> pd.DataFrame:
    """Return `frame` with the changed and the added columns of `after`, which has the same rows.

    `before` is the frame in Arrow, or None if no cell has changed. The other columns stay the very ones of the frame.
    """
    result = frame.copy(deep=False)
    width = frame.shape[1]
    for index in range(width):
        if before is not None and not after.column(index).equals(before.column(index)):
            result.isetitem(index, _as_dtype(after.column(index), frame.dtypes.iloc[index]).set_axis(frame.index))
    for name, column in zip(after.column_names[width:], after.columns[width:], strict=True):
        result[name] = column.to_pandas().array
    return result


def _as_dtype(column: pa.ChunkedArray, dtype: Any) -> pd.Series:
    import pandas as pd
    import pyarrow as pa

    if column.null_count and dtype.kind in "iub" and not pd.api.types.is_extension_array_dtype(dtype):
        # NumPy's integers and booleans cannot be missing, and floats would round large integers.
        dtype = pd.Series([], dtype=dtype).convert_dtypes().dtype
    if isinstance(dtype, pd.CategoricalDtype):
        values = column.cast(column.type.value_type).to_pandas()
        new = values.dropna().drop_duplicates()
        categories = dtype.categories.append(pd.Index(new[~new.isin(dtype.categories)])).astype(dtype.categories.dtype)
        return values.astype(pd.CategoricalDtype(categories, dtype.ordered))
    if hasattr(dtype, "__from_arrow__") and not pa.types.is_timestamp(column.type):
        return pd.Series(dtype.__from_arrow__(column))
    return column.to_pandas(integer_object_nulls=True).astype(dtype)
