"""Times one case on one file, and compares the answers."""

import math
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import worker
from report import cores
from runners import Sample, run_ours
from sweeps.case import Case, Rival
from sweeps.inputs import Kind
from sweeps.library import Library
from workloads.one_column import SUM_TOLERANCE

COMMAND, SQL, API, PEER = "command", "ctx.sql", "Rust API", "peer"
INTERFACES = [COMMAND, SQL, API]
# A run of more than this many seconds is not repeated.
SLOW = 1.0
# The cases whose peers have run. A first run may import and compile, so it is repeated however slow it is.
warm: set[str] = set()


def best(run: Callable[[], tuple[float, float]], is_cold: bool) -> tuple[float, float]:
    first = run()
    return first if first[0] > SLOW and not is_cold else min(first, run())


def timed(sample: Sample) -> tuple[float, float]:
    return sample.seconds, sample.answer


def measure(
    case: Case, kind: Kind, path: Path, binary: Path, library: Library | None, rival: Rival | None
) -> tuple[dict[str, float], list[str]]:
    """The seconds of everyone who finished, and what went wrong."""
    sql = case.sql(kind.by)
    runs: dict[str, Callable[[], tuple[float, float]]] = {
        COMMAND: lambda: timed(run_ours(binary, path, cores(), sql, ()))
    }
    if library:
        runs[SQL] = partial(library.ask, "sql", str(path), sql)
        runs[API] = partial(library.ask, "api", str(path), *case.api(kind.by))
    if rival:
        prepared = cache(partial(rival.peer, path, cores()))
        runs[PEER] = lambda: timed(worker.measure(prepared()))

    seconds, answers, problems = {}, {}, []
    for who, run in runs.items():
        try:
            # The peers warn of the ties that they are given on purpose.
            with warnings.catch_warnings(action="ignore"):
                seconds[who], answers[who] = best(run, who == PEER and case.name not in warm)
        except Exception as error:  # A peer may raise anything, and the sweep goes on.
            problems.append(f"{who} failed: {error}")
    warm.add(case.name)

    first = next(iter(answers), COMMAND)
    for who in list(answers)[1:]:
        tolerance = rival.tolerance if rival and who == PEER else SUM_TOLERANCE
        if tolerance is not None and not math.isclose(answers[who], answers[first], rel_tol=tolerance):
            problems.append(f"answers disagree: {first} gave {answers[first]!r}, {who} gave {answers[who]!r}")
    return seconds, problems
