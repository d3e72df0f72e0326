"""The estimators among scikit-learn's tools, and in other processes and threads."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import jaxreg
from jaxreg import (
    BandedRidgeCV,
    ElasticNet,
    ElasticNetCV,
    Lasso,
    LassoCV,
    LogisticRegression,
    LogisticRegressionCV,
    PoissonRegressor,
    PoissonRegressorCV,
    Ridge,
    RidgeClassifier,
    RidgeClassifierCV,
    RidgeCV,
)
from tests.smooth_support import binary_and_multinomial, classification, tight_logistic
from tests.support import (
    SCALE,
    WIDE,
    assert_close,
    assert_same_model,
    counts,
    reference,
    regression,
    run_python,
)


class CoxOfTimes(jaxreg.CoxRegressor):
    """scikit-learn's checks pass one column as y, which this takes for the times of events."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, self.outcomes(y), sample_weight)

    def score(self, X, y):
        return super().score(X, self.outcomes(y))

    @staticmethod
    def outcomes(y):
        return y if y is None else np.c_[abs(np.asarray(y)), np.ones(len(np.asarray(y)))]


REGRESSORS = [
    Ridge(),
    RidgeCV(),
    RidgeCV(cv=3),
    Lasso(0.1),
    ElasticNet(0.1),
    LassoCV(alphas=8, cv=3),
    ElasticNetCV(alphas=8, cv=3, l1_ratio=[0.5, 1.0]),
]
CLASSIFIERS = [
    LogisticRegression(),
    LogisticRegressionCV(Cs=3, cv=3),
    RidgeClassifier(),
    RidgeClassifierCV(),
]
# Every estimator belongs here, but those with groups, which test_multi_task.py checks.
ESTIMATORS = [
    *REGRESSORS,
    *CLASSIFIERS,
    PoissonRegressor(),
    PoissonRegressorCV(alphas=4, cv=3),
    BandedRidgeCV(cv=3),
    jaxreg.LinearRegression(),
    jaxreg.GammaRegressor(),
    jaxreg.TweedieRegressor(power=1.5),
    jaxreg.QuantileRegressor(),
    jaxreg.QuantileRegressorCV(alphas=2, cv=2),
    CoxOfTimes(alpha=0.1, ties="breslow"),  # As in R, Efron's weights are not repeated rows.
]
if SCALE > 1:  # Their twins above share all their code.
    ESTIMATORS += [
        jaxreg.GammaRegressorCV(alphas=2, cv=2),
        jaxreg.TweedieRegressorCV(power=1.5, alphas=2, cv=2),
    ]

with pytest.warns(UserWarning, match="does not inherit"):
    every_check = parametrize_with_checks(ESTIMATORS)


@pytest.fixture(params=REGRESSORS, ids=repr)
def model(request):
    return clone(request.param)


@every_check
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_parameters_and_defaults_are_scikit_learns(model):
    ours, theirs = type(model)().get_params(), type(reference(model))().get_params()
    theirs = {name: value for name, value in theirs.items() if value not in ("deprecated", "warn")}
    theirs |= {"alphas": None} if isinstance(model, RidgeCV) else {}  # Its grid follows the data.
    assert {name: ours[name] for name in theirs} == theirs


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("targets", [(), (1,), (3,)], ids=str)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_attributes_have_scikit_learns_shapes_and_types(model, targets, fit_intercept, dtype):
    if targets == (3,) and hasattr(model, "eps"):
        targets = ()  # Only ours take several.
    X, y = (array.astype(dtype) for array in regression(targets=targets))
    expected = reference(model.set_params(fit_intercept=fit_intercept))
    expected.set_params(**{"tol": 1e-3} if hasattr(expected, "tol") else {}).fit(X, y)
    model.fit(X, y)
    for name, theirs in vars(expected).items():
        if name.endswith("_") and theirs is not None:
            ours = getattr(model, name)
            assert np.shape(ours) == np.shape(theirs), name
            assert isinstance(ours, np.ndarray) == isinstance(theirs, np.ndarray), name
            assert np.asarray(ours).dtype.kind == np.asarray(theirs).dtype.kind, name
    assert model.predict(X).shape == expected.predict(X).shape
    assert model.coef_.dtype == model.predict(X).dtype == dtype


def test_a_subclass_may_show_fewer_parameters():
    class Fixed(Ridge):
        def __init__(self, alpha=1.0, **others):
            super().__init__(alpha, standardize=True, **others)

    X, y = regression()
    assert Fixed().get_params() == {"alpha": 1.0}
    assert_same_model(clone(Fixed(2.0)).fit(X, y), Ridge(2.0, standardize=True).fit(X, y))


def test_a_subclass_may_predict_from_x_alone():
    class Constant(Ridge):
        def predict(self, X):
            return np.full(len(X), y.mean())

    class Undecided(LogisticRegression):
        def decision_function(self, X):
            return np.zeros(len(X))

    class Certain(LogisticRegression):
        def predict(self, X):
            return np.ones(len(X), int)

    X, y = regression()
    assert Constant().score(X, y) == pytest.approx(0)
    assert Certain().score(X, np.arange(60) % 3) == pytest.approx(1 / 3)
    assert_close(Undecided().predict_proba(X), np.full((60, 2), 0.5))
    assert Undecided()._commit(classes_=np.array([3, 7])).predict(X).tolist() == [3] * 60


def test_grid_search_over_a_pipeline_in_two_processes():
    X, y = regression()
    grid = {"elasticnet__alpha": [0.01, 0.3], "elasticnet__l1_ratio": [0.2, 1.0]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), last), grid, cv=3, n_jobs=n_jobs).fit(X, y)
        for last, n_jobs in ((ElasticNet(), 2), (reference(ElasticNet()), 1))
    )
    assert_close(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


@pytest.mark.parametrize("selector", [SelectFromModel, RFE])
@pytest.mark.parametrize(
    "model", [Ridge(), Lasso(0.01), ElasticNet(0.01), ElasticNetCV(l1_ratio=1.0, cv=3)], ids=repr
)
def test_feature_selection(selector, model):
    X, y = regression()
    ours, theirs = (selector(one).fit(X, y).get_support() for one in (model, reference(model)))
    np.testing.assert_array_equal(ours, theirs)


@binary_and_multinomial
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(LogisticRegression(), tight_logistic()), (RidgeClassifier(), reference(RidgeClassifier()))],
    ids=["logistic", "ridge"],
)
def test_calibration(n_classes, ours, theirs):
    X, y = classification(n_classes)
    ours, theirs = (CalibratedClassifierCV(one, cv=3).fit(X, y) for one in (ours, theirs))
    assert_close(ours.predict_proba(X), theirs.predict_proba(X), 1e-6)


@pytest.mark.parametrize("kind", [RidgeCV, LassoCV])
def test_weights_and_groups_are_routed(kind):
    X, y = regression()
    metadata = {"sample_weight": counts(len(y)) + 0.5, "groups": np.arange(len(y)) % 7}
    with sklearn.config_context(enable_metadata_routing=True):
        model = kind(alphas=[1, 0.1], cv=GroupKFold(3)).set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=True)
        outcome = cross_validate(
            make_pipeline(model), X, y, cv=2, params=metadata, return_estimator=True
        )
    half = slice(len(y) // 2)
    model.fit(X[half], y[half], **{name: value[half] for name, value in metadata.items()})
    assert_close(outcome["estimator"][1][-1].cv_scores_, model.cv_scores_)


def test_groups_for_an_outer_splitter_pass_by_an_inner_one(model):
    X, y = regression()
    groups, cv = np.arange(len(y)) % 7, GroupKFold(2)
    expected = cross_validate(model, X, y, cv=cv, groups=groups)["test_score"]
    with sklearn.config_context(enable_metadata_routing=True):
        routed = cross_validate(model, X, y, cv=cv, params={"groups": groups})["test_score"]
    assert_close(routed, expected, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_jax_arrays_give_jax_arrays(model, dtype):
    X, y = (array.astype(dtype) for array in regression())
    with jax.enable_x64(dtype is np.float64):
        predicted = model.fit(jnp.array(X), jnp.array(y), jnp.ones(len(y))).predict(jnp.array(X))
    for array in (model.coef_, model.intercept_, predicted):
        assert isinstance(array, jax.Array)
        assert array.dtype == dtype
    assert isinstance(model.predict(X), np.ndarray)
    assert_same_model(model, clone(model).fit(X, y), 1e-12)


def test_a_new_process_loads_and_refits_without_scikit_learn_or_global_changes(tmp_path):
    X, y = regression()
    models = [clone(model).fit(X, y) for model in REGRESSORS]
    models.append(Lasso().fit(jnp.array(X), y))
    (tmp_path / "saved").write_bytes(pickle.dumps((X, y, models)))
    code = """if True:
        import pickle, sys, jax, numpy as np
        settings = dict(jax.config.values)
        X, y, models = pickle.load(open(sys.argv[1], "rb"))
        assert all(type(model.coef_) is np.ndarray for model in models)
        for model in models[:-1]:
            assert np.abs(model.predict(X) - model.fit(X, y).predict(X)).max() < 1e-12
        assert jax.config.values == settings and jax.numpy.ones(1).dtype == "float32"
        assert "sklearn" not in sys.modules
    """
    run_python(code, tmp_path / "saved")


def test_threads_and_repeats_give_the_same_bits():
    def fit(model):
        model = clone(model).fit(*regression(WIDE))
        return model.coef_.tobytes(), np.asarray(getattr(model, "cv_scores_", 0)).tobytes()

    expected = list(map(fit, REGRESSORS))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit, REGRESSORS * 3)) == expected * 3
