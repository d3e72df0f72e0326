"""Generated problems, and answers to them that use none of jaxreg's code."""

import functools
import os
import subprocess
import sys

import numpy as np
import pytest
from sklearn import linear_model

# Few shapes, since each new one may compile.
TALL, WIDE = (60, 8), (20, 50)
both_shapes = pytest.mark.parametrize("shape", [TALL, WIDE], ids=["tall", "wide"])
with_and_without_intercept = pytest.mark.parametrize("fit_intercept", [True, False])

# scikit-learn warns if it cannot reach its tol. jaxreg stops quietly where rounding sets in.
TIGHT, EXACT = {"tol": 1e-14, "max_iter": 10**6}, {"tol": 0.0}


# How many times more random draws to try. Above 1, the cases that are slow to compile run too.
SCALE = int(os.environ.get("JAXREG_DRAWS", "1"))
only_thorough = pytest.mark.skipif(SCALE == 1, reason="slow to compile: set JAXREG_DRAWS above 1")
slow = functools.partial(pytest.param, marks=only_thorough)


def regression(shape=TALL, targets=(), seed=0, noise=0.5):
    """Return correlated, uncentred columns of unequal scale, of which three explain y."""
    rng = np.random.default_rng(seed)
    n_rows, n_features = shape
    X = rng.normal(size=shape) + 0.5 * rng.normal(size=(n_rows, 1)) + rng.normal(size=n_features)
    X *= rng.uniform(0.5, 2, n_features)
    y = X[:, :3] @ rng.normal(1, 1.5, size=(min(n_features, 3), *targets)) + 3
    return X, y + noise * rng.normal(size=y.shape)


def counts(n_rows, seed=0):
    """Return integer weights, with zeros among them."""
    return np.random.default_rng(seed).permutation(np.arange(n_rows) % 4)


def reference(model):
    """Return scikit-learn's namesake of an estimator, set to solve as exactly as it can."""
    twin = getattr(linear_model, type(model).__name__)()
    given, taken = model.get_params(), twin.get_params()
    exact = TIGHT if "selection" in taken else {} if given.get("positive") else {"solver": "svd"}
    wanted = {name: value for name, value in given.items() if value is not None} | exact
    return twin.set_params(**{name: wanted[name] for name in wanted.keys() & taken.keys()})


def fitted_names(model):
    """Return the names of the public attributes that a fit has stored."""
    return [name for name in vars(model) if name.endswith("_") and not name.startswith("_")]


def assert_close(actual, expected, tol=1e-8):
    """Compare shapes exactly, and values relative to the largest expected one."""
    assert np.shape(actual) == np.shape(expected)
    bound = tol * np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, equal_nan=False)


def assert_same_model(actual, expected, tol=1e-8):
    assert_close(actual.coef_, expected.coef_, tol)
    assert_close(actual.intercept_, expected.intercept_, tol)


def run_python(code, *arguments):
    """Run code in a new process, with JAX in its default mode, and return what it prints."""
    environment = {name: value for name, value in os.environ.items() if name != "JAX_ENABLE_X64"}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
