"""Logistic, multinomial and Poisson paths: the choice of a route for each grid."""

import functools
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from jaxreg._design.data import Data, DenseDesign
from jaxreg._design.memory import ADVICE, require_memory
from jaxreg._design.tails import far_rows
from jaxreg._objective.losses import Loss
from jaxreg._objective.losses.logistic import Logistic
from jaxreg._objective.losses.multinomial import Multinomial
from jaxreg._objective.losses.poisson import Poisson
from jaxreg._objective.smooth_loss import LARGEST_HESSIAN
from jaxreg._path.free_basis import FreeBasis
from jaxreg._path.grid import Grid
from jaxreg._path.problem import FoldModels, PathModels
from jaxreg._path.repair import batch_options, repair
from jaxreg._path.result import Options, Path, join_paths
from jaxreg._path.smooth_folds import SmoothFolds, bytes_per_fold
from jaxreg._runtime import linalg
from jaxreg._runtime.arrays import Array, divide, is_traced, on_host
from jaxreg._runtime.parallel import matmul, parallel_map

# Folds share a working set. On wide data with this many rows, their supports differ so much that
# they are better solved apart.
_FOLDS_APART = 150
# From this many features for each row on, X counts as wide.
_WIDE = 1.5
# The ratio of ‖X‖² to the penalty up to which XXᵀ keeps seven digits.
_KERNEL_CONDITION = 1e9
# Smaller rates come near the floors that keep a fold of zeros finite.
_LEAST_RATE = 1e-23
# A tail that raises the first alpha this many times would leave half a grid without a useful one.
_TAIL_PULL = 30


class _RowSpace(NamedTuple):
    """A problem in an orthonormal basis of X's rows."""

    folds: SmoothFolds
    basis: np.ndarray  # (rank, rows) as weights on the rows
    squared_norm: float  # of the weighted X


class SmoothProblem:
    """Minimises a mean loss plus an elastic-net penalty; see `Problem`."""

    loss: ClassVar[Loss]
    joint = False

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None:
        self.data, self.train, self.options = data, train, options
        self.basis = FreeBasis.of(data, train, options)
        options = batch_options(data, self.joint, self.basis.options)
        self.folds = self._folds(self.basis.data, train, options)

    def _folds(self, data: Data, train: Array, options: Options) -> SmoothFolds:
        return SmoothFolds(self.loss, self.joint, data, train, options)

    @staticmethod
    def bytes_per_fold(data: Data, n_candidates: int) -> int:
        return bytes_per_fold(data, n_candidates)

    @staticmethod
    def require_memory(data: Data, n_folds: int, n_candidates: int) -> None:
        # The standardised X, and at least the targets and coefficients of each fold.
        entries = n_folds * len(data.y) * sum(data.design.shape)
        require_memory(data.design.copy_bytes + entries * data.weight.dtype.itemsize, data, ADVICE)

    def largest_pull(self) -> Array:
        """Rows in a far tail are fitted at almost no cost, so they may not decide a grid."""
        data, pull = self.folds.data, self.folds.largest_pull()
        if not (far := far_rows(data, self.folds.x_scale)).any():
            return pull
        data = data._replace(weight=data.weight * ~far)
        rest = self._folds(data, self.train[:1], self.folds.options).largest_pull()
        return rest if 0 < _TAIL_PULL * rest < pull else pull

    def fit_folds(
        self, grid: Grid, finish: bool = False
    ) -> tuple[Callable[[int], FoldModels], Path]:
        path = self._solve(slice(None), grid, None, finish)
        return lambda fold: PathModels(self.data, path.take(fold)), path

    def fit(self, grid: Grid, start: Path | None = None, finish: bool = True) -> Path:
        return self._solve(slice(1), grid, start, finish).take(0)

    def _solve(self, folds: slice, grid: Grid, start: Path | None, finish: bool) -> Path:
        posed = self.data, self.train[folds], grid, self.basis.options
        path = self.basis.out_of(self._solve_batch(folds, grid, self.basis.into(start), finish))
        path = repair(path, self.loss, self.joint, posed, finish)
        return self._centred_over_classes(path, grid) if self.joint else path

    def _centred_over_classes(self, path: Path, grid: Grid) -> Path:
        """Take off the mean over classes, which changes no probability, unless L1 has fixed it."""
        without_l1 = (grid.alphas * grid.l1_ratios[..., None]).reshape(-1, 1, 1) == 0
        if self.options.penalty_factor is not None:
            without_l1 = without_l1 | (self.options.penalty_factor[path.features] == 0)
        coef = path.coef - without_l1 * path.coef.mean(axis=2, keepdims=True)
        intercept = path.level - coef @ self.data.design.shift[path.features]
        return path._replace(coef=coef, level=path.level - intercept.mean(axis=2, keepdims=True))

    def _solve_batch(self, folds: slice, grid: Grid, start: Path | None, finish: bool) -> Path:
        if self._stays_in_row_space(grid):
            return self._solve_in_row_space(folds, grid, finish)
        if self._is_wide() and len(self.data.weight) >= _FOLDS_APART and len(self.train[folds]) > 1:
            return self._solve_apart(grid, finish)
        return self.folds.solve(folds, grid, start, finish)

    def _is_wide(self) -> bool:
        """Tell whether the routes for wide data apply. They run only on the host."""
        n_rows, n_features = self.data.design.shape
        few_rows = _WIDE * n_rows < n_features and n_rows <= LARGEST_HESSIAN
        return on_host(self.folds.null) and (few_rows or self.data.design.prefers_products)

    def _stays_in_row_space(self, grid: Grid) -> bool:
        """Tell whether the coefficients combine the few rows of X, as under a plain L2 penalty."""
        options = self.options
        plain = (
            options.penalty_factor is None and options.bounds is None and not options.standardize
        )
        has_kernel = self._is_wide() and not self.data.design.prefers_products
        return plain and has_kernel and on_host(grid) and not grid.l1_ratios.any()

    def _solve_apart(self, grid: Grid, finish: bool) -> Path:
        apart = [slice(fold, fold + 1) for fold in range(len(self.train))]
        each = parallel_map(lambda fold: self.folds.solve(fold, grid, None, finish), apart, np.inf)
        return join_paths(list(each), self.data.design.shape[1], axis=0)

    def _solve_in_row_space(self, folds: slice, grid: Grid, finish: bool) -> Path:
        space = self._row_space
        path = space.folds.solve(folds, grid, None, finish)
        rank = len(space.basis)
        dual = matmul(path.dense(rank).reshape(-1, rank), space.basis)
        coef = self.data.design.combine_rows(dual).reshape(*path.level.shape, -1)
        path = path._replace(coef=coef, features=slice(None))
        # What is returned is certified on X. Fold models need that only if XXᵀ lost digits.
        weakest = grid.alphas.min() * (1 if grid.summed else self.folds.total.min())
        if not finish and folds == slice(None) and space.squared_norm < _KERNEL_CONDITION * weakest:
            return path
        return self.folds.solve(folds, grid, path, finish)

    @functools.cached_property
    def _row_space(self) -> _RowSpace:
        eigenvalues, vectors = linalg.eigh(self.data.design.kernel())
        real = eigenvalues >= len(eigenvalues) * np.finfo(eigenvalues.dtype).eps * eigenvalues[-1]
        singular, vectors = np.sqrt(eigenvalues[real]), vectors[:, real]
        data = self.data._replace(design=DenseDesign(vectors * singular, 0 * singular))
        options = self.folds.options._replace(tol=self.options.tol / 4)
        return _RowSpace(
            self._folds(data, self.train, options),
            divide(vectors, singular).T,
            eigenvalues[-1] * self.data.weight.max(),
        )


class LogisticProblem(SmoothProblem):
    loss = Logistic()


class MultinomialProblem(SmoothProblem):
    loss, joint = Multinomial(), True


class PoissonProblem(SmoothProblem):
    loss = Poisson()

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None:
        if not is_traced(data.y):
            mean = data.y.mean(axis=1)
            if ((mean > 0) & (mean < _LEAST_RATE)).any():
                raise ValueError(
                    f"y is below {_LEAST_RATE:g} on average, too small to tell from zero. "
                    "Rescale it, and alpha with it, to units nearer to 1."
                )
        super().__init__(data, train, test, options)
