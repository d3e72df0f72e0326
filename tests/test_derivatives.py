"""Derivatives of `jaxreg.functional`, against finite differences and closed forms."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxreg import functional as F
from tests.support import TALL, WIDE, assert_close, both_shapes, only_thorough, regression, slow
from tests.test_functional import shapes_in

ALPHAS = np.array([0.1, 0.3])


@pytest.fixture(autouse=True)
def _x64():
    with jax.enable_x64(True):
        yield


def mixed(*arrays):
    """Reduce arrays to one number on which every entry bears."""
    return sum(np.sin(1.0 + np.arange(array.size)) @ array.ravel() for array in arrays)


def assert_matches_differences(function, arguments):
    """Check the gradient in each argument along a random direction."""

    def objective(arguments):
        return mixed(*function(**arguments))

    found, rng, step = jax.grad(objective)(arguments), np.random.default_rng(0), 1e-4
    for name, value in arguments.items():
        direction = rng.normal(size=np.shape(value)) * np.nan_to_num(value, posinf=0, neginf=0)
        ahead, behind = (
            objective(arguments | {name: value + h * direction}) for h in (step, -step)
        )
        expected = (ahead - behind) / (2 * step)
        assert expected != 0, name
        np.testing.assert_allclose(np.vdot(found[name], direction), expected, 2e-5, err_msg=name)


def problem(solver, shape):
    """Return every argument in which a solver is differentiable, with two targets or 3 classes."""
    X, y = regression(shape, (2,))
    weight, factor = np.linspace(0.5, 2, shape[0]), np.linspace(0.5, 2, shape[1])
    factor[[1, 4]] = 0, np.inf
    arguments = {"X": X, "y": y, "grid": ALPHAS, "sample_weight": weight, "penalty_factor": factor}
    if solver not in (F.ridge, F.lasso):
        arguments["l1_ratio"] = 0.6
    if solver in (F.logistic, F.poisson):
        arguments |= {"y": 0.5 + 0.4 * np.tanh(y - y.mean(axis=0)), "offset": weight / 3}
    if solver is F.multinomial:
        arguments["y"] = np.append(y - y.mean(axis=0), X[:, 3:4], axis=1) / 2
    arguments["grid"] = {F.logistic: 10, F.multinomial: 10, F.poisson: 0.1}.get(solver, 1) * ALPHAS
    return arguments


def fitted(solver, X, y, grid, **options):
    y = jax.nn.softmax(y) if solver is F.multinomial else y
    return solver(X, y, grid, tol=0, **options)[:2]


@pytest.mark.parametrize(
    ("solver", "shape", "options"),
    [
        (F.lasso, TALL, {"standardize": True}),
        (F.elastic_net, TALL, {"relax": True, "standardize": True}),
        (F.ridge, WIDE, {"fit_intercept": False}),
        (F.logistic, WIDE, {"standardize": True}),
        (F.poisson, TALL, {"bounds": (-0.02, 0.05)}),
        slow(F.multinomial, TALL, {}),
    ],
)
def test_every_argument(solver, shape, options):
    assert_matches_differences(partial(fitted, solver, **options), problem(solver, shape))


def test_cross_validate():
    def tuned(X, y, grid, **options):
        options |= {"folds": 2, "alpha_per_target": True, "tol": 0}
        outcome = F.cross_validate(F.elastic_net, X, y, grid, **options)
        return outcome.scores, outcome.best_alpha, *outcome.solution[:2]

    assert_matches_differences(tuned, problem(F.elastic_net, TALL))


def test_a_coefficient_on_a_bound_moves_only_with_it():
    X, y = regression()

    def coef(alpha, upper):
        return F.lasso(X, y, alpha, bounds=(None, upper)).coef

    found = coef(0.1, 0.7)
    by_alpha, by_bound = (jax.jvp(coef, (0.1, 0.7), tuple(way))[1] for way in np.eye(2))
    on_bound, zero = np.isclose(found, 0.7), found == 0
    assert 0 < on_bound.sum() < (~zero).sum() < len(found)
    assert (by_alpha[on_bound | zero] == 0).all()
    assert (by_bound[on_bound] == 1).all()
    assert_close(by_alpha, (coef(0.1 + 1e-5, 0.7) - found) / 1e-5, 1e-6)
    assert_close(by_bound, (coef(0.1, 0.7 + 1e-5) - found) / 1e-5, 1e-6)


@only_thorough
def test_identical_and_constant_columns_under_jit_and_vmap():
    X, y = regression()
    X[:, 3], X[:, 4], y = X[:, 0], 7, y + 2 * X[:, 0]

    def coef(alpha):
        return F.lasso(X, y, alpha).coef

    found, slopes = jax.jit(jax.vmap(lambda a: (coef(a), jax.jacrev(coef)(a))))(ALPHAS)
    assert (found[:, [0, 3]] != 0).all()
    expected = np.array([(coef(alpha + 1e-5) - coef(alpha)) / 1e-5 for alpha in ALPHAS])
    expected[:, [0, 3]] = expected[:, [0]] / 2
    assert_close(slopes, expected, 1e-6)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.01], ids=["small supports", "large supports"])
def test_a_loose_grid_is_finished_before_it_is_differentiated(l1_ratio):
    X, y = regression((20, 301))
    solve = partial(F.elastic_net, X, y, l1_ratio=l1_ratio)
    found, slope = jax.jvp(lambda a: solve(a, tol=0.1).coef, (ALPHAS,), (np.ones(2),))
    exact, ahead = (solve(alphas, tol=0).coef for alphas in (ALPHAS, ALPHAS + 1e-7))
    assert_close(found, exact)
    assert_close(slope, (ahead - exact) / 1e-7, 1e-5)


def test_second_derivatives_with_equal_eigenvalues():
    X, y = 2 * np.eye(*TALL), regression()[1]

    def size(alpha):
        return F.ridge(X, y, alpha, fit_intercept=False).coef.sum()

    expected = 2 * (X.T @ y).sum() / (4 + 0.5) ** 3
    assert_close(jax.jit(jax.grad(jax.grad(size)))(0.5), expected)


def test_float32_with_large_means_and_saturated_rows():
    X, y = regression()
    labels, X = y > np.median(y), (X + 100).astype(np.float32)
    X[0] += 40 * (X[labels].mean(axis=0) - X[~labels].mean(axis=0)) * (2 * labels[0] - 1)
    slope = jax.jacfwd(lambda X, C: F.logistic(X, labels, C).coef, 1)
    ahead, behind = (F.logistic(X.astype(float), labels, C).coef for C in (1.0001, 0.9999))
    expected = np.asarray(ahead - behind) / 2e-4
    with jax.enable_x64(False):
        found = slope(X, 1.0)
    assert found.dtype == np.float32
    assert_close(found, expected, 1e-3)


@pytest.mark.parametrize("kind", ["ridge", "elastic net", "twin rows"])
def test_float32_on_wide_data_that_is_nearly_interpolated(kind):
    rng = np.random.default_rng(0)
    X, y, mix = (rng.normal(size=shape).astype(np.float32) for shape in ((25, 200), 25, 200))
    ratio, weight = 0.1 * (kind == "elastic net"), np.r_[0, np.linspace(0.5, 2, 24)]
    X[2] = X[1] if kind == "twin rows" else X[2]

    def coef(X, alpha):
        if ratio:
            return F.elastic_net(
                X, y, alpha / weight.sum(), l1_ratio=ratio, sample_weight=weight
            ).coef
        return F.ridge(X, y, alpha, sample_weight=weight).coef

    def by_kernel(X, alpha, signs):
        Z = (X - weight @ X / weight.sum()) * weight[:, None] ** 0.5 * (signs != 0)
        pull, l2 = ratio / (1 - ratio) * signs, alpha * (1 - ratio)
        right = (y - weight @ y / weight.sum()) * weight**0.5 + Z @ pull
        kernel = Z @ Z.T + l2 * np.eye(25) + np.outer(weight, weight) ** 0.5
        return mix @ (jnp.linalg.solve(kernel, right) @ Z - pull)

    for alpha in [0.1] if kind == "twin rows" else [1e-3, 1e-5]:
        exact = X.astype(float)
        expected = jax.grad(by_kernel, (0, 1))(exact, alpha, np.sign(coef(exact, alpha)))
        with jax.enable_x64(False):
            found = jax.grad(lambda X, alpha: mix @ coef(X, alpha), (0, 1))(X, alpha)
        for ours, right in zip(found, expected, strict=True):
            assert_close(ours, right, {"ridge": 1e-5, "elastic net": 1e-4, "twin rows": 1e-2}[kind])


def test_ill_conditioned_spectra(load):
    X, y = (load("tecator")[name] for name in "Xy")
    left, singular, right = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    expected = -(y @ left * singular / (singular**2 + 1e-5) ** 2) @ right
    assert_close(jax.jit(jax.jacfwd(lambda alpha: F.ridge(X, y, alpha).coef))(1e-5), expected, 1e-5)


@both_shapes
def test_memory(shape):
    X, y = regression(shape)
    gradient = jax.grad(lambda X: F.lasso(X, y, 0.1, max_iter=777).coef.sum())
    shapes = shapes_in(gradient, jnp.asarray(X))
    assert [found for found in shapes if 777 in found] == []
    assert any(found.count(shape[1]) > 1 for found in shapes) == (shape == TALL)


@pytest.mark.parametrize(("solver", "alpha"), [(F.lasso, 3e-3), (F.lasso, 1e-3), (F.ridge, 1e-5)])
def test_float32_on_spectra(load, solver, alpha):
    data = load("tecator")

    def size(alpha):
        return (solver(data["X"], data["y"], alpha).coef ** 2).sum()

    expected = float(size(alpha * 1.0001) - size(alpha * 0.9999)) / (2e-4 * alpha)
    with jax.enable_x64(False):
        assert float(jax.grad(size)(alpha)) == pytest.approx(expected, rel=1e-2)
