"""Starting points for a whole lasso path on wide data with few rows, from the homotopy."""

from typing import TypeGuard

import jax
import numpy as np

from jaxreg._arrays import Array, concatenate, pad_to
from jaxreg._paths.penalties import Profile
from jaxreg._paths.working_set import first_working_set
from jaxreg._problem.features import scatter
from jaxreg._problem.squared_loss import RowsLoss, SquaredLoss
from jaxreg._solvers.homotopy import Fold, HomotopyState, homotopy
from jaxreg._solvers.launch import COMPILER_OPTIONS

# The rows that programs are compiled for. The work grows as their cube, and loses beyond these.
_ROW_BUCKETS = (40, 64, 80, 96, 128, 192)
# Events between looks at the progress, and the most for each row before the path is given up.
_EVENTS, _EVENTS_PER_ROW = 16, 8
# A standardised coefficient this small is a zero that rounding has disturbed.
_ROUNDING = 1e-14
# An unpenalised feature is proposed with this many times less penalty than any other.
_FREE_STRETCH = 1e4

_follow = jax.jit(homotopy, static_argnums=4, compiler_options=COMPILER_OPTIONS)


def has_few_rows(loss: SquaredLoss) -> TypeGuard[RowsLoss]:
    # The homotopy reads all of X at every event, so X must not be streamed.
    return (
        isinstance(loss, RowsLoss)
        and isinstance(loss.columns, np.ndarray)
        and loss.root.shape[1] <= _ROW_BUCKETS[-1]
    )


def _row_bucket(n_rows: int) -> int:
    return min(bucket for bucket in _ROW_BUCKETS if bucket >= n_rows)


def homotopy_starts(loss: RowsLoss, alphas: Array, profile: Profile) -> tuple[Array | None, Array]:
    """Return a working set, and coefficients (folds, 1, alphas, size), for descending alphas."""
    scale, twins, bounds = profile.hold[:, 0], profile.twins[:, 0], profile.bounds
    if profile.free is not None:
        largest = (scale * ~profile.free[:, 0]).max(axis=1, keepdims=True)
        scale = np.minimum(scale, _FREE_STRETCH * largest)
    positive = bounds is not None and bool((bounds.lower >= 0).all())
    (n_folds, n_features), n_rows = scale.shape, loss.root.shape[1]
    # A support is no larger than the rows that have weight, which a resample may halve.
    n_slots, n_rows = _row_bucket(np.count_nonzero(loss.root, axis=1).max()), _row_bucket(n_rows)
    grain = max(2 ** n_features.bit_length() // 4, 512)
    by_feature, by_slot = (n_folds, -(-n_features // grain) * grain), (n_folds, n_slots)

    pull = -loss.gradient_at_zero()[:, 0] * scale
    state = HomotopyState(
        np.maximum(abs(pull).max(axis=1), alphas[:, 0]),
        pad_to(pull, by_feature),
        pad_to((scale > 0) & ~twins, by_feature),
        np.zeros(by_slot, np.int64),
        np.zeros(by_slot),
        np.zeros(by_slot),
        np.zeros((*by_slot, n_rows)),
        np.zeros((*by_slot, n_slots)),
    )
    x_mean, stretch = (pad_to(one, by_feature) for one in (loss.x_mean, scale * loss.per_scale))
    folds = Fold(pad_to(loss.root, (n_folds, n_rows)), x_mean, stretch, alphas[:, -1])
    design = pad_to(loss.columns.T, (n_rows, by_feature[1]))
    fixed, pieces = jax.device_put((design, np.bool_(positive), folds)), []
    for _ in range(_EVENTS_PER_ROW * n_slots // _EVENTS):
        state, segments = _follow(*fixed, state, _EVENTS)
        pieces.append(jax.tree.map(np.asarray, segments))
        if not (pieces[-1].alpha[-1] > folds.last_alpha * (1 + 1e-9)).any():
            break

    segments = concatenate(pieces)
    fold = np.arange(n_folds)[:, None]
    event = (segments.alpha[1:, :, None] > alphas).sum(axis=0)
    alpha, feature, coef, slope = (array[event, fold] for array in segments)
    coef = np.nan_to_num(coef + (alpha - alphas)[..., None] * slope, posinf=0, neginf=0)
    # With y at unit variance, no optimum pays more than 1/2 in penalty.
    plausible = alphas * abs(coef).sum(axis=-1) <= 0.5
    coef = coef * scale[fold[..., None], feature] * plausible[..., None]
    at_fold, at_alpha, _ = at = np.nonzero((coef if positive else abs(coef)) > _ROUNDING)
    feature = feature[at]

    used = np.zeros(scale.shape, bool)
    used[at_fold, feature] = True
    index = first_working_set(used[:, None], profile, None)
    size = n_features if index is None else index.shape[1]
    place = scatter(np.broadcast_to(np.arange(size), (n_folds, size)), index, n_features)
    starts = np.zeros((*alphas.shape, size))
    starts[at_fold, at_alpha, place[at_fold, feature]] = coef[at]
    return index, starts[:, None]
