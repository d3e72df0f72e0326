"""Values never cause compilation. Only a solver or a bucket of sizes that is new may."""

from collections import Counter

import jax
import numpy as np
import pytest

import jaxreg
from jaxreg import functional as F
from jaxreg.testing import as_device
from tests.support import TALL, WIDE, regression


@pytest.fixture
def compiled(caplog):
    """Return a function that lists the programs compiled so far, by name and argument shapes."""

    def programs():
        messages = (record.getMessage() for record in caplog.records)
        return [text.split(". Argument")[0] for text in messages if text.startswith("Compiling")]

    with jax.log_compiles():
        jax.jit(lambda x: x + 1)(np.float32(0))
        assert len(programs()) == 1, "JAX no longer logs its programs in this way"
        caplog.clear()
        yield programs


def varied_fit(shape, seed):
    """Fit other data with another model, penalty and tol, each time."""
    rng = np.random.default_rng(seed)
    X, y = regression(shape, seed=seed)
    alpha, tol = 10 ** rng.uniform(-2, 0), 10 ** rng.uniform(-7, -3)
    l1_ratio, alphas = rng.uniform(0.2, 1), alpha * np.geomspace(10, 1, 12)
    model, target = [
        (jaxreg.Lasso(alpha, tol=tol), y),
        (jaxreg.ElasticNet(alpha, l1_ratio=l1_ratio, tol=tol), y),
        (jaxreg.LassoCV(alphas=alphas, cv=3, tol=tol), y),
        (jaxreg.ElasticNetCV(alphas=alphas, l1_ratio=l1_ratio, cv=3, tol=tol), y),
        (jaxreg.RidgeCV(alphas), y),
        (jaxreg.LogisticRegression(C=1 / alpha, l1_ratio=l1_ratio, tol=tol), y > np.median(y)),
        (jaxreg.PoissonRegressor(alpha=alpha, l1_ratio=l1_ratio, tol=tol), abs(y).round()),
    ][seed % 7]
    return model.fit(X, target), X, target


@pytest.mark.parametrize("shape", [TALL, WIDE], ids=["tall", "wide"])
def test_fifty_fits_share_a_few_programs(shape, compiled):
    for seed in range(50):
        varied_fit(shape, seed)
    programs = compiled()
    assert len(programs) == len(set(programs))
    # One bucket of features, for the folds and for one model.
    budget = Counter({"jit(fista)": 2, "jit(admm)": 2, "jit(homotopy)": 1})
    assert Counter(program.split()[1] for program in programs) <= budget, programs


@pytest.mark.parametrize("model", [jaxreg.LassoCV(alphas=20), jaxreg.RidgeCV(cv=5)], ids=str)
def test_a_gpu_compiles_few_programs(model, compiled, shrink):
    shrink(least_resident=0)
    with as_device("gpu"):
        model.fit(*regression((203, 11)))
        first = len(compiled())
        model.fit(*regression((227, 13)))
    assert first <= 15
    assert len(compiled()) - first <= 4


@pytest.mark.parametrize("model", [jaxreg.LogisticRegression(), jaxreg.RidgeCV(cv=5)], ids=str)
def test_a_small_fit_leaves_the_gpu_alone(model, compiled):
    X, y = regression((101, 9))
    with as_device("gpu"):
        model.fit(X, y > 0)
    assert {program.split()[1] for program in compiled()} <= {"jit(fista)", "jit(admm)"}


@pytest.mark.parametrize("seed", range(7))
def test_predict_and_score_compile_nothing(seed, compiled):
    model, X, y = varied_fit(TALL, seed)
    before = compiled()
    for n_rows in (7, 31):
        for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
            if hasattr(model, method):
                getattr(model, method)(X[:n_rows])
        model.score(X[:n_rows], y[:n_rows])
    assert compiled() == before


def test_a_repair_that_is_not_needed_factorises_nothing():
    """XLA would lift the QR of X out of the loop that guards it."""
    program = jax.jit(F.lasso).lower(*regression(), 0.1).compile().as_text()
    assert "geqrf" in program
    assert "geqrf" not in program.partition("\nENTRY")[2]
