"""Every case, checked against the function reference."""

import re
import sys

from executables import ROOT
from sweeps import arrays, detectors, frames, rules, tables
from sweeps.case import Case
from sweeps.inputs import KINDS, Kind

REFERENCE = ROOT / "docs/functions.md"
# These read no table of data, so there is nothing to time them on.
WITHOUT_ROWS = {"describe_model"}


def cases(kind: Kind) -> list[Case]:
    return [case for family in (rules, arrays, tables, frames, detectors) for case in family.cases(kind)]


def names() -> list[str]:
    known = [case.name for case in cases(KINDS["doubles"])]
    documented = re.findall(r"^### `(\w+)`$", REFERENCE.read_text(), re.MULTILINE)
    if not documented:
        sys.exit(f"found no function in {REFERENCE}")
    if missing := [name for name in documented if name not in known and name not in WITHOUT_ROWS]:
        sys.exit(f"{REFERENCE} has functions without a case: {', '.join(missing)}")
    return known
