"""The minimum of a convex function along a ray, wherever in the range of floats it lies."""

from collections.abc import Callable

import numpy as np

from jaxreg._runtime.arrays import Array, namespace, repeat


def exact_length(slope: Callable[[Array], Array], longest: Array) -> Array:
    """Bisect on the sign of the slope, which keeps its digits where the value has lost them."""
    xp, limits = namespace(longest), np.finfo(longest.dtype)

    def halve(bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bracket
        middle = xp.sqrt(low) * xp.sqrt(high)
        falls = slope(middle) < 0
        return xp.where(falls, middle, low), xp.where(falls, high, middle)

    return repeat(limits.bits, halve, (longest * limits.tiny**0.8, longest))[0]
