"""Ridge on one fold, by the cheapest route that keeps its digits."""

import functools

import numpy as np

from jaxreg._arrays import (
    Array,
    as_slice,
    assign,
    branch,
    chunks,
    divide,
    namespace,
    on_host,
)
from jaxreg._parallel import matmul
from jaxreg._paths.result import Path
from jaxreg._paths.ridge_shared import SharedProducts, checked_kernel
from jaxreg._problem.design import Rows
from jaxreg._problem.units import column_units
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


class TrainingSet:
    """One fold's weighted, centred design Z and targets, in the forms that the routes need.

    Z's columns are stretched so that all have the same penalty. Coefficients are those of X.
    """

    def __init__(self, shared: SharedProducts, fold: int) -> None:
        self.shared, self.fold, self.data = shared, fold, shared.data
        self.weight = shared.train[fold] * self.data.weight
        self.rows: Rows = slice(None)
        if on_host(self.weight):
            self.rows = as_slice(np.flatnonzero(self.weight))
        self.root = namespace(self.weight).sqrt(self.weight[self.rows])
        # Centring subtracts this combination of the rows.
        self.share = self.weight / self.weight.sum() * self.data.fit_intercept
        self.stretch = None if shared.stretch is None else shared.stretch[fold]
        if shared.sums is None:
            self.y_mean = shared.y @ self.share + shared.y_shift
        else:
            self.y_mean = shared.moments.units.y_mean[fold]

    def stretched(self, array: Array) -> Array:
        return array if self.stretch is None else array * self.stretch

    @functools.cached_property
    def all_products(self) -> Array:
        """The kernel of all rows, uncentred. Folds share it unless they are scaled apart."""
        kernel = self.shared.kernel
        return checked_kernel(self.data, self.stretch) if kernel is None else kernel

    def y(self) -> Array:
        mean = self.y_mean - self.shared.y_shift
        return (self.shared.y[:, self.rows] - mean[:, None]) * self.root

    def x_mean(self) -> Array:
        if self.shared.sums is None:
            return self.data.design.combine_rows(self.share[None])[0]
        return self.shared.moments.units.x_mean[self.fold]

    def normal_equations(self) -> tuple[Array, Array]:
        """Return ZᵀZ and yᵀZ."""
        units, gram, xy = self.shared.moments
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

    def _own_kernel(self) -> Array:
        """Return ZZᵀ."""
        return self.kernel(self.rows) * self.root[:, None]

    def spectrum(self) -> Spectrum:
        """Decompose ZᵀZ or ZZᵀ, whichever is smaller."""
        if self.shared.sums is not None:
            return gram_spectrum(*self.normal_equations())
        return kernel_spectrum(self._own_kernel(), self.y(), self.root, self.data.fit_intercept)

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

        if self.shared.sums is None:
            parts = chunks(len(mean), int(design.dense_entries // len(rows)))
            return wide_spectrum((block(features=part) for part in parts), y, size)
        parts = chunks(len(rows), int(design.dense_entries // len(mean)))
        return tall_spectrum(((block(part), y[:, part]) for part in parts), size, len(rows))

    def trusts(self, spectrum: Spectrum, alphas: Array) -> Array:
        """Tell whether `spectrum()` will do. It may not for a fold far from the other rows."""
        squared_mean = 0
        if self.shared.sums is None:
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
        elif self.shared.sums is not None:
            coef, accurate = cholesky_solve(*self.normal_equations(), alphas[0, 0])
            quick = functools.partial(self.stretched, coef[None])
        else:
            kernel = lift_null_directions(self._own_kernel(), self.root, self.data.fit_intercept)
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
