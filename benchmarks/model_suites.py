"""Workloads for survival, amounts, robust losses, and penalties beyond the elastic net."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from benchmarks import general, grids
from benchmarks.datasets import Generated, Real, autoregressive
from benchmarks.problem import Matrix, Problem
from benchmarks.workload import Workload

SHAPES = {
    "tall": Generated(5000, 100, 15, autoregressive(0.6)),
    "wide": Generated(200, 2000, 15, autoregressive(0.6)),
}
# name: (loss, penalty, real data, peers)
MODELS: dict[str, tuple[list[Any], list[Any], str, tuple[str, ...]]] = {
    "cox": (["Cox", "breslow"], ["L1"], "rotterdam", ("glmnet", "adelie", "scikit-survival")),
    "gamma": (["Gamma"], ["L1"], "medical_costs", ("scikit-learn", "glum")),
    "tweedie": (["Tweedie", 1.5], ["L1"], "medical_costs", ("scikit-learn", "glum")),
    "negative-binomial": (["NegativeBinomial", 0.8], ["L1"], "doctor_visits", ("glum",)),
    "huber": (["Huber", 0.5], ["L1"], "wages", ("skglm",)),
    "quantile": (["Quantile", 0.75], ["L1"], "wages", ("scikit-learn",)),
    "squared-hinge": (["SquaredHinge"], ["L1"], "spambase", ("scikit-learn",)),
    "sparse-group": (["Squared"], ["SparseGroup", 0.5], "communities_crime", ("skglm",)),
    "mcp": (["Squared"], ["MCP", 3.0], "communities_crime", ("skglm",)),
    "scad": (["Squared"], ["SCAD", 3.7], "communities_crime", ("skglm",)),
    "adaptive": (["Squared"], ["L1"], "communities_crime", ("scikit-learn",)),
}


def _outcome(loss: str, signal: np.ndarray) -> np.ndarray:
    """Draw a y of the loss's kind around a generated response."""
    rng, link = np.random.default_rng(1), signal / signal.std()
    amount = rng.gamma(2, np.exp(link) / 2)
    match loss:
        case "Cox":
            time, censored = rng.exponential([np.exp(-link), 2 + 0 * link])
            return np.c_[np.minimum(time, censored), time < censored]
        case "Gamma":
            return amount
        case "Tweedie":
            return rng.poisson(np.exp(link)) * rng.gamma(2, 0.5, len(link))
        case "NegativeBinomial":
            return 1.0 * rng.poisson(amount)
        case "SquaredHinge":
            return 1.0 * (link > 0)
    return link + rng.standard_t(2, len(link)) / 4 * (loss != "Squared")


def _pose(X: Matrix, y: np.ndarray, name: str, generated: bool) -> Problem:
    """Use 50 alphas, from about the least that selects nothing."""
    loss, penalty, *_ = MODELS[name]
    y = _outcome(loss[0], y) if generated else y.astype(float)
    if name == "gamma":
        X, y = X[y > 0], y[y > 0]
    if loss[0] in ("Squared", "Huber", "Quantile", "Gamma", "Tweedie"):
        y = y / y.std()
    sizes = grids.group_sizes(X.shape[1]) if "Group" in penalty[0] else []
    options = {"adaptive": True} if name == "adaptive" else {}
    problem = Problem("general", "cv", X, y, np.ones((1, 1)), [1.0])
    problem = replace(problem, loss=loss, penalty=penalty, group_sizes=sizes, options=options)

    def at(constant: float) -> tuple[np.ndarray, ...]:
        return general.loss_and_slope(problem, y, np.full(len(y), constant))

    best = optimize.minimize_scalar(lambda constant: at(constant)[0].sum(), bounds=(-20, 20)).x
    pull = abs(at(best)[1] @ X) / len(y) / (general.adaptive_weights(X, y) if options else 1)
    eps = 1e-3 if len(y) > X.shape[1] else 5e-2
    return replace(problem, alphas=pull.max() * np.geomspace(1, eps, 50)[None])


def models() -> Iterator[Workload]:
    for name, (*_, real, peers) in MODELS.items():
        for shape, data in [*SHAPES.items(), (real, Real(real))]:
            pose = partial(_pose, name=name, generated=shape in SHAPES)
            yield Workload(f"{name}-{shape}", data, pose, ("jaxreg", *peers))
