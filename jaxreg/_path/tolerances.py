"""From a duality gap that is wanted to the violations that a solver should aim at."""

from jaxreg._runtime.arrays import Array, namespace

# The violation, per unit of L1 weight, to which a stage or a crowded working set is solved.
_ROUGH = 0.05
# The share of `tol` that a solve aims at. Nearer to one, more solves fall short and are repeated.
AIM = 0.7
# A gradient is not known to better than this many roundings of the terms that it sums.
_ROUNDINGS = 4
# The same where it counts against a certificate, and the roundings of the terms add at random.
_TYPICAL_ROUNDINGS = 2


def rounding(coef: Array, axis: int | tuple[int, ...] = -1) -> Array:
    """Return the violation below which a solve gains nothing. It never certifies."""
    return _ROUNDINGS * namespace(coef).finfo(coef.dtype).eps * (1 + abs(coef).sum(axis=axis))


def gradient_noise(coef: Array, axis: int | tuple[int, ...] = -1) -> Array:
    """Return the error of each entry of a squared loss's gradient at `coef`."""
    size = (coef * coef).sum(axis=axis) ** 0.5
    return _TYPICAL_ROUNDINGS * namespace(coef).finfo(coef.dtype).eps * (1 + size)


def l1_tolerance(l1: Array, sizes: Array, error: Array, tol: Array, rough: Array) -> Array:
    """Return the violations at which the gap of the penalty `l1 @ sizes` should be within `tol`.

    Violations of δ times the L1 weight leave a gap of about δ × penalty + δ² × error / 2.
    """
    xp = namespace(sizes)
    share = AIM * tol / xp.maximum(xp.vecdot(l1, sizes) + xp.sqrt(tol * error / 2), 1e-30)
    return xp.where(rough, _ROUGH, xp.minimum(share, _ROUGH))[..., None] * l1


def strictest_elsewhere(tolerance: Array, known: Array, default: Array) -> Array:
    """Where a tolerance is not `known`, take the strictest that is, or failing that `default`."""
    xp = namespace(tolerance)
    least = xp.where(known, tolerance, xp.inf).min(axis=-1, keepdims=True)
    return xp.where(known, tolerance, xp.where(least < xp.inf, least, default))


def demanding(tolerance: Array, violation: Array, floor: Array, wanted: Array) -> Array:
    """Tighten a tolerance that is met already, as far as `floor`, or no progress would be made.

    Problems that are not `wanted` get an infinite one.
    """
    xp = namespace(tolerance)
    excess = (violation / xp.maximum(tolerance, floor)).max(axis=-1, keepdims=True)
    tolerance = xp.maximum(tolerance * xp.minimum(excess / 2, 1), floor)
    return xp.where(wanted[..., None], tolerance, xp.inf)
