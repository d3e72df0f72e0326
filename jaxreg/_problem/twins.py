"""Columns that can be swapped without changing a problem."""

import numpy as np

from jaxreg._arrays import Array

# Standardised columns this close are one column. What they differ by is far below any tolerance.
_SAME = 1e-11


def later_twins(fingerprints: Array, scale: Array, positive: bool) -> np.ndarray:
    """Mark the columns that repeat an earlier one, (folds, features).

    `fingerprints` holds two random projections of each standardised column. A column also repeats
    its negative, unless coefficients must be positive.
    """
    fingerprints, scale = np.asarray(fingerprints), np.asarray(scale)
    if not positive:
        fingerprints = fingerprints * np.sign(fingerprints[:, :1])
    twins = np.zeros(scale.shape, bool)
    suspects = (np.diff(np.sort(fingerprints[:, 0], axis=1), axis=1) <= _SAME).any(axis=1)
    for fold in np.flatnonzero(suspects):
        columns = np.flatnonzero(scale[fold])
        group = np.zeros(len(columns), np.intp)
        for key in (*fingerprints[fold][:, columns], np.log(scale[fold, columns])):
            order = np.lexsort((key, group))
            starts = (np.diff(key[order]) > _SAME) | (np.diff(group[order]) != 0)
            group[order[1:]], group[order[:1]] = np.cumsum(starts), 0
        twins[fold, columns] = True
        twins[fold, columns[np.unique(group, return_index=True)[1]]] = False
    return twins
