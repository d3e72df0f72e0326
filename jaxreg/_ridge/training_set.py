"""Ridge on one fold, by the cheapest route that keeps its digits."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxreg._design.dense import ALL, Rows
from jaxreg._problems.result import Path
from jaxreg._ridge.shared import SharedProducts, checked_kernel
from jaxreg._ridge.spectral import (
    LeaveOneOut,
    Spectrum,
    cholesky_solve,
    coarseness,
    gram_spectrum,
    kernel_spectrum,
    lift_null_directions,
    stable_spectrum,
    tall_spectrum,
    wide_spectrum,
)
from jaxreg._runtime.arrays import (
    Array,
    as_slice,
    assign,
    branch,
    chunks,
    divide,
    is_traced,
    namespace,
    on_host,
)
from jaxreg._runtime.parallel import matmul


class RidgeSolution(NamedTuple):
    """Coefficients, and what the route that found them leaves for a certificate."""

    coef: Array  # (candidates, targets, features)
    dual: Array | None  # (candidates, targets, rows) if they are a combination of Z's rows
    spectrum: Spectrum | None  # None after a Cholesky solve
    trusted: bool  # whether a Gram matrix or kernel was accurate enough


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

    def null_basis(self) -> Array:
        """Return orthonormal columns that span what has been projected out of Z and y."""
        return (self.share[self.rows] ** 0.5)[:, None]

    def cancelled(self) -> Array:
        """Return the norm of what that took off ZᵀZ or ZZᵀ. It is large for a fold far away."""
        if self.shared.sums is not None:
            return 0
        return self.share @ self.all_products @ self.share * self.weight.sum()

    def cancelled_diagonal(self) -> Array:
        """Return the same for the diagonal, on all rows, where centring takes little."""
        return 0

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

    def own_kernel(self) -> Array:
        """Return ZZᵀ."""
        return self.kernel(self.rows) * self.root[:, None]

    def spectrum(self) -> Spectrum:
        """Decompose ZᵀZ or ZZᵀ, whichever is smaller."""
        if self.shared.sums is not None:
            return gram_spectrum(*self.normal_equations())
        return kernel_spectrum(self.own_kernel(), self.y(), self.root, self.null_basis())

    def rows_of(self, part: slice) -> Rows:
        """Return where some of Z's rows are in X."""
        whole = part.indices(len(self.root)) == (0, len(self.root), 1)
        return self.rows if whole else np.arange(len(self.weight))[self.rows][part]

    def block(self, mean: Array, part: slice = ALL, features: slice = ALL) -> Array:
        """Return a dense block of Z, given `x_mean`."""
        block = self.data.design.rows(self.rows_of(part), features)
        block -= mean[features]
        block *= self.root[part, None]
        if self.stretch is not None:
            block *= self.stretch[features]
        return block

    def size(self) -> Array:
        """Return the norms of Z's columns before centring, on which their rounding depends."""
        design, n_rows = self.data.design, len(self.root)
        parts = chunks(n_rows, int(min(design.dense_entries / design.shape[1], n_rows)))
        squares = sum(
            self.root[part] ** 2 @ (design.rows(self.rows_of(part)) + design.shift) ** 2
            for part in parts
        )
        return self.stretched(squares**0.5) * coarseness(design.X, self.root)

    def stable_spectrum(self) -> Spectrum:
        """Decompose Z, or the triangle of its QR factorisation if it may not be dense at once."""
        mean = self.x_mean()
        y, size, limit = self.y(), self.size(), self.data.design.dense_entries
        n_rows, n_features = len(self.root), len(size)
        if n_rows * n_features <= limit:
            return stable_spectrum(self.block(mean), y, size)
        if self.shared.sums is None:
            parts = chunks(n_features, int(limit // n_rows))
            return wide_spectrum((self.block(mean, features=part) for part in parts), y, size)
        parts = chunks(n_rows, int(limit // n_features))
        return tall_spectrum(((self.block(mean, part), y[:, part]) for part in parts), size, n_rows)

    def safe_spectrum(self, alphas: Array) -> Spectrum:
        spectrum = self.spectrum()
        trusted = spectrum.is_accurate(alphas.min(), self.cancelled())
        return self.stable_spectrum() if is_traced(trusted) or not trusted else spectrum

    def combine_rows(self, dual: Array) -> Array:
        """Return `dual @ Z`, before Z is stretched."""
        xp = namespace(dual)
        flat = dual.reshape(-1, dual.shape[-1]) * self.root
        weights = -xp.outer(flat.sum(axis=1), self.share)
        weights = assign(weights, (slice(None), self.rows), weights[:, self.rows] + flat)
        return self.data.design.combine_rows(weights).reshape(*dual.shape[:-1], -1)

    def rotated(self, spectrum: Spectrum, rows: Rows) -> Array:
        """Return these rows of X, centred, times V."""
        if spectrum.right is None:
            return divide(matmul(self.kernel(rows), spectrum.left), spectrum.eigenvalues**0.5)
        right = self.stretched(spectrum.right.T)
        rotated = self.data.design.predict(right, rows).T
        rotated -= right @ self.x_mean()
        return rotated

    def baseline(self, rows: Rows, targets: slice) -> Array:
        """Return the predictions under an endless penalty, (targets, rows or 1)."""
        return self.y_mean[targets, None]

    def leverage(self, part: slice) -> Array:
        """Return that of some of Z's rows, under an endless penalty."""
        return self.share[self.rows][part]

    def mended(
        self, parts: LeaveOneOut, spectrum: Spectrum, part: slice, unit: Array
    ) -> LeaveOneOut:
        """Mend the residuals of the rows whose `leverage` is one, for y in this `unit`."""
        return parts

    def completed(self, coef: Array) -> Array:
        """Add the coefficients of the columns that were projected out."""
        return coef

    def _from_dual(self, dual: Array) -> Array:
        return self.completed(self.stretched(self.stretched(self.combine_rows(dual))))

    def solved_by(self, spectrum: Spectrum, alphas: Array, trusted: bool = False) -> RidgeSolution:
        components = spectrum.components(alphas)
        if spectrum.right is not None:
            coef = self.completed(times(components, self.stretched(spectrum.right.T)))
            return RidgeSolution(coef, None, spectrum, trusted)
        assert spectrum.left is not None
        dual = times(divide(components, spectrum.eigenvalues**0.5), spectrum.left.T)
        return RidgeSolution(self._from_dual(dual), dual, spectrum, trusted)

    def solve[Result](self, alphas: Array, then: Callable[[RidgeSolution], Result]) -> Result:
        """Solve for alphas (candidates, targets or 1). `then` runs within the route taken."""
        tall = self.shared.sums is not None
        if alphas.size > 1:
            spectrum = self.spectrum()
            accurate = spectrum.is_accurate(alphas.min(), self.cancelled())
        else:
            matrix, right = self.normal_equations() if tall else (self.own_kernel(), self.y())
            matrix = matrix if tall else lift_null_directions(matrix, self.root, self.null_basis())
            found, accurate = cholesky_solve(matrix, right, alphas[0, 0], self.cancelled_diagonal())

        def quick() -> RidgeSolution:
            if alphas.size > 1:
                return self.solved_by(spectrum, alphas, trusted=True)
            if tall:
                return RidgeSolution(self.completed(self.stretched(found[None])), None, None, True)
            return RidgeSolution(self._from_dual(found[None]), found[None], None, True)

        return branch(
            accurate,
            lambda: then(quick()),
            lambda: then(self.solved_by(self.stable_spectrum(), alphas)),
        )

    def coef(self, alphas: Array) -> Array:
        """Return (candidates, targets, features)."""
        return self.solve(alphas, lambda solved: solved.coef)

    def path(self, coef: Array) -> Path:
        """Add the intercepts. A direct solve leaves no gap but rounding."""
        xp, level = namespace(coef), self.y_mean - coef @ self.x_mean()
        ones = xp.ones(level.shape, xp.int32)
        return Path(coef, level, xp.zeros_like(level), ones, xp.isfinite(level))


def times(stack: Array, matrix: Array) -> Array:
    """Multiply a stack of matrices by one matrix, in a single product."""
    return matmul(stack.reshape(-1, stack.shape[-1]), matrix).reshape(*stack.shape[:-1], -1)
