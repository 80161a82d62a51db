"""Races `outliers` against its peers and prints a Markdown table. Exits with 1 if a run fails or answers disagree."""

import argparse
import math
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import report
from contest import race
from executables import build_binary
from options import executable, matching
from runners import RaceError
from workloads import Workload, discover

HERE = Path(__file__).resolve().parent
# Keeps enough rows for every method at any scale.
MIN_ROWS = 1_000


def parse_arguments() -> tuple[argparse.Namespace, list[Workload]]:
    parser = argparse.ArgumentParser(prog="benches/race", description=__doc__)
    add = parser.add_argument
    add("filters", nargs="*", metavar="FILTER", help="run the workloads whose names contain any of these")
    add("--scale", type=float, default=1.0, metavar="F", help="multiply the row counts by this (default: 1)")
    add("--runs", type=int, default=5, metavar="N", help="timed runs, fewer for slow peers (default: 5)")
    add("--binary", type=executable, metavar="PATH", help="time this instead of building one")
    add("--threads", type=int, default=report.cores(), metavar="N", help="for everyone (default: one for each core)")
    add("--fastest-only", action="store_true", help="run only the first-listed peer of each workload")
    add("--folder", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_intermixed_args()

    for option in ["scale", "runs", "threads"]:
        if not 0 < getattr(arguments, option) < math.inf:
            parser.error(f"--{option} must be a positive number")
    known = discover()
    chosen = [known[name] for name in matching(parser, arguments.filters, list(known))]
    if arguments.fastest_only:
        chosen = [replace(workload, peers=dict(list(workload.peers.items())[:1])) for workload in chosen]
    return arguments, chosen


def input_file(workload: Workload, scale: float, folder: Path) -> Path:
    rows = max(MIN_ROWS, round(workload.input.rows * scale))
    path = workload.input.path(folder, rows)
    if not path.exists():
        command = [sys.executable, str(HERE / "generate.py"), workload.name, str(rows), str(path)]
        if subprocess.run(command, check=False).returncode:
            raise RaceError(f"could not generate {path}")
    return path


def main() -> int:
    arguments, workloads = parse_arguments()
    binary = arguments.binary or build_binary()
    failed = False
    print(report.HEADER, flush=True)
    for workload in workloads:
        try:
            path = input_file(workload, arguments.scale, arguments.folder)
            print(report.row(race(workload, binary, path, arguments.threads, arguments.runs)), flush=True)
        except RaceError as error:
            print(f"{workload.name}: {error}", file=sys.stderr)
            failed = True
    print(report.footer(arguments.threads, arguments.runs, arguments.scale))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
