"""What the group lasso and the multi-task models share."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from jaxreg._estimators.fitting import Posed, fit_one, one_penalty, target_variances
from jaxreg._estimators.linear import Regressor
from jaxreg._estimators.squared_loss_cv import SquaredLossCV
from jaxreg._inputs import Inputs
from jaxreg._path.problem import Problem
from jaxreg._selection.folds import Folds


@dataclass(repr=False, eq=False)
class GroupedAtOneAlpha(Regressor):
    """A regressor that keeps or drops its coefficients in groups, at one penalty."""

    alpha: float = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    max_iter: int = 1000
    tol: float = 1e-4
    warm_start: bool = False

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[type[Problem], Inputs]:
        """See `SquaredLossCV`."""
        raise NotImplementedError

    def _posed(self, X: Any, y: Any, sample_weight: Any) -> Posed:
        grid = one_penalty(self._parameters())
        return Posed(*self._read(X, y, sample_weight), grid)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> tuple[dict[str, Any], float]:
        """Return the fitted attributes, and the weighted sum of squares of the centred targets."""
        posed = self._posed(X, y, sample_weight)
        attributes, model, problem = fit_one(self, *posed)
        total = float(target_variances(posed.inputs, problem.data).sum())
        attributes |= {"dual_gap_": float(model.gap[0]) * total, "n_iter_": int(model.n_iter[0])}
        return attributes, total * len(posed.inputs.y)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit X (rows, features) to y, and return the estimator."""
        return self._commit(**self._fit(X, y, sample_weight)[0])


@dataclass(repr=False, eq=False, kw_only=True)
class GroupedCV(SquaredLossCV):
    """The same, tuned over a grid of alphas."""

    def _tune(self, kind: type[Problem], inputs: Inputs, folds: Folds) -> dict[str, Any]:
        attributes = super()._tune(kind, inputs, folds)
        # The targets are one problem, so they have one gap and one count.
        gap, n_iter = float(np.sum(attributes["dual_gap_"])), int(np.max(attributes["n_iter_"]))
        return attributes | {"dual_gap_": gap, "n_iter_": n_iter}
