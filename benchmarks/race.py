"""The rules by which one contender is timed and checked on one problem."""

import math
import shutil
import statistics
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from benchmarks import accuracy
from benchmarks.contenders import glmnet
from benchmarks.problem import Fit, Problem
from benchmarks.process import Crashed, OverMemory, OverTime, Process
from benchmarks.roster import CONTENDERS

# More repeats steady the median and lengthen the run.
REPEAT_SECONDS = 1.0
MAX_REPEATS = 15
STARTUP_REPEATS = 3
# Warming up is lost in a peer's call that takes this long, so the call is not repeated.
SLOW_SECONDS = 3.0
# Beyond this a peer keeps its first setting. Higher is fairer to it, and lengthens the run.
TRIAL_SECONDS = 10.0
# Allowed for work other than fitting: imports, numba's compilation and JAX's.
SETUP_SECONDS = 60.0
# With more entries in X or y, a check needs all cores, and the fits are too long to mind them.
HUGE_ENTRIES = 10**8


class Limits(NamedTuple):
    seconds: float  # for one fit
    peer_bytes: float
    deadline: float = math.inf  # for the whole run, on the monotonic clock


@dataclass
class Result:
    """One contender's showing. Times are in seconds."""

    status: str = "ok"
    warm: float | None = None
    at_least: float | None = None  # the limit, for a fit that passed it
    repeats: int = 0
    first: float | None = None
    compile: float | None = None
    peak_bytes: int | None = None
    gap: float | None = None
    path_gap: float | None = None
    cv_loss: float | None = None  # where contenders search different alphas
    alpha: float | None = None  # the chosen one, which contenders should roughly agree on
    setting: str = ""
    warnings: list[str] = field(default_factory=list)
    error: str = ""
    version: str | None = None
    blas: list[str] = field(default_factory=list)


def race(name: str, problem: Problem, folder: Path, limits: Limits, peer_python: str) -> Result:
    """Measure a contender in a process of its own, on a problem that is saved in `folder`."""
    contender = CONTENDERS[name]
    if contender.interpreter == "R":
        command = glmnet.command(problem, folder)
    else:
        python = peer_python if contender.interpreter == "peer-python" else sys.executable
        command = [python, "-m", "benchmarks.worker", name, str(folder)]
    if shutil.which(command[0]) is None:
        return Result("missing")

    memory_limit = limits.peer_bytes if contender.is_peer else math.inf
    with Process(command, memory_limit, limits.deadline) as worker:
        return _Heat(name, worker, problem, folder, limits).run()


class _Heat:
    """Fills in a `Result` step by step, so that a late failure keeps the earlier measurements."""

    def __init__(
        self, name: str, worker: Process, problem: Problem, folder: Path, limits: Limits
    ) -> None:
        self.name, self.worker, self.problem = name, worker, problem
        self.folder, self.limits = folder, limits
        self.is_peer = CONTENDERS[name].is_peer
        self.settings: list[str] = []
        self.result = Result()

    def run(self) -> Result:
        result = self.result
        try:
            if self._start():
                self._first_call()
                self._finish_peer() if self.is_peer else self._finish_jaxreg()
        except OverTime:
            if time.monotonic() >= self.limits.deadline:
                result.status = "out of time"
            elif self.settings:
                result.status, result.at_least = "over the limit", self.limits.seconds
            else:
                result.status, result.error = "failed", "did not start in time"
        except OverMemory:
            result.status, result.error = "over the limit", "memory"
        except Crashed as crash:
            result.status, result.error = "failed", str(crash)
        return result

    def _start(self) -> bool:
        ready = self.worker.receive(SETUP_SECONDS + self.limits.seconds)
        if ready.get("missing"):
            self.result.status = "missing"
            return False
        self.settings = ready["settings"]
        self.result.version, self.result.blas = ready["version"], ready["blas"]
        if not self.settings:
            self.result.status = "cannot"
        return bool(self.settings)

    def _first_call(self) -> None:
        result, worker = self.result, self.worker
        worker.reset_peak_memory()
        before = worker.peak_memory()
        reply = worker.ask(0, self.limits.seconds + (0 if self.is_peer else SETUP_SECONDS))
        result.first, result.warnings = reply["seconds"], reply["warnings"]
        # A startup call does its work in yet another process, which these do not see.
        if self.problem.task != "startup":
            result.peak_bytes = worker.peak_memory() - before if before else None
            result.compile = None if self.is_peer else reply["compile"]

    def _finish_peer(self) -> None:
        result = self.result
        self._record(0, result.first, repeats=0)
        # A poor alternative must not cost the peer the time that it already has.
        with suppress(OverTime, OverMemory):
            if result.first <= SLOW_SECONDS or self.problem.task == "startup":
                self._repeat_fastest_setting()
            elif result.first <= TRIAL_SECONDS:
                self._try_settings_while_faster()

    def _repeat_fastest_setting(self) -> None:
        best = 0
        for setting in range(len(self.settings)):
            seconds = self._time(setting)
            if setting == 0 or seconds < self.result.warm:
                best = setting
                self._record(setting, seconds, repeats=1)
        if self._needs_more([self.result.warm]):
            self._repeat(best, [self.result.warm])

    def _try_settings_while_faster(self) -> None:
        for setting in range(1, len(self.settings)):
            seconds = self._time(setting, self.result.warm)
            if seconds < self.result.warm:
                self._record(setting, seconds, repeats=0)

    def _finish_jaxreg(self) -> None:
        result, problem = self.result, self.problem
        self._repeat(0, [])
        if self.name == "jaxreg" and accuracy.covers_path(problem):
            self._time("path", self.limits.seconds + SETUP_SECONDS)
            result.path_gap = self._gap(self._latest_fit())
        gaps = (result.gap, result.path_gap or 0.0)
        if result.warnings or not all(gap <= accuracy.tolerance(problem) for gap in gaps):
            result.status = "failed its check"

    def _repeat(self, setting: int, times: list[float]) -> None:
        while self._needs_more(times):
            times.append(self._time(setting))
        self._record(setting, statistics.median(times), len(times))

    def _needs_more(self, times: list[float]) -> bool:
        fewest = STARTUP_REPEATS if self.problem.task == "startup" else 1
        return len(times) < fewest or (sum(times) < REPEAT_SECONDS and len(times) < MAX_REPEATS)

    def _record(self, setting: int, seconds: float, repeats: int) -> None:
        result, fit = self.result, self._latest_fit()
        result.setting, result.warm, result.repeats = self.settings[setting], seconds, repeats
        result.gap = self._gap(fit)
        result.alpha = float(fit.alpha[0]) if len(fit.alpha) == 1 else None
        if self.problem.model == "banded_ridge":
            with self._checking():
                result.cv_loss = accuracy.banded_cv_loss(self.problem, fit)

    def _time(self, request: int | str, time_limit: float | None = None) -> float:
        reply = self.worker.ask(request, time_limit or self.limits.seconds)
        self.result.warnings = sorted({*self.result.warnings, *reply["warnings"]})
        return reply["seconds"]

    def _latest_fit(self) -> Fit:
        self.worker.ask("save", SETUP_SECONDS)
        return Fit.load(self.folder, self.problem.X.shape[1])

    def _gap(self, fit: Fit) -> float:
        with self._checking():
            return accuracy.worst_gap(self.problem, fit)

    def _checking(self) -> threadpool_limits:
        # Idle BLAS threads spin for a while, and would take a core from the next timed call.
        is_huge = max(self.problem.X.size, self.problem.y.size) > HUGE_ENTRIES
        return threadpool_limits(None if is_huge else 1)
