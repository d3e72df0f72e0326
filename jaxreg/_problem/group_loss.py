"""The squared loss in units where each group's penalty is a plain norm."""

from typing import NamedTuple

import numpy as np

from jaxreg import _linalg
from jaxreg._arrays import Array, divide, namespace
from jaxreg._problem.groups import Groups
from jaxreg._problem.quadratic import Factor, Gram, Quadratic
from jaxreg._problem.squared_loss import GramLoss, SquaredLoss

# Eigenvalues below this many roundings of the largest are those of dependent columns.
_RANK_ROUNDINGS = 16


def penalised_groups(labels: np.ndarray, strength: np.ndarray) -> tuple[Groups, np.ndarray]:
    """Return the groups that the penalty sees, and the features whose `strength` is zero.

    Each of those leaves its group for one of its own. Groups are numbered as they first appear.
    """
    free = np.flatnonzero(strength == 0)
    labels = np.where(strength == 0, labels.max() + 1 + np.arange(len(labels)), labels)
    _, first, labels = np.unique(labels, return_index=True, return_inverse=True)
    return Groups(first.argsort().argsort()[labels], len(first)), free


def rescaled(loss: SquaredLoss, by_feature: Array, by_target: Array) -> SquaredLoss:
    """Multiply each fold's columns and targets: (folds, features) and (folds, targets)."""
    if not isinstance(loss, GramLoss):
        return loss._replace(
            per_scale=loss.per_scale * by_feature, y=loss.y * by_target[:, :, None]
        )
    gram = loss.gram * by_feature[:, :, None]
    gram *= by_feature[:, None, :]
    xy = loss.xy * by_feature[:, None, :] * by_target[:, :, None]
    return loss._replace(gram=gram, xy=xy, yy=loss.yy * by_target**2)


def evaluate(loss: SquaredLoss, coef: Array) -> tuple[Array, Array]:
    """Return the gradient at (folds, problems, targets, size), and the sum of the mean squares."""
    n_folds, n_problems, n_targets, size = coef.shape
    gradient, error = loss.evaluate(coef.swapaxes(1, 2).reshape(n_folds, -1, size))
    by_target = (n_folds, n_targets, n_problems)
    return gradient.reshape(*by_target, -1).swapaxes(1, 2), error.reshape(by_target).sum(axis=1)


def as_matrices(quadratic: Quadratic) -> Array:
    """Return the quadratic in full, (folds, size, size)."""
    if isinstance(quadratic, Gram):
        return quadratic.matrix
    if isinstance(quadratic, Factor):
        return quadratic.columns @ quadratic.columns.mT
    return quadratic.matrices()


class FreeColumns(NamedTuple):
    """The unpenalised columns. A residual is a dual point only once they are projected out."""

    features: Array  # (free,) ascending
    inverse: Array  # (folds, free, free) the pseudo-inverse of their Gram matrix

    @classmethod
    def of(cls, loss: SquaredLoss, features: Array, like: Array) -> "FreeColumns":
        """`like` is an array of the loss's kind and dtype, with a row for each fold."""
        xp = namespace(like)
        index = xp.broadcast_to(xp.asarray(features), (len(like), len(features)))
        values, vectors = _linalg.eigh(as_matrices(loss.restrict(index).quadratic(like.dtype)))
        least = _RANK_ROUNDINGS * xp.finfo(like.dtype).eps * values[:, -1:]
        return cls(index[0], (vectors * divide(values > least, values)[:, None, :]) @ vectors.mT)

    def step(self, gradient: Array) -> Array:
        """Return the move of these columns alone that zeroes their part of the gradient."""
        return -gradient[..., self.features] @ self.inverse[:, None]
