"""The loop over a block takes no step that it does not need, and traces each step once."""

from collections import Counter

import jax
import numpy as np
import pytest

from jaxreg import functional as F
from jaxreg._path import refinement
from jaxreg._terms.quadratic_term import QuadraticTerm
from jaxreg._terms.smooth_term import SmoothTerm
from jaxreg.datafits import Poisson, Squared
from jaxreg.penalties import ElasticNet, Group
from tests.smooth_support import count_data

every_kind = pytest.mark.parametrize(
    ("datafit", "penalty"), [(Squared(), ElasticNet()), (Poisson(), Group([0, 1] * 4))], ids=str
)


@pytest.fixture
def calls(monkeypatch):
    counter = Counter()

    def count(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: counter.update([name]) or function(*args))

    count(refinement, "check_optimality")
    count(QuadraticTerm, "minimise")
    count(SmoothTerm, "minimise")
    return counter


@every_kind
@pytest.mark.parametrize(("alpha", "solved_at_once"), [(0.1, False), (1e3, True)])
def test_each_solve_costs_one_certificate(datafit, penalty, alpha, solved_at_once, calls):
    assert F.solve(*count_data(), alpha, datafit=datafit, penalty=penalty).converged
    assert calls["check_optimality"] == 1 + calls["minimise"]
    assert (calls["minimise"] == 0) == solved_at_once


@every_kind
def test_a_trace_holds_each_step_once(datafit, penalty, calls):
    X, y = count_data((33, 8))
    jax.eval_shape(F.solve, X, y, np.float32(0.1), datafit=datafit, penalty=penalty)
    assert calls == Counter(check_optimality=1, minimise=1)
