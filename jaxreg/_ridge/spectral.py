"""Ridge from one decomposition of the weighted, centred design Z, for all alphas and targets.

With Z = U diag(σ) Vᵀ, the solution is V diag(σ / (σ² + alpha)) Uᵀy.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jaxreg._ridge.deflation import deflated_svd
from jaxreg._runtime import linalg
from jaxreg._runtime.arrays import Array, add_to_diagonal, divide, namespace, on_host, probes
from jaxreg._runtime.parallel import matmul

# Column scales further apart than this need the SVD that keeps tiny singular values.
_GRADED = 1e4
# How much stricter the bound on a Cholesky solve is than that on a spectrum. It yields the model
# itself, and its condition number is only estimated.
_CHOLESKY_MARGIN = 64
# A column or a direction within this many roundings of zero is taken for zero.
_ROUNDINGS = 4


class Spectrum(NamedTuple):
    """A decomposition. Some routes know only one of `right` and `left`."""

    eigenvalues: Array  # (rank,) σ²
    moment: Array  # (targets, rank) σ Uᵀy
    right: Array | None  # (features, rank) V
    left: Array | None  # (rows, rank) U

    def components(self, alphas: Array) -> Array:
        """Return Vᵀ coef, (candidates, targets, rank), for alphas (candidates, targets or 1)."""
        gain = divide(1, self.eigenvalues + alphas[:, :, None])
        return self.moment * gain.astype(self.moment.dtype)

    def is_accurate(self, alpha: Array, cancelled: Array) -> Array:
        """Tell whether a spectrum of ZᵀZ or ZZᵀ keeps half the digits down to this alpha.

        `cancelled` is the norm of what a projection took off that matrix, whose rounding stays.
        """
        smallest, largest = self.eigenvalues[0] + alpha, self.eigenvalues[-1] + alpha + cancelled
        return largest < smallest * condition_limit(self.eigenvalues)


def condition_limit(array: Array) -> float:
    """Return the condition number at which a solve loses half of the digits."""
    return float(np.finfo(array.dtype).eps) ** -0.5


def _eigh(matrix: Array) -> tuple[Array, Array]:
    eigenvalues, vectors = linalg.eigh(matrix)
    xp, limits = namespace(matrix), np.finfo(matrix.dtype)
    # Rounding leaves null eigenvalues of either sign, and their roots are needed.
    least = xp.where(eigenvalues[-1] > 0, limits.eps * eigenvalues[-1], limits.tiny**0.5)
    return xp.maximum(eigenvalues, least + limits.tiny), vectors


def gram_spectrum(gram: Array, xy: Array) -> Spectrum:
    """Decompose ZᵀZ, given also yᵀZ."""
    eigenvalues, right = _eigh(gram)
    return Spectrum(eigenvalues, matmul(xy, right), right, None)


def lift_null_directions(kernel: Array, root: Array, null: Array) -> Array:
    """Give a typical eigenvalue to the directions of ZZᵀ that are null by construction.

    They are the orthonormal columns of `null`, and the rows whose weight has a `root` of zero. y
    has no part in them, so the solution stays the same, and they no longer pass for
    ill-conditioning.
    """
    lift = namespace(kernel).trace(kernel) / len(kernel)
    return add_to_diagonal(kernel + _product(null * lift, null.T), lift * (root == 0))


def _product(left: Array, right: Array) -> Array:
    """Multiply two matrices. BLAS is slow at an outer product."""
    return left * right if len(right) == 1 else left @ right


def kernel_spectrum(kernel: Array, y: Array, root: Array, null: Array) -> Spectrum:
    """Decompose ZZᵀ."""
    eigenvalues, left = _eigh(lift_null_directions(kernel, root, null))
    left = left - _product(null, null.T @ left)
    left *= (root > 0)[:, None]
    return Spectrum(eigenvalues, y @ left * eigenvalues**0.5, None, left)


def is_graded(scale: Array) -> bool:
    """Tell whether rows of these scales need LAPACK's slower SVD, which only the host has."""
    return on_host(scale) and scale.max() > _GRADED * scale[scale > 0].min(initial=np.inf)


def coarseness(stored: Array, computed: Array) -> float:
    """Return the factor on `size` for columns that were rounded to a narrower dtype."""
    ratio = np.finfo(stored.dtype).eps / np.finfo(computed.dtype).eps
    return max(float(ratio) / _ROUNDINGS, 1.0)


def _real_directions(unit: Array, size: Array, length: int) -> tuple[Array, ...]:
    """Return the SVD of unit columns, and mark the singular values that are more than rounding."""
    xp, eps = namespace(unit), np.finfo(unit.dtype).eps
    n_rows, n_columns = unit.shape
    if unit.dtype == np.float64 or xp is np:
        left, singular, right = linalg.svd(unit)
        noise = max(n_rows, n_columns, length) ** 0.5 * singular[0]
        noise = _ROUNDINGS * (noise + xp.linalg.norm(right * size, axis=1))
        return left, singular, right, singular > eps * noise
    # float32 cannot spare the digits that an SVD's own error takes, so only the data's are lost.
    if n_rows >= n_columns:
        left, singular, right = deflated_svd(unit, eps, n_columns)
    else:
        right, singular, left = (part.T for part in deflated_svd(unit.T, eps, n_rows))
    noise = (1 + (n_columns / n_rows) ** 0.5) * (1 + xp.linalg.norm(right * size, axis=1))
    return left, singular, right, singular > eps * noise


def stable_spectrum(design: Array, y: Array, size: Array, length: int = 0) -> Spectrum:
    """Decompose Z itself. `size` is the norm of each column before it was centred.

    The rank is judged on unit columns, so that it does not depend on their units. At alpha zero
    the solution is then the one of least norm. If `design` only stands for Z, `length` is Z's
    longer side.
    """
    xp, eps = namespace(design), np.finfo(design.dtype).eps
    scale = xp.linalg.norm(design, axis=0)
    scale = xp.where(scale > _ROUNDINGS * eps * size, scale, 0)
    left, singular, right, real = _real_directions(
        divide(design, scale), divide(size, scale), length
    )
    if on_host(design):
        real[0] |= not real.any()
        left, singular, right, real = left[:, real], singular[real], right[real], real[real]

    # Return to the columns' own units. Largest first, so that the small ones keep their digits.
    order = xp.argsort(-scale)
    reduced = ((singular * real)[:, None] * right * scale)[:, order].T
    if on_host(design):
        right, singular, turn = linalg.svd(reduced, graded=is_graded(scale))
    else:
        right, singular, turn = deflated_svd(reduced, 0 * eps, real.sum(), graded=True)
    real = (xp.arange(len(singular)) < real.sum()) & (singular > 0)
    singular, left = singular * real, left @ (turn.T * real)
    return Spectrum(singular**2, y @ left * singular, right[xp.argsort(order)], left)


def tall_spectrum(blocks: Iterable[tuple[Array, Array]], size: Array, n_rows: int) -> Spectrum:
    """Do as `stable_spectrum`, without U, from blocks of the rows of Z and of y."""
    n_features = len(size)
    triangle = linalg.triangle(np.hstack([rows, y.T]) for rows, y in blocks)[:n_features]
    design, y = np.hsplit(triangle, [n_features])
    return stable_spectrum(design, y.T, size, n_rows)._replace(left=None)


def wide_spectrum(blocks: Iterable[Array], y: Array, size: Array) -> Spectrum:
    """Do as `stable_spectrum`, without V, from blocks of the columns of Z."""
    design = linalg.triangle(columns.T for columns in blocks).T
    # Each column of the triangle mixes all of Z's, and carries the rounding of them all.
    mixed = np.full(design.shape[1], np.linalg.norm(size))
    return stable_spectrum(design, y, mixed, len(size))._replace(right=None)


def cholesky_solve(
    matrix: Array, right: Array, alpha: Array, cancelled: Array
) -> tuple[Array, Array]:
    """Solve `x @ (matrix + alpha * I) == right`, and tell whether x can be trusted.

    Cholesky is blind to the units of columns, so conditioning is measured at a unit diagonal, by
    how much the solve magnifies a random vector. `cancelled` is what a projection took off the
    diagonal.
    """
    xp = namespace(matrix)
    shifted = add_to_diagonal(matrix.copy(), xp.asarray(alpha))
    scale = xp.sqrt(xp.abs(xp.diagonal(shifted)) + cancelled)
    probe = (probes(2, len(scale)) * scale).astype(matrix.dtype)
    probed, solved = linalg.solve_positive(shifted, probe, right)
    magnification = xp.linalg.norm(probed * scale) / len(scale) ** 0.25
    return solved, (alpha > 0) & (magnification * _CHOLESKY_MARGIN < condition_limit(matrix))


class LeaveOneOut(NamedTuple):
    """Every row's residual when it is left out, as a ratio of two filters of the spectrum.

    Both split into a part in the range of Z, which shrinks with alpha, and a part outside it. Kept
    apart, they do not cancel when alpha is tiny.
    """

    left: Array  # (rows, rank)
    projection: Array  # (targets, rank) Uᵀy
    outside: Array  # (targets, rows) what no alpha can fit of the weighted y
    shrinkage: Array  # (alphas, rank)
    per_freedom: Array  # (alphas, rows) one over (1 - leverage), and over the root of the weight

    def residuals(self, targets: slice) -> Array:
        """Return (alphas, targets, rows)."""
        shrunk = self.shrinkage[:, None, :] * self.projection[targets]
        residuals = matmul(shrunk.reshape(-1, shrunk.shape[-1]), self.left.T)
        residuals = residuals.reshape(*shrunk.shape[:2], -1)
        residuals += self.outside[targets]
        residuals *= self.per_freedom[:, None, :]
        return residuals


def leave_one_out(
    spectrum: Spectrum, y: Array, root: Array, share: Array, alphas: Array
) -> LeaveOneOut:
    """Prepare exact leave-one-out from a spectrum with `left`, for a weighted, centred y.

    The rows may be any of Z's. `share` is the leverage that each has whatever the alpha.
    """
    xp, eps = namespace(y), np.finfo(y.dtype).eps
    eigenvalues, left = spectrum.eigenvalues, spectrum.left
    assert left is not None
    projection = divide(spectrum.moment, xp.sqrt(eigenvalues))
    squares = left * left
    freedom = 1 - squares.sum(axis=1) - share
    # A row that Z can fit exactly has nothing outside but rounding.
    free = abs(freedom) > 16 * eps * len(eigenvalues) ** 0.5
    # Such a row's residual is 0/0 at alpha zero, whose limit a negligible alpha gives.
    least = 1e-4 * eps * xp.where(eigenvalues > 0, eigenvalues, eigenvalues.max() + 1).min()
    alphas = xp.maximum(alphas, least)[:, None]
    shrinkage = alphas / (eigenvalues + alphas)
    per_freedom = divide(1, (freedom * free + matmul(shrinkage, squares.T)) * root)
    return LeaveOneOut(
        left, projection, (y - matmul(projection, left.T)) * free, shrinkage, per_freedom
    )
