"""Cutting a descending grid of alphas into blocks. The edges run from zero to its length."""

import numpy as np

from jaxreg._runtime.arrays import chunks, is_traced
from jaxreg._runtime.parallel import CACHED_ENTRIES
from jaxreg._runtime.shapes import PerPath

# The largest ratio of alphas that share a Hessian. Beyond it they need more steps than it saves.
_HESSIAN_SPAN = 3.0


def edges_by_size(shape: tuple[int, int, int, int], n_exact: int, widest: int) -> tuple[int, ...]:
    """Cut the alphas of (folds, vectors for each alpha, alphas, features).

    Many vectors fill the products, so their blocks can be narrow, which gives better warm starts.
    Those with exact starts, which come first, are as wide as stays in cache.
    """
    n_folds, n_vectors, n_alphas, n_features = shape
    width = min(max(4 * widest // n_vectors, widest // 4), widest)
    exact = chunks(n_exact, max(CACHED_ENTRIES // (n_folds * n_vectors * n_features), width))
    rest = (n_exact + span.stop for span in chunks(n_alphas - n_exact, width))
    return tuple(sorted({0, *(span.stop for span in exact), *rest}))


def edges_by_ratio(alphas: PerPath, widest: int) -> tuple[int, ...]:
    """Cut where the alphas have moved too far to share a Hessian."""
    n_alphas = alphas.shape[-1]
    if is_traced(alphas):
        return tuple(range(n_alphas + 1))
    alphas = np.asarray(alphas).reshape(-1, n_alphas)
    # The first block has no warm start, so it holds just enough alphas to extrapolate from.
    edges, width = [0], 2
    while (first := edges[-1]) < n_alphas:
        near = alphas[:, first, None] <= _HESSIAN_SPAN * alphas[:, first : first + width]
        edges.append(first + int(near.all(axis=0).sum()))
        width = widest
    return tuple(edges)
