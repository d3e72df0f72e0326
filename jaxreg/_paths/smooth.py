"""Logistic, multinomial and Poisson paths for every fold and target."""

import functools
from collections.abc import Callable
from typing import ClassVar

import jax
import numpy as np

from jaxreg import _linalg
from jaxreg._arrays import Array, chunks, divide, is_traced, namespace, on_host, probes
from jaxreg._parallel import matmul, parallel_map
from jaxreg._paths.grid import Grid
from jaxreg._paths.memory import ADVICE, require_memory
from jaxreg._paths.penalties import Profile
from jaxreg._paths.problem import FoldModels, PathModels
from jaxreg._paths.result import Options, Path, join_paths
from jaxreg._paths.smooth_path import block_edges, standardised_path
from jaxreg._problem.design import Data, DenseDesign
from jaxreg._problem.losses import Loss
from jaxreg._problem.losses.logistic import Logistic
from jaxreg._problem.losses.multinomial import Multinomial
from jaxreg._problem.losses.poisson import Poisson
from jaxreg._problem.shaping import deviations
from jaxreg._problem.smooth_loss import LARGEST_HESSIAN, Batch, SmoothLoss
from jaxreg._problem.standardise import smooth_loss, standardise
from jaxreg._problem.twins import later_twins

# Folds share a working set. On wide data with this many rows, their supports differ so much that
# they are better solved apart.
_FOLDS_APART = 150
# The ratio of ‖X‖² to the penalty up to which XXᵀ keeps seven digits.
_KERNEL_CONDITION = 1e9
# Smaller rates come near the floors that keep a fold of zeros finite.
_LEAST_RATE = 1e-23


class SmoothProblem:
    """Minimises a mean loss plus an elastic-net penalty; see `Problem`."""

    loss: ClassVar[Loss]
    # Whether the rows of y are the outputs of one problem, or each a problem of its own.
    joint: ClassVar[bool] = False

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None:
        xp = namespace(data.y)
        self.data, self.train, self.options = data, train, options
        weight = train * data.weight
        self.total = weight.sum(axis=1)
        share = weight / self.total[:, None]
        design, self.x_mean, self.x_scale = standardise(data)
        self.deviations = deviations(data, train) if options.standardize else None
        y = xp.asarray(data.y, share.dtype)
        y = y[None] if self.joint else y[:, None]
        self.smooth = smooth_loss(self.loss, design, y, share, data.offset)
        y_mean = xp.moveaxis(y @ share.T, -1, 1)  # (targets, folds, outputs)
        offset = xp.zeros_like(data.weight) if data.offset is None else data.offset
        self.null = self.loss.constant(y_mean, offset, share) * data.fit_intercept
        # The curvature of the constant model is the size of the terms that a gradient sums.
        centre = self.loss.constant(y_mean, 0 * offset, share)[..., None]
        self.unit = self.loss.curvature(centre)[0].sum(axis=(2, 3))
        self.unit = xp.where(self.unit > 1e-25, self.unit, 1)

    @staticmethod
    def bytes_per_fold(data: Data, n_candidates: int) -> int:
        n_rows, n_features = data.design.shape
        size = 0 if data.design.prefers_products else min(n_rows, n_features, LARGEST_HESSIAN)
        return 16 * len(data.y) * (size**2 + n_features * n_candidates + n_rows)

    @staticmethod
    def require_memory(data: Data, n_folds: int, n_candidates: int) -> None:
        # The standardised X, and at least the targets and coefficients of each fold.
        entries = n_folds * len(data.y) * sum(data.design.shape)
        require_memory(data.design.copy_bytes + entries * data.weight.dtype.itemsize, data, ADVICE)

    def _profile(self, folds: slice) -> Profile:
        """Return the penalty's profile, (1, folds or 1, features)."""
        scale = self.x_scale[None]
        if self.deviations is not None:
            scale = scale / self.deviations[folds]
        profile = Profile.of(scale, self.x_scale[None, None], self.options)
        return jax.tree.map(lambda array: array.swapaxes(0, 1), profile)

    def largest_pull(self) -> Array:
        xp, n_targets, profile = namespace(self.null), len(self.null), self._profile(slice(1))
        loss, coef = self.smooth, self.null[:, 0, :, None]
        rest = profile.nearest_zero()
        if profile.free is None and not rest.any():
            loss = loss._replace(design=loss.design[:, :1])
        else:
            grid = Grid.per_target(np.ones(1), np.ones(1))
            null = self._solve_targets(slice(1), slice(None), grid, None, True, profile.pinned())
            rest = null.dense(len(self.x_scale))[0, 0].reshape(*coef.shape[:2], -1)
            level = null.level.reshape(coef.shape) + rest @ self.x_mean[:, None]
            rest = rest * self.x_scale
            coef = xp.concatenate([level, rest], axis=-1)
        batch = Batch(np.arange(n_targets), np.zeros(n_targets, int))
        _, gradient = loss.evaluate(coef, batch, self.smooth.design)
        return profile.pulls(rest, gradient[..., 1:]).max()

    def fit_folds(
        self, grid: Grid, finish: bool = False
    ) -> tuple[Callable[[int], FoldModels], Path]:
        path = self._solve(slice(None), grid, None, finish)
        return lambda fold: PathModels(self.data, path.take(fold)), path

    def fit(self, grid: Grid, start: Path | None = None, finish: bool = True) -> Path:
        return self._solve(slice(1), grid, start, finish).take(0)

    def _solve(self, folds: slice, grid: Grid, start: Path | None, finish: bool) -> Path:
        """Choose a route by the shape of X, and solve the targets in chunks that fit."""
        n_rows, n_features = self.data.design.shape
        by_products = self.data.design.prefers_products
        wide = by_products or (1.5 * n_rows < n_features and n_rows <= LARGEST_HESSIAN)
        profile, options = self._profile(folds), self.options
        plain = (
            options.penalty_factor is None and options.bounds is None and not options.standardize
        )
        if finish and (profile.free is not None or (not is_traced(grid) and not grid.alphas.all())):
            # A warm start may have run away already, and so would hide that no optimum exists.
            start = None
        elif (
            wide
            and plain
            and not by_products
            and on_host(self.null, grid)
            and not grid.l1_ratios.any()
        ):
            start = self._in_row_space(folds, grid, finish)
            # What is returned is certified on X. Fold models need that only if XXᵀ lost digits.
            weakest = grid.alphas.min() * (1 if grid.summed else self.total.min())
            if (
                not finish
                and folds == slice(None)
                and self._row_space[2] < _KERNEL_CONDITION * weakest
            ):
                return start
        elif wide and on_host(self.null) and n_rows >= _FOLDS_APART and len(self.total[folds]) > 1:
            apart = [slice(fold, fold + 1) for fold in range(len(self.total))]
            each = parallel_map(lambda fold: self._solve(fold, grid, None, finish), apart, np.inf)
            return join_paths(list(each), n_features, axis=0)
        size = (
            self.options.settings.chunk_bytes
            * len(self.null)
            // (self.bytes_per_fold(self.data, grid.size) * len(self.total[folds]))
        )
        parts = chunks(len(self.null), size)
        paths = [self._solve_targets(folds, part, grid, start, finish, profile) for part in parts]
        return join_paths(paths, n_features, axis=2)

    @functools.cached_property
    def _row_space(self) -> tuple["SmoothProblem", np.ndarray, float]:
        """This problem in a basis of X's rows, the basis as weights on them, and ‖X‖²."""
        eigenvalues, vectors = _linalg.eigh(self.data.design.kernel())
        real = eigenvalues >= len(eigenvalues) * np.finfo(eigenvalues.dtype).eps * eigenvalues[-1]
        singular, vectors = np.sqrt(eigenvalues[real]), vectors[:, real]
        data = self.data._replace(design=DenseDesign(vectors * singular, 0 * singular))
        options = self.options._replace(tol=self.options.tol / 4)
        return (
            type(self)(data, self.train, self.train, options),
            divide(vectors, singular).T,
            eigenvalues[-1] * self.data.weight.max(),
        )

    def _in_row_space(self, folds: slice, grid: Grid, finish: bool) -> Path:
        """Solve the dual form: under an L2 penalty the coefficients combine the rows of X."""
        problem, basis, _ = self._row_space
        path = problem._solve(folds, grid, None, finish)
        dual = matmul(path.dense(len(basis)).reshape(-1, len(basis)), basis)
        coef = self.data.design.combine_rows(dual).reshape(*path.level.shape, -1)
        return path._replace(coef=coef, features=slice(None))

    def _solve_targets(
        self,
        folds: slice,
        targets: slice,
        grid: Grid,
        start: Path | None,
        finish: bool,
        profile: Profile,
    ) -> Path:
        xp, n_features = namespace(self.null), len(self.x_scale)
        loss = self.smooth._replace(y=self.smooth.y[targets], share=self.smooth.share[folds])
        n_targets, n_folds, n_outputs = self.null[targets, folds].shape
        l1, l2, restore = grid.for_targets(targets).descending(self.total[folds])
        shape = (n_folds, n_targets, *l1.shape[2:])
        # Lines run over (targets, l1_ratios, folds), so that folds can share a Hessian.
        l1, l2 = (xp.moveaxis(xp.broadcast_to(array, shape), 0, 2) for array in (l1, l2))
        level, coef = self.null[targets, None, folds, None], xp.zeros(n_features, l1.dtype)
        if start is not None:
            coef, level = self._standardised(start, targets, restore, shape)
        level = xp.broadcast_to(level, (*l1.shape[:3], level.shape[3], n_outputs))

        if not is_traced(loss, l2, profile) and (l2 == 0).any():
            vectors = probes(2, len(loss.design)) * xp.sqrt(
                self.data.weight / self.data.weight.sum()
            )
            fingerprints = (vectors @ loss.design)[None, :, 1:]
            twins = later_twins(fingerprints, profile.hold[:, 0], self.options.bounds)
            profile = profile._replace(twins=twins[None])
        features, coef, report, _, level = standardised_path(
            loss,
            (l1, l2, profile, self.unit[targets, folds]),
            (xp.broadcast_to(coef, (*level.shape, n_features)), level),
            (self.options.tol, self.options.max_iter),
            settings=self.options.settings,
            edges=block_edges(l1 + l2, self.options.settings.block_width),
            finish=finish,
        )

        def by_candidate(array: Array) -> Array:
            """Turn (1, lines, alphas, outputs, ...) into (folds, candidates, targets, ...)."""
            tail = array.shape[4:]
            array = array.reshape(*l1.shape, *array.shape[3:])
            array = array.transpose(2, 1, 3, 0, 4, *range(5, array.ndim))
            return array.reshape(n_folds, grid.size, n_targets * array.shape[4], *tail)

        features = slice(None) if features is None else features
        coef, level = by_candidate(coef), by_candidate(level)
        on_part = n_folds > 1 or not finish or folds.start
        if self.data.fit_intercept and on_part and self.options.bounds is None:
            coef, level = _without_constant_columns(loss, coef, level, features)
        path = Path(divide(coef, self.x_scale[features]), None, None, None, None, features)
        coef, *_, features = path.within(self.options.bounds)
        if self.joint:
            # Adding one vector to every class changes no probability. Only an L1 term fixes it.
            smooth = by_candidate(l1.reshape(1, -1, l1.shape[-1], 1, 1)) == 0
            if self.options.penalty_factor is not None:
                smooth = smooth | (self.options.penalty_factor[features] == 0)
            coef = coef - smooth * coef.mean(axis=2, keepdims=True)
        level = level - coef @ self.x_mean[features]
        if self.joint:
            intercept = level - coef @ self.data.design.shift[features]
            level = level - intercept.mean(axis=2, keepdims=True)
        gap, n_iter, converged = (
            xp.broadcast_to(by_candidate(a[..., None]), level.shape) for a in report
        )
        return Path(coef, level, gap, n_iter, converged, features).reordered(restore)

    def _standardised(
        self, start: Path, targets: slice, restore: Array, shape: tuple[int, ...]
    ) -> tuple[Array, Array]:
        """Lay starting models out as (targets, l1_ratios, folds, alphas, outputs, [features])."""
        xp, n_outputs = namespace(self.null), self.null.shape[-1]
        if start.level.ndim == 1:
            start = start.take(None, None)
        else:
            start = start.reordered(xp.argsort(restore))
        coef = start.dense(len(self.x_scale))
        level = (start.level + coef @ self.x_mean) * self.data.fit_intercept
        grid_shape = shape[2:] if level.shape[1] > 1 else (1, 1)

        def laid_out(array: Array) -> Array:
            array = array.reshape(len(array), *grid_shape, -1, n_outputs, *array.shape[3:])
            return array.transpose(3, 1, 0, 2, *range(4, array.ndim))[targets]

        return laid_out(coef) * self.x_scale, laid_out(level)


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


def _without_constant_columns(
    loss: SmoothLoss, coef: Array, level: Array, features: Array
) -> tuple[Array, Array]:
    """Hand the intercept what a column holds if it is constant on a fold's training rows."""
    xp, share = namespace(coef), loss.share
    probe = xp.asarray(probes(2, share.shape[1]), share.dtype)[:, None]
    contrast = share * (probe - xp.vecdot(probe, share)[..., None])
    sums = matmul(xp.concatenate([share, *contrast]), loss.design)[:, 1:][:, features]
    mean, *variation = sums.reshape(3, len(share), 1, 1, -1)
    constant = xp.hypot(*variation) < 64 * np.finfo(share.dtype).eps * abs(mean)
    return xp.where(constant, 0, coef), level + xp.vecdot(coef, constant * mean)
