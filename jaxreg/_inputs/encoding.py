"""Turn the factors of a table into indicator columns, each in its factor's place."""

import functools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
lazy from scipy.sparse import coo_array, csr_array

from jaxreg._inputs.convert import is_sparse
from jaxreg._runtime.arrays import Array

# Dense X has the exact and fastest solvers. It is worth up to this many entries, 32 MiB in float64,
_SMALL_ENTRIES = 2**22
# and beyond that, this many times the entries of the table.
_MOST_GROWTH = 8


@dataclass(frozen=True, eq=False)
class Encoding:
    """How the columns of a table map to coefficients."""

    columns: list[str]
    named: bool  # whether the table names its columns by strings
    levels: Mapping[str, list[str]]  # those of each factor, in order
    references: Mapping[str, str] = field(default_factory=dict)  # levels without a coefficient

    @functools.cached_property
    def fitted_levels(self) -> dict[str, list[str]]:
        return {
            column: [level for level in levels if level != self.references.get(column)]
            for column, levels in self.levels.items()
        }

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        """(columns,) how many coefficients each has."""
        return np.array([len(self.fitted_levels.get(column, [column])) for column in self.columns])

    @property
    def starts(self) -> np.ndarray:
        """(columns,) the position of each one's first coefficient."""
        return np.cumsum(self.sizes) - self.sizes

    @property
    def sources(self) -> np.ndarray:
        """(coefficients,) the position of each one's column."""
        return np.repeat(np.arange(len(self.columns)), self.sizes)

    @property
    def is_factor(self) -> np.ndarray:
        return np.array([column in self.levels for column in self.columns])

    @property
    def names(self) -> np.ndarray:
        """(coefficients,) a column's name, or `column=level`."""
        ends = {one: [f"={level}" for level in own] for one, own in self.fitted_levels.items()}
        return np.array([one + end for one in self.columns for end in ends.get(one, [""])], object)

    @property
    def reference_names(self) -> list[str]:
        return [f"{column}={level}" for column, level in self.references.items()]

    @property
    def ambiguous_names(self) -> set[str]:
        times = Counter([*self.names, *self.reference_names, *self.levels])
        return {name for name, count in times.items() if count > 1}

    @property
    def has_coefficient(self) -> np.ndarray:
        """Mark all but the reference levels, among the coefficients of a penalised fit."""
        return np.array(
            [
                level != self.references.get(column)
                for column in self.columns
                for level in self.levels.get(column, [column])
            ]
        )

    @property
    def attributes(self) -> dict[str, Any]:
        """Return the fitted attributes. They are plain data, which any release can unpickle."""
        return {
            "n_features_in_": len(self.columns),
            "feature_names_in_": np.array(self.columns, object) if self.named else None,
            "levels_": self.fitted_levels,
            "reference_levels_": dict(self.references) or None,
        }

    def with_references(
        self, occurs: np.ndarray, left_out: np.ndarray, has_intercept: bool
    ) -> Encoding:
        """Take each factor's first level that `occurs` as its reference.

        Where levels are `left_out`, they are the reference. Without an intercept, one factor keeps
        all its levels in its place.
        """
        references = {}
        for column, start, size in zip(self.columns, self.starts, self.sizes, strict=True):
            own = slice(start, start + size)
            if column not in self.levels or size == 1:
                continue
            first = int(occurs[own].argmax())
            if left_out[start + first] or (has_intercept and not left_out[own].any()):
                references[column] = self.levels[column][first]
            has_intercept |= not left_out[own].any()
        return replace(self, references=references)

    def matrix(self, numbers: Array, codes: np.ndarray) -> Array:
        """Join the numeric columns and the factors' codes, (rows, factors), which may be -1."""
        shape, is_factor = (len(codes), int(self.sizes.sum())), self.is_factor
        rows, factors = np.nonzero(codes >= 0)
        ones = self.starts[is_factor][factors] + codes[rows, factors]
        places, entries = self.starts[~is_factor], shape[0] * shape[1]
        narrow = shape[1] <= _MOST_GROWTH * len(self.columns)
        if not is_sparse(numbers) and (narrow or entries <= _SMALL_ENTRIES):
            X = np.zeros(shape, numbers.dtype)
            X[:, places], X[rows, ones] = numbers, 1
            return X
        numbers = coo_array(numbers)
        index = np.int32 if max(shape) < 2**31 else np.int64
        coords = (
            np.concatenate([numbers.row, rows], dtype=index),
            np.concatenate([places[numbers.col], ones], dtype=index),
        )
        values = np.concatenate([numbers.data, np.ones(len(rows), numbers.dtype)])
        return csr_array((values, coords), shape=shape)
