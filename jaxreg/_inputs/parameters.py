"""What each parameter may be, whichever estimator or function takes it."""

import math
import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from jaxreg._inputs.faults import refuse_tracers

# What scikit-learn stores for a parameter that it is phasing out, until the caller sets it.
UNSET = "deprecated"


@dataclass(frozen=True)
class Rule:
    allowed: str  # completes "alpha must be ..."
    accepts: Callable[[Any], Any]

    def __or__(self, other: Rule) -> Rule:
        return Rule(
            f"{self.allowed}, or {other.allowed}",
            lambda value: self.accepts(value) or other.accepts(value),
        )


def check_parameters(parameters: Mapping[str, Any]) -> None:
    """Raise a ValueError for the first invalid value. Names without a rule are passed over."""
    refuse_tracers(parameters)
    for name, value in parameters.items():
        if name in RULES:
            _enforce(RULES[name], name, value)


def check_scalar(name: str, value: Any) -> float:
    """Return a checked parameter as one number, where other estimators would take several."""
    # The legacy layout of a logistic model repeats one value for each class.
    if np.ndim(value) == 1 and len(set(np.asarray(value).tolist())) == 1:
        value = np.asarray(value)[0]
    _enforce(_numbers("a single number here", lambda x: x == x), name, value)
    return float(value)


def check_ratios(name: str, value: Any) -> np.ndarray:
    """Return a checked `l1_ratio`, or several, as an array."""
    _enforce(_FRACTIONS, name, value)
    return np.ravel(np.asarray(value, np.float64))


def is_unset(value: Any) -> bool:
    return isinstance(value, str) and value == UNSET


def _enforce(rule: Rule, name: str, value: Any) -> None:
    if not rule.accepts(value):
        raise ValueError(f"{name} must be {rule.allowed}; got {reprlib.repr(value)}.")


def _numbers(allowed: str, within: Callable[[Any], Any], ndim: int = 0) -> Rule:
    def accepts(value: Any) -> Any:
        if ndim == 0 and type(value) in (int, float):  # the usual case, at a tenth of the cost
            return within(value)
        try:
            array = np.asarray(value)
        except ValueError:  # ragged
            return False
        numeric = array.dtype.kind in ("biuf" if ndim else "iuf")
        return numeric and array.ndim == ndim and array.size > 0 and within(array).all()

    return Rule(allowed, accepts)


def _sequence(within: Callable[[Any], Any], each: str = "such numbers") -> Rule:
    return _numbers(f"a non-empty sequence of {each}", within, ndim=1)


def _integer(minimum: int) -> Rule:
    return Rule(f"an integer >= {minimum}", lambda value: _is_integer(value) and value >= minimum)


def _options(*options: str) -> Rule:
    return Rule(
        ", ".join(map(repr, options)), lambda value: isinstance(value, str) and value in options
    )


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _non_negative(x: Any) -> Any:
    return (x >= 0) & (x < math.inf)


def _positive(x: Any) -> Any:
    return x > 0


def _fraction(x: Any) -> Any:
    return (x >= 0) & (x <= 1)


def _is_splitter(value: Any) -> bool:
    return not isinstance(value, str) and (hasattr(value, "split") or isinstance(value, Iterable))


_NONE = Rule("None", lambda value: value is None)
_UNSET = Rule("left out", is_unset)
_FLAG = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
_ARRAY = Rule("an array", lambda value: isinstance(value, list) or hasattr(value, "__array__"))
_NON_NEGATIVE = _numbers("a finite number >= 0", _non_negative)
_POSITIVE = _numbers("a finite number > 0", lambda x: _positive(x) & _non_negative(x))
_FRACTIONS = _numbers("a number from 0 to 1", _fraction) | _sequence(_fraction)
# An integer is a count of alphas, so 0 is refused although 0.0 is an alpha.
_ONE_ALPHA = Rule("a finite float >= 0", lambda x: not _is_integer(x) and _NON_NEGATIVE.accepts(x))
_WEIGHTS = Rule(
    "a dict from labels to finite numbers >= 0",
    lambda value: isinstance(value, Mapping) and all(map(_NON_NEGATIVE.accepts, value.values())),
)
_GENERATOR = Rule(
    "a NumPy random generator",
    lambda value: isinstance(value, np.random.RandomState | np.random.Generator),
)
_SOLVERS = _options(
    *("auto", "cholesky", "lbfgs", "liblinear", "lsqr", "newton-cd", "newton-cd-gram"),
    *("newton-cg", "newton-cholesky", "sag", "saga", "sparse_cg", "svd"),
    *("highs", "highs-ds", "highs-ipm", "interior-point", "revised simplex"),
)

RULES: dict[str, Rule] = {
    # The penalty.
    "alpha": _NON_NEGATIVE | _sequence(_non_negative),
    "alphas": _integer(1) | _ONE_ALPHA | _sequence(_non_negative, "finite numbers >= 0") | _NONE,
    "n_alphas": _integer(1) | _NONE,
    "eps": _POSITIVE,
    "C": _numbers("a number > 0 (inf for no penalty)", _positive) | _sequence(_positive) | _UNSET,
    "Cs": _integer(1) | _sequence(_positive, "numbers > 0") | _UNSET,
    "l1_ratio": _FRACTIONS | _NONE,
    "l1_ratios": _FRACTIONS | _NONE,
    "penalty": _options("l1", "l2", "elasticnet") | _NONE | _UNSET,
    # The rest of the model.
    "fit_intercept": _FLAG,
    "positive": _FLAG,
    "standardize": _FLAG,
    "relax": _FLAG,
    "adaptive": _FLAG,
    "link": _options("auto", "identity", "log"),
    "power": _NON_NEGATIVE,
    "offset_column": Rule(
        "a column's name or position", lambda x: isinstance(x, str) or _is_integer(x)
    )
    | _NONE,
    "class_weight": _options("balanced") | _WEIGHTS | _NONE,
    # The solver.
    "tol": _NON_NEGATIVE,
    "max_iter": _integer(1) | _NONE,
    "warm_start": _FLAG,
    "progress": _FLAG | _options("auto"),
    "coef_init": _ARRAY | _NONE,
    # Selection, and what is kept.
    "cv": _integer(2) | Rule("a splitter, or (train, test) index pairs", _is_splitter) | _NONE,
    "scoring": Rule("a name or a callable", lambda x: isinstance(x, str) or callable(x)) | _NONE,
    "rule": _options("min", "1se"),
    "criterion": _options("alo", "aic", "aicc", "bic", "ebic") | _NONE,
    "refit": _FLAG,
    "alpha_per_target": _FLAG,
    "return_n_iter": _FLAG,
    "store_cv_predictions": _FLAG,
    "store_cv_results": _FLAG,
    "store_path": _FLAG,
    "use_legacy_attributes": _FLAG | _UNSET,
    # Resampling.
    "n_resamples": _integer(1),
    "n_permutations": _integer(1),
    "fraction": _numbers("a number above 0 and at most 1", lambda x: (x > 0) & (x <= 1)),
    # Accepted for scikit-learn's sake, and without effect.
    "check_input": _FLAG,
    "copy_X": _FLAG,
    "dual": _FLAG | _UNSET,
    "gcv_mode": _options("auto", "svd", "eigen") | _NONE,
    "intercept_scaling": _POSITIVE | _UNSET,
    "n_jobs": Rule("an integer", _is_integer) | _NONE,
    "precompute": _FLAG | _options("auto") | _ARRAY | _NONE,
    "random_state": _integer(0) | _GENERATOR | _NONE,
    "selection": _options("cyclic", "random"),
    "solver": _SOLVERS,
    "verbose": _FLAG | _integer(0),
    "Xy": _ARRAY | _NONE,
}
