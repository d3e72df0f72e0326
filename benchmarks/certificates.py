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

    `intercept=None` means a model without one, and then ȳ = 0.
    """
    y, w = _float64(y), _columns(coef)
    l1, l2 = _strengths(len(y) * _float64(alpha), l1_ratio)
    residual = y[:, None] - X @ w - _float64(0 if intercept is None else intercept)
    primal = _squares(residual) / 2 + l1 * np.abs(w).sum(axis=0) + l2 * _squares(w) / 2

    if intercept is not None:
        # A free intercept confines the dual point to vectors that sum to zero.
        y, residual = y - y.mean(), residual - residual.mean(axis=0)
    correlation = X.T @ residual
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = np.fmin(1, l1 / np.abs(correlation - l2 * w).max(axis=0))
        rescaled = scale * (y @ residual) - scale**2 * (_squares(residual) + l2 * _squares(w)) / 2
        excess = _squares(np.maximum(np.abs(correlation) - l1, 0))
        conjugate = y @ residual - _squares(residual) / 2 - excess / (2 * l2)
    # Both are lower bounds on the optimum, and the second exists only with an L2 term.
    dual = np.where(l2 > 0, np.maximum(rescaled, conjugate), rescaled)
    return (primal - dual) / (y @ y)


def ridge_residual(
    X: Matrix, y: ArrayLike, coef: ArrayLike, intercept: ArrayLike, alpha: ArrayLike
) -> np.ndarray:
    """Return the residual of the normal equations over ‖Xᵀ(y − ȳ)‖, for each target."""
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
