"""Time a stream of batches against one fit on all rows: `python -m benchmarks.partial_fit`."""

import pickle
import time

import numpy as np
from sklearn.base import clone

from jaxreg import LassoCV, Ridge, RidgeCV

# Rows, features, rows in a batch, and whether one column is the sum of two others.
SHAPES = [
    (1_000_000, 20, 50_000, False),
    (300_000, 100, 50_000, False),
    (300_000, 100, 10_000, False),
    (300_000, 100, 1_000, False),
    (60_000, 500, 10_000, False),
    (50_000, 100, 10_000, True),
]
MODELS = [Ridge(), RidgeCV(np.logspace(-2, 4, 20), cv=5), LassoCV()]
REPEATS = 3


def streamed(model, X, y, size):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    return model


def least_seconds(fit, model, *arguments):
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        fit(clone(model), *arguments).coef_  # noqa: B018  A stream is solved when it is used.
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def main():
    print("| X | batch | model | `fit`, s | stream, s | ratio | kept, MB |\n" + "|---" * 7 + "|")
    rng = np.random.default_rng(0)
    for n_rows, n_features, size, dependent in SHAPES:
        X = rng.normal(size=(n_rows, n_features)) + rng.normal(size=(n_rows, 1))
        if dependent:
            X[:, -1] = X[:, -2] + X[:, -3]
        y = X[:, :10].sum(axis=1) + 3 * rng.normal(size=n_rows)
        for model in MODELS:
            whole = least_seconds(type(model).fit, model, X, y)
            stream = least_seconds(streamed, model, X, y, size)
            kept = len(pickle.dumps(streamed(clone(model), X, y, size))) / 1e6
            print(
                f"| {n_rows:,}×{n_features}{', dependent' * dependent} | {size:,} "
                f"| `{type(model).__name__}` | {whole:.2f} | {stream:.2f} | {stream / whole:.1f} "
                f"| {kept:.2g} |"
            )


if __name__ == "__main__":
    main()
