"""The inverse Hessian of a fit, on its intercept and the features that it uses."""

import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.memory import ADVICE, require_memory
from jaxreg._runtime import linalg
from jaxreg._runtime.arrays import Array, as_slice, chunks, divide
from jaxreg._runtime.parallel import matmul
from jaxreg._runtime.streamed import BLOCK_ENTRIES
from jaxreg._selection.inference.scores import Scores

# Singular values of unit columns below this are rounding, and so is this share of a curvature.
_NULL_SINGULAR, _NULL_CURVATURE = 1e-13, 1e-10
# A coefficient with more than this share in directions without curvature is not identified.
_NULL_SHARE = 1e-5
# Square matrices of float64 that a decomposition holds at once.
_MATRICES = 10


class Information:
    """Coefficients are (..., 1 + support). The inverse is `root @ root.T`.

    It comes from a QR factorisation of the rows, which does not square their conditioning.
    """

    def __init__(self, data: Data, scores: Scores, support: np.ndarray, ridge: Array) -> None:
        """`ridge` is what the penalty adds to the diagonal, for each feature of the support."""
        self.data, self.scores, self.support = data, scores, support
        self._features = as_slice(support)
        require_memory(8 * _MATRICES * len(support) ** 2, data, ADVICE)
        ridge = np.pad(ridge, (1, 0))
        triangle = np.vstack([self._triangle(), np.diag(ridge**0.5)[ridge > 0]])
        size = np.linalg.norm(triangle, axis=0)
        size[size == 0] = 1
        _, singular, directions = np.linalg.svd(triangle / size, len(triangle) < len(size))
        rank = np.count_nonzero(singular > _NULL_SINGULAR * len(size) ** 0.5)
        self.root, null = (directions[:rank] / size).T / singular[:rank], directions[rank:]
        if data.datafit.couples_rows:
            # So far the Hessian's diagonal stood in for it. The true one is near that identity.
            values, vectors = np.linalg.eigh(self._whitened() + self._whitened_ridge(ridge))
            self.root, curved = self.root @ vectors, values > _NULL_CURVATURE
            flat = self.root[:, ~curved].T * size
            null = np.vstack([null, flat / np.linalg.norm(flat, axis=1, keepdims=True)])
            self.root = self.root[:, curved] / values[curved] ** 0.5
        self.is_identified = np.linalg.norm(null, axis=0)[1:] < _NULL_SHARE
        # With the hat matrix P, this is the trace of 2P − P²: what the residuals have lost.
        self.n_fitted = self.root.shape[1] - (self._whitened_ridge(ridge) ** 2).sum()

    def _triangle(self) -> Array:
        root, width = np.sqrt(self.scores.weight * self.scores.curvature), 1 + len(self.support)

        def weighted(rows: slice) -> Array:
            block = self.data.design.rows(rows, self._features)
            first = np.full((len(block), 1), float(self.data.fit_intercept))
            return np.hstack([first, block]) * root[rows, None]

        parts = chunks(len(root), max(BLOCK_ENTRIES // width, 4 * width))
        return linalg.triangle(map(weighted, parts))

    def _whitened(self) -> Array:
        parts = chunks(self.root.shape[1], 8 * BLOCK_ENTRIES // len(self.scores.weight))
        bent = (self.scores.bend(self.predict(self.root.T[part])) for part in parts)
        return np.vstack([self.combine_rows(one) for one in bent]) @ self.root

    def _whitened_ridge(self, ridge: Array) -> Array:
        return (self.root[ridge > 0].T * ridge[ridge > 0]) @ self.root[ridge > 0]

    def predict(self, coef: Array) -> Array:
        """Return the direction that each vector of coefficients gives the linear predictor."""
        level = coef[:, :1] * self.data.fit_intercept
        return level + self.data.design.predict(coef[:, 1:], slice(None), self._features)

    def combine_rows(self, rows: Array) -> Array:
        """Apply the transpose of `predict`."""
        level = rows.sum(axis=1, keepdims=True) * self.data.fit_intercept
        return np.hstack([level, self.data.design.combine_rows(rows)[:, self.support]])

    def solve(self, gradient: Array) -> Array:
        return matmul(matmul(gradient, self.root), self.root.T)

    def inverse(self, features: np.ndarray) -> Array:
        """Return the rows of the inverse that belong to these features of the support."""
        return matmul(self.root[self.places(features)], self.root.T)

    def places(self, features: np.ndarray) -> np.ndarray:
        return 1 + self.support.searchsorted(features)

    def unexplained(self, directions: Array, features: np.ndarray) -> Array:
        """Take off each direction what the model would fit of it, without that one's feature."""
        coef = self.solve(self.combine_rows(self.scores.bend(directions)))
        (used,) = np.isin(features, self.support).nonzero()
        inverse, own = self.inverse(features[used]), self.places(features[used])
        coef[used] -= inverse * divide(coef[used, own], inverse[range(len(own)), own])[:, None]
        return directions - self.predict(coef)
