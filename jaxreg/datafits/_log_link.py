"""What the losses with a log link share."""

import numpy as np

from jaxreg._runtime.arrays import Array, namespace
from jaxreg._runtime.shapes import PerRow, Predictor


def finite_exp(eta: Predictor) -> Predictor:
    """Return `exp(eta)`, kept finite and positive so that a far outlier still has a score."""
    xp, limit = namespace(eta), 0.9 * float(np.log(np.finfo(eta.dtype).max))
    return xp.exp(xp.clip(eta, -limit, limit))


def log_mean_exp(values: PerRow, weight: Predictor) -> Array:
    """Return `log(weight @ exp(values))`."""
    xp = namespace(values, weight)
    return xp.log(weight @ xp.exp(values - values.max())) + values.max()
