"""Information criteria: the deviance over the dispersion, plus a price on the model's size."""

import functools
from typing import Any

import numpy as np

from jaxreg._design.data import Data
from jaxreg._problems.grid import Grid
from jaxreg._problems.problem import OffsetModels, on_all_rows
from jaxreg._problems.result import Options
from jaxreg._ridge.leave_one_out import LeaveOneOutProblem
from jaxreg._runtime.arrays import Array, divide
from jaxreg._runtime.sharding import to_host
from jaxreg._selection.scorers import make_scorer

INFORMATION_CRITERIA = ("aic", "aicc", "bic", "ebic")
# The weight that the extended BIC gives to the number of features (Foygel and Drton, 2010).
_EBIC_GAMMA = 0.5
# Least squares must leave this many degrees of freedom, or half the rows, to estimate the noise.
_LEAST_LEFT = 20


class InformationScorer:
    """Scores models on all rows by minus a criterion. Weights count as repeated rows."""

    def __init__(self, criterion: str, data: Data, options: Options) -> None:
        self.criterion, self.data, self.options = criterion, data, options
        self.weight = to_host(data.weight).astype(np.float64)
        self.n_rows = float(self.weight.sum())
        if self.n_rows < 2:
            raise ValueError(
                f"criterion={criterion!r} counts sample_weight as numbers of rows, and they sum to "
                f"{self.n_rows:g}. Scale them to a mean of 1."
            )
        # Each task of a multi-task model has observations of its own, and an intercept.
        self.n_tasks = data.n_outputs if data.datafit.is_quadratic else 1

    def __call__(self, models: Any, test: Array, n_candidates: int) -> Array:
        datafit, own = self.data.datafit, models.models
        fitted, freedom = OffsetModels(own.full, models.offset), to_host(own.degrees_of_freedom())
        deviance = self._deviance(fitted, test, n_candidates)
        freedom, size = np.broadcast_to(freedom, deviance.shape), self.n_rows * self.n_tasks
        if datafit.has_dispersion:
            dispersion = self._least_squares_variance
            if dispersion is None:
                dispersion = self._dispersion(fitted, deviance, freedom)
            # Without noise it is zero, and the best fit wins.
            dispersion = np.maximum(dispersion, 1e-30 * deviance.max(axis=0) / size + 1e-300)
            deviance = deviance / dispersion
            deviance += size * np.log(2 * np.pi * dispersion) if datafit.is_quadratic else 0
        return -(deviance + self._price(freedom))

    def _price(self, freedom: np.ndarray) -> np.ndarray:
        data, size = self.data, self.n_rows
        if data.datafit.couples_rows:  # A Cox model learns from its events.
            size = max(float(to_host(data.y)[0] @ self.weight), 1)
        if self.criterion == "aic":
            return 2 * freedom
        if self.criterion == "aicc":
            left = size * self.n_tasks - freedom - 1
            return 2 * freedom + np.where(
                left > 0, divide(2 * freedom * (freedom + 1), left), np.inf
            )
        extra = 2 * _EBIC_GAMMA * np.log(data.design.shape[1]) * (self.criterion == "ebic")
        return (np.log(size) + extra) * freedom

    def _deviance(self, models: Any, test: Array, n_candidates: int) -> np.ndarray:
        data = self.data
        name = "neg_mean_squared_error" if data.datafit.is_quadratic else "neg_mean_deviance"
        scores = to_host(make_scorer(name, data, data.weight)(models, test, n_candidates))
        return -self.n_rows * (scores.sum(axis=1, keepdims=True) if data.joint else scores)

    @functools.cached_property
    def _least_squares_variance(self) -> np.ndarray | None:
        """The unbiased one from an unpenalised fit on all columns, if X is tall enough for it."""
        data, design = self.data, self.data.design
        left = self.n_rows - design.shape[1] - data.fit_intercept
        tall = left >= min(_LEAST_LEFT, self.n_rows / 2)
        if not (data.datafit.is_quadratic and tall) or design.prefers_products:
            return None
        problem = on_all_rows(LeaveOneOutProblem, data, Options(self.options.settings))
        problem.fit_folds(Grid.of(np.zeros(1), np.zeros(1), summed=True))
        everything = np.ones(len(self.weight), np.uint8)
        squares = self._deviance(OffsetModels(problem.models.full, data.offset), everything, 1)[0]
        rank = float(problem.models.degrees_of_freedom()[0, 0]) + data.fit_intercept
        return squares / (self.n_tasks * (self.n_rows - rank))

    def _dispersion(self, models: Any, deviance: np.ndarray, freedom: np.ndarray) -> np.ndarray:
        """Estimate it at the candidate that generalised cross-validation prefers."""
        data, size = self.data, self.n_rows * self.n_tasks
        left = np.nan_to_num(size - freedom - data.fit_intercept * self.n_tasks)
        # Near interpolation, the few residuals that are left say nothing.
        sound = left >= np.minimum(size / 2, left.max(axis=0))
        best = np.where(sound, divide(deviance, left**2), np.inf).argmin(axis=0)
        at_best = best, np.arange(len(best))
        spread = deviance[at_best] / (1 if data.datafit.smooth else 2)
        if data.datafit.smooth and not data.datafit.is_quadratic:
            # Pearson's estimate, in a form that any loss has: its slope's variance over curvature.
            for target, candidate in enumerate(best):
                own = slice(target, target + 1)
                linear = to_host(models.predict(slice(None), own))[candidate]
                slope, curvature, _ = data.datafit.derivatives(to_host(data.y[own]), linear)
                squares, bend = (to_host(one)[0] @ self.weight for one in (slope**2, curvature))
                spread[target] = self.n_rows * divide(squares, bend)
        return spread / left[at_best].clip(1)
