"""Optimality conditions and duality gaps of group penalties, in NumPy alone."""

import numpy as np

from tests.support import TALL, WIDE

# Unequal groups whose columns are not neighbours.
LABELS = {
    TALL: np.array([2, 0, 1, 0, 2, 2, 3, 0]),
    WIDE: np.random.default_rng(0).permutation(np.repeat(np.arange(12), [1, 2, 3, 4, 5, 10] * 2)),
}


def violation(X, y, model, alpha, labels=None, weights=None, factor=None, l1_ratio=1.0, rows=None):
    """Return the largest violation of the optimality conditions, per unit of alpha.

    `model` is (coef, intercept), with None for no intercept, and `rows` are sample weights.
    """
    coef, Y = np.atleast_2d(model[0]).T, y.reshape(len(y), -1)
    labels = np.arange(len(coef)) if labels is None else labels
    weights = np.sqrt(np.bincount(labels)) if weights is None else np.asarray(weights)
    factor = np.ones(len(coef)) if factor is None else np.asarray(factor)
    share = np.ones(len(y)) / len(y) if rows is None else rows / rows.sum()
    residual = share[:, None] * (Y - X @ coef - (0 if model[1] is None else model[1]))
    pull = X.T @ residual / alpha

    kept = np.isfinite(factor) & np.isfinite(weights[labels])
    assert not coef[~kept].any()
    free = kept & ((factor == 0) | (weights[labels] == 0))
    worst = [abs(pull[free]).max(initial=0)]
    if model[1] is not None:
        worst.append(abs(residual.sum(axis=0)).max() / alpha)
    for label, weight in enumerate(weights):
        if (own := (labels == label) & kept & ~free).any():
            scaled = coef[own] * factor[own, None]
            left = pull[own] / factor[own, None] - (1 - l1_ratio) * coef[own]
            if scaled.any():
                wanted = l1_ratio * weight * scaled / np.linalg.norm(scaled)
                worst.append(np.linalg.norm(left - wanted))
            else:
                worst.append(np.linalg.norm(left) - l1_ratio * weight)
    return max(worst)


def relative_gap(X, y, coef, alpha, labels, weights):
    """Return the duality gap of a group lasso with an intercept, over the variance of y."""
    Y, coef = y.reshape(len(y), -1), np.atleast_2d(coef).T
    X, Y = X - X.mean(axis=0), Y - Y.mean(axis=0)

    def norms(rows):
        return np.sqrt(np.bincount(labels, (rows**2).sum(axis=1)))

    residual, free = Y - X @ coef, X[:, weights[labels] == 0]
    primal = (residual**2).sum() / 2 + len(y) * alpha * weights @ norms(coef)
    residual -= free @ np.linalg.lstsq(free, residual)[0]
    ratios = norms(X.T @ residual)[weights > 0] / (len(y) * alpha * weights[weights > 0])
    dual_point = residual / max(ratios.max(), 1)
    return (primal - (dual_point * (Y - dual_point / 2)).sum()) / (Y**2).sum()
