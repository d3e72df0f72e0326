"""Any number of rows in a fixed amount of memory, with nothing lost that least squares needs.

A squared loss sees its rows only through the products of the columns of [1 X y]. Those are kept as
a triangular square root, which unlike a Gram matrix loses no digits to collinear columns.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.linalg import lapack, solve_triangular

from jaxreg._design.data import middle, typical_rows
from jaxreg._design.magnitudes import check_squares, quietly
from jaxreg._runtime.arrays import Array, chunks
from jaxreg._runtime.parallel import PASS, sum_of

# Rows wait until there are this many for each column. More would spare factorisations, and take
# more memory.
ROWS_PER_COLUMN = 4
# Waiting batches are joined at this number, so that a stream of single rows stays cheap.
_MOST_WAITING = 64
# Entries that one thread multiplies at a time. Small batches wait until they fill two such blocks.
_BLOCK_ENTRIES = 2**18
# Each update rounds a root, and thousands of roundings would hide an exact dependency between
# columns. So after this many, a root is merged into that of the next level, and starts afresh.
_UPDATES, _LEVELS = 16, 4
# What a sketch of many columns holds at most, in square matrices.
MOST_SQUARES = _LEVELS + ROWS_PER_COLUMN
# Products may cost six digits. Beyond that the rows are factorised by QR, which is slower.
_LEAST_SHARE = 1e-6
# Columns that LAPACK's QR takes at a time.
_PANEL = 32
# The furthest that `Root.rows` stretches a spread. Its square must leave weights in range.
_MOST_STRETCH = 2.0**40


# Moves the features, along the last axis, among columns of zeros.
type Placer = Callable[[Array], Array]


class Rows(NamedTuple):
    """Weighted rows on the host."""

    X: Array  # (rows, features)
    y: Array  # (rows, targets)
    weight: Array  # (rows,)

    def take(self, rows: Any) -> Rows:
        return Rows(*(array[rows] for array in self))


def joined(parts: Sequence[Rows]) -> Rows:
    """Return a copy of all these rows."""
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))


class Root(NamedTuple):
    """A square root of the weighted products of the columns of [1, X − shift, y − shift].

    Products between targets are left out, so that it grows only linearly with their number.
    """

    shift: Array  # (features + targets,) typical values, so that large means do not cancel
    x: Array  # (1 + features, 1 + features) upper triangular
    y: Array  # (1 + features, targets)
    residual: Array  # (targets,) the squares of y that lie outside the span of [1 X]
    is_regular: bool = True  # whether the columns that are not zero are far from collinear

    @classmethod
    def around(cls, parts: Sequence[Rows]) -> Root:
        """Return the root of no rows, with a shift that is typical of these."""
        rows = parts[0] if len(parts) == 1 else joined(parts)
        typical = rows.take(typical_rows(rows.weight))
        shift = middle(np.hstack([typical.X, typical.y], dtype=np.float64))
        return cls.empty(shift, 1 + rows.X.shape[1])

    @classmethod
    def empty(cls, shift: Array, side: int) -> Root:
        n_targets = 1 + len(shift) - side
        return cls(shift, np.zeros((side, side)), np.zeros((side, n_targets)), np.zeros(n_targets))

    def including(self, parts: list[Rows]) -> Root:
        """Return the root of these rows as well."""
        size = max(_BLOCK_ENTRIES // len(self.shift), ROWS_PER_COLUMN * len(self.x))
        pieces = [part.take(rows) for part in parts for rows in chunks(len(part.y), size)]
        n_blocks = -(-sum(len(part.y) for part in parts) // size)
        blocks = [pieces[some] for some in chunks(len(pieces), len(pieces) // n_blocks)]
        if self.is_regular and (root := self._by_products(blocks)) is not None:
            return root
        return functools.reduce(lambda root, block: root._by_qr(*root._block(block)), blocks, self)

    def merged(self, other: Root) -> Root:
        """Return the root of the rows of both, which have one shift."""
        return self._replace(residual=self.residual + other.residual)._by_qr(other.x, other.y)

    def widened(self, place: Placer) -> Root:
        """Return the root of the same rows with other columns of X."""
        x_shift, y_shift = np.split(self.shift, [len(self.x) - 1])
        x = np.hstack([self.x[:, :1], place(self.x[:, 1:])])
        empty = Root.empty(np.r_[place(x_shift), y_shift], x.shape[1])
        return empty.merged(self._replace(x=x))

    @quietly
    def _block(self, parts: list[Rows]) -> tuple[Array, Array]:
        """Return [1, X − shift] and y − shift, each row times the root of its weight."""
        x_shift, y_shift = np.split(self.shift, [len(self.x) - 1])
        weight = np.concatenate([rows.weight for rows in parts])
        x, y = np.empty((len(weight), len(self.x))), np.vstack([rows.y for rows in parts]) - y_shift
        x[:, 0], start = 1, 0
        for rows in parts:
            np.subtract(rows.X, x_shift, out=x[start : (start := start + len(rows.y)), 1:])
        if (weight != 1).any():
            root = np.sqrt(weight)[:, None]
            x *= root
            y *= root
        return x, y

    def _judged(self) -> Root:
        norm = np.sqrt(np.einsum("ij,ij->j", self.x, self.x))
        unit = self.x / np.where(norm > 0, norm, 1)
        unit[norm == 0, norm == 0] = 1
        # The estimate comes relative to a 1-norm, which grows with the columns and is taken out.
        least = lapack.dtrcon(unit.T, norm="I", uplo="L")[0] * abs(unit).sum(axis=0).max()
        return self._replace(is_regular=least**2 > _LEAST_SHARE)

    @quietly
    def _products(self, block: list[Rows]) -> tuple[Array, ...]:
        return _products(*self._block(block))

    @quietly
    def _by_products(self, blocks: list[list[Rows]]) -> Root | None:
        """Factorise the Gram matrix. Returns None if that would lose too many digits."""
        parts = [rows for block in blocks for rows in block]
        flops = sum(len(rows.y) for rows in parts) * len(self.shift) * (len(self.x) + PASS)
        new, old = sum_of(self._products, blocks, flops), _products(self.x, self.y)
        xx, xy, yy = (np.add(one, other, out=one) for one, other in zip(new, old, strict=True))
        yy += self.residual
        constant = np.flatnonzero(np.r_[xx.diagonal()[1:], yy] < np.finfo(float).tiny ** 0.5)
        if len(constant) and not all(self._is_constant(rows, constant) for rows in parts):
            return None  # Their squares have underflowed.
        zero = xx.diagonal() == 0
        xx[zero, zero] = 1
        lower, failed = lapack.dpotrf(xx.T, lower=True, overwrite_a=True)
        if failed or not np.isfinite(lower.diagonal().sum() + yy.sum()):
            return None
        y = solve_triangular(lower, xy, lower=True, check_finite=False)
        lower[zero, zero] = 0
        root = Root(self.shift, lower.T, y, yy - np.einsum("it,it->t", y, y))._judged()
        return root if root.is_regular and (root.residual >= _LEAST_SHARE * yy).all() else None

    def _is_constant(self, rows: Rows, columns: Array) -> bool:
        of_x, of_y = np.split(columns, [columns.searchsorted(n_features := len(self.x) - 1)])
        values = np.hstack([rows.X[:, of_x], rows.y[:, of_y - n_features]])
        return bool((values == self.shift[columns]).all())

    @quietly
    def _by_qr(self, block: Array, targets: Array) -> Root:
        x, reflectors, factors, _ = lapack.dtpqrt(0, min(_PANEL, len(self.x)), self.x, block)
        y, outside, _ = lapack.dtpmqrt(0, reflectors, factors, self.y, targets, trans="T")
        root = Root(self.shift, x, y, self.residual + np.einsum("nt,nt->t", outside, outside))
        _check_range(x[:, 1:], np.vstack([y, np.sqrt(root.residual)]))
        return root._judged()

    def rows(self) -> Rows:
        """Return a few rows with the same weight, means and products as all that were included.

        Adding a large mean would round a small spread away. So one heavy row lies at the mean, and
        light ones carry the spread, stretched until it is as large as the mean.
        """
        n_features, total = len(self.x) - 1, self.x[0, 0] ** 2
        factor = np.block([[self.x, self.y], [np.zeros(len(self.x)), np.sqrt(self.residual)]])
        first, centred = factor[0, 1:] / self.x[0, 0], factor[1:, 1:] / np.sqrt(total)
        mean, scale = self.shift + first, np.linalg.norm(centred, axis=0)
        far = (abs(mean[scale > 0]) / scale[scale > 0]).max(initial=2)
        stretch = min(far, _MOST_STRETCH)

        # A reflection that takes the last axis to the diagonal makes each column sum to zero.
        count, sums = len(centred) + 1, centred.sum(axis=0)
        spread = np.vstack([centred - sums / (count - count**0.5), sums / count**0.5])
        rows = mean + np.vstack([0 * mean, spread * (stretch * count**0.5)])
        share = np.r_[1 - stretch**-2, np.full(count, stretch**-2 / count)]
        return Rows(rows[:, :n_features], rows[:, n_features:], total * share)


def _products(x: Array, y: Array) -> tuple[Array, ...]:
    return x.T @ x, x.T @ y, np.einsum("nt,nt->t", y, y)


@quietly
def _check_range(X: Array, y: Array) -> None:
    """Refuse values whose squares overflow, which no later row could make up for."""
    for name, values in (("X", X), ("y", y)):
        squares = np.einsum("nj,nj->j", values, values, dtype=np.float64)
        if not np.isfinite(squares).all():
            check_squares(name, squares, abs)


class Sketch(NamedTuple):
    """Roots of most rows, and the latest rows as they are. Adding rows returns a new sketch."""

    roots: tuple[Root, ...] = ()  # of the latest rows first
    n_updates: int = 0
    waiting: tuple[Rows, ...] = ()

    def including(self, rows: Rows) -> Sketch:
        """Add rows of positive weight. Their memory is not kept."""
        (n_rows, n_features), n_waiting = rows.X.shape, sum(len(part.y) for part in self.waiting)
        if not n_rows:
            return self
        block = _BLOCK_ENTRIES // (n_features + rows.y.shape[1])
        worth_it = n_rows >= block // 2 or n_waiting >= 2 * block
        if worth_it and n_rows + n_waiting >= ROWS_PER_COLUMN * n_features:
            return self._updated([*self.waiting, rows])
        _check_range(rows.X, rows.y)
        waiting = (*self.waiting, joined([rows]))
        return self._replace(
            waiting=waiting if len(waiting) < _MOST_WAITING else (joined(waiting),)
        )

    def _updated(self, parts: list[Rows]) -> Sketch:
        roots, count = list(self.roots) or [Root.around(parts)], self.n_updates + 1
        roots[0] = roots[0].including(parts)
        for level in range(1, _LEVELS):
            if count % _UPDATES**level == 0:
                full, roots[level - 1] = (
                    roots[level - 1],
                    Root.empty(roots[0].shift, len(roots[0].x)),
                )
                roots[level : level + 1] = [
                    functools.reduce(Root.merged, roots[level : level + 1], full)
                ]
        return Sketch(tuple(roots), count)

    def widened(self, place: Placer) -> Sketch:
        """Return the sketch of the same rows with other columns of X."""
        roots = tuple(root.widened(place) for root in self.roots)
        waiting = tuple(rows._replace(X=place(rows.X)) for rows in self.waiting)
        return Sketch(roots, self.n_updates, waiting)

    def rows(self) -> list[Rows]:
        """Return rows that stand for all that were added."""
        roots = [root for root in self.roots if root.x[0, 0]]
        summed = [functools.reduce(Root.merged, roots).rows()] if roots else []
        return [*summed, *self.waiting]
