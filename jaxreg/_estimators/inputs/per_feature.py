"""Read parameters that have one value for each column of X."""

import reprlib
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxreg._arrays import Array, is_traced, namespace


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

    def in_order(self, values: Any, name: str) -> Any:
        """Match a series or a dict to the columns by name. Anything else is taken by position."""
        if not hasattr(values, "keys"):
            return values
        labels, entries = [label for label, _ in values.items()], [v for _, v in values.items()]
        if labels == list(range(len(labels))):
            return entries
        if self.names is None:
            # A pipeline's scaler drops the names but keeps the order, as a series does.
            if not isinstance(values, Mapping) and all(isinstance(one, str) for one in labels):
                return entries
            raise ValueError(
                f"{name} has labels such as {labels[0]!r}, but X has no columns named by strings "
                "to match them to. Pass a plain array, in the order of X's columns."
            )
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
