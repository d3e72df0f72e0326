"""The host's side of the homotopy: the swept Gram matrix of a set of features that may change."""

import jax
import numpy as np

from jaxreg._homotopy.pivots import Run, Segment, homotopy
from jaxreg._runtime.arrays import chunks, divide, pad_to
from jaxreg._runtime.parallel import for_each, matmul
from jaxreg._solvers.launch import COMPILER_OPTIONS

# Entries in a cache line. XLA reads an array in place only if it starts on one.
_CACHE_LINE = 8
# Rows that are updated at a time. Fewer waste less above the diagonal, and take more calls.
_BAND = 128
# A standardised coefficient this small is a zero that rounding has disturbed.
_ROUNDING = 1e-14

_follow = jax.jit(homotopy, compiler_options=COMPILER_OPTIONS)


def _width(size: int) -> int:
    """Round up to 64, 128, 192, 256, 384, 512, 768, ... Each width has its own program."""
    grain = max(1 << (size - 1).bit_length(), 256) // 4
    return -(-size // grain) * grain


def _aligned_zeros(width: int) -> np.ndarray:
    """Return room for a square matrix, with longer rows so that its columns stay in cache."""
    flat = np.zeros(width * (width + _CACHE_LINE) + _CACHE_LINE)
    skipped = -flat.ctypes.data // flat.itemsize % _CACHE_LINE
    return flat[skipped : skipped - _CACHE_LINE].reshape(width, -1)


class Tableau:
    """One lasso problem at the alpha that it has reached. Its features lie in slots."""

    def __init__(self, gram: np.ndarray, xy: np.ndarray, weights: np.ndarray) -> None:
        self.size, self.alpha, self.swept = 0, np.inf, np.zeros((0, 0))
        self.segment, self.weights, self.coef = np.zeros((4, 0)), np.zeros((2, 0)), np.zeros(0)
        self._grow(size := len(xy))
        self.swept[:size, :size], self.weights[:, :size] = gram, weights
        segment = Segment(*self.segment)
        segment.base[:size], segment.diagonal[:size] = xy, gram.diagonal()

    def _grow(self, size: int) -> None:
        while size > len(self.swept):
            width, old = 2 * len(self.swept) or _width(size), np.s_[: self.size]
            swept, self.swept = self.swept, _aligned_zeros(width)
            self.swept[old, old] = swept[old, old]
            self.segment, self.coef = pad_to(self.segment, (4, width)), pad_to(self.coef, (width,))
            self.weights = pad_to(self.weights, (2, width))
        self.size = max(size, self.size)

    @property
    def support(self) -> np.ndarray:
        return np.flatnonzero(Segment(*self.segment).sign)

    def launch(self, last_alpha: float) -> None:
        """Start looking ahead along the path, on one of XLA's threads."""
        limits = np.array([self.alpha, last_alpha])
        self._launched = _follow(self.swept, self.weights, self.segment, limits)

    def collect(self) -> Run:
        """Wait for the run that was launched. Nothing changes until it is passed to `advance`."""
        count, *knots, segment = map(np.asarray, self._launched)
        return Run._make((count, *(array[:count] for array in knots), segment))

    def coef_along(self, run: Run, alphas: np.ndarray, relax: bool) -> np.ndarray:
        """Return the coefficients at descending alphas within a run, (alphas, 1 + relax, slots).

        The relaxed ones lie where each straight piece of the path would reach an alpha of zero.
        """
        knots = np.concatenate([[self.alpha], run.alphas])
        coef = np.concatenate([self.coef[None, : self.size], run.coef[:, : self.size]])
        after = np.clip((-knots).searchsorted(-alphas), 1, run.n_knots)
        ahead = np.stack([np.maximum(alphas - knots[after], 0), -knots[after]][: 1 + relax], axis=1)
        share = divide(ahead, (knots[after - 1] - knots[after])[:, None])
        coef = coef[after, None] + share[..., None] * (coef[after - 1] - coef[after])[:, None]
        coef *= abs(coef) > _ROUNDING
        return coef

    def advance(self, run: Run) -> None:
        """Move to the end of a run."""
        self.alpha, self.coef, self.segment = run.alphas[-1], run.coef[-1], run.segment.copy()
        vectors = run.vectors[:, : self.size]
        scaled = vectors.T * run.factors

        def apply(band: slice) -> None:
            """Compute a band up to the diagonal, and mirror it."""
            self.swept[band, : band.stop] -= scaled[band] @ vectors[:, : band.stop]
            self.swept[: band.start, band] = self.swept[band, : band.start].T

        for_each(apply, chunks(self.size, _BAND), self.size**2 * run.n_knots)

    def admit(
        self, slots: np.ndarray, gram: np.ndarray, xy: np.ndarray, weights: np.ndarray
    ) -> None:
        """Put other features in slots that are off the support, or new.

        `gram`, (slots, all slots), holds their products with the features as they will then be.
        """
        self._grow(size := gram.shape[1])
        support, segment = self.support, Segment(*self.segment)
        self.swept[support, support] = segment.diagonal[support]
        shared, swept = gram[:, support], self.swept[support, :size]
        # Swept rows hold the new columns' regressions on the support, and elsewhere what those
        # leave of their products.
        rows = gram.copy()
        rows[:, support] = 0
        rows -= matmul(shared, swept)
        rows[:, slots] = gram[:, slots] - matmul(shared, rows[:, support].T)
        self.swept[slots, :size], self.swept[:size, slots] = rows, rows.T
        segment.base[slots] = xy - shared @ segment.base[support]
        segment.rate[slots] = -shared @ segment.rate[support]
        segment.diagonal[slots] = rows[np.arange(len(slots)), slots]
        self.weights[:, slots] = weights
