"""The design matrix of an X on an accelerator, for a driver whose own arrays are on the host."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxreg._design.dense import ALL, Rows, weighted_sums
from jaxreg._design.standardised import ResidentStandardised
from jaxreg._design.streamed import UncopiedDesign
from jaxreg._runtime.arrays import Array, select
from jaxreg._runtime.gather import scatter
from jaxreg._runtime.resident import in_bucket, on_accelerator

# Entries that are converted at a time. More take fewer calls, and more of the device's memory.
_BLOCK_ENTRIES = 2**28
# A tall X is cut into at least this many, so that a block in float64 is small beside it.
_TALL_BLOCKS = 5


def _block(X: Array, shift: Array, rows: Array | None, features: Array | None) -> Array:
    X = X if rows is None else X[rows]
    return X - shift if features is None else X[:, features] - shift[features]


@functools.cache
def _on_block(product: Callable[..., Any]) -> Callable[..., Any]:
    return lambda block, *others: product(_block(*block), *others)


class ResidentDesign(UncopiedDesign):
    """The matrix `X - shift` for a `Resident` X. Every product is one compiled stage."""

    def _positions(self, chosen: Rows, axis: int) -> np.ndarray | None:
        if not isinstance(chosen, slice):
            return chosen
        span = chosen.indices(self.shape[axis])
        return None if span == (0, self.shape[axis], 1) else np.arange(*span)

    def _apply(self, product: Callable[..., Any], rows: Rows, features: Rows, *others: Any) -> Any:
        block = self.X, self.shift, self._positions(rows, 0), self._positions(features, 1)
        return on_accelerator(_on_block(product), block, *others)

    def _block_side(self, other_side: int, least: int) -> int:
        entries = self.X.size // _TALL_BLOCKS + other_side if self.is_tall else _BLOCK_ENTRIES
        return max(min(entries, _BLOCK_ENTRIES) // other_side, least)

    def sample(self, rows: Array) -> Array:
        return on_accelerator(_block, self.X, 0 * self.shift, rows, None)

    def rows(self, rows: Rows = ALL, features: Rows = ALL) -> Array:
        whole, chosen = (self.X, self.shift, self._positions(rows, 0)), self._positions(features, 1)
        if chosen is None or not len(chosen):
            return on_accelerator(_block, *whole, chosen)
        return on_accelerator(_block, *whole, in_bucket(chosen))[:, : len(chosen)]

    def moments_by_rows(self, share: Array) -> tuple[Array, Array]:
        return select(self.column_moments(share[None]), 0)

    def standardised(self, mean: Array, per_scale: Array, first: bool) -> ResidentStandardised:
        return ResidentStandardised.of(self, mean, per_scale, first)

    def combine_rows(self, weights: Array) -> Array:
        return self._sum_over_rows(weighted_sums, in_bucket(weights))[: len(weights)]

    def predict(self, coef: Array, rows: Rows, features: Rows = ALL) -> Array:
        index = None if isinstance(features, slice) else features[None]
        return super().predict(scatter(coef[None], index, self.shape[1])[0], rows)
