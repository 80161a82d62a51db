"""The kinds of input. Each has the measurements x and y, the key zone and the rising time ts."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from workloads import Input
from workloads.one_column import fares
from workloads.untuned import varied


@dataclass(frozen=True)
class Kind:
    name: str
    # What `varied` makes, or None for plain doubles.
    variety: str | None = None
    is_one_row_group: bool = False
    files: int = 1
    # What every call is grouped by.
    by: str | None = None

    def columns(self, rows: int, seed: int) -> dict[str, object]:
        import numpy as np

        draw = partial(varied, self.variety) if self.variety else partial(fares, None)
        first = draw(rows, seed)
        return {
            "x": first["x"],
            "y": draw(rows, seed + 1)["x"],
            "zone": (first if "zone" in first else fares(None, rows, seed))["zone"],
            "ts": np.arange(rows).astype("datetime64[s]"),
        }

    def file(self, folder: Path, rows: int) -> Path:
        from generate import generate

        rows_a_group = rows if self.is_one_row_group else None
        source = Input(f"sweep-{self.name}", rows, self.columns, "parquet", rows_a_group, self.files, steady=("ts",))
        path = source.path(folder, rows)
        if not path.exists():
            generate(source, rows, path)
        return path


KINDS = {
    kind.name: kind
    for kind in [
        Kind("doubles"),
        *(Kind(name, name) for name in ("integers", "decimals", "floats", "nulls", "sorted")),
        Kind("ties", "digits"),
        Kind("text-keys", "named", by="zone"),
        Kind("one-row-group", is_one_row_group=True),
        Kind("1000-files", files=1000),
    ]
}
