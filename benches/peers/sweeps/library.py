"""Talks to benches/interfaces.rs, the long-lived process that times `ctx.sql` and the Rust API."""

import subprocess
from contextlib import suppress
from pathlib import Path

from runners import RaceError


class Library:
    def __init__(self, executable: Path) -> None:
        self.executable = executable
        self.process: subprocess.Popen[str] | None = None

    def ask(self, *fields: str) -> tuple[float, float]:
        """The seconds and the answer. An error ends the process, so the next request starts another."""
        if not self.process:
            self.process = subprocess.Popen([self.executable], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self.process.stdin
        assert self.process.stdout
        reply = ""
        try:
            print(*fields, sep="\t", file=self.process.stdin, flush=True)
            reply = self.process.stdout.readline()
            seconds, answer = map(float, reply.split("\t"))
        except (BrokenPipeError, ValueError):
            raise RaceError(f"replied {reply!r} and ended with status {self.close()}") from None
        return seconds, answer

    def close(self) -> int | None:
        process, self.process = self.process, None
        if not process:
            return None
        with suppress(BrokenPipeError):
            process.communicate()
        return process.wait()
