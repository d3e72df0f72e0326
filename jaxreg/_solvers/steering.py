"""Which Hessian the next Newton step uses.

A Hessian costs as much as many gradients. So on the host it is shared by neighbouring alphas, and
at first also by folds and without the terms between classes, and it is kept while that pays. Under
a trace each fold gets a new one at every step.
"""

import numpy as np

from jaxreg._objective.smooth_loss import LARGEST_HESSIAN, Hessian, SmoothLoss
from jaxreg._runtime.arrays import Array, namespace, on_host
from jaxreg._solvers.anderson import Anderson
from jaxreg._solvers.curvature import Curvature

# Steps that remain even with a new Hessian.
_FRESH_STEPS = 3
# What a step costs besides its evaluations, in entries of X for one problem.
_STEP_OVERHEAD = 3e6
# The passes over a prediction cost as much as this many columns in a product.
_PASS_COLUMNS = 150
# Folds share a Hessian only with this many rows per coordinate.
_ROWS_TO_POOL = 3
# Up to this many coordinates, the terms between classes save more steps than they cost.
_CHEAP_COUPLING = 700
# Steps after which neither shortcut is taken any more.
_SHORTCUT_STEPS = 35


class Steering:
    """Holds the Hessians of problems laid out as (lines, folds, alphas)."""

    def __init__(
        self, loss: SmoothLoss, layout: tuple[int, int, int], n_outputs: int, steps: Array
    ) -> None:
        self.loss, self.layout, self.n_outputs = loss, layout, n_outputs
        self.adaptive = on_host(loss.share)
        self.model: tuple[Hessian, Curvature] | None = None
        self.steps = steps.max() if self.adaptive else 0
        self.age = self.renewals = 0
        self.violation = np.zeros(0)

    def hessian(
        self, coef: Array, violation: Array, goal: Array, wanted: Array
    ) -> tuple[Hessian, Curvature]:
        """Return the Hessians for the next step of the `wanted` problems, towards `goal`."""
        if not self.adaptive:
            return self._renew(coef, wanted, pooled=False, coupled=True)
        pooled, coupled, cost = self._plan()
        if self.model is None or self._saving(violation, goal, wanted, pooled, coupled) > cost:
            self.model = self._renew(coef, wanted, pooled, coupled)
            self.anderson, self.age, self.renewals = Anderson(), 0, self.renewals + 1
        self.steps, self.age, self.violation = self.steps + 1, self.age + 1, violation
        return self.model

    def _plan(self) -> tuple[bool, bool, float]:
        """Return how new Hessians would be formed, and their cost in evaluations of one problem."""
        (n_rows, n_columns), (n_lines, n_folds, width) = self.loss.design.shape, self.layout
        if self.loss.cheap_hessian:
            return False, True, 2.0 * width * n_lines * n_folds
        shortcuts = self.steps < _SHORTCUT_STEPS
        limit = _CHEAP_COUPLING if shortcuts else LARGEST_HESSIAN
        coupled = self.n_outputs == 1 or n_columns * self.n_outputs <= limit
        size = n_columns * self.n_outputs if coupled else n_columns
        # A symmetric product in float32, and a factorisation.
        cost = size * (1 + size / n_rows) / 8 * n_columns / (n_columns + _PASS_COLUMNS)
        pooled = n_folds > 1 and shortcuts and cost > 2 * width and n_rows >= _ROWS_TO_POOL * size
        # Hessians that are very dear are formed only once the steps have cost a good part of them.
        cost /= 1 if shortcuts else self.steps - _SHORTCUT_STEPS + 2
        return pooled, coupled, cost * n_lines * (1 if pooled else n_folds)

    def _saving(
        self, violation: Array, goal: Array, wanted: Array, pooled: bool, coupled: bool
    ) -> float:
        """Estimate the evaluations that new Hessians would save."""
        n_groups = self.layout[0] * (1 if pooled else self.layout[1])
        exact = coupled and wanted.reshape(n_groups, -1).sum(axis=1).max() == 1
        # Acceleration needs a few steps to take hold, and more each time that it has failed to.
        if self.age < (1 if exact else min(2**self.renewals, 16)):
            return 0
        rate = np.log(self.violation[wanted] / violation[wanted]).mean()
        steps_left = np.log(violation[wanted] / goal[wanted]).mean() / max(rate, 0.1)
        overhead = _STEP_OVERHEAD / (np.prod(self.loss.design.shape) * self.n_outputs)
        return (steps_left - _FRESH_STEPS) * (wanted.sum() + overhead)

    def _renew(
        self, coef: Array, wanted: Array, pooled: bool, coupled: bool
    ) -> tuple[Hessian, Curvature]:
        """Take each group's Hessian at the mean of its unsolved problems."""
        xp, (n_lines, n_folds, _) = namespace(coef), self.layout
        weight = wanted.reshape(n_lines if pooled else n_lines * n_folds, 1, -1) + 1e-6
        weight = (weight / weight.sum(axis=-1, keepdims=True)).astype(coef.dtype)
        mean = weight @ coef.reshape(len(weight), weight.shape[-1], -1)
        if pooled:
            share = weight.reshape(self.layout).sum(axis=-1) @ self.loss.share
        else:
            share = xp.tile(self.loss.share, (n_lines, 1))
        hessian = self.loss.hessian(mean.reshape(-1, *coef.shape[1:]), share)
        hessian = hessian if coupled else hessian._replace(cross=None)
        return hessian, Curvature(hessian.quadratic, self.adaptive, hessian.matrix_free)
