"""How far coefficients are from the optimum, in float64 NumPy and without any of jaxreg's code.

X may be dense or SciPy sparse. `coef` is ([models], features). `intercept`, `alpha` and
`l1_ratio` are scalars or hold one value per model. Every certificate is zero at the optimum.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from benchmarks.problem import Matrix


def relative_gap(
    X: Matrix,
    y: ArrayLike,
    coef: ArrayLike,
    intercept: ArrayLike | None,
    alpha: ArrayLike,
    l1_ratio: ArrayLike = 1.0,
) -> np.ndarray:
    """Return n (primal − dual) / ‖y − ȳ‖² for each lasso or elastic-net model.

    `intercept=None` means a model without one, and then ȳ = 0. A 2-D y has a column per model.
    """
    y, w = _float64(y).reshape(X.shape[0], -1), _columns(coef)
    l1, l2 = _strengths(len(y) * _float64(alpha), l1_ratio)
    residual = y - X @ w - _float64(0 if intercept is None else intercept)
    primal = _squares(residual) / 2 + l1 * np.abs(w).sum(axis=0) + l2 * _squares(w) / 2

    if intercept is not None:
        # A free intercept confines the dual point to vectors that sum to zero.
        y, residual = y - y.mean(axis=0), residual - residual.mean(axis=0)
    correlation, overlap = X.T @ residual, np.einsum("ij,ij->j", y, residual)
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = np.fmin(1, l1 / np.abs(correlation - l2 * w).max(axis=0))
        rescaled = scale * overlap - scale**2 * (_squares(residual) + l2 * _squares(w)) / 2
        excess = _squares(np.maximum(np.abs(correlation) - l1, 0))
        conjugate = overlap - _squares(residual) / 2 - excess / (2 * l2)
    # Both are lower bounds on the optimum, and the second exists only with an L2 term.
    dual = np.where(l2 > 0, np.maximum(rescaled, conjugate), rescaled)
    return (primal - dual) / _squares(y)


def group_gap(
    X: np.ndarray,
    y: ArrayLike,
    coef: ArrayLike,
    intercept: ArrayLike,
    alpha: float,
    groups: np.ndarray,
    weights: ArrayLike,
    l1_ratio: float = 1.0,
) -> float:
    """Return the relative gap of one model with the penalty alpha Σ weight_g ‖w_g‖.

    `groups` numbers the columns' groups from zero, and a group spans all targets. So this is also
    the multi-task lasso, and the lasso with penalty factors. A weight of zero is no penalty.
    With `l1_ratio` below 1, the rest of alpha goes to ‖w‖²/2.
    """
    y, w = _float64(y).reshape(len(X), -1), _columns(coef)
    l1, l2 = _strengths(len(y) * alpha, l1_ratio)
    strength = l1 * _float64(weights)

    def norms(rows: np.ndarray) -> np.ndarray:
        return np.sqrt(np.bincount(groups, _squares(rows.T)))

    residual = y - X @ w - _float64(intercept)
    primal = np.sum(residual**2) / 2 + strength @ norms(w) + l2 * np.sum(w**2) / 2

    # The dual point must be orthogonal to the intercept and to every unpenalised column.
    free = np.column_stack([np.ones(len(X)), X[:, strength[groups] == 0]])
    point = residual - free @ np.linalg.lstsq(free, residual, rcond=None)[0]
    penalised = strength > 0
    scale = 1 / max(1, (norms(X.T @ point - l2 * w)[penalised] / strength[penalised]).max())
    dual = scale * np.vdot(y, point) - scale**2 * (np.sum(point**2) + l2 * np.sum(w**2)) / 2
    return float((primal - dual) / np.sum((y - y.mean(axis=0)) ** 2))


def bounded_gap(
    X: np.ndarray,
    y: ArrayLike,
    coef: ArrayLike,
    intercept: ArrayLike,
    alpha: float,
    bounds: tuple[float, float],
) -> float:
    """Return the relative gap of a lasso whose coefficients have finite bounds around zero."""
    y, w, (lower, upper) = _float64(y), _float64(coef).ravel(), bounds
    if w.min() < lower or w.max() > upper:
        return np.inf
    l1 = len(y) * alpha
    residual = y - X @ w - _float64(intercept)
    primal = residual @ residual / 2 + l1 * np.abs(w).sum()

    y, point = y - y.mean(), residual - residual.mean()
    correlation = X.T @ point
    conjugate = upper * np.maximum(correlation - l1, 0) + lower * np.minimum(correlation + l1, 0)
    return float((primal - (y @ point - point @ point / 2 - conjugate.sum())) / (y @ y))


def ridge_residual(
    X: Matrix, y: ArrayLike, coef: ArrayLike, intercept: ArrayLike, alpha: ArrayLike
) -> np.ndarray:
    """Return the residual of the normal equations over ‖Xᵀ(y − ȳ)‖, for each target.

    alpha may also be (features, targets).
    """
    w = _columns(coef)
    y = _float64(y).reshape(X.shape[0], -1)
    residual = y - X @ w - _float64(intercept)
    error = _squares(X.T @ residual - _float64(alpha) * w) + residual.sum(axis=0) ** 2
    return np.sqrt(error / _squares(X.T @ (y - y.mean(axis=0))))


def logistic_violation(
    X: Matrix, y: ArrayLike, coef: ArrayLike, intercept: ArrayLike, alpha: float, l1_ratio: float
) -> float:
    """Return the largest optimality violation of a binary or multinomial model.

    Labels count from zero, and alpha is 1 / (n C).
    """
    w = _columns(coef)
    link = X @ w + _float64(intercept)
    mean = special.expit(link) if w.shape[1] == 1 else special.softmax(link, axis=1)
    return _violation(X, mean - indicators(y), w, alpha, l1_ratio)


def poisson_violation(
    X: Matrix, y: ArrayLike, coef: ArrayLike, intercept: ArrayLike, alpha: float, l1_ratio: float
) -> float:
    """Return the largest optimality violation of a Poisson model."""
    w = _columns(coef)
    mean = np.exp(X @ w + _float64(intercept))
    return _violation(X, mean - _float64(y)[:, None], w, alpha, l1_ratio)


def indicators(labels: ArrayLike) -> np.ndarray:
    """Return one 0/1 column for each class, or only the second of two."""
    columns = _float64(np.asarray(labels)[:, None] == np.unique(labels))
    return columns[:, 1:] if columns.shape[1] == 2 else columns


def _violation(X: Matrix, error: np.ndarray, w: np.ndarray, alpha: float, l1_ratio: float) -> float:
    """Measure the distance from zero to the subdifferential, in column standard deviations."""
    l1, l2 = _strengths(alpha, l1_ratio)
    gradient = X.T @ error / len(error) + l2 * w
    distance = np.where(w == 0, np.abs(gradient) - l1, np.abs(gradient + l1 * np.sign(w)))
    per_column = distance / _column_std(X)[:, None]
    return float(np.max([per_column.max(), np.abs(error.mean(axis=0)).max()]))


def _column_std(X: Matrix) -> np.ndarray:
    if sparse.issparse(X):
        variance = np.ravel(X.multiply(X).mean(axis=0)) - np.ravel(X.mean(axis=0)) ** 2
    else:
        variance = X.var(axis=0, dtype=np.float64)
    return np.sqrt(np.where(variance > 0, variance, 1))


def _strengths(alpha: ArrayLike, l1_ratio: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    return _float64(alpha) * _float64(l1_ratio), _float64(alpha) * (1 - _float64(l1_ratio))


def _squares(columns: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", columns, columns)


def _columns(coef: ArrayLike) -> np.ndarray:
    return np.atleast_2d(_float64(coef)).T


def _float64(values: ArrayLike) -> np.ndarray:
    return np.asarray(values, dtype=np.float64)
