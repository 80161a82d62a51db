"""Formats the sweep as Markdown."""

import statistics
from dataclasses import dataclass

from report import cores, processor, table_row
from sweeps.timing import COMMAND, INTERFACES, PEER

HEADER = """\
| Function | Input | Rows | Command ms | ctx.sql ms | Rust API ms | Peer | Peer ms | Command's speed-up |
|---|---|--:|--:|--:|--:|---|--:|--:|"""
WORST = 10


@dataclass(frozen=True)
class Result:
    function: str
    kind: str
    rows: int
    peer: str
    seconds: dict[str, float]

    def speed_up(self, interface: str) -> float | None:
        return self.seconds[PEER] / self.seconds[interface] if {interface, PEER} <= self.seconds.keys() else None


def row(result: Result) -> str:
    def milliseconds(who: str) -> str:
        return f"{1000 * result.seconds[who]:,.1f}" if who in result.seconds else ""

    speed_up = result.speed_up(COMMAND)
    ours = [result.function, result.kind, f"{result.rows:,}", *map(milliseconds, INTERFACES)]
    return table_row([*ours, result.peer, milliseconds(PEER), f"{speed_up:.2f}x" if speed_up else ""])


def standing(size: int, results: list[Result]) -> list[str]:
    lines = []
    for interface in INTERFACES:
        if speed_ups := [speed_up for result in results if (speed_up := result.speed_up(interface))]:
            faster, median = sum(speed_up > 1 for speed_up in speed_ups), statistics.median(speed_ups)
            lines.append(f"- {interface}: faster than the peer in {faster} of {len(speed_ups)}, median {median:.2f}x")
    if not lines:
        return []
    raced = (result for result in results if result.speed_up(COMMAND))
    worst = sorted(raced, key=lambda result: result.speed_up(COMMAND) or 0)[:WORST]
    return [f"\n## Up to {size:,} rows\n", *lines, "\nThe command's worst gaps:\n", HEADER, *map(row, worst)]


def summary(results: dict[int, list[Result]]) -> str:
    lines = [line for size, of_size in results.items() for line in standing(size, of_size)]
    note = "Times are the better of two runs, or one slow run. The time of a peer that does less is a lower bound."
    return "\n".join([*lines, f"\n{processor()}, {cores()} cores.", note])
