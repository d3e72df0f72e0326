"""Which features a block of problems is solved on. A working set holds a penalty's blocks whole."""

import numpy as np
from jax import lax

from jaxreg._objective.feature_weights import FeatureWeights
from jaxreg._runtime.arrays import Array, namespace, on_host
from jaxreg._runtime.gather import gather
from jaxreg._runtime.shapes import Coef, Columns, Mask, PerFeature, PerProblem, Scalar, WorkingSet
from jaxreg._solvers.padding import runs_in_numpy
from jaxreg._terms.term import Term

# Features that would enter within this share of the L1 strength get a place, as they often do. The
# dual norm of a block varies less, by the root of its size.
_NEARLY = 0.1
# Newcomers per feature in use. Correlated features come up together, but few of them stay.
_GROWTH, _LEAST_GROWTH = 0.5, 24
_SMALLEST = 64
# Above this share of all features, gathering a working set costs more than it saves.
_WORTH_GATHERING = 0.81


def is_shared(term: Term, weights: FeatureWeights) -> bool:
    """Tell whether the folds have one working set, for one product with X or one set of blocks."""
    return not term.is_quadratic or weights.blocks.labels is not None


def has_room(index: WorkingSet, coef: Coef, shared: bool) -> Scalar | bool:
    """Tell whether a working set can admit more. One of fixed size cannot, once it has filled."""
    if index is None or on_host(coef):
        return True
    return ~_pooled((coef != 0).any(axis=(1, 2)), shared).all(axis=-1).any()


def _pooled(values: Columns, shared: bool) -> Columns:
    return values.max(axis=0, keepdims=True) if shared else values


def first_working_set(
    used: Columns, weights: FeatureWeights, shared: bool, size: int | None = None
) -> WorkingSet:
    """Return an index that holds the features that a start has `used`.

    `size` is fixed under a trace, and None on the host, where it follows the data.
    """
    used = used | weights.nearest_zero().any(axis=(1, 2))
    used = used if weights.free is None else used | weights.free[:, 0, 0]
    used = _pooled(weights.blocks.max(used[:, None])[:, 0], shared)
    size = size or _size_for(used.sum(axis=1).max(), weights)
    return _top(namespace(used).where(used, np.inf, 0), size, weights)


def next_working_set(
    index: Array,
    coef: Coef,
    entry: PerFeature,
    weights: FeatureWeights,
    strengths: tuple[PerProblem, PerProblem],
    wanted: Mask,
    shared: bool,
) -> tuple[WorkingSet, Scalar]:
    """Keep the features in use, and add those that would enter first in the `wanted` problems.

    Also returns whether a feature that violates its optimality condition found no place.
    """
    xp, (l1, l2), size = namespace(coef), strengths, index.shape[1]
    l1 = xp.maximum(l1, np.finfo(entry.dtype).tiny ** 0.75)
    priority = (entry[:, :, 0] * (wanted / l1)[:, :, None]).max(axis=1)
    priority = xp.where(weights.duplicates[:, 0, 0] & (l2 == 0).all(), 0, priority)
    used = _pooled(weights.kept(index, coef), shared)
    priority = xp.where(used, 0, _pooled(priority, shared))
    n_used, n_violating = used.sum(axis=1), (priority > 1).sum(axis=1)
    if on_host(coef):
        if (n_violating == (gather(priority, index[: len(used)]) > 1).sum(axis=1)).all():
            return index, np.False_
        labels = weights.blocks.labels
        nearly = (
            _NEARLY
            / (coef.shape[2] * (1 if labels is None else len(labels) / (labels.max() + 1))) ** 0.5
        )
        room = np.maximum(_GROWTH * n_used, _LEAST_GROWTH)
        needed = n_used + np.minimum((priority > 1 - nearly).sum(axis=1), room)
        size = _size_for(needed.max(), weights)
    return _top(xp.where(used, xp.inf, priority), size, weights), (
        n_used + n_violating > size
    ).any()


def _size_for(needed: int, weights: FeatureWeights) -> int:
    """Round up to 64, 128, 256, 384, 512, 768, 1024, ... Sizes without a program lie closer."""
    needed, n_features = max(int(needed), _SMALLEST), weights.n_features
    power = 1 << (needed - 1).bit_length()
    grain = power if power <= 256 else power // 4
    if runs_in_numpy(needed, weights.penalty.separable):
        grain //= 4
    size = -(-needed // grain) * grain
    return size if size <= _WORTH_GATHERING * n_features else n_features


def _top(priority: Columns, size: int, weights: FeatureWeights) -> WorkingSet:
    labels, n_folds = weights.blocks.labels, len(weights.inverse)
    if labels is not None and size < len(labels):
        order = np.lexsort((labels, -priority[0]))
        ends = np.flatnonzero(np.diff(labels[order], append=-1)) + 1
        # However large the next block is, it gets a place.
        least = ends[ends > np.isinf(priority).sum()].min(initial=len(labels))
        size = int(ends[ends <= size].max(initial=least))
    if size >= priority.shape[1]:
        return None
    index: Array
    if not on_host(priority):
        index = lax.top_k(priority, size)[1]
    elif labels is None:
        # Taken from the front, which is ten times faster when most priorities are zero.
        index = np.sort(np.argpartition(-priority, size - 1, axis=1)[:, :size], axis=1)
    else:
        index = np.sort(order[:size])[None]
    return namespace(index).broadcast_to(index, (n_folds, size))
