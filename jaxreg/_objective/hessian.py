"""The Hessians of a smooth loss, as quadratics for the solvers."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from jaxreg._objective.quadratic import Factor, Gram, Quadratic
from jaxreg._runtime.arrays import Array, assign, namespace, select
from jaxreg._runtime.parallel import CACHED_ENTRIES, PASS, matmul, stack_of

if TYPE_CHECKING:
    from jaxreg._objective.smooth_loss import SmoothLoss

# Beyond this many coordinates a Hessian is too dear to form or to factorise.
LARGEST_HESSIAN = 4096


def coordinate_scale(diagonal: Array, own: Array) -> Array:
    """Return the root of the Hessians' diagonals, (groups, outputs, columns), kept above zero."""
    xp, limits = namespace(own), np.finfo(own.dtype)
    # A coordinate that has lost all its curvature would take an endless step.
    least = limits.eps**0.75 * own.sum(axis=(1, 2))[:, None, None] + limits.tiny**0.25
    return xp.sqrt(xp.maximum(diagonal, least))


class Hessian(NamedTuple):
    """Hessians of groups of problems, scaled to a unit diagonal.

    Without `cross`, each output has its own quadratic, and the outputs count as further groups.
    """

    loss: SmoothLoss
    own: Array  # (groups, outputs, rows) weighted
    cross: Array | None  # (groups, outputs, rows) times the root of the weight
    scale: Array  # (groups, outputs, columns) the root of the diagonal

    @property
    def matrix_free(self) -> bool:
        """Whether `quadratic` offers only products, on the host."""
        return False

    @property
    def width(self) -> int:
        """The coordinates of each quadratic."""
        return self.scale.shape[2] * (1 if self.cross is None else self.scale.shape[1])

    def quadratic(self, dtype: Any) -> Quadratic:
        xp, (n_groups, n_outputs, n_columns) = namespace(self.own), self.scale.shape
        # The weights are brought near one before they are rounded, and the columns' scales after.
        size = self.scale.max(axis=(1, 2), keepdims=True)
        per_scale = (size / self.scale).astype(dtype)

        def weighted(roots: Array, rows: slice) -> Array:
            """Return the rows times each group's weights, (groups, rows, outputs, columns)."""
            roots = (roots[..., rows] / size).mT[..., None]
            # Dropping what cannot matter also keeps slow subnormal numbers out of the products.
            roots = xp.where(roots > np.finfo(dtype).eps, roots, 0).astype(dtype)
            return self.loss.design[rows][:, None].astype(dtype) * roots

        def summed(roots: Array, apart: bool) -> Array:
            """Sum the products of the weighted columns, for each output `apart` or for all."""
            width = n_columns if apart else n_outputs * n_columns

            def on_rows(rows: slice) -> Array:
                factor = weighted(roots, rows)
                factor = factor.swapaxes(1, 2) if apart else factor
                factor = factor.reshape(self.scale.size // width, -1, width)
                return matmul(factor.mT, factor)

            height = max(4 * CACHED_ENTRIES // self.scale.size, 2 * width, 512)
            gram = self.loss.reduce_blocks(on_rows, height, roots.size * n_columns * (width + PASS))
            gram *= per_scale.reshape(-1, width, 1)
            gram *= per_scale.reshape(-1, 1, width)
            return gram

        root = xp.sqrt(self.own)
        if self.cross is None and n_columns > min(1.5 * root.shape[-1], LARGEST_HESSIAN):
            factor = xp.moveaxis(weighted(root, self.loss.all_rows), 1, 3) * per_scale[..., None]
            return Factor(factor.reshape(n_groups * n_outputs, n_columns, -1))
        blocks = summed(root, apart=True)
        if self.cross is None:
            return Gram(blocks)
        gram = -summed(self.cross, apart=False).reshape(n_groups, *[n_outputs, n_columns] * 2)
        blocks = blocks.reshape(n_groups, n_outputs, n_columns, n_columns).swapaxes(0, 1)
        outputs = np.arange(n_outputs)
        gram = assign(gram, (slice(None), outputs, slice(None), outputs), blocks)
        return Gram(gram.reshape(n_groups, n_outputs * n_columns, -1))


class RowCoupledHessian(Hessian):
    """Exact Hessians of a loss that couples its rows. `cross` holds the predictors and weights."""

    __slots__ = ()

    def quadratic(self, dtype: Any) -> Quadratic:
        xp, design, datafit = namespace(self.scale), self.loss.design, self.loss.datafit

        def of_group(linear: Array, share: Array, scale: Array, own: Array) -> Array:
            coupling = datafit.given(share[None], 0).coupling(linear, design.T)
            factor = design * xp.sqrt(own.T)
            gram = (factor.T @ factor - coupling @ coupling.T) / scale / scale[:, None]
            # The loss is flat along the intercept, and along a column that only tells strata apart.
            flat = gram.diagonal() < np.finfo(gram.dtype).eps ** 0.75
            return (gram + xp.diag(1.0 * flat)).astype(dtype)

        groups = (*self.cross, self.scale[:, 0], self.own)  # type: ignore[misc]
        if xp is not np:
            return Gram(jax.vmap(of_group)(*groups))
        flops = len(self.own) * design.size * (2 * design.shape[1] + 10 * PASS)
        return Gram(stack_of(lambda group: of_group(*select(groups, group)), len(self.own), flops))
