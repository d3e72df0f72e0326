"""How time grows with the problem, peak memory, and the cost of `predict` and `score`."""

import math
import sys
import tracemalloc
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import grids
from benchmarks.contenders import jaxreg_estimators, scikit_learn
from benchmarks.costs.timing import measure
from benchmarks.datasets import Design, Generated, Large, autoregressive
from benchmarks.problem import Matrix, Problem
from benchmarks.race import Limits, race

DESIGN = autoregressive(0.6)
REPEAT_SECONDS = 0.2

_lasso = partial(grids.elastic_net, eps=1e-3)
_logistic = partial(grids.glm, model="logistic", l1_ratio=1.0)
_leave_one_out = partial(grids.ridge, task="leave_one_out")
_stability = partial(grids.stability, eps=1e-2, n_resamples=50)
_sparse_lasso = partial(grids.elastic_net, eps=5e-2)


def _filled(per_column: int) -> Design:
    def design(rng: np.random.Generator, n_rows: int, n_features: int) -> Matrix:
        return sparse.random(n_rows, n_features, per_column / n_rows, "csr", random_state=rng)

    return design


def _peak_bytes(problem: Problem) -> int:
    tracemalloc.start()
    try:
        jaxreg_estimators.settings(problem)[""]()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _lassos(X: Matrix, y: np.ndarray) -> Problem:
    return grids.with_options(_lasso(X, y), alpha_per_target=True)


def scaling(small: bool) -> Iterator[dict[str, Any]]:
    tall = Large(5000, 200, 20, DESIGN)
    labelled = Large(2000, 50, 10, DESIGN, labels=True)
    for name, pose, data, axis in [
        ("LassoCV", _lasso, tall, "rows"),
        ("LassoCV", _lasso, tall, "alphas"),
        ("LassoCV", _lassos, Large(2000, 100, 20, DESIGN, n_targets=5), "targets"),
        ("RidgeCV, 5 folds", grids.ridge, tall, "rows"),
        ("RidgeCV, leave-one-out", _leave_one_out, tall, "rows"),
        ("RidgeCV, leave-one-out", _leave_one_out, tall, "alphas"),
        ("RidgeCV, 5 folds", grids.ridge, Large(2000, 100, 20, DESIGN, n_targets=50), "targets"),
        ("LogisticRegressionCV, L1", _logistic, labelled, "rows"),
        ("LogisticRegressionCV, L1", _logistic, replace(labelled, n_rows=1000), "alphas"),
        ("stability_selection", _stability, Large(1000, 100, 20, DESIGN), "resamples"),
        ("LassoCV, sparse", _sparse_lasso, Generated(5000, 5000, 50, _filled(10)), "nonzeros"),
    ]:
        data = replace(data, n_rows=300, n_features=20) if small else data
        problem = pose(*data.load(small=False))
        if axis == "alphas":
            ends, n_alphas = problem.alphas[0, [0, -1]], 10 * problem.alphas.size
            tenfold = replace(problem, alphas=np.geomspace(*ends, n_alphas)[None])
        elif axis == "resamples":
            tenfold = replace(problem, n_resamples=10 * problem.n_resamples)
        elif axis == "nonzeros":
            tenfold = pose(*replace(data, design=_filled(100)).load(small=False))
        else:
            size = {f"n_{axis}": 10 * getattr(data, f"n_{axis}")}
            tenfold = pose(*replace(data, **size).load(small=False))
        start = {"rows": data.n_rows, "targets": data.n_targets, "alphas": problem.alphas.size}
        start |= {"resamples": problem.n_resamples, "nonzeros": problem.X.size}
        yield {
            "name": name,
            "shape": _shape(problem),
            "axis": f"{start[axis]} {axis}",
            "once": _own(problem),
            "tenfold": _own(tenfold),
            "memory": _peak_bytes(tenfold) / _peak_bytes(problem),
        }


def memory(small: bool) -> Iterator[dict[str, Any]]:
    """Fit in fresh processes, where no freed memory lies ready to be used again."""
    X, y = Large(100_000, 400, 40, DESIGN).load(small)
    for name, problem in [
        ("LassoCV", _lasso(X, y)),
        ("RidgeCV, leave-one-out", _leave_one_out(X, y)),
        ("LogisticRegression", grids.midpoint(grids.glm(X, (y > 0).astype(int), "logistic", 0.0))),
    ]:
        with TemporaryDirectory() as folder:
            problem.save(Path(folder))
            result = race("jaxreg", problem, Path(folder), Limits(60, math.inf), sys.executable)
        yield {"name": name, "shape": _shape(problem), "X_bytes": X.nbytes, **asdict(result)}


def prediction(small: bool) -> Iterator[dict[str, Any]]:
    for shape in [(2000, 50), (50_000, 200), (500, 10_000)]:
        ridge = grids.ridge(*Generated(*shape, 20, DESIGN).load(small))
        for task in ("predict", "score"):
            problem = grids.midpoint(ridge, task)
            peer = measure(scikit_learn.settings(problem)[""], problem, REPEAT_SECONDS)
            yield {"name": task, "shape": _shape(problem), "own": _own(problem), "peer": peer}


def _own(problem: Problem) -> dict[str, Any]:
    return measure(jaxreg_estimators.settings(problem)[""], problem, REPEAT_SECONDS)


def _shape(problem: Problem) -> str:
    return "×".join(map(str, problem.X.shape))
