"""The route that accelerators take, one program with static shapes, run on the CPU."""

import numpy as np
import pytest
from sklearn.base import clone

from jaxreg import ElasticNet, LassoCV, Ridge, RidgeCV
from tests.support import TALL, WIDE, assert_close, counts, regression

pytestmark = pytest.mark.solver
KEEP = {"store_path": True, "store_cv_predictions": True}
COMPARED = {"alpha_", "coef_", "intercept_", "cv_scores_", "coef_path_", "cv_predictions_"}
RIDGES = [Ridge(), Ridge(0), RidgeCV(**KEEP), RidgeCV(cv=2, **KEEP)]


@pytest.mark.parametrize(
    ("platform", "shape", "model"),
    [
        *(("gpu", shape, model) for shape in (TALL, WIDE) for model in RIDGES),
        ("tpu", TALL, RidgeCV(**KEEP)),
        ("tpu", WIDE, Ridge()),
        ("gpu", TALL, LassoCV(alphas=8, cv=2, tol=0, **KEEP)),
        ("tpu", (20, 100), ElasticNet(0.1)),
    ],
    ids=str,
)
def test_results_equal_the_hosts(platform, shape, model, use_settings):
    X, y = regression(shape)
    X[:, -1] = X[:, 0]
    weight = counts(len(y))
    X = X.astype(np.float32) if platform == "tpu" else X
    expected = clone(model).fit(X, y, weight)
    use_settings(platform)
    model = clone(model).fit(X, y, weight)
    for name in COMPARED & vars(expected).keys():
        assert_close(
            getattr(model, name), getattr(expected, name), 1e-3 if platform == "tpu" else 1e-8
        )
    for name, value in vars(expected).items():
        assert type(getattr(model, name)) is type(value), name
    np.testing.assert_array_equal(abs(model.coef_) > 0, abs(expected.coef_) > 0)
