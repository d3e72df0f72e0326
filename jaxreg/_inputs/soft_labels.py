"""Read a classifier's y that holds probabilities, or several labels for each row."""

from typing import Any

import numpy as np

from jaxreg._inputs.arguments import Inputs, regression_inputs
from jaxreg._inputs.targets import check_trainable, one_hot
from jaxreg._runtime.arrays import is_traced
from jaxreg.datafits import Datafit


def holds_probabilities(y: Any) -> bool:
    """Tell whether y lies within 0 and 1, and has fractions or several columns."""
    if is_traced(y) or (values := np.asarray(y)).dtype.kind not in "biuf":
        return False
    several = values.ndim == 2 and values.shape[1] > 1
    return bool(((values >= 0) & (values <= 1)).all() and (several or (values % 1).any()))


def soft_label_inputs(X: Any, y: Any, sample_weight: Any, offset: Any, datafit: Datafit) -> Inputs:
    inputs = regression_inputs(X, y, sample_weight, offset)
    y = one_hot(inputs.y, None) if datafit.couples_outputs else inputs.y
    classes = np.arange(y.shape[1] if y.ndim > 1 else 2)
    return inputs._replace(y=check_trainable(y, datafit), classes=classes, datafit=datafit)
