"""Random resamples as counts over the rows, so that X is never copied for a resample."""

from typing import Any

import numpy as np

# Draws of one resample before its classes are given up as too rare to meet in it.
_ATTEMPTS = 1000


def generator(random_state: Any) -> np.random.Generator:
    """Read `random_state`: None, a seed, or either kind of NumPy generator."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31, size=4)
    return np.random.default_rng(random_state)


def bootstrap_counts(
    rng: np.random.Generator, n_resamples: int, usable: np.ndarray, needed: np.ndarray
) -> np.ndarray:
    """Draw as many of the `usable` rows as there are, with replacement: (resamples, rows).

    A resample that misses one of the `needed` sets, (sets, rows), has no model and is drawn again.
    """
    rows = np.flatnonzero(usable)
    needed = needed[needed[:, rows].any(axis=1)]

    def draw() -> np.ndarray:
        for _ in range(_ATTEMPTS):
            drawn = rows[rng.integers(len(rows), size=len(rows))]
            if needed[:, drawn].any(axis=1).all():
                return np.bincount(drawn, minlength=len(usable)).astype(np.uint8)
        raise ValueError(
            "y has so many rare classes that hardly any resample holds them all. "
            "Merge or drop the classes that have only one or two rows."
        )

    return np.stack([draw() for _ in range(n_resamples)])


def subsample_counts(
    rng: np.random.Generator,
    n_resamples: int,
    usable: np.ndarray,
    codes: np.ndarray | None,
    fraction: float,
) -> np.ndarray:
    """Draw a fraction of the `usable` rows, without replacement: (resamples, rows).

    Each class in `codes` gives that fraction of its rows, rounded down, and at least one.
    """
    codes = np.zeros(len(usable), np.intp) if codes is None else codes
    strata = [np.flatnonzero(usable & (codes == code)) for code in np.unique(codes[usable])]
    # In floating point 0.29 × 100 falls just short of 29.
    sizes = [max(int(round(fraction * len(rows), 6)), 1) for rows in strata]
    if sum(sizes) < 2:
        raise ValueError(
            f"fraction={fraction} of {usable.sum()} rows leaves fewer than 2 in a resample. "
            "Raise it, or pass more rows."
        )
    counts = np.zeros((n_resamples, len(usable)), np.uint8)
    for count in counts:
        for rows, size in zip(strata, sizes, strict=True):
            count[rng.permutation(rows)[:size]] = 1
    return counts
