"""Weighted means and second moments of every fold, from one pass over X."""

import functools
import itertools
import operator
from typing import NamedTuple

import numpy as np

from jaxreg._design.data import Data, Design, Rows, middle, recentred, typical_rows
from jaxreg._design.magnitudes import check_squares, quietly
from jaxreg._design.units import Units, spread
from jaxreg._runtime.arrays import (
    Array,
    as_slice,
    assign,
    chunks,
    divide,
    is_traced,
    namespace,
    on_host,
    stack,
)
from jaxreg._runtime.parallel import CACHED_ENTRIES, PASS, add_into, for_each, matmul, parallel_map

# A held-out error below this share of the terms it is the difference of has lost half its digits.
_CANCELLED = 1e-7


class Sums(NamedTuple):
    """Weighted sums over sets of rows, of X and y less the shifts of each set."""

    weight: Array  # (sets,)
    x: Array  # (sets, features)
    y: Array  # (sets, targets)
    xx: Array  # (sets, features, features)
    xy: Array  # (sets, targets, features)
    yy: Array  # (sets, targets)


class Moments(NamedTuple):
    """Weighted averages over each fold's training rows, around the means in `units`."""

    units: Units
    gram: Array  # (folds, features, features)
    xy: Array  # (folds, targets, features)


class Cell(NamedTuple):
    """Rows that are summed together, around values that are typical of them."""

    rows: Rows
    weight: Array  # (all rows,)
    design: Design
    y_shift: Array  # (targets,)

    @classmethod
    def of(cls, data: Data, rows: Rows, weight: Array) -> Cell:
        design, y_shift = data.design, namespace(weight).zeros(len(data.y), weight.dtype)
        if data.fit_intercept:
            typical = typical_rows(weight, rows)
            design = recentred(design, typical, weight, rows)
            y_shift = middle(data.y[:, typical].T).astype(weight.dtype)
        return cls(rows, weight, design, y_shift)


@quietly
def _sum_rows(y: Array, cell: Cell, rows: Rows) -> Sums:
    xp, weight = namespace(y, cell.weight), cell.weight[rows]
    root = xp.sqrt(weight)
    unweighted = on_host(weight) and (weight == 1).all()
    targets = y[:, rows] - cell.y_shift[:, None]
    targets = targets if unweighted else targets * root
    # In one product with y, `vmap` over y would batch the sums of X and all that follows.
    xx, (x,), xy = cell.design.products(rows, None if unweighted else root, root[None], targets)
    yy = xp.einsum("tn,tn->t", targets, targets)
    return Sums(weight.sum(), x, targets @ root, xx, xy, yy)


def _cells(counts: np.ndarray) -> list[np.ndarray] | None:
    """Group the rows that every set counts alike, unless there are more groups than sets."""
    key = np.zeros(counts.shape[1], np.int64)
    for count in counts:
        key *= 1_000_003
        key += count
    kinds = np.unique(key[np.flatnonzero(np.diff(key, append=key[-1] ^ 1))])
    return None if len(kinds) > len(counts) else [np.flatnonzero(key == kind) for kind in kinds]


class FoldSums:
    """Sums over cells of rows, and how often each fold's training and test sets hold each cell.

    K-fold splits have K cells, so X is read once. Training sums add cells and never subtract
    them, and each cell has its own shift, so they do not cancel however far apart the cells lie.
    """

    def __init__(self, data: Data, train: Array, test: Array) -> None:
        self.data = data
        counts = namespace(train, test).concatenate([train, test])
        cells = None if is_traced(counts) else _cells(counts)
        sets: list[tuple[Rows, Array]]
        if cells is None and on_host(counts, data.weight):
            filled = counts.any(axis=1)
            sets = [(as_slice(np.flatnonzero(one)), data.weight * one) for one in counts[filled]]
            membership = np.eye(len(counts))[:, filled]
        elif cells is None:
            sets = [(slice(None), data.weight * count) for count in counts]
            membership = np.eye(len(counts))
        else:
            cells = [rows for rows in cells if counts[:, rows[0]].any()]
            sets = [(as_slice(rows), data.weight) for rows in cells]
            membership = counts[:, [rows[0] for rows in cells]]
        self.train, self.test = np.split(membership.astype(data.weight.dtype), [len(train)])
        parts = [Cell.of(data, *one) for one in sets]
        self.x_shift, self.y_shift = stack([(part.design.shift, part.y_shift) for part in parts])
        tasks = [
            (cell, part, block)
            for cell, part in enumerate(parts)
            for block in data.design.row_blocks(part.rows)
        ]
        n_rows, n_features = data.design.shape
        flops = n_rows * n_features * (n_features + 2 * len(data.y) + 2 * PASS)
        sums = parallel_map(lambda task: (task[0], _sum_rows(data.y, *task[1:])), tasks, flops)
        self.cells = [
            functools.reduce(add_into, (block for _, block in blocks))
            for _, blocks in itertools.groupby(sums, key=operator.itemgetter(0))
        ]

    @quietly
    def training_moments(self, standardised: bool = False) -> Moments:
        """Return the moments of each fold's training rows, if asked in units of their scales."""
        small = stack([cell._replace(xx=cell.xx.diagonal()) for cell in self.cells])
        total = self.train @ small.weight
        share = self.train / total[:, None]
        _, x, y, squares, xy, yy = (
            matmul(share, sums.reshape(len(sums), -1)).reshape(-1, *sums.shape[1:])
            for sums in small
        )
        xp, heaviest = namespace(total), (share * small.weight).argmax(axis=1)

        def moved(shift: Array, sums: Array, mean: Array, squares: Array) -> tuple[Array, ...]:
            """Move to the shift of each fold's heaviest cell. Also factor what products gain."""
            distance = shift - shift[heaviest, None]
            gained = (share * small.weight)[:, :, None] * distance
            half = share[:, :, None] * sums + gained / 2
            mean = (mean + gained.sum(axis=1)) * self.data.fit_intercept
            left = xp.concatenate([distance, half, -mean[:, None]], axis=1)
            right = xp.concatenate([half, distance, mean[:, None]], axis=1)
            return mean, squares + 2 * (distance * half).sum(axis=1), left, right

        x, squares, x_left, right = moved(self.x_shift, small.x, x, squares)
        y, yy, y_left, _ = moved(self.y_shift, small.y, y, yy)
        check_squares("X", squares, self.data.design.largest)
        x_scale, y_scale = spread(x, squares), spread(y, yy)
        per_x, per_y = (divide(1, s) if standardised else s > 0 for s in (x_scale, y_scale))
        xy += matmul(y_left.mT, right)
        xy *= per_y[:, :, None]
        xy *= per_x[:, None, :]
        x += self.x_shift[heaviest] - self.data.design.shift
        units = Units(total, x, y + self.y_shift[heaviest], x_scale, y_scale)
        return Moments(units, self._gram(share, x_left, right, per_x if standardised else None), xy)

    def _gram(self, share: Array, left: Array, right: Array, per_scale: Array | None) -> Array:
        """Combine the cells' Gram matrices, add `left.T @ right` and scale, in cached bands."""
        xp, (n_folds, _, n_features) = namespace(right), right.shape

        def band(rows: slice) -> Array:
            cells = xp.stack([cell.xx[rows].ravel() for cell in self.cells])
            gram = (share @ cells).reshape(n_folds, -1, n_features)
            gram += left[:, :, rows].mT @ right
            if per_scale is not None:
                gram *= per_scale[:, rows, None]
                gram *= per_scale[:, None, :]
            return gram

        if not on_host(right):
            return band(slice(None))
        gram = np.empty((n_folds, n_features, n_features), right.dtype)
        bands = chunks(n_features, CACHED_ENTRIES // (n_folds * n_features))
        for_each(lambda rows: assign(gram, np.s_[:, rows], band(rows)), bands, 5 * PASS * gram.size)
        return gram

    def test_error(self, fold: int, coef: Array, level: Array) -> Array | None:
        """Return the held-out mean squared error of `design @ coef + level`, without the rows.

        `coef` is (candidates, targets, features). Returns None if the fit is so nearly exact that
        the sums cancel.
        """
        xp = namespace(coef)
        error = size = total = 0.0
        for cell in np.flatnonzero(self.test[fold]):
            sums, count = self.cells[cell], self.test[fold, cell]
            product = matmul(coef.reshape(-1, coef.shape[-1]), sums.xx).reshape(coef.shape)
            own = level - self.y_shift[cell] + coef @ (self.x_shift[cell] - self.data.design.shift)
            squares = sums.yy + sums.weight * own**2
            error += count * (
                squares
                + xp.einsum("ctp,ctp->ct", product - 2 * sums.xy, coef)
                + 2 * own * (coef @ sums.x - sums.y)
            )
            size += count * (squares + coef**2 @ xp.diagonal(sums.xx))
            total += count * sums.weight
        return error / total if xp.all(error > _CANCELLED * size) else None
