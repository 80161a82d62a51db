"""Other tools read what the binary writes. `OUTLIERS_BINARY` names the binary, and `OUTLIERS_DATA` the public data."""

import os
import subprocess

import pytest


@pytest.fixture
def outliers(tmp_path):
    """Runs SQL in a folder of its own, and returns what the binary printed, or with `fails` what it complained of."""

    def run(sql, fails=False):
        command = [os.environ["OUTLIERS_BINARY"], "-c", sql]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert (done.returncode != 0) == fails, done.stderr
        assert "panic" not in done.stderr
        return done.stderr if fails else done.stdout

    return run
