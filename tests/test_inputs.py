"""Data and parameters: what is accepted, what is copied, and what errors say."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.utils.class_weight import compute_class_weight

from jaxreg._inputs import (
    check_features,
    check_labels,
    check_offset,
    check_targets,
    check_weights,
    class_weights,
)
from jaxreg._inputs.parameters import RULES, check_parameters, check_scalar
from jaxreg.exceptions import DataConversionWarning

X = np.arange(12.0).reshape(4, 3)


class Tensor:
    """An array of some other library, which speaks only DLPack."""

    def __init__(self, array):
        self.dtype = array.dtype
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("array", [X, X.T, X[::2, ::-1], X.astype(np.float32)])
@pytest.mark.parametrize("wrap", [np.asarray, Tensor, lambda a: pd.DataFrame(a, copy=False)])
def test_floats_are_not_copied(array, wrap):
    values, names = check_features(wrap(array))
    assert np.shares_memory(values, array)
    assert values.dtype == array.dtype
    assert names is None


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        *[(X.astype(kind), np.float64) for kind in (np.int8, object, ">f8", np.longdouble)],
        *[(X.astype(kind), np.float32) for kind in (np.float16, jnp.bfloat16)],
        (X.tolist(), np.float64),
        (np.ma.array(X), np.float64),
        (pd.DataFrame(X).astype({0: "category", 1: object}), np.float64),
        (pl.DataFrame(X.astype(np.float32)), np.float32),
    ],
)
def test_conversions(data, dtype):
    values = check_features(data).values
    assert type(values) is np.ndarray
    assert values.dtype == dtype
    assert_array_equal(values, X)


def test_jax_arrays_stay_in_jax():
    array = jnp.asarray(X)
    assert check_features(array).values is array
    for narrow in (array.astype(jnp.bfloat16), Tensor(array.astype(jnp.bfloat16))):
        values = check_features(narrow).values
        assert isinstance(values, jax.Array)
        assert values.dtype == np.float32


def test_huge_values_are_finite():
    check_features(np.full((4, 2), 3e38, np.float32))


@pytest.mark.parametrize(
    "frame", [pd.DataFrame, lambda d: pd.DataFrame(d).convert_dtypes(), pl.DataFrame]
)
def test_frames(frame):
    values, names = check_features(frame({"a": [1, 2], "b": [True, False], "c": [0.5, 1.5]}))
    assert_array_equal(values, np.array([[1, 1, 0.5], [2, 0, 1.5]]), strict=True)
    assert_array_equal(names, np.array(["a", "b", "c"], dtype=object), strict=True)
    for bad, message in [([1, None], "NaN"), ([True, None], "NaN"), (["x", "y"], "text")]:
        with pytest.raises(ValueError, match=f"X, column 'b'.*{message}"):
            check_features(frame({"a": [1, 2], "b": bad}))


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_sparse_input_is_made_canonical_and_left_alone(layout, dtype):
    data, indices = np.array([100, 1, 100, 2], dtype), np.array([1, 0, 1, 0], np.int32)
    matrix = {
        "csr": lambda: sparse.csr_matrix((data, indices, [0, 3, 4])),
        "csc": lambda: sparse.csc_array((data, indices, [0, 3, 4])).T,
        "coo": lambda: sparse.coo_array((data, ([0, 0, 0, 1], indices))),
    }[layout]()
    values = check_features(matrix).values
    assert type(values) is sparse.csr_array
    assert_array_equal(values.data, [1, 200, 2])
    assert_array_equal(values.indices, [0, 1, 0])
    assert_array_equal(matrix.data, [100, 1, 100, 2])
    assert_array_equal(indices, [1, 0, 1, 0])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.where(X == 5, np.nan, X), "X, column 2, row 1, contains NaN"),
        (sparse.csc_array(np.where(X == 5, np.inf, X)), "column 2, row 1, contains infinity"),
        (np.ma.masked_equal(X, 5), "column 2, row 1, is masked"),
        ([[1, "a"]], "column 1.*text"),
        ([[1, None]], "column 1.*missing"),
        ([[1, pd.NA]], "column 1.*missing"),
        ([[1, 2], [3]], "same length"),
        (X + 1j, "Complex"),
        (pd.DataFrame({"z": [1j]}), "Complex.*'z'"),
        (pd.DataFrame({"day": pd.to_datetime(["2020-01-01"])}), "'day'"),
        (pd.DataFrame({"kind": pd.Categorical(["a"])}), "'kind'.*text"),
        (pl.DataFrame(X).lazy(), "Collect"),
        (X[0], "Reshape"),
        (X[:0], "0 sample"),
        (pd.DataFrame(), "0 sample"),
        (pl.DataFrame(), "0 sample"),
    ],
)
def test_bad_features(data, message):
    with pytest.raises(ValueError, match=message):
        check_features(data)


def test_targets():
    assert check_targets(X[:, :1], 4, multi_output=True).shape == (4, 1)
    assert check_targets(pl.Series([1, 2]), 2, multi_output=False).dtype == np.float64
    with pytest.warns(DataConversionWarning) as caught:
        assert check_targets(X[:, :1], 4, multi_output=False).shape == (4,)
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match=r"y, column 'b', row 0"):
        check_targets(pd.DataFrame({"a": [1], "b": [np.nan]}), 1, multi_output=True)
    with pytest.raises(ValueError, match="5 and 4"):
        check_targets(X, 5, multi_output=True)


@pytest.mark.parametrize(
    "labels", [["b", "a", "b"], [True, False, True], [7, -1, 7], [2.0, 1.0, 2.0]]
)
@pytest.mark.parametrize(
    "wrap", [list, pd.Series, pd.Categorical, pd.array, pl.Series, lambda y: np.array(y, object)]
)
def test_labels_come_back_as_given(labels, wrap):
    classes, codes = check_labels(wrap(labels), 3)
    assert_array_equal(codes, [1, 0, 1])
    assert repr(classes[codes].tolist()) == repr(labels)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0.5, 1], "continuous"),
        (["a", "a"], "one class, 'a'"),
        (["a", np.nan], "row 1.*missing"),
        (pd.array(["a", None]), "row 1.*missing"),
        (pl.Series(["a", None]), "row 1.*missing"),
        (np.array(["a", 1], object), "one type"),
        (np.eye(2), "1d array"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        check_labels(y, 2)


def test_weights_and_offsets():
    assert_array_equal(check_weights(2, 3), np.full(3, 2.0), strict=True)
    assert_array_equal(check_offset(jnp.ones(3), 3), np.ones(3), strict=True)
    for bad in ([1, -1], [0, 0], [1, np.nan], [1], [[1], [1]], ["a", "b"]):
        with pytest.raises(ValueError, match="sample_weight"):
            check_weights(bad, 2)


@pytest.mark.parametrize("class_weight", ["balanced", {"a": 3}, {"a": 1, "b": 2, "c": 0, "d": 9}])
@pytest.mark.parametrize("weight", [None, np.arange(1.0, 7)])
def test_class_weights(class_weight, weight):
    y = np.array(list("abbccc"))
    classes, codes = check_labels(y, 6)
    per_class = compute_class_weight(class_weight, classes=classes, y=y, sample_weight=weight)
    expected = per_class[codes] * (1 if weight is None else weight)
    assert_allclose(class_weights(class_weight, classes, codes, weight), expected)
    with pytest.raises(ValueError, match="not in class_weight"):
        class_weights({"A": 2}, classes, codes, weight)


@pytest.mark.parametrize(
    "name",
    [
        *(f"{model}{cv}" for model in ("Ridge", "Lasso", "ElasticNet") for cv in ("", "CV")),
        *("LogisticRegression", "LogisticRegressionCV", "RidgeClassifier", "RidgeClassifierCV"),
        *("PoissonRegressor", "lasso_path", "enet_path"),
    ],
)
def test_every_scikit_learn_parameter_has_a_rule(name):
    parameters = inspect.signature(getattr(linear_model, name)).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    assert defaults.keys() <= RULES.keys()
    check_parameters({k: v for k, v in defaults.items() if v not in ("warn", "deprecated")})


def test_parameters():
    check_parameters({"alpha": np.arange(2), "C": np.inf, "alphas": 0.5, "tol": jnp.float32(1)})
    bad = {
        "alpha": [-1, np.nan, np.inf, "1", None, [1, -1], [[1], [1, 2]]],
        "alphas": [0, [], [[1.0]]],
        "l1_ratio": [1.5, [0.5, 2]],
        "C": [0, np.nan],
        "cv": [1, "5", 2.5],
        "max_iter": [0, 1.5, True],
        "class_weight": ["auto", {0: -1}],
        "solver": ["magic", np.ones(2)],
        "fit_intercept": ["no"],
    }
    for name, values in bad.items():
        for value in values:
            with pytest.raises(ValueError, match=f"{name} must be .*; got"):
                check_parameters({name: value})
    assert check_scalar("alpha", np.float32(2)) == 2.0
    with pytest.raises(ValueError, match="alpha must be a single number"):
        check_scalar("alpha", [1, 2])
