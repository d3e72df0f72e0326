"""Positive semidefinite quadratics on a working set, seen as operators.

Each holds one matrix per fold. `times` takes one problem under `vmap`, or all at once.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg._objective.root import Root
from jaxreg._objective.sparse_quadratic import SparseFactor
from jaxreg._runtime import linalg
from jaxreg._runtime.arrays import (
    Array,
    add_to_diagonal,
    divide,
    namespace,
    on_host,
    pad_to,
    probes,
    repeat,
)
from jaxreg._runtime.parallel import matmul
from jaxreg._runtime.shapes import Columns
from jaxreg._runtime.sharding import rows_for_columns

# Entries of the matrices that are gathered and solved in one batch.
_SOLVE_ENTRIES = 2**23
# A batch holds supports down to this share of its largest, less so many. Narrower means more calls.
_NEAR_SIZE, _SMALL_SUPPORT = 0.9, 8
# Supports of up to this size are solved directly, which keeps more digits than Woodbury's identity.
_CHEAP_SOLVE = 512
# Roundings added to the diagonal of a product of columns. A singular support then gives a long step
# along its null space, which ends at the first sign change.
_JITTER = 16


def _as_rows(vectors: Array, matrices: Array) -> Array:
    return vectors.reshape(*matrices.shape[:-2], -1, vectors.shape[-1])


class Gram(NamedTuple):
    """The quadratic as a matrix."""

    matrix: Array  # (folds, features, features)

    def times(self, vectors: Array) -> Array:
        return matmul(_as_rows(vectors, self.matrix), self.matrix).reshape(vectors.shape)

    def matrices(self) -> Array:
        return self.matrix

    def scaled(self, by: Columns) -> Gram:
        return Gram(self.matrix * by[:, :, None] * by[:, None, :])

    @property
    def size(self) -> int:
        return self.matrix.shape[1]

    def padded(self, size: int) -> Gram:
        return Gram(pad_to(self.matrix, (len(self.matrix), size, size)))

    def inverse(self, shift: Array) -> Gram:
        """Return the inverse of the quadratic plus `diag(shift)`."""
        return Gram(linalg.inverse(add_to_diagonal(self.matrix.copy(), shift)))

    def solve_subsets(self, fold: Array, subset: Array, shift: Array, right: Array) -> Array:
        """Solve with the principal submatrices at `subset`, (problems, size), plus `shift`.

        An infinite shift leaves a coordinate out.
        """
        xp = namespace(right)
        used = xp.isfinite(shift)
        matrices = self.matrix[fold[:, None, None], subset[:, :, None], subset[:, None, :]]
        matrices *= used[:, :, None] & used[:, None, :]
        return linalg.solve(add_to_diagonal(matrices, xp.where(used, shift, 1)), right)


class Woodbury(NamedTuple):
    """The operator `diag(diagonal) - factor @ factor.T`."""

    diagonal: Array  # (folds, 1, features)
    factor: Array  # (folds, features, rows)

    def times(self, vectors: Array) -> Array:
        rows = _as_rows(vectors, self.factor)
        return (rows * self.diagonal - (rows @ self.factor) @ self.factor.mT).reshape(vectors.shape)

    @property
    def size(self) -> int:
        return self.factor.shape[1]

    def padded(self, size: int) -> Woodbury:
        diagonal = pad_to(self.diagonal, (len(self.diagonal), 1, size))
        return Woodbury(diagonal, Factor(self.factor).padded(size).columns)


class Factor(NamedTuple):
    """The quadratic as `columns @ columns.T`, for working sets with more features than rows."""

    columns: Array  # (folds, features, rows)

    def times(self, vectors: Array) -> Array:
        inner = matmul(_as_rows(vectors, self.columns), self.columns)
        return matmul(inner, self.columns.mT).reshape(vectors.shape)

    def matrices(self) -> Array:
        return self.columns @ self.columns.mT

    def scaled(self, by: Columns) -> Factor:
        return Factor(self.columns * by[:, :, None])

    @property
    def size(self) -> int:
        return self.columns.shape[1]

    def padded(self, size: int) -> Factor:
        n_folds, _, n_rows = self.columns.shape
        return Factor(pad_to(self.columns, (n_folds, size, -(-n_rows // 32) * 32)))

    def inverse(self, shift: Array) -> Woodbury:
        """Return the inverse of the quadratic plus `diag(shift)`."""
        xp = namespace(shift)
        root = (1 / xp.sqrt(shift)).astype(self.columns.dtype)[:, :, None]
        scaled = rows_for_columns(self.columns * root, rows=2, columns=1)
        inner = linalg.inverse_root(add_to_diagonal(matmul(scaled.mT, scaled), xp.ones(())))
        return Woodbury(root.mT**2, matmul(scaled * root, inner))

    def solve_subsets(self, fold: Array, subset: Array, shift: Array, right: Array) -> Array:
        """Solve with the principal submatrices at `subset`, (problems, size), plus `shift`."""
        xp = namespace(right)
        columns = self.columns[fold[:, None], subset]
        n_rows = columns.shape[2]
        if subset.shape[1] <= (max(2 * n_rows, _CHEAP_SOLVE) if xp is np else n_rows):
            everything = xp.broadcast_to(xp.arange(subset.shape[1]), subset.shape)
            gram = Gram(columns @ columns.mT)
            return gram.solve_subsets(xp.arange(len(fold)), everything, shift, right)
        # Woodbury's identity cancels as the shift vanishes. A damped step is still a descent.
        shift = xp.maximum(shift, xp.finfo(shift.dtype).eps ** 0.6)
        return Factor(columns).inverse(shift).times(right[:, None])[:, 0]


Quadratic = Gram | Factor | SparseFactor


def solve_on_supports(
    quadratic: Quadratic | Root, support: Array, shift: Array, right: Array
) -> Array:
    """Solve each problem's system on its own support. All are (folds, ..., features)."""
    xp = namespace(right)
    if not isinstance(quadratic, Root):
        shift = shift + _JITTER * xp.finfo(right.dtype).eps
    if isinstance(quadratic, Root | SparseFactor):
        return quadratic.solve_on_supports(support, shift, right)
    n_folds, n_features = len(right), right.shape[-1]
    fold = xp.repeat(xp.arange(n_folds), right[0].size // n_features)
    shift = xp.where(support, shift, xp.inf).reshape(-1, n_features)
    right = xp.where(support, right, 0).reshape(-1, n_features)
    solve = _solve_gathered if on_host(right) else _solve_masked
    return solve(quadratic.solve_subsets, fold, shift, right).reshape(support.shape)


def inverse_norm(quadratic: Quadratic, support: Array, dtype: Any) -> Array:
    """Estimate the norm of the inverse on each support, by two steps of inverse iteration.

    It is infinite where the quadratic has lost half its digits.
    """
    xp = namespace(support)

    def step(vector: Array) -> Array:
        vector = divide(vector, xp.linalg.norm(vector, axis=-1, keepdims=True))
        return solve_on_supports(quadratic, support, 0 * vector, vector)

    vector = repeat(2, step, support * probes(1, support.shape[-1]).astype(dtype))
    norm = xp.linalg.norm(vector, axis=-1)
    return xp.where(norm < np.finfo(dtype).eps ** -0.5, norm, xp.inf)


def _solve_gathered(solve: Callable[..., Array], fold: Array, shift: Array, right: Array) -> Array:
    solution = np.zeros_like(right)
    unused = np.isinf(shift)
    sizes = (~unused).sum(axis=1)
    wanted = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    while len(wanted):
        # A batch is padded to its first and largest support, so it takes only those near in size.
        size = int(sizes[wanted[0]])
        n_near = int(np.count_nonzero(sizes[wanted] > _NEAR_SIZE * size - _SMALL_SUPPORT))
        most = max(_SOLVE_ENTRIES // max(size, 64) ** 2, 1)
        problems, wanted = np.split(wanted, [min(n_near, most)])
        subset = np.argsort(unused[problems], axis=1, kind="stable")[:, :size]
        at = (problems[:, None], subset)
        solution[at] = solve(fold[problems], subset, shift[at], right[at])
    return solution


def _solve_masked(solve: Callable[..., Array], fold: Array, shift: Array, right: Array) -> Array:
    everything = jax.numpy.arange(right.shape[1])[None]

    def solve_one(problem: tuple[Array, Array, Array]) -> Array:
        fold, shift, right = (array[None] for array in problem)
        wanted = jax.numpy.isfinite(shift).any()
        return jax.lax.cond(wanted, lambda: solve(fold, everything, shift, right), lambda: right)[0]

    return jax.lax.map(solve_one, (fold, shift, right))
