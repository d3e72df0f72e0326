"""Walking down a grid of alphas in blocks, each started from the one before.

The eager driver is a Python loop whose working sets follow the data. The traced driver scans the
same step with static shapes. Here coefficients are (folds, paths, alphas, outputs, features).
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._objective.feature_weights import FeatureWeights
from jaxreg._path.anchors import by_anchors
from jaxreg._path.certificate import Problems
from jaxreg._path.refinement import AlphaBlock, Limits, refine, relaxed
from jaxreg._path.working_set import first_working_set, is_shared
from jaxreg._runtime.arrays import Array, divide, namespace, on_host, safe_log, staged, when
from jaxreg._runtime.gather import gather, regather, scatter
from jaxreg._runtime.progress import advance
from jaxreg._runtime.shapes import PerPath, WorkingSet
from jaxreg._solvers.history import History
from jaxreg._solvers.padding import bucket
from jaxreg._terms.term import Term

# How far beyond its two last solutions a warm start is extrapolated, in units of their distance.
_REACH = 4.0
# A lasso keeps at most one feature per row. The rest of a fixed working set is room to move.
_FEATURES_PER_ROW = 1.4


class Plan(NamedTuple):
    """What a program is compiled for."""

    edges: tuple[int, ...]  # of the blocks of alphas
    dtype: Any  # of the first-order solvers
    finish: bool
    relax: bool
    n_exact: int = 0  # leading alphas whose starts are exact but for rounding


def _map(function: Callable[..., Array], *blocks: AlphaBlock) -> AlphaBlock:
    """Apply a function to the arrays of blocks that have an entry for each problem."""
    coef, report = jax.tree.map(function, *((block.coef, block.report) for block in blocks))
    return blocks[0]._replace(coef=coef, report=report)


class _Walk(NamedTuple):
    term: Term
    weights: FeatureWeights
    limits: Limits
    plan: Plan
    unshrunk: Array | None

    def extrapolated(self, block: AlphaBlock, known: PerPath, wanted: PerPath) -> AlphaBlock:
        """Continue each path to other alphas. A lasso's is linear until its support changes."""
        xp, width = namespace(block.coef), known.shape[-1]
        earlier = max(width - 1 - max(width // 4, 1), 0)
        last, before = block.coef[:, :, -1:], block.coef[:, :, earlier, None]
        reach = _REACH
        if not self.term.is_quadratic:  # Under a link, coefficients grow as the logarithm falls.
            known, wanted, reach = safe_log(known), safe_log(wanted), 2 * _REACH
        distance = divide(known[..., -1:] - wanted, known[..., earlier, None] - known[..., -1:])
        coef = last + xp.clip(distance, 0, reach)[..., None, None] * (last - before)
        weights, ones = self.weights.on(block.working_set), xp.ones((1, 1), coef.dtype)
        stays = weights.at(ones, ones).stays_on_support(last, coef)
        stays = stays if weights.free is None else stays | weights.free[:, None]
        return block._replace(coef=xp.where(stays, coef, 0))

    def solve(
        self, start: AlphaBlock, l1: PerPath, l2: PerPath, exact: slice | None = None
    ) -> tuple[AlphaBlock, AlphaBlock]:
        """Return the block that the next starts from, and the one that is handed over."""
        (n_folds, n_paths, _), plan = l1.shape, self.plan
        weights = self.weights.for_problems(l1[0].size)
        problems = Problems(self.term, weights, l1.reshape(n_folds, -1), l2.reshape(n_folds, -1))
        block = start._replace(coef=start.coef.reshape(n_folds, -1, *start.coef.shape[3:]))
        if exact:
            block = block._replace(history=History().favouring_newton())
        if exact or plan.finish or plan.relax:
            block = refine(problems, block, self.limits, plan.finish or plan.relax)
        else:
            block = by_anchors(problems, block, self.limits, n_paths)
        result, guess = block, None
        if exact and self.unshrunk is not None:
            guess = self.unshrunk[:, :, exact].reshape(n_folds, -1, *start.coef.shape[3:])
            guess = regather(guess, start.working_set, block.working_set, weights.n_features)
        if plan.relax:
            result = relaxed(problems, block, self.limits, guess, plan.finish)

        def by_path(array: Array) -> Array:
            return array.reshape(*l1.shape, *array.shape[2:])

        return _map(by_path, block._replace(report=None)), _map(by_path, result)

    def eagerly(self, first: AlphaBlock, l1: PerPath, l2: PerPath) -> AlphaBlock:
        results, block, known = [], first, 0 * l1[..., :1]
        for span in itertools.starmap(slice, itertools.pairwise(self.plan.edges)):
            if span.stop <= first.coef.shape[2]:
                block = first._replace(coef=first.coef[:, :, span], history=block.history)
            else:
                block = self.extrapolated(block, known, l1[..., span] + l2[..., span])
            exact = span if span.stop <= self.plan.n_exact else None
            block, result = self.solve(block, l1[..., span], l2[..., span], exact)
            results.append(result)
            advance(l1[..., span].size)
            known = l1[..., span] + l2[..., span]
        results = _on_features_in_use(results, self.weights.n_features)
        return _map(lambda *arrays: np.concatenate(arrays, axis=2), *results)

    def traced(self, first: AlphaBlock, l1: PerPath, l2: PerPath) -> AlphaBlock:
        # The strongest alpha is the cheapest, so it is repeated to fill the first block.
        width = int(np.diff(self.plan.edges).max())
        n_extra = -l1.shape[-1] % width
        order = np.maximum(np.arange(-n_extra, l1.shape[-1]), 0).reshape(-1, width)
        grid = [jnp.moveaxis(array[:, :, order], 2, 0) for array in (l1, l2)]

        def step(carry: tuple[AlphaBlock, Array], own: list[Array]) -> tuple[Any, AlphaBlock]:
            block, result = self.solve(self.extrapolated(*carry, own[0] + own[1]), own[0], own[1])
            coef = scatter(result.coef, result.working_set, self.weights.n_features)
            return (block, own[0] + own[1]), AlphaBlock(None, coef, None, result.report)

        def in_order(array: Array) -> Array:
            array = jnp.moveaxis(array, 0, 2)
            return array.reshape(*l1.shape[:2], order.size, *array.shape[4:])[:, :, n_extra:]

        first = first._replace(coef=jnp.repeat(first.coef, width, axis=2))
        return _map(in_order, jax.lax.scan(step, (first, 0 * grid[0][0]), grid)[1])


@staged("plan")
def solve_path(
    term: Term,
    weights: FeatureWeights,
    strengths: tuple[PerPath, PerPath],
    start: tuple[WorkingSet, Array],
    limits: tuple[Any, Any],
    unshrunk: Array | None = None,
    *,
    plan: Plan,
) -> AlphaBlock:
    """Solve at descending L1 and L2 strengths, within `tol` and `max_iter`.

    `start` holds one point for each path, or on the host one for each of the leading alphas, and
    their working set if they have one. That of the result is the features in use in any fold.
    `unshrunk` holds the relaxed models that go with exact starts.
    """
    (l1, l2), n_features = strengths, weights.n_features

    def solve_on(size: int | None) -> AlphaBlock:
        index, coef = start
        if index is None:
            used = (coef != 0).any(axis=(1, 2, 3))
            index = first_working_set(used, weights, is_shared(term, weights), size)
            coef = gather(coef, index)
        own = term.for_path(weights, index, l1.shape[1])
        walk = _Walk(own, weights, Limits(*limits, plan.dtype), plan, unshrunk)
        return (walk.eagerly if on_host(l1) else walk.traced)(
            AlphaBlock(index, coef, History()), l1, l2
        )

    if on_host(l1):
        return solve_on(None if l1.all() else n_features)
    size = bucket(int(_FEATURES_PER_ROW * (term.support_limit or n_features)))
    if 2 * size > n_features or not weights.penalty.separable:
        return solve_on(n_features)
    # A fixed working set may prove too small.
    path = solve_on(size)
    return when(~path.report.converged.all(), lambda _: solve_on(n_features), path)


def _on_features_in_use(blocks: Sequence[AlphaBlock], n_features: int) -> list[AlphaBlock]:
    used = np.arange(n_features) == 0  # so that an intercept keeps its place
    for block in blocks:
        used |= scatter(block.coef.any(axis=(1, 2, 3)), block.working_set, n_features).any(axis=0)
    n_used = int(used.sum())
    # Unused features hold only zeros, and all share one spare place.
    place = np.where(used, np.cumsum(used) - 1, n_used)

    def compact(block: AlphaBlock) -> AlphaBlock:
        index = block.working_set
        if 2 * n_used > n_features:
            return block._replace(working_set=None, coef=scatter(block.coef, index, n_features))
        coef = (
            block.coef[..., used]
            if index is None
            else scatter(block.coef, place[index], n_used + 1)
        )
        return block._replace(working_set=np.flatnonzero(used), coef=coef[..., :n_used])

    return list(map(compact, blocks))
