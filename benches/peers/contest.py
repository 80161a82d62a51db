"""Races one workload: checks the answers and alternates the runs."""

import math
import statistics
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from runners import RaceError, Sample, run_ours, start_peer
from workloads import OUT_OF_MEMORY, Workload, output_of

# A peer stops early once its timed runs add up to this many seconds. The target hangs on the first, so it gets more.
FIRST_PEER_BUDGET = 8.0
OTHER_PEER_BUDGET = 2.0
# From this many seconds on, a peer is not run twice again: fresh memory is a small part of its time.
SLOW = 2.0


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_bytes: int
    written_bytes: int


@dataclass(frozen=True)
class Result:
    workload: Workload
    ours: Timing
    our_first_seconds: float
    peers: dict[str, Timing]


def race(workload: Workload, binary: Path, path: Path, threads: int, runs: int) -> Result:
    def checked(who: str, sample: Sample, expected: Sample) -> Sample:
        if not math.isclose(sample.answer, expected.answer, rel_tol=workload.tolerance):
            raise RaceError(f"answers disagree: outliers gave {expected.answer!r}, {who} gave {sample.answer!r}")
        return sample

    def our_run(sql: str) -> Sample:
        return run_ours(binary, path, threads, sql, workload.flags)

    def written() -> int:
        return output_of(path).stat().st_size if "$out" in workload.sql else 0

    our_warm_up = our_run(workload.sql)
    our_size = written()
    reference = our_run(workload.check_sql) if workload.check_sql else our_warm_up
    ours: list[Sample] = []
    firsts: list[float] = []
    seconds: dict[str, list[float]] = {name: [] for name in workload.peers}
    peers, peaks, sizes = {}, {}, {}
    with ExitStack() as workers:
        for name in workload.peers:
            peer = workers.enter_context(start_peer(workload.name, name, path, threads))
            warm_up = peer()
            if warm_up.answer == OUT_OF_MEMORY:
                continue
            peers[name] = peer
            # Memory comes from the warm-up, since later runs add what the allocator kept from earlier ones.
            peaks[name] = checked(name, warm_up, reference).peak_bytes
            sizes[name] = written()
        for _ in range(runs):
            # Memory that lay idle is slow to get back, from an allocator and more so from a virtual machine's
            # host. So a run counts only straight after another.
            firsts.append(our_run(workload.sql).seconds)
            ours.append(checked("a later run", our_run(workload.sql), our_warm_up))
            for index, (name, run) in enumerate(peers.items()):
                if sum(seconds[name]) < (OTHER_PEER_BUDGET if index else FIRST_PEER_BUDGET):
                    if not seconds[name] or seconds[name][-1] < SLOW:
                        run()
                    seconds[name].append(checked(name, run(), reference).seconds)
    return Result(
        workload,
        Timing(statistics.median(run.seconds for run in ours), max(run.peak_bytes for run in ours), our_size),
        statistics.median(firsts),
        {name: Timing(statistics.median(seconds[name]), peaks[name], sizes[name]) for name in peers},
    )
