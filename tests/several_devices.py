"""Fits on four CPU devices, in one process or two. `test_sharding` runs this and reads its report.

Usage: python -m tests.several_devices DUMP_FOLDER [PORT PROCESS]
"""

import functools
import json
import os
import re
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxreg
from jaxreg import functional as F
from jaxreg._design.sharded import ShardedDesign
from jaxreg._objective.quadratic import Factor
from jaxreg.testing import as_device

# No other axis of any array in these fits has the length of X's columns, or one more.
ROWS, COLUMNS = 408, 13
rng = np.random.default_rng(0)
X = rng.normal(size=(ROWS, COLUMNS)) + 1
y = X[:, :3].sum(axis=1) + rng.normal(size=ROWS)
TARGETS = np.stack([y, X[:, 4] - y, y**2, X[:, 5] + y], axis=1)
CLASSES, COUNTS = np.digitize(y, [2, 4]), np.round(np.exp(y / 4))
WEIGHT = np.arange(ROWS) % 4
GRID = np.array([1.0, 0.1])
STORED = ("coef_", "intercept_", "cv_scores_", "cv_predictions_", "cv_results_")


def sharded(array, mesh, spec=None):
    sharding = NamedSharding(mesh, spec or P("devices"))
    return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)


def error(actual, expected):
    """Return the largest difference between two trees of arrays, relative to each one's size."""
    errors = jax.tree.map(
        lambda a, b: abs(np.asarray(a) - b).max() / abs(b).max(), actual, expected
    )
    return float(np.max(jax.tree.leaves(errors)))


def stored(model):
    return {name: getattr(model, name) for name in STORED if hasattr(model, name)}


def estimator(mesh, make, y):
    given = [sharded(array, mesh) for array in (X, y, WEIGHT)]
    model, plain = make().fit(*given), make().fit(X, y, WEIGHT)
    assert model.coef_.sharding == NamedSharding(mesh, P())
    scores = model.score(*given), np.float64(plain.score(X, y, WEIGHT))
    return error((stored(model), scores[0]), (stored(plain), scores[1]))


def function(mesh, solver, y, wrap=jax.jit):
    solve = functools.partial(solver, tol=1e-10)
    fits = wrap(solve)(sharded(X, mesh), sharded(y, mesh), GRID), solve(X, y, GRID)
    fitted, plain = (getattr(fit, "solution", fit) for fit in fits)
    assert fitted.coef.sharding.mesh == mesh
    return error(fitted[:2], jax.device_get(plain[:2]))


def resampled(mesh, model):
    fits = (
        jaxreg.bootstrap(model, data, y, n_resamples=2, random_state=0).coef
        for data in (sharded(X, mesh), X)
    )
    return error(*fits)


def sharded_targets(mesh):
    make = functools.partial(jaxreg.Ridge, np.arange(1.0, 5))
    model = make().fit(X, sharded(TARGETS, mesh, P(None, "devices")))
    return error(stored(model), stored(make().fit(X, TARGETS)))


def all_pairs_of_rows(mesh):
    """Form the two products in which wide data meet every row with every other."""
    placed = sharded(X, mesh)
    kernel = ShardedDesign(placed, np.zeros(COLUMNS)).kernel()
    solve = jax.jit(
        lambda X: Factor(X.T[None]).inverse(np.ones((1, COLUMNS))).times(y[None, None, :COLUMNS])
    )
    solution = np.linalg.solve(X.T @ X + np.eye(COLUMNS), y[:COLUMNS])
    return error((kernel, solve(placed)[0, 0]), (X @ X.T, solution))


def refusal(mesh):
    faulty = X.copy()
    faulty[250, 7] = np.inf
    try:
        jaxreg.Ridge().fit(sharded(faulty, mesh), y)
    except ValueError as refused:
        return str(refused)


def gathering(mesh):
    """Do what a fit must not, to show that it would be seen."""
    jax.jit(lambda X: X + 1, out_shardings=NamedSharding(mesh, P()))(sharded(X, mesh))


def most_rows_of_x(programs):
    """Return the most rows that a device holds of any array with X's columns."""
    shapes = {
        tuple(map(int, shape.split(",")))
        for program in programs
        for shape in re.findall(r"\[([\d,]+)\]\{", program.read_text())
    }
    return max((max(shape) for shape in shapes if {COLUMNS, COLUMNS + 1} & {*shape}), default=0)


def on_second_device():
    """Fit as on a GPU. JAX logs each transfer to standard error."""
    first, second = jax.devices()[:2]
    plain, reads = jaxreg.Ridge().fit(X, y), []

    def spy(read):
        def spied(array, *args, **kwargs):
            reads.extend([array.size] if isinstance(array, jax.Array) else [])
            return read(array, *args, **kwargs)

        return spied

    # The transfer guard does not see reads from a CPU device, which need no copy.
    spies = {name: spy(getattr(np, name)) for name in ("array", "asarray", "flatnonzero")}
    placed = jax.device_put((X, y), second)
    as_if_large = mock.patch("jaxreg._runtime.devices._LEAST_DIRECT_FLOPS", 0)
    with as_device("gpu"), as_if_large, mock.patch.multiple(np, **spies):
        with jax.transfer_guard("log_explicit"), jax.default_device(second):
            from_host = jaxreg.Ridge().fit(X, y)
        with jax.transfer_guard_device_to_device("disallow"):
            model = jaxreg.Ridge().fit(*placed)
    outputs = model.coef_, model.predict(placed[0]), model.predict(jax.device_put(X, first))
    return {
        "error": error([stored(from_host), stored(model)], [stored(plain)] * 2),
        "largest read": max(reads),
        "devices": [output.device.id for output in outputs],
    }


def without_float64():
    """Fit the smooth losses as on a TPU. They compile faster in this process."""
    single = X.astype(np.float32)
    jobs = [
        (jaxreg.LogisticRegression(l1_ratio=1), y > 3),
        (jaxreg.LogisticRegression(), CLASSES),
        (jaxreg.PoissonRegressor(alpha=0.1), COUNTS),
    ]
    plain = [stored(model.fit(single, target)) for model, target in jobs]
    with as_device("tpu"):
        return error([stored(model.fit(single, target)) for model, target in jobs], plain)


def join(port, process):
    """Meet the other process, on the loopback interface alone."""
    from jaxlib import _jax

    # JAX has no setting for this, and Gloo would listen on the address of the machine's name.
    gloo = functools.partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address,
        2,
        int(process),
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
    with mock.patch.object(_jax, "make_gloo_tcp_collectives", gloo):
        jax.devices()


def main(dump, *cluster):
    if cluster:
        join(*cluster)
    explicit, auto = (
        jax.make_mesh((4,), ("devices",), (kind,)) for kind in (AxisType.Explicit, AxisType.Auto)
    )
    keep = {"store_cv_predictions": True}
    leave_one_out = functools.partial(jaxreg.RidgeCV, store_cv_results=True, **keep)
    tuned = functools.partial(F.cross_validate, folds=2)
    # Programs are slow to compile, so no case is run in both ways.
    cases = {
        "leave-one-out": lambda: estimator(explicit, leave_one_out, y),
        "ridge under jit": lambda: function(explicit, functools.partial(tuned, F.ridge), y),
        "refusal": lambda: refusal(explicit),
    }
    if not cluster:
        lasso = functools.partial(jaxreg.LassoCV, alphas=GRID, cv=2, tol=1e-10, **keep)
        cases = {
            "ridge": lambda: function(auto, F.ridge, y, wrap=lambda solve: solve),
            "lasso": lambda: estimator(explicit, lasso, y),
            "wide": lambda: all_pairs_of_rows(auto),
            "gathering": lambda: gathering(auto),
            "targets": lambda: sharded_targets(explicit),
            "tpu": without_float64,
            "second device": on_second_device,
        }

    if not cluster and int(os.environ.get("JAXREG_DRAWS", "1")) > 1:
        groups = {"feature_groups": np.arange(COLUMNS) // 5}
        banded = functools.partial(jaxreg.BandedRidgeCV, cv=2, **groups)
        multinomial = functools.partial(F.multinomial, n_classes=3)
        cases |= {
            "logistic": lambda: estimator(auto, jaxreg.LogisticRegression, y > 3),
            "multinomial under jit": lambda: function(auto, multinomial, CLASSES),
            "poisson under jit": lambda: function(explicit, F.poisson, COUNTS),
            "groups": lambda: estimator(auto, lambda: jaxreg.GroupLasso(alpha=0.1, **groups), y),
            "bands": lambda: estimator(explicit, banded, y),
            "resampled ridge": lambda: resampled(explicit, jaxreg.Ridge()),
            "resampled lasso": lambda: resampled(auto, jaxreg.Lasso(0.1)),
        }

    report, seen = {}, set()
    for name, run in cases.items():
        outcome = run()
        programs = set(Path(dump).glob("*after_optimizations.txt")) - seen
        report[name] = {"outcome": outcome, "rows": most_rows_of_x(programs)}
        seen |= programs
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
