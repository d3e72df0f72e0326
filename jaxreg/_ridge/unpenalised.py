"""Taking the columns F that have no penalty out of a ridge problem.

The other columns are fitted to what F leaves of y, so theirs is a plain ridge on what F leaves of
them. F is factorised by an SVD of its own: with no alpha to help, its Gram matrix would not do.
"""

from typing import NamedTuple

import numpy as np

from jaxreg._design.data import Data, Rows
from jaxreg._ridge.spectral import LeaveOneOut, coarseness, stable_spectrum
from jaxreg._runtime.arrays import Array, assign, divide, namespace

# A leverage within this many roundings of one is taken for one.
_ROUNDINGS = 16


class FreeColumns(NamedTuple):
    """An orthonormal basis of F, weighted and centred. Directions that F lacks are zero."""

    positions: np.ndarray  # (columns of F,) in X
    basis: Array  # (training rows, rank)
    values: Array  # (all rows, rank) the same combinations of F, without the weights
    coef: Array  # (columns of F, rank) those combinations, of least norm if F is collinear
    size: Array  # (columns of F,) as `stable_spectrum` takes it

    @classmethod
    def of(cls, data: Data, positions: np.ndarray, weight: Array, rows: Rows) -> FreeColumns:
        """Factorise the columns at `positions` on `rows`, outside which `weight` is zero."""
        xp, design = namespace(weight), data.design
        columns, shift = (xp.asarray(a) for a in (design.rows(features=positions), design.shift))
        size = xp.sqrt(weight @ (columns + shift[positions]) ** 2) * coarseness(design.X, weight)
        share, root = weight / weight.sum() * data.fit_intercept, xp.sqrt(weight[rows])[:, None]
        for _ in range(2):  # What rounding leaves of a mean would pass for a direction.
            columns = columns - share @ columns
        spectrum = stable_spectrum(columns[rows] * root, root.T, size)
        assert spectrum.left is not None
        coef = divide(spectrum.right, spectrum.eigenvalues**0.5)
        basis = spectrum.left * (root > 0)
        basis -= root * (share[rows] @ divide(basis, root))
        values = columns @ coef
        values = assign(values, rows, xp.where(root > 0, divide(basis, root), values[rows]))
        return cls(positions, basis, values, coef, size)

    def residual(self, weighted: Array) -> Array:
        """Return what F leaves of centred vectors, (..., training rows)."""
        return weighted - weighted @ self.basis @ self.basis.T

    def completed(self, coef: Array, along_basis: Array) -> Array:
        """Put F's coefficients, for a fit of `along_basis`, among those of the other columns."""
        return assign(coef, (..., self.positions), along_basis @ self.coef.T)


def with_lone_rows(
    parts: LeaveOneOut, coef: Array, basis: Array, fits: Array, root: Array, share: Array
) -> LeaveOneOut:
    """Mend the residuals, which are 0/0, of rows that F and the intercept fit whatever their y.

    Without such a row F is collinear, and its coefficients lose their part along the direction that
    only this row needed. That part is the row's residual. `coef` and `basis` are those of
    `FreeColumns`, and `fits` holds the fits along that basis of each target and then each component
    of the spectrum. `share` is the leverage of F and the intercept.
    """
    xp = namespace(root)
    lone = 1 - share < _ROUNDINGS * np.finfo(root.dtype).eps * (len(coef) + len(root)) ** 0.5
    if not lone.any():
        return parts
    direction = basis @ coef.T
    along = divide(direction, xp.vecdot(direction, direction)[:, None]) @ coef
    of_y, left = xp.split(fits @ along.T, [len(parts.projection)])
    return parts._replace(
        left=xp.where(lone[:, None], left.T, parts.left),
        outside=xp.where(lone, of_y - parts.projection @ left, parts.outside),
        per_freedom=xp.where(lone, divide(1, root), parts.per_freedom),
    )
