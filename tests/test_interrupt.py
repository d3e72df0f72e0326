"""Ctrl-C, wherever in a fit it lands, leaves the model and the process as they were."""

import contextlib
import copy
import inspect
import sys
import threading
from pathlib import Path

import jax
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import jaxreg
from jaxreg._runtime import parallel
from tests.support import regression

PACKAGE = str(Path(jaxreg.__file__).parent)


def run(function, interrupt_at=None):
    """Count the calls into the package, and raise KeyboardInterrupt at one of them."""
    calls = 0

    def trace(frame, *_):
        nonlocal calls
        code = frame.f_code
        # Python discards an exception in a generator that is being closed.
        if code.co_filename.startswith(PACKAGE) and not code.co_flags & inspect.CO_GENERATOR:
            calls += 1
            if calls == interrupt_at:
                raise KeyboardInterrupt

    outer = sys.gettrace()
    sys.settrace(trace)
    try:
        function()
    finally:
        sys.settrace(outer)
    return calls


def process_state():
    blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    return blas, jax.numpy.zeros(()).dtype, jax.config.jax_default_matmul_precision


@pytest.mark.parametrize(
    "model",
    [
        jaxreg.RidgeCV(),
        jaxreg.Lasso(0.1, warm_start=True),
        jaxreg.LassoCV(alphas=5, cv=3),
        jaxreg.LogisticRegression(warm_start=True),
        jaxreg.LogisticRegressionCV(Cs=3, cv=3),
        jaxreg.PoissonRegressor(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_an_interrupted_fit_changes_nothing(model):
    interrupt_everywhere(model)


def test_an_interrupted_fit_on_a_gpu_changes_nothing(shrink, use_device):
    shrink(least_resident=0)
    use_device("gpu")
    interrupt_everywhere(jaxreg.LassoCV(alphas=5, cv=3))


def interrupt_everywhere(model):
    X, y = regression()
    y = (y > np.median(y)).astype(int)
    with threadpool_limits(2, user_api="blas"):
        state, predictions = process_state(), model.fit(X, y).predict(X)
        fitted, untouched = copy.deepcopy(vars(model)), copy.deepcopy(model)
        n_calls = run(lambda: untouched.fit(X, 1 - y))
        for at in np.linspace(1, 0.95 * n_calls, 12).astype(int):
            with pytest.raises(KeyboardInterrupt):
                run(lambda: model.fit(X, 1 - y), at)
            np.testing.assert_equal(vars(model), fitted)
            assert process_state() == state
        np.testing.assert_array_equal(model.predict(X), predictions)
        np.testing.assert_array_equal(model.fit(X, 1 - y).coef_, untouched.coef_)


@pytest.mark.parametrize(
    "step",
    [lambda: parallel.matmul(np.eye(2), np.eye(2)), lambda: parallel.for_each(abs, [0], 0)],
    ids=["product", "map"],
)
def test_an_interrupt_stops_the_threads_of_the_fit(step):
    started, finished = [], []
    running, interrupted = threading.Barrier(3), threading.Event()

    def work(item):
        started.append(item)
        if item < 2:
            running.wait(60)
        interrupted.wait(60)
        step()
        finished.append(item)

    with threadpool_limits(2, user_api="blas"):
        with contextlib.suppress(KeyboardInterrupt), parallel.host_threads():
            if parallel._BLAS.n_threads < 2:
                pytest.skip("this BLAS has no threads to take over")
            # A notebook keeps the traceback, and with it the results that are yet to come.
            _results = parallel.parallel_map(work, range(20), np.inf)
            running.wait(60)
            raise KeyboardInterrupt
        interrupted.set()
        # The next fit works, and needs both threads, so nothing of the last one is left after it.
        both = threading.Barrier(2)
        with parallel.host_threads():
            parallel.for_each(lambda _: (both.wait(60), step()), [0, 1], np.inf)
    assert (sorted(started), finished) == ([0, 1], [])
