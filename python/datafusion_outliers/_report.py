"""The report on a table."""

from __future__ import annotations

import html
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

from ._functions import names_of
from ._session import Session
from ._tables import is_path


@dataclass(frozen=True, repr=False)
class Report:
    """A table's outliers as text, and as a page that works offline. A notebook shows the page."""

    text: str
    html: str

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page, all or nothing."""
        Session()._native.write_bytes(path, self.html.encode())

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        # A frame of its own keeps the page's styles and scripts apart from the notebook's.
        style = "width: 100%; height: 800px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


def report(
    table: Any,
    *,
    columns: str | Sequence[str] | None = None,
    method: str | None = None,
    by: str | Sequence[str] | None = None,
    pair: Sequence[str] | None = None,
    detector: str | None = None,
) -> Report:
    """Show each numeric column's outliers. The SQL that the page offers calls a frame `t`."""
    session = Session()
    if not is_path(table):
        session.add_table("t", table)
    path = table if is_path(table) else None
    names = [names_of(columns), names_of(by), names_of(pair)]
    return Report(*session._native.report("t", path, names, [method, detector]))
