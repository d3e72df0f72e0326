"""Measure the chosen costs, saving after each, and print their tables."""

import argparse
import json
import os
import sys
import time
from pathlib import Path

from benchmarks import machine
from benchmarks.costs import entry_points, growth, products, tables
from benchmarks.process import UNSET

PARTS = {
    "products": products.shares,
    "scaling": growth.scaling,
    "memory": growth.memory,
    "prediction": growth.prediction,
    "entry-points": entry_points.times,
}


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.costs")
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help=", ".join(PARTS))
    add("--small", action="store_true", help="a smoke run on tiny inputs")
    add("--output", type=Path, default="benchmark-results-costs.json", help="(%(default)s)")
    options = parser.parse_args()
    # BLAS has read them by now, so it is too late to unset them here.
    if found := [name for name in UNSET if name in os.environ]:
        parser.error(f"unset {', '.join(found)} first")

    costs: dict[str, list[dict]] = {}
    run = {"machine": machine.describe(), "small": options.small, "costs": costs}
    for part in options.parts:
        start = time.monotonic()
        costs[part] = list(PARTS[part](options.small))
        options.output.write_text(json.dumps(run, indent=1))
        print(f"{part}: {time.monotonic() - start:.0f} s", file=sys.stderr)
    text = tables.markdown(costs)
    print(text)
    return int("failed" in text)


if __name__ == "__main__":
    sys.exit(main())
