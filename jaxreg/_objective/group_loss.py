"""The squared loss in units where each group's penalty is a plain norm."""

from typing import NamedTuple

import numpy as np

from jaxreg._design.units import Units
from jaxreg._objective.groups import Groups
from jaxreg._objective.quadratic import Factor, Gram, Quadratic, inverse_norm
from jaxreg._objective.squared_loss import GramLoss, SquaredLoss
from jaxreg._runtime import linalg
from jaxreg._runtime.arrays import Array, divide, namespace, staged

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


def _rescaled(loss: SquaredLoss, by_feature: Array, by_target: Array) -> SquaredLoss:
    """Multiply each fold's columns and targets: (folds, features) and (folds, targets)."""
    if not isinstance(loss, GramLoss):
        return loss._replace(
            per_scale=loss.per_scale * by_feature, y=loss.y * by_target[:, :, None]
        )
    gram = loss.gram * by_feature[:, :, None]
    gram *= by_feature[:, None, :]
    xy = loss.xy * by_feature[:, None, :] * by_target[:, :, None]
    return loss._replace(gram=gram, xy=xy, yy=loss.yy * by_target**2)


@staged()
def in_group_units(
    loss: SquaredLoss, units: Units, groups: Groups, strength: Array, scale: Array
) -> tuple[SquaredLoss, Array, tuple[Array, ...]]:
    """Scale the targets to a total variance of one, and the columns so that norms are plain.

    The columns of a group get a mean variance of one. Each feature has a `strength`, and in each
    fold a `penalty_scale`. Returns the loss, what turns its coefficients into the user's, (folds,
    features), the L1 and L2 weights per alpha, (folds, groups), and the columns' norms.
    """
    xp = namespace(scale)
    # How far each column spreads per unit of its coefficient's penalty.
    reach = scale / xp.where(strength > 0, strength, 1)
    largest = reach.max(axis=1, keepdims=True)
    members = groups.sums((reach > 0).astype(reach.dtype))
    typical = largest * xp.sqrt(divide(groups.sums(divide(reach, largest) ** 2), members))
    stretch = divide(reach, groups.spread(typical)[:, 0])
    y_scale = xp.linalg.norm(units.y_scale, axis=1, keepdims=True)
    y_scale = xp.where(y_scale > 0, y_scale, 1)

    strength = groups.sums(strength)
    per_typical = divide(strength > 0, typical)
    # Only a lone feature has an L2 term, which its strength multiplies once, not twice.
    weights = per_typical / y_scale, divide(per_typical, strength) * per_typical, stretch
    to_coef = divide(stretch, units.x_scale) * y_scale
    return _rescaled(loss, stretch, units.y_scale / y_scale), to_coef, weights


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
    inverse_norm: Array  # (folds, 1) infinite if that has lost half its digits

    @classmethod
    def of(cls, loss: SquaredLoss, features: Array, like: Array) -> FreeColumns:
        """`like` is an array of the loss's kind and dtype, with a row for each fold."""
        xp = namespace(like)
        index = xp.broadcast_to(xp.asarray(features), (len(like), len(features)))
        gram = as_matrices(loss.restrict(index).quadratic(like.dtype))
        values, vectors = linalg.eigh(gram)
        least = _RANK_ROUNDINGS * xp.finfo(like.dtype).eps * values[:, -1:]
        inverse = (vectors * divide(values > least, values)[:, None, :]) @ vectors.mT
        varies = xp.linalg.diagonal(gram)[:, None] > 0
        return cls(index[0], inverse, inverse_norm(Gram(gram), varies, like.dtype))

    def part(self, folds: slice) -> FreeColumns:
        return FreeColumns(self.features, self.inverse[folds], self.inverse_norm[folds])

    def step(self, gradient: Array) -> Array:
        """Return the move of these columns alone that zeroes their part of the gradient."""
        return -gradient[..., self.features] @ self.inverse[:, None]
