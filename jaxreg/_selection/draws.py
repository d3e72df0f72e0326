"""Random resamples as counts over the rows, so that X is never copied for a resample."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

# Draws of one resample before its classes are given up as too rare to meet in it.
_ATTEMPTS = 1000


def generator(random_state: Any) -> np.random.Generator:
    """Read `random_state`: None, a seed, or either kind of NumPy generator."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31, size=4)
    return np.random.default_rng(random_state)


class Population(NamedTuple):
    """What is drawn: units, each of which is a row or a group of rows."""

    units: np.ndarray  # (rows,) numbered from 0, or -1 for a row that is never drawn
    codes: np.ndarray  # (units,) their classes, or zeros unless each has a single one
    needed: np.ndarray  # (sets, units) a resample that misses one of these sets has no model

    @classmethod
    def of(
        cls,
        usable: np.ndarray,
        groups: np.ndarray | None,
        codes: np.ndarray | None,
        needed: np.ndarray,
    ) -> Population:
        """Gather what is known of the rows. `needed` is (sets, rows)."""
        rows, units = np.flatnonzero(usable), np.full(len(usable), -1)
        _, first, units[rows], _ = np.unique_all(rows if groups is None else groups[rows])
        codes = np.zeros(len(rows), np.intp) if codes is None else codes[rows]
        is_pure = (codes[first][units[rows]] == codes).all()
        held = np.zeros((len(needed), len(first)), bool)
        sets, members = np.nonzero(needed[:, rows])
        held[sets, units[rows][members]] = True
        return cls(units, codes[first] * is_pure, held[held.any(axis=1)])

    def counts(self, n_resamples: int, draw: Callable[[], np.ndarray]) -> np.ndarray:
        """Count the rows of the units that `draw` returns, (resamples, rows)."""

        def resample() -> np.ndarray:
            for _ in range(_ATTEMPTS):
                if self.needed[:, drawn := draw()].any(axis=1).all():
                    # The spare place at the end stays zero, for the rows that are never drawn.
                    return np.bincount(drawn, minlength=len(self.codes) + 1)[self.units]
            raise ValueError(
                "y has so many rare classes that hardly any resample holds them all. "
                "Merge or drop the classes that have only one or two rows."
            )

        return np.stack([resample().astype(np.uint8) for _ in range(n_resamples)])


def bootstrap_counts(
    rng: np.random.Generator, n_resamples: int, population: Population
) -> np.ndarray:
    """Draw as many units as there are, with replacement: (resamples, rows)."""
    n_units = len(population.codes)
    return population.counts(n_resamples, lambda: rng.integers(n_units, size=n_units))


def subsample_counts(
    rng: np.random.Generator, n_resamples: int, population: Population, fraction: float
) -> np.ndarray:
    """Draw a fraction of the units, without replacement: (resamples, rows).

    Each class gives that fraction of its units, rounded down, and at least one.
    """
    codes = population.codes
    classes = [np.flatnonzero(codes == code) for code in np.unique(codes)]
    # In floating point 0.29 × 100 falls just short of 29.
    sizes = [max(int(round(fraction * len(units), 6)), 1) for units in classes]
    if sum(sizes) < 2:
        units = "rows" if len(codes) == (population.units >= 0).sum() else "groups"
        raise ValueError(
            f"fraction={fraction} of {len(codes)} {units} leaves fewer than 2 in a resample. "
            f"Raise it, or pass more {units}."
        )

    def draw() -> np.ndarray:
        pairs = zip(classes, sizes, strict=True)
        return np.concatenate([rng.permutation(units)[:size] for units, size in pairs])

    return population.counts(n_resamples, draw)
