"""ADMM with one inverse per fold: the second gear, for collinear features."""

from typing import Any

import jax.numpy as jnp

from jaxreg._arrays import Array, divide, namespace
from jaxreg._problem.penalty import Correction, Penalty
from jaxreg._problem.quadratic import Quadratic
from jaxreg._solvers.rounds import Progress, batched, run_rounds

# Towards 2 is faster on hard problems and oscillates on easy ones.
_OVER_RELAXATION = 1.8
# The best stiffness, in units of L1 weight per typical coefficient, is near 0.3 on wide data and
# near 1.5 on tall data.
_STIFFNESS = 0.85
# That of a coordinate which is held at zero. Other problems of its batch may need it free.
_BARRED_STIFFNESS = 0.1
# Roundings per feature that the shifted quadratic must exceed for its inverse to be of use.
_LEAST_STIFFNESS = 8


def stiffness(penalty: Penalty, coef: Array, wanted: Array, dtype: Any) -> Array:
    """Return ADMM's ρ, (folds, features): the penalty's typical curvature in `wanted` problems."""
    xp = namespace(coef)
    per_size = divide((coef != 0).sum(axis=-1), abs(coef).sum(axis=-1))[..., None]
    curvature = _STIFFNESS * penalty.l1 * xp.where(per_size > 0, per_size, 1) + penalty.l2
    curvature = curvature + _BARRED_STIFFNESS * penalty.barred
    wanted = wanted | ~wanted.any(axis=1, keepdims=True)
    share = (wanted / wanted.sum(axis=1, keepdims=True)).astype(coef.dtype)
    typical = (share[:, None, :] @ curvature)[:, 0]
    least = _LEAST_STIFFNESS * max(coef.shape[-1], 32) * xp.finfo(dtype).eps
    return xp.clip(typical, least, 1e6).astype(dtype)


def admm_step(shared: tuple[Any, Array], problem: Correction, anchor: Array) -> Array:
    """Take one step on one problem. `anchor` is the sparse iterate plus the scaled multiplier."""
    inverse, rho = shared
    sparse = problem.prox(anchor, 1 / rho)
    smooth = inverse.times(rho * (2 * sparse - anchor))
    return anchor + _OVER_RELAXATION * (smooth - sparse)


def admm(
    quadratic: Quadratic, inverse: Any, rho: Array, problem: Correction, max_rounds: Array
) -> Progress:
    """Solve a batch of corrections, given the inverse of the quadratic plus `diag(rho)`."""

    def read(anchor: Array) -> tuple[Array, Array]:
        move = problem.prox(anchor, 1 / rho[:, None])
        return move, quadratic.times(move)

    origin = jnp.zeros_like(problem.coef)
    return run_rounds(
        lambda anchor: batched(admm_step)((inverse, rho), problem, anchor),
        read,
        problem.slope(origin, origin) / rho[:, None],
        problem,
        max_rounds,
    )
