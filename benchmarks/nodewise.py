"""Time the intervals of all 4088 genes of riboflavin, and a sample of loops over scikit-learn.

JAXREG_DATA=... python -m benchmarks.nodewise
"""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import Lasso, LassoCV

import jaxreg


def scaled_lasso(others: np.ndarray, column: np.ndarray) -> None:
    """Solve what jaxreg does: from its first guess at the spread, to its tolerance."""
    n_rows, n_features = others.shape
    limit = np.sqrt(np.log(n_features) / (2 * n_rows))
    spread = np.sqrt(1 - np.max((column @ others / n_rows) ** 2))
    model = Lasso(fit_intercept=False, warm_start=True)
    while True:
        model.set_params(alpha=limit * spread, tol=0.01 * spread**2)
        model.fit(others, column, check_input=False)
        before, spread = spread, np.std(column - others @ model.coef_)
        if spread > 0.75 * before:
            return


def tuned_lasso(others: np.ndarray, column: np.ndarray) -> None:
    LassoCV(fit_intercept=False).fit(others, column)


def whole_loop(regress: Callable[..., Any], X: np.ndarray, n_sampled: int) -> float:
    """Estimate the seconds for all columns, from a few that are evenly spaced."""
    X, start = np.asfortranarray((X - X.mean(axis=0)) / X.std(axis=0)), time.perf_counter()
    for j in np.linspace(0, X.shape[1] - 1, n_sampled, dtype=int):
        regress(np.asfortranarray(np.delete(X, j, axis=1)), X[:, j])
    return (time.perf_counter() - start) * X.shape[1] / n_sampled


def main() -> None:
    data = np.load(Path(os.environ["JAXREG_DATA"], "riboflavin.npz"))
    X, y = data["X"].astype(np.float64), data["y"]
    for call in ("first call", "second call"):
        start = time.perf_counter()
        jaxreg.confidence_intervals(jaxreg.LassoCV(standardize=True), X, y)
        print(f"jaxreg, {call}: {time.perf_counter() - start:.1f} s")
    for regress, n_sampled in ((scaled_lasso, 100), (tuned_lasso, 6)):
        seconds = whole_loop(regress, X, n_sampled)
        print(f"scikit-learn, {regress.__name__}: {seconds:.0f} s, from {n_sampled} columns")


if __name__ == "__main__":
    main()
