"""What the group lasso and the multi-task models share."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from jaxreg._devices import fitting
from jaxreg._estimators.fitting import Inputs, Posed, fit_one
from jaxreg._estimators.linear import Regressor
from jaxreg._estimators.parameters import check_parameters, check_scalar
from jaxreg._estimators.squared_loss_cv import SquaredLossCV
from jaxreg._paths.grid import Grid
from jaxreg._paths.problem import Problem
from jaxreg._problem.moments import variance
from jaxreg._selection.folds import make_folds


class Grouped(Regressor):
    """A regressor whose coefficients are kept or dropped in groups."""

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[type[Problem], Inputs]:
        """Check the arguments of `fit`, and return the kind of problem that they pose."""
        raise NotImplementedError

    def _commit_fit(self, attributes: dict[str, Any]) -> Self:
        """Commit a fit. Its targets are one problem, so they have one gap and one count."""
        gap, n_iter = float(np.sum(attributes["dual_gap_"])), int(np.max(attributes["n_iter_"]))
        return self._commit(**attributes | {"dual_gap_": gap, "n_iter_": n_iter})


@dataclass(repr=False, eq=False)
class GroupedAtOneAlpha(Grouped):
    alpha: float = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    max_iter: int = 1000
    tol: float = 1e-4
    warm_start: bool = False

    def _posed(self, X: Any, y: Any, sample_weight: Any) -> Posed:
        check_parameters(self.get_params())
        alpha = check_scalar("alpha", self.alpha)
        l1_ratio = check_scalar("l1_ratio", getattr(self, "l1_ratio", 1.0))
        return Posed(*self._read(X, y, sample_weight), Grid.per_target(alpha, l1_ratio))

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> tuple[dict[str, Any], float]:
        """Return the fitted attributes, and the weighted sum of squares of the centred targets."""
        posed = self._posed(X, y, sample_weight)
        attributes, model, data = fit_one(self, *posed)
        with fitting(posed.inputs.X, posed.inputs.y):
            total = float(variance(data).sum())
            gap, n_iter = float(model.gap[0]) * total, int(model.n_iter[0])
        return attributes | {"dual_gap_": gap, "n_iter_": n_iter}, total * len(data.weight)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit X (rows, features) to y, and return the estimator."""
        return self._commit_fit(self._fit(X, y, sample_weight)[0])


@dataclass(repr=False, eq=False, kw_only=True)
class GroupedCV(Grouped, SquaredLossCV):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Tune and fit, and return the estimator. `groups` labels the rows for the splitter."""
        check_parameters(self.get_params())
        kind, inputs = self._read(X, y, sample_weight)
        folds = make_folds(self.cv, len(inputs.y), X=X, y=y, groups=groups)
        return self._commit_fit(self._tune(kind, inputs, folds))
