"""Fitted models."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

from . import _native
from ._errors import ExecutionError
from ._functions import _table_function, clean_outliers, detect_outliers, outlier_cells
from ._result import Result
from ._session import Session, sql
from ._tables import as_frame


class Model:
    """What was learned from one table, to be applied to others.

    `bytes(model)` are those of SQL's `fit_outliers`, and `Model(data)` reads them. Any function takes it as `model`.
    """

    def __init__(self, data: bytes) -> None:
        self._model_bytes = bytes(data)
        self.method, self.columns = _native.read_model(self._model_bytes)

    @classmethod
    def fit(cls, table: Any, **options: Any) -> Model:
        """Fit a model with the options of the table function `fit_outliers`."""
        return cls._only(_table_function("fit_outliers", as_frame(table), options))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Model:
        """Read a file that `save` wrote. A Parquet file is read as a table of one model, as SQL writes it."""
        if Path(path).suffix == ".parquet":
            return cls._only(sql("FROM $path", {"path": path}))
        return cls(Session()._native.read_bytes(path))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model's bytes, all or nothing. A Parquet file gets them as the column `model`, for SQL to read."""
        if Path(path).suffix == ".parquet":
            self._as_table().write(path)
        elif "://" in str(path):
            Session()._native.write_bytes(path, self._model_bytes)
        else:
            _native.save_model(self._model_bytes, path)

    def describe(self) -> Result:
        """Return a row for each column and group, with the method and the fences."""
        return _table_function("describe_model", self._as_table(), {})

    def detect_outliers(self, table: Any, **options: Any) -> Any:
        """Return the table with this model's flags, scores and reasons."""
        return detect_outliers(table, model=self, **options)

    def clean_outliers(self, table: Any, action: str | None = None, **options: Any) -> Any:
        """Return the table with this model's outliers treated."""
        return clean_outliers(table, action, model=self, **options)

    def outlier_cells(self, table: Any, **options: Any) -> Any:
        """Return a row for each cell that this model flags."""
        return outlier_cells(table, model=self, **options)

    @classmethod
    def _only(cls, models: Result) -> Model:
        cells = [cell for row in models.to_arrow().to_pylist() for cell in row.values() if isinstance(cell, bytes)]
        if len(cells) != 1:
            raise ExecutionError(f"there must be one model, and there are {len(cells)}. A fit on no rows gives none")
        return cls(cells[0])

    def _as_table(self) -> Result:
        import pyarrow as pa

        return sql("FROM models", models=pa.table({"model": [self._model_bytes]}))

    def __bytes__(self) -> bytes:
        return self._model_bytes

    def __reduce__(self) -> tuple[type[Model], tuple[bytes]]:
        return type(self), (self._model_bytes,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._model_bytes == other._model_bytes

    def __hash__(self) -> int:
        return hash(self._model_bytes)

    def __repr__(self) -> str:
        return f"Model(method={self.method!r}, columns={self.columns!r})"
