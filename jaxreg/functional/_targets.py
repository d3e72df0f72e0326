"""What y may be for each loss."""

from typing import Any

import numpy as np

from jaxreg._inputs import check_counts
from jaxreg._runtime.arrays import Array, is_traced, namespace

# How far from 1 a row of probabilities may sum: what rounding to float32 can do.
_SUM_SLACK = 1e-5


def _require(y: Array, valid: Array, message: str) -> Array:
    """Refuse invalid values. Traced ones become NaN instead, so that no fit of them converges."""
    if is_traced(y):
        return namespace(y).where(valid, y, np.nan)
    if not valid.all():
        raise ValueError(message)
    return y


def _known(y: Array) -> Array:
    """Keep a constant that a traced function closes over from being traced with it."""
    return y if is_traced(y) else np.asarray(y)


def counts(y: Array, _: dict[str, Any]) -> Array:
    """Check the y of `poisson`."""
    check_counts(y)
    return namespace(y).where(y >= 0, y, np.nan) if is_traced(y) else y


def probabilities(y: Array, _: dict[str, Any]) -> Array:
    """Check the y of `logistic`."""
    y = _known(y)
    if not is_traced(y) and (not y.any() or (y == 1).all()):
        raise ValueError(f"y has only one class, {y.flat[0]:g}. Pass rows of both classes.")
    return _require(y, (y >= 0) & (y <= 1), "y must hold labels 0 and 1, or probabilities.")


def one_hot(y: Array, arguments: dict[str, Any]) -> Array:
    """Check the y of `multinomial`, and return it as (rows, classes)."""
    y, n_classes = _known(y), arguments["n_classes"]
    message = "Each row of a 2-D y must hold probabilities that sum to 1."
    if y.ndim == 1:
        if n_classes is None and is_traced(y):
            raise ValueError("Under a trace, pass a static n_classes, or y as one-hot rows.")
        n_classes = n_classes or int(y.max()) + 1
        y = (y[:, None] == np.arange(n_classes)[None]).astype(y.dtype)
        message = f"y must hold class numbers from 0 to {n_classes - 1}."
    elif n_classes not in (None, y.shape[1]):
        raise ValueError(f"n_classes is {n_classes}, but y has {y.shape[1]} columns.")
    y = _require(y, (y >= 0) & (abs(y.sum(axis=1, keepdims=True) - 1) <= _SUM_SLACK), message)
    # The gradient takes the sum to be exactly 1.
    y = y / y.sum(axis=1, keepdims=True, dtype=y.dtype if is_traced(y) else float)
    if not is_traced(y) and np.count_nonzero(y.any(axis=0)) < 2:
        raise ValueError(f"y has only one class, {y[0].argmax()}. Pass rows of at least 2 classes.")
    return y
