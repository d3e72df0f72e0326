"""Solving only some alphas of a block, and interpolating the rest.

Between two solutions of a squared loss, the duality gap of a mixture is of second order in their
distance. So on a fine grid most mixtures pass their certificate as they are.
"""

from collections.abc import Callable

import numpy as np

from jaxreg._path.blocks import Block
from jaxreg._path.result import Options
from jaxreg._runtime.arrays import Array, divide, on_host

# The most alphas from one anchor to the next. Further apart, more mixtures need a solve after all.
_STRIDE = 4
# Entries of a block's coefficients below which a second certificate costs more than is saved.
_WORTH_ANCHORS = 20_000


def by_anchors(
    solve: Callable[[Block, Array, Array, Options], Block],
    start: Block,
    strengths: tuple[Array, Array],
    n_lines: int,
    options: Options,
) -> Block:
    """Do as `solve(start, l1, l2, options)`, for problems that are (lines, alphas)."""
    (l1, l2), width = strengths, strengths[0].shape[1] // n_lines
    worthwhile = width > _STRIDE and start.coef.size >= _WORTH_ANCHORS
    if not (on_host(l1) and worthwhile and options.max_iter > 1):
        return solve(start, l1, l2, options)
    places = np.linspace(0, width - 1, -(-width // _STRIDE)).round().astype(int)
    lines = np.arange(n_lines)[:, None]
    at = (width * lines + places).ravel()
    half = options._replace(max_iter=options.max_iter // 2)
    anchors = solve(start._replace(coef=start.coef[:, at]), l1[:, at], l2[:, at], half)

    # The anchors on either side of each problem.
    after = np.maximum(places.searchsorted(np.arange(width)), 1)
    after = (len(places) * lines + after).ravel()
    alphas = l1 + l2
    high, low = alphas[:, at[after - 1]], alphas[:, at[after]]
    share = divide(alphas - low, high - low)[..., None]
    coef = share * anchors.coef[:, after - 1] + (1 - share) * anchors.coef[:, after]

    rest = options._replace(max_iter=options.max_iter - anchors.report.rounds.max())
    block = solve(anchors._replace(coef=coef, report=None), l1, l2, rest)
    block.report.rounds[:, at] += anchors.report.rounds
    return block._replace(memory=anchors.memory)
