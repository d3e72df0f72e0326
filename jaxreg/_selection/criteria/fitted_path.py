"""One target's path: its degrees of freedom, and each row's prediction had it been left out.

Leaving a row out is approximated by one Newton step on the support, from the fit on all rows
(Rahnama Rad and Maleki, 2020). With z the row and H the objective's Hessian, its predictor moves by
``w g q / (1 − w c q)``, where ``q = zᵀH⁻¹z`` and w, g and c are its weight, slope and curvature.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxreg._design.data import Data
from jaxreg._runtime.arrays import as_slice, divide, select
from jaxreg._runtime.parallel import PASS, for_each, stop_if_abandoned
from jaxreg._runtime.sharding import to_host
from jaxreg._selection.criteria.penalty_curvature import PenaltyCurvature
from jaxreg._selection.criteria.support import (
    LARGEST_SUPPORT,
    Factor,
    RowSpace,
    Support,
    as_matrix,
    columns_of,
    row_blocks,
)
from jaxreg.datafits._datafit import Derivatives

# Neighbouring models share a factorisation while their Hessians differ by so little that no
# prediction's error moves by this share, even before the difference is corrected to first order.
_SHARED_ERROR, _MOST_DRIFT = 4e-3, 0.5
# What is left of 1 − leverage for a row that the model fits whatever its value.
_LEAST_FREEDOM = 1e-8
# Beyond this many degrees of freedom for each row, a sparse model changes its support with every
# row that is left out. One Newton step then errs many times over, in either direction.
_CROWDED = 2 / 3


class AllRows:
    """What the paths of all targets share."""

    def __init__(self, data: Data, penalty: PenaltyCurvature, features: np.ndarray) -> None:
        self.data, self.penalty, self.features = data, penalty, features
        weight = to_host(data.weight).astype(np.float64)
        self.share, self.row_space = weight / weight.sum(), RowSpace(data, penalty.l2)
        self.datafit = data.datafit.given(self.share[None], np.zeros(1, int))

    @functools.cached_property
    def gram(self) -> np.ndarray | None:
        """A squared loss has one Hessian for all models, which is kept if X is tall."""
        size, n_rows = len(self.features), len(self.share)
        if not self.datafit.is_quadratic or size > min(n_rows, LARGEST_SUPPORT):
            return None
        read = functools.partial(columns_of, self.data, self.features)
        support = Support(read, np.zeros(size, int), np.arange(size), np.zeros(size))
        return support.gram(self.share, Derivatives(None, np.ones((1, n_rows))))


class _Run(NamedTuple):
    """Models whose q is `(rows @ directions)**2 @ counts`, for one output."""

    candidates: list[int]
    support: Support
    directions: np.ndarray  # (support, directions)
    counts: np.ndarray  # (directions, candidates)


class FittedPath(NamedTuple):
    """The candidates of one model, which may have several outputs."""

    rows: AllRows
    coef: np.ndarray  # (candidates, outputs, features in use)
    active: np.ndarray  # the same shape; the intercept is among the features
    l1: np.ndarray  # (candidates,) against the mean loss
    l2: np.ndarray

    def _support(self, candidate: int) -> tuple[Support, np.ndarray | None]:
        """Return it, and its places in `rows.features` unless those have been rotated away."""
        rows, active = self.rows, self.active[candidate]
        outputs, places = np.nonzero(active)
        used, columns = np.unique(places, return_inverse=True)
        l1, l2, features = self.l1[candidate], self.l2[candidate], rows.features[places]
        only_l2 = l2 > 0 and (rows.penalty.is_straight or not l1) and (active == active[0]).all()
        if only_l2 and len(rows.share) < min(len(used), LARGEST_SUPPORT):
            return rows.row_space.support(rows.features[used], len(active), l2), None
        own = np.flatnonzero(features >= 0)
        values = self.coef[candidate, outputs, places]
        bent = rows.penalty.on(outputs[own], features[own], values[own], l1, l2)
        penalty = np.zeros([len(places)] * bent.ndim)
        penalty[np.ix_(*[own] * bent.ndim)] = bent
        read = functools.partial(columns_of, rows.data, rows.features[used])
        return Support(read, outputs, columns, penalty), places

    def _gram(self, support: Support, places: np.ndarray | None, at: Derivatives) -> np.ndarray:
        stop_if_abandoned()
        if places is None or self.rows.gram is None or len(places) > LARGEST_SUPPORT:
            return support.gram(self.rows.share, at)
        return self.rows.gram[np.ix_(places, places)] * (
            support.outputs == support.outputs[:, None]
        )

    def degrees_of_freedom(self, at: Derivatives) -> np.ndarray:
        """Return tr(H⁻¹ × the loss's Hessian) for each candidate, without the intercepts."""
        data, found = self.rows.data, np.empty(len(self.coef))
        shifts = data.datafit.couples_outputs  # Moving all outputs alike changes nothing.
        for candidate in range(len(found)):
            support, places = self._support(candidate)
            if not support.penalty.any():
                active = self.active[candidate]
                found[candidate] = active.sum() - shifts * active.all(axis=0).sum()
                continue
            gram = self._gram(support, places, select(at, candidate))
            basis = Factor.of(gram + as_matrix(support.penalty)).basis
            found[candidate] = np.vdot(basis, gram @ basis)
        return found - data.fit_intercept * (data.n_outputs - shifts)

    def _is_crowded(self, at: Derivatives) -> np.ndarray:
        limit = _CROWDED * np.count_nonzero(self.rows.share) * self.active.shape[1]
        crowded = (self.l1 > 0) & (self.active.sum(axis=(1, 2)) > limit + self.active.shape[1])
        if crowded.any():
            large = FittedPath(self.rows, *(array[crowded] for array in self[1:]))
            crowded[crowded] = large.degrees_of_freedom(select(at, crowded)) > limit
        return crowded

    def _runs(self, at: Derivatives, wanted: np.ndarray) -> Iterator[_Run]:
        """Walk up from the weakest penalty, whose support usually holds those of its neighbours."""
        left = [one for one in np.argsort(self.l1 + self.l2, kind="stable") if wanted[one]]
        while left:
            support, places = self._support(anchor := left.pop(0))
            hessian = self._gram(support, places, select(at, anchor)) + as_matrix(support.penalty)
            members, gains = [anchor], [1.0]
            if places is not None and self.active.shape[1] == 1 and len(places):
                for candidate, gain in self._alike(anchor, left, support, hessian, at):
                    members.append(candidate)
                    gains.append(gain)
                left = [candidate for candidate in left if candidate not in members]
            inside = np.ones((len(members), len(hessian)), bool)
            if len(members) > 1:
                inside = self.active[members, 0][:, places]
            directions, counts = _nested_directions(hessian, inside)
            order = np.argsort(members)  # Neighbours then make a slice, which needs no copy.
            yield _Run(sorted(members), support, directions, (counts * gains)[:, order])

    def _alike(
        self, anchor: int, others: list[int], support: Support, hessian: np.ndarray, at: Derivatives
    ) -> Iterator[tuple[int, float]]:
        """Yield the next models that can use the anchor's Hessian, each with a factor on its q."""
        share, active, basis = self.rows.share, self.active[anchor, 0], Factor.of(hessian).basis
        inverse, bent = basis @ basis.T, as_matrix(support.penalty)
        of_loss = 1 - np.vdot(inverse, bent) / len(hessian)
        allowed = min(_SHARED_ERROR * np.count_nonzero(share) / (2 * len(hessian)), _MOST_DRIFT)
        curvature = at.curvature[anchor, 0]
        for other in itertools.takewhile(lambda one: (self.active[one, 0] <= active).all(), others):
            kept = np.ix_(*[self.active[other, 0, active]] * 2)
            change = inverse[kept] * (as_matrix(self._support(other)[0].penalty) - bent[kept])
            change /= max(len(change), 1)
            drift, shift = abs(change).sum(), change.sum()
            if not self.rows.datafit.is_quadratic:
                moved = divide(at.curvature[other, 0] - curvature, curvature @ share)
                drift, shift = drift + abs(moved) @ share, shift + of_loss * (moved @ share)
            if not drift <= allowed:
                return
            yield other, 1 / (1 + shift)

    def leave_out(self, linear: np.ndarray, at: Derivatives) -> np.ndarray:
        """Turn the predictor, (candidates, outputs, rows), into that of each row's own fit.

        Returns which candidates are too crowded for that. They stay as they are.
        """
        crowded = self._is_crowded(at)
        for run in self._runs(at, ~crowded):
            n_rows, size = len(self.rows.share), run.directions.shape[1] * linear.shape[1]
            flops = n_rows * (size + PASS) * (len(run.directions) + len(run.candidates))
            step = functools.partial(self._step, run, linear, at)
            for_each(step, row_blocks(n_rows, size + len(run.candidates)), flops)
        return crowded

    def _step(self, run: _Run, linear: np.ndarray, at: Derivatives, rows: slice) -> None:
        support, share, n_outputs = run.support, self.rows.share[rows], linear.shape[1]
        block = support.read(rows)
        candidates = as_slice(np.array(run.candidates))
        slope, curvature, coupling = select(at, (candidates, slice(None), rows))
        if n_outputs == 1:
            whitened = block @ run.directions
            q = (run.counts.T @ np.square(whitened, out=whitened).T)[:, None]
            q *= share
            freedom = 1 - curvature * q
            q *= slope
            q /= np.maximum(freedom, _LEAST_FREEDOM, out=freedom)
            linear[candidates, :, rows] += q
            return
        each = support.outputs == np.arange(n_outputs)[:, None]
        whitened = np.stack(
            [block[:, support.columns[own]] @ run.directions[own] for own in each], 1
        )
        bend = np.eye(n_outputs) * curvature[0].T[:, None]
        if coupling is not None:
            whitened -= whitened.mean(axis=1, keepdims=True)
            bend -= (1 - np.eye(n_outputs)) * coupling[0].T[:, None] * coupling[0].T[..., None]
        q = share[:, None, None] * whitened @ whitened.mT
        freedom = (1 + _LEAST_FREEDOM) * np.eye(n_outputs) - q @ bend
        linear[run.candidates[0], :, rows] += np.linalg.solve(freedom, q @ slope.T)[..., 0].T


def _nested_directions(hessian: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Factorise once for all these subsets, (subsets, size), which mostly shrink down the list.

    The coefficients that stay longest come first, so that a subset's inverse is a leading block of
    the triangle's. One that had left and came back adds a direction of its own.
    """
    stay = np.logical_and.accumulate(inside).sum(axis=0)
    order = np.argsort(-stay, kind="stable")
    lower, basis = Factor.of(hessian[np.ix_(order, order)])
    leading = stay[order, None] > np.arange(len(inside))
    directions, counts = [basis], [leading]
    for subset, (own, size) in enumerate(zip(inside[:, order], leading.sum(axis=0), strict=True)):
        if len(back := size + np.flatnonzero(own[size:])):
            directions.append(basis[:, size:] @ np.linalg.qr(lower[back, size:].T).Q)
            counts.append(np.tile(np.arange(len(inside)) == subset, (len(back), 1)))
    return np.hstack(directions)[np.argsort(order)], np.vstack(counts).astype(np.float64)
