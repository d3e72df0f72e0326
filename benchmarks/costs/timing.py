"""Warm times within this process, so that the measurements share their compiled programs."""

import statistics
import time
import warnings
from collections.abc import Callable
from typing import Any

import jax
from threadpoolctl import threadpool_limits

from benchmarks import accuracy
from benchmarks.problem import Fit, Problem
from benchmarks.race import MAX_REPEATS, SLOW_SECONDS
from benchmarks.worker import CompileClock

# Shorter than in a race, because there are some hundreds of calls to time.
REPEAT_SECONDS = 0.02

COMPILING = CompileClock()
jax.monitoring.register_event_duration_secs_listener(COMPILING.listen)


def measure(
    call: Callable[[], Fit], problem: Problem, seconds: float = REPEAT_SECONDS
) -> dict[str, Any]:
    """Call once, then repeat for about `seconds`, and check the last answer.

    A slow first call is not repeated: it counts, without the time that it spent compiling.
    """
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", "The best alpha")  # Each workload fixes its grid.
        start = time.perf_counter()
        fit = call()
        times = [time.perf_counter() - start - COMPILING.seconds_since(start)]
        if times[0] < SLOW_SECONDS:
            start, times = time.perf_counter(), []
        while sum(times) < seconds and len(times) < MAX_REPEATS:
            before = time.perf_counter()
            fit = call()
            times.append(time.perf_counter() - before)
        end = time.perf_counter()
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
