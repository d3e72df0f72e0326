"""Ridge in which some columns F of Z have no penalty, from the spectrum of all of Z.

The other columns are fitted to what F leaves of y, so theirs is a plain ridge on P Z, where P
projects F out. F lies in the range of Z, so P acts on U's coordinates alone and needs no rows.
"""

import numpy as np

from jaxreg import _linalg
from jaxreg._arrays import Array, divide, namespace
from jaxreg._solvers.spectral import LeaveOneOut, Spectrum, is_graded

# A leverage within this many roundings of one is taken for one.
_ROUNDINGS = 16


def unpenalise(spectrum: Spectrum, coordinates: Array) -> tuple[Spectrum, Array]:
    """Return the spectrum of F, which is `U @ coordinates`, followed by that of P Z.

    Also returns the coefficients of F in each component, (columns of F, rank). They come on top of
    those that V gives, which for F's own components are zero. If F is collinear they have the
    least norm.
    """
    xp, singular = namespace(coordinates), spectrum.eigenvalues**0.5
    inside, own, onto_free = _linalg.svd(coordinates)
    rank = int((own > np.finfo(own.dtype).eps ** 0.5 * singular.max()).sum())
    inside, own, onto_free = inside[:, :rank], own[:rank], onto_free[:rank].T
    outside = xp.linalg.qr(inside, mode="complete")[0][:, rank:]
    right, rest, left = _linalg.svd(singular[:, None] * outside, graded=is_graded(singular))

    # F takes back its fit of each penalised component.
    taken_back = onto_free / own @ (inside.T * singular @ right)
    left = xp.concatenate([inside, outside @ left.T], axis=1)
    right = xp.concatenate([0 * inside, right], axis=1)
    joined = xp.concatenate([own, rest])
    projected = Spectrum(
        joined**2,
        divide(spectrum.moment, singular) @ left * joined,
        None if spectrum.right is None else spectrum.right @ right,
        None if spectrum.left is None else spectrum.left @ left,
        xp.arange(len(joined)) >= rank,
    )
    return projected, xp.concatenate([onto_free, -taken_back], axis=1)


def with_lone_rows(
    parts: LeaveOneOut, spectrum: Spectrum, on_free: Array, root: Array, share: Array
) -> LeaveOneOut:
    """Mend the residuals, which are 0/0, of rows that F and the intercept fit whatever their y.

    Without such a row F is collinear, and its coefficients lose their part along the direction that
    only this row needed. That part is the row's residual.
    """
    xp, free = namespace(root), ~spectrum.penalised
    if not free.any():
        return parts
    eigenvalues, left = spectrum.eigenvalues, parts.left[:, free]
    eps, condition = np.finfo(root.dtype).eps, eigenvalues.max() / eigenvalues[free].min()
    noise = min(_ROUNDINGS * eps * len(eigenvalues) ** 0.5 * condition, eps**0.5)
    lone = 1 - share - xp.vecdot(left, left) < noise
    if not lone.any():
        return parts
    per_projection = divide(on_free, eigenvalues**0.5)
    direction = left @ per_projection[:, free].T
    along = divide(direction, xp.vecdot(direction, direction)[:, None]) @ per_projection
    return parts._replace(
        left=xp.where(lone[:, None], -along, parts.left),
        outside=xp.where(lone, parts.projection @ along.T, parts.outside),
        per_freedom=xp.where(lone, divide(1, root), parts.per_freedom),
    )
