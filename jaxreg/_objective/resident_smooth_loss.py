"""A smooth loss whose passes over the rows are compiled stages on an accelerator."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._design.standardised import ResidentStandardised
from jaxreg._objective.hessian import Hessian
from jaxreg._objective.quadratic import Quadratic
from jaxreg._objective.smooth_loss import OnCopiedColumns, SmoothLoss
from jaxreg._runtime.arrays import Array, concatenate, select
from jaxreg._runtime.parallel import add_into
from jaxreg._runtime.resident import compiled_stage, in_bucket, on_accelerator
from jaxreg._runtime.shapes import WorkingSet

# Wide data's working sets of fewer entries go to the host, which spares programs for each size.
_LEAST_RESIDENT_SET = 2**20
# X is standardised in up to this many blocks, each of enough rows to fill a GPU.
_MOST_BLOCKS, _LEAST_ROWS = 32, 8192


def _n_blocks(loss: SmoothLoss) -> int:
    most = 1 if loss.datafit.couples_rows else _MOST_BLOCKS
    return min(max(len(loss.design) // _LEAST_ROWS, 1), most)


def _in_whole_blocks(loss: SmoothLoss, array: Array, mode: Any) -> Array:
    n_more = -array.shape[-1] % _n_blocks(loss)
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, n_more)], mode)


class _InStage(SmoothLoss):
    """The loss inside a stage. Rows without weight fill its last block."""

    __slots__ = ()

    @property
    def all_rows(self) -> Array:
        return jnp.arange(self.share.shape[1])

    @property
    def _blocks(self) -> Array:
        return self.all_rows.reshape(_n_blocks(self), -1)

    def _predict(self, coef: Array, rows: Any) -> Array:
        if not isinstance(rows, slice):
            return super()._predict(coef, rows)
        blocks = jax.lax.map(functools.partial(self._predict, coef), self._blocks)
        return blocks.swapaxes(0, 1).reshape(len(coef), -1)

    def reduce_blocks(
        self, function: Callable[..., Any], size: int, flops: float, combine: Any = add_into
    ) -> Any:
        def step(total: Any, rows: Array) -> tuple[Any, None]:
            return combine(total, function(rows)), None

        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, self._blocks[0]))
        return jax.lax.scan(step, zeros, self._blocks)[0]


def _predictions(loss: SmoothLoss, coef: Array) -> Array:
    return loss._predict(coef, slice(None))


@functools.cache
def _hessian(coupled: bool, per_output: bool) -> Callable[..., tuple[Array, ...]]:
    return lambda loss, *at: loss.hessian(*at, coupled, per_output)[1:]


@functools.cache
def _quadratic(dtype: Any) -> Callable[..., Quadratic]:
    return lambda loss, *arrays: Hessian(loss, *arrays).quadratic(dtype)


class ResidentSmoothLoss(SmoothLoss):
    """Its design is `ResidentStandardised`. Its other arrays are on the host, and sent once."""

    @functools.cached_property
    def _rows_on_device(self) -> tuple[Array, ...]:
        # With its folds in a bucket, the refit runs the programs of the folds.
        share = _in_whole_blocks(self, in_bucket(self.share), "constant")
        y, offset, least = jax.tree.map(
            lambda array: _in_whole_blocks(self, array, "edge"), (self.y, self.offset, self.least)
        )
        return jax.device_put((y, share, offset, least), self.design.on_device.X.sharding)

    @property
    def on_device(self) -> SmoothLoss:
        return _InStage(self.datafit, self.design.on_device, *self._rows_on_device)

    def restrict(self, index: WorkingSet) -> SmoothLoss:
        if index is None:
            return self
        design, (n_rows, n_columns) = self.design.take(index[0]), self.design.shape
        if n_rows <= n_columns and design.size < _LEAST_RESIDENT_SET:
            return OnCopiedColumns(*self._replace(design=design.dense()))
        loss = self._replace(design=design)
        vars(loss)["_rows_on_device"] = self._rows_on_device
        return loss

    def dense_columns(self, columns: Array) -> Array:
        return self.design.take(columns).dense().T

    def _predict(self, coef: Array, rows: slice) -> Array:
        return self.compute(_predictions, (coef,))[:, : len(self.design)][:, rows]

    def compute(self, function: Callable[..., Any], problems: tuple[Any, ...], *shared: Any) -> Any:
        count, problems = len(jax.tree.leaves(problems)[0]), jax.tree.map(in_bucket, problems)
        sent = (one.on_device if isinstance(one, ResidentStandardised) else one for one in shared)
        return select(on_accelerator(function, self.on_device, *problems, *sent), slice(count))

    def hessian(
        self, coef: Array, target: Array, share: Array, coupled: bool, per_output: bool
    ) -> Hessian:
        """Take one group at a time, so that one program serves any number of them."""
        stage, share = _hessian(coupled, per_output), _in_whole_blocks(self, share, "constant")
        groups = (select((coef, target, share), np.s_[at, None]) for at in range(len(coef)))
        found = [compiled_stage(stage, self.on_device, *group) for group in groups]
        own, cross, scale = zip(*found, strict=True)
        return ResidentHessian(
            self, own, None if cross[0] is None else cross, np.concatenate(scale)
        )


class ResidentHessian(Hessian):
    """`own` and `cross` hold an array on the device for each group."""

    __slots__ = ()

    def quadratic(self, dtype: Any) -> Quadratic:
        stage, loss = _quadratic(np.dtype(dtype).type), self.loss.on_device  # type: ignore[attr-defined]
        groups = zip(
            self.own, self.cross or [None] * len(self.own), self.scale[:, None], strict=True
        )
        return concatenate([on_accelerator(stage, loss, *group) for group in groups])
