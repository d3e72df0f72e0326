"""Turn what users pass into arrays that the solvers can trust, or say what is wrong with it."""

from jaxreg._inputs.arguments import Inputs, classification_inputs, regression_inputs
from jaxreg._inputs.features import check_features, check_same_names
from jaxreg._inputs.labels import check_labels, class_weights, read_labels
from jaxreg._inputs.rows import check_offset, check_targets, check_weights

__all__ = [
    "Inputs",
    "check_features",
    "check_labels",
    "check_offset",
    "check_same_names",
    "check_targets",
    "check_weights",
    "class_weights",
    "classification_inputs",
    "read_labels",
    "regression_inputs",
]
