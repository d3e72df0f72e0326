"""Read the categorical and text columns of a data frame."""

import unicodedata
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
lazy import narwhals as nw

from jaxreg._inputs.text import check_categories, check_spelling, is_number

# The level of the cells that are missing or blank.
MISSING = "<missing>"


class Factor(NamedTuple):
    """A column of categories.

    Levels are text, so that a code is the same level whether it is read as 7, 7.0 or "7".
    """

    levels: list[str]  # those that occur: in the order of the dtype's categories, or else sorted
    codes: np.ndarray  # (rows,) positions in `levels`, and -1 where a cell is missing
    is_text: bool  # as opposed to categories that were declared, or numbers
    declared: Sequence[Any] = ()  # the dtype's categories, whether they occur or not

    def learnt(self, column: Any) -> list[str]:
        """Return the levels that a fit gives a coefficient."""
        if self.is_text:
            check_categories(column, self.levels, self.codes)
        return self.levels + [MISSING] * bool((self.codes < 0).any())

    def added_to(self, column: Any, earlier: Sequence[str]) -> list[str]:
        """Return the levels of these rows and of earlier ones, in the order of one fit to all."""
        levels = {*earlier, *self._spelt_as(column, earlier)} - {MISSING}
        ordered = [level for level in dict.fromkeys(map(_level, self.declared)) if level in levels]
        if len(ordered) < len(levels):
            ordered = _sorted(levels)
        return ordered + [MISSING] * bool(MISSING in earlier or (self.codes < 0).any())

    def among(self, column: Any, levels: Sequence[str], reference: str | None) -> np.ndarray:
        """Return each row's position in a model's levels, or -1 if it has none."""
        spelt = self._spelt_as(column, [*levels, reference] if reference else levels)
        position = {level: code for code, level in enumerate(levels)}
        found = [position.get(level, -1) for level in [*spelt, MISSING]]
        return np.array(found, np.int32)[self.codes]

    def _spelt_as(self, column: Any, known: Sequence[str]) -> list[str]:
        if not (unseen := set(self.levels).difference(known)):
            return self.levels
        if self.is_text:
            check_spelling(column, self.levels, known)
            return self.levels
        written = {_parsed(level): level for level in known}
        return [written.get(level, level) if level in unseen else level for level in self.levels]


def factor_columns(frame: Any) -> list[int]:
    """Return the positions of the columns that hold categories or text."""
    if not frame.implementation.is_pandas_like():
        kinds = (nw.String, nw.Categorical, nw.Enum)
        return [at for at, dtype in enumerate(frame.schema.values()) if isinstance(dtype, kinds)]
    # narwhals would visit each column, which on a wide frame takes as long as a fit.
    native = frame.to_native()
    return [
        at
        for at, dtype in enumerate(native.dtypes.tolist())
        if dtype.name in ("category", "str", "string")
        or (dtype.kind in "OU" and _holds_text(native.iloc[:, at]))
    ]


def _holds_text(column: Any) -> bool:
    """Tell text from a spreadsheet's numbers, of which some may be stored as text."""
    cells = column.dropna().tolist()
    texts = [cell for cell in cells if isinstance(cell, str)]
    return bool(texts) and (len(texts) == len(cells) or not all(map(is_number, texts)))


def read_factor(frame: Any, position: int) -> Factor:
    """Read a column of any dtype as categories."""
    read = _pandas_codes if frame.implementation.is_pandas_like() else _narwhals_codes
    values, codes, declared = read(frame, position)
    occurs = np.bincount(codes + 1, minlength=len(values) + 1)[1:] > 0
    spelt = [_level(value) if used else MISSING for value, used in zip(values, occurs, strict=True)]
    levels = [
        level for level in dict.fromkeys(spelt if declared else sorted(spelt)) if level != MISSING
    ]
    code = {level: code for code, level in enumerate(levels)}
    recoded = np.array([code.get(level, -1) for level in [*spelt, MISSING]], np.int32)
    is_text = not declared and any(isinstance(value, str) for value in values)
    return Factor(levels, recoded[codes], is_text, values if declared else ())


def _level(value: Any) -> str:
    """Spell a value without what cannot be seen: spare spaces, and how an accent is stored."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return " ".join(unicodedata.normalize("NFC", str(value)).split()) or MISSING


def _parsed(level: str) -> str:
    """Spell a level as a reader leaves it that finds only numbers or booleans in its column."""
    if level.casefold() in ("true", "false"):
        return level.capitalize()
    return _level(float(level)) if is_number(level) else level


def _sorted(levels: Collection[str]) -> list[str]:
    return sorted(sorted(levels), key=float) if all(map(is_number, levels)) else sorted(levels)


def _pandas_codes(frame: Any, position: int) -> tuple[list[Any], np.ndarray, bool]:
    column = frame.to_native().iloc[:, position]
    if column.dtype.name == "category":
        return column.cat.categories.tolist(), column.cat.codes.to_numpy(np.int32), True
    codes, values = column.factorize()
    return values.tolist(), codes, False


def _narwhals_codes(frame: Any, position: int) -> tuple[list[Any], np.ndarray, bool]:
    column = frame[:, position]
    dtype = column.dtype
    if dtype.is_float():
        column = column.fill_nan(None)
    elif isinstance(dtype, nw.Categorical | nw.Enum):
        column = column.cast(nw.String)
    values = column.drop_nulls().unique().sort().to_list()
    if not values:
        return [], np.full(len(column), -1), False
    if isinstance(dtype, nw.Enum):
        values = list(dtype.categories)
    elif isinstance(dtype, nw.Categorical):  # It can hold integer codes only as text.
        values = _sorted(values)
    codes = column.replace_strict(values, list(range(len(values))), return_dtype=nw.Int32)
    return values, codes.fill_null(-1).to_numpy(), isinstance(dtype, nw.Categorical | nw.Enum)
