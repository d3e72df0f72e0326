"""The quadratic models of a batch of smooth problems, laid out by the Hessian that they share."""

import copy
from typing import NamedTuple

from jaxreg._objective.hessian import Hessian
from jaxreg._runtime.arrays import Array, broadcast
from jaxreg._runtime.shapes import Coef, PerFeature
from jaxreg._solvers.curvature import Curvature
from jaxreg._solvers.history import History
from jaxreg._solvers.minimise import Budget, minimise
from jaxreg.penalties._weighted import Weighted


class Sharing(NamedTuple):
    """The problems of one fold and path share a Hessian, or if `pooled` those of one path."""

    n_folds: int
    n_paths: int
    pooled: bool

    def grouped(self, array: Array) -> Array:
        """Turn (folds, problems, ...) into (Hessians, problems, ...)."""
        tail = array.shape[2:]
        array = array.reshape(self.n_folds, self.n_paths, -1, *tail)
        if self.pooled:
            return array.swapaxes(0, 1).reshape(self.n_paths, -1, *tail)
        return array.reshape(self.n_folds * self.n_paths, -1, *tail)

    def ungrouped(self, array: Array) -> Array:
        tail = array.shape[2:]
        if self.pooled:
            array = array.reshape(self.n_paths, self.n_folds, -1, *tail).swapaxes(0, 1)
        return array.reshape(self.n_folds, -1, *tail)


class QuadraticModel:
    """Coupled outputs lie side by side as one. Outputs with a Hessian each count as folds."""

    def __init__(self, hessian: Hessian, sharing: Sharing, remember: bool) -> None:
        self.hessian, self.sharing = hessian, sharing
        self.apart = hessian.cross is None and hessian.scale.shape[1] > 1
        scale = hessian.scale.reshape(-1, hessian.width)
        self.curvature = Curvature(hessian.quadratic, remember, hessian.matrix_free, scale)

    def _split(self, array: Coef) -> Coef:
        array = self.sharing.grouped(array)
        if self.apart:
            return array.swapaxes(1, 2).reshape(-1, array.shape[1], 1, array.shape[3])
        return array.reshape(*array.shape[:2], -1, self.hessian.width)

    def _join(self, array: Coef, n_outputs: int) -> Coef:
        if self.apart:
            array = array.reshape(-1, n_outputs, array.shape[1], array.shape[3]).swapaxes(1, 2)
        return self.sharing.ungrouped(array.reshape(*array.shape[:2], n_outputs, -1))

    def minimum(
        self, penalty: Weighted, coef: Coef, gradient: Coef, tolerance: PerFeature, budget: Budget
    ) -> tuple[Coef, History]:
        def split(array: Array) -> Coef:
            return self._split(broadcast(array, coef.shape))

        own = penalty.map(split)
        if self.hessian.cross is not None:
            own = copy.replace(own, blocks=penalty.blocks.flattened(*coef.shape[2:]))
            # An unpenalised feature's violation is then a norm over outputs that lie apart.
            tolerance = tolerance / (1 if penalty.penalty.separable else coef.shape[2] ** 0.5)
        elif not self.apart:  # The outputs have one Hessian, and so one weight.
            own = own.map(lambda array: array[:, :, :1])
        found = minimise(
            self.curvature, own, split(coef), split(gradient), split(tolerance), budget
        )
        return self._join(found.coef, coef.shape[2]), found.history

    def scaled(self, move: Coef) -> Coef:
        """Return a move in the units in which the Hessian has a unit diagonal."""
        return self.sharing.ungrouped(self.sharing.grouped(move) * self.hessian.scale[:, None])
