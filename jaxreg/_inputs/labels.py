"""Check class labels and class weights."""

from numbers import Number
from typing import Any

import numpy as np

from jaxreg._inputs.convert import as_array, as_float
from jaxreg._inputs.faults import is_missing, locate, refuse_missing
from jaxreg._inputs.finite import check_finite
from jaxreg._inputs.rows import require_y, shape_y


def read_labels(y: Any, n_rows: int) -> np.ndarray:
    """Return y as a (rows,) NumPy array of discrete labels, none of them missing."""
    labels = shape_y(np.asarray(as_array(require_y(y), "y")), n_rows, multi_output=False)
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):
        _check_objects(np.array(y, dtype=object).ravel())  # NumPy has spelled any NaN as "nan"
    elif labels.dtype == object and _check_objects(labels):
        labels = np.array(labels.tolist())
    if labels.dtype.kind in "fcV":
        values = as_float(labels, "y")
        check_finite(values, "y")
        if (fractional := values != np.round(values)).any():
            raise ValueError(
                f"Unknown label type: y is continuous, with values such as "
                f"{values[fractional][0]:g}. Bin it into classes, or use a regressor."
            )
    return labels


def check_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and each row's position among them."""
    labels = read_labels(y, n_rows)
    # Sorting Python objects is slow, so sort only the distinct ones.
    distinct = np.fromiter(set(labels), object) if labels.dtype == object else labels
    try:
        classes = np.unique(distinct)
    except TypeError as error:
        raise ValueError(
            "Unknown label type: the labels in y cannot be sorted. Give them all one type."
        ) from error
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class, {classes.tolist()[0]!r}. Pass rows of at least 2 classes."
        )
    return classes, np.searchsorted(classes, labels)


def class_weights(
    class_weight: Any, classes: np.ndarray, codes: np.ndarray, sample_weight: np.ndarray | None
) -> np.ndarray | None:
    """Return each row's sample weight times the weight of its class."""
    if class_weight is None:
        return sample_weight
    if class_weight == "balanced":
        totals = np.bincount(codes, sample_weight, len(classes))
        # A class without weight counts as absent, as it would if its rows were dropped.
        per_class = totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, np.inf)
    else:
        labels = classes.tolist()
        missing = [label for label in labels if label not in class_weight]
        # Spare keys alone are harmless: a training fold may lack a class.
        if missing and (spare := [key for key in class_weight if key not in labels]):
            raise ValueError(
                f"The classes, {missing}, are not in class_weight, whose keys {spare} are not in "
                "y. Key it by the labels of y."
            )
        per_class = np.array([class_weight.get(label, 1) for label in labels], dtype=np.float64)
    weight = per_class[codes] if sample_weight is None else per_class[codes] * sample_weight
    if not weight.any():
        raise ValueError("class_weight leaves every row with weight zero. Make some positive.")
    return weight


def check_weighted_classes(
    classes: np.ndarray, codes: np.ndarray, weight: np.ndarray | None
) -> None:
    """Refuse weights that leave only one class."""
    if weight is not None and len(left := np.flatnonzero(np.bincount(codes, weight))) < 2:
        raise ValueError(
            f"sample_weight and class_weight leave only one class, {classes[left].tolist()[0]!r}. "
            "Give rows of at least 2 classes a positive weight."
        )


def _check_objects(labels: np.ndarray) -> bool:
    """Refuse missing labels, and tell whether all the labels are numbers."""
    types = set(map(type, labels))
    if types != {str}:
        for row, label in enumerate(labels):
            if is_missing(label):
                refuse_missing(locate("y", [row]))
    return all(issubclass(kind, Number | np.bool_) for kind in types)
