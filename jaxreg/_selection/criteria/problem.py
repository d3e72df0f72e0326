"""Any datafit and penalty on all rows, as a problem whose one fold holds a model for each row."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg._design.data import Data, Rows
from jaxreg._problems.grid import Grid
from jaxreg._problems.path_problem import PathProblem
from jaxreg._problems.problem import FoldModels, PathModels, error_over_rows
from jaxreg._problems.result import Options, Path
from jaxreg._runtime.arrays import Array, chunks, concatenate, divide, namespace
from jaxreg._runtime.sharding import to_host
from jaxreg._selection.criteria.fitted_path import AllRows, FittedPath
from jaxreg._selection.criteria.penalty_curvature import PenaltyCurvature
from jaxreg._selection.scorers import Scorer
from jaxreg.datafits._datafit import Derivatives, over_outputs

# At a knot of the path, the feature that is about to enter has a coefficient of mere rounding.
_ROUNDING = 1e-11
# A residual below this share of the mean one is zero.
_MET = 1e-6


def _density_at_zero(residual: Array, weight: Array, n_rows: int) -> Array:
    """Estimate it by a normal kernel, whose width rests on the median size that outliers spare."""
    width = np.quantile(abs(residual), 0.5, -1, weights=weight + 1e-300, method="inverted_cdf")
    width = np.where(width > 0, width, 1)[..., None] * n_rows**-0.2
    kernel = np.exp(-((residual / width) ** 2) / 2) / (np.sqrt(2 * np.pi) * width)
    return divide(np.vecdot(kernel, weight), weight.sum(axis=-1))[..., None]


class OnePathModels:
    """Every candidate on all rows. It predicts each row as if that had been left out."""

    def __init__(self, data: Data, options: Options, grid: Grid, path: Path) -> None:
        self.data, self.full = data, PathModels(data, path)
        coef, features = to_host(path.coef), np.arange(data.design.shape[1])[path.features]
        active = abs(coef) > _ROUNDING * abs(coef).max(axis=0)
        for side in options.bounds or ():
            active &= coef != to_host(side)[features]
        used, ones = active.any(axis=(0, 1)), np.ones((*coef.shape[:2], int(data.fit_intercept)))
        self.coef = np.concatenate([ones, coef[..., used]], axis=2)
        self.active = np.concatenate([ones > 0, active[..., used]], axis=2)
        features = np.r_[-ones[0, 0], features[used]].astype(int)
        self.rows = AllRows(data, PenaltyCurvature(data, options), features)
        alphas = grid.alphas / (float(data.weight.sum()) if grid.summed else 1)
        self.l1, self.l2 = (
            np.broadcast_to((alphas * part).reshape(-1, grid.size), (len(data.y), grid.size))
            for part in (grid.l1_ratios[..., None], 1 - grid.l1_ratios[..., None])
        )
        self.models = chunks(len(data.y), data.n_outputs)
        self.crowded = np.zeros((grid.size, len(data.y)), bool)  # known once they have predicted
        self._latest: tuple[slice | None, Array] = None, None

    def _path(self, outputs: slice) -> FittedPath:
        strengths = self.l1[outputs.start], self.l2[outputs.start]
        return FittedPath(self.rows, self.coef[:, outputs], self.active[:, outputs], *strengths)

    def _offset(self, outputs: slice) -> Array:
        offset = self.data.offset
        return 0 if offset is None else to_host(offset if offset.ndim == 1 else offset[outputs])

    def _in_sample(self, outputs: slice) -> Array:
        return np.require(to_host(self.full.predict(slice(None), outputs)), np.float64, "W")

    def _derivatives(self, outputs: slice, linear: Array) -> Derivatives:
        y, datafit = to_host(self.data.y[outputs]), self.rows.datafit
        if datafit.is_quadratic:
            return Derivatives(linear - y, np.broadcast_to(1.0, linear.shape))
        linear = linear + self._offset(outputs)
        if datafit.smooth:
            return jax.tree.map(to_host, datafit.derivatives(y, linear))
        # The pinball loss bends only on average, by the density of the residuals at zero.
        met, share = self._is_met(linear - y), self.rows.share
        slope = to_host(datafit.loss_and_slope(y, np.where(met, y, linear))[1])
        slope = slope[:, outputs] if slope.shape[1] > 1 else slope  # Each has its own quantile.
        density = _density_at_zero(linear - y, share * ~met, int(np.count_nonzero(share)))
        return Derivatives(slope * (density > 0), np.broadcast_to(density, linear.shape))

    def _is_met(self, residual: Array) -> Array:
        """Mark the rows that a quantile model passes through."""
        share = self.rows.share
        return (abs(residual) <= _MET * (abs(residual) @ share)[..., None]) & (share > 0)

    def degrees_of_freedom(self) -> Array:
        """Return (candidates, models)."""

        data, datafit = self.data, self.data.datafit

        def of(outputs: slice) -> Array:
            path, shape = self._path(outputs), (len(self.coef), data.n_outputs, len(data.weight))
            if datafit.is_quadratic:
                return path.degrees_of_freedom(Derivatives(None, np.broadcast_to(1.0, shape)))
            linear = self._in_sample(outputs)
            if datafit.smooth:
                return path.degrees_of_freedom(self._derivatives(outputs, linear))
            # A quantile model has one for each row that it passes through, but for ties in y.
            met = self._is_met(linear + self._offset(outputs) - to_host(data.y[outputs]))
            size = path.active.sum(axis=(1, 2))
            size = np.where(path.l2 > 0, np.minimum(size, met.sum(axis=(1, 2))), size)
            return (size - data.fit_intercept).clip(0)

        return np.stack(list(map(of, self.models)), axis=1)

    def _left_out(self, outputs: slice) -> Array:
        if self._latest[0] != outputs:
            linear = self._in_sample(outputs)
            crowded = self._path(outputs).leave_out(linear, self._derivatives(outputs, linear))
            self.crowded[:, outputs] = crowded[:, None]
            self._latest = outputs, linear
        return self._latest[1]

    def predict(self, rows: Rows, targets: slice) -> Array:
        if self.data.joint:
            linear = self._left_out(self.models[0])[:, targets]
        else:
            linear = concatenate(list(map(self._left_out, self.models[targets])), axis=1)
        return namespace(self.data.weight).asarray(linear[..., rows], self.data.weight.dtype)

    def test_error(self, rows: Rows, weight: Array) -> None:
        return None

    def path(self) -> Path:
        return self.full.path()

    @np.errstate(over="ignore", invalid="ignore")  # Such a loss is never the best.
    def standard_error(self, per_target: bool, candidates: slice = slice(None)) -> Array:
        """Return that of the datafit's default score over rows, (candidates, models or 1)."""
        datafit, share = self.data.datafit, self.rows.share
        # A deviance is twice the loss, and the squared error of several tasks is their mean.
        unit = 1.0 if datafit.default_scoring == "neg_log_loss" else 2.0
        unit /= self.data.n_outputs if datafit.is_quadratic else 1

        def losses(outputs: slice) -> Array:
            y = to_host(self.data.y[outputs])
            linear = self._left_out(outputs)[candidates] + self._offset(outputs)
            loss = over_outputs(to_host(datafit.loss_and_slope(y, linear)[0]))
            return np.where(share > 0, loss - over_outputs(to_host(datafit.least(y))), 0)

        each = map(losses, self.models)
        if per_target:
            return unit * np.stack([error_over_rows(one, share) for one in each], axis=1)
        mean = functools.reduce(np.add, each) / len(self.models)
        return unit * error_over_rows(mean, share)[:, None]


def unless_crowded(scorer: Scorer, models: Any, test: Array, n_candidates: int) -> Array:
    """Score `OnePathModels`, and rule out those whose left-out predictions cannot be trusted."""
    scores, crowded = scorer(models, test, n_candidates), models.models.crowded
    crowded = crowded if scores.shape[1] > 1 else crowded.any(axis=1, keepdims=True)
    return namespace(scores).where(crowded, -np.inf, scores)


class OnePathProblem(PathProblem):
    """Its one fold trains on all rows; see `ScoredByRow`."""

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None:
        super().__init__(data, train[:1], np.zeros_like(test[:1]), options)

    def fit_folds(
        self, grid: Grid, finish: bool = False
    ) -> tuple[Callable[[int], FoldModels], Path]:
        _, path = super().fit_folds(grid, finish)
        self.models = OnePathModels(self.data, self.options, grid, path.take(0))
        return lambda _: self.models, path

    def standard_error(self, per_target: bool) -> Array:
        return self.models.standard_error(per_target)


class FinishedPathProblem(OnePathProblem):
    """The same with exact supports, since an information criterion counts them."""

    def fit_folds(
        self, grid: Grid, finish: bool = False
    ) -> tuple[Callable[[int], FoldModels], Path]:
        return super().fit_folds(grid, finish=True)
