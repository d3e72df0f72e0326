"""One lasso path each, followed by the homotopy in runs of pivots."""

from typing import NamedTuple

import numpy as np

from jaxreg._homotopy.pivots import PIVOTS, Run
from jaxreg._homotopy.tableau import Tableau
from jaxreg._objective.squared_loss import RowsLoss
from jaxreg._runtime.parallel import stop_if_abandoned

# The most features in a tableau.
LARGEST_TABLEAU = 4096
# Pivots that cost as much as solving one alpha by iteration, and as its overhead.
_PIVOTS_PER_ALPHA, _LEAST_PIVOTS = 48, 192
# Candidates beside the support: one for each row, within these limits, and more for each feature in
# use. With fewer, more runs miss a feature and must be repeated.
_CANDIDATES, _CANDIDATES_PER_FEATURE = (96, 192), 0.25
# The first run has the least to go by, and takes this many times more.
_FIRST_CANDIDATES = 4 / 3
# A candidate gives way only to one whose gradient is larger by this share of its L1 weight.
_STAY = 0.02
# Points of a run at which the other features are checked. A miss between them needs a repair.
_CHECKS = 2
# A gradient that passes its L1 weight by less than this share does no harm.
_SLACK = 1e-6


class Piece(NamedTuple):
    """Solutions at some of a path's alphas."""

    alphas: slice
    features: np.ndarray  # (slots,)
    coef: np.ndarray  # (alphas, 1 + relax, slots)


class Follower:
    """A tableau, and the solutions that it has passed. While it is open, a run is under way."""

    def __init__(
        self, tableau: Tableau, features: np.ndarray, alphas: np.ndarray, relax: bool
    ) -> None:
        self.tableau, self.features, self.alphas, self.relax = tableau, features, alphas, relax
        self.pieces: list[Piece] = []
        self.n_reached, self.is_open = 0, True
        self.pivots_left = _LEAST_PIVOTS + _PIVOTS_PER_ALPHA * len(alphas)
        self._go_on()

    def step(self) -> None:
        """Take one run, in a tableau of all features."""
        self._accept(self.tableau.collect())
        self._go_on()

    def _go_on(self) -> None:
        stop_if_abandoned()
        self.is_open &= self.pivots_left > 0
        if self.is_open:
            self.pivots_left -= PIVOTS
            self.tableau.launch(self.alphas[-1])

    def _accept(self, run: Run) -> None:
        coef, alpha = run.coef[-1], run.alphas[-1]
        # With y at unit variance, no optimum pays more than 1/2 in penalty.
        if not alpha * (abs(coef) @ np.where(coef, self.tableau.weights.min(axis=0), 0)) <= 0.5:
            self.is_open = False
            return
        passed = slice(self.n_reached, int(np.count_nonzero(self.alphas >= alpha)))
        self.n_reached = passed.stop
        self.is_open = self.n_reached < len(self.alphas) and self.pivots_left > 0
        if not self.n_reached and not self.is_open:
            passed = slice(1)  # The last knot is still the best start for the first alpha.
        coef = self.tableau.coef_along(run, self.alphas[passed], self.relax)
        self.pieces.append(Piece(passed, self.features.copy(), coef))
        if self.is_open:
            self.tableau.advance(run)


class WideFollower(Follower):
    """A path whose tableau holds only the support, and the features likeliest to join it."""

    def __init__(
        self,
        loss: RowsLoss,
        fold: int,
        xy: np.ndarray,
        weights: np.ndarray,
        alphas: np.ndarray,
        relax: bool,
    ) -> None:
        self.loss, self.fold, self.xy, self.weights = loss, fold, xy, weights
        self.rows, self.inverse = np.flatnonzero(loss.root[fold]), np.array([[1], [-1]]) / weights
        self.n_candidates = int(np.clip(len(self.rows), *_CANDIDATES))
        features = _top(self._entry_alphas(xy), int(_FIRST_CANDIDATES * self.n_candidates))
        self.columns, self.needed = self._standardised(features), np.zeros(len(xy), bool)
        tableau = Tableau(self.columns @ self.columns.T, xy[features], weights[:, features])
        super().__init__(tableau, features, alphas, relax)

    def _standardised(self, features: np.ndarray) -> np.ndarray:
        return self.loss.standardised(self.fold, features).take(self.rows, axis=1)

    def _entry_alphas(self, correlation: np.ndarray) -> np.ndarray:
        """Return the alpha that would just keep each feature at zero."""
        return np.maximum(correlation * self.inverse[0], correlation * self.inverse[1])

    def residuals(self) -> np.ndarray:
        """Wait for the run, and return the residuals where it is checked, (checks, rows)."""
        self.run = self.tableau.collect()
        self.checked = (np.arange(1, _CHECKS + 1) * self.run.n_knots - 1) // _CHECKS
        residuals = self.loss.y[self.fold].repeat(_CHECKS, axis=0)
        residuals[:, self.rows] -= self.run.coef[self.checked, : len(self.columns)] @ self.columns
        return residuals

    def settle(self, correlations: np.ndarray) -> None:
        """Accept the run unless a feature that it lacked would enter. Start the next."""
        priority = self._entry_alphas(correlations) / self.run.alphas[self.checked, None]
        missed = (priority > 1 + _SLACK).any(axis=0)
        missed[self.features] = False
        if missed.any():
            # What the failed run used stays until one succeeds, or two could undo each other.
            self.needed[self.features] |= self.run.coef[:, : len(self.features)].any(axis=0)
        else:
            self._accept(self.run)
            priority, self.needed[:] = priority[-1:], False
        if self.is_open and len(self.features) < len(self.xy):
            self._renew_candidates(priority.max(axis=0))
        self._go_on()

    def _renew_candidates(self, priority: np.ndarray) -> None:
        self.needed[self.features[self.tableau.support]] = True
        size = (
            int((1 + _CANDIDATES_PER_FEATURE) * np.count_nonzero(self.needed)) + self.n_candidates
        )
        if size > LARGEST_TABLEAU:
            self.is_open = False
            return
        priority[self.features] += _STAY
        priority[self.needed] = np.inf
        wanted = np.zeros(len(priority), bool)
        wanted[_top(priority, max(size, len(self.features)))] = True
        vacant = np.flatnonzero(~wanted[self.features])
        wanted[self.features] = False
        new, n_vacant = np.flatnonzero(wanted), len(vacant)

        slots = np.concatenate([vacant, len(self.features) + np.arange(len(new) - n_vacant)])
        columns = self._standardised(new)
        self.features = np.concatenate([self.features, new[n_vacant:]])
        self.columns = np.concatenate([self.columns, columns[n_vacant:]])
        self.features[vacant], self.columns[vacant] = new[:n_vacant], columns[:n_vacant]
        self.tableau.admit(slots, columns @ self.columns.T, self.xy[new], self.weights[:, new])


def _top(priority: np.ndarray, size: int) -> np.ndarray:
    return np.argpartition(-priority, min(size, len(priority)) - 1)[:size]
