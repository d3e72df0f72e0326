"""The quadratic of a sparse working set: a Gram matrix while that is small, and then products."""

import itertools
from collections.abc import Sequence

import numpy as np

from jaxreg._design.centred import Centred
from jaxreg._runtime.arrays import Array, concatenate, divide, namespace, while_loop
from jaxreg._runtime.parallel import stop_if_abandoned

# A Gram matrix allows every solver. It is formed up to the first size, and up to the second if it
# has no more than this many entries for each one of the sparse columns.
_SMALL_GRAM, _LARGEST_GRAM, _ENTRIES_PER_ENTRY = 512, 4096, 4
# Conjugate gradients stop at this share of the first residual. Newton steps repeat them, so more
# digits are wasted whenever the support then changes.
_RESIDUAL = 1e-4
_MOST_STEPS = 1000


def is_matrix_free(size: int, n_entries: int) -> bool:
    """Tell whether `size` coordinates are better served by products than by their Gram matrix."""
    return size > min(max(_SMALL_GRAM, (_ENTRIES_PER_ENTRY * n_entries) ** 0.5), _LARGEST_GRAM)


def _dot(left: Array, right: Array) -> Array:
    return namespace(left).vecdot(left, right)[..., None]


class SparseFactor:
    """Each fold's quadratic as `Z.T @ Z`. It has no inverse.

    With several outputs a fold has one Z for each, and the outputs are coupled row by row:
    by a matrix with a unit diagonal and the rest of `-outer(v, v)`, for v in `coupling`, (folds,
    outputs, rows).
    """

    def __init__(self, factors: Sequence[Sequence[Centred]], coupling: Array = None) -> None:
        self.factors, self.coupling = factors, coupling

    def times(self, vectors: Array) -> Array:
        by_fold = enumerate(vectors.reshape(len(vectors), -1, vectors.shape[-1]))
        return concatenate([self._times(*own) for own in by_fold]).reshape(vectors.shape)

    def scaled(self, by: Array) -> SparseFactor:
        """Multiply each fold's columns, for one output."""
        pairs = zip(self.factors, by, strict=True)
        return SparseFactor([[one.scaled(np.ones_like(one.root), own)] for (one,), own in pairs])

    def _times(self, fold: int, vectors: Array) -> Array:
        stop_if_abandoned()
        factors = self.factors[fold]
        if self.coupling is None:
            return factors[0].predict(vectors) @ factors[0]
        parts = zip(factors, np.split(vectors, len(factors), axis=1), strict=True)
        linear = np.stack([factor.predict(part) for factor, part in parts])
        coupling = self.coupling[fold, :, None]
        others = 1 - np.eye(len(factors), dtype=linear.dtype)
        linear -= coupling * np.tensordot(others, coupling * linear, axes=1)
        return np.hstack([one @ factor for one, factor in zip(linear, factors, strict=True)])

    def matrices(self) -> Array:
        """Return the Gram matrices, (folds, size, size)."""
        return np.stack([self._matrix(fold) for fold in range(len(self.factors))])

    def _matrix(self, fold: int) -> Array:
        factors = self.factors[fold]
        if self.coupling is None:
            return factors[0].gram(factors[0])
        size = factors[0].shape[1]
        gram = np.empty((len(factors), size) * 2, self.coupling.dtype)
        for one, other in itertools.combinations_with_replacement(range(len(factors)), 2):
            weight = -self.coupling[fold, one] * self.coupling[fold, other]
            left = factors[one] if one == other else factors[one].scaled(weight)
            block = left.gram(factors[other])
            gram[one, :, other], gram[other, :, one] = block, block.T
        return gram.reshape(len(factors) * size, -1)

    def solve_on_supports(self, support: Array, shift: Array, right: Array) -> Array:
        """Solve by conjugate gradients, which give a descent direction wherever they stop."""
        xp = namespace(right)
        shift, residual = xp.where(support, shift, 0), xp.where(support, right, 0)
        per_diagonal = support / (1 + shift)
        size = _dot(residual, residual * per_diagonal)
        goal = _RESIDUAL**2 * size

        def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
            solution, residual, direction, before, count = state
            bend = self.times(direction) * support + shift * direction
            length = divide(before * (before > goal), _dot(direction, bend))
            solution += length * direction
            residual -= length * bend
            scaled = residual * per_diagonal
            size = _dot(residual, scaled) * (length > 0)
            return solution, residual, scaled + divide(size, before) * direction, size, count + 1

        start = xp.zeros_like(residual), residual, residual * per_diagonal, size, np.int32(0)
        return while_loop(lambda s: (s[3] > goal).any() & (s[4] < _MOST_STEPS), step, start)[0]
