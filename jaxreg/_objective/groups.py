"""Features in groups, each of which also runs across all targets."""

import functools
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._runtime.arrays import Array, namespace


@jax.tree_util.register_dataclass
@dataclass(eq=False)
class Groups:
    """A number below `count` for each feature. On the host every number is in use.

    If there are as many groups as features, each feature must have its own position as its number.
    """

    labels: Array
    count: int = field(metadata={"static": True})

    @property
    def alone(self) -> bool:
        return self.count == len(self.labels)

    @property
    def sizes(self) -> Array:
        return self.sums(namespace(self.labels).ones(len(self.labels), np.int32))

    @functools.cached_property
    def _runs(self) -> tuple[np.ndarray | None, np.ndarray]:
        """The order that makes each group a run, unless it is one, and where the runs start."""
        order = np.argsort(self.labels, kind="stable")
        starts = self.labels[order].searchsorted(np.arange(self.count))
        return None if (np.diff(order) == 1).all() else order, starts

    def sums(self, values: Array) -> Array:
        """Sum (..., features) to (..., groups)."""
        if self.alone:
            return values
        if namespace(values, self.labels) is jnp:
            sums = jax.ops.segment_sum(jnp.moveaxis(values, -1, 0), self.labels, self.count)
            return jnp.moveaxis(sums, 0, -1)
        order, starts = self._runs
        values = values if order is None else values.take(order, axis=-1)
        return np.add.reduceat(values, starts, axis=-1)

    def dot(self, left: Array, right: Array) -> Array:
        """Return the inner products of (..., targets, features) within groups, (..., groups)."""
        if namespace(left, right) is jnp:
            return self.sums((left * right).sum(axis=-2))
        return self.sums(np.einsum("...tp,...tp->...p", left, right))

    def norms(self, values: Array) -> Array:
        return namespace(values, self.labels).sqrt(self.dot(values, values))

    def spread(self, values: Array) -> Array:
        """Give each feature its group's value: from (..., groups) to (..., 1, features)."""
        if not self.alone:
            values = namespace(values, self.labels).take(values, self.labels, axis=-1, mode="clip")
        return values[..., None, :]

    def on(self, index: Array | None) -> tuple[Groups, Array]:
        """Return the groups of a working set that all folds share, and their numbers here."""
        if index is None:
            return self, slice(None)
        kept, labels = np.unique(self.labels[index[0]], return_inverse=True)
        return Groups(labels, len(kept)), kept
