"""Permutations of the rows, and the p-values that their scores give."""

from typing import NamedTuple

import numpy as np

from jaxreg._selection.scores.weighted import unless

# Scores this close, relative to their size, differ only by rounding and are a tie.
_TIE = 1e-10


def crossed(cells: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Split numbered cells of rows further, by a value for each row."""
    labels = np.unique_inverse(labels).inverse_indices
    return np.unique_inverse(cells * (labels.max() + 1) + labels).inverse_indices


def spread_within(cells: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the sum of squares of each column of y around the means of the cells."""
    _, first, cells, sizes = np.unique_all(cells)
    # Shifting by one of a cell's values makes a constant come out as exactly zero.
    y = (y - y[first][cells]).astype(np.float64)
    sums = np.add.reduceat(y[np.argsort(cells, kind="stable")], sizes.cumsum() - sizes)
    return ((y - (sums / sizes[:, None])[cells]) ** 2).sum(axis=0)


class Exchange(NamedTuple):
    """Which rows may take each other's y."""

    cells: np.ndarray  # (rows,) y moves only within these
    units: np.ndarray  # (rows,) numbered from 0. The rows of one have one y, and all get the same.

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return the row from which each row takes its y, (count, rows)."""
        first = np.unique(self.units, return_index=True)[1]
        cells = self.cells[first]
        shuffled = np.argsort(cells + rng.random((count, len(cells))), axis=1)
        return first[shuffled[:, np.argsort(np.argsort(cells, kind="stable"))]][:, self.units]


def p_values(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each target's p-value, and Westfall and Young's family-wise adjustment of it.

    `scores` is (1 + permutations, targets), the observed ones first. They count as a permutation,
    so that the test is exact. A permutation without a score counts against the observed one.
    """
    observed, finite = scores[0], np.isfinite(scores)
    scores = np.where(np.isnan(scores), np.inf, scores)
    scores = np.where(np.isclose(scores, observed, rtol=_TIE, atol=0), observed, scores)
    plain = (scores >= observed).mean(axis=0)

    # In its own units, a target with a wide null would decide every maximum.
    known = np.ma.array(np.where(finite, scores, 0), mask=~finite)
    centre, spread = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
    varies = (scores != observed).any(axis=0) & ~np.isnan(observed)
    standard = np.where(varies, (scores - centre) / np.where(spread > 0, spread, 1), -np.inf)
    # Each target is compared with the largest among itself and the less significant ones.
    rising = np.argsort(standard[0], kind="stable")
    largest = np.maximum.accumulate(standard[:, rising], axis=1)
    steps = (largest >= standard[0, rising]).mean(axis=0)
    adjusted = np.maximum.accumulate(steps[::-1])[::-1][np.argsort(rising)]
    return unless(np.isnan(observed), plain), unless(np.isnan(observed), adjusted)
