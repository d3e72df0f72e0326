"""The mean of a smooth loss over each fold's rows, as a function of standardised coefficients."""

import functools
from typing import Any, NamedTuple

import numpy as np

from jaxreg._arrays import Array, assign, chunks, namespace, on_host
from jaxreg._problem.losses import Loss
from jaxreg._problem.quadratic import Factor, Gram, Quadratic

# Predictions held at a time, so that the passes over them stay in cache.
_CACHED_ENTRIES = 2**17
# Entries of the weighted design held at a time while a Hessian is summed.
_HESSIAN_ENTRIES = 2**23
# Beyond this many coordinates a Hessian is too dear to form or to factorise.
LARGEST_HESSIAN = 4096


class Batch(NamedTuple):
    """Which target and fold each problem has."""

    target: np.ndarray  # (problems,)
    fold: np.ndarray


class SmoothLoss(NamedTuple):
    """Coefficients are (problems, outputs, columns). The first column is the intercept's."""

    loss: Loss
    design: Array  # (rows, columns) standardised
    y: Array  # (targets, outputs, rows)
    share: Array  # (folds, rows) weights that sum to one
    offset: Array | None

    def restrict(self, index: Array | None) -> "SmoothLoss":
        """Keep the intercept and a working set of features, (1, size)."""
        if index is None:
            return self
        xp = namespace(self.design)
        columns = xp.concatenate([xp.zeros(1, index.dtype), index[0] + 1])
        return self._replace(design=xp.take(self.design, columns, axis=1))

    def _row_blocks(self, size: int) -> list[slice]:
        n_rows = len(self.design)
        return chunks(n_rows, max(size, 256) if on_host(self.design) else n_rows)

    def linear(self, coef: Array, rows: slice = slice(None)) -> Array:
        """Return the linear predictor, (problems, outputs, rows)."""
        linear = coef.reshape(-1, coef.shape[-1]) @ self.design[rows].T
        if self.offset is not None:
            linear += self.offset[rows]
        return linear.reshape(*coef.shape[:2], -1)

    def evaluate(self, coef: Array, batch: Batch, design: Array = None) -> tuple[Array, Array]:
        """Return the loss, (problems,), and its gradient for the columns of `design`."""
        xp, design = namespace(coef), self.design if design is None else design
        value = gradient = 0
        for rows in self._row_blocks(_CACHED_ENTRIES // (coef.shape[0] * coef.shape[1])):
            y = self.y[..., rows] if len(self.y) == 1 else self.y[batch.target, :, rows]
            share = self.share[batch.fold, rows]
            loss, slope = self.loss.evaluate(self.linear(coef, rows), y)
            slope *= share[:, None, :]
            value += xp.vecdot(loss, share)
            gradient += slope.reshape(-1, slope.shape[-1]) @ design[rows]
        return value, xp.reshape(gradient, (*coef.shape[:2], -1))

    def hessian(self, coef: Array, share: Array) -> "Hessian":
        """Return the Hessians at (groups, outputs, columns), for weights (groups, rows)."""
        own, cross = self.loss.curvature(self.linear(coef))
        own = own * share[:, None, :]
        flat = own.reshape(-1, own.shape[-1])
        blocks = self._row_blocks(_CACHED_ENTRIES // coef.shape[-1])
        diagonal = sum(flat[:, rows] @ self.design[rows] ** 2 for rows in blocks)
        xp, limits = namespace(own), np.finfo(own.dtype)
        # A coordinate that has lost all its curvature would take an endless step.
        least = limits.eps**0.75 * own.sum(axis=(1, 2))[:, None, None] + limits.tiny**0.25
        scale = xp.sqrt(xp.maximum(xp.reshape(diagonal, coef.shape), least))
        coupled = cross is not None and coef[0].size <= LARGEST_HESSIAN
        return Hessian(self, own, cross * xp.sqrt(share)[:, None, :] if coupled else None, scale)


class Hessian(NamedTuple):
    """Hessians of groups of problems, scaled to a unit diagonal.

    Without `cross`, each output has its own quadratic, and the outputs count as further groups.
    """

    loss: SmoothLoss
    own: Array  # (groups, outputs, rows) weighted
    cross: Array | None  # (groups, outputs, rows) times the root of the weight
    scale: Array  # (groups, outputs, columns) the root of the diagonal

    def split(self, array: Array) -> Array:
        """Lay (problems, outputs, columns) out as the quadratic's (groups, problems, size)."""
        n_groups, n_outputs, n_columns = self.scale.shape
        array = array.reshape(n_groups, -1, n_outputs, n_columns)
        if self.cross is not None:
            return array.reshape(n_groups, -1, n_outputs * n_columns)
        return array.swapaxes(1, 2).reshape(n_groups * n_outputs, -1, n_columns)

    def join(self, array: Array) -> Array:
        """Undo `split`."""
        n_groups, n_outputs, n_columns = self.scale.shape
        if self.cross is None:
            array = array.reshape(n_groups, n_outputs, -1, n_columns).swapaxes(1, 2)
        return array.reshape(-1, n_outputs, n_columns)

    def quadratic(self, dtype: Any) -> Quadratic:
        xp, (n_groups, n_outputs, n_columns) = namespace(self.own), self.scale.shape
        # The weights are brought near one before they are rounded, and the columns' scales after.
        size = self.scale.max(axis=(1, 2), keepdims=True)
        per_scale = (size / self.scale).astype(dtype)

        def weighted(roots: Array, rows: slice) -> Array:
            columns = xp.asarray(self.loss.design[rows].T, dtype)
            # Dropping what cannot matter also keeps slow subnormal numbers out of the products.
            roots = roots[:, :, None, rows] / size[..., None]
            return columns * xp.where(roots > np.finfo(dtype).eps ** 2, roots, 0).astype(dtype)

        def summed(roots: Array, n_matrices: int) -> Array:
            blocks = self.loss._row_blocks(max(_HESSIAN_ENTRIES // self.scale.size, 2048))
            parts = (weighted(roots, rows) for rows in blocks)
            factors = (part.reshape(n_matrices, -1, part.shape[-1]) for part in parts)
            gram = functools.reduce(xp.add, (factor @ factor.mT for factor in factors))
            gram *= per_scale.reshape(n_matrices, -1, 1)
            gram *= per_scale.reshape(n_matrices, 1, -1)
            return gram

        root = xp.sqrt(self.own)
        if self.cross is None and n_columns > min(1.5 * root.shape[-1], LARGEST_HESSIAN):
            factor = weighted(root, slice(None)) * per_scale[..., None]
            return Factor(factor.reshape(n_groups * n_outputs, n_columns, -1))
        blocks = summed(root, n_groups * n_outputs)
        if self.cross is None:
            return Gram(blocks)
        gram = -summed(self.cross, n_groups).reshape(n_groups, *[n_outputs, n_columns] * 2)
        blocks = blocks.reshape(n_groups, n_outputs, n_columns, n_columns).swapaxes(0, 1)
        outputs = np.arange(n_outputs)
        gram = assign(gram, (slice(None), outputs, slice(None), outputs), blocks)
        return Gram(gram.reshape(n_groups, n_outputs * n_columns, -1))
