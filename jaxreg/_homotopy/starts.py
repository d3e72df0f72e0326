"""Starting points for whole lasso paths, from the homotopy.

They are exact but for rounding. They are certified like any other, and repaired if they fall short.
"""

import itertools
import math
from typing import TypeGuard

import numpy as np

from jaxreg._homotopy.follower import LARGEST_TABLEAU, Follower, Piece, WideFollower
from jaxreg._homotopy.tableau import Tableau
from jaxreg._objective.feature_weights import FeatureWeights
from jaxreg._objective.squared_loss import GramLoss, RowsLoss, SquaredLoss
from jaxreg._path.working_set import first_working_set
from jaxreg._runtime.arrays import Array, chunks
from jaxreg._runtime.gather import scatter
from jaxreg._runtime.parallel import for_each, parallel_map

# Several targets share the products of an iteration, which then wins on shorter grids than this.
_LONG_GRID = 50
# An unpenalised feature is proposed with this many times less penalty than any other.
_FREE_STRETCH = 1e6
# From this side of X on, each path has a thread. Smaller ones would only fight over the GIL, so
# this many take turns in one thread, each while the others' runs are under way. That also bounds
# the tableaux in memory.
_THREADED_SIDE, _TAKING_TURNS = 384, 8


def suits_homotopy(
    loss: SquaredLoss, alphas: Array, weights: FeatureWeights
) -> TypeGuard[GramLoss | RowsLoss]:
    """Tell whether to follow lasso paths through these alphas, (folds, targets, alphas)."""
    _, n_targets, n_alphas = alphas.shape
    if not (weights.penalty.separable and weights.penalty.convex):
        return False
    if not all(((side == 0) | np.isinf(side)).all() for side in weights.bounds or ()):
        return False  # It can keep to a sign, but not to any other bound.
    if isinstance(loss, GramLoss):
        return loss.gram.shape[1] <= LARGEST_TABLEAU and (n_targets == 1 or n_alphas >= _LONG_GRID)
    # Every run is checked against all of X, so X must not be streamed.
    return isinstance(loss, RowsLoss) and not loss.is_streamed and n_targets == 1


def _signed_weights(weights: FeatureWeights) -> np.ndarray:
    """Return the L1 weights of positive and of negative coefficients, (folds, 2, features)."""
    inverse, bounds = weights.inverse * ~weights.duplicates, weights.bounds
    if weights.free is not None:
        largest = (inverse * ~weights.free).max(axis=-1, keepdims=True)
        inverse = np.minimum(inverse, _FREE_STRETCH * largest)
    inverse = inverse[:, 0].repeat(2, axis=1)
    if bounds is not None:
        inverse = inverse * np.hstack([bounds.upper[:, 0] > 0, bounds.lower[:, 0] < 0])
    with np.errstate(divide="ignore"):
        return 1 / inverse


def _follow_all_features(
    loss: GramLoss, weights: Array, alphas: Array, paths: Array, relax: bool
) -> list[Follower]:
    features = np.arange(weights.shape[-1])
    followers = [
        Follower(
            Tableau(loss.gram[fold], loss.xy[fold, target], weights[fold]), features, own, relax
        )
        for (fold, target), own in zip(paths, alphas[*paths.T], strict=True)
    ]
    while running := [one for one in followers if one.is_open]:
        for one in running:
            one.step()
    return followers


def _follow_candidates(
    loss: RowsLoss, weights: Array, alphas: Array, paths: Array, relax: bool
) -> list[Follower]:
    """Follow folds in step, so that they share each pass over X."""
    folds, flops = paths[:, 0], math.inf if min(loss.columns.shape) >= _THREADED_SIDE else 0
    xys = -loss.part(folds, slice(None)).gradient_at_zero()[:, 0]
    followers = [
        WideFollower(loss, fold, xy, weights[fold], alphas[fold, 0], relax)
        for fold, xy in zip(folds, xys, strict=True)
    ]
    while running := [one for one in followers if one.is_open]:
        residuals = np.stack([one.residuals() for one in running])
        correlations = loss.part([one.fold for one in running], slice(None)).project(residuals)
        checked = list(zip(running, correlations, strict=True))
        for_each(lambda pair: WideFollower.settle(*pair), checked, flops)
    return list(followers)


def _follow(
    loss: GramLoss | RowsLoss, weights: Array, alphas: Array, relax: bool
) -> tuple[list[tuple[int, int, Piece]], int]:
    """Return the pieces of each fold and target, and the number of alphas that all reached."""
    paths = np.indices(alphas.shape[:2]).reshape(2, -1).T
    threaded = isinstance(loss, GramLoss) and weights.shape[-1] >= _THREADED_SIDE

    def follow(part: slice) -> list[tuple[list[Piece], int]]:
        if isinstance(loss, GramLoss):
            followers = _follow_all_features(loss, weights, alphas, paths[part], relax)
        else:
            followers = _follow_candidates(loss, weights, alphas, paths[part], relax)
        return [(one.pieces, one.n_reached) for one in followers]

    parts = chunks(len(paths), 1 if threaded else _TAKING_TURNS)
    found = list(itertools.chain(*parallel_map(follow, parts, math.inf if threaded else 0)))
    pieces = [
        (fold, target, piece)
        for (fold, target), (own, _) in zip(paths.tolist(), found, strict=True)
        for piece in own
    ]
    return pieces, min(n_reached for _, n_reached in found)


def exact_starts(
    loss: GramLoss | RowsLoss, alphas: Array, weights: FeatureWeights, relax: bool
) -> tuple[Array | None, Array, int]:
    """Return a working set, and (folds, targets, alphas, 1 + relax, size), for descending alphas.

    Also returns how many alphas every path reached before its pivots were spent. The coefficients
    cover those. If there are none, they hold the point nearest to the first.
    """
    n_folds, n_features = len(alphas), weights.n_features
    pieces, n_reached = _follow(loss, _signed_weights(weights), alphas, relax)
    used = np.zeros((n_folds, n_features), bool)
    for fold, _, piece in pieces:
        used[fold, piece.features] |= piece.coef[:, 0].any(axis=0)
    index = first_working_set(used, weights, shared=False)
    size = n_features if index is None else index.shape[1]
    # Features outside the working set hold only zeros, and all share one spare place.
    place = scatter(np.broadcast_to(np.arange(1, size + 1), (n_folds, size)), index, n_features)
    starts = np.zeros((*alphas.shape, 1 + relax, 1 + size))
    for fold, target, piece in pieces:
        starts[fold, target, piece.alphas][..., place[fold, piece.features]] = piece.coef
    return index, starts[:, :, : max(n_reached, 1), :, 1:], n_reached
