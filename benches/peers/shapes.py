"""Prints the share of values that each rule flags in drawn samples, and of planted errors that it finds.

python benches/peers/shapes.py PATH_OF_THE_BINARY
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl

Values: TypeAlias = Any
"""An array of NumPy, which the type checker's environment does not hold."""
Draw = Callable[[Any, int], Values]

RULES = ("auto", "iqr", "mad", "adjbox")
VALUES = 300_000
SHAPES: dict[str, Draw] = {
    "Normal (50, 10)": lambda r, n: r.normal(50, 10, n),
    "Uniform (0, 1)": lambda r, n: r.uniform(0, 1, n),
    "Exponential": lambda r, n: r.exponential(1, n),
    "Lognormal (0, 0.5)": lambda r, n: r.lognormal(0, 0.5, n),
    "Lognormal (0, 1)": lambda r, n: r.lognormal(0, 1, n),
    "Pareto (3)": lambda r, n: r.pareto(3, n) + 1,
    "Student's t (3)": lambda r, n: r.standard_t(3, n),
    "Poisson (3)": lambda r, n: r.poisson(3, n),
    "Two humps": lambda r, n: r.normal(10, 1, n) + 30 * (r.random(n) < 0.3),
    "90% zero": lambda r, n: r.exponential(10, n) * (r.random(n) < 0.1),
    "60% at one value": lambda r, n: np.where(r.random(n) < 0.6, 40, r.normal(40, 12, n).round()),
    # The rule was not designed on those below.
    "Weibull (0.7)": lambda r, n: r.weibull(0.7, n),
    "Laplace": lambda r, n: r.laplace(8, 1, n),
    "Beta (0.5, 0.5)": lambda r, n: r.beta(0.5, 0.5, n),
    "Zipf (3)": lambda r, n: r.zipf(3, n),
    "Gumbel": lambda r, n: r.gumbel(20, 5, n),
}


def flagged(values: Values, is_counted: Values, size: int) -> list[float]:
    """The percentage of the counted values that each rule flags, where each `size` values are a sample."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "t.parquet"
        pl.DataFrame({"x": values, "counted": is_counted, "g": np.arange(VALUES) // size}).write_parquet(path)
        shares = ", ".join(f"avg(is_outlier_{rule}(x, by = g)::INT) FILTER (WHERE counted)" for rule in RULES)
        command = [sys.argv[1], str(path), "-c", f"SELECT {shares} FROM t"]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [100 * float(share) for share in output.splitlines()[-1].split(",")]


def found(values: Values, spoil: Callable[[Values], Values]) -> float:
    """The lowest percentage of the errors that `auto` finds, at 1% and at 5% of samples of 3,000."""
    shares = []
    for every in (100, 20):
        spoiled = np.where(np.arange(VALUES) % every == 0, spoil(values), values)
        shares.append(flagged(spoiled, spoiled != values, 3000)[0])
    return min(shares)


def main() -> None:
    print("| Shape | `auto` | At 30 rows | `iqr` | `mad` | `adjbox` | Markers found | Hundredfold found |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    everything = np.full(VALUES, True)
    for name, draw in SHAPES.items():
        values = draw(np.random.default_rng(2027), VALUES).astype(float)
        auto, *others = flagged(values, everything, 300)
        clean = [f"{auto:.2f}", f"{flagged(values, everything, 30)[0]:.2f}", *(f"{share:.1f}" for share in others)]
        errors = [f"{found(values, spoil):.0f}" for spoil in (lambda _: 9999.0, lambda x: 100 * x)]
        print(f"| {' | '.join([name, *clean, *errors])} |")


if __name__ == "__main__":
    main()
