"""Ridge on one fold, by the cheapest route that keeps its digits."""

import functools
from typing import TYPE_CHECKING

import numpy as np

from jaxreg._arrays import (
    Array,
    as_slice,
    assign,
    branch,
    chunks,
    concatenate,
    divide,
    namespace,
    on_host,
)
from jaxreg._parallel import PASS, matmul, parallel_map
from jaxreg._paths.problem import target_chunks
from jaxreg._paths.result import Path
from jaxreg._problem.design import Data, Rows
from jaxreg._problem.magnitudes import check_squares
from jaxreg._problem.moments import column_units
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

if TYPE_CHECKING:
    from jaxreg._paths.ridge import RidgeProblem


def checked_kernel(data: Data, stretch: Array | None) -> Array:
    kernel = data.design.kernel(stretch)
    # Only X as a whole need be in range: a negligible column adds nothing to a kernel.
    squares, largest = kernel.diagonal().max(), data.design.largest
    check_squares("X", squares, lambda _: largest(slice(None)).max(keepdims=True))
    return kernel


class TrainingSet:
    """One fold's weighted, centred design Z and targets, in the forms that the routes need.

    Z's columns are stretched so that all have the same penalty. Coefficients are those of X.
    """

    def __init__(self, problem: "RidgeProblem", fold: int) -> None:
        self.problem, self.fold, self.data = problem, fold, problem.data
        self.weight = problem.train[fold] * self.data.weight
        self.rows: Rows = slice(None)
        if on_host(self.weight):
            self.rows = as_slice(np.flatnonzero(self.weight))
        self.root = namespace(self.weight).sqrt(self.weight[self.rows])
        # Centring subtracts this combination of the rows.
        self.share = self.weight / self.weight.sum() * self.data.fit_intercept
        self.stretch = None if problem.stretch is None else problem.stretch[fold]
        if problem.sums is None:
            self.y_mean = problem.y @ self.share + problem.y_shift
        else:
            self.y_mean = problem.moments.units.y_mean[fold]

    def stretched(self, array: Array) -> Array:
        return array if self.stretch is None else array * self.stretch

    @functools.cached_property
    def all_products(self) -> Array:
        """The kernel of all rows, uncentred. Folds share it unless they are scaled apart."""
        shared = self.problem.kernel
        return checked_kernel(self.data, self.stretch) if shared is None else shared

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
        gram, xy = (self.stretched(one[self.fold] * units.total[self.fold]) for one in (gram, xy))
        return self.stretched(gram.T).T, xy

    def kernel(self, rows: Rows) -> Array:
        """Return the products of these rows, centred, with the rows of Z."""
        kernel = self.all_products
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
        return stable_spectrum(self.stretched(Z), self.y(), self.stretched(size))

    def _spectrum_in_blocks(self) -> Spectrum:
        """Decompose the triangle of a QR factorisation, for a Z that may not be dense at once."""
        design, total, y = self.data.design, self.weight.sum(), self.y()
        (mean,), (scale,) = column_units(self.data, self.weight[None] / total)
        stretch = self.stretched(np.ones_like(mean))
        size = total**0.5 * np.hypot(scale, mean + design.shift) * stretch
        rows = np.flatnonzero(self.weight)

        def block(part: slice = slice(None), features: slice = slice(None)) -> Array:
            centred = design.rows(rows[part], features) - mean[features]
            centred *= self.root[part, None]
            centred *= stretch[features]
            return centred

        if self.problem.sums is None:
            parts = chunks(len(mean), int(design.dense_entries // len(rows)))
            return wide_spectrum((block(features=part) for part in parts), y, size)
        parts = chunks(len(rows), int(design.dense_entries // len(mean)))
        return tall_spectrum(((block(part), y[:, part]) for part in parts), size, len(rows))

    def trusts(self, spectrum: Spectrum, alphas: Array) -> Array:
        """Tell whether `spectrum()` will do. It may not for a fold far from the other rows."""
        squared_mean = 0
        if self.problem.sums is None:
            squared_mean = self.share @ self.all_products @ self.share
        return spectrum.is_accurate(alphas.min(), squared_mean * self.weight.sum())

    def safe_spectrum(self, alphas: Array) -> Spectrum:
        spectrum = self.spectrum()
        return spectrum if self.trusts(spectrum, alphas) else self.stable_spectrum()

    def combine_rows(self, dual: Array) -> Array:
        """Return `dual @ Z`, before Z is stretched."""
        xp = namespace(dual)
        flat = dual.reshape(-1, dual.shape[-1]) * self.root
        weights = -xp.outer(flat.sum(axis=1), self.share)
        weights = assign(weights, (slice(None), self.rows), weights[:, self.rows] + flat)
        return self.data.design.combine_rows(weights).reshape(*dual.shape[:-1], -1)

    def _from_dual(self, dual: Array) -> Array:
        return self.stretched(self.stretched(self.combine_rows(dual)))

    def coef_from(self, spectrum: Spectrum, alphas: Array) -> Array:
        components = spectrum.components(alphas)
        if spectrum.right is not None:
            return times(components, self.stretched(spectrum.right.T))
        assert spectrum.left is not None
        return self._from_dual(
            times(divide(components, spectrum.eigenvalues**0.5), spectrum.left.T)
        )

    def coef(self, alphas: Array) -> Array:
        """Return (candidates, targets, features), for alphas (candidates, targets or 1)."""
        if alphas.size > 1:
            spectrum = self.spectrum()
            accurate = self.trusts(spectrum, alphas)
            quick = functools.partial(self.coef_from, spectrum, alphas)
        elif self.problem.sums is not None:
            coef, accurate = cholesky_solve(*self.normal_equations(), alphas[0, 0])
            quick = functools.partial(self.stretched, coef[None])
        else:
            kernel = self.kernel(self.rows) * self.root[:, None]
            kernel = lift_null_directions(kernel, self.root, self.data.fit_intercept)
            dual, accurate = cholesky_solve(kernel, self.y(), alphas[0, 0])
            quick = functools.partial(self._from_dual, dual[None])
        return branch(accurate, quick, lambda: self.coef_from(self.stable_spectrum(), alphas))

    def path(self, coef: Array) -> Path:
        """Add the intercepts. A direct solve leaves no gap but rounding."""
        xp, level = namespace(coef), self.y_mean - coef @ self.x_mean()
        ones = xp.ones(level.shape, xp.int32)
        return Path(coef, level, xp.zeros_like(level), ones, xp.isfinite(level))


def times(stack: Array, matrix: Array) -> Array:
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
        right = training.stretched(spectrum.right.T)
        rotated = training.data.design.predict(right, rows).T
        rotated -= right @ training.x_mean()
        return rotated

    def _centred(self, rows: Rows, targets: slice) -> Array:
        """Predict y less its training mean, in the precision of X."""
        dtype = self.training.data.design.X.dtype
        if rows is not self._latest[0]:
            self._latest = rows, self.rotated(rows).astype(dtype, copy=False)
        spectrum = self.spectrum._replace(moment=self.spectrum.moment[targets])
        return times(spectrum.components(self.alphas).astype(dtype, copy=False), self._latest[1].T)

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
