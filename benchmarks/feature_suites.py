"""Workloads for many targets, resampling, groups, the options and derivatives."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks import grids
from benchmarks.datasets import Generated, Real, autoregressive
from benchmarks.problem import Matrix, Problem, Task
from benchmarks.workload import BASIC, WITH_GLMNET, Workload

DESIGN = autoregressive(0.6)
MEDIUM = Generated(2000, 200, 20, DESIGN)
# name: (data, eps)
SHAPES = {
    "tall": (Generated(20_000, 500, 50, DESIGN), 1e-3),
    "wide": (Generated(300, 5000, 20, DESIGN), 1e-2),
}
OPTIONS = ("standardize", "penalty_factor", "bounds", "1se", "relax")


def targets() -> Iterator[Workload]:
    def each_alone(X: Matrix, y: np.ndarray) -> Problem:
        return grids.with_options(grids.elastic_net(X, y, 1e-3), alpha_per_target=True)

    many = replace(MEDIUM, n_targets=500)
    yield Workload("lasso-500-targets", many, each_alone, BASIC, patience=5)
    for name, data, eps in [
        ("multi-task-tall", replace(MEDIUM, n_targets=20), 1e-3),
        ("multi-task-wide", Generated(300, 3000, 20, DESIGN, n_targets=10), 1e-2),
    ]:
        yield Workload(name, data, partial(grids.multi_task, eps=eps), BASIC)


def stability() -> Iterator[Workload]:
    for name, data, eps in [("2000x200", MEDIUM, 1e-2), ("riboflavin", Real("riboflavin"), 5e-2)]:
        yield Workload(name, data, partial(grids.stability, eps=eps), WITH_GLMNET, patience=2)


def groups() -> Iterator[Workload]:
    # The true features are neighbours, so that they fill a few groups.
    for name, data, eps in [
        ("tall", Generated(5000, 300, 40, DESIGN, true_share=0.2), 1e-3),
        ("wide", Generated(300, 3000, 30, DESIGN, true_share=0.015), 2e-2),
    ]:
        pose = partial(grids.group_lasso, eps=eps)
        yield Workload(name, data, pose, ("jaxreg", "adelie", "skglm"))
        pose = partial(grids.group_logistic, eps=eps)
        yield Workload(f"logistic-{name}", replace(data, labels=True), pose, ("jaxreg", "adelie"))
    pose = partial(grids.group_logistic, eps=1e-3)
    yield Workload("logistic-spambase", Real("spambase"), pose, ("jaxreg", "adelie"))


def banded() -> Iterator[Workload]:
    def pose(X: Matrix, y: np.ndarray, per_target: bool) -> Problem:
        return grids.with_options(grids.banded_ridge(X, y, 4), alpha_per_target=per_target)

    # One group carries most of the signal, one a little, and two none.
    for shape, data in [
        ("tall", Generated(600, 120, 30, DESIGN, n_targets=50, true_share=0.3)),
        ("wide", Generated(300, 2000, 200, DESIGN, n_targets=50, true_share=0.3)),
    ]:
        for sharing, per_target in [("shared", False), ("per-target", True)]:
            # himalaya has a loss to show only if it finishes.
            posed = partial(pose, per_target=per_target)
            yield Workload(f"{shape}-{sharing}", data, posed, ("jaxreg", "himalaya"), patience=2)


def options() -> Iterator[Workload]:
    def pose(X: Matrix, y: np.ndarray, eps: float, option: str) -> Problem:
        problem = grids.elastic_net(X, y, eps)
        return grids.with_options(problem, **_parameters(option, problem))

    for shape, (data, eps) in SHAPES.items():
        yield Workload(shape, data, partial(grids.elastic_net, eps=eps), ("jaxreg",))
        for option in OPTIONS:
            posed = partial(pose, eps=eps, option=option)
            yield Workload(f"{shape}-{option}", data, posed, ("jaxreg",), baseline=shape)


def _parameters(option: str, problem: Problem) -> dict[str, Any]:
    match option:
        case "penalty_factor":
            factor = np.random.default_rng(0).uniform(0.5, 2, problem.X.shape[1])
            factor[:3] = 0
            return {"penalty_factor": factor.tolist()}
        case "bounds":
            # Half of the largest one-column coefficient, so that several bounds bind.
            return {"bounds": [-problem.alphas[0, 0] / 2, problem.alphas[0, 0] / 2]}
        case "1se":
            return {"rule": "1se"}
        case _:
            return {option: True}


def gradient() -> Iterator[Workload]:
    def pose(X: Matrix, y: np.ndarray, eps: float, task: Task) -> Problem:
        return grids.midpoint(grids.elastic_net(X, y, eps), task)

    for shape, (data, eps) in SHAPES.items():
        forward, backward = (partial(pose, eps=eps, task=task) for task in ("forward", "gradient"))
        yield Workload(shape, data, forward, ("jaxreg-grad",))
        yield Workload(f"{shape}-gradient", data, backward, ("jaxreg-grad",), baseline=shape)
