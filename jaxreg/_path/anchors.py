"""Solving only some alphas of a block, and interpolating the rest.

Between two solutions of a squared loss, the duality gap of a mixture is of second order in their
distance. So on a fine grid most mixtures pass their certificate as they are.
"""

import numpy as np

from jaxreg._path.certificate import Problems
from jaxreg._path.refinement import AlphaBlock, Limits, refine
from jaxreg._runtime.arrays import divide, on_host

# The most alphas from one anchor to the next. Further apart, more mixtures need a solve after all.
_STRIDE = 4
# Entries of a block's coefficients below which a second certificate costs more than is saved.
_WORTH_ANCHORS = 20_000


def by_anchors(problems: Problems, start: AlphaBlock, limits: Limits, n_paths: int) -> AlphaBlock:
    """Do as `refine`, without the finish."""
    (term, weights, l1, l2), width = problems, problems.l1.shape[1] // n_paths
    linear = term.is_quadratic and weights.penalty.convex
    worthwhile = linear and width > _STRIDE and start.coef.size >= _WORTH_ANCHORS
    if not (on_host(l1) and worthwhile and limits.max_iter > 1):
        return refine(problems, start, limits, finish=False)
    places = np.linspace(0, width - 1, -(-width // _STRIDE)).round().astype(int)
    paths = np.arange(n_paths)[:, None]
    at = (width * paths + places).ravel()
    weights = weights.map(lambda array: array if array.shape[1] == 1 else array[:, at])
    few, half = Problems(term, weights, l1[:, at], l2[:, at]), limits.max_iter // 2
    anchors = refine(
        few, start._replace(coef=start.coef[:, at]), limits._replace(max_iter=half), False
    )

    # The anchors on either side of each problem.
    after = np.maximum(places.searchsorted(np.arange(width)), 1)
    after = (len(places) * paths + after).ravel()
    alphas = l1 + l2
    high, low = alphas[:, at[after - 1]], alphas[:, at[after]]
    share = divide(alphas - low, high - low)[..., None, None]
    coef = share * anchors.coef[:, after - 1] + (1 - share) * anchors.coef[:, after]
    rest = limits._replace(max_iter=limits.max_iter - anchors.report.rounds.max())
    block = refine(problems, anchors._replace(coef=coef), rest, finish=False)
    block.report.rounds[:, at] += anchors.report.rounds
    return block._replace(history=anchors.history)
