"""Time `nested_cv` and `permutation_test` against scikit-learn's loops.

    python -m benchmarks.refits [WORD]

WORD keeps the lines that contain it. scikit-learn's permutations are independent, so only some are
run, and their time is scaled up.
"""

import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.base import is_classifier
from sklearn.model_selection import cross_validate, permutation_test_score

import jaxreg

N_PERMUTATIONS = 1000
RIDGE_GRID = {"alphas": np.geomspace(0.1, 1e4, 20)}
LOGISTIC_GRID = {"Cs": np.geomspace(1e-3, 10, 10), "scoring": "neg_log_loss"}
# The estimator's name in both libraries, its parameters, the shape of X and the number of classes.
type Case = tuple[str, dict[str, Any], tuple[int, int], int]
NESTED: list[Case] = [
    ("LassoCV", {}, (400, 10), 0),
    ("LassoCV", {}, (2000, 200), 0),
    ("LassoCV", {}, (50_000, 200), 0),
    ("LassoCV", {}, (100, 1000), 0),
    ("RidgeCV", RIDGE_GRID, (2000, 200), 0),
    ("LogisticRegressionCV", LOGISTIC_GRID, (400, 20), 2),
    ("LogisticRegressionCV", LOGISTIC_GRID, (2000, 200), 2),
]
# Each with the number of permutations that scikit-learn runs.
PERMUTED: list[tuple[Case, int]] = [
    (("Ridge", {}, (200, 50), 0), 50),
    (("RidgeCV", RIDGE_GRID, (200, 50), 0), 20),
    (("Lasso", {"alpha": 0.3}, (200, 50), 0), 50),
    (("LassoCV", {"alphas": 20}, (200, 50), 0), 5),
    (("RidgeClassifier", {}, (200, 50), 2), 50),
    (("LogisticRegression", {}, (200, 20), 2), 20),
    (("LogisticRegression", {}, (150, 4), 3), 20),
]


def problem(case: Case) -> tuple[Any, Any, np.ndarray, np.ndarray]:
    """Return both estimators, and correlated columns of which three explain y."""
    name, parameters, shape, n_classes = case
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) + 0.5 * rng.normal(size=(shape[0], 1))
    y: np.ndarray = X[:, :3].sum(axis=1) + 2 * rng.normal(size=len(X))
    y = y.argsort().argsort() * n_classes // len(y) if n_classes else y
    ours, theirs = (getattr(library, name)(**parameters) for library in (jaxreg, linear_model))
    return ours, theirs, X, y


def timed(call: Callable[[], Any], budget: float = 1.0) -> tuple[float, Any]:
    """Return the least time of the calls that fit in the budget, and a result."""
    times: list[float] = []
    while sum(times) < budget:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def compiled(call: Callable[[], Any]) -> tuple[float, Any]:
    call()
    return timed(call)


def nested(case: Case) -> str:
    ours, theirs, X, y = problem(case)
    seconds, result = compiled(partial(jaxreg.nested_cv, ours, X, y))
    loop, expected = compiled(partial(cross_validate, ours, X, y))
    peer, _ = timed(partial(cross_validate, theirs, X, y))
    return (
        f"{seconds:.3f} s; its own loop {loop / seconds:.1f}x, scikit-learn {peer / seconds:.1f}x; "
        f"scores within {abs(result.scores - expected['test_score']).max():.0e} of its loop's"
    )


def permuted(case: Case, n_run: int) -> str:
    ours, theirs, X, y = problem(case)
    test = partial(jaxreg.permutation_test, ours, X, y, n_permutations=N_PERMUTATIONS)
    seconds, result = compiled(partial(test, random_state=0))
    peer, (score, *_) = timed(partial(permutation_test_score, theirs, X, y, n_permutations=n_run))
    peer *= (1 + N_PERMUTATIONS) / (1 + n_run)
    kind = "accuracy" if is_classifier(ours) else "R²"
    return (
        f"{seconds:.3f} s; scikit-learn {peer:.1f} s, {peer / seconds:.0f}x; "
        f"{kind} {result.score:.4f} against {score:.4f}"
    )


def main(word: str = "") -> None:
    warnings.simplefilter("ignore")
    races = [("nested_cv", case, partial(nested, case)) for case in NESTED]
    races += [("permutation_test", case, partial(permuted, case, n)) for case, n in PERMUTED]
    for function, (name, _, (n_rows, n_features), _), race in races:
        if word in (title := f"{function} {name} {n_rows}x{n_features}"):
            print(f"{title}: {race()}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
