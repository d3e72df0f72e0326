"""Choosing alpha without folds, held against refits, derivatives and scikit-learn."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import LeaveOneOut

import jaxreg
from jaxreg import (
    ElasticNetCV,
    GeneralizedLinearEstimatorCV,
    LassoCV,
    LogisticRegressionCV,
    RidgeCV,
    datafits,
    penalties,
)
from tests.smooth_support import classification, count_data
from tests.support import (
    TALL,
    WIDE,
    assert_close,
    assert_same_model,
    both_shapes,
    counts,
    only_thorough,
    regression,
    slow,
    with_and_without_intercept,
)

GROUPS = [0, 1, 0, 1, 2, 2, 3, 3]
ALPHAS = [0.3, 0.1, 0.03]


def freedom_of(model, X, y, size=None):
    """Read the degrees of freedom off the difference between two criteria."""
    aic, bic = (clone(model).set_params(criterion=one).fit(X, y) for one in ("aic", "bic"))
    return (bic.criterion_path_ - aic.criterion_path_) / (np.log(size or len(y)) - 2)


@with_and_without_intercept
@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_the_lasso_agrees_with_LassoLarsIC_on_its_knots(criterion, fit_intercept):
    X, y = regression(noise=2)
    theirs = linear_model.LassoLarsIC(criterion, fit_intercept=fit_intercept).fit(X, y)
    model = LassoCV(alphas=theirs.alphas_, criterion=criterion, fit_intercept=fit_intercept)
    assert_close(model.fit(X, y).criterion_path_, theirs.criterion_)
    assert model.alpha_ == theirs.alpha_
    assert_same_model(model, theirs)
    assert model.best_score_ == -model.criterion_path_.min()


def test_the_prices_of_aicc_and_ebic():
    (X, y), (n_rows, n_features) = regression(), TALL
    fits = {
        name: LassoCV(alphas=10, criterion=name, store_path=True).fit(X, y)
        for name in ("aic", "aicc", "bic", "ebic")
    }
    aic, aicc, bic, ebic = (model.criterion_path_ for model in fits.values())
    k = np.count_nonzero(fits["aic"].coef_path_, axis=1)
    assert_close(aicc - aic, 2 * k * (k + 1) / (n_rows - k - 1))
    assert_close(ebic - bic, k * np.log(n_features))


@pytest.mark.parametrize(
    ("model", "shape", "targets"),
    [
        (RidgeCV([100.0, 1.0], penalty_factor=[0] + [1] * 7), TALL, ()),
        (RidgeCV([100.0, 1.0]), WIDE, ()),
        (ElasticNetCV(alphas=ALPHAS, standardize=True, bounds=(-0.2, 1)), TALL, ()),
        (ElasticNetCV(alphas=ALPHAS, l1_ratio=0.01), WIDE, ()),
        (jaxreg.GroupLassoCV(feature_groups=GROUPS, alphas=ALPHAS), TALL, ()),
        slow(jaxreg.MultiTaskElasticNetCV(alphas=ALPHAS), TALL, (2,)),
        slow(
            GeneralizedLinearEstimatorCV(None, penalties.SparseGroup(GROUPS), alphas=ALPHAS),
            TALL,
            (),
        ),
        slow(GeneralizedLinearEstimatorCV(None, penalties.MCP(8), alphas=ALPHAS), TALL, ()),
    ],
    ids=["ridge", "wide ridge", "net", "wide net", "groups", "tasks", "sparse groups", "mcp"],
)
def test_degrees_of_freedom_are_the_divergence_of_the_fit(model, shape, targets):
    X, y = regression(shape, targets, noise=2)
    model = clone(model).set_params(criterion="bic", alphas=model.alphas[1:2])
    # The fit's derivative in y lies in the span of the columns, so a basis of that is enough.
    basis = np.linalg.qr(np.c_[np.ones(len(y)), X]).Q[:, 1:]
    moves = np.kron(basis, np.eye(y[0].size)).T.reshape(-1, *y.shape)
    fitted = model.fit(X, y).predict(X)
    divergence = sum(
        np.vdot(move, model.fit(X, y + 1e-4 * move).predict(X) - fitted) for move in moves
    )
    assert freedom_of(model, X, y)[0] == pytest.approx(divergence / 1e-4, rel=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_unpenalised_logistic_model_has_the_aic_of_statsmodels(n_classes):
    from statsmodels.api import MNLogit

    X, y = classification(n_classes)
    theirs = MNLogit(y, np.c_[np.ones(len(y)), X]).fit(disp=False)
    model = LogisticRegressionCV(alphas=[1e-8, 0], criterion="aic").fit(X, y)
    assert_close(model.criterion_path_ + 2 * (n_classes - 1), [theirs.aic] * 2, 1e-5)


def test_a_gamma_model_has_pearsons_dispersion():
    from statsmodels.api import GLM, families

    X, y = count_data()
    theirs = GLM(y + 1, np.c_[np.ones(len(y)), X], families.Gamma(families.links.Log())).fit()
    model = jaxreg.GammaRegressorCV(alphas=[0.0], criterion="aic").fit(X, y + 1)
    assert_close(model.criterion_path_, [theirs.deviance / theirs.scale + 2 * TALL[1]], 1e-5)


@pytest.mark.parametrize("criterion", ["bic", "ebic"])
def test_wide_data_gives_a_small_model(criterion):
    X = np.random.default_rng(0).normal(size=(60, 300))
    model = LassoCV(criterion=criterion).fit(X[:, 1:], 2 * X[:, 1:4].sum(axis=1) + X[:, 0])
    assert model.coef_[:3].all()
    assert np.count_nonzero(model.coef_) <= 10


def test_one_spare_row_is_not_trusted_for_the_noise():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(32, 30)), rng.normal(size=32)
    design = np.c_[np.ones(32), X]
    noise = design @ np.linalg.lstsq(design, noise)[0] + 0.01 * noise  # as chance often has it
    model = LassoCV(criterion="ebic").fit(X, 3 * X[:, 0] - 3 * X[:, 1] + noise)
    assert model.coef_[:2].all()
    assert np.count_nonzero(model.coef_) <= 6


@pytest.mark.parametrize("kind", [LassoCV, RidgeCV])
def test_weights_are_repeated_rows(kind):
    (X, y), weight = regression(), counts(TALL[0])
    weighted = kind(criterion="aicc").fit(X, y, sample_weight=weight)
    repeated = kind(criterion="aicc").fit(X.repeat(weight, axis=0), y.repeat(weight))
    assert_close(weighted.criterion_path_, repeated.criterion_path_)


@both_shapes
def test_alo_is_exact_for_an_L2_penalty(shape):
    (X, y), weight = regression(shape), counts(shape[0])
    options = {"criterion": "alo", "store_cv_predictions": True, "rule": "1se"}
    model = ElasticNetCV(l1_ratio=0, alphas=[10, 1, 0.1], tol=1e-14, **options)
    model.fit(X, y, sample_weight=weight)
    ridge = RidgeCV(model.alphas_ * weight.sum(), **options).fit(X, y, sample_weight=weight)
    assert_close(model.criterion_path_, ridge.criterion_path_, 1e-5)
    assert_close(model.cv_predictions_, ridge.cv_predictions_, 1e-5)


def test_alo_of_the_lasso_is_leave_one_out_on_each_support():
    X, y = regression((30, 19), noise=2, seed=3)
    X[:, 3:] += X[:, :1]
    model = LassoCV(criterion="alo", store_path=True).fit(X, y)
    used = model.coef_path_ != 0
    assert (used[:-1] > used[1:]).any(), "Some feature must leave the path."
    for coef, found in zip(model.coef_path_, model.criterion_path_, strict=True):
        basis, residual = np.linalg.qr(np.c_[np.ones(30), X[:, coef != 0]]).Q, y - X @ coef
        left_out = (residual - residual.mean()) / (1 - (basis**2).sum(axis=1))
        assert found == pytest.approx(np.mean(left_out**2), rel=1e-6)


def test_alo_rules_out_a_lasso_that_nearly_interpolates():
    model = LassoCV(criterion="alo", store_path=True).fit(*regression(WIDE))
    crowded = np.count_nonzero(model.coef_path_, axis=1) > 2 / 3 * WIDE[0]
    assert crowded.any()
    assert np.isinf(model.criterion_path_).tolist() == crowded.tolist()


LONG = (150, 8)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (ElasticNetCV(alphas=ALPHAS), regression(LONG, noise=2)),
        (LogisticRegressionCV(alphas=[10, 3], l1_ratios=[0.5]), classification(2, LONG)),
        slow(LogisticRegressionCV(alphas=[10, 1]), classification(3, LONG)),
        slow(jaxreg.PoissonRegressorCV(alphas=ALPHAS), count_data(LONG)),
        slow(jaxreg.GroupLassoCV(feature_groups=GROUPS, alphas=ALPHAS), regression(LONG, noise=2)),
        slow(jaxreg.MultiTaskLassoCV(alphas=ALPHAS), regression(LONG, (2,), noise=2)),
        slow(GeneralizedLinearEstimatorCV(datafits.Huber(), alphas=ALPHAS), regression(LONG)),
    ],
    ids=["net", "logistic", "multinomial", "poisson", "groups", "tasks", "huber"],
)
def test_alo_is_near_true_leave_one_out(model, data):
    scores = clone(model).set_params(cv=LeaveOneOut()).fit(*data).cv_scores_
    found = clone(model).set_params(criterion="alo").fit(*data).criterion_path_
    np.testing.assert_allclose(found, -scores.reshape(*scores.shape[:2], -1).mean((0, 2)), 0.02)


@only_thorough
def test_alo_of_a_quantile_is_near_true_leave_one_out():
    X, y = regression((300, 8), noise=2)
    model = jaxreg.QuantileRegressorCV(quantile=[0.3, 0.5], alphas=[0.1, 0.03])
    scores = clone(model).set_params(cv=LeaveOneOut()).fit(X, y).cv_scores_
    found = model.set_params(criterion="alo").fit(X, y).criterion_path_
    np.testing.assert_allclose(found, -scores.mean(axis=0), 0.03)


def test_shared_factorisations_change_little_on_tall_data(monkeypatch):
    X, y = classification(2, (3000, 8))
    model = LogisticRegressionCV(alphas=np.geomspace(300, 3, 12), l1_ratios=[0.5], criterion="alo")
    shared = model.fit(X, y).criterion_path_
    monkeypatch.setattr("jaxreg._selection.criteria.fitted_path._SHARED_ERROR", 0)
    assert 0 < abs(shared / model.fit(X, y).criterion_path_ - 1).max() < 1e-4


@pytest.mark.parametrize("criterion", ["alo", "bic"])
def test_each_target_has_the_path_that_it_would_alone(criterion):
    X, Y = regression(targets=(2,))
    model = ElasticNetCV(l1_ratio=[0.5, 1], alphas=8, criterion=criterion, tol=1e-10)
    together = clone(model).set_params(alpha_per_target=True).fit(X, Y)
    assert together.criterion_path_.shape == (2, 8, 2)
    assert not hasattr(together, "cv_scores_")
    for target, y in enumerate(Y.T):
        alone = model.fit(sparse.csr_array(X), y)
        assert_close(together.criterion_path_[..., target], alone.criterion_path_, 1e-5)


@pytest.mark.parametrize("criterion", ["alo", "aic"])
def test_an_offset_that_X_spans_changes_nothing(criterion):
    X, y = count_data()
    model = jaxreg.PoissonRegressorCV(alphas=ALPHAS, criterion=criterion, tol=1e-12)
    model.set_params(penalty_factor=[0] + [1] * 7)
    plain = model.fit(X, y).criterion_path_
    assert_close(model.fit(X, y, offset=X[:, 0]).criterion_path_, plain, 1e-5)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LassoCV(criterion="gcv"), "criterion must be"),
        (LassoCV(criterion="alo", cv=3), "combined with cv"),
        (RidgeCV(criterion="aic", cv=3), "combined with cv"),
        (LassoCV(criterion="bic", rule="1se", scoring="r2"), "rule='1se' and scoring"),
        (RidgeCV(criterion="aic", store_cv_results=True), "store_cv_results"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*regression())


def test_weights_that_sum_to_one_are_refused():
    with pytest.raises(ValueError, match="mean of 1"):
        LassoCV(criterion="bic").fit(*regression(), sample_weight=np.full(TALL[0], 1 / TALL[0]))
