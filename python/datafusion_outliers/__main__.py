"""The `outliers` command."""

import signal
import sys

from . import _native


def main() -> int:
    """Run the command with the process's arguments, and return its exit status."""
    # The command handles Ctrl-C itself.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(["outliers", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
