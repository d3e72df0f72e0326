"""Ridge for every fold, alpha and target."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxreg._arrays import (
    Array,
    divide,
    is_traced,
    namespace,
)
from jaxreg._paths.grid import Grid
from jaxreg._paths.least_squares import LeastSquaresProblem
from jaxreg._paths.memory import ADVICE, require_memory
from jaxreg._paths.problem import FoldModels, PathModels
from jaxreg._paths.result import Options, Path
from jaxreg._paths.ridge_fold import SpectralModels, TrainingSet, checked_kernel, times
from jaxreg._problem.design import Data
from jaxreg._problem.moments import FoldSums, column_units, is_finite, shift_targets, variance
from jaxreg._problem.shaping import deviations

# Up to this many coefficients in a fold, forming them is the quickest way to their scores.
_FEW_COEFFICIENTS = 2**20
# Where iteration stands in for a direct solve: the gap of a point on a path, and the most rounds.
_ITERATIVE_TOL, _ITERATIVE_ROUNDS = 1e-14, 1000
# A column stretched this far beyond all others is unpenalised to nine digits. Any further, and
# rounding swamps the left-out residual of a row that such a column fits alone.
_UNPENALISED = 3e4


def _stretch(data: Data, train: Array, x_scale: Array | None, options: Options) -> Array | None:
    """Return what each fold's columns are multiplied by so that all have the same penalty."""
    factor = options.penalty_factor
    if factor is None:
        return 1 / deviations(data, train, x_scale) if options.standardize else None
    xp, stretch = namespace(factor), divide(1, factor**0.5)
    if options.standardize or not factor.all():
        deviation = deviations(data, train, x_scale)
        stretch = stretch / deviation if options.standardize else stretch
        largest = xp.maximum((stretch * deviation).max(), 1)
        stretch = xp.where(factor > 0, stretch, _UNPENALISED * largest / deviation)
    return xp.broadcast_to(stretch, (len(train), len(factor)))


class RidgeProblem:
    """Minimises `sum(weight * residual**2) + alpha * sum(coef**2)`; see `Problem`."""

    def __new__(cls, data: Data, train: Array, test: Array, options: Options) -> Any:
        """Hand the problem to the elastic net's solvers if no spectrum will serve."""
        if not cls._iterates(data, options.penalty_factor):
            return super().__new__(cls)
        xp = namespace(options.tol, options.max_iter)
        tol = xp.minimum(options.tol, _ITERATIVE_TOL)
        max_iter = xp.maximum(options.max_iter, _ITERATIVE_ROUNDS)
        return LeastSquaresProblem(data, train, test, options._replace(tol=tol, max_iter=max_iter))

    @staticmethod
    def _iterates(data: Data, factor: Array | None = None) -> bool:
        unpenalised = factor is not None and (is_traced(factor) or not factor.all())
        return data.design.prefers_products or unpenalised

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None:
        self.data, self.train, self.sums, self.kernel = data, train, None, None
        self.y, self.y_shift = shift_targets(data)
        n_rows, n_features = data.design.shape
        x_scale = None
        if n_features <= n_rows:
            self.sums = FoldSums(data, train, test)
            self.moments = self.sums.training_moments()
            x_scale = self.moments.units.x_scale
        self.stretch = _stretch(data, train, x_scale, options)
        if self.sums is None and not options.standardize:
            self.kernel = checked_kernel(data, None if self.stretch is None else self.stretch[0])

    @classmethod
    def bytes_per_fold(cls, data: Data, n_candidates: int) -> int:
        if cls._iterates(data):
            return LeastSquaresProblem.bytes_per_fold(data, n_candidates)
        n_rows, n_features = data.design.shape
        return 24 * n_features * (n_features + len(data.y)) if n_features <= n_rows else n_rows

    @classmethod
    def require_memory(cls, data: Data, n_folds: int, n_candidates: int) -> None:
        if cls._iterates(data):
            return LeastSquaresProblem.require_memory(data, n_folds, n_candidates)
        n_rows, n_features = data.design.shape
        # A sum and a Gram matrix for each fold, or one kernel; then two copies to factorise.
        n_matrices = 2 + (2 * n_folds if n_features <= n_rows else 1)
        entries = n_matrices * min(n_rows, n_features) ** 2 + len(data.y) * (n_rows + n_features)
        return require_memory(entries * data.weight.dtype.itemsize, data, ADVICE)

    def largest_pull(self) -> Array:
        raise NotImplementedError("Ridge has no alpha at which its coefficients vanish.")

    def fit_folds(
        self, grid: Grid, finish: bool = False
    ) -> tuple[Callable[[int], FoldModels], None]:
        alphas = self.alphas(grid)
        n_coefficients = len(alphas) * len(self.y) * self.data.design.shape[1]
        # A spectrum's predictions hold the test rows as a dense block.
        too_large = math.prod(self.data.design.shape) > self.data.design.dense_entries
        few = self.sums is not None and (n_coefficients <= _FEW_COEFFICIENTS or too_large)

        def models(fold: int) -> FoldModels:
            training = TrainingSet(self, fold)
            if few or is_traced(self.y, training.weight, alphas):
                return PathModels(self.data, training.path(training.coef(alphas)), self.sums, fold)
            return SpectralModels(training, training.safe_spectrum(alphas), alphas)

        return models, None

    def fit(self, grid: Grid, start: Path | None = None, finish: bool = True) -> Path:
        training = TrainingSet(self, 0)
        return training.path(training.coef(self.alphas(grid)))

    def alphas(self, grid: Grid) -> Array:
        """Return a grid as (candidates, targets or 1)."""
        return namespace(self.y).asarray(grid.alphas[:, 0].T, self.y.dtype)


class CertifiedRidgeProblem(RidgeProblem):
    """Ridge whose fits carry a measured gap, at the price of two more products with X."""

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None:
        super().__init__(data, train, test, options)
        self.tol = options.tol

    def fit(self, grid: Grid, start: Path | None = None, finish: bool = True) -> Path:
        path, training = super().fit(grid), TrainingSet(self, 0)
        xp, total = namespace(path.coef), training.weight.sum()
        if self.sums is None:
            share = training.weight / total
            x_scale = column_units(self.data, share[None])[1][0]
            residual = PathModels(self.data, path).predict(slice(None), slice(None)) - self.data.y
            gradient = training.combine_rows(residual[..., training.rows] * training.root) / total
        else:
            units, gram, xy = self.moments
            x_scale, gradient = units.x_scale[0], times(path.coef, gram[0]) - xy[0]
        l2 = self.alphas(grid) / total
        coef = path.coef
        if (stretch := training.stretch) is not None:
            coef, gradient, x_scale = divide(coef, stretch), gradient * stretch, x_scale * stretch
        gradient = gradient + l2[:, :, None] * coef
        y_scale = variance(self.data) ** 0.5
        violation = divide(divide(abs(gradient), x_scale).max(axis=-1), y_scale)
        gap = xp.where(
            l2 > 0, divide(xp.vecdot(gradient, gradient), 2 * l2 * y_scale**2), violation
        )
        floor = 64 * np.finfo(gap.dtype).eps * (1 + divide(abs(coef) @ x_scale, y_scale))
        converged = ((gap <= self.tol) | (violation <= floor)) & is_finite(x_scale, y_scale)
        return path._replace(gap=gap, converged=converged)
