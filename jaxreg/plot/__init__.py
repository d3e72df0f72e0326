"""Pictures of fitted models. Each function takes an optional `ax`, and returns the axes.

They need matplotlib, the `plot` extra, which is imported by the first call.
"""

from jaxreg.plot._coefficients import coefficients
from jaxreg.plot._inference import intervals, nested_cv, permutation_test
from jaxreg.plot._paths import path, stability
from jaxreg.plot._scores import cv

__all__ = ["coefficients", "cv", "intervals", "nested_cv", "path", "permutation_test", "stability"]
