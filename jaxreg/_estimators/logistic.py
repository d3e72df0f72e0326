"""Logistic and multinomial regression at one alpha."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from jaxreg._estimators.linear import ProbabilisticClassifier
from jaxreg._estimators.path_model import AtOneAlpha
from jaxreg._estimators.smooth import SmoothModel
from jaxreg._inputs import Inputs, classification_inputs
from jaxreg._inputs.parameters import (
    UNSET,
    check_ratios,
    check_scalar,
    is_unset,
)
from jaxreg._problems.grid import Grid
from jaxreg.datafits import Logistic, Multinomial
from jaxreg.exceptions import warn

_RATIO_OF_PENALTY = {"l1": 1.0, "l2": 0.0, None: 0.0}


@dataclass(repr=False, eq=False, kw_only=True)
class LogisticBase(SmoothModel, ProbabilisticClassifier):
    """The parameters and predictions that the logistic estimators share."""

    dual: bool = False
    intercept_scaling: float = 1
    class_weight: Any = None
    random_state: Any = None
    n_jobs: int | None = None

    def _read(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Inputs:
        inputs = classification_inputs(X, y, sample_weight, self.class_weight, offset)
        if inputs.y.ndim > 1 and self.bounds is not None:
            raise ValueError(
                f"bounds need two classes, but y has {inputs.y.shape[1]}. Leave bounds out, or fit "
                "each class against the rest."
            )
        datafit = Logistic() if inputs.y.ndim == 1 else Multinomial()
        return inputs._replace(datafit=datafit, keeps_axis=True)

    def _is_given_as_inverse(self, name: str, inverse: str) -> bool:
        """Tell whether the penalty is spelled as C or Cs. A default counts as not given."""
        if is_unset(getattr(self, inverse)):
            return False
        value, default = getattr(self, name), getattr(type(self), name)
        if np.ndim(value) or value != default:
            raise ValueError(
                f"{name} and {inverse} both set the penalty, as {name} = 1 / {inverse}. Pass one "
                f"of them, not both. `set_params({inverse}={UNSET!r})` unsets {inverse}."
            )
        return True


def ratios_of(penalty: str | None, name: str, l1_ratios: Any) -> np.ndarray:
    """Reconcile the two spellings of the kind of penalty. As in scikit-learn, `penalty` wins."""
    if penalty not in _RATIO_OF_PENALTY:
        return check_ratios(
            name, 0.0 if l1_ratios is None and penalty != "elasticnet" else l1_ratios
        )
    implied = _RATIO_OF_PENALTY[penalty]
    # Zero is the default, so it says nothing of what the caller wants.
    if np.any(l1_ratios) and np.any(np.not_equal(l1_ratios, implied)):
        warn(f"penalty={penalty!r} overrides {name}={l1_ratios!r}. Leave `penalty` out to use it.")
    return np.array([implied])


@dataclass(repr=False, eq=False)
class LogisticRegression(LogisticBase, AtOneAlpha):
    """Logistic regression, multinomial for more than two classes.

    Minimises ``Σ log_loss + alpha l1_ratio ‖w‖₁ + alpha (1 − l1_ratio) ‖w‖²/2`` by proximal Newton
    steps. The intercept is never penalised, and multinomial intercepts sum to zero.

    Parameters
    ----------
    penalty : {"l1", "l2", "elasticnet", None}, optional
        Another way to set `l1_ratio`, or with None to remove the penalty.
    alpha : float, default=1.0
        The strength of the penalty, against the sum of the losses. 0 removes it.
    C : float, optional
        Another way to set `alpha`, as its inverse.
    l1_ratio : float, default=0.0
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", optional
    tol : float, default=1e-4
        The duality gap, over the null deviance, below which no warning is given. The model is then
        finished to about ten digits.
    max_iter : int, default=100
        The most Newton steps.
    warm_start : bool, default=False
        Start from the last fit's coefficients.
    standardize, penalty_factor, bounds, relax, offset_column, progress
        As in `ElasticNet`. `bounds` needs two classes.
    feature_groups, group_weights
        As in `GroupLasso`. They make the penalty the group lasso, across all classes.
    adaptive
        As in `ElasticNet`.
    solver, dual, intercept_scaling, random_state, verbose, n_jobs
        Accepted for scikit-learn's sake. They change nothing.

    Attributes
    ----------
    classes_ : array of shape (classes,)
    coef_ : array of shape (1, features) or (classes, features)
    intercept_ : array of shape (1,) or (classes,)
    n_iter_ : array of shape (1,)
    solver_ : "proximal-newton"

    Examples
    --------
    >>> from jaxreg import LogisticRegression
    >>> model = LogisticRegression().fit([[-2], [-1], [1], [2]], ["no", "no", "yes", "yes"])
    >>> model.predict([[3]]).tolist(), model.predict_proba([[0]]).round(2).tolist()
    (['yes'], [[0.5, 0.5]])
    """

    penalty: str | None = UNSET
    _: KW_ONLY
    alpha: float = 1.0
    C: float | str = UNSET
    l1_ratio: float | None = 0.0

    def _grid(self) -> Grid:
        given = None if self.l1_ratio is None else check_scalar("l1_ratio", self.l1_ratio)
        l1_ratio = self._with_groups(ratios_of(self.penalty, "l1_ratio", given))
        alpha = check_scalar("alpha", self.alpha)
        if self._is_given_as_inverse("alpha", "C"):
            alpha = 1 / check_scalar("C", self.C)
        return Grid.per_target(0.0 if self.penalty is None else alpha, l1_ratio, summed=True)

    def _adjusted(self, attributes: dict[str, Any], total_squares: float) -> dict[str, Any]:
        return attributes | {
            "n_iter_": np.array([attributes["n_iter_"]], np.int32),
            "solver_": self._solver,
        }
