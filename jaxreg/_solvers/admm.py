"""ADMM with one inverse per fold, for collinear features."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg._objective.quadratic import Quadratic
from jaxreg._runtime.arrays import namespace
from jaxreg._runtime.shapes import Coef, Columns, Mask, Scalar
from jaxreg._solvers.rounds import Progress, batched, run_rounds
from jaxreg.penalties._weighted import Correction, Weighted

# Towards 2 is faster on hard problems and oscillates on easy ones.
_OVER_RELAXATION = 1.8
# The stiffness of a coordinate that is kept at zero. Other problems of its batch may need it free.
_BARRED_STIFFNESS = 0.1
# Roundings per feature that the shifted quadratic must exceed for its inverse to be of use.
_LEAST_STIFFNESS = 8
# Beyond this, a step no longer feels the quadratic in float32.
_MOST_STIFFNESS = 1e6


class Shifted(NamedTuple):
    inverse: Any  # of the quadratic plus `diag(rho)`
    rho: Columns


class AdmmState(NamedTuple):
    sparse: Coef  # the iterate that the penalty sees
    anchor: Coef  # that plus the scaled multiplier


def admm_step(shifted: Shifted, problem: Correction, state: AdmmState) -> AdmmState:
    """Take one over-relaxed step on one problem; `vmap` supplies the batch."""
    smooth = shifted.inverse.times(shifted.rho * (2 * state.sparse - state.anchor))
    anchor = state.anchor + _OVER_RELAXATION * (smooth - state.sparse)
    return AdmmState(problem.prox(anchor, 1 / shifted.rho), anchor)


@np.errstate(over="ignore", invalid="ignore")  # A move that overflows is not kept.
def admm(
    quadratic: Quadratic, shifted: Shifted, problem: Correction, max_rounds: Scalar
) -> Progress:
    """Solve a batch of corrections."""
    origin = namespace(problem.coef).zeros_like(problem.coef)
    return run_rounds(
        batched(admm_step, shifted, problem),
        lambda state: (state.sparse, quadratic.times(state.sparse)),
        AdmmState(origin, problem.slope(origin, origin) / shifted.rho[:, None, None]),
        problem,
        max_rounds,
    )


def stiffness(penalty: Weighted, coef: Coef, wanted: Mask, dtype: Any) -> Columns:
    """Return ρ: the penalty's typical curvature in the `wanted` problems of each fold."""
    xp, curvature = namespace(coef), penalty.stiffness(coef) + _BARRED_STIFFNESS * penalty.barred
    wanted = wanted | ~wanted.any(axis=1, keepdims=True)
    share = (wanted / wanted.sum(axis=1, keepdims=True)).astype(coef.dtype)
    mean = (share[:, None, :] @ curvature[:, :, 0].astype(coef.dtype))[:, 0]
    least = _LEAST_STIFFNESS * max(coef.shape[-1], 32) * xp.finfo(dtype).eps
    return xp.clip(mean, least, _MOST_STIFFNESS).astype(dtype)
