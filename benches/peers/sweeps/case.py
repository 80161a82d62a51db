"""One call of a function, and how it is put to each interface."""

import sys
from dataclasses import dataclass
from enum import Enum, auto

from workloads import Peer
from workloads.one_column import SUM_TOLERANCE
from workloads.rolling import frame

FRAME_ROWS = 101


@dataclass(frozen=True)
class Rival:
    name: str
    peer: Peer
    # The relative difference allowed between answers, or None where the definitions differ.
    tolerance: float | None = SUM_TOLERANCE
    # It does the nearest cheaper job, so its time is a lower bound.
    does_less: bool = False
    # Keeps a run to a few seconds.
    most_rows: int = sys.maxsize

    @property
    def label(self) -> str:
        return f"{self.name} (does less)" if self.does_less else self.name


class Shape(Enum):
    SCALAR = auto()
    ROW = auto()
    ROLLING = auto()
    ORDERED = auto()
    AGGREGATE = auto()
    TABLE = auto()


def total(expression: str) -> str:
    """A summary that gives a double, whatever the input's type."""
    return f"SELECT CAST(coalesce({expression}, 0) AS DOUBLE) FROM calls"


FLAGGED = f"{total('count(*)')} WHERE r"
SUM = total("sum(r)")
# Signed scores would add up to rounding noise.
SIZES = total("sum(abs(r))")


@dataclass(frozen=True)
class Case:
    function: str
    shape: Shape
    # Gives one number from the view `calls`, where the function's result is `r`.
    summary: str
    rival: Rival | None
    options: tuple[str, ...] = ()
    columns: str = "x"
    most_rows: int = sys.maxsize

    @property
    def name(self) -> str:
        return f"rolling {self.function}" if self.shape is Shape.ROLLING else self.function

    def sql(self, by: str | None) -> str:
        def call(first: str, by: str | None = None) -> str:
            return f"{self.function}({', '.join([first, *self.options, *by_option(by)])})"

        match self.shape:
            case Shape.SCALAR:
                calls = f"{call(self.columns)} AS r FROM t"
            case Shape.ROW:
                calls = f"{call(self.columns, by)} AS r FROM t"
            case Shape.ROLLING:
                calls = f"{call(self.columns, by)} OVER ({frame(FRAME_ROWS)}) AS r FROM t"
            case Shape.ORDERED:
                calls = f"{call(self.columns)} OVER ({partition(by)}ORDER BY ts) AS r FROM t"
            case Shape.AGGREGATE:
                calls = f"{call(self.columns)} AS r FROM t{f' GROUP BY {by}' if by else ''}"
            case Shape.TABLE:
                calls = f"* FROM {call('t', by)}"
        return f"WITH calls AS (SELECT {calls}) {self.summary}"

    def api(self, by: str | None) -> list[str]:
        """The fields of a request to benches/interfaces.rs that follow the path."""
        groups = by_option(None if self.shape is Shape.SCALAR else by)
        rolling = ["rolling"] if self.shape is Shape.ROLLING else []
        return [self.summary, self.function, self.columns, *self.options, *groups, *rolling]


def by_option(by: str | None) -> list[str]:
    return [f"by={by}"] if by else []


def partition(by: str | None) -> str:
    return f"PARTITION BY {by} " if by else ""
