"""Exact leave-one-out ridge for a factor of many levels, without a Gram matrix of its levels.

A factor's indicators A share no row, so their Gram matrix is a diagonal D. Ridge on A alone fits
the other columns Z and the targets by M = (D + alpha)⁻¹ Aᵀ[Z y]. What it leaves is a small dense
problem, and a row's leverage is the sum of those in the two fits.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxreg._design.centred import Csr, rescaled
from jaxreg._design.data import Data, Rows
from jaxreg._design.memory import require_memory
from jaxreg._design.scales import deviations
from jaxreg._design.units import fold_units, shift_targets
from jaxreg._problems.grid import Grid
from jaxreg._problems.problem import FoldModels, Problem, error_over_rows
from jaxreg._problems.result import Options, Path
from jaxreg._ridge.leave_one_out import LeaveOneOutProblem
from jaxreg._runtime.arrays import Array, divide, is_csr
from jaxreg._runtime.parallel import parallel_map

# What a grid costs here, in rows × (other columns)², against one decomposition of all columns.
_GRID_COST = 30
# A row whose leverage is nearer to 1 would lose half its digits.
_LEAST_FREEDOM = 1e-8
# Dense copies of the other columns that one alpha holds.
_COPIES = 6


def _indicators(X: Csr) -> slice:
    """Return the longest run of columns of which no two share a row."""
    previous = np.r_[-1, X.indices[:-1]]
    previous[X.indptr[:-1][np.diff(X.indptr) > 0]] = -1
    clash = np.full(X.shape[1], -1)
    np.maximum.at(clash, X.indices, previous)
    starts = np.maximum.accumulate(clash) + 1
    last = int(np.argmax(np.arange(X.shape[1]) - starts))
    return slice(int(starts[last]), last + 1)


def _n_others(data: Data) -> int:
    """Count the columns that are held dense, with the intercept's."""
    run = _indicators(data.design.X)
    return 1 + data.design.shape[1] - (run.stop - run.start)


def leave_one_out_kind(data: Data) -> type[Problem]:
    """Choose the cheaper of the two exact routes."""
    shape = data.design.shape
    if not (is_csr(data.design.X) and data.design.prefers_products):
        return LeaveOneOutProblem
    cheaper = _GRID_COST * shape[0] * _n_others(data) ** 2 < min(shape) ** 3
    return AbsorbedProblem if cheaper else LeaveOneOutProblem


class AbsorbedModels(NamedTuple):
    """Every candidate on all rows, and its error on each row that is left out."""

    y: Array  # (targets, rows)
    weight: Array  # (rows,)
    coef: Array  # (alphas, targets, features)
    level: Array  # (alphas, targets)
    residuals: Array  # (alphas, targets, rows)

    def predict(self, rows: Rows, targets: slice) -> Array:
        return (self.y[targets] - self.residuals[:, targets])[..., rows]

    def test_error(self, rows: Rows, weight: Array) -> Array:
        return self.residuals**2 @ (weight / weight.sum())

    def path(self) -> Path:
        ones = np.ones(self.level.shape, np.int32)
        return Path(self.coef, self.level, 0 * self.level, ones, np.isfinite(self.level))

    def standard_error(self, per_target: bool) -> Array:
        errors = self.residuals**2 if per_target else (self.residuals**2).mean(1, keepdims=True)
        return error_over_rows(errors, self.weight / self.weight.sum())


class AbsorbedProblem:
    """A `LeaveOneOutProblem`, to which it gives way where a row is fitted all but exactly."""

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None:
        self.data, self._arguments = data.less_offset(), (data, train, test, options)
        self._spectral: LeaveOneOutProblem | None = None
        factor = options.penalty_factor
        factor = np.ones(data.design.shape[1]) if factor is None else factor
        self.penalised, self.x_scale = factor > 0, fold_units(data, train[:1])[1]
        # Each column is stretched so that all have the same penalty, or none.
        self.stretch = np.where(self.penalised, factor, 1) ** -0.5
        if options.standardize:
            self.stretch /= deviations(data, train[:1], self.x_scale)[0]
        X: Csr = data.design.X
        self.run = _indicators(X)
        self.others = np.delete(np.arange(len(factor)), self.run)
        self.A = rescaled(X[:, self.run].astype(np.float64), None, self.stretch[self.run])
        self.Z = np.c_[
            np.full(len(data.weight), float(data.fit_intercept)),
            data.design.rows(features=self.others) * self.stretch[self.others],
        ]

    @staticmethod
    def bytes_per_fold(data: Data, n_candidates: int) -> int:
        return len(data.weight)

    @staticmethod
    def require_memory(data: Data, n_folds: int, n_candidates: int) -> None:
        n_rows, n_features = data.design.shape
        results = 2 * n_candidates * len(data.y) * (n_rows + n_features)
        entries = results + _COPIES * n_rows * _n_others(data)
        require_memory(entries * data.weight.itemsize, data, "Pass cv=5, or fewer targets.")

    def alpha_max(self) -> Array:
        raise NotImplementedError("Ridge has no alpha at which its coefficients vanish.")

    def variances(self) -> Array:
        return (self.x_scale[0] * self.stretch * self.penalised) ** 2

    def _solve(self, alpha: float, targets: slice) -> tuple[Array, ...]:
        """Return the coefficients, the levels, and the residuals, or NaN where they are unsure."""
        data, A, n_others = self.data, self.A, self.Z.shape[1]
        y, y_shift = (one[targets] for one in shift_targets(data))
        ridge, root = alpha * self.penalised, np.sqrt(data.weight)[:, None]
        squares, columns = A.power(2), np.c_[self.Z, y.T]
        inverse = divide(1, data.weight @ squares + ridge[self.run])
        means = inverse[:, None] * (A.T @ (root**2 * columns))
        left = columns - A @ means
        # The penalties are further rows of a least-squares problem, whose QR keeps all its digits.
        own = np.sqrt(np.r_[0, ridge[self.others]])[:, None] * np.eye(n_others, left.shape[1])
        stacked = np.r_[root * left, np.sqrt(ridge[self.run])[:, None] * means, own]
        triangle = np.linalg.qr(stacked, mode="r")[:n_others]
        # Columns are measured before A has fitted them, or their rounding would count as data.
        per_norm = divide(1, np.hypot(np.linalg.norm(root * self.Z, axis=0), own.sum(axis=1)))
        u, singular, vt = np.linalg.svd(triangle[:, :n_others] * per_norm)
        kept = singular > len(stacked) * np.finfo(singular.dtype).eps
        whiten = per_norm[:, None] * vt[kept].T / singular[kept]
        rest = whiten @ (u[:, kept].T @ triangle[:, n_others:])
        whitened = left[:, :n_others] @ whiten
        freedom = 1 - data.weight * (squares @ inverse + np.vecdot(whitened, whitened))
        residuals = (left[:, n_others:] - left[:, :n_others] @ rest).T
        coef = np.empty((len(y), len(ridge)))
        coef[:, self.others] = rest[1:].T
        coef[:, self.run] = (means[:, n_others:] - means[:, :n_others] @ rest).T
        coef *= self.stretch
        level = rest[0] + y_shift + coef[:, self.run] @ data.design.shift[self.run]
        return coef, level, residuals / np.where(freedom > _LEAST_FREEDOM, freedom, np.nan)

    def _models(self, grid: Grid) -> AbsorbedModels:
        def solve(alphas: Array) -> tuple[Array, ...]:
            if (alphas == alphas[0]).all():
                return self._solve(alphas[0], slice(None))
            each = (self._solve(alpha, slice(at, at + 1)) for at, alpha in enumerate(alphas))
            return tuple(map(np.concatenate, zip(*each, strict=True)))

        flops = 4 * grid.size * self.Z.size * self.Z.shape[1]
        solved = parallel_map(solve, list(grid.alphas[:, 0].T), flops)
        return AbsorbedModels(
            self.data.y, self.data.weight, *map(np.stack, zip(*solved, strict=True))
        )

    def fit_folds(
        self, grid: Grid, finish: bool = False
    ) -> tuple[Callable[[int], FoldModels], None]:
        self.models = self._models(grid)
        if np.isfinite(self.models.residuals).all():
            return lambda _: self.models, None
        LeaveOneOutProblem.require_memory(self.data, 1, grid.size)
        self._spectral = LeaveOneOutProblem(*self._arguments)
        return self._spectral.fit_folds(grid, finish)

    def fit(self, grid: Grid, start: Path | None = None, finish: bool = True) -> Path:
        return self._spectral.fit(grid) if self._spectral else self._models(grid).path()

    def standard_error(self, per_target: bool) -> Array:
        """See `ScoredByRow`."""
        return (self._spectral or self.models).standard_error(per_target)
