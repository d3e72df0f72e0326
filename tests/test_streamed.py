"""An X that is read in blocks gives the plain fit, and is never copied."""

import tracemalloc

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import ShuffleSplit

from jaxreg import (
    BandedRidgeCV,
    ElasticNetCV,
    GroupLasso,
    Lasso,
    LassoCV,
    LogisticRegression,
    LogisticRegressionCV,
    PoissonRegressor,
    Ridge,
    RidgeCV,
    functional,
)
from jaxreg._design import dense as dense_design
from jaxreg._design import memory
from jaxreg._design import streamed as streamed_design
from jaxreg._inputs import check_features, finite, streaming
from jaxreg._problems import quadratic_folds
from jaxreg._runtime import room
from jaxreg._runtime import streamed as streamed_matrix
from jaxreg._runtime.streamed import Streamed
from tests.support import TALL, WIDE, assert_close, assert_same_model, counts, regression

SHAPES = pytest.mark.parametrize("shape", [TALL, (20, 600)], ids=["tall", "wide"])
LASSO_CV = LassoCV(alphas=6, eps=0.1, cv=3, tol=1e-12)


@pytest.fixture
def stream(monkeypatch):
    """Return a function after which even a tiny X is streamed, in blocks of so many entries."""

    def start(entries=64):
        monkeypatch.setattr(streaming, "_SMALL_ENTRIES", 0)
        monkeypatch.setattr(streamed_design.StreamedDesign, "dense_entries", 2 * entries)
        for module in (streamed_matrix, finite, dense_design, streamed_design):
            monkeypatch.setattr(module, "BLOCK_ENTRIES", entries)

    return start


@pytest.fixture
def mapped(tmp_path):
    def write(X):
        np.save(tmp_path / "X.npy", X)
        return np.load(tmp_path / "X.npy", mmap_mode="r")

    return write


@pytest.fixture
def sent_blocks(monkeypatch):
    """Record the blocks that are multiplied on the device."""
    blocks, multiply = [], streamed_design._on_device

    def record(product, stored, *others):
        blocks.append(stored)
        return multiply(product, stored, *others)

    monkeypatch.setattr(streamed_design, "_on_device", record)
    return blocks


def integers(shape):
    """Return int8 columns whose differences and squares would overflow, and one constant."""
    X, y = regression(shape)
    X[:, -1] = 1
    return np.clip(40 * X, -128, 127).astype(np.int8), y


def test_what_is_streamed(tmp_path):
    shape = (2**12, 2**11 + 1)
    file = np.memmap(tmp_path / "X", np.float32, "w+", shape=shape)
    narrow = np.zeros(shape, np.int8)
    for X in (file, np.asarray(file).T, narrow, narrow.view(bool)):
        assert np.shares_memory(check_features(X).values.stored, X)
    assert check_features(pd.DataFrame(narrow, copy=False)).values.stored.dtype == np.int8
    for X in (file[1:-1], narrow[1:-1], np.zeros(shape, np.float32)):
        assert type(check_features(X).values) is np.ndarray


@SHAPES
@pytest.mark.parametrize(
    "model",
    [
        Ridge(),
        Ridge(0),
        Ridge(fit_intercept=False),
        RidgeCV([1e2, 1e4, 1e6]),
        RidgeCV([1e2, 1e4, 1e6], cv=3, scoring="neg_mean_absolute_error"),
        Ridge(standardize=True),
        Lasso(),
        Lasso(relax=True, positive=True),
        Lasso(fit_intercept=False, standardize=True, alpha=0.1),
        GroupLasso(),
        BandedRidgeCV(cv=2),
        LASSO_CV,
        ElasticNetCV(alphas=4, eps=0.1, cv=ShuffleSplit(3, random_state=0), tol=1e-12),
    ],
    ids=lambda model: str(model)[:30],
)
def test_streamed_equals_plain(model, shape, stream, mapped):
    X, y = integers(shape)
    weight = counts(len(y))
    expected = clone(model).fit(X.astype(float), y, weight)
    stream()
    model = clone(model).fit(mapped(X), y, weight)
    assert_same_model(model, expected)
    assert_close(model.predict(X), X @ expected.coef_ + expected.intercept_)
    if hasattr(model, "cv_scores_"):
        assert_close(model.cv_scores_, expected.cv_scores_, 1e-5)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    ("stored", "fitted"),
    [
        *((kind, np.float64) for kind in (bool, np.uint8, np.int64, ">f8", np.longdouble)),
        *((kind, np.float32) for kind in (np.float16, jnp.bfloat16)),
    ],
)
def test_dtypes(stored, fitted, order, stream):
    X, y = regression(WIDE, targets=(2,))
    X = (10 * np.maximum(X, 0)).astype(stored, order=order)
    expected = RidgeCV().fit(X.astype(float), y)
    stream()
    assert isinstance(check_features(X).values, Streamed)
    model = RidgeCV().fit(X, y)
    assert model.coef_.dtype == model.intercept_.dtype == model.predict(X).dtype == fitted
    assert_same_model(model, expected, 1e-6 if fitted is np.float32 else 1e-10)
    assert_close(model.predict(X), expected.predict(X.astype(float)), 1e-5)
    solution = functional.ridge(X, y, expected.alpha_)
    assert_close(solution.coef, expected.coef_, 1e-6)


def test_a_loss_that_needs_a_copy(stream):
    X, y = integers(TALL)
    expected = LogisticRegression().fit(X.astype(float), y > np.median(y))
    stream()
    assert_same_model(LogisticRegression().fit(X, y > np.median(y)), expected)


@SHAPES
@pytest.mark.parametrize(
    "model",
    [
        LogisticRegressionCV(alphas=[300, 30], l1_ratios=[1], cv=2, tol=1e-10),
        LogisticRegression(alpha=30, fit_intercept=False, standardize=True, tol=1e-10),
        PoissonRegressor(l1_ratio=0.5, tol=1e-10),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_smooth_loss_streams_what_it_cannot_copy(model, shape, stream, mapped, monkeypatch):
    X, y = integers(shape)
    y = np.digitize(y, np.quantile(y, [0.3, 0.6]))
    expected = clone(model).fit(X.astype(float), y)
    stream(1024)
    for module in ("_design.streamed", "_objective.streamed_smooth_loss"):
        monkeypatch.setattr(f"jaxreg.{module}.is_affordable", lambda size: size <= X.size)
    assert_same_model(clone(model).fit(mapped(X), y), expected)


def test_a_streamed_hessian_that_cannot_be_held_is_refused(stream, monkeypatch):
    X, y = integers((20, 600))
    stream(1024)
    for module in (memory, room):
        monkeypatch.setattr(module, "WORTH_ASKING", 0)
        monkeypatch.setattr(module, "host_room", lambda: iter([(8 * X.size, "here")]))
    with pytest.raises(MemoryError, match="20 rows by 600 features"):
        LogisticRegression(l1_ratio=1e-6).fit(X, y > np.median(y))


@pytest.mark.parametrize("order", ["C", "F"])
def test_bad_values_are_located(order, stream, mapped):
    X, y = regression()
    stream()
    with pytest.raises(ValueError, match=r"X, column 2, has values too small"):
        Lasso(standardize=True).fit(
            mapped(np.asarray(X * np.where(np.arange(8) == 2, 1e-170, 1), order=order)), y
        )
    X = X.astype(np.float16, order=order)
    X[41, 5] = np.inf
    with pytest.raises(ValueError, match="X, column 5, row 41, contains infinity"):
        Lasso().fit(X, y)


@pytest.mark.parametrize(
    ("shape", "model"),
    [
        ((20_000, 200), LASSO_CV),
        ((20_000, 200), RidgeCV()),
        ((300, 20_000), RidgeCV(cv=3)),
        ((600, 20_000), LassoCV(alphas=3, eps=0.7, cv=2)),
        ((150, 40_000), LassoCV(alphas=2, eps=0.7, cv=[(np.arange(100), np.arange(100, 150))])),
        ((10_000, 200), PoissonRegressor()),
        ((400, 20_000), PoissonRegressor(alpha=0.4, l1_ratio=1)),
    ],
    ids=[
        "tall lasso",
        "leave-one-out",
        "wide ridge",
        "wide lasso",
        "few rows",
        "tall poisson",
        "wide poisson",
    ],
)
def test_no_copy_is_made(shape, model, stream, monkeypatch):
    X = np.random.default_rng(0).integers(0, 3, shape, np.int8)
    y = X[:, :3].sum(axis=1) + np.random.default_rng(1).normal(size=len(X))
    y = abs(y) if isinstance(model, PoissonRegressor) else y
    stream(2**15)
    for module in ("_design.streamed", "_objective.streamed_smooth_loss"):
        monkeypatch.setattr(f"jaxreg.{module}.is_affordable", lambda size: size <= X.size)
    clone(model).fit(X, y)  # Compiling allocates too.
    tracemalloc.start()
    try:
        clone(model).fit(X, y).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * X.size  # a copy in float32


@pytest.mark.parametrize("model", [LASSO_CV, Lasso(), RidgeCV(cv=3)], ids=str)
def test_a_tall_file_is_read_once(model, stream, mapped, monkeypatch):
    X, y = regression()
    stream()
    monkeypatch.setattr(quadratic_folds, "_CHEAP_GRAM", -64)  # In memory, no Gram matrix would pay.
    reads, read = np.zeros(X.shape, int), streamed_design.StreamedDesign._stored

    def counted(design, rows, features):
        reads[rows, features] += 1
        return read(design, rows, features)

    monkeypatch.setattr(streamed_design.StreamedDesign, "_stored", counted)
    clone(model).fit(mapped(X), y)
    assert (reads == 1).all()


@SHAPES
@pytest.mark.parametrize("platform", ["gpu", "tpu"])
@pytest.mark.parametrize("model", [RidgeCV([1e2, 1e4]), LASSO_CV], ids=["ridge", "lasso"])
def test_blocks_go_to_a_device_that_is_too_small(
    model, platform, shape, stream, use_device, shrink, sent_blocks
):
    X, y = integers(shape)
    weight = counts(len(y)) + 1
    expected = clone(model).fit(X.astype(float), y, weight)
    stream(8)
    use_device(platform)
    shrink(chunk_bytes=X.size)
    assert_same_model(clone(model).fit(X, y, weight), expected)
    assert sum(block.size for block in sent_blocks) >= X.size
    assert {block.dtype for block in sent_blocks} == {X.dtype}


def test_only_what_exceeds_the_device_stays_on_the_host(stream, use_device, shrink, sent_blocks):
    X, y = integers(TALL)
    expected = Ridge().fit(X, y)
    stream()
    use_device("gpu")
    assert_same_model(Ridge().fit(X, y), expected)
    assert not sent_blocks
    shrink(chunk_bytes=X.size)
    assert_same_model(Ridge().fit(X.astype(float), y), expected)
    assert sent_blocks
