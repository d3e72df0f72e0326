"""The pinball loss on the standardised columns of every fold, solved by interior points."""

import math
from typing import Any, NamedTuple, cast

import jax
import numpy as np

from jaxreg._objective.feature_weights import FeatureWeights
from jaxreg._objective.gaps import TYPICAL_ROUNDINGS, gap_without_dual, least_tol
from jaxreg._objective.hessian import LARGEST_HESSIAN
from jaxreg._objective.smooth_loss import SmoothLoss
from jaxreg._path.refinement import AlphaBlock, Report
from jaxreg._problems.batch import StandardisedBatch
from jaxreg._problems.result import Options
from jaxreg._problems.smooth_folds import SmoothFolds
from jaxreg._runtime.arrays import (
    Array,
    chunks,
    concatenate,
    divide,
    namespace,
    on_host,
    select,
    staged,
)
from jaxreg._runtime.parallel import matmul, parallel_map
from jaxreg._runtime.progress import advance
from jaxreg._runtime.shapes import PerPath
from jaxreg._solvers.interior_point import Pinball, interior_point, typical_size
from jaxreg._solvers.near_rows import on_near_rows
from jaxreg._terms.smooth_dual import Baseline
from jaxreg.datafits import Quantile
from jaxreg.penalties._bounds import clip, unblocked
from jaxreg.penalties._weighted import OWN, Weighted

# The share of `tol` that is aimed at, so that zeros can be told from small coefficients.
_AIM = 1e-4
# A working set takes at least this many more columns at a time, and those this near to entering.
_LEAST_GROWTH, _NEARLY = 32, 0.94
# The most alphas that share a working set, and the entries of X's weighted copies on a device.
_MOST_ALPHAS, _DEVICE_ENTRIES = 3, 2**24


class _Solved(NamedTuple):
    coef: Array  # (problems, columns)
    slope: Array  # (problems, rows)
    steps: Array
    gradient: Array  # (problems, columns)


def _along_path(loss: SmoothLoss, problem: Pinball, max_steps: int) -> _Solved:
    """Solve one fold's descending alphas on the host, a few at a time on a working set."""
    rows, n_columns = np.flatnonzero(problem.share[0]), loss.design.shape[1]
    slope = -(problem.share * (problem.quantile - (problem.y < 0)))[:1]
    coef, gradient = np.zeros((1, n_columns)), slope @ loss.design
    found: list[_Solved] = []
    # On wide data, alphas that share a working set make its factorisations much dearer.
    most = _MOST_ALPHAS if n_columns <= len(rows) else 1
    for part in chunks(len(problem.y), most):
        own = select(problem, part)
        penalty, coef, gradient = own.penalty, coef[-1:], gradient[-1:]
        if part.start >= 2:  # Continue the line through the last two.
            path = np.vstack([one.coef for one in found[-2:]])
            coef = coef + (path[-1] - path[-2]) * np.arange(1, len(own.y) + 1)[:, None] * (
                coef != 0
            )
        needed = (coef != 0) | (penalty.l1 == 0) | (clip(0 * penalty.l1, penalty.bounds) != 0)
        used, near = (needed & ~penalty.barred).any(axis=0), _NEARLY
        while True:
            size = abs(unblocked(gradient, 0, penalty.bounds)) * ~(penalty.barred | used)
            priority = divide(size, penalty.l1).max(axis=0)
            if near == 1 and not (priority > 1).any():
                break
            newcomers = np.argsort(-priority)[: max(used.sum() // 2, _LEAST_GROWTH)]
            used[newcomers] |= (priority[newcomers] > _NEARLY) | (n_columns <= _LEAST_GROWTH)
            used[0], near = True, 1
            solved = _on_columns(loss, own, rows, np.flatnonzero(used), coef, max_steps)
            coef, gradient = solved.coef, solved.gradient
        found.append(solved)
        advance(len(solved.coef))
    return concatenate(found)


def _on_columns(
    loss: SmoothLoss, problem: Pinball, rows: Array, columns: Array, guess: Array, max_steps: int
) -> _Solved:
    _check_size(len(columns))
    penalty = problem.penalty.map(lambda array: array[:, columns])
    own = problem._replace(y=problem.y[:, rows], share=problem.share[:, rows], penalty=penalty)
    design = loss.dense_columns(columns).take(rows, axis=1)
    coef, slope = np.zeros(problem.penalty.l1.shape), np.zeros(problem.y.shape)
    found = on_near_rows(design, own, max_steps, guess[:, columns])
    coef[:, columns], slope[:, rows], steps = found
    return _Solved(coef, slope, steps, matmul(slope, loss.design))


def _check_size(n_columns: int) -> None:
    if n_columns > LARGEST_HESSIAN:
        raise ValueError(
            f"A quantile model can use at most {LARGEST_HESSIAN} features, and this one may use "
            f"{n_columns}. Give it a stronger L1 penalty, and fit it outside jit."
        )


@staged()
def _all_at_once(loss: SmoothLoss, problem: Pinball, max_steps: Array) -> _Solved:
    _check_size(loss.design.shape[1])
    columns = loss.dense_columns(np.arange(loss.design.shape[1]))

    def solve(one: Pinball) -> Any:
        return select(interior_point(columns, select(one, None), max_steps), 0)

    together = max(_DEVICE_ENTRIES // (len(columns) * max(columns.shape)), 1)
    coef, slope, steps = jax.lax.map(solve, problem, batch_size=min(together, len(problem.y)))
    return _Solved(coef, slope, steps, slope @ loss.design)


def _gap(loss: SmoothLoss, problem: Pinball, solved: _Solved, unit: Array) -> Array:
    """Return the relative duality gap at the solver's slopes, which lie in the loss's range."""
    xp, penalty = namespace(solved.coef), problem.penalty.map(lambda array: array[:, None])
    coef, gradient, eps = solved.coef[:, None], solved.gradient[:, None], np.finfo(unit.dtype).eps
    residual = loss._predict(solved.coef, slice(None)) - problem.y
    value = xp.vecdot(((residual > 0) - problem.quantile) * problem.share, residual)
    of_loss = value - xp.vecdot(solved.slope, residual)
    noise = xp.full_like(value, TYPICAL_ROUNDINGS * eps)
    shrink, slack = penalty.rescaled_slack(coef, gradient, noise, 0 * noise)
    free = (penalty.l1 + penalty.l2 == 0) & ~penalty.barred
    by_l1 = xp.where(((penalty.l1 > 0) | free | penalty.barred).all(axis=OWN), slack, xp.inf)
    by_l2 = penalty.conjugate_slack(coef, gradient * ~free, noise)
    by_l2 = xp.where(((penalty.l2 > 0) | free | penalty.barred).all(axis=OWN), by_l2, xp.inf)
    # What is left of the slope along an unpenalised column could hide a weak direction.
    left = abs(unblocked(gradient, coef, penalty.bounds)) * free
    if penalty.bounds is not None:  # The bound that it points to may leave less to be gained.
        side = xp.where(gradient > 0, *penalty.bounds)
        gain = left * abs(xp.where(xp.isinf(side), coef, side) - coef)
        held = xp.isfinite(side) & (gain < unit[:, None, None] * gap_without_dual(left))
        of_loss, left = of_loss + (gain * held).sum(axis=OWN), left * ~held
    hidden = gap_without_dual(left[..., 1:].max(axis=OWN)) + left[:, 0, 0]
    gap = of_loss + xp.fmin(by_l1 + shrink * value, by_l2) + (left * abs(coef)).sum(axis=OWN)
    return xp.maximum(gap, 0) / unit + hidden


class PinballBatch(StandardisedBatch):
    __slots__ = ()

    def _solved(
        self, weights: FeatureWeights, l1: PerPath, l2: PerPath, tol: Any, max_iter: Any
    ) -> tuple[_Solved, Array]:
        """Return flat solutions, and their gaps."""
        term: Any = self.term
        xp, loss, baseline = namespace(l1), term.loss, term.baseline
        fold, path, _ = np.indices(l1.shape).reshape(3, -1)
        target = path * len(loss.y) // l1.shape[1]
        # The targets are taken from the constant model, so that a large mean costs no digits.
        level = baseline.intercept[fold, target]
        y = (loss.y if loss.offset is None else loss.y - loss.offset)[target, 0] - level
        penalty: Weighted = weights.at(l1.reshape(len(l1), -1), l2.reshape(len(l1), -1))
        shape = (len(l1), l1[0].size, 1, weights.n_features)
        penalty = penalty.map(lambda array: xp.broadcast_to(array, shape).reshape(l1.size, -1))
        quantile = xp.broadcast_to(loss.datafit.by_target(y), (len(loss.y), 1))[target]
        unit = xp.where(baseline.null > 0, 2 * baseline.null, 1)[fold, target]
        # A constant model's loss is at least the mean size of y times the quantile's shorter side.
        aim = xp.maximum(_AIM * tol, least_tol(y.dtype) / 100).astype(y.dtype)
        aim = aim * 2 * xp.minimum(quantile, 1 - quantile)[:, 0].astype(y.dtype)
        share = loss.share[fold]
        problem = Pinball(y, share, quantile, penalty, aim, typical_size(y, share))
        if on_host(l1):
            paths = [select(problem, part) for part in chunks(l1.size, l1.shape[2])]
            found = parallel_map(lambda own: _along_path(loss, own, max_iter), paths, math.inf)
            solved = concatenate(list(found))
        else:
            solved = _all_at_once(loss, problem, max_iter)
        coef = solved.coef + level * (np.arange(weights.n_features) == 0)
        return solved._replace(coef=coef), _gap(loss, problem, solved, unit)

    def _walk(
        self, l1: PerPath, l2: PerPath, coef: Array, options: Options, finish: bool
    ) -> AlphaBlock:
        limits = 0.0 if finish or options.relax else options.tol, options.max_iter
        solved, gap = self._solved(self.weights, l1, l2, *limits)
        if options.relax:
            support = (solved.coef != 0).reshape(len(l1), -1, 1, self.weights.n_features)
            solved, more = self._solved(self.weights.without_l1(support), 0 * l1, l2, *limits)
            gap = namespace(gap).maximum(gap, more)
        gap, steps = gap.reshape(l1.shape), solved.steps.reshape(l1.shape)
        report = Report(gap, steps, gap <= options.tol)
        return AlphaBlock(None, solved.coef.reshape(*l1.shape, 1, -1), None, report)

    def alpha_max(self, options: Options, exact_null: bool) -> Array:
        ones = namespace(self.units.total).ones_like(self.units.y_scale[..., None])
        solved, _ = self._solved(self.weights.pinned(), ones, 0 * ones, 0.0, options.max_iter)
        coef, gradient = (a.reshape(*ones.shape, -1) for a in (solved.coef, solved.gradient))
        # At the very alpha at which a feature enters, many models are equally good.
        return self.weights.entry_strengths(gradient, coef=coef).max(axis=(0, *OWN)) * (1 + 1e-3)


class PinballFolds(SmoothFolds):
    """See `StandardisedFolds`."""

    def _baseline(self, least: Array) -> Baseline:
        xp, (_, _, y, share, offset, _) = namespace(self.total), self.loss
        datafit = cast("Quantile", self.loss.datafit)
        y = (y if offset is None else y - offset)[:, 0]
        order = xp.argsort(y, axis=-1)
        place = (share[:, order].cumsum(axis=-1) < datafit.by_target(y)).sum(axis=-1)
        ordered = xp.take_along_axis(y, order, axis=-1)
        level = ordered[np.arange(len(y)), place.clip(max=y.shape[1] - 1)][..., None]
        level = level * self.data.fit_intercept
        null = xp.vecdot(datafit.loss(y, level + 0 * y), share[:, None])
        return Baseline(null, null, null, 0 * null, level, level == level, null)

    def batch(self, folds: slice, targets: slice) -> PinballBatch:
        batch: Any = super().batch(folds, targets)
        term, *rest = batch
        quantile = cast("Quantile", self.loss.datafit).by_target(self.total)
        datafit = Quantile(quantile[targets] if len(quantile) > 1 else quantile)
        return PinballBatch(term._replace(loss=term.loss._replace(datafit=datafit)), *rest)
