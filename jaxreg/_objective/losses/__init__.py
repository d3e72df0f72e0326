"""Smooth losses of a linear predictor. Each is a tuple without fields, and so a static pytree.

Predictors and targets are (..., outputs, rows). A loss with several outputs, such as the
multinomial, must not change when one number is added to all of them.
"""

from typing import Protocol

from jaxreg._runtime.arrays import Array


class Loss(Protocol):
    def evaluate(self, linear: Array, y: Array) -> tuple[Array, Array]:
        """Return each row's loss, (..., rows), and its derivative. `linear` may be overwritten.

        Both keep their digits on a row that is fitted almost exactly, as separable rows are.
        """

    def least(self, y: Array) -> Array:
        """Return the loss of a perfect fit, (..., rows). Twice the excess is the deviance."""

    def curvature(self, linear: Array) -> tuple[Array, Array | None]:
        """Return each row's Hessian: its diagonal, and v if the rest is that of `-outer(v, v)`."""

    def derivatives(self, linear: Array, y: Array) -> tuple[Array, Array, Array | None]:
        """Return the slope and the curvature, without the logarithms that the loss takes."""

    def constant(self, y_mean: Array, offset: Array, share: Array) -> Array:
        """Return the best intercepts, or nearly, (..., outputs), for rows weighted by `share`."""


def times_curvature(curvature: tuple[Array, Array | None], change: Array) -> Array:
    """Multiply a change of the predictor by each row's Hessian."""
    diagonal, v = curvature
    if v is None:
        return diagonal * change
    # Only differences between classes count. From the likeliest one, they do not cancel below.
    change = (v <= 0.5) * (change - ((v > 0.5) * change).sum(axis=-2, keepdims=True))
    return diagonal * change - v * ((v * change).sum(axis=-2, keepdims=True) - v * change)
