"""A banded fold as Gram matrices, for X with no more features than rows."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.moments import FoldSums, Moments
from jaxreg._design.units import Units
from jaxreg._ridge.banded.systems import Bands, factorise, free_fit, shrunk_solutions
from jaxreg._runtime.arrays import add_to_diagonal, select
from jaxreg._runtime.sharding import to_host

# An error is a difference of sums, and is not known to better than this share of them.
_ROUNDING = 1e-14


def tall_folds(data: Data, train: np.ndarray, test: np.ndarray, bands: Bands) -> list[TallFold]:
    trained, tested = (
        jax.tree.map(to_host, FoldSums(data, sets, sets).training_moments())
        for sets in (train, test)
    )
    weight = to_host(data.weight)
    return [
        TallFold(
            data,
            _Rows(train[fold] * weight, select(trained, fold)),
            _Rows(test[fold] * weight, select(tested, fold)),
            bands,
            stretch,
        )
        for fold, stretch in enumerate(bands.stretch)
    ]


class _Rows(NamedTuple):
    weight: np.ndarray
    moments: Moments

    def products(self, data: Data, values: np.ndarray, units: Units) -> tuple[np.ndarray, ...]:
        """Return the mean products of `values` with X and y, around `units`, and themselves."""
        weighted = values.T * (self.weight / self.weight.sum())
        if not len(weighted):
            return np.zeros((0, len(units.x_mean))), np.zeros((len(data.y), 0)), np.zeros((0, 0))
        with_x = to_host(data.design.combine_rows(weighted))
        with_y = (to_host(data.y) - units.y_mean[:, None]) @ weighted.T
        return with_x - np.outer(weighted.sum(axis=1), units.x_mean), with_y, weighted @ values


class TallFold:
    """See `BandedFold`. Columns are stretched, and like y rid of their fit by the unpenalised."""

    def __init__(
        self, data: Data, train: _Rows, test: _Rows, bands: Bands, stretch: np.ndarray
    ) -> None:
        self.units = units = train.moments.units
        self.codes, self.members, self.size = bands.codes, bands.members, len(stretch)
        self.free, self.stretch = bands.free, stretch * (units.x_scale > 0)
        values, self.free_coef = free_fit(data, train.weight / units.total, bands)
        self.x_fit, self.y_fit, _ = train.products(data, values, units)
        both = np.outer(self.stretch, self.stretch)
        self.gram = (train.moments.gram - self.x_fit.T @ self.x_fit) * both * units.total
        self.xy = (train.moments.xy - self.y_fit @ self.x_fit) * self.stretch * units.total

        # The test rows' moments, around the means of the training rows.
        own, gram, xy = test.moments
        x_gap, y_gap = own.x_mean - units.x_mean, own.y_mean - units.y_mean
        gram, xy = gram + np.outer(x_gap, x_gap), xy + np.outer(y_gap, x_gap)
        yy = own.y_scale**2 + y_gap**2
        with_x, with_y, squares = test.products(data, values, units)
        x_left, y_left = with_x - squares @ self.x_fit, with_y - self.y_fit @ squares
        self.test_gram = (gram - self.x_fit.T @ x_left - with_x.T @ self.x_fit) * both
        self.test_xy = (xy - self.y_fit @ x_left - with_y @ self.x_fit) * self.stretch
        self.test_yy, self.floor = yy - np.vecdot(self.y_fit, y_left + with_y), _ROUNDING * yy

    def errors_along(self, gain: np.ndarray, multiples: np.ndarray) -> np.ndarray:
        root = gain[self.codes] ** 0.5
        gram = self.gram * np.outer(root, root)
        vectors, solutions = shrunk_solutions(gram, self.xy * root, multiples)
        vectors *= root[:, None]
        test_gram, test_xy = vectors.T @ self.test_gram @ vectors, self.test_xy @ vectors
        shape, errors = (len(multiples), -1, self.size), []
        for targets, solution in solutions:
            slope = (solution @ test_gram).reshape(shape) - 2 * test_xy[targets]
            errors.append(self.test_yy[targets] + np.vecdot(slope, solution.reshape(shape)))
        return np.maximum(np.concatenate(errors, axis=1), self.floor)

    def _solver(self, gains: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        grams = np.repeat(self.gram[None], len(gains), axis=0)
        return factorise(add_to_diagonal(grams, 1 / gains[:, self.codes]))

    def error(self, gains: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        solve, test_xy = self._solver(gains), self.test_xy[targets]
        solution = solve(self.xy[targets])
        slope = solution @ self.test_gram - test_xy
        error = self.test_yy[targets] + np.vecdot(slope - test_xy, solution)
        gradient = 2 * (solve(slope) * solution) @ self.members.T / gains
        return np.maximum(error, self.floor[targets]), gradient

    def model(self, gains: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        coef = self._solver(gains)(self.xy[targets]) * self.stretch
        coef[:, self.free] = (self.y_fit[targets] - coef @ self.x_fit.T) @ self.free_coef.T
        return coef, self.units.y_mean[targets] - coef @ self.units.x_mean
