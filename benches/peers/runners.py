"""Takes one measurement of our binary or of a peer."""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from workloads import output_of

THREAD_VARIABLES = [
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "PARLAY_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",
]
# These would keep OpenBLAS from choosing its best kernels for this processor.
HANDICAPS = ["OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"]


class RaceError(Exception):
    """A workload has no time that counts."""


@dataclass(frozen=True)
class Sample:
    seconds: float
    answer: float
    peak_bytes: int


def peak_bytes(usage: resource.struct_rusage) -> int:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def run_ours(binary: Path, path: Path, threads: int, sql: str, flags: tuple[str, ...]) -> Sample:
    """Times the whole process, start-up and reading included."""
    command = [str(binary), f"t={path}", "--threads", str(threads), "--format", "csv", "-q", "-c", sql]
    command += ["--var", f"out={output_of(path)}", *flags]
    start = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RaceError(f"outliers ended with status {process.returncode} on: {sql}")
    try:
        _header, answer = output.splitlines()
        return Sample(seconds, float(answer), peak_bytes(usage))
    except ValueError:
        raise RaceError(f"expected a header and one number from outliers, got {output[:200]!r}") from None


def peer_environment(threads: int) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if name not in HANDICAPS}
    return environment | dict.fromkeys(THREAD_VARIABLES, str(threads))


@contextmanager
def start_peer(workload: str, peer: str, path: Path, threads: int) -> Iterator[Callable[[], Sample]]:
    """Starts a worker, and yields a function that has it run once."""
    environment = peer_environment(threads)
    command = [sys.executable, str(Path(__file__).with_name("worker.py")), workload, peer, str(path), str(threads)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, env=environment) as worker:

        def run() -> Sample:
            assert worker.stdin
            assert worker.stdout
            try:
                worker.stdin.write(b"\n")
                return Sample(**json.loads(worker.stdout.readline()))
            except (BrokenPipeError, json.JSONDecodeError):
                raise RaceError(f"{peer} ended with status {worker.wait()}") from None

        yield run
