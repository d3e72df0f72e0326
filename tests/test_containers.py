"""X in sparse data frames, in pinned host memory, and under a trace."""

import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import jaxreg
from jaxreg import Lasso, Ridge, functional
from jaxreg._inputs import check_features
from tests.support import assert_close, assert_same_model, regression

X, y = regression()


def dummies(n_rows, n_levels):
    rng = np.random.default_rng(0)
    table = {"age": rng.normal(size=n_rows), "town": rng.integers(n_levels, size=n_rows)}
    return pd.get_dummies(pd.DataFrame(table), columns=["town"], sparse=True)


def test_a_frame_of_sparse_columns_stays_sparse():
    frame = dummies(40_000, 500)
    target = frame["age"].to_numpy()
    model = Lasso(0.1).fit(frame[:600], target[:600])  # Imports would count as memory.
    tracemalloc.start()
    try:
        model.fit(frame, target).predict(frame)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < frame.size  # an eighth of its size as floats


def test_sparse_columns_give_the_dense_model():
    frame = dummies(len(y), 6)
    frame["ones"] = pd.arrays.SparseArray(np.where(X[:, 0] > 0, 1, X[:, 0]), fill_value=1)
    frame["count"] = pd.arrays.SparseArray(np.arange(len(y)) % 3)
    frame["nullable"] = pd.array(np.arange(len(y)) % 5)
    frame = frame.iloc[::-1, [1, 0, *range(2, frame.shape[1])]]
    dense = np.column_stack([np.asarray(column, float) for _, column in frame.items()])
    assert_close(check_features(frame).values.toarray(), dense, 0)
    model = Ridge().fit(frame, y)
    assert model.feature_names_in_.tolist() == frame.columns.tolist()
    assert_close(model.predict(frame), Ridge().fit(dense, y).predict(dense))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_frame_made_from_a_sparse_matrix(dtype):
    matrix = sparse.csr_array(X.clip(2) - 2, dtype=dtype)
    values = check_features(pd.DataFrame.sparse.from_spmatrix(matrix)).values
    assert values.dtype == dtype
    assert_close(values.toarray(), matrix.toarray(), 0)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pd.arrays.SparseArray([1, np.nan, 0]), "column 'odd', row 1, contains NaN"),
        (pd.arrays.SparseArray([1, 0, np.inf], fill_value=0), "column 'odd', row 2, contains inf"),
        (list("abc"), "column 'odd', holds text"),
    ],
    ids=["missing", "infinite", "text"],
)
def test_faults_among_sparse_columns_are_named(column, message):
    frame = pd.get_dummies(list("abc"), sparse=True).assign(odd=column)
    with pytest.raises(ValueError, match=message):
        Ridge().fit(frame, [1, 2, 3])


def pinned(array):
    array = jnp.asarray(array)
    return jax.device_put(array, array.sharding.with_memory_kind("pinned_host"))


def test_jax_arrays_in_pinned_memory():
    with jax.enable_x64(True):
        arrays = [pinned(array) for array in (X, y, np.ones(len(y)))]
    model = Ridge().fit(*arrays)
    assert_same_model(model, Ridge().fit(X, y), 1e-12)
    expected, single = Ridge().fit(X, y).predict(X), pinned(X)
    model.fit(single, y)
    assert_close(model.predict(single), expected, 1e-5)
    assert_close(jax.jit(model.predict)(single), expected, 1e-5)
    assert_close(functional.ridge(single, pinned(y), 1.0).coef, model.coef_, 1e-5)


class PinnedTensor:
    """Reports CUDA's or ROCm's pinned memory, as a PyTorch tensor does after `pin_memory()`."""

    def __init__(self, array, device):
        self.array, self.dtype, self.device = array, array.dtype, device

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


@pytest.mark.parametrize("device", [3, 11], ids=["cuda", "rocm"])
def test_tensors_in_pinned_memory(device):
    model = Ridge().fit(PinnedTensor(X, device), PinnedTensor(y, device))
    assert_close(model.predict(PinnedTensor(X, device)), Ridge().fit(X, y).predict(X), 0)


@pytest.mark.parametrize(
    "name", [one for one in jaxreg.__all__ if hasattr(getattr(jaxreg, one), "fit")]
)
def test_a_traced_fit_points_to_the_functional_solvers(name):
    model = getattr(jaxreg, name)()
    target = np.c_[y, y] if name.startswith("MultiTask") else 1.0 * (y > y.mean())
    arguments = {"X": X, "y": target, "sample_weight": np.ones(len(y))}
    for traced, value in arguments.items():
        with pytest.raises(TypeError, match=rf"{traced} is traced.*jaxreg\.functional"):
            jax.jit(lambda value, key=traced: model.fit(**arguments | {key: value}).coef_)(value)


@pytest.mark.parametrize(
    "fit",
    [
        lambda t: Ridge(t).fit(X, y),
        lambda t: Lasso(bounds=(-t, t)).fit(X, y),
        lambda t: jaxreg.lasso_path(X, y, alphas=[t]),
        lambda t: jaxreg.bootstrap(Ridge(), X * t, y),
    ],
    ids=["alpha", "bounds", "path", "bootstrap"],
)
def test_so_does_a_traced_parameter(fit):
    with pytest.raises(TypeError, match=r"jaxreg\.functional"):
        jax.eval_shape(jax.grad(fit), 1.0)
