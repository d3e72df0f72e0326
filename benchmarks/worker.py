"""The process in which one Python contender meets one problem.

It answers each line on stdin with ``reply <JSON>`` on stdout, after a first reply that lists its
settings. A number times one call with that setting, ``path`` makes the untimed fit that keeps the
whole path, and ``save`` writes the latest fit beside the problem.
"""

import json
import sys
import time
import warnings
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_info

from benchmarks.problem import Problem
from benchmarks.roster import CONTENDERS


class CompileClock:
    """Wall time that JAX has spent tracing, lowering and compiling."""

    def __init__(self) -> None:
        self.spans: list[tuple[float, float]] = []

    def listen(self, event: str, duration: float, **_: Any) -> None:
        if event.startswith("/jax/core/compile/"):
            now = time.perf_counter()
            self.spans.append((now - duration, now))

    def seconds_since(self, start: float) -> float:
        # Nested traces overlap, so their durations cannot simply be added.
        total, covered = 0.0, start
        for begin, end in sorted(self.spans):
            total += max(0.0, end - max(begin, covered))
            covered = max(covered, end)
        return total


def main(name: str, folder: Path) -> None:
    contender = CONTENDERS[name]
    if find_spec(contender.package) is None:
        return _reply(missing=True)
    adapter = import_module(f"benchmarks.contenders.{contender.adapter}")
    clock = CompileClock()
    if not contender.is_peer:
        import_module("jax.monitoring").register_event_duration_secs_listener(clock.listen)

    problem = Problem.load(folder)
    settings = adapter.settings(problem)
    calls = list(settings.values())
    version = getattr(sys.modules[contender.package], "__version__", None)
    _reply(settings=list(settings), version=version, blas=_blas())

    fit = None
    for request in map(str.strip, sys.stdin):
        if request == "save":
            fit.save(folder)
            _reply()
            continue
        call = partial(adapter.whole_path, problem) if request == "path" else calls[int(request)]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default")
            warnings.filterwarnings("ignore", "The best alpha")  # Each workload fixes its grid.
            if contender.is_peer:
                warnings.simplefilter("ignore", DeprecationWarning)
            start = time.perf_counter()
            fit = call()
            seconds = time.perf_counter() - start
        messages = sorted({f"{w.category.__name__}: {w.message}" for w in caught})
        _reply(seconds=seconds, compile=clock.seconds_since(start), warnings=messages)


def _blas() -> list[str]:
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return [f"{p['internal_api']} {p['version']} {p.get('architecture', '')}" for p in pools]


def _reply(**fields: Any) -> None:
    print("reply", json.dumps(fields), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
