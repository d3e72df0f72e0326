"""ADMM with one inverse per fold: the second gear, for collinear features."""

from typing import Any

import jax.numpy as jnp

from jaxreg._objective.group_penalty import GroupCorrection
from jaxreg._objective.penalty import Penalty
from jaxreg._objective.quadratic import Quadratic
from jaxreg._runtime.arrays import Array, divide, namespace
from jaxreg._solvers.rounds import AnyCorrection, Progress, run_rounds, times

# Towards 2 is faster on hard problems and oscillates on easy ones.
_OVER_RELAXATION = 1.8
# The best stiffness, in units of L1 weight per typical coefficient, is near 0.3 on wide data and
# near 1.5 on tall data.
_STIFFNESS = 0.85
# The same for groups, in units of the curvature of their norms.
_GROUP_STIFFNESS = 1.1
# That of a coordinate which is held at zero. Other problems of its batch may need it free.
_BARRED_STIFFNESS = 0.1
# Roundings per feature that the shifted quadratic must exceed for its inverse to be of use.
_LEAST_STIFFNESS = 8
# Beyond this, a step no longer feels the quadratic in float32.
_MOST_STIFFNESS = 1e6


def _shared(curvature: Array, wanted: Array, n_features: int, dtype: Any) -> Array:
    """Average (folds, problems, ...) over the `wanted` problems, which share one inverse."""
    xp = namespace(curvature)
    wanted = wanted | ~wanted.any(axis=1, keepdims=True)
    share = (wanted / wanted.sum(axis=1, keepdims=True)).astype(curvature.dtype)
    least = _LEAST_STIFFNESS * max(n_features, 32) * xp.finfo(dtype).eps
    return xp.clip((share[:, None, :] @ curvature)[:, 0], least, _MOST_STIFFNESS).astype(dtype)


def stiffness(penalty: Penalty, coef: Array, wanted: Array, dtype: Any) -> Array:
    """Return ADMM's ρ, (folds, features): the penalty's typical curvature in `wanted` problems."""
    xp = namespace(coef)
    per_size = divide((coef != 0).sum(axis=-1), abs(coef).sum(axis=-1))[..., None]
    curvature = _STIFFNESS * penalty.l1 * xp.where(per_size > 0, per_size, 1) + penalty.l2
    curvature = curvature + _BARRED_STIFFNESS * penalty.barred
    return _shared(curvature.astype(coef.dtype), wanted, coef.shape[-1], dtype)


def group_stiffness(problem: GroupCorrection, wanted: Array, dtype: Any) -> Array:
    """Do as `stiffness` for a group penalty."""
    xp, weighted = namespace(problem.coef), problem.l1 * problem.norm
    typical = divide(weighted.sum(axis=-1), (weighted > 0).sum(axis=-1))[..., None]
    # Small and zero groups count as typical ones, as too stiff a group is slow to move.
    bend = divide(problem.l1**2, xp.maximum(weighted, typical))
    curvature = _GROUP_STIFFNESS * xp.where(typical > 0, bend, problem.l1) + problem.l2
    return problem.groups.spread(_shared(curvature, wanted, problem.coef.shape[-1], dtype))[:, 0]


def admm(
    quadratic: Quadratic, inverse: Any, rho: Array, problem: AnyCorrection, max_rounds: Array
) -> Progress:
    """Solve a batch of corrections, given the inverse of the quadratic plus `diag(rho)`.

    The state is the sparse iterate, and the anchor: that plus the scaled multiplier.
    """
    rho = jnp.expand_dims(rho, range(1, problem.coef.ndim - 1))

    def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        sparse, anchor = state
        smooth = times(inverse, rho * (2 * sparse - anchor))
        anchor = anchor + _OVER_RELAXATION * (smooth - sparse)
        return problem.prox(anchor, 1 / rho), anchor

    origin = jnp.zeros_like(problem.coef)
    return run_rounds(
        step,
        lambda state: (state[0], times(quadratic, state[0])),
        (origin, problem.slope(origin, origin) / rho),
        problem,
        max_rounds,
    )
