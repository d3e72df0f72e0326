"""What the paths take and return."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxreg._runtime.arrays import Array, assign, concatenate, namespace, on_host, select
from jaxreg._runtime.devices import Settings
from jaxreg.penalties import L1, Blocks
from jaxreg.penalties._bounds import Bounds


class Options(NamedTuple):
    """How a grid is solved."""

    settings: Settings
    tol: Array | float = 1e-4
    max_iter: Array | int = 1000
    penalty_factor: Array | None = None  # (features,) on the L1 and the L2 term
    bounds: Bounds | None = None  # (features,) in the units of X and y
    standardize: bool = False  # whether the penalty sees each fold's columns at unit variance
    relax: bool = False  # whether each model is refitted on its support without the L1 term
    penalty: Any = L1()  # without its parameters, which are in the grid, the factors and the blocks
    blocks: Blocks = Blocks()
    adaptive: bool = False  # whether the penalty is weighted by a first fit in each fold
    stretch: Array | None = None  # (folds, features) from that fit: the penalty sees coef over it


class Path(NamedTuple):
    """Models for every fold, candidate penalty and target."""

    coef: Array  # (folds, candidates, targets, features in use)
    level: Array  # (folds, candidates, targets) the intercept for the shifted design
    gap: Array  # (folds, candidates, targets) relative
    n_iter: Array
    converged: Array
    features: Any = slice(None)  # the features in use; on wide data most never are

    def take(self, *position: Any) -> Path:
        """Index the leading axes."""
        return Path(*(array[position] for array in self[:-1]), self.features)  # type: ignore[call-arg]

    def reordered(self, candidates: Array) -> Path:
        """Put the candidates of every fold in another order."""
        if on_host(candidates) and (np.diff(candidates) > 0).all():
            return self
        return self.take(slice(None), candidates)

    def dense(self, n_features: int) -> Array:
        """Return the coefficients of all features."""
        if isinstance(self.features, slice):
            return self.coef
        zeros = np.zeros((*self.coef.shape[:-1], n_features), self.coef.dtype)
        return assign(zeros, (..., self.features), self.coef)

    def within(self, bounds: Bounds | None) -> Path:
        """Put coefficients exactly on the bounds that they reach, those of constant columns too."""
        if bounds is None:
            return self
        path = self
        if not isinstance(self.features, slice) and bounds.clip(0.0).any():
            path = self._replace(coef=self.dense(len(bounds.lower)), features=slice(None))
        return path._replace(coef=select(bounds, path.features).snap(path.coef))

    def unmet_gap(self) -> Array:
        """Return the largest gap of a problem that did not converge, or zero."""
        return namespace(self.gap).where(self.converged, 0, self.gap).max()

    def solution(self, shift: Array) -> Fitted:
        """Return the models on all features, for the unshifted design."""
        intercept = self.level - self.coef @ shift[self.features]
        return Fitted(self.dense(len(shift)), intercept, self.gap, self.n_iter, self.converged)


def join_paths(paths: Sequence[Path], n_features: int, axis: int) -> Path:
    """Join paths along their folds, candidates or targets: axis 0, 1 or 2."""
    if len(paths) == 1:
        return paths[0]
    features: Any = slice(None)
    if not any(isinstance(path.features, slice) for path in paths):
        features = np.unique(np.concatenate([path.features for path in paths]))
        n_features = len(features)
        paths = [path._replace(features=features.searchsorted(path.features)) for path in paths]
    arrays = concatenate([(path.dense(n_features), *path[1:-1]) for path in paths], axis)
    return Path(*arrays)._replace(features=features)


class Fitted(NamedTuple):
    """Models on all features, in the units of X, each with a certificate."""

    coef: Array
    intercept: Array
    gap: Array
    n_iter: Array
    converged: Array
