"""The Hessian of a fitted model on its support, where the objective is smooth."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxreg._design.data import Data
from jaxreg._runtime.arrays import chunks
from jaxreg._runtime.parallel import sum_of
from jaxreg._runtime.sharding import to_host
from jaxreg.datafits._datafit import Derivatives

# The most coefficients whose Hessian is factorised. Beyond that, folds are far cheaper.
LARGEST_SUPPORT = 4096
# Entries in a block of rows: enough for fast products, and few enough to stay in cache.
_BLOCK_ENTRIES, _LEAST_ROWS = 2**17, 256
# Added to a unit diagonal, so that directions which change no prediction can be factorised.
_JITTER = 1e-11


def row_blocks(n_rows: int, width: int) -> list[slice]:
    return chunks(n_rows, max(_BLOCK_ENTRIES // max(width, 1), _LEAST_ROWS))


def columns_of(data: Data, features: np.ndarray, rows: slice) -> np.ndarray:
    """Return some rows of these columns, of which -1, which comes first, is the intercept's."""
    first = int(-1 in features[:1])
    whole = len(features) - first == data.design.shape[1]
    block = to_host(data.design.rows(rows, slice(None) if whole else features[first:]))
    return np.concatenate([np.ones((len(block), first)), block], axis=1)


def as_matrix(curvature: np.ndarray) -> np.ndarray:
    return np.diag(curvature) if curvature.ndim == 1 else curvature


class Support(NamedTuple):
    """The coefficients that a small change of the data would move."""

    read: Callable[[slice], np.ndarray]  # some rows of the columns that they multiply
    outputs: np.ndarray  # (size,) of each coefficient
    columns: np.ndarray  # (size,) among those that `read` gives
    penalty: np.ndarray  # (size, size) its Hessian, or (size,) the diagonal

    def gram(self, share: np.ndarray, at: Derivatives) -> np.ndarray:
        """Return the Hessian of the mean loss, from each row's (outputs, rows) curvature."""
        size = len(self.outputs)
        if size > LARGEST_SUPPORT:
            raise ValueError(
                f"criterion would factorise a model of {size} coefficients, and takes at most "
                f"{LARGEST_SUPPORT}. Leave it out to use folds, or pass larger alphas."
            )

        def of(rows: slice) -> np.ndarray:
            block = self.read(rows)
            root = np.sqrt(share[rows] * at.curvature[:, rows])
            if len(root) == 1:
                block = block * root.T
                return block.T @ block
            block, gram = block[:, self.columns], np.zeros((size, size))
            if at.coupling is not None:
                coupled = block * (np.sqrt(share[rows]) * at.coupling[:, rows]).T[:, self.outputs]
                gram = -coupled.T @ coupled
            for output, own in enumerate(self.outputs == np.arange(len(root))[:, None]):
                part = block[:, own] * root[output, :, None]
                gram[np.ix_(own, own)] = part.T @ part
            return gram

        return sum_of(of, row_blocks(len(share), size), len(share) * size**2)


class Factor(NamedTuple):
    """A Hessian as `lower @ lower.T`, whose inverse is `basis @ basis.T`."""

    lower: np.ndarray
    basis: np.ndarray

    @classmethod
    def of(cls, hessian: np.ndarray) -> Factor:
        """Factorise. All is NaN at a saddle point, where a concave penalty may stop."""
        scale = np.sqrt(abs(hessian.diagonal()))
        scale[scale == 0] = 1
        try:
            lower = np.linalg.cholesky(
                hessian / np.outer(scale, scale) + _JITTER * np.eye(len(scale))
            )
        except np.linalg.LinAlgError:
            return cls(np.nan * hessian, np.nan * hessian)
        return cls(lower * scale[:, None], np.linalg.inv(lower).T / scale[:, None])


class RowSpace:
    """Replaces the columns of a wide support under an L2 penalty by the root of their kernel."""

    def __init__(self, data: Data, l2: np.ndarray) -> None:
        self.data, self.l2 = data, l2
        # An L2 penalty alone has one support for all its alphas.
        self._columns = functools.lru_cache(1)(self._columns_of)

    def _columns_of(self, key: bytes) -> tuple[np.ndarray, int]:
        features, n_rows = np.frombuffer(key, int), len(self.data.weight)
        free = (features < 0) | (self.l2[features] == 0)
        kernel, rest = np.zeros((n_rows, n_rows)), features[~free]
        for part in row_blocks(len(rest), n_rows):
            block = columns_of(self.data, rest[part], slice(None)) / np.sqrt(self.l2[rest[part]])
            kernel += block @ block.T
        values, vectors = np.linalg.eigh(kernel)
        root = vectors * np.sqrt(values.clip(0))
        return np.hstack([columns_of(self.data, features[free], slice(None)), root]), free.sum()

    def support(self, features: np.ndarray, n_outputs: int, l2: float) -> Support:
        matrix, n_free = self._columns(features.astype(int).tobytes())
        outputs, columns = np.indices((n_outputs, matrix.shape[1])).reshape(2, -1)
        return Support(matrix.__getitem__, outputs, columns, l2 * (columns >= n_free))
