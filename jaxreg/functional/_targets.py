"""What y may be for each loss. Traced values cannot be checked."""

from typing import Any

import numpy as np

from jaxreg._arrays import Array, is_traced
from jaxreg._estimators.inputs import check_counts


def counts(y: Array, _: dict[str, Any]) -> Array:
    check_counts(y)
    return y


def probabilities(y: Array, _: dict[str, Any]) -> Array:
    if not is_traced(y):
        least, most = np.min(np.asarray(y)), np.max(np.asarray(y))
        if least < 0 or most > 1:
            raise ValueError(f"y must hold labels 0 and 1, but ranges from {least:g} to {most:g}.")
        if most == 0 or least == 1:
            raise ValueError(f"y has only one class, {most:g}. Pass rows of both classes.")
    return y


def one_hot(y: Array, arguments: dict[str, Any]) -> Array:
    n_classes = arguments["n_classes"]
    if y.ndim == 2:
        return probabilities(y, arguments)
    if not is_traced(y):
        y = np.asarray(y)
        n_classes = n_classes or int(y.max()) + 1
        if y.min() < 0 or y.max() >= n_classes or (y % 1).any():
            raise ValueError(f"y must hold class numbers from 0 to {n_classes - 1}.")
        if y.min() == y.max():
            raise ValueError(f"y has only one class, {y[0]:g}. Pass rows of at least 2 classes.")
    elif n_classes is None:
        raise ValueError("Under a trace, pass a static n_classes, or y as one-hot rows.")
    return (y[:, None] == np.arange(n_classes)).astype(y.dtype)
