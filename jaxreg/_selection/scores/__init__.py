"""Scores for a whole grid of models at once, on NumPy arrays or under `jax.jit`.

Higher is better, rows lie along the last axis, and an undefined score is NaN. A row of weight zero
has no effect whatever it holds, so a fold can be given as a mask.
"""

from jaxreg._selection.scores.classification import CLASSIFICATION_SCORES, predicted_codes
from jaxreg._selection.scores.lookup import lookup_score
from jaxreg._selection.scores.regression import REGRESSION_SCORES

__all__ = ["CLASSIFICATION_SCORES", "REGRESSION_SCORES", "lookup_score", "predicted_codes"]
