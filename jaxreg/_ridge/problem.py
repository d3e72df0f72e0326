"""Ridge for every fold, alpha and target."""

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.memory import ADVICE, require_memory
from jaxreg._design.units import fold_units, is_finite, variance
from jaxreg._objective.gaps import is_certified, least_tol
from jaxreg._problems.grid import Grid
from jaxreg._problems.path_problem import PathProblem
from jaxreg._problems.problem import FoldModels, PathModels, Problem
from jaxreg._problems.result import Options, Path
from jaxreg._ridge.gap import excess
from jaxreg._ridge.least_norm import least_norm
from jaxreg._ridge.models import SpectralModels
from jaxreg._ridge.partly_penalised import training_set
from jaxreg._ridge.shared import SharedProducts, free_columns
from jaxreg._runtime.arrays import Array, divide, is_csr, is_traced, namespace

# Up to this many coefficients in a fold, forming them is the quickest way to their scores.
_FEW_COEFFICIENTS = 2**20
# Where iteration stands in for a direct solve: the gap of a point on a path, and the most rounds.
_ITERATIVE_TOL, _ITERATIVE_ROUNDS = 1e-14, 1000
# What a gap gains, in roundings, for the Gram matrix or the residual from which it is measured.
_GAP_ROUNDINGS = 16
# Dense copies of the unpenalised columns that their factorisation holds.
_FREE_COPIES = 6


class DirectRidge:
    """Ridge by factorising a Gram matrix or a kernel; see `Problem`."""

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None:
        self.data, self.options = data.less_offset(), options
        self.shared = SharedProducts(self.data, train, test, options)

    @staticmethod
    def bytes_per_fold(data: Data, n_candidates: int) -> int:
        n_rows, n_features = data.design.shape
        return 24 * n_features * (n_features + len(data.y)) if n_features <= n_rows else n_rows

    @staticmethod
    def require_memory(data: Data, n_folds: int, n_candidates: int) -> None:
        n_rows, n_features = data.design.shape
        # A sum and a Gram matrix for each fold, or one kernel; then two copies to factorise.
        n_matrices = 2 + (2 * n_folds if n_features <= n_rows else 1)
        entries = n_matrices * min(n_rows, n_features) ** 2 + len(data.y) * (n_rows + n_features)
        require_memory(entries * data.weight.dtype.itemsize, data, ADVICE)

    def alpha_max(self) -> Array:
        raise NotImplementedError("Ridge has no alpha at which its coefficients vanish.")

    def variances(self) -> Array:
        stretch = self.shared.stretch
        return (self._x_scale() * (1 if stretch is None else stretch[0])) ** 2

    def _x_scale(self) -> Array:
        if self.shared.sums is None:
            return fold_units(self.data, self.shared.train[:1])[1][0]
        return self.shared.moments.units.x_scale[0]

    def fit_folds(
        self, grid: Grid, finish: bool = False
    ) -> tuple[Callable[[int], FoldModels], None]:
        alphas, sums = self.alphas(grid), self.shared.sums
        n_coefficients = len(alphas) * len(self.data.y) * self.data.design.shape[1]
        # A spectrum's predictions hold the test rows as a dense block.
        too_large = math.prod(self.data.design.shape) > self.data.design.dense_entries
        few = sums is not None and (n_coefficients <= _FEW_COEFFICIENTS or too_large)

        def models(fold: int) -> FoldModels:
            training = training_set(self.shared, fold)
            if few or is_traced(self.shared.y, training.weight, alphas):
                return PathModels(self.data, training.path(training.coef(alphas)), sums, fold)
            return SpectralModels(training, training.safe_spectrum(alphas), alphas)

        return models, None

    def fit(self, grid: Grid, start: Path | None = None, finish: bool = True) -> Path:
        training = training_set(self.shared, 0)
        return training.path(training.coef(self.alphas(grid)))

    def alphas(self, grid: Grid) -> Array:
        """Return a grid as (candidates, targets or 1)."""
        return namespace(self.shared.y).asarray(grid.alphas[:, 0].T, self.shared.y.dtype)


class CertifiedDirectRidge(DirectRidge):
    """Ridge whose fits carry a measured gap."""

    def fit(self, grid: Grid, start: Path | None = None, finish: bool = True) -> Path:
        training, alphas = training_set(self.shared, 0), self.alphas(grid)
        coef, above = training.solve(alphas, lambda one: (one.coef, excess(training, alphas, one)))
        xp, design, y_variance = namespace(coef), self.data.design, variance(self.data)
        x_scale = self._x_scale()
        # The model is handed over in X's dtype, and for X as it was before the shift.
        eps = max(np.finfo(one.dtype).eps for one in (coef, design.X)).item()
        terms = coef * xp.hypot(x_scale, design.shift) * eps
        lost = xp.vecdot(terms, terms) + (coef @ design.shift * eps) ** 2
        # This is twice the gap of half the mean loss, which leaves room for its own error.
        gap = divide(above / training.weight.sum() + lost, y_variance)
        gap += _GAP_ROUNDINGS * np.finfo(coef.dtype).eps
        converged = is_certified(gap, xp.maximum(self.options.tol, least_tol(design.X.dtype)))
        converged &= is_finite(x_scale, y_variance)
        return training.path(coef)._replace(gap=gap, converged=converged)


class IterativeRidge(PathProblem):
    """Ridge by the elastic net's solvers, to the precision and the solution of a direct solve."""

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None:
        xp = namespace(options.tol, options.max_iter)
        options = options._replace(
            tol=xp.minimum(options.tol, _ITERATIVE_TOL),
            max_iter=xp.maximum(options.max_iter, _ITERATIVE_ROUNDS),
        )
        super().__init__(data, train, test, options)

    def _solve(self, folds: slice, grid: Grid, start: Path | None, finish: bool) -> Path:
        path = super()._solve(folds, grid, start, finish)
        if not is_csr(self.data.design.X) or grid.alphas.all():
            return path
        return least_norm(
            path, self.data, self.train[folds], grid.alphas[:, 0].T == 0, self.options
        )


def _can_project(data: Data, options: Options) -> bool:
    """Tell whether the unpenalised columns are known, and may be held dense."""
    if is_traced(options.penalty_factor):
        return False
    entries = len(data.weight) * len(free_columns(options))
    room = options.settings.chunk_bytes / (_FREE_COPIES * data.weight.dtype.itemsize)
    return entries <= max(data.design.dense_entries, room)


class RidgeProblem:
    """Minimises `sum(weight * residual**2) + alpha * sum(coef**2)`; see `Problem`.

    The elastic net's solvers take over where X is too large to factorise, or a trace hides which
    columns have no penalty.
    """

    direct: ClassVar[type[DirectRidge]] = DirectRidge

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None:
        kind = self._kind_for(data) if _can_project(data, options) else IterativeRidge
        self.data, self.is_direct = data, issubclass(kind, DirectRidge)
        self._route = kind(data, train, test, options)

    @classmethod
    def _kind_for(cls, data: Data) -> type[Problem]:
        if data.design.prefers_products:
            return IterativeRidge
        # In float32 even a direct solve can fall short.
        return CertifiedDirectRidge if data.weight.dtype == np.float32 else cls.direct

    @classmethod
    def bytes_per_fold(cls, data: Data, n_candidates: int) -> int:
        return cls._kind_for(data).bytes_per_fold(data, n_candidates)

    @classmethod
    def require_memory(cls, data: Data, n_folds: int, n_candidates: int) -> None:
        cls._kind_for(data).require_memory(data, n_folds, n_candidates)

    def alpha_max(self) -> Array:
        return self._route.alpha_max()

    def variances(self) -> Array:
        return self._route.variances()

    def fit_folds(
        self, grid: Grid, finish: bool = False
    ) -> tuple[Callable[[int], FoldModels], Path | None]:
        return self._route.fit_folds(grid, finish)

    def fit(self, grid: Grid, start: Path | None = None, finish: bool = True) -> Path:
        return self._route.fit(grid, start, finish)


class CertifiedRidgeProblem(RidgeProblem):
    """Ridge whose fits carry a measured gap by either route."""

    direct = CertifiedDirectRidge
