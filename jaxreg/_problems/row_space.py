"""A smooth loss under a plain L2 penalty on wide data, whose coefficients combine the rows of X."""

from typing import NamedTuple

import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.dense import DenseDesign
from jaxreg._problems.grid import Grid
from jaxreg._problems.result import Options, Path
from jaxreg._problems.smooth_folds import SmoothFolds, is_wide
from jaxreg._runtime import linalg
from jaxreg._runtime.arrays import divide, on_host
from jaxreg._runtime.parallel import matmul

# The ratio of ‖X‖² to the penalty up to which XXᵀ keeps seven digits.
_KERNEL_CONDITION = 1e9


def stays_in_row_space(data: Data, grid: Grid, options: Options) -> bool:
    plain = options.penalty_factor is None and options.bounds is None and not options.standardize
    plain = plain and options.stretch is None and data.datafit.smooth
    has_kernel = is_wide(data) and not (data.design.prefers_products or data.datafit.is_quadratic)
    return plain and has_kernel and on_host(grid) and not grid.l1_ratios.any()


class RowSpace(NamedTuple):
    """The problem in an orthonormal basis of X's rows."""

    data: Data
    folds: SmoothFolds
    basis: np.ndarray  # (rank, rows) as weights on the rows
    squared_norm: float  # of the weighted X

    @classmethod
    def of(cls, original: SmoothFolds) -> RowSpace:
        data, train, options = original.data, original.train, original.options
        eigenvalues, vectors = linalg.eigh(data.design.kernel())
        real = eigenvalues >= len(eigenvalues) * np.finfo(eigenvalues.dtype).eps * eigenvalues[-1]
        singular, vectors = np.sqrt(eigenvalues[real]), vectors[:, real]
        rotated = data._replace(design=DenseDesign(vectors * singular, 0 * singular))
        folds = SmoothFolds(rotated, train, 0 * train, options._replace(tol=options.tol / 4))
        return cls(data, folds, divide(vectors, singular).T, eigenvalues[-1] * data.weight.max())

    def out_of(self, path: Path) -> Path:
        rank = len(self.basis)
        dual = matmul(path.dense(rank).reshape(-1, rank), self.basis)
        coef = self.data.design.combine_rows(dual).reshape(*path.level.shape, -1)
        return path._replace(coef=coef, features=slice(None))

    def keeps_digits(self, grid: Grid) -> bool:
        weakest = grid.alphas.min() * (1 if grid.summed else self.folds.total.min())
        return self.squared_norm < _KERNEL_CONDITION * weakest
