"""What the command lines of the race and the sweep share."""

import argparse
import os
from pathlib import Path


def executable(text: str) -> Path:
    path = Path(text)
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{path} is not an executable file")
    return path.resolve()


def matching(parser: argparse.ArgumentParser, filters: list[str], names: list[str]) -> list[str]:
    """The names that contain any of the filters, or all if there is none."""
    for text in filters:
        if not any(text in name for name in names):
            parser.error("\n  ".join([f"no name contains {text!r}. They are:", *names]))
    return [name for name in names if any(text in name for text in filters or [""])]
