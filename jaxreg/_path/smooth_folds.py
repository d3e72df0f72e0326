"""A smooth loss on standardised columns for every fold, with models in the units of X."""

from typing import NamedTuple

import jax
import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.duplicates import later_twins
from jaxreg._design.scales import deviations
from jaxreg._design.tails import UNCENTRED_SQUARE
from jaxreg._objective.gaps import SATURATED
from jaxreg._objective.losses import Loss
from jaxreg._objective.smooth_dual import Baseline, Unpenalised
from jaxreg._objective.smooth_loss import LARGEST_HESSIAN, Batch, SmoothLoss
from jaxreg._objective.standardise import smooth_loss, standardise
from jaxreg._path.blocks import Block
from jaxreg._path.grid import Grid
from jaxreg._path.penalties import Profile
from jaxreg._path.result import Options, Path, join_paths
from jaxreg._path.smooth_path import block_edges, standardised_path
from jaxreg._runtime.arrays import Array, chunks, divide, is_traced, namespace, probes, select
from jaxreg._runtime.parallel import matmul

# Under a trace, a batch can certify a fit with at most this many unpenalised columns.
_MOST_TRACED_FREE = 16


class _Lines(NamedTuple):
    """The order in which problems are solved. Folds lie side by side, to share a Hessian."""

    n_targets: int
    n_ratios: int
    n_folds: int
    n_alphas: int

    def from_candidates(self, array: Array, n_outputs: int) -> Array:
        """Turn (folds, candidates or 1, all outputs, ...) into (*lines, outputs, ...)."""
        grid = (self.n_ratios, self.n_alphas) if array.shape[1] > 1 else (1, 1)
        array = array.reshape(len(array), *grid, -1, n_outputs, *array.shape[3:])
        return array.transpose(3, 1, 0, 2, *range(4, array.ndim))

    def to_candidates(self, array: Array) -> Array:
        """Turn (1, lines, alphas, outputs, ...) into (folds, candidates, all outputs, ...)."""
        n_outputs, *tail = array.shape[3:]
        array = array.reshape(*self, n_outputs, *tail)
        array = array.transpose(2, 1, 3, 0, 4, *range(5, array.ndim))
        n_candidates = self.n_ratios * self.n_alphas
        return array.reshape(self.n_folds, n_candidates, self.n_targets * n_outputs, *tail)


def bytes_per_fold(data: Data, n_candidates: int) -> int:
    """Estimate the memory that a fold takes while all its targets are solved."""
    n_rows, n_features = data.design.shape
    size = 0 if data.design.prefers_products else min(n_rows, n_features, LARGEST_HESSIAN)
    return 16 * len(data.y) * (size**2 + n_features * n_candidates + n_rows)


class SmoothFolds:
    """Solves some of the folds together. With `joint`, the rows of y are one target's outputs."""

    def __init__(self, loss: Loss, joint: bool, data: Data, train: Array, options: Options) -> None:
        xp = namespace(data.y)
        self.joint, self.data, self.train, self.options = joint, data, train, options
        weight = train * data.weight
        self.total = weight.sum(axis=1)
        share = weight / self.total[:, None]
        design, self.x_mean, self.x_scale = standardise(data)
        self.deviations = deviations(data, train) if options.standardize else None
        y = xp.asarray(data.y, share.dtype)
        y = y[None] if joint else y[:, None]
        self.smooth = smooth_loss(loss, design, y, share, data.offset)
        y_mean = xp.moveaxis(y @ share.T, -1, 1)  # (targets, folds, outputs)
        offset = xp.zeros_like(data.weight) if data.offset is None else data.offset
        self.null = loss.constant(y_mean, offset, share) * data.fit_intercept
        self.baseline = self._baseline(loss.constant(y_mean, 0 * offset, share))
        self.free = self._unpenalised()

    def _baseline(self, centre: Array) -> Baseline:
        """Measure the constant models. `centre` holds their intercepts without the offset."""
        xp, (loss, _, y, share, offset) = namespace(centre), self.smooth
        curvature = loss.curvature(centre[..., None].copy())[0][..., 0]
        total, least = curvature.sum(axis=-1), loss.least(y) @ share.T
        if offset is None:  # The loss of a constant is then linear in y.
            y_mean = xp.moveaxis(y @ share.T, -1, 1)
            null = loss.evaluate(self.null[..., None].copy(), y_mean[..., None])[0][..., 0]
        else:
            null = xp.vecdot(loss.evaluate(self.null[..., None] + offset, y[:, None])[0], share)
        stretch = self.train.max(axis=1) * self.data.weight.sum() / self.total
        column_norm = xp.broadcast_to((UNCENTRED_SQUARE * stretch) ** 0.5, null.shape)
        total = xp.where(total > SATURATED, total, 1)
        return Baseline(total, null, least, curvature > SATURATED, column_norm)

    def _unpenalised(self) -> Unpenalised:
        xp, factor = namespace(self.null), self.options.penalty_factor
        if factor is not None and is_traced(factor):
            features = xp.argsort(factor != 0, stable=True)[:_MOST_TRACED_FREE]
            used, complete = factor[features] == 0, (factor == 0).sum() <= len(features)
        else:
            features = np.flatnonzero([] if factor is None else np.asarray(factor) == 0)
            used, complete = np.ones(len(features), bool), np.True_
        columns = self.smooth.dense_columns(xp.pad(features + 1, (1, 0)))
        return Unpenalised(
            features, columns * xp.pad(used, (1, 0), constant_values=True)[:, None], complete
        )

    def profile(self, folds: slice) -> Profile:
        """Return the penalty's profile, (1, folds or 1, features)."""
        scale = self.x_scale[None]
        if self.deviations is not None:
            scale = scale / self.deviations[folds]
        profile = Profile.of(scale, self.x_scale[None, None], self.options)
        return jax.tree.map(lambda array: array.swapaxes(0, 1), profile)

    def largest_pull(self) -> Array:
        """Return the least L1 weight that leaves the first fold's coefficients at rest."""
        xp, n_targets, profile = namespace(self.null), len(self.null), self.profile(slice(1))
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

    def solve(self, folds: slice, grid: Grid, start: Path | None, finish: bool) -> Path:
        """Solve every target, in chunks that fit in memory."""
        n_targets, profile = len(self.null), self.profile(folds)
        needed = bytes_per_fold(self.data, grid.size) * len(self.total[folds])
        parts = chunks(n_targets, self.options.settings.chunk_bytes * n_targets // needed)
        paths = [self._solve_targets(folds, part, grid, start, finish, profile) for part in parts]
        return join_paths(paths, len(self.x_scale), axis=2)

    def _solve_targets(
        self,
        folds: slice,
        targets: slice,
        grid: Grid,
        start: Path | None,
        finish: bool,
        profile: Profile,
    ) -> Path:
        xp, settings = namespace(self.null), self.options.settings
        loss = self.smooth._replace(y=self.smooth.y[targets], share=self.smooth.share[folds])
        l1, l2, restore = grid.for_targets(targets).descending(self.total[folds])
        lines = _Lines(len(loss.y), l1.shape[2], len(loss.share), l1.shape[3])
        shape = (lines.n_folds, lines.n_targets, lines.n_ratios, lines.n_alphas)
        l1, l2 = (xp.moveaxis(xp.broadcast_to(array, shape), 0, 2) for array in (l1, l2))
        if not is_traced(loss, l2, profile) and (l2 == 0).any():
            profile = self._with_twins(profile)
        block = standardised_path(
            loss,
            self.free,
            (l1, l2, profile, select(self.baseline, (targets, folds))),
            self._starts(start, folds, targets, lines, restore),
            (self.options.tol, self.options.max_iter),
            settings=settings,
            edges=block_edges(l1 + l2, settings.block_width),
            finish=finish,
        )
        path = _as_path(block, lines)
        may_omit_rows = lines.n_folds > 1 or not finish or folds.start
        if self.data.fit_intercept and may_omit_rows and self.options.bounds is None:
            path = _without_constant_columns(path, loss)
        return self._in_units_of_x(path).reordered(restore)

    def _with_twins(self, profile: Profile) -> Profile:
        """Bar the later copies of each column."""
        design, weight = self.smooth.design, self.data.weight
        vectors = probes(2, len(design)) * namespace(weight).sqrt(weight / weight.sum())
        twins = later_twins(
            (vectors @ design)[None, :, 1:], profile.hold[:, 0], self.options.bounds
        )
        return profile._replace(twins=twins[None])

    def _starts(
        self, start: Path | None, folds: slice, targets: slice, lines: _Lines, restore: Array
    ) -> tuple[Array, Array]:
        """Return standardised coefficients and intercepts, (*lines, outputs, [features]).

        The axis of alphas has length one, unless `start` is a whole path.
        """
        xp, n_outputs, n_features = namespace(self.null), self.null.shape[-1], len(self.x_scale)
        coef, level = xp.zeros(n_features, self.total.dtype), self.null[targets, None, folds, None]
        if start is not None:
            is_path = start.level.ndim > 1
            start = start.reordered(xp.argsort(restore)) if is_path else start.take(None, None)
            coef = start.dense(n_features)
            level = (start.level + coef @ self.x_mean) * self.data.fit_intercept
            coef, level = (lines.from_candidates(one, n_outputs)[targets] for one in (coef, level))
            coef = coef * self.x_scale
        shape = (*lines[:3], level.shape[3], n_outputs)
        return xp.broadcast_to(coef, (*shape, n_features)), xp.broadcast_to(level, shape)

    def _in_units_of_x(self, path: Path) -> Path:
        path = path._replace(coef=divide(path.coef, self.x_scale[path.features]))
        path = path.within(self.options.bounds)
        return path._replace(level=path.level - path.coef @ self.x_mean[path.features])


def _as_path(block: Block, lines: _Lines) -> Path:
    assert block.report is not None
    coef, level = lines.to_candidates(block.coef), lines.to_candidates(block.level)
    gap, n_iter, converged = (
        namespace(level).broadcast_to(lines.to_candidates(array[..., None]), level.shape)
        for array in block.report
    )
    features = slice(None) if block.working_set is None else block.working_set
    return Path(coef, level, gap, n_iter, converged, features)


def _without_constant_columns(path: Path, loss: SmoothLoss) -> Path:
    """Hand the intercept what a column holds if it is constant on a fold's training rows."""
    xp, share = namespace(path.coef), loss.share
    probe = xp.asarray(probes(2, share.shape[1]), share.dtype)[:, None]
    contrast = share * (probe - xp.vecdot(probe, share)[..., None])
    sums = matmul(xp.concatenate([share, *contrast]), loss.design)[:, 1:][:, path.features]
    mean, *variation = sums.reshape(3, len(share), 1, 1, -1)
    constant = xp.hypot(*variation) < 64 * np.finfo(share.dtype).eps * abs(mean)
    level = path.level + xp.vecdot(path.coef, constant * mean)
    return path._replace(coef=xp.where(constant, 0, path.coef), level=level)
