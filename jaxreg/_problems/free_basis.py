"""Unpenalised columns, made fit for a Gram matrix without changing their span.

No penalty sees their coefficients, so the problem stays the same. A column that the others span is
left out, as one of a full set of indicators is. If the rest are nearly collinear, an orthonormal
basis replaces them. A batch can then certify its models without a repair of each.
"""

from typing import NamedTuple

import numpy as np
lazy import scipy.linalg
lazy from scipy import sparse

from jaxreg._design.centred import rescaled
from jaxreg._design.data import Data, kind_of
from jaxreg._design.sparse import SparseDesign
from jaxreg._objective.root import Root
from jaxreg._problems.result import Options, Path
from jaxreg._runtime import linalg
from jaxreg._runtime.arrays import Array, assign, chunks, divide, is_traced, namespace
from jaxreg._runtime.sharding import to_host
from jaxreg._runtime.streamed import BLOCK_ENTRIES

# The condition number from which a basis is worth a copy of X.
_ILL_CONDITIONED = 300
# Flops beyond which the columns are not factorised.
_MOST_FLOPS = 1e11


class FreeBasis(NamedTuple):
    """The problem to solve, and the maps between its models and those of X."""

    data: Data
    options: Options
    free: np.ndarray | None = None  # the positions of the columns, if a basis replaced them
    mean: Array = None  # (free,) of the shifted columns
    norm: Array = None
    directions: Array = None  # (free, free) of the centred unit columns
    singular: Array = None  # (free,)

    @classmethod
    def of(cls, data: Data, train: Array, options: Options) -> FreeBasis:
        if len(free := _free_columns(data, options)) < 2:
            return cls(data, options)
        root, mean, norm = _factorised(data, free)
        directions, singular, rounding = root.decomposed()
        kept = np.ones(len(free), bool)
        if (null := singular <= rounding).any():
            # Pivoting takes the commonest level of a set of indicators, and of equals the last.
            parts = directions[:, null].T * np.linspace(1, 1 + 1e-6, len(free))
            order = scipy.linalg.qr(parts, mode="r", pivoting=True)[1]
            kept[order[: null.sum()]] = False
            assert options.penalty_factor is not None
            factor = assign(options.penalty_factor.copy(), free[~kept], np.inf)
            options = options._replace(penalty_factor=factor)
        free, mean, norm, design = free[kept], mean[kept], norm[kept], data.design
        if (
            len(free) < 2
            or design.is_streamed
            or len(free) * len(data.weight) > design.dense_entries
        ):
            return cls(data, options)
        directions, singular, _ = linalg.svd(root.columns[kept])
        if singular[0] < _ILL_CONDITIONED * singular[-1]:
            return cls(data, options)
        columns = (design.rows(features=free) - mean) / norm @ (directions / singular)
        if not all(_keeps_rank(data, counts, columns) for counts in train):
            return cls(data, options)
        return cls(_replaced(data, free, columns), options, free, mean, norm, directions, singular)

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
        unit = fitted / self.singular @ self.directions.T
        own, eps = unit / self.norm, np.finfo(coef.dtype).eps
        noise = eps**2 * divide(xp.vecdot(unit, unit), xp.vecdot(fitted, fitted))
        coef = assign(coef, (..., self.free), own)
        level = path.level - own @ self.mean
        return path._replace(coef=coef, level=level, gap=path.gap + noise, features=slice(None))


def _free_columns(data: Data, options: Options) -> np.ndarray:
    """Return the columns without penalty or bounds, if a basis can be found for them."""
    factor, design = options.penalty_factor, data.design
    unknown = is_traced(factor, options.bounds, data.weight, design.X)
    # float32 could not tell a null direction from a weak one.
    if factor is None or unknown or data.weight.dtype != np.float64:
        return np.zeros(0, int)
    free = np.flatnonzero((np.asarray(factor) == 0) & np.isinf(options.bounds or [np.inf]).all(0))
    n_rows = len(data.weight)
    return free if len(free) + 1 < n_rows and n_rows * len(free) ** 2 <= _MOST_FLOPS else free[:0]


def _factorised(data: Data, free: np.ndarray) -> tuple[Root, np.ndarray, np.ndarray]:
    """Return the triangle of the centred unit columns, on the host, and their means and norms."""
    xp, design, share = namespace(data.weight), data.design, data.weight / data.weight.sum()

    def block(rows: slice) -> Array:
        first = xp.ones_like(share[rows, None])
        return xp.hstack([first, design.rows(rows, free)]) * share[rows, None] ** 0.5

    size = max(BLOCK_ENTRIES // len(free), 4 * len(free)) if xp is np else len(share)
    triangle = to_host(linalg.triangle(map(block, chunks(len(share), size))))
    # The first row holds the columns' means, and the others what is left without them.
    mean = triangle[0, 1:] / triangle[0, 0] * data.fit_intercept
    columns = triangle[int(data.fit_intercept) :, 1:].T
    norm = np.linalg.norm(columns, axis=1)
    rounded = divide(abs(mean + to_host(design.shift)[free]), norm)
    return Root(divide(columns, norm[:, None]), rounded, len(share), 0), mean, norm


def _keeps_rank(data: Data, counts: Array, columns: Array) -> bool:
    """Tell whether a training set spans the basis. Otherwise its rounding would be fitted."""
    share = counts * data.weight / (counts @ data.weight)
    centred = columns - share @ columns * data.fit_intercept
    return bool(linalg.eigh(centred.T * share @ centred)[0][0] > _ILL_CONDITIONED**-2)


def _replaced(data: Data, free: np.ndarray, columns: Array) -> Data:
    design = data.design
    if isinstance(design, SparseDesign):
        kept = assign(np.ones(design.shape[1]), free, 0)
        places = sparse.eye_array(design.shape[1], format="csr")[free]
        X = rescaled(design.matrix, None, kept) + sparse.csr_array(columns) @ places
    else:
        X = assign(design.rows(), (slice(None), free), columns)
    return data._replace(design=kind_of(X)(X, 0 * design.shift))
