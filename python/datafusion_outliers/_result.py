"""The lazy result of a query."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING, Any

from . import _native

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa


class Result:
    """The rows of a query, which is run anew each time that they are read.

    It can be the table of another call, and any library that takes an Arrow stream can read it.
    """

    def __init__(self, query: _native.Query) -> None:
        self._query = query

    @property
    def schema(self) -> pa.Schema:
        """The names and types of the columns."""
        return self._query.schema()

    def to_arrow(self) -> pa.Table:
        """Compute all rows as a pyarrow table."""
        return self._query.collect().read_all()

    def to_pandas(self) -> pd.DataFrame:
        """Compute all rows as a pandas frame."""
        return self.to_arrow().to_pandas()

    def to_polars(self) -> pl.DataFrame:
        """Compute all rows as a Polars frame."""
        import polars as pl

        return pl.from_arrow(self.to_arrow(), rechunk=False)

    def to_reader(self) -> pa.RecordBatchReader:
        """Start the query, and return its batches as they are computed."""
        import pyarrow as pa

        return pa.RecordBatchReader.from_batches(*self._query.stream())

    def write(self, path: str | PathLike[str]) -> int:
        """Write the rows to a file whose name gives the format, all or nothing, and return their number."""
        return self._query.write(path)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.to_reader().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return f"Result({', '.join(f'{field.name}: {field.type}' for field in self.schema)})"
