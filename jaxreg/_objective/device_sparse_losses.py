"""The losses on a `DeviceCentred`, where one sparse product serves all folds and problems."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxreg._design.device_sparse import DeviceCentred
from jaxreg._objective.hessian import Hessian
from jaxreg._objective.sparse_quadratic import SparseFactor
from jaxreg._objective.sparse_smooth_loss import SparseSmoothLoss
from jaxreg._objective.squared_loss import RowsLoss
from jaxreg._runtime.arrays import Array, divide


class DeviceFactor(SparseFactor):
    """Its factors are `root * (design - mean) * per_scale`, for each fold and output."""

    def __init__(
        self, design: DeviceCentred, root: Array, per_scale: Array, mean: Array, coupling: Array
    ) -> None:
        self.design, self.root, self.per_scale = design, root, per_scale  # (folds, outputs, ...)
        self.mean, self.coupling = mean, coupling

    def scaled(self, by: Array) -> DeviceFactor:
        per_scale = self.per_scale * by[:, None]
        return DeviceFactor(self.design, self.root, per_scale, self.mean, self.coupling)

    def predict(self, coef: Array) -> Array:
        """Multiply (problems, folds, outputs, features) by the factors."""
        coef = coef * self.per_scale
        return (self.design.predict(coef) - jnp.vecdot(coef, self.mean)[..., None]) * self.root

    def times(self, vectors: Array) -> Array:
        coef = vectors.reshape(len(vectors), -1, *self.per_scale.shape[1:]).swapaxes(0, 1)
        linear = self.predict(coef)
        if self.coupling is not None:
            others = 1 - np.eye(linear.shape[-2], dtype=linear.dtype)
            linear -= self.coupling * (others @ (self.coupling * linear))
        linear *= self.root
        product = linear @ self.design - linear.sum(axis=-1, keepdims=True) * self.mean
        return (product * self.per_scale).swapaxes(0, 1).reshape(vectors.shape)


class DeviceRowsLoss(RowsLoss):
    """Its `columns` are a `DeviceCentred`, (rows, features), all of which are the working set."""

    __slots__ = ()

    @property
    def matrix_free(self) -> bool:
        return True

    def restrict(self, index: Array | None) -> DeviceRowsLoss:
        return self

    def _combine_rows(self, weights: Array) -> Array:
        return weights @ self.columns

    def _predict(self, coef: Array) -> Array:
        by_problem = coef.swapaxes(0, 1)[:, :, None]
        return self.quadratic(coef.dtype).predict(by_problem)[:, :, 0].swapaxes(0, 1)

    def quadratic(self, dtype: Any) -> DeviceFactor:
        parts = (one[:, None].astype(dtype) for one in (self.root, self.per_scale, self.x_mean))
        return DeviceFactor(self.columns.astype(dtype), *parts, None)  # type: ignore[call-arg]


class DeviceSmoothLoss(SparseSmoothLoss):
    __slots__ = ()

    def dense_columns(self, columns: Array) -> Array:
        return self.design[:, columns].toarray().T

    def _predict(self, coef: Array, rows: slice) -> Array:
        return self.design.predict(coef)

    def _hessian(self, *arrays: Any) -> Hessian:
        return _DeviceHessian(self, *arrays)


class _DeviceHessian(Hessian):
    __slots__ = ()

    @property
    def matrix_free(self) -> bool:
        return True

    def quadratic(self, dtype: Any) -> DeviceFactor:
        # The weights are brought near one before they are rounded.
        root, size = jnp.sqrt(self.own), self.scale.max(axis=(1, 2), keepdims=True)
        coupling = None if self.cross is None else divide(self.cross, root).astype(dtype)
        root, per_scale = (root / size).astype(dtype), (size / self.scale).astype(dtype)
        return DeviceFactor(
            self.loss.design.astype(dtype), root, per_scale, 0 * per_scale, coupling
        )
