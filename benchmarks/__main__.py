"""Run the chosen workloads, saving after every result, and print the tables."""

import argparse
import json
import math
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import machine, report
from benchmarks.datasets import Generated, Real
from benchmarks.options import parse, select
from benchmarks.problem import Matrix
from benchmarks.race import Limits, Result, race
from benchmarks.workload import Workload

# Eight minutes, less a margin for the data or the check that is under way when time runs out.
GENERATED_SECONDS = 450


def main() -> int:
    options = parse()
    if options.report:
        print(report.markdown(json.loads(options.report.read_text())))
        return 0

    deadline = time.monotonic() + GENERATED_SECONDS if options.generated else math.inf
    limits = Limits(options.time_limit, options.memory_limit * 2**30, deadline)
    rows: list[report.Row] = []
    run = {
        "machine": machine.describe(),
        "time_limit": options.time_limit,
        "small": options.small,
        "rows": rows,
    }
    for suite, workload in select(options):
        for name, result in _results(workload, limits, options):
            row = {"suite": suite, "workload": workload.name, "contender": name}
            row |= {"baseline": workload.baseline, **asdict(result)}
            rows.append(row)
            options.output.write_text(json.dumps(run, indent=1))
            progress = f"{suite} / {workload.name} / {name}: {report.outcome(row)}"
            print("\n".join(filter(None, [progress, result.error])), file=sys.stderr)
    print(report.markdown(run))
    own = [row["status"] for row in rows if not report.is_peer(row)]
    return int(any(status.startswith("failed") for status in own))


def _results(
    workload: Workload, limits: Limits, options: argparse.Namespace
) -> Iterator[tuple[str, Result]]:
    if isinstance(workload.data, Real) and workload.data.path is None:
        yield workload.contenders[0], Result("no data", error="set JAXREG_DATA to its folder")
    elif time.monotonic() >= limits.deadline:
        yield workload.contenders[0], Result("out of time")
    else:
        problem = workload.pose(*_load(workload.data, options.small))
        limits = limits._replace(seconds=limits.seconds * workload.patience)
        with TemporaryDirectory() as folder:
            problem.save(Path(folder))
            for name in workload.contenders:
                yield name, race(name, problem, Path(folder), limits, options.peer_python)


@lru_cache(maxsize=1)
def _load(data: Generated | Real, small: bool) -> tuple[Matrix, np.ndarray]:
    return data.load(small)


if __name__ == "__main__":
    sys.exit(main())
