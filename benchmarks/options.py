"""The command line, and the workloads that it selects."""

import argparse
import os
import sys
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from benchmarks import machine
from benchmarks.datasets import Generated
from benchmarks.roster import CONTENDERS
from benchmarks.suites import FEATURE_SUITES, SUITES
from benchmarks.workload import Workload

# The longest comes last, where the deadline would cut it short.
GENERATED_SUITES = ("lasso", "ridge", "logistic-l1", "logistic-l2", "enet")
GENERATED_CONTENDERS = ("jaxreg", "jaxreg-untraced", "jaxreg-jit", "scikit-learn")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Race jaxreg and peers.")
    add = parser.add_argument
    add("--suites", nargs="+", choices=SUITES, metavar="SUITE", help=", ".join(SUITES))
    add("--features", action="store_true", help="the suites " + ", ".join(FEATURE_SUITES))
    add("--workloads", nargs="+", metavar="NAME", help="names, or patterns such as 'path-*'")
    add("--only", nargs="+", choices=CONTENDERS, metavar="NAME", help=", ".join(CONTENDERS))
    add("--skip", nargs="+", choices=CONTENDERS, metavar="NAME", default=[], help="leave these out")
    add("--generated", action="store_true", help="generated data and scikit-learn, in 8 minutes")
    add("--small", action="store_true", help="as --generated, shrunken, and on any device")
    add("--time-limit", type=float, metavar="SECONDS", help="per fit (60, or 20 with --generated)")
    add("--memory-limit", type=float, metavar="GIB", help="for a peer (half of the memory)")
    add(
        "--peer-python",
        type=os.path.abspath,
        metavar="PATH",
        help="runs the peers that need an older Python",
    )
    add("--output", type=Path, default="benchmark-results.json", help="(%(default)s)")
    add("--report", type=Path, metavar="JSON", help="print the tables of an earlier run")

    options = parser.parse_args()
    options.generated |= options.small
    options.suites = options.suites or _default_suites(options)
    options.only = options.only or (GENERATED_CONTENDERS if options.generated else CONTENDERS)
    options.time_limit = options.time_limit or (20.0 if options.generated else 60.0)
    options.memory_limit = options.memory_limit or machine.memory_bytes() / 2**31
    options.peer_python = options.peer_python or sys.executable
    if not any(select(options)):
        parser.error("no workload matches these options")
    return options


def _default_suites(options: argparse.Namespace) -> list[str]:
    if options.features:
        return list(FEATURE_SUITES)
    if not options.generated:
        return [suite for suite in SUITES if suite != "large"]
    large = ["large"] if options.small or machine.describe()["has_accelerator"] else []
    return [*large, *GENERATED_SUITES]


def select(options: argparse.Namespace) -> Iterator[tuple[str, Workload]]:
    """Yield each chosen workload with its suite, narrowed to the chosen contenders."""
    wanted = set(options.only) - set(options.skip)
    for suite in options.suites:
        chosen = [
            workload._replace(contenders=tuple(c for c in workload.contenders if c in wanted))
            for workload in SUITES[suite]
            if wanted.intersection(workload.contenders)
            and (isinstance(workload.data, Generated) or not options.generated)
            and any(fnmatch(workload.name, pattern) for pattern in options.workloads or ["*"])
        ]
        only_first = options.small and suite in GENERATED_SUITES and not options.workloads
        for workload in chosen[:1] if only_first else chosen:
            yield suite, workload
