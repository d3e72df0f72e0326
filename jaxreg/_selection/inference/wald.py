"""From estimates and their standard errors to intervals and p-values."""

import numpy as np
lazy from scipy.special import stdtr, stdtrit

from jaxreg._runtime.arrays import Array


def half_width(std_error: Array, df: float, level: float) -> Array:
    """Use Student's t, which is the normal distribution if `df` is infinite."""
    return -stdtrit(df, (1 - level) / 2) * std_error


def two_sided(coef: Array, std_error: Array, df: float) -> Array:
    """Return the p-values against coefficients of zero."""
    with np.errstate(divide="ignore", invalid="ignore"):  # A perfect fit has no error.
        return 2 * stdtr(df, -np.where(coef == 0, 0, abs(coef) / std_error))


def holm(pvalues: Array) -> Array:
    """Adjust for the chance of any false rejection, whatever the dependence between the tests."""
    order = np.argsort(pvalues)
    adjusted = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)]
