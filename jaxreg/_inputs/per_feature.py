"""Read parameters that have one value for each column of X."""

import reprlib
from collections import Counter
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from jaxreg._runtime.arrays import Array, is_traced, namespace

_KEEP_NAMES = (
    "Or keep the names: pass a data frame, and in a pipeline call "
    '`set_output(transform="pandas")`, with `verbose_feature_names_out=False` on a '
    "ColumnTransformer."
)


def as_numbers(values: Any, name: str) -> np.ndarray:
    """Return a parameter as float64."""
    try:
        return np.asarray(values, np.float64)
    except TypeError, ValueError:
        raise ValueError(f"{name} must hold numbers; got {reprlib.repr(values)}.") from None


class Header(NamedTuple):
    """The columns of X, which a parameter is matched to."""

    n_features: int
    names: np.ndarray | None
    offset: int | None = None  # the position of the offset's column, for which no label is needed

    def with_offset(self, column: Any) -> Header:
        """Mark the column that `offset_column` names or counts to, if there is one."""
        if column is None:
            return self
        if isinstance(column, Integral):
            if not -self.n_features <= int(column) < self.n_features:
                raise ValueError(
                    f"offset_column={column} is out of range: X has {self.n_features} columns."
                )
            return self._replace(offset=int(column) % self.n_features)
        if self.names is None:
            raise ValueError(
                f"offset_column is {column!r}, but X has no columns named by strings. Pass the "
                f"column's position. {_KEEP_NAMES}"
            )
        if len(matches := np.flatnonzero(self.names == column)) != 1:
            raise ValueError(
                f"offset_column must name one column, but X has {len(matches) or 'no'} columns "
                f"named {column!r}. Its names are {reprlib.repr(self.names.tolist())}."
            )
        return self._replace(offset=int(matches[0]))

    def in_order(self, values: Any, name: str) -> Any:
        """Match a series or a dict to the columns by name. Anything else is taken by position."""
        if not hasattr(values, "keys"):
            return values
        labels, entries = [label for label, _ in values.items()], [v for _, v in values.items()]
        if labels == list(range(len(labels))):
            return entries
        if self.names is None:
            # Whatever dropped the names may also have reordered the columns.
            raise ValueError(
                f"{name} has labels such as {labels[0]!r}, but X has no columns named by strings "
                f"to match them to. Pass a plain array, in the order of X's columns. {_KEEP_NAMES}"
            )
        if self.offset is not None and self.names[self.offset] not in labels:
            labels, entries = [*labels, self.names[self.offset]], [*entries, 0]
        times = Counter(map(str, labels))
        if unmatched := [column for column in self.names if times[column] != 1]:
            raise ValueError(
                f"{name} is labelled, but has {times[unmatched[0]] or 'no'} values for column "
                f"{unmatched[0]!r}. Give each column one, or pass a plain array in their order."
            )
        by_name = dict(zip(map(str, labels), entries, strict=True))
        return [by_name[column] for column in self.names]

    def numbers(self, values: Any, name: str, *, allow_scalar: bool = False) -> Array:
        """Return one float for each column. They may be traced."""
        if not is_traced(values):
            values = as_numbers(self.in_order(values, name), name)
        if values.shape != (self.n_features,) and not (allow_scalar and values.ndim == 0):
            raise ValueError(
                f"{name} has shape {values.shape}, but X has {self.n_features} features. "
                f"Pass one value for each{', or a single number' * allow_scalar}."
            )
        return namespace(values).broadcast_to(values, (self.n_features,))

    def refuse(self, faulty: Array, message: str) -> None:
        """Name the first faulty column in a ValueError, if there is one."""
        if not is_traced(faulty) and faulty.any():
            column = int(faulty.argmax())
            label = column if self.names is None else repr(self.names[column])
            raise ValueError(f"{message}: see column {label}.")
