"""A banded fold as one kernel for each band, for X with more features than rows."""

from collections.abc import Callable

import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.units import shift_targets
from jaxreg._ridge.banded.systems import Bands, factorise, free_fit, shrunk_solutions
from jaxreg._runtime.arrays import Array, add_to_diagonal
from jaxreg._runtime.sharding import to_host


def wide_folds(data: Data, train: Array, test: Array, bands: Bands) -> list[WideFold]:
    folds: list[WideFold] = []
    for fold, stretch in enumerate(bands.stretch):
        # Only standardising gives each training set kernels of its own.
        if not folds or (stretch != folds[-1].stretch).any():
            kernels = np.stack([to_host(data.design.kernel(stretch * m)) for m in bands.members])
        folds.append(WideFold(data, train[fold], test[fold], kernels, bands, stretch))
    return folds


class WideFold:
    """See `BandedFold`. Rows are weighted, and rid of their fit by the unpenalised columns.

    The intercept is one of those columns.
    """

    def __init__(
        self,
        data: Data,
        train: Array,
        test: Array,
        kernels: Array,
        bands: Bands,
        stretch: Array,
    ) -> None:
        self.design, self.bands, self.stretch = data.design, bands, stretch
        train, test = train * to_host(data.weight), test * to_host(data.weight)
        self.rows, tested = np.flatnonzero(train), np.flatnonzero(test)
        self.root, test_root = train[self.rows] ** 0.5, (test[tested] / test.sum()) ** 0.5
        self.size = len(self.rows)

        values, self.free_coef = free_fit(data, train, bands)
        self.share = train / train.sum() * data.fit_intercept
        self.free = free = np.hstack([np.full((len(train), 1), float(data.fit_intercept)), values])
        # Values on all rows, times this, are their coefficients on `free`.
        self.onto_free = np.hstack([self.share[:, None], train[:, None] * values])

        def residual(values: Array) -> Array:
            return values - values @ self.onto_free @ free.T

        self.all_y, self.y_shift = map(to_host, shift_targets(data))
        y = residual(self.all_y)
        self.y, self.test_y = y[:, self.rows] * self.root, y[:, tested] * test_root
        kernels = residual(residual(kernels)[..., self.rows].mT) * self.root[:, None]
        self.kernels = kernels.take(self.rows, axis=-1) * self.root  # (bands, size, size)
        self.test_kernels = kernels.take(tested, axis=-1) * test_root  # (bands, size, test rows)

    def errors_along(self, gain: Array, multiples: Array) -> Array:
        vectors, duals = shrunk_solutions(np.tensordot(gain, self.kernels, 1), self.y, multiples)
        test_kernel, errors = vectors.T @ np.tensordot(gain, self.test_kernels, 1), []
        for targets, dual in duals:
            y = self.test_y[targets]
            residual = (dual @ test_kernel).reshape(-1, *y.shape) - y
            errors.append(np.vecdot(residual, residual))
        return np.concatenate(errors, axis=1)

    def _solver(self, gains: Array) -> Callable[[Array], Array]:
        return factorise(add_to_diagonal(np.tensordot(gains, self.kernels, 1), np.ones(())))

    def error(self, gains: Array, targets: Array) -> tuple[Array, Array]:
        solve, by_band = self._solver(gains), gains.T[:, :, None]
        dual = solve(self.y[targets])
        residual = (by_band * (dual @ self.test_kernels)).sum(axis=0) - self.test_y[targets]
        adjoint = by_band * (residual @ self.test_kernels.mT)
        adjoint -= by_band * (solve(adjoint.sum(axis=0)) @ self.kernels)
        return np.vecdot(residual, residual), 2 * np.vecdot(adjoint, dual).T

    def model(self, gains: Array, targets: Array) -> tuple[Array, Array]:
        dual = np.zeros((len(targets), len(self.free)))
        dual[:, self.rows] = self._solver(gains)(self.y[targets]) * self.root
        dual -= dual @ self.free @ self.onto_free.T
        coef = to_host(self.design.combine_rows(dual)) * gains[:, self.bands.codes]
        coef *= self.stretch**2
        rest = self.all_y[targets] - to_host(self.design.predict(coef, slice(None)))
        coef[:, self.bands.free] = rest @ self.onto_free[:, 1:] @ self.free_coef.T
        x_mean = to_host(self.design.combine_rows(self.share[None]))[0]
        return coef, self.all_y[targets] @ self.share - coef @ x_mean + self.y_shift[targets]
