"""Unpenalised columns that are nearly collinear, replaced by an orthonormal basis of their span.

No penalty sees their coefficients, so the problem stays the same. But a Gram matrix no longer loses
their digits, and a batch can certify its models without a repair of each.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy import sparse

from jaxreg import _linalg
from jaxreg._arrays import Array, assign, divide, is_traced, namespace
from jaxreg._paths.result import Options, Path
from jaxreg._problem.centred import rescaled
from jaxreg._problem.design import Data
from jaxreg._problem.root import Root
from jaxreg._problem.sparse_design import SparseDesign

# The condition number from which a basis is worth a copy of X.
_ILL_CONDITIONED = 300


class FreeBasis(NamedTuple):
    """The data in the basis, and the maps between its models and those of X."""

    data: Data
    free: np.ndarray | None = None  # the positions of the columns, if they were replaced
    mean: Array = None  # (free,) of the shifted columns
    norm: Array = None
    directions: Array = None  # (free, free) of the centred unit columns; zero beyond their rank
    singular: Array = None  # (free,)

    @classmethod
    def of(cls, data: Data, options: Options) -> FreeBasis:
        free, design = _free_columns(data, options), data.design
        if len(free) < 2 or len(free) * len(data.weight) > design.dense_entries:
            return cls(data)
        xp, share = namespace(data.weight), data.weight / data.weight.sum()
        columns = design.rows(features=free)
        mean = share @ columns * data.fit_intercept
        columns = columns - mean
        norm = xp.sqrt(share @ columns**2)
        columns = divide(columns, norm)
        weighted = columns * share[:, None] ** 0.5
        values = _linalg.eigh(weighted.T @ weighted + xp.diag(norm == 0))[0]
        if not values[0] * _ILL_CONDITIONED**2 < values[-1]:
            return cls(data)
        size = divide(abs(mean + design.shift[free]), norm)
        root = Root(_linalg.triangle([weighted]).T, size, len(share), 0)
        directions, singular, rounding = root.decomposed()
        directions = directions * (singular > rounding)
        data = _replaced(data, free, columns @ divide(directions, singular))
        return cls(data, free, mean, norm, directions, singular)

    def into(self, path: Path | None) -> Path | None:
        """Turn models of X into models in the basis."""
        if path is None or self.free is None:
            return path
        coef = path.dense(self.data.design.shape[1]).copy()
        own = coef[..., self.free]
        coef = assign(coef, (..., self.free), own * self.norm @ self.directions * self.singular)
        return path._replace(coef=coef, level=path.level + own @ self.mean, features=slice(None))

    def out_of(self, path: Path) -> Path:
        """Turn models in the basis into models of X, whose larger coefficients round more."""
        if self.free is None:
            return path
        xp, coef = namespace(path.coef), path.dense(self.data.design.shape[1])
        fitted = coef[..., self.free]
        unit = divide(fitted, self.singular) @ self.directions.T
        own, eps = divide(unit, self.norm), np.finfo(coef.dtype).eps
        noise = eps**2 * divide(xp.vecdot(unit, unit), xp.vecdot(fitted, fitted))
        coef = assign(coef, (..., self.free), own)
        level = path.level - own @ self.mean
        return path._replace(coef=coef, level=level, gap=path.gap + noise, features=slice(None))


def _free_columns(data: Data, options: Options) -> np.ndarray:
    """Return the columns without penalty or bounds, if a basis can be found for them."""
    factor, design = options.penalty_factor, data.design
    unknown = is_traced(factor, options.bounds, data.weight, design.X)
    # float32 could not tell a null direction from a weak one.
    if factor is None or unknown or design.is_streamed or data.weight.dtype != np.float64:
        return np.zeros(0, int)
    free = np.flatnonzero((np.asarray(factor) == 0) & np.isinf(options.bounds or [np.inf]).all(0))
    return free if len(free) <= len(data.weight) else free[:0]


def _replaced(data: Data, free: np.ndarray, columns: Array) -> Data:
    design = data.design
    if isinstance(design, SparseDesign):
        kept = assign(np.ones(design.shape[1]), free, 0)
        places = sparse.eye_array(design.shape[1], format="csr")[free]
        X = rescaled(design.matrix, None, kept) + sparse.csr_array(columns) @ places
    else:
        X = assign(design.rows(), (slice(None), free), columns)
    return data._replace(design=type(design)(X, 0 * design.shift))
