"""The standardised columns of an X of which no copy is held."""

import functools
from typing import Any, Self

import jax
import numpy as np

from jaxreg._design.dense import DenseDesign
from jaxreg._runtime.arrays import Array, concatenate
from jaxreg._runtime.parallel import PASS, parallel_map, sum_of
from jaxreg._runtime.record import Record
from jaxreg._runtime.resident import in_bucket, on_accelerator


class Standardised:
    """Some standardised columns, of which only the rows that are asked for exist."""

    __array_ufunc__ = None  # so that NumPy leaves `array @ self` to `__rmatmul__`

    def __init__(self, design: DenseDesign, features: Array, mean: Array, per_scale: Array) -> None:
        """A column is `(design[:, feature] - mean) * per_scale`. Feature -1 is all zeros."""
        self.design, self.features, self.mean, self.per_scale = design, features, mean, per_scale
        self.shape = design.shape[0], len(features)
        self.size = design.shape[0] * len(features)

    @classmethod
    def of(cls, design: DenseDesign, mean: Array, per_scale: Array, first: bool) -> Self:
        return cls(design, np.arange(-1, len(mean)), np.r_[-1, mean], np.r_[first, per_scale])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Array:
        block = self.design.X.stored[rows].take(self.features, axis=1)
        block = np.subtract(block, self.design.shift[self.features], dtype=self.mean.dtype)
        block[:, self.features < 0] = 0
        block -= self.mean
        block *= self.per_scale
        return block

    def blocks(self, rows: slice = slice(None)) -> list[Any]:
        return self.design.row_blocks(rows)

    def combine_rows(self, weights: Array, rows: slice = slice(None)) -> Array:
        """Return `weights @ self[rows]`."""

        def product(block: slice) -> Array:
            return weights[:, block.start - first : block.stop - first] @ self[block]

        first, flops = rows.start or 0, 2 * weights.size * self.shape[1]
        return sum_of(product, self.blocks(rows), flops + PASS * weights.shape[1] * self.shape[1])

    __rmatmul__ = combine_rows

    def take(self, columns: Array) -> Self:
        parts = self.features, self.mean, self.per_scale
        return type(self)(self.design, *(part[columns] for part in parts))

    def dense(self) -> Array:
        return concatenate(list(parallel_map(self.__getitem__, self.blocks(), PASS * self.size)))


class ColumnsOnDevice(Record):
    """The same inside a compiled stage. A row beyond the last repeats it."""

    X: Array
    features: Array
    shift: Array
    mean: Array
    per_scale: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.X), len(self.features)

    @property
    def size(self) -> int:
        return len(self.X) * len(self.features)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: Array) -> Array:
        block = self.X[rows][:, self.features] - self.shift
        return (block * (self.features >= 0) - self.mean) * self.per_scale


def _whole(columns: ColumnsOnDevice) -> Array:
    return columns[:]


class ResidentStandardised(Standardised):
    """The columns of an X that lies on an accelerator."""

    @functools.cached_property
    def on_device(self) -> ColumnsOnDevice:
        X, parts = self.design.X.array, (self.mean, self.per_scale)
        parts = jax.device_put(
            (self.features, self.design.shift[self.features], *parts), X.sharding
        )
        return ColumnsOnDevice(X, *parts)

    def combine_rows(self, weights: Array, rows: slice = slice(None)) -> Array:
        whole = np.zeros((len(weights), len(self)))
        whole[:, rows] = weights
        sums = self.design.combine_rows(whole)[:, self.features] * (self.features >= 0)
        return (sums - np.outer(weights.sum(axis=1), self.mean)) * self.per_scale

    __rmatmul__ = combine_rows

    def dense(self) -> Array:
        padded = self.take(in_bucket(np.arange(self.shape[1])))
        return on_accelerator(_whole, padded.on_device)[:, : self.shape[1]]
