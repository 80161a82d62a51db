"""What a workload is. Every module in this package lists its own in `WORKLOADS`.

These modules import libraries only inside functions. A child process starts with its parent's peak memory, so the
driver must stay small, and a peer should be charged for no library but its own.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

# The timed part of a peer. It returns the answer, or a function that derives it once the clock has stopped.
Run = Callable[[], float | Callable[[], float]]
# Given the input file and the thread count, does the untimed part: imports and set-up.
Peer = Callable[[Path, int], Run]
# What a peer answers that cannot do the job within its limit.
OUT_OF_MEMORY = float("-inf")


@dataclass(frozen=True)
class Input:
    """A generated table. Files are reused by name and size, so rename an input when its contents change."""

    name: str
    rows: int
    # From a row count and a seed to NumPy arrays by column name.
    columns: Callable[[int, int], dict[str, object]]
    extension: str = "parquet"
    rows_a_group: int | None = None
    # More than one makes a folder.
    files: int = 1
    # Columns that rise in even steps, and so take next to no space as differences.
    steady: tuple[str, ...] = ()

    def path(self, folder: Path, rows: int) -> Path:
        return folder / f"{self.name}-{rows}.{self.extension}"


@dataclass(frozen=True)
class Workload:
    """One row of the race."""

    name: str
    input: Input
    # Returns one number from the table `t`. It may write the file `$out`.
    sql: str
    # The one expected to be fastest comes first.
    peers: dict[str, Peer]
    # How many times faster than the fastest peer we aim to be.
    target: float | None = None
    # The relative difference allowed between answers.
    tolerance: float = 0.0
    # Run untimed to get our answer, where the result of `sql` would be a poor check.
    check_sql: str | None = None
    # For our command line.
    flags: tuple[str, ...] = ()


def output_of(path: Path) -> Path:
    """Where everyone writes who makes a file of this input."""
    return path.with_name("output.parquet")


def discover() -> dict[str, Workload]:
    """Every workload, by name."""
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return {workload.name: workload for module in modules for workload in module.WORKLOADS}
