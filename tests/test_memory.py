"""Problems that cannot fit in memory, or in the range of floats, are refused plainly."""

import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import LeaveOneOut

from jaxreg import BandedRidgeCV, Lasso, LassoCV, LogisticRegression, Ridge, RidgeCV
from jaxreg._design import memory
from jaxreg._runtime import room
from tests.support import TIGHT, assert_close, both_shapes, regression, run_python

both_layouts = pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])

UNDER_A_CAP = """
import resource, tracemalloc
import numpy as np
from scipy import sparse
import jaxreg
from jaxreg import functional

small = np.random.default_rng(0).normal(size=(50, 5))
jaxreg.Lasso().fit(small, small[:, 0] * 9)
X, y = np.broadcast_to(np.float32(1), (12_000, 12_000)), np.arange(12_000.0) % 2
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29, resource.getrlimit(resource.RLIMIT_AS)[1]))

tracemalloc.start()
for fit in (
    jaxreg.Ridge().fit,
    jaxreg.RidgeCV(cv=3).fit,
    jaxreg.Lasso().fit,
    jaxreg.LassoCV().fit,
    jaxreg.LogisticRegression().fit,
    jaxreg.lasso_path,
    lambda X, y: functional.ridge(X, y, 1.0),
    lambda X, y: jaxreg.RidgeCV().fit(sum(sparse.eye_array(len(y), k=k) for k in range(4)), y),
):
    try:
        fit(X, y)
    except MemoryError as error:
        print(error)
print(tracemalloc.get_traced_memory()[1])
print(jaxreg.Ridge().fit(sparse.eye_array(len(y)), y).coef_[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Needs a limit on address space.")
def test_refusal_under_a_cap():
    *messages, peak, coef = run_python(UNDER_A_CAP).splitlines()
    assert len(messages) == 8
    for message in messages:
        assert "12000 rows by 12000 features needs at least" in message
        assert "ulimit -v" in message
        assert "fewer features" in message
    assert "cv=5" in messages[-1]
    assert int(peak) < 2**24
    assert float(coef) == pytest.approx(0.25)


def test_refusal_without_a_cap():
    with pytest.raises(MemoryError, match=r"needs at least [\d,.]+ GiB"):
        RidgeCV().fit(sum(sparse.eye_array(10**6, k=k) for k in range(2)), np.arange(10**6))


def test_refusal_on_a_device(use_device, monkeypatch):
    use_device("gpu")
    stats = {"bytes_limit": 1000, "bytes_in_use": 900}
    device = SimpleNamespace(platform="gpu", memory_stats=lambda: stats)
    monkeypatch.setattr(memory, "device_of", lambda _: device)
    monkeypatch.setattr(memory, "WORTH_ASKING", 0)
    with pytest.raises(MemoryError, match="is free on"):
        Ridge().fit(*regression())


@pytest.mark.parametrize(
    ("line", "folder", "limit", "used"),
    [
        ("0::/a/b", "a", "memory.max", "anon"),
        ("4:memory:/a/b", "memory/a", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_limit_of_an_enclosing_control_group(tmp_path, line, folder, limit, used):
    (tmp_path / "own").write_text(f"3:cpu:/a\n{line}\n")
    (tmp_path / folder / "b").mkdir(parents=True)
    (tmp_path / folder / "b" / limit).write_text("max\n")
    (tmp_path / folder / limit).write_text("1000\n")
    (tmp_path / folder / "memory.stat").write_text(f"file 500\n{used} 300\n")
    assert list(room._cgroup_room(tmp_path, tmp_path / "own")) == [700]


@both_layouts
@both_shapes
@pytest.mark.parametrize(("unit", "fault"), [(1e160, "large"), (1e-170, "small")])
@pytest.mark.parametrize(
    "model", [Lasso(), LassoCV(), Ridge(), RidgeCV(), LogisticRegression()], ids=str
)
def test_squares_out_of_range(model, unit, fault, shape, layout):
    X, y = regression(shape)
    y = 1.0 * (y > np.median(y))
    with pytest.raises(ValueError, match=f"^X.* too {fault} .* Rescale"):
        clone(model).fit(layout(X * unit), y)
    if not isinstance(model, LogisticRegression):
        with pytest.raises(ValueError, match=f"^y.* too {fault} .* Rescale"):
            clone(model).fit(layout(X), y * unit)


@both_layouts
@both_shapes
@pytest.mark.parametrize(
    "model", [Ridge(), RidgeCV(), BandedRidgeCV(), Lasso(0.1), LogisticRegression()], ids=str
)
def test_columns_too_small_to_square_are_negligible(model, shape, layout):
    X, y = regression(shape)
    y, bump = 1.0 * (y > np.median(y)), np.exp(-np.linspace(0, 9, len(y)))
    units = [1e-155, 1e-170, 1e-310, *[1e-9, 1e-100, 1e-153] * ("Ridge" in str(model))]
    coef = clone(model).fit(layout(np.c_[X, np.outer(bump, units)]), y).coef_.ravel()
    assert_close(coef, np.r_[clone(model).fit(X, y).coef_.ravel(), np.zeros(len(units))], 1e-3)


def test_a_fold_for_each_row_takes_memory_linear_in_the_rows():
    X, y = regression((1200, 5))
    options = {"scoring": "neg_mean_squared_error", "store_cv_predictions": True}
    options["alphas"] = [0.1, 1, 10]
    tracemalloc.start()
    try:
        model = RidgeCV(cv=LeaveOneOut(), **options).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5000 * len(y)
    assert_close(model.cv_predictions_, RidgeCV(**options).fit(X, y).cv_predictions_)


def test_bands_with_a_fold_for_each_row():
    X, y = regression((130, 5))
    model = BandedRidgeCV(cv=LeaveOneOut()).fit(X, y)
    errors = linear_model.RidgeCV(model.alpha_, store_cv_results=True).fit(X, y).cv_results_
    assert_close(-model.cv_scores_, errors[:, 0])


ON_FOUR_DEVICES = """
from types import SimpleNamespace
import jax, numpy as np
jax.config.update("jax_num_cpu_devices", 4)
from jaxreg._design import memory
from jaxreg._problems.smooth_folds import SmoothFolds
from jaxreg._design.data import Data, make_design

X, ones = np.ones((4000, 100), np.float32), jax.numpy.ones(4000)
rows = jax.NamedSharding(jax.make_mesh((4,), ("rows",)), jax.P("rows"))
gpu = SimpleNamespace(platform="gpu", memory_stats=lambda: {"bytes_limit": X.nbytes // 2})
memory.device_of, memory.WORTH_ASKING = lambda _: gpu, 0
for placed in jax.device_put(X, rows), jax.device_put(X):
    data = Data(make_design(placed, ones, False), ones[None], ones, False)
    try:
        print(SmoothFolds.require_memory(data, 1, 1))
    except MemoryError:
        print("refused")
"""


def test_a_device_is_charged_its_share_of_x():
    assert run_python(ON_FOUR_DEVICES).split() == ["None", "refused"]


@both_layouts
@pytest.mark.parametrize("moved", ["X", "y"])
def test_a_fold_far_from_the_other_rows(moved, layout):
    X, y = regression((90, 8))
    (X[:, 0] if moved == "X" else y)[30:] += 1e9
    alphas, train, test = [0.3, 0.01], np.arange(20), np.arange(20, 30)
    ours = LassoCV(alphas=alphas, cv=[(train, test)], tol=1e-14).fit(layout(X), y)
    models = [linear_model.Lasso(alpha, **TIGHT).fit(X[train], y[train]) for alpha in alphas]
    expected = [np.mean((model.predict(X[test]) - y[test]) ** 2) for model in models]
    assert_close(ours.mse_path_.ravel(), expected, 1e-5)
