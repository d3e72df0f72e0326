"""The routes that accelerators take, run on the CPU."""

import functools
import re
import threading

import jax
import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from threadpoolctl import threadpool_limits

from jaxreg import (
    BandedRidgeCV,
    ElasticNet,
    LassoCV,
    LogisticRegression,
    LogisticRegressionCV,
    Ridge,
    RidgeCV,
)
from jaxreg import functional as F
from jaxreg._inputs import streaming
from jaxreg._objective import resident_smooth_loss
from jaxreg._runtime import parallel, resident
from jaxreg._runtime.devices import fitting, platform_of, settings_for
from jaxreg._solvers import curvature
from jaxreg.testing import as_device
from tests.support import (
    TALL,
    WIDE,
    assert_close,
    assert_same_model,
    counts,
    only_thorough,
    regression,
    slow,
)

KEEP = {"store_path": True, "store_cv_predictions": True}
COMPARED = {"alpha_", "coef_", "intercept_", "cv_scores_", "coef_path_", "cv_predictions_"}
RIDGES = [Ridge(), Ridge(0), RidgeCV(**KEEP), RidgeCV(cv=2, **KEEP)]


@pytest.mark.parametrize(
    ("platform", "shape", "model"),
    [
        *(("gpu", shape, model) for shape in (TALL, WIDE) for model in RIDGES),
        slow("tpu", TALL, RidgeCV(**KEEP)),
        ("tpu", WIDE, Ridge()),
        ("gpu", TALL, LassoCV(alphas=8, cv=2, tol=0, **KEEP)),
        ("tpu", (20, 100), ElasticNet(0.1)),
    ],
    ids=str,
)
def test_results_equal_the_hosts(platform, shape, model, use_device):
    X, y = regression(shape)
    X[:, -1] = X[:, 0]
    weight = counts(len(y))
    X = X.astype(np.float32) if platform == "tpu" else X
    expected = clone(model).fit(X, y, weight)
    use_device(platform)
    model = clone(model).fit(X, y, weight)
    for name in COMPARED & vars(expected).keys():
        assert_close(
            getattr(model, name), getattr(expected, name), 1e-3 if platform == "tpu" else 1e-8
        )
    for name, value in vars(expected).items():
        assert type(getattr(model, name)) is type(value), name
    np.testing.assert_array_equal(abs(model.coef_) > 0, abs(expected.coef_) > 0)


@pytest.mark.parametrize("fit", [Ridge().fit, functools.partial(F.ridge, alphas=1.0)])
def test_a_tpu_refuses_float64(fit, use_device):
    use_device("tpu")
    with pytest.raises(ValueError, match=r"float64.*astype\('float32'\).*default_device\('cpu'\)"):
        fit(*regression())


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int64])
def test_a_tpu_takes_integers_that_float32_holds(dtype, use_device):
    X, y = regression(WIDE)
    X = X.astype(dtype)
    expected = Ridge().fit(X, y)
    use_device("tpu")
    model = Ridge().fit(X, y)
    assert model.coef_.dtype == np.float32
    assert_close(model.predict(X), expected.predict(X.astype(float)), 1e-4)
    with pytest.raises(ValueError, match="TPU"):
        Ridge().fit(X + np.int64(2**24), y)


def test_as_device_is_a_scope_that_jit_sees():
    X, y = regression()
    platforms = []
    traced = jax.jit(lambda: platforms.append(platform_of()))
    traced()
    with as_device("gpu"):
        assert not settings_for(X, y).host_arrays
        traced()
        with as_device("tpu"):
            traced()
        traced()
    assert platforms == ["cpu", "gpu", "tpu"]
    assert settings_for(X, y).host_arrays
    with pytest.raises(ValueError, match="'gpu' or 'tpu'"), as_device("cuda"):
        pass


@only_thorough
@pytest.mark.parametrize("name", ["hitters", "ames", "tecator", "riboflavin", "spambase"])
@pytest.mark.parametrize("kind", [LassoCV, RidgeCV, LogisticRegressionCV])
def test_real_data_give_the_model_of_the_host(name, kind, load):
    X, y = (load(name)[key] for key in "Xy")
    y = y > np.median(y) if kind is LogisticRegressionCV else y
    expected = kind().fit(X, y)
    with as_device("gpu"):
        model = kind().fit(X, y)
    assert model.alpha_ == pytest.approx(expected.alpha_)
    assert_same_model(model, expected, 1e-6)


def test_a_fit_on_a_tpu_cannot_make_float64(use_device):
    use_device("tpu")
    with jax.enable_x64(True), fitting(np.ones((2, 2), np.float32)):
        assert (jax.numpy.ones(2) * np.ones(2)).dtype == np.float32


@pytest.mark.parametrize(
    ("solver", "x64"),
    [
        *((solver, False) for solver in (F.ridge, F.lasso, F.elastic_net)),
        *((solver, False) for solver in (F.logistic, F.multinomial, F.poisson)),
        (F.ridge, True),
        (F.logistic, True),
    ],
)
def test_solvers_lower_for_accelerators(solver, x64, use_device):
    use_device("tpu" if x64 else "gpu")
    shapes = TALL, (TALL[0], 3), (2,)
    with jax.enable_x64(x64):
        export = jax.export.export(jax.jit(solver), platforms=["cuda", "tpu"])
        program = export(
            *(jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes)
        ).mlir_module()
    calls = " ".join(re.findall(r"custom_call @(\w+)", program))
    assert "cusolver" in calls
    assert not re.search("callback|lapack", calls)
    assert not re.search(r"stablehlo\.(send|recv|infeed|outfeed)", program)
    products = re.findall(r"stablehlo\.dot_general.*", program)
    assert products
    assert all("precision = [HIGHEST, HIGHEST]" in product for product in products)
    # In JAX's 64-bit mode Python's numbers are float64, but they may not widen the data.
    assert not re.search(rf"[<x]{TALL[0]}x[\dx]*f64>" if x64 else "f64>", program)


def test_the_pools_threads_share_the_scope_of_the_fit():
    def scope(_):
        config = jax.config
        return (
            threading.current_thread().name[:6],
            config.jax_default_device,
            config.jax_enable_x64,
            config.jax_default_matmul_precision,
        )

    device = jax.devices("cpu")[-1]
    with threadpool_limits(2), jax.default_device(device), fitting(np.ones((2, 2))):
        seen = set(parallel.parallel_map(scope, range(4), np.inf))
    assert seen == {("jaxreg", device, True, "highest")}


class Foreign:
    """An array of another library, which offers only DLPack."""

    def __init__(self, array):
        self.dtype = f"foreign.{array.dtype}"
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize(("dtype", "kind"), [("float32", np.ndarray), ("bfloat16", jax.Array)])
def test_fits_what_comes_through_dlpack(dtype, kind):
    X, y = (jax.numpy.asarray(array, dtype) for array in regression())
    expected = Ridge().fit(np.asarray(X, np.float32), np.asarray(y, np.float32))
    model = Ridge().fit(Foreign(X), Foreign(y))
    assert isinstance(model.coef_, kind)
    assert_same_model(model, expected, 1e-6)
    assert_close(model.predict(Foreign(X)), expected.predict(np.asarray(X, np.float32)), 1e-6)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (LassoCV(alphas=8, cv=2, **KEEP), TALL),
        (LassoCV(alphas=4, eps=0.1, cv=2, **KEEP), (20, 100)),
        (ElasticNet(0.1, penalty_factor=[0, 0, 1, 1, 1, 1, 1, 1], standardize=True), TALL),
        (LogisticRegressionCV(alphas=[3, 1], l1_ratios=[1], cv=2, **KEEP), (20, 100)),
        (LogisticRegression(alpha=0), TALL),
        *((model, shape) for shape in (TALL, WIDE) for model in RIDGES[1:]),
        (BandedRidgeCV(cv=2), TALL),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_gpu_serves_the_eager_driver(model, shape, shrink, monkeypatch):
    """X stays on the device, whose stages give the host's model in the host's number of rounds."""
    X, y = regression(shape, noise=4)
    y = np.digitize(y, np.quantile(y, [0.3, 0.6])) if is_classifier(model) else y
    expected, stages, stage = clone(model).fit(X, y), [], resident._stage
    shrink(least_resident=0)
    monkeypatch.setattr(curvature, "_LEAST_OFFLOADED", 0)
    monkeypatch.setattr(resident_smooth_loss, "_LEAST_RESIDENT_SET", 0)
    monkeypatch.setattr(resident_smooth_loss, "_LEAST_ROWS", 8)  # The last block is then short.
    monkeypatch.setattr(resident, "_stage", lambda *args: stages.append(args[0]) or stage(*args))
    with as_device("gpu"):
        model = clone(model).fit(X, y)
    assert stages
    for name in COMPARED & vars(expected).keys():
        assert_close(getattr(model, name), getattr(expected, name), 1e-5)
    if getattr(expected, "n_iter_", None) is not None:
        assert np.max(model.n_iter_) <= np.max(expected.n_iter_) + 2


def test_a_small_working_set_comes_to_the_host(shrink):
    X, y = regression((20, 100))
    model = LogisticRegressionCV(alphas=[3, 1], l1_ratios=[1], cv=2, **KEEP)
    expected = clone(model).fit(X, y > np.median(y))
    shrink(least_resident=0)
    with as_device("gpu"):
        assert_close(model.fit(X, y > np.median(y)).coef_path_, expected.coef_path_, 1e-5)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float16, jax.numpy.bfloat16])
def test_a_narrow_X_lies_on_the_gpu_as_it_is(dtype, shrink, monkeypatch):
    X, y = regression()
    X = (40 * X.clip(0, 3)).astype(dtype)
    expected, seen, stage = ElasticNet().fit(X, y), set(), resident._stage

    def record(function, *arguments):
        seen.update(a.dtype for a in jax.tree.leaves(arguments) if isinstance(a, jax.Array))
        return stage(function, *arguments)

    shrink(least_resident=0)
    monkeypatch.setattr(streaming, "_SMALL_ENTRIES", 0)
    monkeypatch.setattr(resident, "_stage", record)
    with as_device("gpu"):
        assert_same_model(ElasticNet().fit(X, y), expected, 1e-6)
    assert seen == {X.dtype}
