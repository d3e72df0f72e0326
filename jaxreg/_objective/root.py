"""A quadratic that is solved through its square root, which does not square its conditioning."""

from typing import NamedTuple

import numpy as np

from jaxreg._runtime import linalg
from jaxreg._runtime.arrays import Array, assign, divide, namespace, on_host
from jaxreg._runtime.parallel import matmul

# Coordinates that one decomposition takes on wide data, for each row. A lasso's support is about
# as large as the rows, and a few more features may be entering.
_LEADING_PER_ROW = 1.125
# The others go through Woodbury's identity, which needs a shift of the precision to this power.
_LEAST_SHIFT = 0.75
# A direction this near to null may be null in a solve, where other columns explain part of it.
_NEARLY_NULL = 8


class Root(NamedTuple):
    """The quadratic `columns @ columns.T` of one problem. No column has a norm above one."""

    columns: Array  # (coordinates, rows)
    size: Array  # (coordinates,) of each column before its shift, which decides its rounding
    n_rows: Array  # () that were summed into `columns`
    noise: Array  # () a slope along a null direction must exceed this to be real

    def times(self, vectors: Array) -> Array:
        flat = vectors.reshape(-1, len(self.columns))
        return matmul(matmul(flat, self.columns), self.columns.T).reshape(vectors.shape)

    def decomposed(self) -> tuple[Array, Array, Array]:
        """Return directions, their singular values, and what rounding could make of a null one."""
        xp, columns = namespace(self.columns), self.columns
        directions, singular, _ = linalg.svd(columns)
        shifted = xp.sqrt(self.size**2 @ directions**2)
        roundings = 2 * singular[0] + self.n_rows**0.5 + shifted
        return directions, singular, xp.finfo(columns.dtype).eps * roundings

    def null_part(self, chosen: Array, vector: Array) -> Array:
        """Return the part of a vector that the chosen columns map to zero, or too nearly so."""
        directions, singular, rounding = self._replace(
            columns=self.columns * chosen[:, None]
        ).decomposed()
        vector = vector * chosen
        seen = singular > _NEARLY_NULL * rounding
        return (vector - directions @ (vector @ directions * seen)) * chosen

    def solve_on_supports(self, support: Array, shift: Array, right: Array) -> Array:
        """Solve with the quadratic plus `diag(shift)`. The arrays hold one problem."""
        shape = right.shape
        support, shift, right = support.ravel(), shift.ravel(), right.ravel()
        if not on_host(right):
            return self._solve(support, shift, right * support).reshape(shape)
        solution = np.zeros_like(right)
        if support.any():
            part = self._replace(columns=self.columns[support], size=self.size[support])
            solution[support] = part._solve(support[support], shift[support], right[support])
        return solution.reshape(shape)

    @property
    def _n_leading(self) -> int:
        return int(_LEADING_PER_ROW * self.columns.shape[1]) + 2

    def damps(self, support: Array, shift: Array) -> Array:
        """Mark the shifts that a solve on this support must raise, so that it falls short."""
        small = (shift > 0) & (shift < np.finfo(shift.dtype).eps ** _LEAST_SHIFT)
        return small & ((support & small).sum() > self._n_leading)

    def _solve(self, used: Array, shift: Array, right: Array) -> Array:
        """Eliminate all but the coordinates of least shift, so that no matrix is larger than X."""
        xp, n_leading = namespace(right), self._n_leading
        if len(self.columns) <= n_leading:
            return self._solve_whole(used, shift, right)
        leading = xp.argsort(xp.where(used, shift, xp.inf), stable=True)[:n_leading]
        least = xp.finfo(right.dtype).eps ** _LEAST_SHIFT
        per_root = assign(used / xp.sqrt(xp.maximum(shift, least)), leading, 0)
        left, singular, rows = linalg.svd(self.columns * per_root[:, None])
        damping = 1 / xp.hypot(1, singular)
        columns = self.columns[leading] @ (rows.T * damping)
        taken = (right * per_root) @ left * (singular * damping)
        # The columns have shrunk, and their rounding with them, so they return to a unit scale.
        scale = xp.hypot(damping.max(), xp.sqrt(shift[leading]))
        reduced = self._replace(columns=columns / scale[:, None], size=self.size[leading])
        slope = (right[leading] - columns @ taken) / scale
        reduced = reduced._replace(noise=self.noise / damping.max())
        lead = reduced._solve_whole(used[leading], shift[leading] / scale**2, slope) / scale
        rest = right * per_root - left @ ((lead @ columns + taken) * (singular * damping))
        return assign(rest * per_root, leading, lead)

    def _solve_whole(self, used: Array, shift: Array, right: Array) -> Array:
        xp, right = namespace(right), right * used
        extra_rows = xp.diag(xp.where(used, xp.sqrt(shift), 1))
        matrix = xp.concatenate([self.columns * used[:, None], extra_rows], axis=1)
        directions, singular, rounding = self._replace(columns=matrix).decomposed()
        slope, real = right @ directions, singular > rounding
        # Only an L1 term slopes along a null direction. A long step follows it to a sign change.
        real |= abs(slope) > self.noise
        return directions @ divide(slope * real, xp.maximum(singular, rounding) ** 2) * used
