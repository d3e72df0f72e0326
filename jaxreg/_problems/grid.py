"""Candidate penalties."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxreg._runtime.arrays import Array, namespace, select


class Grid(NamedTuple):
    """Alphas for each `l1_ratio`, in any order. Candidates are numbered as (l1_ratios, alphas).

    Targets that have their own alphas must have them in the same order of size.
    """

    alphas: Array  # (targets or 1, l1_ratios, alphas)
    l1_ratios: Array  # (targets or 1, l1_ratios)
    summed: bool = False  # whether alpha weighs against the sum of the losses, or their mean
    by_fold: Array | None = None  # (folds, *alphas.shape) if folds differ; `alphas` are their least

    @classmethod
    def of(cls, alphas: Array, l1_ratios: Array, summed: bool = False) -> Grid:
        """Build a grid that all targets share, from alphas (alphas,) or (l1_ratios, alphas)."""
        xp = namespace(alphas, l1_ratios)
        alphas, l1_ratios = xp.atleast_1d(alphas), xp.atleast_1d(l1_ratios)
        shape = (1, len(l1_ratios), alphas.shape[-1])
        return cls(xp.broadcast_to(alphas, shape), l1_ratios[None], summed)

    @classmethod
    def per_target(cls, alphas: Array, l1_ratios: Array, summed: bool = False) -> Grid:
        """Build a grid of one candidate, from scalars or one value for each target."""
        xp = namespace(alphas, l1_ratios)
        return cls(xp.reshape(alphas, (-1, 1, 1)), xp.reshape(l1_ratios, (-1, 1)), summed)

    @classmethod
    def per_fold(cls, grids: Sequence[Grid]) -> Grid:
        """Join the grids of several folds, which may differ only in the values of their alphas."""
        alphas = np.stack([grid.alphas for grid in grids])
        return grids[0]._replace(alphas=alphas.min(axis=0), by_fold=alphas)

    @property
    def size(self) -> int:
        return self.alphas.shape[1] * self.alphas.shape[2]

    def pick(self, candidates: Array) -> Grid:
        """Return the grid of one candidate for all targets, or one for each."""
        xp = namespace(self.alphas, self.l1_ratios, candidates)
        alphas, l1_ratios = xp.asarray(self.alphas).ravel(), xp.asarray(self.l1_ratios).ravel()
        ratio = candidates // self.alphas.shape[2]
        if len(self.alphas) > 1:
            candidates = candidates + self.size * np.arange(len(self.alphas))
        return Grid.per_target(alphas[candidates], l1_ratios[ratio], self.summed)

    def for_folds(self, folds: slice) -> Grid:
        return self._replace(by_fold=select(self.by_fold, folds))

    def for_targets(self, targets: slice) -> Grid:
        alphas, l1_ratios = (array[targets] if len(array) > 1 else array for array in self[:2])
        by_fold = select(self.by_fold, np.s_[:, targets if len(self.alphas) > 1 else slice(None)])
        return Grid(alphas, l1_ratios, self.summed, by_fold)

    def for_ratios(self, ratios: slice) -> Grid:
        by_fold = select(self.by_fold, np.s_[:, :, ratios])
        return Grid(self.alphas[:, ratios], self.l1_ratios[:, ratios], self.summed, by_fold)

    def descending(self, total: Array) -> tuple[Array, Array, Array]:
        """Return the L1 and L2 weights against the mean loss, (folds, targets, l1_ratios, alphas).

        They are sorted downwards, and the third array restores the order of the candidates.
        """
        xp = namespace(self.alphas, self.l1_ratios, total)
        alphas = xp.asarray(self.alphas, total.dtype)
        order = xp.argsort(-alphas[0], axis=-1, stable=True)
        alphas = alphas[None] if self.by_fold is None else self.by_fold
        alphas = xp.take_along_axis(alphas, order[None, None], axis=-1)
        alphas = alphas / (total if self.summed else total**0)[:, None, None, None]
        l1_ratios = xp.asarray(self.l1_ratios, total.dtype)[:, :, None]
        restore = xp.argsort(order, axis=-1) + order.shape[1] * np.arange(len(order))[:, None]
        return alphas * l1_ratios, alphas * (1 - l1_ratios), restore.ravel()
