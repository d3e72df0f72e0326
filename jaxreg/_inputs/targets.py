"""What y may be for each datafit."""

import jax
import numpy as np

from jaxreg._runtime.arrays import Array, is_traced, namespace
from jaxreg._runtime.sharding import to_host
from jaxreg.datafits import Datafit

# How far from 1 a row of probabilities may sum: what rounding to float32 can do.
_SUM_SLACK = 1e-5
# Smaller rates come near the floors that keep a fold of zeros finite.
_LEAST_RATE = 1e-23


def check_domain(y: Array, datafit: Datafit) -> Array:
    """Refuse values that the loss lacks. Traced ones become NaN, so that no fit converges."""
    if datafit.is_quadratic:
        return y
    if is_traced(y, datafit):
        return namespace(valid := datafit.admits(y)).where(valid, y, np.nan)
    values = to_host(y)
    if not (valid := np.asarray(datafit.admits(values))).all():
        first = np.unravel_index(valid.argmin(), valid.shape)
        raise ValueError(
            f"y has {datafit.outside_domain} such as {values[first]:g} in row {first[0]}, which "
            f"the {type(datafit).__name__} loss cannot fit. Drop those rows, or use another loss."
        )
    return y


def _check_loss(datafit: Datafit) -> None:
    """Try a loss that JAX is to differentiate, so that a mistake in it is named at once."""
    if type(datafit).loss_and_slope is not Datafit.loss_and_slope:
        return
    rows = jax.ShapeDtypeStruct((1, 1), np.float32)
    message = (
        f"{type(datafit).__name__}.loss must return one loss for each entry of y and eta, and be "
        "written in jax.numpy. Its fields must be scalars, or be named in `static_fields`."
    )
    try:
        loss = jax.eval_shape(type(datafit).loss, datafit, rows, rows)
    except TypeError as error:
        raise ValueError(message) from error
    if loss.shape != rows.shape:
        raise ValueError(message)


def check_trainable(y: Array, datafit: Datafit) -> Array:
    """Do as `check_domain`, and also refuse a y from which nothing could be learnt."""
    _check_loss(datafit)
    y = check_domain(y, datafit)
    if is_traced(y) or not datafit.saturates:
        return y
    values = to_host(y)
    if datafit.couples_outputs and np.count_nonzero(values.any(axis=0)) < 2:
        only = values[0].argmax()
        raise ValueError(f"y has only one class, {only}. Pass rows of at least 2 classes.")
    if datafit.classifies and (not values.any() or (values == 1).all()):
        raise ValueError(f"y has only one class, {values.flat[0]:g}. Pass rows of both classes.")
    if (
        not datafit.classifies
        and (((mean := values.mean(axis=0)) > 0) & (mean < _LEAST_RATE)).any()
    ):
        raise ValueError(
            f"y is below {_LEAST_RATE:g} on average, too small to tell from zero. "
            "Rescale it, and alpha with it, to units nearer to 1."
        )
    return y


def one_hot(y: Array, n_classes: int | None) -> Array:
    """Return class numbers, or rows of probabilities, as (rows, classes)."""
    # A constant that a traced function closes over must not be traced with it.
    y = y if is_traced(y) else np.asarray(y)
    message = "Each row of a 2-D y must hold probabilities that sum to 1."
    if y.ndim == 1:
        if n_classes is None and is_traced(y):
            raise ValueError("Under a trace, pass a static n_classes, or y as one-hot rows.")
        n_classes = n_classes or int(y.max()) + 1
        y = (y[:, None] == np.arange(n_classes)[None]).astype(y.dtype)
        message = f"y must hold class numbers from 0 to {n_classes - 1}."
    elif n_classes not in (None, y.shape[1]):
        raise ValueError(f"n_classes is {n_classes}, but y has {y.shape[1]} columns.")
    total = y.sum(axis=1, keepdims=True, dtype=y.dtype if is_traced(y) else float)
    valid = (y >= 0) & (abs(total - 1) <= _SUM_SLACK)
    if not is_traced(y) and not valid.all():
        raise ValueError(message)
    return namespace(y).where(valid, y / total, np.nan)  # The gradient takes the sum to be 1.
