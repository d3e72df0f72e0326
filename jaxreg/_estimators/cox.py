"""Cox's proportional hazards."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jaxreg._estimators.linear import LinearModel
from jaxreg._estimators.path_cv import PathCV
from jaxreg._estimators.smooth import NamedAtOneAlpha, SmoothModel
from jaxreg._inputs import Inputs, check_weights
from jaxreg._inputs.faults import refuse_tracers
from jaxreg._inputs.survival import read_strata, read_survival, survival_inputs
from jaxreg._runtime.arrays import Array
from jaxreg._runtime.sharding import to_host
from jaxreg._runtime.triplets import known_as_scipy
from jaxreg._selection.scores.survival import concordance
from jaxreg.datafits import Cox
from jaxreg.datafits._log_link import finite_exp
from jaxreg.datafits._risk_sets import RiskSets
from jaxreg.exceptions import ConvergenceWarning, warn

# A coefficient may have run away if it spreads the log hazards by this much.
_FAR = 12


def _report_runaways(loss: Any, inputs: Inputs, coef: Array, linear: np.ndarray) -> None:
    """Warn if doubling far coefficients leaves the loss as it is, which no optimum would."""
    if np.ptp(linear) < _FAR:
        return
    X, coef = known_as_scipy(inputs.X), to_host(coef)

    def value(linear: np.ndarray) -> float:
        return loss.loss_and_slope(0, linear[None, None])[0].flat[0]

    parts = (to_host(X[:, [column]] @ coef[[column]]) for column in np.flatnonzero(coef))
    far, now = [part for part in parts if np.ptp(part) > _FAR], value(linear)
    if far and any(abs(value(linear + part) - now) < np.exp(-_FAR) for part in [*far, sum(far)]):
        warn(
            "No optimum exists: without a penalty the loss keeps falling as a coefficient grows, "
            "as it does for a level that has no events. Its size is arbitrary. Add a penalty.",
            ConvergenceWarning,
        )


def read_cox(
    cox: Cox, X: Any, y: Any, sample_weight: Any, offset: Any, strata: Any = None
) -> Inputs:
    refuse_tracers({"X": X, "y": y, "sample_weight": sample_weight, "offset": offset})
    return survival_inputs(X, y, sample_weight, offset, cox, strata)


def concordance_of(
    model: LinearModel, X: Any, y: Any, sample_weight: Any, offset: Any, strata: Any = None
) -> float:
    linear = to_host(model._linear_predictor(X, offset))
    start, stop, event = read_survival(y, len(linear))
    sets = RiskSets.of(start, stop, read_strata(strata, len(linear))[1])
    weight = check_weights(sample_weight, len(linear))
    return concordance(Cox().on(sets, event), linear, 1 + 0 * event if weight is None else weight)


@dataclass(repr=False, eq=False, kw_only=True)
class _CoxBase(SmoothModel):
    _kind = None  # type: ignore[assignment]

    l1_ratio: Any = 1.0
    ties: str = "efron"
    max_iter: int = 1000

    def _read(self, X: Any, y: Any, sample_weight: Any, offset: Any, strata: Any = None) -> Inputs:
        return read_cox(Cox(self.ties)._checked(), X, y, sample_weight, offset, strata)

    def _baseline(self, attributes: dict[str, Any], inputs: Inputs, strata: Any) -> dict[str, Any]:
        """Add Breslow's or Efron's cumulative hazard of each stratum, at the mean predictor."""
        weight = np.ones(len(inputs.y)) if inputs.weight is None else inputs.weight
        linear = to_host(known_as_scipy(inputs.X) @ attributes["coef_"]).astype(np.float64)
        linear += 0 if inputs.offset is None else inputs.offset
        share, (labels, codes) = weight / weight.sum(), read_strata(strata, len(weight))
        loss = inputs.datafit.given(share[None], 0)
        _report_runaways(loss, inputs, attributes["coef_"], linear)
        _, _, (sums,), _ = loss.risks(linear[None])
        mean, order = share @ linear, loss.sets.order
        hazard = loss.weights.terms[0] / sums * np.exp(mean - linear[weight > 0].max())
        stop, happened = inputs.outcomes[order, -2], loss.weights.events[0] > 0
        times, place = np.unique(stop[happened], return_inverse=True)
        steps = np.zeros((1 if labels is None else len(labels), len(times)))
        np.add.at(steps, (0 if codes is None else codes[order][happened], place), hazard[happened])
        return attributes | {
            "event_times_": times,
            "baseline_hazard_": steps.cumsum(axis=1)[0 if labels is None else slice(None)],
            "baseline_risk_": float(mean),
            "strata_": labels,
        }

    def predict(self, X: Any, offset: Any = None) -> Array:
        """Return each row's log relative hazard, ``Xw``. Higher means an earlier event."""
        return self._linear_predictor(X, offset)

    def predict_cumulative_hazard(
        self, X: Any, times: Any = None, strata: Any = None, offset: Any = None
    ) -> np.ndarray:
        """Return the hazard up to each time, (rows, times). By default those are `event_times_`."""
        linear, fitted = to_host(self.predict(X, offset)), vars(self)
        if "baseline_hazard_" not in fitted:
            raise ValueError(
                "A stored path has no baseline hazards. Fit `CoxRegressor` at this alpha instead."
            )
        baseline = np.pad(np.atleast_2d(fitted["baseline_hazard_"]), ((0, 0), (1, 0)))
        times = fitted["event_times_"] if times is None else np.ravel(np.asarray(times, float))
        if np.isnan(times).any():
            raise ValueError(f"times has NaN, at position {np.isnan(times).argmax()}.")
        baseline = baseline[:, fitted["event_times_"].searchsorted(times, "right")]
        labels, codes = read_strata(strata, len(linear))
        if (labels is None) != ("strata_" not in fitted):
            raise ValueError("strata must be given here if, and only if, they were given to `fit`.")
        if labels is not None:
            known = {label: place for place, label in enumerate(fitted["strata_"].tolist())}
            if unseen := [label for label in labels.tolist() if label not in known]:
                raise ValueError(f"strata has {unseen[0]!r}, which `fit` saw no baseline for.")
            baseline = baseline[np.array([known[label] for label in labels.tolist()])[codes]]
        return finite_exp(linear.astype(np.float64) - fitted["baseline_risk_"])[:, None] * baseline

    def predict_survival(
        self, X: Any, times: Any = None, strata: Any = None, offset: Any = None
    ) -> np.ndarray:
        """Return the chance of no event up to each time, (rows, times)."""
        return np.exp(-self.predict_cumulative_hazard(X, times, strata, offset))

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, strata: Any = None
    ) -> float:
        """Return Harrell's concordance, within strata if they are given: 0.5 is chance."""
        return concordance_of(self, X, y, sample_weight, offset, strata)


@dataclass(repr=False, eq=False, kw_only=True)
class CoxRegressor(_CoxBase, NamedAtOneAlpha):
    """Regression of the time to an event, which may be censored.

    Minimises ``−log partial likelihood/n + alpha l1_ratio ‖w‖₁ + alpha (1 − l1_ratio) ‖w‖²/2``.

    Parameters
    ----------
    alpha : float, default=1.0
    l1_ratio : float, default=1.0
    ties : {"efron", "breslow"}, default="efron"
    standardize, penalty_factor, bounds, relax, adaptive, feature_groups, group_weights
        As in `PoissonRegressor`.
    offset_column, tol, max_iter, warm_start, progress
        As in `PoissonRegressor`.
    fit_intercept, solver, verbose
        They change nothing, since the baseline hazard takes an intercept's place.

    Attributes
    ----------
    coef_ : array of shape (features,)
    event_times_ : array of shape (times,)
    baseline_hazard_ : array of shape ([strata], times)
        The cumulative hazard of a row whose `predict` is `baseline_risk_`, the training mean.
    strata_ : array of shape (strata,)

    Examples
    --------
    >>> from jaxreg import CoxRegressor
    >>> X, y = [[2], [0], [1], [-1]], [[1, 1], [2, 1], [3, 0], [4, 1]]
    >>> model = CoxRegressor(alpha=0.05).fit(X, y)
    >>> model.score(X, y), model.predict_survival([[0]], times=[0, 2]).shape
    (0.8, (1, 2))
    """

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, strata: Any = None
    ) -> Self:
        """Fit, and return the estimator. Rows are compared only within their `strata`.

        y is (rows, 2) of time and event, (rows, 3) of start, stop and event, or a structured array.
        """
        posed = self._posed(X, y, sample_weight, offset, strata=strata)
        return self._commit(**self._baseline(self._fitted(posed), posed.inputs, strata))


@dataclass(repr=False, eq=False, kw_only=True)
class CoxRegressorCV(_CoxBase, PathCV):
    """`CoxRegressor` with alpha and `l1_ratio` chosen by cross-validation.

    Minimises ``−log partial likelihood/n + alpha l1_ratio ‖w‖₁ + alpha (1 − l1_ratio) ‖w‖²/2``.
    It is tuned as `PoissonRegressorCV` is. A fold's score is minus the deviance that its test rows
    add to the others', or with ``scoring="concordance"`` Harrell's C on those rows.

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import CoxRegressorCV
    >>> *X, noise = np.random.default_rng(0).normal(size=(4, 80))
    >>> y = np.c_[np.exp(noise - 2 * X[0]), np.ones(80)]
    >>> int(CoxRegressorCV(alphas=10, eps=0.1).fit(np.transpose(X), y).coef_.argmax())
    0
    """

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        offset: Any = None,
        strata: Any = None,
    ) -> Self:
        """Tune and fit as `CoxRegressor.fit` does. `groups` labels the rows for the splitter."""
        attributes, inputs = self._tuned(X, y, sample_weight, groups, offset, strata=strata)
        return self._commit(**self._baseline(attributes, inputs, strata))
