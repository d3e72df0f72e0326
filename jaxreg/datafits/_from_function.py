"""A loss that is given as a function."""

from collections.abc import Callable
from typing import Any, final

import jax.numpy as jnp

from jaxreg._runtime.shapes import Predictor
from jaxreg.datafits._datafit import Datafit


@final
class FromFunction(Datafit):
    """What `from_function` returns."""

    static_fields = ("function", "inverse_link")

    function: Any
    inverse_link: Any = None

    def loss(self, y: Predictor, eta: Predictor) -> Predictor:
        return jnp.vectorize(self.function)(y, eta)

    def mean(self, eta: Predictor) -> Predictor:
        return eta if self.inverse_link is None else self.inverse_link(eta)


def from_function(f: Callable[..., Any], mean: Callable[..., Any] | None = None) -> Datafit:
    """Make a datafit of ``f(y, eta)``, one row's loss, written in `jax.numpy`.

    Parameters
    ----------
    f : callable
        It must be convex in eta and bounded below, and have a continuous slope.
    mean : callable, optional
        Turns an array of eta into predictions. By default eta is the prediction.

    Returns
    -------
    Datafit

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from jaxreg import datafits, functional as F
    >>> counts = datafits.from_function(lambda y, eta: jnp.exp(eta) - y * eta, mean=jnp.exp)
    >>> round(float(F.solve([[0], [1], [2]], [1, 2, 4], 0.0, datafit=counts).predict([[3]])[0]), 3)
    8.0
    """
    if not callable(f):
        raise ValueError(f"from_function needs a function `f(y, eta)`; got {f!r}.")
    return FromFunction(f, mean)
