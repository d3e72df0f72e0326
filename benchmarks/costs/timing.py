"""Warm times within this process, so that the measurements share their compiled programs."""

import statistics
import time
import warnings
from collections.abc import Callable
from typing import Any

from threadpoolctl import threadpool_limits

from benchmarks import accuracy
from benchmarks.problem import Fit, Problem

# Fewer than in a race, because there are some hundreds of calls to time.
REPEAT_SECONDS = 0.05
MAX_REPEATS = 15


def measure(
    call: Callable[[], Fit], problem: Problem, seconds: float = REPEAT_SECONDS
) -> dict[str, Any]:
    """Call once, then repeat for about `seconds`, and check the last answer."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
        start, times = time.monotonic(), []
        while not times or (sum(times) < seconds and len(times) < MAX_REPEATS):
            before = time.perf_counter()
            fit = call()
            times.append(time.perf_counter() - before)
        end = time.monotonic()
    # Idle BLAS threads spin for a while, and would take a core from the next timed call.
    with threadpool_limits(1):
        gap = accuracy.worst_gap(problem, fit)
    passed = gap <= accuracy.tolerance(problem) and not caught
    return {
        "status": "ok" if passed else "failed its check",
        "warm": statistics.median(times),
        "gap": gap,
        "warnings": sorted({str(warning.message) for warning in caught}),
        "span": (start, end),
    }
