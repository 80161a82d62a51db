"""Hosts one peer: `worker.py WORKLOAD PEER FILE THREADS`. Each line of input asks for a run, answered in JSON."""

import json
import os
import resource
import sys
import time
from dataclasses import asdict
from pathlib import Path

from runners import Sample, peak_bytes
from workloads import Run, discover


def measure(run: Run) -> Sample:
    start = time.perf_counter()
    answer = run()
    seconds = time.perf_counter() - start
    peak = peak_bytes(resource.getrusage(resource.RUSAGE_SELF))
    return Sample(seconds, float(answer() if callable(answer) else answer), peak)


def serve(workload: str, peer: str, path: Path, threads: int) -> None:
    # Whatever a library prints must not be mistaken for a reply.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    run = discover()[workload].peers[peer](path, threads)
    for _ in sys.stdin:
        print(json.dumps(asdict(measure(run))), file=replies, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2], Path(sys.argv[3]), int(sys.argv[4]))
