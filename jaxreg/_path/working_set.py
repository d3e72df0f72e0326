"""Which features a block of problems is solved on."""

from collections.abc import Callable

import numpy as np
from jax import lax

from jaxreg._path.blocks import Block
from jaxreg._path.penalties import Penalties, Profile
from jaxreg._runtime.arrays import Array, namespace, on_host, when
from jaxreg._runtime.gather import gather
from jaxreg._solvers.padding import bucket

# Features pulled by this share of the L1 weight get a place, as they often enter after all.
_NEARLY = 0.9
# Newcomers per feature in use. Correlated features are pulled together, but few of them stay.
_GROWTH = 0.5
_LEAST_GROWTH = 24
_SMALLEST = 64
# Above this share of all features, gathering a working set costs more than it saves.
_WORTH_GATHERING = 0.81

# A lasso keeps at most one feature per row. The rest of a fixed working set is room to move.
_FEATURES_PER_ROW = 1.4


def with_working_set(
    solve: Callable[[int | None], Block], l1: Array, n_rows: int, n_features: int
) -> Block:
    """Call `solve(size)` with the size of working set that suits; None lets it follow the data.

    Under a trace the size is fixed, and if that proves too small the path is solved again on all
    features.
    """
    if on_host(l1):
        return solve(None if l1.all() else n_features)
    size = bucket(int(_FEATURES_PER_ROW * n_rows))
    if 2 * size > n_features:
        return solve(n_features)
    path = solve(size)
    return when(~path.report.converged.all(), lambda _: solve(n_features), path)


def has_room(index: Array | None, coef: Array) -> Array:
    """Tell whether a working set can admit more. One of fixed size cannot, once it has filled."""
    return index is None or on_host(coef) or ~(coef != 0).any(axis=1).all(axis=-1).any()


def first_working_set(
    start: Array, profile: Profile, size: int | None, n_intercepts: int = 0
) -> Array | None:
    """Return an index that holds a starting point, (folds, problems, features).

    `size` is fixed under a trace, and None on the host, where it follows the data.
    """
    priority = abs(start).max(axis=1) + abs(profile.nearest_zero()).max(axis=1)
    if profile.free is not None:
        priority = priority + profile.free.any(axis=1)
    if size is None:
        size = size_for(np.count_nonzero(priority, axis=1).max(), start.shape[-1], n_intercepts)
    return _top(priority, size)


def next_working_set(
    index: Array, coef: Array, pulls: Array, penalties: Penalties, wanted: Array
) -> tuple[Array | None, Array]:
    """Keep the features in use and add those pulled hardest in the `wanted` problems.

    Also returns whether a feature that violates its optimality condition found no place.
    """
    xp, n_features = namespace(coef), pulls.shape[-1]
    l1 = xp.maximum(penalties.l1, np.finfo(pulls.dtype).tiny ** 0.75)
    priority = (pulls * (wanted / l1)[:, :, None]).max(axis=1)
    priority = xp.where(penalties.profile.twins[:, 0] & (penalties.l2 == 0).all(), 0, priority)
    used = penalties.kept(index, coef)
    n_used, n_violating = used.sum(axis=1), (priority > 1).sum(axis=1)
    size = index.shape[1]
    if on_host(coef):
        if (n_violating == (gather(priority, index) > 1).sum(axis=1)).all():
            return index, np.False_
        room = np.maximum(_GROWTH * n_used, _LEAST_GROWTH)
        needed = n_used + np.minimum((priority > _NEARLY).sum(axis=1), room)
        size = size_for(needed.max(), n_features, penalties.n_intercepts)
    return _top(xp.where(used, xp.inf, priority), size), (n_used + n_violating > size).any()


def size_for(needed: int, n_features: int, n_intercepts: int = 0) -> int:
    """Round up to 64, 128, 256, 384, 512, 768, 1024, 1536, ... Each size has its own programs."""
    power = max(1 << (int(needed) + n_intercepts - 1).bit_length(), _SMALLEST)
    grain = power if power <= 256 else power // 4
    size = -(-(max(int(needed), 1) + n_intercepts) // grain) * grain - n_intercepts
    return size if size <= _WORTH_GATHERING * n_features else n_features


def _top(priority: Array, size: int) -> Array | None:
    if size >= priority.shape[1]:
        return None
    if on_host(priority):
        # Taken from the front, which is ten times faster when most priorities are zero.
        return np.sort(np.argpartition(-priority, size - 1, axis=1)[:, :size], axis=1)
    return lax.top_k(priority, size)[1]
