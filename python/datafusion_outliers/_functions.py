"""The table functions and the row functions.

Each takes the options of its SQL function as keywords, and a `session` for its settings. A result has the kind of its
table. That of a path or of a `Result` is a `Result`, and that of any other Arrow stream is a pyarrow table.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from . import _native
from ._result import Result
from ._session import Session, plain, shared_session, sql
from ._tables import as_frame, is_instance, is_path, like, to_arrow, updated

# The name of a column that numbers a pandas frame's rows. It holds bytes, which no method takes.
_POSITION = "__position"


def detect_outliers(table: Any, **options: Any) -> Any:
    """Return the table with the columns `is_outlier`, `outlier_score` and `outlier_reason`."""
    return _same_rows("detect_outliers", as_frame(table), options, may_change="missing" in options)


def clean_outliers(table: Any, action: str | None = None, **options: Any) -> Any:
    """Return the table with its outliers treated by `action`: "drop", "cap", "null" or "impute"."""
    table, options = as_frame(table), {"action": action, **options}
    has_own_actions = any(options.get(name) is not None for name in ("rules", "model"))
    if not is_instance(table, "pandas", "DataFrame") or (action != "drop" and not has_own_actions):
        return _same_rows("clean_outliers", table, options, may_change=True)

    import numpy as np
    import pyarrow as pa

    before = to_arrow(table, keeps_nan=True)
    positions = pa.array(np.arange(len(table), dtype=np.int64)).view(pa.binary(8))
    after = _table_function("clean_outliers", before.append_column(_POSITION, positions), options).to_arrow()
    kept = after.column(_POSITION).combine_chunks().view(pa.int64()).to_numpy()
    may_change = has_own_actions or "missing" in options
    return updated(table.iloc[kept], before.take(kept) if may_change else None, after.drop_columns(_POSITION))


def outlier_summary(table: Any, **options: Any) -> Any:
    """Return a row for each column and group, with its statistics, its fences and its outliers."""
    return _new_rows("outlier_summary", table, options)


def outlier_cells(table: Any, **options: Any) -> Any:
    """Return a row for each outlying cell, with the reason. `row` is the position in the table, counted from 1."""
    return _new_rows("outlier_cells", table, options)


def outlier_events(table: Any, **options: Any) -> Any:
    """Return a row for each incident of the time series along the column `time`."""
    return _new_rows("outlier_events", table, options)


def fit_outliers(table: Any, **options: Any) -> Any:
    """Return one row, whose column `model` holds a fitted model's bytes. `Model.fit` returns it as an object."""
    return _new_rows("fit_outliers", table, options)


def describe_model(table: Any, **options: Any) -> Any:
    """Return a row for each column and group of the models in a table."""
    return _new_rows("describe_model", table, options)


def is_outlier(table: Any, columns: str | Sequence[str] | None = None, **options: Any) -> Any:
    """Return the flag of each row, as one column. By default, `columns` are all but those of `by` and `time`."""
    return _row_function("is_outlier", table, columns, options)


def outlier_score(table: Any, columns: str | Sequence[str] | None = None, **options: Any) -> Any:
    """Return each row's score, which is higher for a more unusual row. The arguments are those of `is_outlier`."""
    return _row_function("outlier_score", table, columns, options)


def outlier_reason(table: Any, columns: str | Sequence[str] | None = None, **options: Any) -> Any:
    """Return why each outlier is one, and a missing value for an inlier. The arguments are those of `is_outlier`."""
    return _row_function("outlier_reason", table, columns, options)


def names_of(columns: str | Sequence[str] | None) -> list[str]:
    return [columns] if isinstance(columns, str) else [str(name) for name in (() if columns is None else columns)]


def _is_lazy(table: Any) -> bool:
    return is_path(table) or isinstance(table, Result)


def _plan(
    table: Any, options: dict[str, Any], call: Callable[[_native.Session, _native.Query, dict[str, Any]], _native.Query]
) -> Result:
    options = {name: plain(value) for name, value in options.items()}
    session: Session | None = options.pop("session", None)
    if is_path(table):
        table = (session.sql if session else sql)("FROM $path", {"path": table})
    if isinstance(table, Result):
        query = table._query
    else:
        query = (session or shared_session())._native.read_arrow(to_arrow(table, keeps_nan=True))
    return Result(call(query.session(), query, options))


def _table_function(name: str, table: Any, options: dict[str, Any]) -> Result:
    return _plan(table, options, lambda session, query, options: session.table_function(name, query, options))


def _new_rows(name: str, table: Any, options: dict[str, Any]) -> Any:
    table = as_frame(table)
    result = _table_function(name, table, options)
    return result if _is_lazy(table) else like(table, result.to_arrow())


def _same_rows(name: str, table: Any, options: dict[str, Any], *, may_change: bool) -> Any:
    if not is_instance(table, "pandas", "DataFrame"):
        return _new_rows(name, table, options)
    before = to_arrow(table, keeps_nan=True)
    return updated(table, before if may_change else None, _table_function(name, before, options).to_arrow())


def _row_function(name: str, table: Any, columns: str | Sequence[str] | None, options: dict[str, Any]) -> Any:
    frame = as_frame(table)
    others = [other for option in ("by", "time", "filter") for other in names_of(options.get(option))]
    named = names_of(columns)
    if named and is_instance(frame, "pandas", "DataFrame"):
        # The other columns need not be converted.
        wanted = {column.lower() for column in named + others}
        frame = frame.loc[:, [str(column).lower() in wanted for column in frame.columns]]

    def call(session: _native.Session, query: _native.Query, options: dict[str, Any]) -> _native.Query:
        chosen = named or [column for column in query.schema().names if column not in others]
        return session.row_function(name, query, chosen, options)

    result = _plan(frame, options, call)
    if _is_lazy(frame):
        return result
    column = result.to_arrow().column(0)
    if is_instance(frame, "pandas", "DataFrame"):
        return column.to_pandas().set_axis(frame.index).rename(name)
    if is_instance(frame, "polars", "DataFrame"):
        import polars as pl

        return pl.from_arrow(column, rechunk=False).alias(name)
    return column.to_numpy() if is_instance(table, "numpy", "ndarray") else column
