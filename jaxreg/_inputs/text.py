"""Tell text that names categories from numbers, dates, identifiers and misread files."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

_DIGITS = r"[.,]?\d+(?:[.,'’ ]\d+)*\.?(?:e[-+]?\d+)?"
_NUMBER = re.compile(rf"[-+−(<>≤≥=~'\"$€£¥₹ ]*{_DIGITS}[-)\"%$€£¥₹ ]*", re.IGNORECASE)
_CURRENCY = "USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|NZD|SGD|HKD|SEK|NOK|DKK|PLN|BRL|MXN|ZAR|KRW"
_QUANTITY = re.compile(rf"[-+−<>]?{_DIGITS} ?(\D+\d?)|({_CURRENCY}) ?{_DIGITS}|\d+(/)\d+")
# A step of a scale: a whole number, or one that only a scale has, such as "3a" or "5+".
_STEP = re.compile(r"\d\d?([a-c]\d?|\+| ?(?:or )?more)?", re.IGNORECASE)
# Other spellings of a month count only before a year, since "Marker 1" is no date.
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|(?:sept?|nov|dec)(?:ember)?|oct(?:ober)?"
    r"|(?:jan|feb|mar|apr|jun|jul|aug|sep|oct|nov|dec)[a-z]+(?=\.?[-/, ]+(?:19|20)\d\d))\.?"
)
_DATE = re.compile(
    r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?,? )?(?:"
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?(?:\d\d){1,2}|\d{4}[-/](?:0\d|1[0-2])"
    r"|\d{4}[- ]?q[1-4]|q[1-4][- ]\d{4}"
    rf"|\d\d?/\d{{4}}|\d\d?(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}(?:[-/, ]*\d{{2,4}})?"
    rf"|{_MONTH}[-/ ]\d{{1,4}}(?:st|nd|rd|th)?(?:,? \d{{4}})?|\d\d?:\d\d[\d:.]* ?(?:[ap]m)?"
    r")(?:(?:,? |T)\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
_GENOTYPE = re.compile(r"([a-z])\1", re.IGNORECASE)
_TOTAL = re.compile(r"(?:grand |sub)?totals?:?|sum:?", re.IGNORECASE)
# A terminal's colours, characters without width, and a full stop.
_STRAY = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\u200b-\u200f\ufeff]|\.$")

# "10 mg" and "20 mg" are the arms of a trial. With more values than this they are measurements,
# as the steps of a scale then are.
_MOST_STEPS = 12
# Text is an identifier if it has more distinct values than this share of its cells.
_IDENTIFIER_SHARE = 0.8
# Fewer values than this may all differ by chance, unless they fill the table.
_FEW_VALUES = 10

_AS_CATEGORIES = "give the column a categorical dtype"


def check_categories(column: Any, levels: Sequence[str], codes: np.ndarray) -> None:
    """Refuse text that should not become a factor. `codes` are -1 where a cell is missing."""
    where = f"X, column {column!r},"
    counts = np.bincount(codes + 1, minlength=len(levels) + 1)[1:]

    def mostly(matches: Sequence[Any]) -> bool:
        found = np.array(matches, object).astype(bool)
        # One value may well be the commonest category, as blood group 0 is.
        fills_cells = found.sum() > 1 and 2 * counts[found].sum() > counts.sum()
        return 2 * found.sum() >= len(found) > 0 or fills_cells

    def first(faulty: Sequence[bool]) -> str:
        row = np.append(faulty if any(faulty) else np.ones(len(levels), bool), False)[
            codes
        ].argmax()
        return f"row {row} has {levels[codes[row]]!r}"

    if mostly(dates := [_DATE.fullmatch(level) for level in levels]):
        raise ValueError(
            f"{where} holds text that is mostly dates or times: "
            f"{first([not date for date in dates])}. Parse it and pass a number, such as the days "
            f"since a start. To fit an effect for each value, {_AS_CATEGORIES}."
        )
    if levels and all(map(is_number, levels)):
        blank = f"row {codes.argmin()} is blank" if codes.min() < 0 else first([])
        raise ValueError(
            f"{where} holds numbers as text: {blank}. Spaces in a file's cells can cause this. "
            f"Convert it to numbers, or if the values name categories, {_AS_CATEGORIES}."
        )
    if mostly(_numbers(levels)) or mostly(_in_one_unit(levels)):
        raise ValueError(
            f"{where} holds text that is mostly numbers: "
            f"{first([not is_number(level) for level in levels])}. Correct such cells or drop "
            "their rows, and read it as numbers: `read_csv` has options for the marks of missing "
            "values, decimals and thousands, and to skip a title or a row of units. If the values "
            f"name categories, {_AS_CATEGORIES}."
        )
    if levels and {level.casefold() for level in levels} <= {"true", "false"}:
        raise ValueError(
            f"{where} holds true and false as text: {first([])}. Spaces after a file's separators "
            f"cause this. Convert it to booleans, or {_AS_CATEGORIES}."
        )
    enough = np.clip(len(codes), 3, _FEW_VALUES)
    if len(levels) >= enough and len(levels) > _IDENTIFIER_SHARE * counts.sum():
        raise ValueError(
            f"{where} holds text that looks like an identifier, with {len(levels)} values in "
            f"{counts.sum()} cells: {first([])}. Drop the column, or to fit an effect for each "
            f"value, {_AS_CATEGORIES}."
        )
    if (last := codes[-1]) >= 0 and counts[last] == 1 and _TOTAL.fullmatch(levels[last]):
        raise ValueError(
            f"{where} ends in what looks like a row of totals: row {len(codes) - 1} has "
            f"{levels[last]!r}. Drop that row, or if it is data, {_AS_CATEGORIES}."
        )
    check_spelling(column, [levels[code] for code in np.argsort(-counts, stable=True).tolist()])


def check_spelling(column: Any, levels: Sequence[str], known: Sequence[str] = ()) -> None:
    """Refuse a new level that differs from another only as a typing slip does, which may matter."""
    every = [*known, *levels]
    if all(map(_GENOTYPE.fullmatch, every)) and len(set(map(_plain, every))) == 1:
        return  # Case is all that tells AA, Aa and aa apart.
    spelling, seen = {_plain(level): level for level in known}, set(known)
    for level in levels:
        if level not in seen and (other := spelling.setdefault(_plain(level), level)) != level:
            raise ValueError(
                f"X, column {column!r}, has {level!r}, which differs from the level {other!r} only "
                "in case or in stray characters. Spell them alike, or to keep them apart, "
                f"{_AS_CATEGORIES}."
            )


def _plain(level: str) -> str:
    return _STRAY.sub("", unicodedata.normalize("NFKC", level).casefold())


def _numbers(levels: Sequence[str]) -> list[bool]:
    """Mark what is written as a number, but for bands such as "<18" and the steps of a scale."""
    found = [bool(_NUMBER.fullmatch(level)) for level in levels]
    if len(levels) > _MOST_STEPS:
        return found
    steps = [_STEP.fullmatch(level) for level in levels]
    if any(step and step[1] for step in steps):
        found = [number and not step for number, step in zip(found, steps, strict=True)]
    exact = [number and level[0] not in "<>≤≥" for number, level in zip(found, levels, strict=True)]
    # Beside measurements, "<0.1" is a limit of detection.
    return found if sum(exact) > 1 else exact


def _in_one_unit(levels: Sequence[str]) -> list[bool]:
    """Mark the measurements, such as "71.5 kg" or "120/80", that have the commonest unit."""
    matches = map(_QUANTITY.fullmatch, levels)
    units = [match and match[match.lastindex or 0] for match in matches]
    unit, count = max(Counter(filter(None, units)).items(), key=lambda one: one[1], default=("", 0))
    return [count > _MOST_STEPS and one == unit for one in units]


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def refuse_text(where: str, cells: Sequence[Any]) -> NoReturn:
    """Refuse a column of text where only numbers will do, at its first cell that is no number."""
    texts = [(row, cell) for row, cell in enumerate(cells) if isinstance(cell, str)]
    faults = [(row, cell) for row, cell in texts if not is_number(cell)] or texts
    found = ": row {} has {!r}".format(*faults[0]) if faults else ""
    raise ValueError(
        f"{where} holds text where numbers are needed{found}. Correct such cells, and read the "
        "column as numbers."
    )
