"""The group lasso and the multi-task models as one `Problem`."""

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.scales import penalty_scale
from jaxreg._objective.gaps import is_certified
from jaxreg._objective.group_loss import FreeColumns, in_group_units, penalised_groups
from jaxreg._objective.losses.squared import Squared
from jaxreg._objective.quadratic import Gram, inverse_norm
from jaxreg._objective.squared_loss import GramLoss, SquaredLoss
from jaxreg._path.blocks import Block, block_spans, walk
from jaxreg._path.free_basis import FreeBasis
from jaxreg._path.grid import Grid
from jaxreg._path.group_block import GroupSteps, Weights, evaluate_settled
from jaxreg._path.least_squares import LeastSquaresProblem, SquaredLossMemory
from jaxreg._path.problem import FoldModels, PathModels
from jaxreg._path.refinement import refine
from jaxreg._path.repair import repair
from jaxreg._path.restrictions import Restrictions
from jaxreg._path.result import Options, Path, join_paths
from jaxreg._runtime.arrays import Array, chunks, divide, namespace, on_host, select, staged
from jaxreg._runtime.devices import Settings
from jaxreg._runtime.gather import gather
from jaxreg._runtime.parallel import parallel_map
from jaxreg._solvers.gearbox import Gearbox

# Up to this many coefficients in a model, folds are solved together to share the host's overhead.
# Beyond, each is better off with its own working set, step count and thread.
_SMALL_MODEL = 256


class GroupProblem(SquaredLossMemory):
    """Minimises half the mean squared residual, summed over targets, plus a group penalty.

    A group is some features of all targets. Here each feature is its own, and `with_groups` gives
    the kind of problem that has others. See `Problem`.
    """

    labels: ClassVar[np.ndarray | None] = None  # (features,) from zero
    group_weights: ClassVar[np.ndarray | None] = None  # (groups,)

    joint = True  # All targets are one model.

    @classmethod
    def with_groups(cls, labels: np.ndarray, weights: np.ndarray) -> type[GroupProblem]:
        """Return the kind of problem that has these groups. It takes no L2 term."""
        return type(cls.__name__, (cls,), {"labels": labels, "group_weights": weights})

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None:
        self.data, self.train = data, train
        n_features = data.design.shape[1]
        labels = np.arange(n_features) if self.labels is None else self.labels
        weight = 1.0 if self.group_weights is None else self.group_weights[labels]
        given = options.penalty_factor
        factor = np.ones(n_features) if given is None else np.asarray(given, np.float64)
        left_out = np.isinf(factor) | np.isinf(weight)
        strength = np.where(left_out, np.inf, factor) * np.where(left_out, 1, weight)
        # The basis and a repair know no groups, and need only the zeros and infinities of these.
        options = options._replace(penalty_factor=strength.astype(data.weight.dtype))
        self.basis = FreeBasis.of(data, train, options)
        self.options, strength = self.basis.options, self.basis.options.penalty_factor
        assert strength is not None
        self.groups, free = penalised_groups(labels, strength)

        plain = LeastSquaresProblem(self.basis.data, train, test, Options(options.settings))
        self.sums = plain.sums if self.basis.data is data else None
        self.units, x_scale = plain.units, plain.units.x_scale
        scale = penalty_scale(self.basis.data, train, x_scale, options.standardize)
        self.loss, self.to_coef, self.weights = in_group_units(
            plain.loss, plain.units, self.groups, strength.astype(x_scale.dtype), scale
        )
        self.free = FreeColumns.of(self.loss, free, x_scale) if len(free) else None

    def _part(self, folds: slice) -> tuple[SquaredLoss, Weights]:
        free = self.free and self.free.part(folds)
        l1, l2, column_norm = select(self.weights, folds)
        return self.loss.part(folds, slice(None)), Weights(self.groups, l1, l2, column_norm, free)

    def largest_pull(self) -> Array:
        loss, weights = self._part(slice(1))
        gradient, free = loss.gradient_at_zero()[:, None], weights.free
        if free is not None:
            index, zeros = free.features[None], 0 * gradient[..., free.features]
            gradient = evaluate_settled(loss.restrict(index), free, index, zeros)[1]
        return weights.pulls(gradient).max()

    def fit_folds(
        self, grid: Grid, finish: bool = False
    ) -> tuple[Callable[[int], FoldModels], Path]:
        n_folds, n_features = self.to_coef.shape
        together = not on_host(self.to_coef) or n_features * len(self.data.y) <= _SMALL_MODEL
        parts = chunks(n_folds, n_folds if together else 1)
        paths = parallel_map(lambda folds: self._solve(folds, grid, None, finish), parts, math.inf)
        path = join_paths(list(paths), n_features, axis=0)
        return lambda fold: PathModels(self.data, path.take(fold), self.sums, fold), path

    def fit(self, grid: Grid, start: Path | None = None, finish: bool = True) -> Path:
        return self._solve(slice(1), grid, start, finish).take(0)

    def _solve(self, folds: slice, grid: Grid, start: Path | None, finish: bool) -> Path:
        (loss, weights), start = self._part(folds), self.basis.into(start)
        path = self._solve_batch(loss, weights, folds, grid, start, finish)
        # A penalty that is lost in the rounding of the gradient needs the curvature to certify.
        if isinstance(loss, GramLoss) and not is_certified(path.gap, self.options.tol).all():
            per_norm = divide(1, weights.column_norm)[:, None]
            gram = Gram(loss.gram * per_norm * per_norm.mT)
            weights = weights._replace(
                inverse_norm=inverse_norm(gram, per_norm > 0, per_norm.dtype)
            )
            path = self._solve_batch(loss, weights, folds, grid, start, finish)
        path = self.basis.out_of(path)
        if not (path.converged & is_certified(path.gap, self.options.tol)).all():
            path = self._or_least_squares(path, weights, folds, grid)
        return path._replace(converged=is_certified(path.gap, self.options.tol))

    def _or_least_squares(self, path: Path, weights: Weights, folds: slice, grid: Grid) -> Path:
        """Take the unpenalised fit where it is the better proven. Its penalty adds to its gap."""
        xp, n_features = namespace(path.gap), self.data.design.shape[1]
        posed = self.data, self.train[folds], grid._replace(alphas=0 * grid.alphas), self.options
        path = path._replace(converged=path.converged & is_certified(path.gap, self.options.tol))
        plain = repair(path, Squared(), False, posed, finish=False)
        l1, l2, restore = grid.descending(self.units.total[folds])
        penalty = weights.on(None, *(one.reshape(len(one), -1)[:, restore] for one in (l1, l2)))
        cost = penalty.value(divide(plain.dense(n_features), self.to_coef[folds, None, None]))
        gap = xp.broadcast_to((plain.gap.max(axis=2) + cost)[..., None], path.gap.shape)
        better = ~path.converged & ((gap < path.gap) | (cost == 0)[..., None])
        coef = xp.where(better[..., None], plain.dense(n_features), path.dense(n_features))
        level, gap = xp.where(better, plain.level, path.level), xp.where(better, gap, path.gap)
        return Path(coef, level, gap, path.n_iter, path.converged)

    def _solve_batch(
        self,
        loss: SquaredLoss,
        weights: Weights,
        folds: slice,
        grid: Grid,
        start: Path | None,
        finish: bool,
    ) -> Path:
        units = select(self.units, folds)
        xp, to_coef, options = namespace(units.total), self.to_coef[folds], self.options
        l1, l2, restore = grid.descending(units.total)
        first = xp.zeros((*units.y_scale.shape, to_coef.shape[1]), to_coef.dtype)
        if start is not None:
            first += divide(start.dense(to_coef.shape[1]), to_coef[:, None, :])

        def solve_line(line: int) -> Path:
            features, coef, report, *_ = _scaled_path(
                loss,
                weights,
                (l1[:, :, line], l2[:, :, line]),
                first,
                (options.tol, options.max_iter),
                settings=options.settings,
                finish=finish,
            )
            features = slice(None) if features is None else features
            coef = coef[:, 0] * to_coef[:, None, None, features]
            level = units.y_mean[:, None] - xp.vecdot(coef, units.x_mean[:, None, None, features])
            by_target = (xp.broadcast_to(array[:, 0, :, None], level.shape) for array in report)
            return Path(coef, level, *by_target, features)  # type: ignore[call-arg]

        lines = [solve_line(line) for line in range(l1.shape[2])]
        return join_paths(lines, to_coef.shape[1], axis=1).reordered(restore)


@staged("settings", "finish")
def _scaled_path(
    loss: SquaredLoss,
    weights: Weights,
    strengths: tuple[Array, Array],
    start: Array,
    limits: tuple[Array, Array],
    *,
    settings: Settings,
    finish: bool,
) -> Block:
    """Walk down strengths (folds, 1, alphas) from a start (folds, targets, features)."""
    (l1, l2), options, index = strengths, Options(settings, *limits), None
    if on_host(start) and l1.all():
        used = weights.groups.norms(start).any(axis=0)
        index = weights.working_set(used, np.zeros(len(used)))
    restrict = Restrictions(loss, index)

    def solve(block: Block, l1: Array, l2: Array) -> Block:
        steps = GroupSteps(restrict, weights, l1, l2, settings.working_dtype)
        return refine(steps, l1, block, options, finish)

    _, n_targets, n_features = start.shape
    spans = block_spans(l1.shape[-1], n_targets, settings.block_width)
    first = Block(index, gather(start, index)[:, None, None], None, Gearbox.first())
    return walk(solve, first, l1, l2, spans, n_features)
