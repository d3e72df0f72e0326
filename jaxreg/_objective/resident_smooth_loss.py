"""A smooth loss whose passes over the rows are compiled stages on an accelerator."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._objective.quadratic import Quadratic
from jaxreg._objective.smooth_loss import Hessian, OnCopiedColumns, SmoothLoss
from jaxreg._runtime.arrays import Array, concatenate, select
from jaxreg._runtime.resident import Resident, compiled_stage, in_bucket, on_accelerator
from jaxreg._runtime.shapes import WorkingSet

# Wide data's working sets of fewer entries go to the host, which spares programs for each size.
_LEAST_RESIDENT_SET = 2**20


def _columns(design: Array, columns: Array) -> Array:
    return jnp.take(design, columns, axis=1)


@functools.cache
def _hessian(coupled: bool, per_output: bool) -> Callable[..., tuple[Array, ...]]:
    return lambda loss, *at: loss.hessian(*at, coupled, per_output)[1:]


@functools.cache
def _quadratic(dtype: Any) -> Callable[..., Quadratic]:
    """One group at a time, since each takes a weighted copy of the columns."""

    def quadratic(loss: SmoothLoss, arrays: tuple[Array, ...], group: Array) -> Quadratic:
        return Hessian(loss, *select(arrays, group[None])).quadratic(dtype)

    return quadratic


class ResidentSmoothLoss(SmoothLoss):
    """Its design is a `Resident`. Its other arrays are on the host, and sent once."""

    @functools.cached_property
    def on_device(self) -> SmoothLoss:
        rows = jax.device_put(self[2:], self.design.array.sharding)
        return SmoothLoss(self.datafit, self.design.array, *rows)

    def restrict(self, index: WorkingSet) -> SmoothLoss:
        loss, (n_rows, n_columns) = super().restrict(index), self.design.shape
        if index is None or n_rows > n_columns or loss.design.size >= _LEAST_RESIDENT_SET:
            return loss
        return OnCopiedColumns(*loss._replace(design=np.array(loss.design.array)))

    def _take(self, columns: Array) -> Resident:
        return Resident(compiled_stage(_columns, self.design, columns))

    def dense_columns(self, columns: Array) -> Array:
        return np.asarray(self._take(columns).array).T

    def compute(self, function: Callable[..., Any], problems: tuple[Any, ...], *shared: Any) -> Any:
        count = len(jax.tree.leaves(problems)[0])
        found = on_accelerator(
            function, self.on_device, *jax.tree.map(in_bucket, problems), *shared
        )
        return select(found, slice(count))

    def hessian(
        self, coef: Array, target: Array, share: Array, coupled: bool, per_output: bool
    ) -> Hessian:
        stage = _hessian(coupled, per_output)
        own, cross, scale = compiled_stage(stage, self.on_device, coef, target, share)
        return ResidentHessian(self, own, cross, np.asarray(scale))


class ResidentHessian(Hessian):
    __slots__ = ()

    def quadratic(self, dtype: Any) -> Quadratic:
        stage, loss = _quadratic(np.dtype(dtype).type), self.loss.on_device  # type: ignore[attr-defined]
        groups = np.arange(len(self.scale))
        return concatenate([on_accelerator(stage, loss, self[1:], group) for group in groups])
