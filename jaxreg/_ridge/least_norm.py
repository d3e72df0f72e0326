"""Choosing the least-squares solution of least norm, for a sparse X too large to factorise.

Iterations on standardised columns end at another one. They differ along X's null space.
"""

import numpy as np
lazy from scipy.sparse.linalg import LinearOperator, lsqr

from jaxreg._design.centred import Centred
from jaxreg._design.data import Data
from jaxreg._design.scales import deviations
from jaxreg._design.units import fold_units
from jaxreg._problems.result import Options, Path
from jaxreg._runtime.arrays import divide, probes
from jaxreg._runtime.parallel import stop_if_abandoned

# The relative residual to reach, and the most steps for each row or column of the shorter side.
_TOL, _STEPS = 1e-14, 50
# A column takes part in a dependency if a random vector of the null space has this much of it.
_INVOLVED = 1e-7


def _in_row_space(matrix: Centred, coef: np.ndarray) -> np.ndarray:
    """Project onto the span of the rows, which LSQR never leaves."""

    def times(vector: np.ndarray) -> np.ndarray:
        stop_if_abandoned()
        return matrix.predict(vector[None])[0]

    operator = LinearOperator(matrix.shape, times, lambda row: (row[None] @ matrix)[0], dtype=float)
    steps = _STEPS * min(matrix.shape)
    found, _, taken, *_ = lsqr(operator, times(coef), 0, _TOL, _TOL, conlim=0, iter_lim=steps)
    return found if taken < steps else coef  # An unfinished projection would spoil the fit.


def least_norm(
    path: Path, data: Data, train: np.ndarray, zero: np.ndarray, options: Options
) -> Path:
    """Move the models, (folds, candidates, targets), whose alpha is `zero`. Their fits stay."""
    n_features = data.design.shape[1]
    coef, level = path.dense(n_features).copy(), path.level.copy()
    factor = 1.0 if options.penalty_factor is None else options.penalty_factor
    for fold, counts in enumerate(train):
        (mean,), (scale,) = fold_units(data, counts[None])
        stretch = np.where(factor > 0, factor, 1) ** -0.5 * (scale > 0)
        stretch /= deviations(data, counts[None])[0] if options.standardize else 1
        root = np.sqrt(counts * data.weight)
        centred = Centred(data.design.columns, mean, np.ones_like(root))
        # Only these columns are taken in their own units, which may lie far apart.
        probe = probes(1, n_features)[0] * (stretch > 0)
        probe -= _in_row_space(centred.scaled(root, divide(stretch > 0, scale)), probe)
        if not len(involved := np.flatnonzero(abs(probe) > _INVOLVED)):
            continue
        matrix = centred[:, involved].scaled(root, stretch[involved])
        for at in np.argwhere(np.broadcast_to(zero, level.shape[1:])):
            before = coef[fold, *at, involved]
            after = _in_row_space(matrix, before / stretch[involved]) * stretch[involved]
            coef[fold, *at, involved] = after
            level[fold, *at] += (before - after) @ mean[involved]
    return path._replace(coef=coef, level=level, features=slice(None))
