"""Check X."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from jaxreg._inputs.convert import are_integers_for_float32, as_float, is_sparse
from jaxreg._inputs.encoding import Encoding
from jaxreg._inputs.factors import Factor, factor_columns, read_factor
from jaxreg._inputs.finite import check_finite
from jaxreg._inputs.frames import as_frame, read_table
from jaxreg._inputs.jax_sparse import back_on_accelerator, is_jax_sparse, read_jax_sparse
from jaxreg._inputs.misreads import about_gaps, check_first_column
from jaxreg._inputs.streaming import as_streamed
from jaxreg._runtime.arrays import Array
from jaxreg.exceptions import warn


class Features(NamedTuple):
    values: Array  # (rows, features) of floats: NumPy, JAX, `Streamed`, `Triplets` or canonical CSR
    names: np.ndarray | None  # (features,) objects, if any column is named by a string


class Encoded(NamedTuple):
    """A checked X, which `fit` takes as it is."""

    values: Array
    names: np.ndarray | None  # one for each coefficient
    encoding: Encoding | None  # if the table has factors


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
    names = _names(columns or ())
    if check_names is not None:
        check_names(names)
    _check_shape(values.shape)
    if is_sparse(values):
        values = _canonical(values)
    else:
        single = are_integers_for_float32(values)
        streamed = as_streamed(values, single)
        values = as_float(values, "X", single) if streamed is None else streamed
    try:
        check_finite(values, "X", columns)
    except ValueError as error:
        raise ValueError(f"{error}{about_gaps(values, columns)}") from None
    return Features(values, names)


def features_to_fit(X: Any) -> Encoded:
    """Return X with its factors as indicators, a name for each column, and any encoding."""
    if isinstance(X, Encoded):
        return X
    if (frame := as_frame(X, "X")) is None:
        return Encoded(*check_features(X), None)
    check_first_column(frame)
    if not (positions := factor_columns(frame)):
        return Encoded(*check_features(X), None)
    _check_shape(frame.shape)
    columns = list(map(str, frame.columns))
    factors = {columns[at]: read_factor(frame, at) for at in positions}
    levels = {column: factor.learnt(column) for column, factor in factors.items()}
    encoding = Encoding(columns, _names(frame.columns) is not None, levels)
    return Encoded(_indicators(frame, encoding, factors), encoding.names, encoding)


def features_to_extend(X: Any, model: str, earlier: Encoded) -> Encoded:
    """Check further rows of a table, and encode them by its earlier levels and any new ones."""
    if (encoding := earlier.encoding) is None:
        check_names = partial(check_same_names, model, earlier.names)
        return Encoded(check_features(X, check_names=check_names).values, earlier.names, None)
    frame, factors = _same_factors(X, model, encoding.attributes)
    levels = {one: factor.added_to(one, encoding.levels[one]) for one, factor in factors.items()}
    encoding = Encoding(encoding.columns, encoding.named, levels)
    return Encoded(_indicators(frame, encoding, factors), encoding.names, encoding)


def features_to_predict(X: Any, model: str, expected: int, fitted: Mapping[str, Any]) -> Array:
    """Check X against the `fitted` attributes of a model of `expected` coefficients."""
    if "levels_" in fitted:
        frame, factors = _same_factors(X, model, fitted)
        encoding = Encoding(list(map(str, frame.columns)), True, fitted["levels_"])
        return _indicators(frame, encoding, factors, fitted.get("reference_levels_"))
    check_names = partial(check_same_names, model, fitted.get("feature_names_in_"))
    values, _ = check_features(X, check_names=check_names)
    _check_width(model, values.shape[1], expected)
    return values


def refuse_factors(X: Any) -> None:
    """Refuse categories for a result that is only arrays, and so cannot hold their levels."""
    if (frame := as_frame(X, "X")) is not None and (positions := factor_columns(frame)):
        raise ValueError(
            f"X, column {frame.columns[positions[0]]!r}, holds text or categories, which "
            "`jaxreg.functional` does not encode. Use an estimator, or pass indicator columns."
        )


def _same_factors(X: Any, model: str, fitted: Mapping[str, Any]) -> tuple[Any, dict[str, Factor]]:
    """Return X as a frame, and the columns that were factors in a fit, whatever they are now."""
    levels, frame = fitted["levels_"], as_frame(X, "X")
    if frame is not None:
        check_same_names(model, fitted.get("feature_names_in_"), _names(frame.columns))
        _check_shape(frame.shape)
        _check_width(model, frame.shape[1], fitted["n_features_in_"])
    columns = [] if frame is None else list(map(str, frame.columns))
    if absent := [column for column in levels if column not in columns]:
        raise ValueError(
            f"{model} was fitted on a data frame whose column {absent[0]!r} holds categories, but "
            "X has no such column. Pass a data frame with the same columns."
        )
    return frame, {one: read_factor(frame, at) for at, one in enumerate(columns) if one in levels}


def _indicators(
    frame: Any,
    encoding: Encoding,
    factors: Mapping[str, Factor],
    references: Mapping[str, str] | None = None,
) -> Array:
    codes = [
        factor.among(column, encoding.levels[column], (references or {}).get(column))
        for column, factor in factors.items()
    ]
    numbers: Array = np.zeros((len(frame), 0))
    if others := np.flatnonzero(~encoding.is_factor).tolist():
        numbers = check_features(frame[:, others].to_native()).values
    return encoding.matrix(numbers if is_sparse(numbers) else np.asarray(numbers), np.c_[*codes])


def _names(columns: Sequence[Any]) -> np.ndarray | None:
    # One label that is not a string, as `concat` leaves, must not switch off the check of names.
    named = any(isinstance(column, str) for column in columns)
    return np.array(list(map(str, columns)), dtype=object) if named else None


def _check_width(model: str, width: int, expected: int) -> None:
    if width != expected:
        raise ValueError(
            f"X has {width} features, but {model} is expecting "
            f"{expected} features as input. Pass the columns that it was fitted on."
        )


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
