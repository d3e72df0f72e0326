"""Quantiles."""

from typing import Any, final

import jax
import numpy as np

from jaxreg._runtime.arrays import Array, divide, namespace
from jaxreg._runtime.record import require
from jaxreg._runtime.shapes import Predictor
from jaxreg.datafits._datafit import Datafit


@final
class Quantile(Datafit):
    """The pinball loss: ``quantile r`` for a residual r above 0, and ``(quantile − 1) r`` below.

    With a sequence of quantiles, each is a target of one y, and all are solved as one batch.
    """

    smooth = False

    quantile: Any = 0.5

    def _checked(self) -> Quantile:
        xp = namespace(*jax.tree.leaves(self))
        quantile = xp.asarray(self.quantile)
        valid = quantile.dtype.kind == "f" and quantile.ndim < 2 and quantile.size > 0
        allowed = "between 0 and 1, or a sequence of such numbers"
        require(valid and (quantile > 0) & (quantile < 1), self, "quantile", allowed)
        return Quantile(quantile) if quantile.ndim else self

    def by_target(self, like: Array) -> Array:
        """Return the quantiles as (targets or 1, 1)."""
        return namespace(like, self.quantile).asarray(self.quantile, like.dtype).reshape(-1, 1)

    def loss(self, y: Predictor, eta: Predictor) -> Predictor:
        return self.loss_and_slope(y, eta)[0]

    def least(self, y: Predictor) -> Predictor:
        return 0 * y

    def loss_and_slope(self, y: Predictor, eta: Predictor) -> tuple[Predictor, Predictor]:
        slope = (eta > y) - self.by_target(eta)
        return slope * (eta - y), slope

    def rounded(self, y: Predictor, eta: Predictor) -> Datafit:
        """Round the kink so finely that it holds only the rows which `eta` passes through."""
        spread = jax.lax.stop_gradient(abs(eta - y).mean(axis=-1, keepdims=True))
        return _Rounded(self.by_target(eta), 8 * np.finfo(eta.dtype).eps ** 0.5 * spread)


class _Rounded(Datafit):
    quantile: Array
    width: Array

    def loss_and_slope(self, y: Predictor, eta: Predictor) -> tuple[Predictor, Predictor]:
        slope = divide(eta - y, self.width).clip(-self.quantile, 1 - self.quantile)
        return slope * (eta - y - self.width * slope / 2), slope
