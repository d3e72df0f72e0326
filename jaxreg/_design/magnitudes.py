"""Refusing values whose squares leave the range of floats, before they pass for constants."""

from collections.abc import Callable

import numpy as np

from jaxreg._runtime.arrays import Array, is_traced, namespace

# Decorates what computes squares: `check_squares` says more of an overflow than NumPy's warning.
quietly = np.errstate(over="ignore", invalid="ignore")


def check_squares(
    name: str, squares: Array, largest: Callable[[Array], Array], each: bool = False
) -> None:
    """Judge mean squares, ([folds], columns). `largest` gives the size of suspect columns.

    Unless `each` matters, a column whose squares vanish counts as constant beside the others.
    """
    if is_traced(squares):
        return
    squares = np.atleast_2d(np.asarray(squares)).max(axis=0)
    limits = np.finfo(squares.dtype)
    fault, columns = "large", np.flatnonzero(~np.isfinite(squares))
    negligible = not each and (squares >= limits.tiny).any()
    if not (len(columns) or negligible) and len(suspects := np.flatnonzero(squares < limits.tiny)):
        size = np.asarray(largest(suspects))
        fault, columns = "small", suspects[(size > 0) & (size < (limits.tiny / limits.eps) ** 0.5)]
    if len(columns):
        where = f"{name}, column {columns[0]}," if len(squares) > 1 else name
        raise ValueError(
            f"{where} has values too {fault} to be squared in {squares.dtype}. "
            "Rescale it to units nearer to 1."
        )


@quietly
def check_columns(name: str, values: Array, dtype: np.dtype) -> None:
    """Judge a matrix, (rows, columns), that will be squared in `dtype`."""
    if values.dtype == dtype and not is_traced(values):  # Narrower floats have room for squares.
        squares = namespace(values).einsum("nt,nt->t", values, values) / len(values)
        check_squares(name, squares, lambda columns: abs(values[:, columns]).max(axis=0), each=True)
