"""The losses and penalties of the general estimator, in NumPy and without any of jaxreg's code."""

import numpy as np
from scipy import optimize, special

from benchmarks.problem import Fit, Problem


def _breslow(y: np.ndarray, link: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    time, event = y.T
    times, place = np.unique(time, return_inverse=True)
    order, risk = np.argsort(-time), np.exp(link - link.max(axis=-1, keepdims=True))
    at_risk = risk[..., order].cumsum(axis=-1)[
        ..., (-time[order]).searchsorted(-times, "right") - 1
    ]
    hazard = (np.bincount(place, event) / at_risk).cumsum(axis=-1)
    return event * np.log(at_risk[..., place] / risk), risk * hazard[..., place] - event


def loss_and_slope(problem: Problem, y: np.ndarray, link: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each row's loss, up to a constant, and its slope. `link` is ([models], rows)."""
    match problem.loss:
        case ["Squared"]:
            return (link - y) ** 2 / 2, link - y
        case ["Logistic"]:
            return np.logaddexp(0, link) - y * link, special.expit(link) - y
        case ["Gamma"]:
            return y * np.exp(-link) + link, 1 - y * np.exp(-link)
        case ["Tweedie", power]:
            rising, falling = np.exp((2 - power) * link), y * np.exp((1 - power) * link)
            return rising / (2 - power) - falling / (1 - power), rising - falling
        case ["NegativeBinomial", dispersion]:
            mean, trials = np.exp(link), y + 1 / dispersion
            loss = trials * np.log1p(dispersion * mean) - y * link
            return loss, (mean - y) / (1 + dispersion * mean)
        case ["Huber", delta]:
            return special.huber(delta, link - y), np.clip(link - y, -delta, delta)
        case ["SquaredHinge"]:
            shortfall = np.maximum(1 - (2 * y - 1) * link, 0)
            return shortfall**2, (2 - 4 * y) * shortfall
        case ["Quantile", quantile]:
            return ((link > y) - quantile) * (link - y), (link > y) - quantile
        case ["Cox", "breslow"]:
            return _breslow(y, link)
    raise ValueError(f"unknown loss {problem.loss}")


def adaptive_weights(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return one over the size of each coefficient of a standardised ridge with an alpha of 1."""
    scale = X.std(axis=0)
    Z, y = (X - X.mean(axis=0)) / scale, y - y.mean()
    if len(Z) < Z.shape[1]:
        return scale / abs(np.linalg.solve(Z @ Z.T + np.eye(len(Z)), y) @ Z)
    return scale / abs(np.linalg.solve(Z.T @ Z + np.eye(Z.shape[1]), y @ Z))


def _shrunk(values: np.ndarray, threshold: np.ndarray | float) -> np.ndarray:
    return np.sign(values) * np.maximum(abs(values) - threshold, 0)


def _groups_shrunk(problem: Problem, values: np.ndarray, alpha: float) -> np.ndarray:
    groups = problem.feature_groups
    norms = np.sqrt(np.bincount(groups, values**2) / problem.group_sizes)[groups]
    return values * (1 - alpha / np.maximum(norms, alpha))


def _prox(problem: Problem, values: np.ndarray, coef: np.ndarray, alpha: float) -> np.ndarray:
    """A concave penalty is replaced by its tangent at `coef`."""
    match problem.penalty:
        case ["L1"] if problem.options.get("adaptive"):
            return _shrunk(values, alpha * adaptive_weights(problem.X, problem.y))
        case ["L1"]:
            return _shrunk(values, alpha)
        case ["Group"]:
            return _groups_shrunk(problem, values, alpha)
        case ["SparseGroup", ratio]:
            return _groups_shrunk(problem, _shrunk(values, ratio * alpha), (1 - ratio) * alpha)
        case ["MCP", gamma]:
            return _shrunk(values, np.maximum(alpha - abs(coef) / gamma, 0))
        case ["SCAD", gamma]:
            return _shrunk(values, np.clip((gamma * alpha - abs(coef)) / (gamma - 1), 0, alpha))
    raise ValueError(f"unknown penalty {problem.penalty}")


def _quantile_violation(
    problem: Problem, coef: np.ndarray, link: np.ndarray, alpha: float
) -> float:
    """Choose the slopes of the rows that are fitted exactly, by a linear program."""
    X, y, quantile = np.c_[np.ones(len(link)), problem.X], problem.y, problem.loss[1]
    exact = abs(link - y) < 1e-7 * y.std()
    gradient = (((link > y) - quantile) * ~exact) @ X / len(y) + alpha * np.r_[0, np.sign(coef)]
    room, free = alpha * np.r_[0, coef == 0], X[exact].T / len(y)
    sides = np.c_[np.r_[free, -free], -np.ones(2 * len(free))]
    bounds = [(-quantile, 1 - quantile)] * exact.sum() + [(0, None)]
    cost = np.r_[np.zeros(exact.sum()), 1]
    return optimize.linprog(cost, sides, np.r_[room - gradient, room + gradient], bounds=bounds).fun


def violation(problem: Problem, fit: Fit) -> float:
    """Return the longest move of a proximal gradient step on the standardised columns."""
    X, coef, alpha = problem.X, fit.coef[0], fit.alpha[0]
    link = X @ coef + fit.intercept
    if problem.loss[0] == "Quantile":
        return _quantile_violation(problem, coef, link, alpha)
    slope = loss_and_slope(problem, problem.y, link)[1]
    move = coef - _prox(problem, coef - slope @ X / len(X), coef, alpha)
    return max(abs(move).max(), abs(slope.mean()))
