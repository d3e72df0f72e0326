"""Turn what users pass into arrays that the solvers can trust, or say what is wrong with it."""

from jaxreg._estimators.inputs.features import Features, check_features
from jaxreg._estimators.inputs.labels import (
    check_labels,
    check_weighted_classes,
    class_weights,
    read_labels,
)
from jaxreg._estimators.inputs.rows import check_counts, check_offset, check_targets, check_weights

__all__ = [
    "Features",
    "check_counts",
    "check_features",
    "check_labels",
    "check_offset",
    "check_targets",
    "check_weighted_classes",
    "check_weights",
    "class_weights",
    "read_labels",
]
