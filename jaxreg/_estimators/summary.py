"""What a fitted model found, as a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxreg._estimators.fitted_grid import read_tuning
from jaxreg._estimators.table import Table
from jaxreg._runtime.sharding import to_host
from jaxreg._selection.choice import standard_error

INTERCEPT = "(intercept)"
# More values than these are given as a range.
_LISTED = 6
_CONVERGENCE = {
    True: "The fit converged.",
    False: "The fit did NOT converge.",
    None: "Convergence was not recorded.",
}


@dataclass(repr=False, eq=False)
class Summary(Table):
    """A model's penalty, score, convergence and nonzero coefficients.

    Attributes
    ----------
    name : str
        That of the estimator's class.
    penalty : dict
        `alpha`, and `l1_ratio` if the model has one.
    method : str or None
        How the penalty was chosen, or None if it was given.
    scoring : str or None
        The name of the score, or of the information criterion.
    score, std_error : float, array of shape (targets,) or None
        The chosen penalty's mean score and its standard error, or the criterion's value.
    converged : bool or None
    features : array of shape (features,)
    outputs : dict
        The labels of the rows of `coef`, under what they are, if there are several.
    coef : array of shape (outputs, features)
    intercept : array of shape (outputs,) or None
    references : dict
        By factor, the level that an unpenalised fit compares the others with.
    """

    name: str
    penalty: dict[str, Any]
    method: str | None
    scoring: str | None
    score: Any
    std_error: Any
    converged: bool | None
    features: np.ndarray
    outputs: dict[str, np.ndarray]
    coef: np.ndarray
    intercept: np.ndarray | None
    references: dict[str, str]

    def _heading(self) -> str:
        penalty = ", ".join(f"{name} = {_numbers(value)}" for name, value in self.penalty.items())
        n_nonzero = np.count_nonzero(self.coef)
        lines = [
            f"{self.name}: {n_nonzero} of {self.coef.size} coefficients are nonzero",
            penalty + (f", chosen by {self.method}" if self.method else ""),
        ]
        if self.score is not None:
            error = "" if self.std_error is None else f", standard error {_numbers(self.std_error)}"
            lines.append(f"{self.scoring} = {_numbers(self.score)}{error}")
        if self.references:
            lines.append(f"Reference levels: {', '.join(map('='.join, self.references.items()))}")
        return "\n".join([*lines, _CONVERGENCE[self.converged]])

    def _columns(self) -> dict[str, np.ndarray]:
        values, names, shown = self.coef, self.features, self.coef != 0
        if self.intercept is not None:
            values, names = np.c_[self.intercept, values], np.insert(names, 0, INTERCEPT)
            shown = np.c_[np.ones(len(shown), bool), shown]
        output, feature = np.nonzero(shown)
        columns = {name: labels[output] for name, labels in self.outputs.items()}
        columns |= {"feature": names[feature], "coef": values[output, feature]}
        if np.ndim(self.score):  # Each target was tuned apart.
            apart = self.penalty | {"score": self.score, "score_std_error": self.std_error}
            columns |= {name: one[output] for name, one in apart.items() if np.ndim(one) == 1}
        return columns


def _numbers(values: Any) -> str:
    values = np.ravel(values)
    if (values == values[0]).all():
        return f"{values[0]:.4g}"
    if len(values) > _LISTED:
        return f"{values.min():.4g} to {values.max():.4g}"
    return f"[{', '.join(f'{value:.4g}' for value in values)}]"


def summarise(model: Any) -> Summary:
    """Read a fitted estimator. What its attributes do not say, its fit has left in `_report_`."""
    fitted, coef = vars(model), np.atleast_2d(to_host(model.coef_))
    report = fitted.get("_report_", {})
    names = fitted.get("coef_names_", [f"x{feature}" for feature in range(coef.shape[1])])
    outputs = {"target": np.arange(len(coef))} if len(coef) > 1 else {}
    if outputs and len(fitted.get("classes_", ())) == len(coef):
        outputs = {"class": fitted["classes_"]}
    has_intercept = model.fit_intercept and not hasattr(model, "ties")
    intercept = np.broadcast_to(to_host(model.intercept_), len(coef))
    return Summary(
        type(model).__name__,
        _penalty(model, report),
        *_choice(model, report),
        report.get("converged"),
        np.array(names, object),
        outputs,
        coef,
        intercept if has_intercept or intercept.any() else None,
        fitted.get("reference_levels_", {}),
    )


def _penalty(model: Any, report: dict[str, Any]) -> dict[str, Any]:
    fitted = vars(model)
    if "alpha_" in fitted:
        alpha, l1_ratio = fitted["alpha_"], fitted.get("l1_ratio_")
    else:
        alpha, l1_ratio = report.get("penalty") or _given_penalty(model)
        l1_ratio = l1_ratio if hasattr(model, "l1_ratio") else None
    return {"alpha": alpha} | ({} if l1_ratio is None else {"l1_ratio": l1_ratio})


def _given_penalty(model: Any) -> tuple[Any, Any]:
    """Read it from the parameters, for a model that an older release saved."""
    if not hasattr(model, "_grid"):
        return model.alpha, None
    return model._grid().alphas.item(), model._grid().l1_ratios.item()


def _choice(model: Any, report: dict[str, Any]) -> tuple[str | None, str | None, Any, Any]:
    """Return how the penalty was chosen, the score's name, its value and its standard error."""
    if (score := vars(model).get("best_score_")) is None:
        return None, None, None, None
    scoring = report.get("scoring") or getattr(model, "scoring", "neg_mean_squared_error")
    scoring = scoring if isinstance(scoring, str) else "score"
    error = abs(score) * report["relative_error"] if "relative_error" in report else None
    if criterion := report.get("criterion"):
        if criterion == "alo":
            return "approximate leave-one-out", scoring, score, error
        return criterion.upper().replace("CC", "Cc"), criterion, -score, None
    by_fold, rule = model.cv_scores_, " and the 1-SE rule" * (model.rule == "1se")
    if len(by_fold) == 1:
        return ("leave-one-out" if model.cv is None else "one split") + rule, scoring, score, error
    # Banded ridge has no grid, and keeps only the scores of its choice.
    by_fold = read_tuning(model).at_best(by_fold) if hasattr(model, "alphas_") else by_fold
    by_fold = by_fold.reshape(len(by_fold), np.size(score), -1).mean(axis=2)
    error = standard_error(by_fold[:, None])[0].reshape(np.shape(score))[()]
    return f"{len(by_fold)}-fold cross-validation{rule}", scoring, score, error
