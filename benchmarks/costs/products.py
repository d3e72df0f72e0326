"""The share of a warm `LassoCV` fit's CPU time in matrix products and factorisations.

Linux's `perf` samples every thread a thousand times a second, and each sample counts for the
machine-code function that it lands in. So a compiled solver loop is split like any other code: its
products count, and its thresholding and bookkeeping do not.
"""

import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.contenders import jaxreg_estimators
from benchmarks.costs.timing import COMPILING, measure
from benchmarks.datasets import Real
from benchmarks.suites import SUITES

SAMPLE_SECONDS = 0.3  # of warm fits for each workload, or one fit if that is longer
# perf prints "function (library)". BLAS's own waiting loop is no product.
_BLAS = re.compile(r"^(?!blas_thread_server).*\(.*(blas|lapack|mkl)[^/]*\)$")
_XLA = re.compile(r"(dot|gemm|gemv|gebp|contraction).*\(.*(jax|xla)[^/]*\)$", re.IGNORECASE)


def shares(small: bool) -> list[dict[str, Any]]:
    if shutil.which("perf") is None:
        return []
    rows = []
    with TemporaryDirectory() as folder:
        recording = Path(folder, "perf.data")
        with _sampling(recording):
            for workload in SUITES["lasso"]:
                if isinstance(workload.data, Real) and (small or workload.data.path is None):
                    continue
                problem = workload.pose(*workload.data.load(small))
                call = jaxreg_estimators.settings(problem)[""]
                rows.append({"name": workload.name, **measure(call, problem, SAMPLE_SECONDS)})
        samples = _read(recording)
    return [row | count(samples, *row["span"]) for row in rows]


def count(samples: list[tuple[float, str]], start: float, end: float) -> dict[str, Any]:
    """Sort the samples, (time, place), that fall between two times, outside compilation."""
    pauses = [
        (begin, finish) for begin, finish in COMPILING.spans if begin < end and finish > start
    ]
    places = [
        place
        for moment, place in samples
        if start <= moment <= end and not any(begin <= moment <= finish for begin, finish in pauses)
    ]
    kinds = {"blas": _BLAS, "xla": _XLA}
    found = {kind: sum(bool(kinds[kind].search(place)) for place in places) for kind in kinds}
    return {"samples": len(places), **found}


@contextmanager
def _sampling(recording: Path) -> Iterator[None]:
    command = ["perf", "record", "--quiet", "--event=cpu-clock", "--freq=999", "--no-buildid"]
    command += ["--clockid=monotonic", f"--output={recording}", f"--pid={os.getpid()}"]
    with subprocess.Popen(command) as perf:
        try:
            time.sleep(0.5)  # to attach
            yield
        finally:
            perf.send_signal(signal.SIGINT)


def _read(recording: Path) -> list[tuple[float, str]]:
    command = ["perf", "script", "--fields=time,ip,sym,dso", f"--input={recording}"]
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    fields = (line.split(maxsplit=2) for line in lines.splitlines())
    return [(float(moment.rstrip(":")), place) for moment, _, place in fields]
