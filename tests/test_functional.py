"""`jaxreg.functional`, called directly and under `jit` and `vmap`."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params

from benchmarks.certificates import relative_gap
from benchmarks.suites import REGRESSIONS
from jaxreg import ElasticNet, LassoCV, Ridge, RidgeCV
from jaxreg import functional as F
from tests.support import (
    TALL,
    WIDE,
    assert_close,
    both_shapes,
    counts,
    only_thorough,
    reference,
    regression,
    slow,
)

ALPHAS = np.array([0.1, 1.0, 0.01])
MSE = "neg_mean_squared_error"
every_solver = pytest.mark.parametrize("solver", [F.ridge, F.lasso, F.elastic_net])


def shapes_in(function, *arguments, skip=()):
    """Return the shape of every array in a function's program, but inside skipped primitives."""

    def walk(jaxpr):
        for equation in jaxpr.eqns:
            yield from (value.aval.shape for value in equation.outvars)
            if equation.primitive.name not in skip:
                for inner in jaxprs_in_params(equation.params):
                    yield from walk(inner)

    return set(walk(jax.make_jaxpr(function)(*arguments).jaxpr))


@every_solver
@pytest.mark.parametrize("alphas", [0.1, [0.1], ALPHAS], ids=np.shape)
@pytest.mark.parametrize("targets", [(), (1,), (2,)], ids=str)
def test_shapes_and_types(solver, alphas, targets):
    solution = solver(*regression(targets=targets), alphas)
    shape = (*np.shape(alphas), *targets)
    assert [array.shape for array in solution] == [(*shape, TALL[1]), *[shape] * 4]
    assert [array.dtype for array in solution] == ["float32"] * 3 + ["int32", "bool"]
    assert all(isinstance(array, jax.Array) for array in solution)
    assert solution.converged.all()


@both_shapes
def test_ridge_under_jit_and_vmap(shape, x64):
    X, y = regression(shape, (2,))
    weight, alphas = counts(len(y)), np.append(ALPHAS, 1e-9)
    solve = jax.jit(
        jax.vmap(lambda X, y, w: F.ridge(X, y, alphas, sample_weight=w), (None, 1, None))
    )
    solution = solve(X, y, weight)
    expected = [reference(Ridge(alpha)).fit(X, y, weight) for alpha in alphas]
    assert_close(solution.coef.swapaxes(0, 1), [model.coef_ for model in expected])
    assert_close(solution.intercept.T, [model.intercept_ for model in expected])
    assert solution.converged.all()
    assert solve(X, y * [1, np.nan], weight).converged.tolist() == [[True] * 4, [False] * 4]


@only_thorough
def test_elastic_net_with_every_value_traced(x64):
    X, y = regression(WIDE, (2,))
    weight = counts(len(y))

    @jax.jit
    def solve(X, y, alpha, **options):
        return jax.vmap(lambda y: F.elastic_net(X, y, alpha, **options), 1)(y)

    for l1_ratio in (1.0, 0.5, 0.0):
        solution = solve(X, y, 0.1, l1_ratio=l1_ratio, sample_weight=weight, max_iter=1000)
        ridge = Ridge(0.1 * weight.sum())
        expected = reference(ElasticNet(0.1, l1_ratio=l1_ratio) if l1_ratio else ridge)
        assert_close(solution.coef, expected.fit(X, y, weight).coef_)
        assert solution.converged.all()
    stopped = solve(X, y, 1e-3, l1_ratio=1.0, sample_weight=weight, max_iter=1)
    assert not stopped.converged.any()
    assert (stopped.gap > 1e-4).all()
    spoilt = solve(X, y * [1, np.nan], 0.1, l1_ratio=1.0, sample_weight=weight, max_iter=1000)
    assert spoilt.converged.tolist() == [True, False]


@only_thorough
def test_float32_under_jit_with_one_row_more_than_a_power_of_two(optimised):
    X, y = (array.astype(np.float32) for array in regression((2**14 + 1, 8)))
    X[-1] *= 30
    X += 1000
    for solver, model in ((F.lasso, ElasticNet(l1_ratio=1)), (F.ridge, Ridge())):
        solve = jax.jit(solver)
        assert not solve(X, y * np.nan, ALPHAS).converged.any()
        assert not solve(np.where(np.arange(8), X, np.nan), y, ALPHAS).converged.any()
        solution = solve(X, y, ALPHAS)
        exact = reference(model).set_params
        expected = [exact(alpha=a).fit(X.astype(float), y.astype(float)).coef_ for a in ALPHAS]
        assert_close(solution.coef, expected, 1e-3)
        assert solution.converged.all()


@pytest.mark.parametrize("name", ["tecator", slow("riboflavin"), slow("wide")])
def test_lasso_meets_tol_under_jit(name, request, x64, optimised):
    if name == "wide":
        source, eps = REGRESSIONS[name]
        X, y = source.load(small=False)
    else:
        data = request.getfixturevalue("load")(name)
        X, y, eps = data["X"], data["y"], 1e-3
    alphas = abs(X.T @ (y - y.mean())).max() / len(y) * np.geomspace(1, eps, 100)
    solution = jax.jit(F.lasso)(X, y, alphas)
    gap = relative_gap(X, y, solution.coef, solution.intercept, alphas)
    assert gap.max() <= 1e-4
    assert solution.converged.all()
    np.testing.assert_allclose(solution.gap, gap, rtol=0, atol=1e-8)


@pytest.mark.parametrize("solver", [F.ridge, F.lasso])
@pytest.mark.parametrize("shape", [(40, 53), (20, 301)], ids=str)
def test_wide_data_forms_no_square_array(solver, shape):
    shapes = shapes_in(solver, *regression(shape), 0.1)
    assert [found for found in shapes if found.count(shape[1]) > 1] == []


@pytest.mark.parametrize(
    ("solver", "alphas"), [(F.ridge, 0.1), (F.ridge, ALPHAS), (F.lasso, ALPHAS)]
)
@pytest.mark.parametrize("shape", [(61, 9), (23, 301)], ids=str)
def test_vmap_over_y_shares_the_work_on_x(solver, alphas, shape):
    X, y = regression(shape, (7,))
    # The factorisations in the lasso's iterations depend on y, through the support.
    shapes = shapes_in(jax.vmap(solver, (None, 1, None)), X, y, alphas, skip={"while"})
    matrices = [found for found in shapes if sum(size in shape for size in found) > 1]
    assert matrices
    assert [found for found in matrices if 7 in found] == []


@both_shapes
@pytest.mark.parametrize("solver", [F.ridge, F.lasso])
def test_cross_validate_equals_the_estimators(shape, solver, x64):
    X, y = regression(shape)
    alphas = np.sort(ALPHAS)[::-1]
    model = RidgeCV(scoring=MSE) if solver is F.ridge else LassoCV(tol=0)
    model.set_params(alphas=alphas, cv=4).fit(X, y)
    for folds in (4, np.eye(4).repeat(len(y) // 4, axis=1)):
        outcome = F.cross_validate(partial(solver, tol=0), X, y, alphas, folds=folds)
        assert_close(outcome.scores, model.cv_scores_)
        assert_close(outcome.solution.coef, model.coef_)
        assert outcome.best_alpha == model.alpha_
        assert outcome.converged


@pytest.mark.parametrize(("solver", "shape"), [(F.ridge, WIDE), (F.lasso, TALL)])
def test_cross_validate_under_jit(solver, shape, x64):
    X, y = regression(shape, (2,))
    mask = np.arange(len(y)) % 3 == np.arange(3)[:, None]
    tune = partial(F.cross_validate, solver, scoring="r2", alpha_per_target=True, tol=0)
    traced, direct = (call(X, y, ALPHAS, folds=mask) for call in (jax.jit(tune), tune))
    assert_close(traced.scores, direct.scores)
    assert_close(traced.best_alpha, direct.best_alpha)
    assert_close(traced.solution.coef, direct.solution.coef)
    assert traced.converged


@every_solver
def test_known_arguments_inside_a_trace(solver):
    X, y = regression()
    assert_close(jax.jit(lambda: solver(X, y, 0.1).coef)(), solver(X, y, 0.1).coef, 0)


@every_solver
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"alphas": -1.0}, "alphas"),
        ({"alphas": [[1.0]]}, "alphas"),
        ({"alphas": []}, "alphas"),
        ({"tol": -1}, "tol"),
        ({"y": np.ones(3)}, "X and y"),
        ({"X": np.full(TALL, np.nan)}, "X, column 0"),
    ],
)
def test_bad_arguments_are_named(solver, change, message):
    with pytest.raises(ValueError, match=message):
        solver(**{"X": jnp.ones(TALL), "y": jnp.ones(TALL[0]), "alphas": 1.0} | change)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"folds": [[1, 0, 0], [0, 0, 0]]}, "rows to test"),
        ({"folds": [[1, 1, 1]]}, "rows to train on"),
        ({"folds": np.zeros((0, 3))}, "folds must be"),
        ({"scoring": 3}, "scoring must be"),
    ],
)
def test_cross_validate_names_bad_arguments(given, message):
    with pytest.raises(ValueError, match=message):
        F.cross_validate(F.ridge, np.eye(3), np.arange(3), 1.0, **given)
