"""Sessions, and SQL."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from typing import Any

from . import _native
from ._result import Result
from ._tables import as_frame, is_path, to_arrow


class Session:
    """Keeps tables and settings between queries.

    `threads` is by default one for each core. Beyond `memory_limit` bytes, which is by default 60% of the machine's,
    work goes on in passes or on disk.
    """

    def __init__(self, *, threads: int | None = None, memory_limit: int | None = None) -> None:
        self._native = _native.Session(threads, memory_limit)

    def add_table(self, name: str, table: Any) -> None:
        """Give a name to a frame, an Arrow stream, a path or a result. It replaces a table of that name."""
        if isinstance(table, Result):
            self._native.add_query(name, table._query)
        elif is_path(table):
            self._native.add_path(name, table)
        else:
            self._native.add_arrow(name, to_arrow(as_frame(table)))

    def remove_table(self, name: str) -> None:
        """Forget a table."""
        self._native.remove(name)

    def sql(self, query: str, params: Mapping[str, Any] | None = None, **tables: Any) -> Result:
        """Run statements, and return the rows of the last without computing them yet.

        Each `$name` stands for `params[name]`, which keeps its type and is never read as SQL. `tables` are added first.
        """
        for name, table in tables.items():
            self.add_table(name, table)
        return Result(self._native.sql(query, {name: plain(value) for name, value in (params or {}).items()}))


def sql(query: str, params: Mapping[str, Any] | None = None, **tables: Any) -> Result:
    """Do what `Session.sql` does, in a session of its own."""
    return Session().sql(query, params, **tables)


@functools.cache
def shared_session() -> Session:
    """Return the session of the calls that name no table, which saves setting one up for each."""
    return Session()


def plain(value: Any) -> Any:
    """Turn a path into text, and a model into its bytes."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return bytes(value) if hasattr(value, "_model_bytes") else value
