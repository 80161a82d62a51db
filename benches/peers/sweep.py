"""Times every function of the reference through the command line, `ctx.sql` and the Rust API, beside a peer.

Prints a Markdown table. Exits with 1 if a run fails or answers disagree.
"""

import argparse
import os
import sys
from contextlib import closing, nullcontext
from itertools import product
from pathlib import Path

from executables import build_binary, build_library
from options import executable, matching
from report import cores
from runners import peer_environment
from sweeps import table
from sweeps.catalogue import cases, names
from sweeps.inputs import KINDS
from sweeps.library import Library
from sweeps.timing import measure

# The peers of the neighbour methods need more rows than neighbours.
MIN_ROWS = 100


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(prog="benches/sweep", description=__doc__)
    add = parser.add_argument
    add("filters", nargs="*", metavar="FILTER", help="time the functions whose names contain any of these")
    add("--rows", type=int, nargs="+", default=[1000, 200_000, 20_000_000], metavar="N", help="default: %(default)s")
    add("--inputs", nargs="+", choices=KINDS, default=list(KINDS), metavar="KIND", help="default: %(choices)s")
    add("--binary", type=executable, metavar="PATH", help="time this instead of building one")
    add("--library", type=executable, metavar="PATH", help="the same for benches/interfaces.rs")
    add("--no-peers", action="store_true", help="time only ours, without the limits on rows that slow peers set")
    add("--no-library", action="store_true", help="leave out ctx.sql and the Rust API")
    add("--folder", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_intermixed_args()
    if min(arguments.rows) < MIN_ROWS:
        parser.error(f"--rows must be {MIN_ROWS} or more")
    return arguments, matching(parser, arguments.filters, names())


def main() -> int:
    # The peers run in this process, and read their settings when they are first imported.
    environment = peer_environment(cores())
    os.environ.clear()
    os.environ.update(environment)

    arguments, chosen = parse_arguments()
    binary = arguments.binary or build_binary()
    host = nullcontext() if arguments.no_library else closing(Library(arguments.library or build_library()))
    results: dict[int, list[table.Result]] = {size: [] for size in sorted(arguments.rows)}
    done = set()
    failed = False
    print(table.HEADER, flush=True)
    with host as library:
        for size, kind in product(results, (KINDS[name] for name in arguments.inputs)):
            for case in (case for case in cases(kind) if case.name in chosen):
                rival = None if arguments.no_peers else case.rival
                rows = min(size, case.most_rows, rival.most_rows if rival else size)
                # Caps bring several sizes down to the same rows.
                if (key := (case.name, kind.name, rows)) in done:
                    continue
                done.add(key)
                seconds, problems = measure(case, kind, kind.file(arguments.folder, rows), binary, library, rival)
                results[size].append(table.Result(*key, rival.label if rival else "", seconds))
                print(table.row(results[size][-1]), flush=True)
                for problem in problems:
                    print(f"{case.name}, {kind.name}, {rows:,} rows: {problem}", file=sys.stderr)
                    failed = True
    print(table.summary(results))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
