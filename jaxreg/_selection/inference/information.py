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
# Matrices of float64 that a decomposition holds at once.
_MATRICES = 10


def _inverse_root(rows: Array, ridge: Array) -> tuple[Array, Array, Array]:
    """Return a root of the inverse of `rows.T @ rows + diag(ridge)`.

    Then come its null directions, for columns of unit size, and the columns' true sizes.
    """
    rows = np.vstack([rows, np.diag(ridge**0.5)[ridge > 0]])
    size = np.linalg.norm(rows, axis=0)
    size[size == 0] = 1
    _, singular, directions = np.linalg.svd(rows / size, len(rows) < len(size))
    rank = np.count_nonzero(singular > _NULL_SINGULAR * len(size) ** 0.5)
    return (directions[:rank] / size).T / singular[:rank], directions[rank:], size


class Information:
    """Coefficients are (..., 1 + support). The inverse is `root @ root.T`.

    It comes from a QR factorisation of the rows, which does not square their conditioning.
    """

    def __init__(self, data: Data, scores: Scores, support: np.ndarray, ridge: Array) -> None:
        """`ridge` is what the penalty adds to the diagonal, for each feature of the support."""
        self.data, self.scores, self.support = data, scores, support
        self._features = as_slice(support)
        ridge, n_rows = np.pad(ridge, (1, 0)), len(scores.weight)
        require_memory(8 * _MATRICES * len(ridge) * min(len(ridge), n_rows), data, ADVICE)
        # What the diagonal of the inverse has beyond `root`, in directions that no row sees.
        self._unseen = np.zeros(len(ridge))
        solve = self._in_row_space if np.count_nonzero(ridge) > n_rows else self._by_blocks
        self.root, null, size = solve(ridge)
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

    def _weighted(self, rows: slice) -> Array:
        """Return rows of the Hessian's root, or for Cox's loss of its diagonal's."""
        block, scores = self.data.design.rows(rows, self._features), self.scores
        first = np.full((len(block), 1), float(self.data.fit_intercept))
        return np.hstack([first, block]) * (scores.weight * scores.curvature)[rows, None] ** 0.5

    def _by_blocks(self, ridge: Array) -> tuple[Array, Array, Array]:
        width = len(ridge)
        parts = chunks(len(self.scores.weight), max(BLOCK_ENTRIES // width, 4 * width))
        return _inverse_root(linalg.triangle(map(self._weighted, parts)), ridge)

    def _in_row_space(self, ridge: Array) -> tuple[Array, Array, Array]:
        """Replace the penalised columns by as many combinations of them as there are rows."""
        rows, free = self._weighted(slice(None)), ridge == 0
        stretch, n_free = ridge[~free] ** -0.5, free.sum()
        basis, triangle = np.linalg.qr((rows[:, ~free] * stretch).T)
        self._unseen[~free] = np.maximum(1 - np.vecdot(basis, basis), 0) * stretch**2
        reduced = np.hstack([rows[:, free], triangle.T])
        own, own_null, own_size = _inverse_root(reduced, np.arange(reduced.shape[1]) >= n_free)
        root, null, size = (np.zeros((len(ridge), k)) for k in (own.shape[1], len(own_null), 1))
        root[free], root[~free] = own[:n_free], stretch[:, None] * (basis @ own[n_free:])
        null[free], size[free, 0] = own_null.T[:n_free], own_size[:n_free]
        return root, null.T, size[:, 0]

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
        diagonal = inverse[range(len(own)), own] + self._unseen[own]
        coef[used] -= inverse * divide(coef[used, own], diagonal)[:, None]
        return directions - self.predict(coef)
