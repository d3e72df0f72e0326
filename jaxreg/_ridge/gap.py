"""How far a direct ridge solve is from the optimum.

The objective is a quadratic, so with half its gradient g it lies gᵀ(ZᵀZ + alpha)⁺g above its
minimum. Directions that Z lacks to within the rounding of float64 count as null.
"""

import jax
import numpy as np

from jaxreg._design.dense import Rows
from jaxreg._design.duplicates import is_discrete_or_copy
from jaxreg._ridge.partly_penalised import PartlyPenalisedSet
from jaxreg._ridge.spectral import condition_limit
from jaxreg._ridge.training_set import RidgeSolution, TrainingSet, times
from jaxreg._runtime.arrays import Array, chunks, concatenate, divide, namespace, on_host

# Residuals held at a time.
_RESIDUAL_ENTRIES = 2**22
# The square of the least part that a column has in a null direction, if it is to count.
_LEFT_OUT = 1e-4


def excess(training: TrainingSet, alphas: Array, solved: RidgeSolution) -> Array:
    """Return how far each model's objective is above the least, (candidates, targets)."""
    coef, dual, spectrum = solved.coef, solved.dual, solved.spectrum
    xp, l2 = namespace(coef), alphas[:, :, None]
    own = coef if training.stretch is None else divide(coef, training.stretch)
    if solved.trusted and dual is None and not len(training.shared.free):
        # A Gram matrix that keeps half the digits of the coefficients keeps all of the objective.
        gram, xy = training.normal_equations()
        gradient, unpenalised, squares = times(own, gram) - xy, 0, None
    else:
        gradient, unpenalised, squares = _by_candidates(training, coef, dual is None)
    # What is null in float32 may not be in X, and a fit could then use it.
    single = coef.dtype == np.float32 and squares is not None
    if single and len(free := training.shared.free):
        assert isinstance(training, PartlyPenalisedSet)
        directions = divide(training.free.coef, xp.linalg.norm(training.free.coef, axis=0))
        unpenalised += squares * _may_hide(training, free, directions)
    if dual is not None:
        # The duality gap, at the dual point `alpha * dual`.
        slack = gradient + l2 * dual
        if spectrum is not None and not solved.trusted:
            slack = times(slack, spectrum.left)
        return unpenalised + xp.vecdot(slack, slack)
    gradient = gradient + l2 * own
    if spectrum is None:
        diagonal = training.normal_equations()[0].diagonal() + training.cancelled_diagonal()
        curvature = (diagonal + l2) / condition_limit(coef)  # the least that Cholesky accepts
    else:
        seen = spectrum.right * (spectrum.eigenvalues > 0)
        whole, gradient = gradient, times(gradient, seen)
        if single:
            unseen = whole - times(gradient, seen.T)
            gain = xp.where(alphas > 0, divide(xp.vecdot(unseen, unseen), alphas), xp.inf)
            lacking = _may_hide(training, slice(None), seen, whole.any(axis=(0, 1)))
            unpenalised += xp.where(lacking, xp.minimum(gain, squares), 0)
        curvature = spectrum.eigenvalues + l2
    gradient = divide(gradient, curvature**0.5)
    return unpenalised + xp.vecdot(gradient, gradient)


def _may_hide(training: TrainingSet, features: Rows, seen: Array, used: Array = True) -> Array:
    """Tell whether the orthonormal directions `seen` leave out one that may not be exactly null."""
    left_out = (1 - (seen**2).sum(axis=1) > _LEFT_OUT) & used
    # The shift could round columns that differ into copies.
    design = training.data.design
    columns = type(design)(design.X, 0 * design.shift).rows(features=features)
    return (left_out & ~is_discrete_or_copy(columns)).any()


def _by_candidates(training: TrainingSet, coef: Array, by_column: bool) -> tuple[Array, ...]:
    """Return the residuals on X, or their products with Z.

    Also returns the sum of squares of what needs no penalty to fit, and of the rest.
    """
    xp, null, y = namespace(coef), training.null_basis(), TrainingSet.y(training)

    def measure(coef: Array) -> tuple[Array, ...]:
        flat = coef.reshape(-1, coef.shape[-1])
        fit = (
            training.data.design.predict(flat, training.rows) - (flat @ training.x_mean())[:, None]
        )
        residual = (fit * training.root).reshape(*coef.shape[:-1], -1) - y
        inside = residual @ null
        residual -= inside @ null.T
        squares = xp.vecdot(residual, residual)
        if by_column:
            residual = training.stretched(training.combine_rows(residual))
        return residual, xp.vecdot(inside, inside), squares

    parts = chunks(
        len(coef), _RESIDUAL_ENTRIES // int(np.prod(y.shape)) if by_column else len(coef)
    )
    if on_host(coef) or len(parts) == 1:
        return concatenate([measure(coef[part]) for part in parts])
    return jax.lax.map(measure, coef)
