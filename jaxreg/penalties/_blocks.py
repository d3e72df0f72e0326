"""Features in blocks, each of which also runs across all outputs."""

import functools
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._runtime.arrays import Array, divide, namespace
from jaxreg._runtime.shapes import Coef, PerFeature, WorkingSet


@jax.tree_util.register_dataclass
@dataclass(eq=False)
class Blocks:
    """Reduces arrays of shape (..., outputs, features) within blocks.

    Each feature gets the result for its block, so that it broadcasts against the array.
    """

    labels: Any = None  # (features,) below their number, or None if each is a block
    copies: int = field(default=1, metadata={"static": True})  # outputs that lie side by side

    def sum(self, values: Coef) -> PerFeature:
        """Return the sum of each feature's block."""
        values = values if values.shape[-2] == 1 else values.sum(axis=-2, keepdims=True)
        return self._reduce(values, np.add, jax.ops.segment_sum)

    def max(self, values: Coef) -> PerFeature:
        """Return the greatest entry of each feature's block."""
        values = values if values.shape[-2] == 1 else values.max(axis=-2, keepdims=True)
        return self._reduce(values, np.maximum, jax.ops.segment_max)

    def dot(self, left: Coef, right: Coef) -> PerFeature:
        """Return `sum(left * right)`, without a copy of many outputs on the host."""
        if namespace(left, right) is jnp or left.shape[-2] == 1:
            return self.sum(left * right)
        return self.sum(np.einsum("...op,...op->...p", left, right)[..., None, :])

    def length(self, values: Coef) -> PerFeature:
        """Return the Euclidean norm of each feature's block."""
        return namespace(values, self.labels).sqrt(self.dot(values, values))

    def size(self, like: Coef) -> PerFeature:
        """Return the number of features in each feature's block."""
        return self.sum(namespace(like).ones((1, like.shape[-1]), like.dtype)) / self.copies

    @functools.cached_property
    def _runs(self) -> tuple[np.ndarray | None, np.ndarray, np.ndarray]:
        """The order that makes each block a run, if it is not, their starts, and each one's run."""
        order = np.argsort(self.labels, kind="stable")
        distinct, starts = np.unique(self.labels[order], return_index=True)
        return (
            None if (np.diff(order) == 1).all() else order,
            starts,
            distinct.searchsorted(self.labels),
        )

    def _reduce(self, values: Coef, ufunc: np.ufunc, by_segment: Array) -> PerFeature:
        if self.labels is None:
            return values
        if namespace(values, self.labels) is jnp:
            totals = by_segment(jnp.moveaxis(values, -1, 0), self.labels, len(self.labels))
            return jnp.moveaxis(totals, 0, -1).take(self.labels, axis=-1, mode="clip")
        order, starts, run = self._runs
        values = values if order is None else values.take(order, axis=-1)
        return ufunc.reduceat(values, starts, axis=-1).take(run, axis=-1)

    def on(self, index: WorkingSet) -> Blocks:
        """Keep a working set, which all folds share unless each feature is a block."""
        if index is None or self.labels is None:
            return self
        return Blocks(np.unique(self.labels[index[0]], return_inverse=True)[1])

    def flattened(self, n_outputs: int, n_features: int) -> Blocks:
        """Return the blocks of coefficients whose outputs have been laid side by side."""
        labels = np.arange(n_features) if self.labels is None else self.labels
        return (
            self if n_outputs == 1 else Blocks(namespace(labels).tile(labels, n_outputs), n_outputs)
        )

    def padded(self, size: int) -> Blocks:
        """Add features as one more block."""
        if self.labels is None:
            return self
        spare = np.full(size - len(self.labels), size - 1)
        return Blocks(np.concatenate([self.labels, spare], dtype=np.int32), self.copies)

    def even_scale(self, weight: PerFeature, scale: Coef) -> Coef:
        """Return scales near these, in whose units the penalised entries of a block weigh alike."""
        reach = divide(scale, weight)
        relative = divide(reach, largest := self.max(reach))
        typical = (
            largest * divide(self.dot(relative, relative), self.sum(reach**0 * (reach > 0))) ** 0.5
        )
        return namespace(reach).where(reach > 0, weight * typical, scale)
