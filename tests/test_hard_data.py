"""On hard data and on every route, a fit is near the optimum or says that it is not.

JAXREG_DRAWS=100 draws a hundred times the data, and gives every route every loss and shape.
"""

import contextlib
import functools
import itertools
import warnings

import jax
import numpy as np
import pytest
from scipy import sparse, special

import jaxreg
from jaxreg import functional as F
from jaxreg.testing import as_device
from tests.interior_point import Objective
from tests.support import SCALE

TOL = 1e-4
SHAPES = {"tall": (90, 8), "wide": (16, 30)}
LOSSES = ["squared", "logistic", "multinomial", "poisson", "ridge"]
ON_HOST = [
    *itertools.product(["host", "sparse"], LOSSES, SHAPES),
    *(("groups", "squared", shape) for shape in SHAPES),
]
# Each of these compiles for seconds.
COMPILED = [
    ("float32", "squared", "tall"),
    ("gpu", "squared", "wide"),
]
if SCALE > 1:
    COMPILED = list(itertools.product(["jit", "float32", "gpu", "tpu"], LOSSES, SHAPES))


def hard_design(rng, shape, digits):
    """Return X, and a signal that its weakest directions and its typical rows carry."""
    n_rows, n_features = shape
    X = rng.normal(size=shape)
    signal = X[:, :3] @ rng.normal(size=3)
    match rng.choice(["spectrum", "twins", "powers", "log-normal", "codes", "scales", "plain"]):
        case "spectrum":
            left, singular, right = np.linalg.svd(X, full_matrices=False)
            X = left * np.geomspace(1, 10 ** -rng.uniform(2, 14), len(singular)) @ right
            X, signal = X * n_rows**0.5, left @ rng.normal(size=len(singular)) * n_rows**0.5 / 2
        case "twins":
            X[:, :2] = X[:, 3:4] + 10 ** -rng.uniform(2, 14) * X[:, :2]
        case "powers":
            t = rng.uniform(size=n_rows) + rng.choice([0, 3])
            X[:, :8], signal = t[:, None] ** np.arange(1, 9), 2 * np.sin(12 * t)
        case "log-normal":
            X[:, :3] = np.exp(rng.uniform(1, 6) * X[:, :3])
        case "codes":
            rows = np.argsort(signal)[-2:] if rng.random() < 0.7 else rng.choice(n_rows, 2)
            X[rows, 0] = rng.choice([-1, 1]) * 10 ** rng.uniform(3, min(digits, 12))
        case "scales":
            X = (X + rng.choice([0, 30])) * 10 ** rng.uniform(-5, 5, n_features)
    return X, signal


def hard_targets(rng, loss, signal):
    """Return y, (outputs, rows), in which every class occurs. A sharp signal nearly separates."""
    sharp = signal * rng.choice([1, 1, 30])
    if loss == "squared":
        return (signal + 10 ** rng.uniform(-4, 0) * rng.normal(size=len(signal)))[None]
    if loss == "poisson":
        y = rng.poisson(np.exp(np.clip(signal, -9, 4) + rng.uniform(-2, 3))).astype(float)
        return (y + np.eye(len(y))[0])[None]
    if loss == "logistic":
        y = rng.random(len(signal)) < special.expit(sharp)
        return np.append([0.0, 1], y[2:])[None]
    codes = (np.outer(sharp, [-1, 0, 1]) + rng.gumbel(size=(len(signal), 3))).argmax(axis=1)
    return np.eye(3)[np.append([0, 1, 2], codes[3:])].T


def draw(seed, route, loss, shape):
    """Return a problem as an `Objective`, and as options. `alpha` weighs against the mean loss."""
    rng = np.random.default_rng([seed, LOSSES.index(loss), *shape, *route.encode()])
    dtype = np.float32 if route in ("float32", "tpu") else np.float64
    digits, (n_rows, n_features) = (6 if dtype is np.float32 else 150), shape
    is_ridge, loss = loss == "ridge", loss.replace("ridge", "squared")
    X, signal = hard_design(rng, shape, digits + 1)
    y = hard_targets(rng, loss, signal)
    if rng.random() < 0.3:
        unit = 10 ** rng.uniform(-digits, digits)
        X = X / abs(X).max() * unit if unit > 1 else X / abs(X).max(axis=0).min() * unit
        y = y * unit**0.5 if loss == "squared" and rng.random() < 0.5 else y
    X, y = (array.astype(dtype).astype(float) for array in (X, y))

    weight = np.append([1, 1, 1], rng.choice([[1], [0, 1, 2, 5]][rng.integers(2)], n_rows - 3))
    factor = np.ones(n_features)
    factor[:6] = rng.choice([[1], [1], [0, 1], [0, 0, 0.1, 10]][rng.integers(4)], 6)
    l1_ratio = 1.0 if route == "groups" else rng.choice([0, 0.5, 1, 1]) * (not is_ridge)
    # These change the program, so compiled routes keep to one value.
    flexible = route in ("host", "sparse", "groups")
    fit_intercept, standardize = rng.random(2) < ([0.85, 0.25] if flexible else [1, 0])
    centred = X - np.average(X, axis=0, weights=weight)
    spread = np.average(centred**2, axis=0, weights=weight) ** 0.5
    measure = np.where(spread > 0, spread, 1) if standardize else np.ones(n_features)
    size = np.median(spread / measure)
    alpha = 10 ** rng.uniform(-12, 0) * size * (y.std() if l1_ratio else size)
    alpha = min(alpha, 1e290 / max(measure.max(), 1) ** 2) * (rng.random() > 0.15)
    lower, upper = np.full((2, n_features), np.inf) * [[-1], [1]]
    if loss != "multinomial" and route != "groups" and not is_ridge and rng.random() < 0.25:
        lower[rng.random(n_features) < 0.5] = 0
        upper[1] = dtype(y.std() / spread[1] if loss == "squared" else 1 / spread[1])

    options = {"penalty_factor": factor, "fit_intercept": bool(fit_intercept)}
    options |= {"standardize": bool(standardize), "l1_ratio": float(l1_ratio)}
    groups = np.arange(n_features)
    if route == "groups":
        groups = np.where(factor > 0, groups // 3, n_features + groups)
        options |= {"feature_groups": groups, "group_weights": np.ones(len(set(groups)))}
    elif is_ridge:
        del options["l1_ratio"]
        if route in ("jit", "float32"):  # Traced factors would make it iterative.
            factor = np.ones_like(options.pop("penalty_factor"))
    elif loss != "multinomial":
        options["bounds"] = lower, upper
    l1, l2 = alpha * l1_ratio * factor * measure, alpha * (1 - l1_ratio) * factor * measure**2
    objective = Objective(loss, X, y, weight, l1, l2, groups, lower, upper, bool(fit_intercept))
    return objective, dtype, alpha, options


def by_estimator(route, objective, dtype, alpha, options):
    X, y = objective.X.astype(dtype), objective.y[0]
    if route == "groups":
        del options["l1_ratio"]
        model = jaxreg.GroupLasso(alpha, **options)
    elif "l1_ratio" not in options:
        model = jaxreg.Ridge(alpha * objective.weight.sum(), **options)
    elif objective.loss in ("squared", "poisson"):
        kind = jaxreg.ElasticNet if objective.loss == "squared" else jaxreg.PoissonRegressor
        model = kind(alpha=alpha, **options)
    else:
        model = jaxreg.LogisticRegression(alpha=alpha * objective.weight.sum(), **options)
        y = objective.y.argmax(axis=0) if len(objective.y) > 1 else y
    scope = as_device(route) if route in ("gpu", "tpu") else contextlib.nullcontext()
    with scope, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", jaxreg.ConvergenceWarning)
        model.fit(sparse.csr_array(X) if route == "sparse" else X, y, objective.weight)
    exists = not any("No optimum" in str(one.message) for one in caught)
    return model.coef_, model.intercept_, not caught, exists


@functools.cache
def jitted(loss):
    solver = F.elastic_net if loss == "squared" else getattr(F, loss)
    return jax.jit(solver, static_argnames=["fit_intercept", "standardize"])


def under_jit(route, objective, dtype, alpha, options):
    """Fit a grid, whose points are not finished, and return its last."""
    strengths, y = alpha * np.array([3.0, 1]), objective.y.T
    loss = objective.loss if "l1_ratio" in options else "ridge"
    if loss == "ridge":
        strengths *= objective.weight.sum()
    if objective.loss in ("logistic", "multinomial"):
        with np.errstate(divide="ignore"):
            strengths = 1 / (strengths * objective.weight.sum())
    with jax.enable_x64(dtype is np.float64):
        fit = jitted(loss)(
            objective.X, y, strengths, sample_weight=1.0 * objective.weight, **options
        )
    coef, intercept, gap, _, converged = (np.asarray(array)[-1] for array in fit)
    return coef, intercept, converged.all(), (gap != np.inf).all()


def outcome(seed, route, loss, shape):
    """Return "optimal", "no optimum" or "unconverged", or else what is wrong."""
    objective, *posed = draw(seed, route, loss, SHAPES[shape])
    fit = under_jit if route in ("jit", "float32") else by_estimator
    coef, intercept, converged, exists = fit(route, objective, *posed)
    model = np.column_stack([np.ravel(intercept), np.atleast_2d(coef)])
    if not np.isfinite(model).all():
        return "not finite"
    if not exists:
        is_possible = objective.loss != "squared" and not (objective.l1 + objective.l2).all()
        return "no optimum" if is_possible else "an optimum denied"
    value, unit = objective.value(model), objective.null_deviance()
    if not converged:
        return "unconverged" if value <= unit / 2 * (1 + 1e-3) else "worse than a constant"
    excess = (value - objective.value(objective.minimum())) / unit
    return "optimal" if excess <= TOL else f"{excess:.2g} above the optimum"


@pytest.mark.parametrize(("route", "loss", "shape"), ON_HOST + COMPILED)
def test_near_the_optimum_or_says_so(route, loss, shape):
    n_draws = 4 * SCALE if route in ("host", "sparse", "groups") else max(12, 2 * SCALE)
    outcomes = {seed: outcome(seed, route, loss, shape) for seed in range(n_draws)}
    if SCALE > 1:
        jax.clear_caches()  # So many programs would pass the system's limit on mapped memory.
    honest = ("optimal", "no optimum", "unconverged")
    assert {seed: found for seed, found in outcomes.items() if found not in honest} == {}
    # Giving up is honest too, so it must be rare, unless the precision or the solver falls short.
    unconverged = [seed for seed, found in outcomes.items() if found == "unconverged"]
    share = 0.25 if route in ("float32", "tpu", "groups") else 0.02
    assert len(unconverged) <= 1 + share * n_draws, unconverged


@pytest.mark.parametrize("loss", LOSSES[:-1])
def test_the_interior_point_solver_finds_optima(loss):
    """Otherwise it would be a judge whom nothing could fail."""
    for seed in range(3):
        objective, *posed = draw(seed, "host", loss, SHAPES["tall"])
        coef, intercept, *_ = by_estimator("host", objective, *posed)
        ours = objective.value(np.column_stack([np.ravel(intercept), np.atleast_2d(coef)]))
        assert objective.value(objective.minimum()) <= ours + TOL / 10 * objective.null_deviance()
