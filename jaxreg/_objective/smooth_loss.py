"""The mean of a smooth loss over each fold's rows, as a function of standardised coefficients."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg._objective.hessian import LARGEST_HESSIAN, Hessian, RowCoupledHessian, coordinate_scale
from jaxreg._runtime.arrays import (
    Array,
    chunks,
    concatenate,
    divide,
    namespace,
    on_host,
    select,
)
from jaxreg._runtime.parallel import CACHED_ENTRIES, PASS, add_into, matmul, parallel_map
from jaxreg._runtime.shapes import Predictor, Shares, WorkingSet
from jaxreg.datafits._datafit import Datafit, Derivatives, over_outputs

# The share of a stand-in's curvature that each row has at least. More slows the last Newton steps.
_DAMPING = 0.02


class Batch(NamedTuple):
    """Which target and fold each problem has."""

    target: np.ndarray  # (problems,)
    fold: np.ndarray


def _of_targets(array: Array, target: Array, rows: slice) -> Array:
    return array[..., rows] if len(array) == 1 else array[..., rows][target]


class SmoothLoss(NamedTuple):
    """Coefficients are (problems, outputs, columns). The intercept is a column too."""

    datafit: Datafit
    design: Array  # (rows, columns) standardised
    y: Array  # (targets, outputs, rows)
    share: Shares  # weights that sum to one
    offset: Array | None  # (targets or 1, outputs or 1, rows)
    least: Array | None = None  # like y: a perfect fit's loss, if the curvature may vanish far off

    def restrict(self, index: WorkingSet) -> SmoothLoss:
        """Keep a working set that all folds share."""
        return self if index is None else self._replace(design=self._take(index[0]))

    def dense_columns(self, columns: Array) -> Array:
        """Return a few columns, (columns, rows)."""
        return self._take(columns).T

    def _take(self, columns: Array) -> Array:
        return namespace(self.design).take(self.design, columns, axis=1)

    def _predict(self, coef: Array, rows: slice) -> Array:
        return matmul(coef, self.design[rows].T)

    def _project(self, slope: Array, design: Array, rows: slice) -> Array:
        return matmul(slope, design[rows])

    @property
    def all_rows(self) -> Any:
        return slice(None)

    def _row_blocks(self, size: int) -> list[slice]:
        n_rows = len(self.design)
        return chunks(n_rows, max(size, 256) if on_host(self.design) else n_rows)

    def given(self, shares: Shares, fold: Array) -> SmoothLoss:
        return self._replace(datafit=self.datafit.given(shares, fold))

    def linear(self, coef: Array, target: Array, rows: slice = slice(None)) -> Array:
        """Return the linear predictor, (problems, outputs, rows)."""
        linear = self._predict(coef.reshape(-1, coef.shape[-1]), rows)
        linear = linear.reshape(*coef.shape[:2], -1)
        if self.offset is not None:
            linear += _of_targets(self.offset, target, rows)
        return linear

    def derivatives(self, y: Predictor, linear: Predictor) -> Derivatives:
        return jax.tree.map(namespace(linear).asarray, self.datafit.derivatives(y, linear))

    def _squares(self, weights: Array, rows: slice) -> Array:
        return weights @ self.design[rows] ** 2

    def reduce_blocks[Result](
        self,
        function: Callable[[slice], Result],
        size: int,
        flops: float,
        combine: Callable[[Result, Result], Result] = add_into,
    ) -> Result:
        """Combine `function(rows)` over blocks of about this many rows."""
        return functools.reduce(combine, parallel_map(function, self._row_blocks(size), flops))

    def reduce_rows[Result](
        self,
        function: Callable[..., Result],
        coef: Array,
        batch: Batch,
        width: int,
        combine: Callable[[Result, Result], Result] = add_into,
    ) -> Result:
        """Combine `function(rows, linear, y, share)` over blocks. `width` is its product's."""

        def on_rows(rows: slice) -> Result:
            y, linear = (
                _of_targets(self.y, batch.target, rows),
                self.linear(coef, batch.target, rows),
            )
            return function(rows, linear, y, self.share[:, rows][batch.fold])

        if self.datafit.couples_rows:
            return on_rows(self.all_rows)
        n_predictors = coef.shape[0] * coef.shape[1]
        # Where a product is larger than the predictions, blocks would only multiply it.
        size = max(CACHED_ENTRIES // max(n_predictors, 32), width)
        flops = len(self.design) * (n_predictors + 8) * (2 * width + 10 * PASS)
        return self.reduce_blocks(on_rows, size, flops, combine)

    def compute(self, function: Callable[..., Any], problems: tuple[Any, ...], *shared: Any) -> Any:
        """Return `function(self, *problems, *shared)`, a pass over the rows for a flat batch."""
        if not (self.datafit.couples_rows and on_host(problems)):
            return function(self, *problems, *shared)
        # The rows cannot be cut into blocks that stay in cache, so the problems are.
        count, n_rows = len(jax.tree.leaves(problems)[0]), len(self.design)
        parts = [select(problems, part) for part in chunks(count, max(CACHED_ENTRIES // n_rows, 8))]
        flops = count * n_rows * 30 * PASS
        return concatenate(
            list(parallel_map(lambda own: function(self, *own, *shared), parts, flops))
        )

    def evaluate(self, coef: Array, batch: Batch, design: Array) -> tuple[Array, Array]:
        """Return the loss, (problems,), and its gradient for the columns of `design`."""
        xp, datafit = namespace(coef), self.datafit.given(self.share, batch.fold)

        def on_rows(rows: slice, linear: Array, y: Array, share: Array) -> tuple[Array, Array]:
            loss, slope = map(xp.asarray, datafit.loss_and_slope(y, linear))
            slope = slope * share[:, None, :]
            gradient = self._project(slope.reshape(-1, slope.shape[-1]), design, rows)
            return xp.vecdot(over_outputs(loss), share), gradient

        value, gradient = self.reduce_rows(on_rows, coef, batch, design.shape[1])
        return value, gradient.reshape(*coef.shape[:2], -1)

    def gradient_change(self, coef: Array, batch: Batch, step: Array, columns: Array) -> Array:
        """Return the Hessian times a step in a few dense columns, (columns, rows)."""

        def on_rows(rows: slice, linear: Array, y: Array, share: Array) -> Array:
            change = self.derivatives(y, linear).times(step @ columns[:, rows])
            change *= share[:, None, :]
            return self._project(change.reshape(-1, change.shape[-1]), self.design, rows)

        return self.reduce_rows(on_rows, coef, batch, coef.shape[-1]).reshape(coef.shape)

    def term_sizes(self, coef: Array, batch: Batch) -> Array:
        """Return the root mean square of the terms that each entry of the gradient sums."""

        def on_rows(rows: slice, linear: Array, y: Array, share: Array) -> Array:
            # A row that is fitted exactly has no slope, and its curvature gives its size.
            slope, own, _ = self.given(self.share, batch.fold).derivatives(y, linear)
            sizes = slope**2 + own**2
            return self._squares((sizes * share[:, None]).reshape(-1, sizes.shape[-1]), rows)

        squares = self.reduce_rows(on_rows, coef, batch, coef.shape[-1])
        return abs(squares).reshape(coef.shape) ** 0.5

    @property
    def cheap_hessian(self) -> bool:
        """Whether a Hessian costs no more than a few evaluations, whatever its size."""
        return False

    def hessian(
        self, coef: Array, target: Array, share: Array, coupled: bool, per_output: bool
    ) -> Hessian:
        """Return the Hessians at (groups, outputs, columns), for weights (groups, rows).

        Unless they are `coupled`, the outputs have one each, or all have the stiffest one's.
        """
        xp, y, linear = namespace(coef), self.y[target], self.linear(coef, target)
        slope, own, cross = self.given(share, np.arange(len(share))).derivatives(y, linear)
        if self.least is not None:
            # Where a robust loss is straight, a parabola down to its least value stands in for it.
            loss = xp.asarray(self.datafit.loss_and_slope(y, linear)[0])
            excess = abs(loss - self.least[target]) + np.finfo(loss.dtype).eps * abs(loss)
            own = xp.maximum(own, _DAMPING * divide(slope, 2 * excess) * slope)
        cross = cross * xp.sqrt(share)[:, None, :] if coupled and cross is not None else None
        own = own if coupled or per_output else own.max(axis=1, keepdims=True)
        own = own * share[:, None, :]
        flat, flops = own.reshape(-1, own.shape[-1]), 2 * PASS * self.design.size
        size = CACHED_ENTRIES // coef.shape[-1]
        diagonal = self.reduce_blocks(lambda rows: self._squares(flat[:, rows], rows), size, flops)
        scale = coordinate_scale(diagonal.reshape(*own.shape[:2], -1), own)
        n_rows, n_columns = self.design.shape
        is_small = n_columns <= min(3 * n_rows, LARGEST_HESSIAN)
        if self.datafit.couples_rows and coupled and is_small and (dense := self._as_dense()):
            return RowCoupledHessian(dense, own, (linear, share), scale)
        return self._hessian(own, cross, scale)

    def _as_dense(self) -> SmoothLoss | None:
        """Return the loss on a plain matrix, if the terms between rows are worth one."""
        return self if isinstance(self.design, np.ndarray | jax.Array) else None

    def _hessian(self, *arrays: Any) -> Hessian:
        return Hessian(self, *arrays)


class OnCopiedColumns(SmoothLoss):
    """A working set in the host's memory, taken from a design that is streamed or on a device."""

    __slots__ = ()

    def _project(self, slope: Array, design: Array, rows: slice) -> Array:
        if design is self.design:
            return super()._project(slope, design, rows)
        return design.combine_rows(slope, rows)
