"""Ridge for every fold, alpha and target, by the cheapest route that keeps its digits."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxreg._arrays import (
    Array,
    as_slice,
    assign,
    branch,
    chunks,
    concatenate,
    divide,
    is_traced,
    namespace,
)
from jaxreg._parallel import PASS, matmul, parallel_map
from jaxreg._paths.grid import Grid
from jaxreg._paths.least_squares import LeastSquaresProblem
from jaxreg._paths.memory import ADVICE, require_memory
from jaxreg._paths.problem import FoldModels, PathModels, target_chunks
from jaxreg._paths.result import Options, Path
from jaxreg._problem.design import Data, Rows
from jaxreg._problem.magnitudes import check_squares
from jaxreg._problem.moments import FoldSums, column_units, is_finite, shift_targets, variance
from jaxreg._solvers.spectral import (
    Spectrum,
    cholesky_solve,
    gram_spectrum,
    kernel_spectrum,
    lift_null_directions,
    stable_spectrum,
    tall_spectrum,
    wide_spectrum,
)

# Up to this many coefficients in a fold, forming them is the quickest way to their scores.
_FEW_COEFFICIENTS = 2**20
# Where iteration stands in for a direct solve: the gap of a point on a path, and the most rounds.
_ITERATIVE_TOL, _ITERATIVE_ROUNDS = 1e-14, 1000


class TrainingSet:
    """One fold's weighted, centred design Z and targets, in the forms that the routes need."""

    def __init__(self, problem: "RidgeProblem", fold: int) -> None:
        self.problem, self.fold, self.data = problem, fold, problem.data
        self.weight = problem.train[fold] * self.data.weight
        self.rows: Rows = slice(None)
        if not is_traced(self.weight):
            self.rows = as_slice(np.flatnonzero(self.weight))
        self.root = namespace(self.weight).sqrt(self.weight[self.rows])
        # Centring subtracts this combination of the rows.
        self.share = self.weight / self.weight.sum() * self.data.fit_intercept
        if problem.sums is None:
            self.y_mean = problem.y @ self.share + problem.y_shift
        else:
            self.y_mean = problem.moments.units.y_mean[fold]

    def y(self) -> Array:
        return (
            self.problem.y[:, self.rows] - (self.y_mean - self.problem.y_shift)[:, None]
        ) * self.root

    def x_mean(self) -> Array:
        if self.problem.sums is None:
            return self.data.design.combine_rows(self.share[None])[0]
        return self.problem.moments.units.x_mean[self.fold]

    def normal_equations(self) -> tuple[Array, Array]:
        """Return ZᵀZ and yᵀZ."""
        units, gram, xy = self.problem.moments
        return gram[self.fold] * units.total[self.fold], xy[self.fold] * units.total[self.fold]

    def kernel(self, rows: Rows) -> Array:
        """Return the products of these rows, centred, with the rows of Z."""
        kernel = self.problem.kernel
        with_mean = kernel @ self.share
        centred = kernel[rows][:, self.rows] - with_mean[self.rows]
        centred -= (with_mean[rows] - self.share @ with_mean)[:, None]
        centred *= self.root
        return centred

    def spectrum(self) -> Spectrum:
        """Decompose ZᵀZ or ZZᵀ, whichever is smaller."""
        if self.problem.sums is not None:
            return gram_spectrum(*self.normal_equations())
        kernel = self.kernel(self.rows) * self.root[:, None]
        return kernel_spectrum(kernel, self.y(), self.root, self.data.fit_intercept)

    def stable_spectrum(self) -> Spectrum:
        xp, design = namespace(self.root), self.data.design
        if len(self.root) * design.shape[1] > design.dense_entries:
            return self._spectrum_in_blocks()
        Z = design.rows(self.rows)
        size = xp.sqrt(self.root**2 @ (Z + design.shift) ** 2)
        Z -= self.x_mean()
        Z *= self.root[:, None]
        return stable_spectrum(Z, self.y(), size)

    def _spectrum_in_blocks(self) -> Spectrum:
        """Decompose the triangle of a QR factorisation, for a Z that may not be dense at once."""
        design, total, y = self.data.design, self.weight.sum(), self.y()
        (mean,), (scale,) = column_units(self.data, self.weight[None] / total)
        size = total**0.5 * np.hypot(scale, mean + design.shift)
        rows = np.flatnonzero(self.weight)

        def block(part: slice = slice(None), features: slice = slice(None)) -> Array:
            return (design.rows(rows[part], features) - mean[features]) * self.root[part, None]

        if self.problem.sums is None:
            parts = chunks(len(mean), int(design.dense_entries // len(rows)))
            return wide_spectrum((block(features=part) for part in parts), y, size)
        parts = chunks(len(rows), int(design.dense_entries // len(mean)))
        return tall_spectrum(((block(part), y[:, part]) for part in parts), size, len(rows))

    def trusts(self, spectrum: Spectrum, alphas: Array) -> Array:
        """Tell whether `spectrum()` will do. It may not for a fold far from the other rows."""
        squared_mean = 0
        if self.problem.sums is None:
            squared_mean = self.share @ self.problem.kernel @ self.share
        return spectrum.is_accurate(alphas.min(), squared_mean * self.weight.sum())

    def safe_spectrum(self, alphas: Array) -> Spectrum:
        spectrum = self.spectrum()
        return spectrum if self.trusts(spectrum, alphas) else self.stable_spectrum()

    def combine_rows(self, dual: Array) -> Array:
        """Return `dual @ Z`."""
        xp = namespace(dual)
        flat = dual.reshape(-1, dual.shape[-1]) * self.root
        weights = -xp.outer(flat.sum(axis=1), self.share)
        weights = assign(weights, (slice(None), self.rows), weights[:, self.rows] + flat)
        return self.data.design.combine_rows(weights).reshape(*dual.shape[:-1], -1)

    def coef_from(self, spectrum: Spectrum, alphas: Array) -> Array:
        components = spectrum.components(alphas)
        if spectrum.right is not None:
            return _times(components, spectrum.right.T)
        assert spectrum.left is not None
        return self.combine_rows(
            _times(divide(components, spectrum.eigenvalues**0.5), spectrum.left.T)
        )

    def coef(self, alphas: Array) -> Array:
        """Return (candidates, targets, features), for alphas (candidates, targets or 1)."""
        if alphas.size > 1:
            spectrum = self.spectrum()
            accurate = self.trusts(spectrum, alphas)
            quick = functools.partial(self.coef_from, spectrum, alphas)
        elif self.problem.sums is not None:
            coef, accurate = cholesky_solve(*self.normal_equations(), alphas[0, 0])
            quick = functools.partial(namespace(coef).asarray, coef[None])
        else:
            kernel = self.kernel(self.rows) * self.root[:, None]
            kernel = lift_null_directions(kernel, self.root, self.data.fit_intercept)
            dual, accurate = cholesky_solve(kernel, self.y(), alphas[0, 0])
            quick = functools.partial(self.combine_rows, dual[None])
        return branch(accurate, quick, lambda: self.coef_from(self.stable_spectrum(), alphas))

    def path(self, coef: Array) -> Path:
        """Add the intercepts. A direct solve leaves no gap but rounding."""
        xp, level = namespace(coef), self.y_mean - coef @ self.x_mean()
        ones = xp.ones(level.shape, xp.int32)
        return Path(coef, level, xp.zeros_like(level), ones, xp.isfinite(level))


def _times(stack: Array, matrix: Array) -> Array:
    """Multiply a stack of matrices by one matrix, in a single product."""
    return matmul(stack.reshape(-1, stack.shape[-1]), matrix).reshape(*stack.shape[:-1], -1)


def magnitude(y: Array) -> Array:
    """Return a unit in which the squares of residuals stay within the range of float32."""
    largest = abs(y).max()
    return namespace(y).where(largest > np.finfo(np.float32).tiny, largest, 1)


class SpectralModels:
    """A fold's models, as a spectrum. Predictions never pass through the coefficients."""

    def __init__(self, training: TrainingSet, spectrum: Spectrum, alphas: Array) -> None:
        self.training, self.spectrum, self.alphas = training, spectrum, alphas
        self._latest: tuple[Rows | None, Array] = (None, None)

    def rotated(self, rows: Rows) -> Array:
        """Return these rows, centred, times V."""
        training, spectrum = self.training, self.spectrum
        if spectrum.right is None:
            return divide(matmul(training.kernel(rows), spectrum.left), spectrum.eigenvalues**0.5)
        rotated = training.data.design.predict(spectrum.right.T, rows).T
        rotated -= training.x_mean() @ spectrum.right
        return rotated

    def _centred(self, rows: Rows, targets: slice) -> Array:
        """Predict y less its training mean, in the precision of X."""
        dtype = self.training.data.design.X.dtype
        if rows is not self._latest[0]:
            self._latest = rows, self.rotated(rows).astype(dtype, copy=False)
        spectrum = self.spectrum._replace(moment=self.spectrum.moment[targets])
        return _times(spectrum.components(self.alphas).astype(dtype, copy=False), self._latest[1].T)

    def predict(self, rows: Rows, targets: slice) -> Array:
        return self._centred(rows, targets) + self.training.y_mean[targets, None]

    def test_error(self, rows: Rows, weight: Array) -> Array:
        xp, training = namespace(weight), self.training
        y = training.data.y[:, rows] - training.y_mean[:, None]
        unit = magnitude(y)
        root = xp.sqrt(weight / weight.sum()) / unit

        def error(targets: slice) -> Array:
            residual = self._centred(rows, targets)
            residual -= y[targets].astype(residual.dtype)
            residual *= root.astype(residual.dtype)
            return xp.vecdot(residual, residual)

        parts = target_chunks(len(y), len(self.alphas), len(weight))
        self._centred(rows, slice(1))  # The rows are rotated once, before the threads start.
        errors = parallel_map(error, parts, y.size * len(self.alphas) * 4 * PASS)
        return concatenate(list(errors), axis=1) * unit**2

    def path(self) -> Path:
        return self.training.path(self.training.coef_from(self.spectrum, self.alphas))


class RidgeProblem:
    """Minimises `sum(weight * residual**2) + alpha * sum(coef**2)`; see `Problem`."""

    def __new__(cls, data: Data, train: Array, test: Array, options: Options) -> Any:
        """Hand the problem to the elastic net's solvers if it is too large to factorise."""
        if not cls._iterates(data):
            return super().__new__(cls)
        tol, max_iter = min(options.tol, _ITERATIVE_TOL), max(options.max_iter, _ITERATIVE_ROUNDS)
        return LeastSquaresProblem(data, train, test, options._replace(tol=tol, max_iter=max_iter))

    @staticmethod
    def _iterates(data: Data) -> bool:
        return data.design.prefers_products

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None:
        self.data, self.train, self.sums = data, train, None
        self.y, self.y_shift = shift_targets(data)
        n_rows, n_features = data.design.shape
        if n_features <= n_rows:
            self.sums = FoldSums(data, train, test)
            self.moments = self.sums.training_moments()
        else:
            self.kernel = data.design.kernel()
            # Only X as a whole need be in range: a negligible column adds nothing to a kernel.
            squares, largest = self.kernel.diagonal().max(), data.design.largest
            check_squares("X", squares, lambda _: largest(slice(None)).max(keepdims=True))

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

    def fit_folds(self, grid: Grid) -> tuple[Callable[[int], FoldModels], None]:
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
            x_scale, gradient = units.x_scale[0], _times(path.coef, gram[0]) - xy[0]
        l2 = self.alphas(grid) / total
        gradient = gradient + l2[:, :, None] * path.coef
        y_scale = variance(self.data) ** 0.5
        violation = divide(divide(abs(gradient), x_scale).max(axis=-1), y_scale)
        gap = xp.where(
            l2 > 0, divide(xp.vecdot(gradient, gradient), 2 * l2 * y_scale**2), violation
        )
        floor = 64 * np.finfo(gap.dtype).eps * (1 + divide(abs(path.coef) @ x_scale, y_scale))
        converged = ((gap <= self.tol) | (violation <= floor)) & is_finite(x_scale, y_scale)
        return path._replace(gap=gap, converged=converged)
