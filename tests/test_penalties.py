"""Each penalty's proximal map against brute force, and each solver on one small problem."""

import typing

import jax
import numpy as np
import pytest
from scipy import optimize

from jaxreg import penalties
from jaxreg._objective.quadratic import Gram
from jaxreg._solvers.admm import Shifted, admm
from jaxreg._solvers.fista import fista
from jaxreg._solvers.group_newton import group_newton
from jaxreg._solvers.support import support_newton
from jaxreg.penalties._bounds import Bounds
from tests.general_support import SparseGroup
from tests.support import assert_close

pytestmark = pytest.mark.usefixtures("x64")

LABELS = np.array([0, 1, 0, 2, 1, 2])
RNG = np.random.default_rng(0)
POINT = np.array([[1.5, 0.2, -2.0, 0.9, -0.1, 0.05]])


def by_group(w):
    return np.sqrt(np.bincount(LABELS, w**2)).sum()


CASES = {
    "l1": (penalties.L1(), None, lambda w: abs(w).sum()),
    "group": (penalties.Group(), LABELS, by_group),
    "custom": (SparseGroup(), LABELS, lambda w: (by_group(w) + abs(w).sum()) / 2),
}


def brute_force(function, start):
    """Minimise without derivatives, restarting until the simplex no longer stalls."""
    for _ in range(4):
        options = {"xatol": 1e-9, "fatol": 1e-15, "adaptive": True, "maxfev": 2500}
        start = optimize.minimize(function, start, method="Nelder-Mead", options=options).x
    return start


@pytest.mark.parametrize("name", CASES)
def test_prox_and_dual_norm(name):
    penalty, labels, norm = CASES[name]
    blocks = penalties.Blocks(labels)

    def objective(w):
        return ((w - POINT[0]) ** 2).sum() / 2 + 0.4 * norm(w)

    found, expected = (
        np.asarray(penalty.prox(POINT, 0.4, blocks))[0],
        brute_force(objective, POINT[0]),
    )
    assert objective(found) <= objective(expected) + 1e-14
    assert_close(found, expected, 1e-2)

    dual = np.asarray(penalty.dual_norm(POINT, blocks))
    assert not np.any(penalty.prox(POINT, dual * (1 + 1e-9), blocks))
    assert np.all(blocks.max(abs(np.asarray(penalty.prox(POINT, dual * 0.999, blocks)))) > 0)


def by_admm(quadratic, problem):
    rho = np.full((2, 6), 0.3)
    return jax.jit(admm)(quadratic, Shifted(quadratic.inverse(rho), rho), problem, 200)


@pytest.mark.parametrize(
    ("name", "solver"),
    [
        *((name, solver) for name in CASES for solver in ("fista", "admm")),
        ("l1", support_newton),
        ("group", group_newton),
    ],
)
def test_a_solver_finds_the_minimum_of_each_problem(name, solver):
    """Two folds by two alphas, against thousands of plain proximal steps on each alone."""
    penalty, labels, _ = CASES[name]
    blocks, shape, rows = penalties.Blocks(labels), (2, 2, 1, 6), RNG.normal(size=(2, 30, 6))
    quadratic, xy = Gram(rows.mT @ rows / 30), np.broadcast_to(POINT, shape)
    l1 = np.broadcast_to(np.array([0.6, 0.15])[:, None, None], shape)
    weighted = penalty._weighted(l1, 0 * l1, l1 < 0, None, penalty, blocks)
    start, tolerance = np.full(shape, 0.1), np.full(shape, 1e-11)
    gradient = quadratic.times(start) - xy

    problem = weighted.around(start, gradient, tolerance, np.float64)
    if solver == "fista":
        progress = jax.jit(fista)(quadratic, problem, 200)
    elif solver == "admm":
        progress = by_admm(quadratic, problem)
    else:
        progress = solver(quadratic, weighted, start, gradient, tolerance, 50)
    assert progress.solved.all()

    expected = np.zeros(shape)
    for _ in range(300):
        descent = expected - 0.4 * (expected @ quadratic.matrix[:, None] - xy)
        expected = np.asarray(penalty.prox(descent, 0.4 * l1, blocks))
    found = weighted.moved(start, np.asarray(progress.move))
    assert_close(found, expected, 1e-9)
    np.testing.assert_array_equal(found == 0, expected == 0)


def test_a_correction_keeps_to_its_bounds():
    ones, penalty = np.ones((1, 1, 1, 6)), penalties.L1()
    weighted = penalty._weighted(0.4 * ones, ones, ones < 0, Bounds(-0.5 * ones, ones / 4), penalty)
    problem = weighted.around(0 * ones, -POINT * ones, ones, np.float64)
    expected = np.clip(np.sign(POINT) * np.maximum(abs(POINT) - 0.4, 0) / 2, -0.5, 0.25)
    assert_close(problem.prox(0 * ones, 1.0)[0, 0], expected, 1e-15)


def test_arrays_have_the_shapes_that_they_are_annotated_with():
    penalty, labels, _ = CASES["group"]
    given = {"coef": RNG.normal(size=(2, 3, 4, 6)), "blocks": penalties.Blocks(labels)}
    for method, arguments in (penalty.norm, given), (penalty.prox, given | {"threshold": 0.1}):
        hint, result = typing.get_type_hints(method)["return"].__value__, method(**arguments)
        assert isinstance(result, hint)
        assert not isinstance(result.ravel(), hint)
