"""Builds what is timed."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def build(target: str, *arguments: str) -> Path:
    """Cargo says where the executable is, wherever the target folder has been moved."""
    command = ["cargo", *arguments, target, "--message-format=json-render-diagnostics"]
    try:
        built = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"could not build {target}: {error}")
    # Building a bench builds the binary too.
    programs = (message for message in map(json.loads, built.stdout.splitlines()) if message.get("executable"))
    return next(Path(program["executable"]) for program in programs if program["target"]["name"] == target)


def build_binary() -> Path:
    return build("outliers", "build", "--release", "--bin")


def build_library() -> Path:
    return build("interfaces", "bench", "--no-run", "--bench")
