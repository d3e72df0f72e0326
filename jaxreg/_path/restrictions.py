"""A squared loss on the working sets that a path passes through."""

from jaxreg._objective.squared_loss import SquaredLoss
from jaxreg._runtime.arrays import Array, on_host
from jaxreg._solvers.curvature import Curvature


class Restrictions:
    """The loss and its curvature on working sets. The latest is kept, as it is often used again."""

    def __init__(self, loss: SquaredLoss, index: Array | None) -> None:
        self._loss = loss
        self._latest = self._restrict(index)

    def _restrict(self, index: Array | None) -> tuple[Array | None, SquaredLoss, Curvature]:
        loss = self._loss.restrict(index)
        return index, loss, Curvature(loss.quadratic, on_host(loss), loss.matrix_free)

    def __call__(self, index: Array | None) -> tuple[SquaredLoss, Curvature]:
        if index is self._latest[0]:
            return self._latest[1:]
        restricted = self._restrict(index)
        if on_host(index):
            self._latest = restricted
        return restricted[1:]
