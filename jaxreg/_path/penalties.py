"""The penalties of a block of problems, as they fall on standardised features."""

from typing import NamedTuple

import jax
import numpy as np

from jaxreg._objective.penalty import Bounds, Penalty, pull
from jaxreg._path.result import Options
from jaxreg._runtime.arrays import Array, divide, is_traced, namespace
from jaxreg._runtime.gather import gather, scatter

# Stands in for a penalty factor of zero where it divides.
_NEGLIGIBLE_FACTOR = 1e-15
# No standardised coefficient reaches a bound beyond this, which would overflow in a product.
_FAR_BOUND = 1e100


class Profile(NamedTuple):
    """How a penalty differs between features. The arrays are (folds, problems or 1, features)."""

    l1: Array  # the L1 weight of a standardised coefficient, per unit of the problem's
    l2: Array
    hold: Array  # the L1 weight that holds a unit of pull at zero; zero leaves a feature out
    twins: Array  # columns that a pure L1 penalty leaves to an earlier copy
    free: Array | None  # unpenalised features, if there may be any
    bounds: Bounds | None

    @classmethod
    def of(cls, scale: Array, unit: Array | None, options: Options) -> Profile:
        """Build it from each column's scale in the penalty's units, (folds, features).

        `unit` turns a bound into a standardised one, (folds, problems or 1, features).
        """
        xp, scale = namespace(scale), scale[:, None, :]
        factor, free, bounds = options.penalty_factor, None, options.bounds
        l1 = per_scale = divide(1, scale)
        if factor is not None:
            may_be_free = is_traced(factor) or not np.asarray(factor).all()
            scale, factor = scale * xp.isfinite(factor), xp.where(xp.isinf(factor), 0, factor)
            if may_be_free:
                free = (factor == 0) & (scale > 0)
            l1, scale = per_scale * factor, scale / xp.where(factor > 0, factor, _NEGLIGIBLE_FACTOR)
        if bounds is not None and unit is not None:
            with np.errstate(over="ignore"):
                sides = [xp.where(unit > 0, side, 0) * unit for side in bounds]
            far = min(_FAR_BOUND, float(np.finfo(unit.dtype).max))
            bounds = Bounds(*(xp.where(abs(s) > far, xp.copysign(xp.inf, s), s) for s in sides))
        return cls(l1, l1 * per_scale, scale, np.zeros(scale.shape, bool), free, bounds)

    def nearest_zero(self) -> Array:
        """Return the coefficients that an endless penalty leaves to the penalised features."""
        return 0 * self.hold if self.bounds is None else self.bounds.clip(0.0)

    def pinned(self) -> Profile:
        """Let only the unpenalised features move."""
        xp, rest = namespace(self.hold), self.nearest_zero()
        sides = (-np.inf, np.inf) if self.bounds is None else self.bounds
        free = False if self.free is None else self.free
        return self._replace(bounds=Bounds(*(xp.where(free, side, rest) for side in sides)))

    def for_problems(self, n_problems: int) -> Profile:
        """Repeat what is given for each run of equal problems, such as a target's."""

        def repeated(array: Array) -> Array:
            count = array.shape[1]
            return array if count == 1 else array.repeat(n_problems // count, axis=1)

        return jax.tree.map(repeated, self)

    def pulls(self, coef: Array, gradient: Array) -> Array:
        """Return the L1 weight that would just hold each penalised coefficient where it is."""
        return pull(gradient, coef, self.bounds) * self.penalised_hold

    @property
    def penalised_hold(self) -> Array:
        return self.hold if self.free is None else self.hold * ~self.free

    def on(self, index: Array | None) -> Profile:
        return jax.tree.map(lambda array: gather(array, index), self)


class Penalties(NamedTuple):
    l1: Array  # (folds, problems)
    l2: Array  # (folds, problems)
    profile: Profile
    n_intercepts: int = 0  # coordinates that are solved for beside the working set

    @property
    def n_features(self) -> int:
        return self.profile.hold.shape[-1]

    @property
    def largest_hold(self) -> Array:
        """The most L1 weight that a unit of pull on any penalised feature needs."""
        return self.profile.penalised_hold.max(axis=-1)

    def on(self, index: Array | None) -> Penalty:
        """Return the penalty of each coordinate of a working set."""
        profile, l1, l2 = self.profile.on(index), self.l1[:, :, None], self.l2[:, :, None]
        barred = (profile.hold == 0) | (profile.twins & (l2 == 0))
        return Penalty(l1 * profile.l1, l2 * profile.l2, barred, profile.bounds)

    def kept(self, index: Array, coef: Array) -> Array:
        """Mark the features that stay in a working set, (folds, features)."""
        kept = (coef != 0).any(axis=1)
        if self.profile.free is not None:
            kept |= gather(self.profile.free, index).any(axis=1)
        return scatter(kept, index, self.n_features)

    def outside_pull(self, index: Array, coef: Array, gradient: Array) -> Array:
        """Return the L1 weight that would just hold each of the other features at zero."""
        pulls = pull(gradient, 0, self.profile.bounds)
        pulls *= self.profile.hold * ~self.kept(index, coef)[:, None, :]
        return pulls
