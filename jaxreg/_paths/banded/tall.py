"""A banded fold as Gram matrices, for X with no more features than rows."""

from collections.abc import Callable

import jax
import numpy as np

from jaxreg._arrays import add_to_diagonal, select
from jaxreg._paths.banded.systems import Bands, factorise, pseudo_inverse, shrunk_solutions
from jaxreg._problem.design import Data
from jaxreg._problem.moments import FoldSums, Moments
from jaxreg._sharding import to_host

# An error is a difference of sums, and is not known to better than this share of them.
_ROUNDING = 1e-14


def tall_folds(data: Data, train: np.ndarray, test: np.ndarray, bands: Bands) -> list[TallFold]:
    trained, tested = (
        jax.tree.map(to_host, FoldSums(data, sets, sets).training_moments())
        for sets in (train, test)
    )
    return [
        TallFold(select(trained, fold), select(tested, fold), bands, stretch)
        for fold, stretch in enumerate(bands.stretch)
    ]


class TallFold:
    """See `BandedFold`. The coefficients are `solution @ basis + base`.

    `base` fits y by the unpenalised columns, and `basis` holds the other columns, stretched, less
    their fit by those.
    """

    def __init__(self, train: Moments, test: Moments, bands: Bands, stretch: np.ndarray) -> None:
        self.units, self.codes, self.members = train.units, bands.codes, bands.members
        self.size, free = len(stretch), bands.free
        varies = train.units.x_scale > 0
        gram, xy = train.gram * np.outer(varies, varies), train.xy
        by_free = pseudo_inverse(gram[free][:, free])
        basis, base = np.eye(self.size), np.zeros_like(xy)
        basis[:, free] -= gram[:, free] @ by_free
        basis *= (stretch * varies)[:, None]
        base[:, free] = xy[:, free] @ by_free
        self.basis, self.base = basis, base
        self.gram = basis @ gram @ basis.T * train.units.total
        self.xy = xy @ basis.T * train.units.total

        # The test rows' moments, around the means of the training rows.
        x_gap, y_gap = (
            test.units.x_mean - train.units.x_mean,
            test.units.y_mean - train.units.y_mean,
        )
        gram, xy = test.gram + np.outer(x_gap, x_gap), test.xy + np.outer(y_gap, x_gap)
        yy = test.units.y_scale**2 + y_gap**2
        self.test_gram, self.test_xy = basis @ gram @ basis.T, (xy - base @ gram) @ basis.T
        self.test_yy, self.floor = yy + np.vecdot(base @ gram - 2 * xy, base), _ROUNDING * yy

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
        coef = self._solver(gains)(self.xy[targets]) @ self.basis + self.base[targets]
        return coef, self.units.y_mean[targets] - coef @ self.units.x_mean
