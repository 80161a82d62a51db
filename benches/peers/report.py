"""Formats results as Markdown."""

import os
import platform
import re
from pathlib import Path

from contest import Result, Timing

HEADER = """\
| Workload | outliers (first of a pair) | Peers (our speed-up) | Target | Our memory | Fastest peer's memory |
|---|--:|---|---|--:|--:|"""


def table_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def sizes(timing: Timing) -> str:
    written = f", writes {timing.written_bytes / 2**20:.1f}" if timing.written_bytes else ""
    return f"{timing.peak_bytes / 2**20:.0f} MiB{written}"


def row(result: Result) -> str:
    ours, target = result.ours, result.workload.target
    peers = sorted(result.peers.items(), key=lambda peer: peer[1].seconds)
    start = [result.workload.name, f"{ours.seconds:.3f} s ({result.our_first_seconds:.3f})"]
    if not peers:
        return table_row([*start, f"{', '.join(result.workload.peers)} out of memory", "", sizes(ours), ""])
    _, fastest = peers[0]
    cells = [
        *start,
        ", ".join(f"{name} {peer.seconds:.3f} s ({peer.seconds / ours.seconds:.2f}x)" for name, peer in peers),
        "" if target is None else f"{target:g}x {'met' if fastest.seconds >= target * ours.seconds else 'missed'}",
        sizes(ours),
        sizes(fastest),
    ]
    return table_row(cells)


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.+)$", cpuinfo.read_text(), re.MULTILINE) if cpuinfo.exists() else None
    return model[1] if model else platform.machine()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def footer(threads: int, runs: int, scale: float) -> str:
    # Imported last of all, as it would add to the peak memory that our runs inherit.
    from importlib.metadata import version

    packages = re.findall(r"^(\S+)==", Path(__file__).with_name("requirements.txt").read_text(), re.MULTILINE)
    return (
        f"\n{processor()}, {cores()} cores; {threads} threads, inputs at {scale:g} times full size.\n"
        f"Times are medians of {runs} runs, fewer for slow peers. Memory is the process's peak, Python included.\n"
        "Everyone runs twice in a row, and the second run counts.\n"
        f"Python {platform.python_version()}, {', '.join(f'{name} {version(name)}' for name in packages)}."
    )
