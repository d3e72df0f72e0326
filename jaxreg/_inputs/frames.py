"""Read data frames."""

from typing import Any

import numpy as np
lazy import narwhals as nw
lazy from scipy.sparse import csc_array

from jaxreg._inputs.convert import as_array, as_float
from jaxreg._inputs.faults import Columns, is_missing, refuse_type
from jaxreg._inputs.text import refuse_text


def as_frame(data: Any, name: str) -> Any:
    """Return a data frame of any library as narwhals', and None for anything else."""
    # Asking the type keeps a lazy frame from running its query.
    if not hasattr(type(data), "columns"):
        return None
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError(f"{name} is a lazy frame. Collect it first.")
    return frame if isinstance(frame, nw.DataFrame) else None


def read_table(data: Any, name: str) -> tuple[Any, Columns]:
    """Return a data frame or any dense input as an array, with its column labels if it has any.

    An X of which at least half the columns are pandas' sparse ones comes as a sparse array.
    """
    if (frame := as_frame(data, name)) is None:
        return as_array(data, name), None
    pandas = frame.implementation.is_pandas_like()
    if pandas and name == "X" and 0 < data.shape[1] <= 2 * sum(map(_omits_zeros, data.dtypes)):
        return _sparse_values(data), frame.columns
    values = _pandas_values(data, name) if pandas else _narwhals_values(frame, name)
    return as_array(values, name), frame.columns


def _omits_zeros(dtype: Any) -> bool:
    """Tell whether a pandas column is sparse, and stands for 0 where it stores nothing."""
    fill = getattr(dtype, "fill_value", None)
    return dtype.kind in "biuf" and not is_missing(fill) and fill == 0


def _sparse_values(frame: Any) -> Any:
    dtypes = frame.dtypes.tolist()
    others = [position for position, dtype in enumerate(dtypes) if not _omits_zeros(dtype)]
    dense = iter(_pandas_values(frame.iloc[:, others], "X").T)
    rows, entries = [], []
    for _, column in frame.items():
        if _omits_zeros(column.dtype):
            rows.append(column.array.sp_index.to_int_index().indices)
            entries.append(column.array.sp_values)
        else:
            values = next(dense)
            rows.append(np.flatnonzero(values))
            entries.append(values[rows[-1]])
    dtype = np.float32 if _is_single(set(dtypes)) else np.float64
    layout = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    return csc_array((np.concatenate(entries, dtype=dtype), *layout), shape=frame.shape)


def _pandas_values(frame: Any, name: str) -> Any:
    # narwhals would visit each column, which on a wide frame takes as long as a fit.
    dtypes = frame.dtypes.tolist()
    distinct = set(dtypes)
    if len(distinct) == 1 and isinstance(dtypes[0], np.dtype) and dtypes[0].kind in "biuf":
        return frame.to_numpy()  # in its own dtype, which may be streamed
    if any(dtype.kind not in "biuf" for dtype in distinct):
        for column, dtype in zip(frame.columns, dtypes, strict=True):
            where = f"{name}, column {column!r}"
            if dtype.name in ("str", "string") and frame[column].notna().any():
                refuse_text(f"{where},", frame[column].tolist())
            if dtype.kind == "M":
                refuse_type(f"{where},", "dates")
            if dtype.kind not in "biuf":  # object and categorical columns may hold numbers
                as_float(np.asarray(frame[column]), where)
    return frame.to_numpy(np.float32 if _is_single(distinct) else np.float64, na_value=np.nan)


def _narwhals_values(frame: Any, name: str) -> Any:
    schema = frame.schema
    # A column without a value has no type either, and is refused later as missing.
    untyped = [one for one, dtype in schema.items() if type(dtype) in (nw.String, nw.Unknown)]
    if empty := [one for one in untyped if frame[one].is_null().all()]:
        frame = frame.with_columns(nw.col(empty).cast(nw.Float64))
        schema = frame.schema
    distinct = set(schema.values())
    if others := {dtype for dtype in distinct if not (dtype.is_numeric() or dtype == nw.Boolean)}:
        column, dtype = next(item for item in schema.items() if item[1] in others)
        if dtype == nw.String:
            refuse_text(f"{name}, column {column!r},", frame[column].to_list())
        refuse_type(f"{name}, column {column!r},", dtype)
    if distinct not in ({nw.Float32()}, {nw.Float64()}):
        frame = frame.select(nw.all().cast(nw.Float32 if _is_single(distinct) else nw.Float64))
    return frame.to_numpy()


def _is_single(dtypes: set[Any]) -> bool:
    """Tell whether the columns, booleans aside, are all floats of at most 32 bits."""
    names = {str(getattr(dtype, "subtype", dtype)).lower() for dtype in dtypes} - {
        "bool",
        "boolean",
    }
    return bool(names) and names <= {"float16", "float32"}
