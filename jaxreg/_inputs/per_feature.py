"""Read parameters that have one value for each column of X."""

import reprlib
from collections import Counter
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple
lazy from difflib import get_close_matches

import numpy as np

from jaxreg._inputs.encoding import Encoding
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
    """The columns of X and their coefficients, which a parameter is matched to."""

    n_features: int  # how many coefficients there are: a factor has one for each level
    names: np.ndarray | None  # one for each coefficient
    offset: int | None = None  # the position of the offset's coefficient, which needs no label
    encoding: Encoding | None = None

    @property
    def columns(self) -> np.ndarray:
        """(columns,) their names, or else their positions."""
        if self.encoding:
            return np.array(self.encoding.columns, object)
        return np.arange(self.n_features) if self.names is None else self.names

    @property
    def sources(self) -> np.ndarray:
        """(coefficients,) the position of each one's column."""
        return self.encoding.sources if self.encoding else np.arange(self.n_features)

    @property
    def width(self) -> str:
        if self.encoding:
            return f"{len(self.columns)} columns, which make {self.n_features} coefficients"
        return f"{self.n_features} features"

    def positions(self, name: str) -> np.ndarray:
        """Return the coefficients that the name of a column or of a level covers."""
        if self.names is None:
            return np.zeros(0, int)
        return np.flatnonzero((self.names == name) | (self.columns == name)[self.sources])

    def with_offset(self, column: Any) -> Header:
        """Mark the column that `offset_column` names or counts to, if there is one."""
        if column is None:
            return self
        columns = self.columns
        if isinstance(column, Integral):
            if not -len(columns) <= int(column) < len(columns):
                raise ValueError(
                    f"offset_column={column} is out of range: X has {len(columns)} columns."
                )
            position = int(column) % len(columns)
        elif self.names is None:
            raise ValueError(
                f"offset_column is {column!r}, but X has no columns named by strings. Pass the "
                f"column's position. {_KEEP_NAMES}"
            )
        elif len(matches := np.flatnonzero(columns == column)) != 1:
            raise ValueError(
                f"offset_column must name one column, but X has {len(matches) or 'no'} columns "
                f"named {column!r}. Its names are {reprlib.repr(columns.tolist())}."
            )
        else:
            position = int(matches[0])
        if self.encoding and self.encoding.is_factor[position]:
            raise ValueError(
                f"offset_column must hold numbers, but {columns[position]!r} holds categories."
            )
        return self._replace(offset=int(self.sources.searchsorted(position)))

    def spread(self, length: int) -> np.ndarray:
        """Return each coefficient's place in a sequence, which may have one entry for a factor.

        It may also have entries for reference levels, as a penalised model's `coef_` does.
        """
        if self.encoding and length != self.n_features:
            if length == len(self.columns):
                return self.sources
            if length == len(kept := self.encoding.has_coefficient):
                return np.flatnonzero(kept)
        return np.arange(length)

    def in_order(self, values: Any, name: str, defaults: Sequence[Any]) -> Any:
        """Match a series or a dict to the coefficients by name. Anything else is left as it is."""
        if not hasattr(values, "keys"):
            return values
        labels, entries = [label for label, _ in values.items()], [v for _, v in values.items()]
        if labels == list(range(len(labels))):
            return entries or defaults
        if self.names is None:
            # Whatever dropped the names may also have reordered the columns.
            raise ValueError(
                f"{name} has labels such as {labels[0]!r}, but X has no columns named by strings "
                f"to match them to. Pass a plain array, in the order of X's columns. {_KEEP_NAMES}"
            )
        times, columns = Counter(map(str, labels)), self.columns[self.sources]
        # A level's own name comes before its column's.
        keys = np.where([one in times for one in self.names], self.names, columns)
        if repeated := [key for key in keys if times[key] > 1]:
            raise ValueError(
                f"{name} has {times[repeated[0]]} values for column {repeated[0]!r}. Give it one."
            )
        if self.encoding and (shared := times.keys() & self.encoding.ambiguous_names):
            raise ValueError(
                f"{name} is labelled with {min(shared)!r}, which names a level of one column and "
                "also another column or its level. Rename that column."
            )
        # Spare labels are harmless if every column has its own. Otherwise they may be misspelt.
        known = {*self.names, *columns, *(self.encoding.reference_names if self.encoding else ())}
        unnamed = [key for at, key in enumerate(keys) if key not in times and at != self.offset]
        if unnamed and (spare := [label for label in times if label not in known]):
            close = get_close_matches(spare[0], known, n=1)
            raise ValueError(
                f"{name} is labelled with {spare[0]!r}, which is not in X, and has no values for "
                f"column {unnamed[0]!r}. "
                + (f"Did you mean {close[0]!r}?" if close else "Label it by the names in X.")
            )
        by_name = dict(zip(map(str, labels), entries, strict=True))
        return [by_name.get(key, default) for key, default in zip(keys, defaults, strict=True)]

    def numbers(
        self, values: Any, name: str, default: float, *, allow_scalar: bool = False
    ) -> Array:
        """Return one float for each coefficient, or `default` where it has no label.

        They may be traced.
        """
        values = self._as_vector(values, name, default)
        if self.encoding and values.ndim == 1:
            values = values[self.spread(len(values))]
        if values.shape != (self.n_features,) and not (allow_scalar and values.ndim == 0):
            raise ValueError(
                f"{name} has shape {values.shape}, but X has {self.width}. "
                f"Pass one value for each{', or a single number' * allow_scalar}."
            )
        return namespace(values).broadcast_to(values, (self.n_features,))

    def _as_vector(self, values: Any, name: str, default: float) -> Array:
        if not is_traced(values):
            values = as_numbers(self.in_order(values, name, [default] * self.n_features), name)
        # A classifier's `coef_` has an axis for its one output.
        return values[0] if values.ndim == 2 and len(values) == 1 else values

    def penalty_factor(self, given: Any) -> Array | None:
        """Return a factor for each coefficient, if any were given."""
        if given is None:
            return None
        factor = self._as_vector(given, "penalty_factor", 1.0)
        if self.encoding and factor.ndim == 1 and len(self.spread(len(factor))) != self.n_features:
            # An unpenalised model's `coef_` lacks the first levels, which it holds at zero.
            firsts = self.encoding.starts[self.encoding.sizes > 1]
            if len(factor) + len(firsts) == self.n_features:
                factor = np.insert(factor, firsts - np.arange(len(firsts)), np.inf)
        factor = self.numbers(factor, "penalty_factor", 1.0)
        self.refuse(~(factor >= 0), "penalty_factor must not be negative or NaN")
        return factor

    def refuse(self, faulty: Array, message: str) -> None:
        """Name the first faulty column in a ValueError, if there is one."""
        if not is_traced(faulty) and faulty.any():
            column = int(faulty.argmax())
            label = column if self.names is None else repr(self.names[column])
            raise ValueError(f"{message}: see column {label}.")
