"""Which Hessian the next Newton step uses.

A Hessian costs as much as many gradients. So on the host it is shared by neighbouring alphas, and
at first also by folds and without the terms between classes, and it is kept while that pays. Under
a trace each fold gets a new one at every step.
"""

import numpy as np

from jaxreg._objective.hessian import LARGEST_HESSIAN
from jaxreg._objective.smooth_loss import Batch, SmoothLoss
from jaxreg._runtime.arrays import namespace, on_host
from jaxreg._runtime.shapes import Coef, Mask, PerProblem
from jaxreg._solvers.anderson import Anderson
from jaxreg._solvers.quadratic_model import QuadraticModel, Sharing
from jaxreg.penalties._weighted import Weighted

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
# What the terms between rows cost for each column, in evaluations.
_ROW_COUPLING = 0.5
# Steps after which neither shortcut is taken any more.
_SHORTCUT_STEPS = 35


class HessianReuse:
    """Keeps the Hessians of problems that are laid out as (folds, paths × alphas)."""

    def __init__(
        self, loss: SmoothLoss, batch: Batch, n_paths: int, penalty: Weighted, steps: PerProblem
    ) -> None:
        self.loss, self.batch, self.n_paths, self.penalty = loss, batch, n_paths, penalty
        self.adaptive = on_host(loss.share)
        self.model: QuadraticModel | None = None
        self.steps = steps.max() if self.adaptive else 0
        self.age = self.renewals = 0
        self.excess = np.zeros(0)

    def next_model(self, coef: Coef, excess: PerProblem, wanted: Mask) -> QuadraticModel:
        """Return the model for the next step. `excess` is each violation over its goal."""
        if not self.adaptive:
            sharing = Sharing(len(coef), self.n_paths, False)
            coupled = self.loss.cheap_hessian or coef[0, 0].size <= LARGEST_HESSIAN
            return self._renew(coef, wanted, sharing, coupled)
        sharing, coupled, cost = self._plan()
        if self.model is None or self._saving(excess, wanted, sharing, coupled) > cost:
            self.model = self._renew(coef, wanted, sharing, coupled)
            self.anderson, self.age, self.renewals = Anderson(), 0, self.renewals + 1
        self.steps, self.age, self.excess = self.steps + 1, self.age + 1, excess
        return self.model

    def _plan(self) -> tuple[Sharing, bool, float]:
        """Return how new Hessians would be formed, and their cost in evaluations of one problem."""
        (n_rows, n_columns), n_outputs = self.loss.design.shape, self.loss.y.shape[1]
        n_folds, n_problems = self.batch.fold.shape
        if self.loss.cheap_hessian:
            return Sharing(n_folds, self.n_paths, False), True, 2.0 * n_folds * n_problems
        shortcuts, separable = self.steps < _SHORTCUT_STEPS, self.penalty.penalty.separable
        limit = _CHEAP_COUPLING if shortcuts else LARGEST_HESSIAN
        coupled = n_outputs == 1 or n_columns * n_outputs <= limit
        size = n_columns * n_outputs if coupled else n_columns
        # A symmetric product in float32, and a factorisation.
        cost = size * (1 + size / n_rows) / 8 * n_columns / (n_columns + _PASS_COLUMNS)
        cost += _ROW_COUPLING * size * self.loss.datafit.couples_rows
        # A block's weights may differ between folds, and the Hessian is scaled to suit them.
        pooled = n_folds > 1 and shortcuts and separable and n_rows >= _ROWS_TO_POOL * size
        pooled = pooled and cost > 2 * n_problems / self.n_paths
        # Pooling loses as much as the terms between rows would gain.
        coupled = coupled and not (pooled and self.loss.datafit.couples_rows)
        # Hessians that are very dear are formed only once the steps have cost a good part of them.
        cost /= 1 if shortcuts else self.steps - _SHORTCUT_STEPS + 2
        cost *= self.n_paths * (1 if pooled else n_folds)
        return Sharing(n_folds, self.n_paths, pooled), coupled, cost

    def _saving(self, excess: PerProblem, wanted: Mask, sharing: Sharing, coupled: bool) -> float:
        """Estimate the evaluations that new Hessians would save."""
        exact = coupled and sharing.grouped(wanted).sum(axis=1).max() == 1
        # Acceleration needs a few steps to take hold, and more each time that it has failed to.
        if self.age < (1 if exact else min(2**self.renewals, 16)):
            return 0
        rate = np.log(self.excess[wanted] / excess[wanted]).mean()
        steps_left = np.log(excess[wanted]).mean() / max(rate, 0.1)
        overhead = _STEP_OVERHEAD / (np.prod(self.loss.design.shape) * self.loss.y.shape[1])
        return (steps_left - _FRESH_STEPS) * (wanted.sum() + overhead)

    def _renew(self, coef: Coef, wanted: Mask, sharing: Sharing, coupled: bool) -> QuadraticModel:
        """Take each Hessian at the mean of its unsolved problems."""
        xp, penalty, separable = namespace(coef), self.penalty, self.penalty.penalty.separable
        weight = sharing.grouped(wanted)[:, None] + 1e-6
        weight = (weight / weight.sum(axis=-1, keepdims=True)).astype(coef.dtype)
        mean = weight @ sharing.grouped(coef).reshape(len(weight), weight.shape[-1], -1)
        if sharing.pooled:
            share = weight.reshape(len(weight), len(coef), -1).sum(axis=-1) @ self.loss.share
        else:
            share = xp.repeat(self.loss.share, self.n_paths, axis=0)
        target, mean = sharing.grouped(self.batch.target)[:, 0], mean.reshape(-1, *coef.shape[2:])
        hessian = self.loss.hessian(mean, target, share, coupled, per_output=separable)
        if not separable:
            scale = penalty.blocks.even_scale(sharing.grouped(penalty.l1)[:, 0], hessian.scale)
            hessian = hessian._replace(scale=scale)
        return QuadraticModel(hessian, sharing, self.adaptive)
