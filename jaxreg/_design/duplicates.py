"""Columns that can be swapped without changing a problem."""

import jax.numpy as jnp
import numpy as np

from jaxreg._runtime.arrays import Array
from jaxreg.penalties._bounds import Bounds

# Standardised columns this close are one column. What they differ by is far below any tolerance.
_SAME = 1e-11


def later_duplicates(fingerprints: Array, scale: Array, bounds: Bounds | None = None) -> np.ndarray:
    """Mark the columns that repeat an earlier one, (folds, features)."""
    return first_duplicates(fingerprints, scale, bounds) != np.arange(scale.shape[1])


def is_discrete_or_copy(columns: Array) -> Array:
    """Mark the float32 columns that hold two values or repeat another, (features,).

    If such columns are dependent to within rounding, they are so exactly.
    """
    columns = jnp.asarray(columns)
    two_valued = ((columns == columns.min(axis=0)) | (columns == columns.max(axis=0))).all(axis=0)
    odd = np.random.default_rng(0).integers(2**31, size=(len(columns), 1), dtype=np.uint32) * 2 + 1
    digest = (columns.view(np.uint32) * odd).sum(axis=0, dtype=np.uint32)
    ordered = jnp.sort(digest)
    return two_valued | (ordered.searchsorted(digest, "right") - ordered.searchsorted(digest) > 1)


def first_duplicates(fingerprints: Array, scale: Array, bounds: Bounds | None = None) -> np.ndarray:
    """Return each column's first copy, which is usually itself, (folds, features).

    `fingerprints` holds two random projections of each standardised column, and `scale` its size
    as the penalty sees it. A column also repeats its negative, unless its sign is constrained.
    """
    fingerprints, scale = np.asarray(fingerprints), np.asarray(scale)
    kind = np.zeros(scale.shape[1])
    if bounds is not None:
        sides = np.array(bounds)
        kind = [1, 2] @ (sides == 0)
        # A column that can reach a bound of its own may need its copies too.
        scale = scale * ((sides == 0) | np.isinf(sides)).all(axis=0)
    fingerprints = fingerprints * np.where(kind, 1, np.sign(fingerprints[:, :1]))
    firsts = np.tile(np.arange(scale.shape[1]), (len(scale), 1))
    suspects = (np.diff(np.sort(fingerprints[:, 0], axis=1), axis=1) <= _SAME).any(axis=1)
    for fold in np.flatnonzero(suspects):
        columns = np.flatnonzero(scale[fold])
        group = np.zeros(len(columns), np.intp)
        for key in (*fingerprints[fold][:, columns], np.log(scale[fold, columns]), kind[columns]):
            order = np.lexsort((key, group))
            starts = (np.diff(key[order]) > _SAME) | (np.diff(group[order]) != 0)
            group[order[1:]], group[order[:1]] = np.cumsum(starts), 0
        firsts[fold, columns] = columns[np.unique(group, return_index=True)[1]][group]
    return firsts
