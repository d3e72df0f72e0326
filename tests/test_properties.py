"""What must hold for any data, over a few fixed shapes so that little is compiled."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.certificates import relative_gap, ridge_residual
from jaxreg import ElasticNet, Ridge
from tests.support import TALL, WIDE, assert_close, counts, regression

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**16)
data = st.builds(regression, st.sampled_from([TALL, WIDE]), seed=seeds, noise=st.floats(0, 3))
alphas = st.floats(-3, 1).map(lambda power: 10**power)
models = st.builds(Ridge, alphas) | st.builds(
    ElasticNet, alphas, l1_ratio=st.sampled_from([0.0, 0.5, 1.0]), positive=st.booleans()
)


@quick
@given(data, alphas, st.sampled_from([0.0, 1e-3, 0.5, 0.999, 1.0]), st.booleans())
def test_optimality(data, alpha, l1_ratio, coarse):
    X, y = data
    X = np.sign(X) if coarse else X  # ties, twins and constant columns
    model = ElasticNet(alpha, l1_ratio=l1_ratio).fit(X, y)
    assert relative_gap(X, y, model.coef_, model.intercept_, alpha, l1_ratio) < 1e-9
    model = Ridge(alpha).fit(X, y)
    assert ridge_residual(X, y, model.coef_, model.intercept_, alpha) < 1e-10


@quick
@given(data, models, seeds)
def test_order_and_shifts_do_not_matter(data, model, seed):
    X, y = data
    rng = np.random.default_rng(seed)
    rows, columns = map(rng.permutation, X.shape)
    moved = X[rows][:, columns] + rng.normal(0, 100, len(columns))
    assert_close(model.fit(moved, y[rows] - 50).coef_, model.fit(X, y).coef_[columns])


@quick
@given(data, models, st.floats(-8, 8))
def test_units_do_not_matter(data, model, power):
    (X, y), unit = data, 10**power
    coef = model.fit(X, y).coef_
    assert_close(model.set_params(alpha=model.alpha * unit**2).fit(X * unit, y * unit).coef_, coef)


@quick
@given(data, models, seeds)
def test_weights_are_repeats(data, model, seed):
    X, y = data
    weight = counts(len(y), seed)
    expected = model.fit(X.repeat(weight, axis=0), y.repeat(weight)).coef_
    assert_close(model.fit(X, y, weight).coef_, expected)


@quick
@given(data, models)
def test_a_batch_equals_single_fits(data, model):
    X, y = data
    targets = np.array([y, 0 * y, 1e3 * y[::-1]])
    for coef, target in zip(model.fit(X, targets.T).coef_, targets, strict=True):
        assert_close(coef, model.fit(X, target).coef_)
