"""Measure the memory and time of fits on memory-mapped files: `python -m benchmarks.streamed`.

Each fit runs once in a new process, whose anonymous memory is sampled from /proc, so this needs
Linux. Answers are judged by their optimality conditions, computed here from the file.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from os import getpid
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_BLOCK_ENTRIES = 2**23
_CAUSES = 50
_SAMPLE_SECONDS = 0.005
_LARGEST_VIOLATION = 1e-6


class Fit(NamedTuple):
    model: str
    parameters: dict[str, Any]
    mapped: bool = True


class Workload(NamedTuple):
    shape: tuple[int, int]
    small_shape: tuple[int, int]  # still large enough to be streamed
    dtype: str
    fits: list[Fit]


class Result(NamedTuple):
    seconds: float
    cpu_seconds: float
    coef: np.ndarray
    intercept: float
    alpha: float


WORKLOADS = {
    "tall": Workload(
        (2**20, 512), (2**17, 72), "float64", [Fit("LassoCV", {}, False), Fit("LassoCV", {})]
    ),
    "wide": Workload(
        (2000, 500_000), (300, 30_000), "int8", [Fit("RidgeCV", {}), Fit("LassoCV", {"eps": 0.2})]
    ),
}


def _row_blocks(X: np.ndarray) -> Iterator[slice]:
    size = max(_BLOCK_ENTRIES // X.shape[1], 1)
    return (slice(start, start + size) for start in range(0, len(X), size))


def generate(file: Path, shape: tuple[int, int], dtype: str) -> np.ndarray:
    """Write Gaussian columns, or genotypes for int8, and return a y that a few of them explain."""
    rng = np.random.default_rng(0)
    X = np.lib.format.open_memmap(file, "w+", dtype, shape)
    frequency = rng.integers(13, 128, shape[1], np.uint8)  # of each allele, in 256ths
    causes, effects = rng.choice(shape[1], _CAUSES, replace=False), rng.normal(size=_CAUSES)
    signal = np.empty(shape[0])
    for rows in _row_blocks(X):
        if dtype == "int8":
            X[rows] = (rng.integers(0, 256, (2, *X[rows].shape), np.uint8) < frequency).sum(axis=0)
        else:
            X[rows] = rng.normal(size=X[rows].shape)
        signal[rows] = X[rows][:, causes] @ effects
    X.flush()
    return signal + signal.std() / 2 * rng.normal(size=shape[0])


def _run(fit: Fit, file: Path, y: np.ndarray) -> Result:
    import jaxreg

    X = np.load(file, mmap_mode="r" if fit.mapped else None)
    start, cpu_start = time.perf_counter(), time.process_time()
    model = getattr(jaxreg, fit.model)(**fit.parameters).fit(X, y)
    seconds = time.perf_counter() - start, time.process_time() - cpu_start
    return Result(*seconds, model.coef_, model.intercept_, model.alpha_)


def _anonymous_bytes(process: int) -> int:
    words = Path(f"/proc/{process}/status").read_text().split()
    return 1024 * int(words[words.index("RssAnon:") + 1])


def measure(fit: Fit, file: Path, y: np.ndarray) -> tuple[Result, int]:
    """Return a fit's result, and the most anonymous memory that its whole process held."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        process, peak = worker.submit(getpid).result(), 0
        running = worker.submit(_run, fit, file, y)
        while not wait([running], _SAMPLE_SECONDS).done:
            peak = max(peak, _anonymous_bytes(process))
        return running.result(), peak


def violation(fit: Fit, result: Result, X: np.ndarray, y: np.ndarray) -> float:
    """Return the largest breach of the optimality conditions, as a share of the penalty's pull."""
    pull = np.zeros(X.shape[1])
    for rows in _row_blocks(X):
        block = X[rows].astype(float)
        pull += (y[rows] - block @ result.coef - result.intercept) @ block
    if fit.model == "RidgeCV":
        return abs(pull / result.alpha - result.coef).max() / abs(result.coef).max()
    pull /= len(y) * result.alpha
    return np.where(result.coef == 0, abs(pull) - 1, abs(pull - np.sign(result.coef))).max()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="use files of under 100 MB")
    parser.add_argument("--only", choices=WORKLOADS, help="run one workload")
    parser.add_argument("--folder", help="where the files, of up to 4 GiB, are kept for the run")
    options = parser.parse_args()

    print("| X | fit | anonymous GiB | seconds | CPU seconds | violation |\n" + "|---" * 6 + "|")
    all_optimal = True
    for name in [options.only] if options.only else WORKLOADS:
        workload = WORKLOADS[name]
        shape = workload.small_shape if options.small else workload.shape
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            file = Path(folder, "X.npy")
            y = generate(file, shape, workload.dtype)
            for fit in workload.fits:
                result, peak = measure(fit, file, y)
                breach = violation(fit, result, np.load(file, mmap_mode="r"), y)
                all_optimal &= bool(breach <= _LARGEST_VIOLATION)
                parameters = ", ".join(f"{key}={value}" for key, value in fit.parameters.items())
                print(
                    f"| {shape[0]:,} × {shape[1]:,} {workload.dtype}, "
                    f"{'mapped' if fit.mapped else 'in memory'} | {fit.model}({parameters}) | "
                    f"{peak / 2**30:.2f} | {result.seconds:.1f} | {result.cpu_seconds:.1f} | "
                    f"{breach:.0e} |",
                    flush=True,
                )
    return 0 if all_optimal else 1


if __name__ == "__main__":
    sys.exit(main())
