"""Check the numbers that come with each row: targets, weights and offsets."""

from typing import Any

import jax
import numpy as np

from jaxreg._inputs.convert import as_float
from jaxreg._inputs.finite import check_finite
from jaxreg._inputs.frames import read_table
from jaxreg._runtime.arrays import Array
from jaxreg.exceptions import DataConversionWarning, warn


def check_targets(y: Any, n_rows: int, *, multi_output: bool) -> Array:
    """Return y as finite floats of shape (rows,), or (rows, targets) if it came so and may."""
    values, columns = read_table(require_y(y), "y")
    values = as_float(shape_y(values, n_rows, multi_output=multi_output), "y")
    check_finite(values, "y", columns)
    return values


def check_weights(sample_weight: Any, n_rows: int, *, may_be_zero: bool = False) -> Array | None:
    """Return one float64 weight per row. None is negative, and all are zero only if they may be."""
    if sample_weight is None:
        return None
    weight = _per_row(sample_weight, "sample_weight", n_rows)
    if isinstance(weight, jax.core.Tracer):
        return weight
    if weight.min() < 0:
        raise ValueError(
            f"Negative values in sample_weight: row {weight.argmin()} has {weight.min():g}. "
            "Use a weight of zero to leave a row out."
        )
    if not (may_be_zero or weight.any()):
        raise ValueError("sample_weight is zero everywhere. Give some row a positive weight.")
    return weight


def check_offset(offset: Any, n_rows: int, outputs: tuple[int, ...] = ()) -> np.ndarray | None:
    """Return float64 offsets, (rows,) or (rows, *outputs). A tracer stays a tracer."""
    return None if offset is None else _per_row(offset, "offset", n_rows, outputs)


def require_y(y: Any) -> Any:
    if y is None:
        raise ValueError("This model requires y to be passed, but the target y is None.")
    return y


def shape_y(y: Array, n_rows: int, *, multi_output: bool) -> Array:
    """Check the shape of targets or labels, flattening a lone column where one is expected."""
    if not multi_output and y.shape[1:] == (1,):
        warn(
            "A column-vector y was passed when a 1d array was expected. Pass `y.ravel()`.",
            DataConversionWarning,
        )
        y = y[:, 0]
    if y.ndim != 1 and not (multi_output and y.ndim == 2 and y.shape[1]):
        allowed = "or a 2d array with a column per target" if multi_output else "(one target)"
        raise ValueError(f"y should be a 1d array {allowed}, but has shape {y.shape}.")
    _check_length(y, "y", n_rows)
    return y


def _per_row(data: Any, name: str, n_rows: int, outputs: tuple[int, ...] = ()) -> Array:
    values, _ = read_table(data, name)
    if not isinstance(values, jax.core.Tracer):
        values = as_float(np.asarray(values), name).astype(np.float64, copy=False)
    if values.ndim > 1 and values.shape[1:] != outputs:
        each = f" or have {outputs[0]} columns," if outputs else ""
        raise ValueError(f"{name} must be a scalar or 1-D,{each} but has shape {values.shape}.")
    if values.ndim == 0:
        values = values.repeat(n_rows)
    _check_length(values, name, n_rows)
    check_finite(values, name)
    return values


def _check_length(values: Array, name: str, n_rows: int) -> None:
    if len(values) != n_rows:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {n_rows} and {len(values)}. "
            f"Pass one entry of {name} for each row of X."
        )
