"""What the engine asks of a loss, and what it can work out from the loss alone."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._runtime.arrays import Array, namespace, safe_log
from jaxreg._runtime.bisection import exact_length
from jaxreg._runtime.elementwise import elementwise
from jaxreg._runtime.record import Record
from jaxreg._runtime.shapes import Predictor, Shares


class Derivatives(NamedTuple):
    """Each row's slope, and its Hessian over the outputs."""

    slope: Predictor
    curvature: Predictor  # the diagonal
    coupling: Predictor | None = None  # v, if the rest is that of `-outer(v, v)`

    def times(self, change: Predictor) -> Predictor:
        """Multiply a change of the predictor by each row's Hessian."""
        if (v := self.coupling) is None:
            return self.curvature * change
        # Only differences between classes count. From the likeliest one, they do not cancel below.
        change = (v <= 0.5) * (change - ((v > 0.5) * change).sum(axis=-2, keepdims=True))
        others = (v * change).sum(axis=-2, keepdims=True) - v * change
        return self.curvature * change - v * others


class Datafit(Record):
    """A convex loss with a continuous slope. A subclass needs only `loss`.

    Its annotated attributes become the fields of an immutable pytree. The other methods have
    defaults. An override must accept both NumPy and JAX arrays, and leave them unchanged.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from jaxreg import datafits, functional as F
    >>> class PseudoHuber(datafits.Datafit):
    ...     delta: float = 1.0
    ...     def loss(self, y, eta):
    ...         return self.delta * (jnp.hypot(self.delta, y - eta) - self.delta)
    >>> fit = F.solve([[0], [1], [2], [3], [4]], [0, 1, 90, 3, 4], 0.01, datafit=PseudoHuber())
    >>> round(float(fit.coef[0]), 1)
    1.0
    """

    # Whether it is half the squared residual, whose Gram matrices then stand in for the rows.
    is_quadratic: ClassVar[bool] = False
    # Whether y holds the probabilities of classes.
    classifies: ClassVar[bool] = False
    # Whether the outputs are one model's, whose loss stays the same if all are shifted alike.
    couples_outputs: ClassVar[bool] = False
    # Whether a row's loss depends on other rows, and stays the same if all are shifted alike.
    couples_rows: ClassVar[bool] = False
    # Whether the slope is continuous, as Newton steps need it to be.
    smooth: ClassVar[bool] = True
    # Whether the curvature changes at most e-fold as `eta` moves by one, which tightens the gap.
    self_concordant: ClassVar[bool] = False
    # Whether it can approach its least value without attaining it, as on separable classes.
    saturates: ClassVar[bool] = False
    # Whether the noise has a scale that the loss leaves open, which information criteria estimate.
    has_dispersion: ClassVar[bool] = True
    # Completes "y has ...", for a y that `admits` refuses.
    outside_domain: ClassVar[str] = "values outside the datafit's domain"
    # The name of the score that tunes it, if not its own deviance.
    default_scoring: ClassVar[str] = "neg_mean_deviance"

    def loss(self, y: Predictor, eta: Predictor) -> Predictor:
        """Return each row's loss, entry by entry, in `jax.numpy`."""
        raise NotImplementedError(f"{type(self).__name__} must define `loss(self, y, eta)`.")

    def mean(self, eta: Predictor) -> Predictor:
        """Return the prediction: the inverse of the link. It may not use the fields."""
        return (1 + namespace(eta).tanh(eta / 2)) / 2 if self.classifies else eta

    def log_odds(self, eta: Predictor) -> Predictor:
        """Return a classifier's logits, from which its probabilities and scores are taken."""
        if type(self).mean is Datafit.mean:
            return eta
        probability = namespace(eta).asarray(self.mean(eta))
        return safe_log(probability) - safe_log(1 - probability)

    def admits(self, y: Array) -> Array:
        """Mark the targets that lie in the loss's domain."""
        return y == y

    def least(self, y: Predictor) -> Predictor:
        """Return the loss of a perfect fit. Twice the excess over it is the deviance."""
        best = _minimiser(lambda eta: self.loss_and_slope(y, eta)[1], 0 * y)
        return self.loss_and_slope(y, best)[0]

    def given(self, shares: Shares, fold: Array) -> Any:
        """Return the loss of problems whose rows have the weights `shares[fold]`."""
        return self

    def loss_and_slope(self, y: Predictor, eta: Predictor) -> tuple[Predictor, Predictor]:
        """Return the loss and its derivative in `eta`."""
        return elementwise(_loss_and_slope, self, y, eta)

    def derivatives(self, y: Predictor, eta: Predictor) -> Derivatives:
        """Return the slope, and the curvature that steers the solver."""
        return Derivatives(*elementwise(_slope_and_curvature, self, y, eta))

    def null_intercept(self, y: Predictor, offset: Predictor, share: Predictor) -> Array:
        """Return the best intercepts, or nearly, (..., outputs), for rows weighted by `share`."""
        xp = namespace(y, offset, share)

        def slope(intercept: Array) -> Array:
            slopes = self.loss_and_slope(y, intercept[..., None] + offset)[1]
            return xp.vecdot(xp.where(share > 0, slopes, 0), share)

        return _minimiser(slope, 0 * xp.vecdot(y, share))


def _minimiser(slope: Callable[[Array], Array], zeros: Array) -> Array:
    """Minimise convex functions of one number each."""
    xp = namespace(zeros)
    downhill = -xp.sign(slope(zeros))
    furthest = xp.full_like(downhill, np.finfo(downhill.dtype).max ** 0.3)
    return downhill * exact_length(lambda length: downhill * slope(length * downhill), furthest)


@jax.jit
def _loss_and_slope(datafit: Datafit, y: Array, eta: Array) -> tuple[Array, ...]:
    def loss(eta: Array) -> Array:
        return datafit.loss(y, eta).astype(eta.dtype)

    # A trial step or a held-out row may overflow, and must still sum to a finite number.
    huge = float(np.finfo(eta.dtype).max) ** 0.7
    found = jax.jvp(loss, (eta,), (jnp.ones_like(eta),))
    return tuple(jnp.where(abs(one) > huge, jnp.sign(one) * huge, one) for one in found)


@jax.jit
def _slope_and_curvature(datafit: Datafit, y: Array, eta: Array) -> tuple[Array, Array]:
    ones = jnp.ones_like(eta)
    slope, curvature = jax.jvp(lambda eta: datafit.loss_and_slope(y, eta)[1], (eta,), (ones,))
    return slope, jnp.maximum(curvature, 0)


def over_outputs(values: Predictor) -> Array:
    """Sum each row's values over its outputs."""
    return values[..., 0, :] if values.shape[-2] == 1 else values.sum(axis=-2)
