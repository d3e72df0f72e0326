"""Explain what a file leaves in a table beside its data: gaps, empty rows and a saved index."""

import re
import reprlib
from typing import Any

import numpy as np

from jaxreg._inputs.faults import Columns
from jaxreg._runtime.arrays import Array, is_csr

# What pandas and polars call a first column whose header is blank, also in a table saved twice.
_BLANK_HEADER = re.compile(r"(?:Unnamed: 0(?:\.\d+)?)?")

_IMPUTING_A_FRAME = """
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline

    imputer = make_column_transformer(
        (SimpleImputer(strategy="median"), {columns}),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    model = make_pipeline(imputer.set_output(transform="pandas"), model)"""
_IMPUTING_AN_ARRAY = "`make_pipeline(SimpleImputer(), model)`, from scikit-learn."

_listing = reprlib.Repr(maxlist=30, maxstring=100)


def about_gaps(values: Array, columns: Columns) -> str:
    """Say which columns have missing numbers and how to fill them, if X is on the host."""
    if is_csr(values):
        entries, places = values.data, values.indices
        counts = np.bincount(places[np.isnan(entries)], minlength=values.shape[1])
    elif isinstance(values, np.ndarray):
        counts = np.isnan(values).sum(axis=0)
    else:
        return ""
    if not counts.any():
        return ""
    if not columns:
        return f" To impute missing numbers, use {_IMPUTING_AN_ARRAY}"
    empty = [columns[at] for at in np.flatnonzero(counts == values.shape[0]).tolist()]
    if empty and values.shape[0] > 1:
        return f" The columns {_listing.repr(empty)} are empty: drop them, or fill them in."
    gaps = _listing.repr([columns[at] for at in np.flatnonzero(counts).tolist()])
    advice = f" Numbers are missing in the columns {gaps}."
    dense = len(columns) > 1 and isinstance(values, np.ndarray)
    if dense and (blank := np.isnan(values).all(axis=1)).any():
        advice += f" Row {blank.argmax()} has no number at all: drop blank lines and notes."
    return f"{advice} To impute them:\n{_IMPUTING_A_FRAME.format(columns=gaps)}"


def check_first_column(frame: Any) -> None:
    """Refuse whole lines of a file, and the row numbers that pandas and R save with a table."""
    if not all(frame.shape):
        return
    label = frame.columns[0]
    for separator in ";\t|,":
        # A name may well hold one comma, but then its first cell does not.
        times = str(label).count(separator) if frame.shape[1] == 1 else 0
        if times > 2 or (times and separator in str(frame.item(0, 0))):
            raise ValueError(
                f"X has only one column, {label!r}, which looks like whole lines of a file. Read "
                f"the file with the separator {separator!r}."
            )
    if _BLANK_HEADER.fullmatch(str(label)):
        first = frame[:, 0]
        if first.dtype.is_integer() and first.n_unique() == len(frame) > 1:
            raise ValueError(
                f"X, column {label!r}, looks like row numbers that were saved with the table. "
                "Drop it, as `read_csv(..., index_col=0)` does, or give it a name to fit it."
            )
