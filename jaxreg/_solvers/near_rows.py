"""Quantile regression on the rows near the fit, after Portnoy and Koenker (1997).

The loss is linear in the rows that stay above the fit, so their mean can stand for them all, and
likewise below. If every such row is on its side at the end, the solution is that of all rows.
"""

import numpy as np

from jaxreg._solvers.interior_point import Pinball, interior_point

# Rows that are kept at first, beyond the root of the number of entries.
_LEAST_KEPT = 64
# Beyond this share of the rows, all are used.
_MOST_KEPT = 0.5


def on_near_rows(
    columns: np.ndarray, problem: Pinball, max_steps: int, guess: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Do as `interior_point` on the host, for problems with one y and one set of weights."""
    y, share, count = problem.y[0], problem.share[0], int(columns.size**0.5) + _LEAST_KEPT
    residual, kept = y - guess @ columns, np.zeros(len(y), bool)
    # The fit moves furthest at the rows that lie far out.
    per_reach = 1 / (np.sqrt(np.vecdot(columns, columns, axis=0)) + np.finfo(y.dtype).eps)
    while max(int(kept.sum()), count) < _MOST_KEPT * len(y):
        distance = np.maximum(residual.min(axis=0), -residual.max(axis=0)) * per_reach
        kept[np.argpartition(distance, count)[:count]] = True
        side = np.where(residual[-1] > 0, 1, -1) * ~kept
        pooled = np.array([share * (side == one) for one in np.unique(side[~kept])])
        total = pooled.sum(axis=1)
        pooled /= total[:, None]
        few = np.r_[y[kept], pooled @ y], np.r_[share[kept], total]
        own_y, own_share = (np.tile(one, (len(problem.y), 1)) for one in few)
        design = np.hstack([columns[:, kept], columns @ pooled.T])
        own = problem._replace(y=own_y, share=own_share)
        coef, own_slope, steps = interior_point(design, own, max_steps, guess)
        found = y - coef @ columns
        crossed = (found * side < 0).any(axis=0)
        if not crossed.any():
            slope = own_slope[:, -len(total) :] @ pooled
            slope[:, kept] = own_slope[:, : -len(total)]
            return coef, slope, steps
        if crossed.sum() > count:  # Too few rows held the fit, and it ran away.
            count *= 3
        else:
            kept, guess, residual = kept | crossed, coef, found
    return interior_point(columns, problem, max_steps, guess)
