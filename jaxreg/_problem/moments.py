"""Weighted means and second moments of every fold, from one pass over X."""

import functools
import itertools
import operator
from typing import NamedTuple

import numpy as np

from jaxreg._arrays import (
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
from jaxreg._parallel import CACHED_ENTRIES, PASS, add_into, for_each, matmul, parallel_map
from jaxreg._problem.design import Data, Rows, middle, typical_rows

# A variance below this many roundings of the second moment is taken for a constant.
_CONSTANT_ROUNDINGS = 64
# A held-out error below this share of the terms it is the difference of has lost half its digits.
_CANCELLED = 1e-7


def spread(mean: Array, second_moment: Array) -> Array:
    """Return standard deviations, exactly zero where only rounding is left."""
    xp = namespace(mean)
    variance = second_moment - mean**2
    constant = variance <= _CONSTANT_ROUNDINGS * xp.finfo(mean.dtype).eps * second_moment
    return xp.sqrt(xp.where(constant, 0, variance))


def is_finite(x_scale: Array, y_scale: Array) -> Array:
    """Tell for each target whether its data were finite, which a trace cannot check beforehand.

    Compiled masks turn NaN into zero, so a column or target that holds one passes for a constant.
    """
    return namespace(x_scale, y_scale).isfinite(y_scale + x_scale.sum(axis=-1, keepdims=True))


def shift_targets(data: Data) -> tuple[Array, Array]:
    """Return y less a typical value, (targets, rows), and that value, (targets,)."""
    shift = middle(data.y[:, typical_rows(data.weight)].T).astype(data.weight.dtype)
    shift = shift * data.fit_intercept
    return data.y - shift[:, None], shift


def variance(data: Data) -> Array:
    """Return each target's variance, the unit of relative gaps. No intercept means no centring."""
    y, _ = shift_targets(data)
    share = data.weight / data.weight.sum()
    return spread(y @ share * data.fit_intercept, (y * y) @ share) ** 2


class Sums(NamedTuple):
    """Weighted sums over sets of rows, of the shifted X and y."""

    weight: Array  # (sets,)
    x: Array  # (sets, features)
    y: Array  # (sets, targets)
    xx: Array  # (sets, features, features)
    xy: Array  # (sets, targets, features)
    yy: Array  # (sets, targets)


class Units(NamedTuple):
    """Where each fold's training rows are centred, and how far they spread from there."""

    total: Array  # (folds,) the sum of the weights
    x_mean: Array  # (folds, features) of the shifted design; zero without an intercept
    y_mean: Array  # (folds, targets)
    x_scale: Array  # (folds, features)
    y_scale: Array  # (folds, targets)


class Moments(NamedTuple):
    """Weighted averages over each fold's training rows, around the means in `units`."""

    units: Units
    gram: Array  # (folds, features, features)
    xy: Array  # (folds, targets, features)


def column_units(data: Data, share: Array) -> tuple[Array, Array]:
    """Return each column's mean and scale under weights (folds, rows) that sum to one."""
    mean, second_moment = data.design.column_moments(share)
    mean = mean * data.fit_intercept
    return mean, spread(mean, second_moment)


def _sum_rows(data: Data, y: Array, rows: Rows, weight: Array) -> Sums:
    xp, weight = namespace(y), weight[rows]
    root = xp.sqrt(weight)
    unweighted = on_host(weight) and (weight == 1).all()
    targets = y[:, rows] if unweighted else y[:, rows] * root
    multiply = functools.partial(data.design.products, rows, None if unweighted else root)
    xx, products = multiply(xp.concatenate([root[None], targets]))
    # In one product with y, the sums of X and all that follows would be batched with it.
    x = multiply(root[None])[1][0] if is_traced(y) else products[0]
    yy = xp.einsum("tn,tn->t", targets, targets)
    return Sums(weight.sum(), x, targets @ root, xx, products[1:], yy)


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
    them, so they do not cancel.
    """

    def __init__(self, data: Data, train: Array, test: Array) -> None:
        self.fit_intercept = data.fit_intercept
        y, self.y_shift = shift_targets(data)
        counts = namespace(train, test).concatenate([train, test])
        cells = None if is_traced(counts) else _cells(counts)
        sets: list[tuple[Rows, Array]]
        if cells is None:
            sets = [(slice(None), data.weight * count) for count in counts]
            membership = np.eye(len(counts))
        else:
            sets = [(as_slice(rows), data.weight) for rows in cells]
            membership = counts[:, [rows[0] for rows in cells]]
        self.train, self.test = np.split(membership.astype(data.weight.dtype), [len(train)])
        tasks = [
            (cell, block, weight)
            for cell, (rows, weight) in enumerate(sets)
            for block in data.design.row_blocks(rows)
        ]
        n_rows, n_features = data.design.shape
        flops = n_rows * n_features * (n_features + 2 * len(y) + 2 * PASS)
        sums = parallel_map(lambda task: (task[0], _sum_rows(data, y, *task[1:])), tasks, flops)
        self.cells = [
            functools.reduce(add_into, (block for _, block in blocks))
            for _, blocks in itertools.groupby(sums, key=operator.itemgetter(0))
        ]

    def training_moments(self, standardised: bool = False) -> Moments:
        """Return the moments of each fold's training rows, if asked in units of their scales."""
        small = stack([cell._replace(xx=cell.xx.diagonal()) for cell in self.cells])
        total = self.train @ small.weight
        share = self.train / total[:, None]
        _, x, y, squares, xy, yy = (
            matmul(share, sums.reshape(len(sums), -1)).reshape(-1, *sums.shape[1:])
            for sums in small
        )
        x, y = x * self.fit_intercept, y * self.fit_intercept
        x_scale, y_scale = spread(x, squares), spread(y, yy)
        per_x, per_y = (divide(1, s) if standardised else s > 0 for s in (x_scale, y_scale))
        xy -= y[:, :, None] * x[:, None, :]
        xy *= per_y[:, :, None]
        xy *= per_x[:, None, :]
        units = Units(total, x, y + self.y_shift, x_scale, y_scale)
        return Moments(units, self._gram(share, x, per_x if standardised else None), xy)

    def _gram(self, share: Array, mean: Array, per_scale: Array | None) -> Array:
        """Combine, centre and scale the cells' Gram matrices, a few cached rows at a time."""
        xp, (n_folds, n_features) = namespace(mean), mean.shape

        def band(rows: slice) -> Array:
            cells = xp.stack([cell.xx[rows].ravel() for cell in self.cells])
            gram = (share @ cells).reshape(n_folds, -1, n_features)
            gram -= mean[:, rows, None] * mean[:, None, :]
            if per_scale is not None:
                gram *= per_scale[:, rows, None]
                gram *= per_scale[:, None, :]
            return gram

        if not on_host(mean):
            return band(slice(None))
        gram = np.empty((n_folds, n_features, n_features), mean.dtype)
        bands = chunks(n_features, CACHED_ENTRIES // mean.size)
        for_each(lambda rows: assign(gram, np.s_[:, rows], band(rows)), bands, 5 * PASS * gram.size)
        return gram

    def test_error(self, fold: int, coef: Array, level: Array) -> Array | None:
        """Return the held-out mean squared error of `design @ coef + level`, without the rows.

        `coef` is (candidates, targets, features). Returns None if the fit is so nearly exact that
        the sums cancel.
        """
        xp = namespace(coef)
        level = level - self.y_shift
        error = size = total = 0.0
        for cell in np.flatnonzero(self.test[fold]):
            sums, count = self.cells[cell], self.test[fold, cell]
            product = matmul(coef.reshape(-1, coef.shape[-1]), sums.xx).reshape(coef.shape)
            squares = sums.yy + sums.weight * level**2
            error += count * (
                squares
                + xp.einsum("ctp,ctp->ct", product - 2 * sums.xy, coef)
                + 2 * level * (coef @ sums.x - sums.y)
            )
            size += count * (squares + coef**2 @ xp.diagonal(sums.xx))
            total += count * sums.weight
        return error / total if xp.all(error > _CANCELLED * size) else None
