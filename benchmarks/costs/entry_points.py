"""Every public entry point, with NumPy and JAX input in float64 and float32."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from types import ModuleType
from typing import Any

import jax
import numpy as np

from benchmarks import grids
from benchmarks.contenders import jaxreg_estimators, jaxreg_untraced
from benchmarks.costs.timing import measure
from benchmarks.datasets import Generated, autoregressive
from benchmarks.problem import Problem

SHAPES = ((300, 20), (3000, 100))
INPUTS = tuple(product(("NumPy", "JAX"), ("float64", "float32")))
EPS = 1e-2


def times(small: bool) -> Iterator[dict[str, Any]]:
    for shape in SHAPES[:1] if small else SHAPES:
        X, Y = Generated(*shape, 10, autoregressive(0.6), n_targets=3).load(small=False)
        for name, adapter, problem in _entry_points(X, Y / Y.std(axis=0)):
            inputs = {" ".join(kind): _measure(adapter, problem, *kind) for kind in INPUTS}
            yield {"name": name, "shape": "×".join(map(str, shape)), "inputs": inputs}


def _entry_points(X: np.ndarray, Y: np.ndarray) -> Iterator[tuple[str, ModuleType, Problem]]:
    y, one = Y[:, 0], grids.midpoint
    counts = np.random.default_rng(0).poisson(np.exp(y / 2)).astype(float)
    signs = np.where(y > 0, 1.0, -1.0)
    tuned = {
        "Ridge": grids.ridge(X, y, "leave_one_out"),
        "RidgeClassifier": replace(
            grids.ridge(X, signs, "leave_one_out"), model="ridge_classifier"
        ),
        "Lasso": grids.elastic_net(X, y, EPS),
        "ElasticNet": grids.elastic_net(X, y, EPS, [0.5]),
        "LogisticRegression": grids.glm(X, (y > 0).astype(int), "logistic", 1.0),
        "PoissonRegressor": grids.glm(X, counts, "poisson", 1.0),
        "GroupLasso": grids.group_lasso(X, y, EPS),
        "MultiTaskLasso": grids.multi_task(X, Y, EPS),
        "MultiTaskElasticNet": grids.multi_task(X, Y, EPS, 0.5),
    }
    for name, problem in tuned.items():
        yield name, jaxreg_estimators, one(problem)
        yield f"{name}CV", jaxreg_estimators, problem
    others = {
        "BandedRidgeCV": grids.banded_ridge(X, y, 4),
        "lasso_path": grids.elastic_net(X, y, EPS, task="path"),
        "enet_path": grids.elastic_net(X, y, EPS, [0.5], "path"),
        "bootstrap": replace(one(tuned["Lasso"], "bootstrap"), n_resamples=10),
        "stability_selection": grids.stability(X, y, EPS, n_resamples=10),
        "predict": one(tuned["Ridge"], "predict"),
        "score": one(tuned["Ridge"], "score"),
    }
    for name, problem in others.items():
        yield name, jaxreg_estimators, problem
    functional = {
        "ridge": one(tuned["Ridge"]),
        "lasso": one(tuned["Lasso"]),
        "elastic_net": one(tuned["ElasticNet"]),
        "logistic": one(tuned["LogisticRegression"]),
        "multinomial": one(grids.glm(X, np.digitize(y, [-0.5, 0.5]), "logistic", 1.0)),
        "poisson": one(tuned["PoissonRegressor"]),
        "cross_validate": tuned["Lasso"],
    }
    for name, problem in functional.items():
        yield f"functional.{name}", jaxreg_untraced, problem


def _measure(adapter: ModuleType, problem: Problem, library: str, dtype: str) -> dict[str, Any]:
    X, y = problem.X.astype(dtype), problem.y
    y = y.astype(dtype) if y.dtype.kind == "f" else y
    given = problem = replace(problem, X=X, y=y)
    with jax.enable_x64(library == "JAX" and dtype == "float64"):
        if library == "JAX":
            given = replace(problem, X=jax.device_put(X), y=jax.device_put(y))
        call = adapter.settings(given)[""]
        return measure(lambda: jax.block_until_ready(call()), problem)
