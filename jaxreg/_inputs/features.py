"""Check X."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from jaxreg._inputs.convert import are_integers_for_float32, as_float, is_sparse
from jaxreg._inputs.finite import check_finite
from jaxreg._inputs.frames import read_table
from jaxreg._inputs.jax_sparse import back_on_accelerator, is_jax_sparse, read_jax_sparse
from jaxreg._inputs.streaming import as_streamed
from jaxreg._runtime.arrays import Array
from jaxreg.exceptions import warn


class Features(NamedTuple):
    values: Array  # (rows, features) of floats: NumPy, JAX, `Streamed`, `Triplets` or canonical CSR
    names: np.ndarray | None  # (features,) objects, if any column is named by a string


def check_features(
    X: Any, *, check_names: Callable[[np.ndarray | None], None] | None = None
) -> Features:
    """Return X as a finite float matrix, which may share its memory and must not be written to.

    `check_names` sees the names before the values are judged, since selecting the wrong columns
    of a frame is a common source of NaN.
    """
    if is_jax_sparse(X):
        return _check_jax_sparse(X, check_names)
    values, columns = (X, None) if is_sparse(X) else read_table(X, "X")
    # One label that is not a string, as `concat` leaves, must not switch off the check of names.
    named = any(isinstance(column, str) for column in columns or ())
    names = np.array(list(map(str, columns or ())), dtype=object) if named else None
    if check_names is not None:
        check_names(names)
    _check_shape(values.shape)
    if is_sparse(values):
        values = _canonical(values)
    else:
        single = are_integers_for_float32(values)
        streamed = as_streamed(values, single)
        values = as_float(values, "X", single) if streamed is None else streamed
    check_finite(values, "X", columns)
    return Features(values, names)


def features_to_predict(X: Any, model: str, expected: int, fitted: Mapping[str, Any]) -> Array:
    """Check X against the `fitted` attributes of a model of `expected` features."""
    check_names = partial(check_same_names, model, fitted.get("feature_names_in_"))
    values, _ = check_features(X, check_names=check_names)
    if values.shape[1] != expected:
        raise ValueError(
            f"X has {values.shape[1]} features, but {model} is expecting "
            f"{expected} features as input. Pass the columns that it was fitted on."
        )
    return values


def _check_jax_sparse(X: Any, check_names: Callable[..., None] | None) -> Features:
    if is_sparse(values := read_jax_sparse(X)):
        checked, _ = check_features(values, check_names=check_names)
        return Features(back_on_accelerator(X, checked), None)
    _check_shape(values.shape)
    return Features(values, None)


def check_same_names(model: str, fitted: np.ndarray | None, names: np.ndarray | None) -> None:
    """Compare X's names with those that a model was fitted on, in scikit-learn's phrases."""
    if fitted is None:
        if names is not None:
            warn(f"X has feature names, but {model} was fitted without feature names.")
    elif names is None:
        warn(f"X does not have valid feature names, but {model} was fitted with feature names.")
    elif not np.array_equal(names, fitted):
        mismatch = _listing("unseen at fit time", set(names) - set(fitted))
        mismatch += _listing("seen at fit time, yet now missing", set(fitted) - set(names))
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            + (mismatch or "Feature names must be in the same order as they were in fit.\n")
            + "Select the columns listed in `feature_names_in_`."
        )


def _listing(title: str, names: set[str], limit: int = 5) -> str:
    lines = sorted(names)[:limit] + ["..."] * (len(names) > limit)
    return f"Feature names {title}:\n" + "".join(f"- {line}\n" for line in lines) if lines else ""


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be 2-D, (rows, features), but has shape {shape}. Reshape your data: "
            "`X.reshape(-1, 1)` makes one feature and `X.reshape(1, -1)` makes one row."
        )
    if 0 in shape:
        raise ValueError(
            f"X has 0 {'feature' if shape[0] else 'sample'}(s) (shape={shape}) while a minimum "
            "of 1 is required. Check the step that selected them."
        )


def _canonical(X: Any) -> Any:
    # Floats come first, or duplicate entries of a small integer type would overflow as they add.
    if X.format not in ("csr", "csc", "coo"):
        X = X.tocoo()
    if (data := as_float(X.data, "X", are_integers_for_float32(X.data))) is not X.data:
        layout = (X.coords,) if X.format == "coo" else (X.indices, X.indptr)
        X = type(X)((data, *layout), shape=X.shape)
    matrix = csr_array(X)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()  # it may share the caller's arrays
        matrix.sum_duplicates()
    return matrix
