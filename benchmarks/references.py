"""Answers computed afresh in float64 NumPy, for results that have no certificate."""

from functools import lru_cache

import numpy as np

from benchmarks.problem import Problem


def exact_supports(X: np.ndarray, y: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    """Return the lasso's support at each of some decreasing alphas, (alphas, features).

    It follows the piecewise linear path from kink to kink, so there is no tolerance.
    """
    X, y = X - X.mean(axis=0), y - y.mean()
    coef, pull = np.zeros(X.shape[1]), X.T @ y
    strength, active = np.abs(pull).max(), [int(np.abs(pull).argmax())]
    gram_rows = {active[0]: X[:, active[0]] @ X}
    supports = []
    for goal in len(y) * alphas:
        while strength > goal:
            gram = np.array([gram_rows[j] for j in active])
            direction = np.linalg.solve(gram[:, active], np.sign(pull[active]))
            slope = direction @ gram
            # How far the strength may fall before each feature joins or leaves.
            with np.errstate(divide="ignore", invalid="ignore"):
                falls = np.array([(strength - pull) / (1 - slope), (strength + pull) / (1 + slope)])
                falls[:, active] = -coef[active] / direction
            falls = np.where(falls > 1e-12 * strength, falls, np.inf).min(axis=0)
            feature = int(falls.argmin())
            fall = min(falls[feature], strength - goal)
            coef[active] += fall * direction
            pull -= fall * slope
            if fall < falls[feature]:
                strength = goal
                break
            strength -= fall
            if feature in active:
                active.remove(feature)
                coef[feature] = 0
            else:
                active.append(feature)
                gram_rows[feature] = X[:, feature] @ X
        supports.append(coef != 0)
    return np.array(supports)


@lru_cache(maxsize=1)  # It takes seconds, and serves every contender.
def selection_frequencies(problem: Problem) -> np.ndarray:
    """Return the share of the resamples that select each feature, (alphas, features)."""
    X, y, alphas = problem.X.astype(float), problem.y.astype(float), problem.alphas[0]
    return np.mean([exact_supports(X[rows], y[rows], alphas) for rows in problem.resamples()], 0)


def held_out_loss_and_gradient(problem: Problem, coef: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the lasso's mean squared error on the last fold, and its gradient.

    The gradient is in the features' penalty factors, at 1. Only the signs of `coef` are used.
    """
    (train, test), support = problem.folds()[-1], np.flatnonzero(coef)
    X, y = problem.X[:, support], problem.y
    X, y = X - X[train].mean(axis=0), y - y[train].mean()
    gram = X[train].T @ X[train]
    push = len(train) * problem.alphas[0, 0] * np.sign(coef[support])
    error = X[test] @ np.linalg.solve(gram, X[train].T @ y[train] - push) - y[test]
    gradient = np.zeros(len(coef))
    gradient[support] = -push * np.linalg.solve(gram, 2 * X[test].T @ error / len(test))
    return float(np.mean(error**2)), gradient


def ridge_cv_loss(problem: Problem, alphas: np.ndarray) -> float:
    """Return the mean squared error over folds and targets, for alphas ([targets], features)."""
    y = problem.y.reshape(len(problem.y), -1)
    # A shared row of alphas serves all targets at once.
    jobs = zip(alphas, np.split(y, len(alphas), axis=1), strict=True)
    losses = []
    for row, targets in jobs:
        for train, test in problem.folds():
            Z = (problem.X - problem.X[train].mean(axis=0)) / np.sqrt(row)
            centred = targets - targets[train].mean(axis=0)
            coef = _unit_ridge(Z[train], centred[train])
            losses.append(np.mean((Z[test] @ coef - centred[test]) ** 2))
    return float(np.mean(losses))


def _unit_ridge(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    n_rows, n_features = X.shape
    if n_rows < n_features:
        return X.T @ np.linalg.solve(X @ X.T + np.eye(n_rows), y)
    return np.linalg.solve(X.T @ X + np.eye(n_features), X.T @ y)
