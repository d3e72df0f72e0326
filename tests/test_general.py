"""Every loss with every penalty, through `GeneralizedLinearEstimator(CV)` and `F.solve`."""

import pickle

import jax
import numpy as np
import pytest
from scipy import sparse, special
from sklearn import linear_model, metrics
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.utils import estimator_checks

import jaxreg
from jaxreg import GeneralizedLinearEstimator as Estimator
from jaxreg import GeneralizedLinearEstimatorCV as EstimatorCV
from jaxreg import functional as F
from jaxreg.datafits import Gamma, Logistic, Multinomial, Poisson, Squared
from jaxreg.penalties import L1, L2, ElasticNet, Group
from tests.general_support import LOSSES, Huber, SparseGroup, independent_fit
from tests.group_support import LABELS
from tests.smooth_support import classification, count_data
from tests.support import (
    TALL,
    WIDE,
    assert_close,
    assert_same_model,
    both_shapes,
    counts,
    regression,
    slow,
)
from tests.test_derivatives import assert_matches_differences

GROUPS = LABELS[TALL]
DATAFITS = [Squared(), Logistic(), Multinomial(), Poisson(), Gamma(), Huber()]
every_loss = pytest.mark.parametrize("datafit", DATAFITS, ids=str)
OFFSET = np.sin(np.arange(TALL[0])) / 2


def data_for(datafit, shape=TALL):
    if datafit.classifies:
        return classification(2 + datafit.couples_outputs, shape)
    if isinstance(datafit, Poisson | Gamma):
        X, y = count_data(shape)
        return X, y + 0.5 * isinstance(datafit, Gamma)
    return regression(shape, noise=2)


def assert_model(model, expected, tol=1e-5):
    assert_close(model.coef_, expected[0], tol)
    np.testing.assert_allclose(model.intercept_, expected[1], atol=10 * tol)


@every_loss
@pytest.mark.parametrize("penalty", [L1(), L2(), ElasticNet(0.4), Group(GROUPS)], ids=str)
def test_every_pair_matches_an_independent_optimiser(datafit, penalty):
    (X, y), weight, alpha = data_for(datafit), counts(TALL[0]), 0.06
    l1, labels = alpha * penalty.l1_ratio, None
    if isinstance(penalty, Group):
        l1, labels = alpha * np.bincount(GROUPS) ** 0.5, GROUPS
    expected = independent_fit(
        datafit, X, y, l1, alpha * (1 - penalty.l1_ratio), labels, weight, OFFSET
    )
    assert_model(Estimator(datafit, penalty, alpha=alpha).fit(X, y, weight, OFFSET), expected)


@pytest.mark.parametrize("datafit", [Logistic(), Poisson(), Multinomial()], ids=str)
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_group_paths_on_a_working_set(datafit, layout):
    X, y = data_for(datafit, (40, 150))
    labels = np.random.default_rng(0).permutation(150) // 3
    model = EstimatorCV(datafit, Group(labels), alphas=5, eps=0.2, cv=2, store_path=True)
    model.fit(layout(X), y)
    assert not model.coef_path_[0].any()
    just_below = Estimator(datafit, Group(labels), alpha=0.999 * model.alphas_[0]).fit(X, y)
    assert just_below.coef_.any()
    for alpha, coef in zip(model.alphas_[1:], model.coef_path_[1:], strict=True):
        exact = Estimator(datafit, Group(labels), alpha=alpha).fit(X, y)
        assert_close(coef, exact.coef_, 2e-2)
        # The optimality conditions, in NumPy.
        w, targets = np.atleast_2d(exact.coef_), np.eye(3)[y].T if datafit.couples_outputs else y
        linear = w @ X.T + np.reshape(exact.intercept_, (-1, 1))
        gradient = LOSSES[type(datafit).__name__](targets, linear)[1] @ X / len(y) / alpha / 3**0.5
        size, length = (np.bincount(labels, (a**2).sum(axis=0)) ** 0.5 for a in (gradient, w))
        assert size.max() < 1 + 1e-7
        used = length[labels] > 0
        assert_close(-gradient[:, used], w[:, used] / length[labels][used], 1e-7)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_gamma_is_tuned_as_scikit_learn_tunes_it(layout):
    (X, y), alphas = data_for(Gamma()), [10, 1, 0.1, 0.01]
    exact = linear_model.GammaRegressor(solver="newton-cholesky", tol=1e-12)
    search = GridSearchCV(exact, {"alpha": alphas}, scoring="neg_mean_gamma_deviance", cv=KFold(3))
    search.fit(X, y)
    model = EstimatorCV(Gamma(), L2(), alphas=alphas, cv=3, tol=1e-9).fit(layout(X), y)
    assert_close(model.cv_scores_.mean(axis=0), search.cv_results_["mean_test_score"], 1e-6)
    assert_same_model(model, search.best_estimator_, 1e-7)
    assert_close(model.predict(X), search.predict(X), 1e-7)
    assert model.score(X, y) == pytest.approx(
        metrics.d2_tweedie_score(y, search.predict(X), power=2)
    )


@pytest.mark.parametrize(
    ("datafit", "penalty", "shape"),
    [
        (Gamma(), ElasticNet(0.5), TALL),
        (Gamma(), L2(), WIDE),
        (Squared(), Group(GROUPS), TALL),
        (Multinomial(), Group(GROUPS), TALL),
        (Huber(), SparseGroup(GROUPS), TALL),
    ],
    ids=lambda value: type(value).__name__,
)
def test_derivatives_match_finite_differences(datafit, penalty, shape, x64):
    X, y = data_for(datafit, shape)
    arguments = {"X": X, "alphas": np.array(0.05), "sample_weight": np.linspace(0.5, 2, len(y))}
    arguments |= {} if datafit.classifies else {"y": y}
    arguments |= {"delta": np.array(1.3)} if isinstance(datafit, Huber) else {}
    arguments |= {"weights": np.arange(1.0, 5) / 2} if isinstance(penalty, Group) else {}

    def fit(y=y, delta=None, weights=None, **others):
        own = {"datafit": datafit if delta is None else Huber(delta)}
        own["penalty"] = penalty if weights is None else Group(GROUPS, weights)
        return F.solve(y=y, **own, **others)[:2]

    assert_matches_differences(fit, arguments)


@pytest.mark.parametrize("wrap", [lambda tune: tune, slow(jax.jit)], ids=["eager", "jit"])
def test_a_loss_and_a_penalty_from_outside_are_tuned_and_traced(wrap, x64):
    (X, y), alphas = data_for(Huber()), np.array([0.3, 0.1, 0.03])
    own = {"datafit": Huber(1.0), "penalty": SparseGroup(GROUPS)}
    model = EstimatorCV(**own, alphas=alphas, cv=2, tol=1e-8).fit(X, y)

    # Plain proximal steps, on centred columns.
    centred, coef, level = X - X.mean(axis=0), np.zeros(8), 0.0
    step, blocks = len(y) / np.linalg.norm(centred, 2) ** 2, jaxreg.penalties.Blocks(GROUPS)
    for _ in range(3000):
        slope = np.clip(centred @ coef + level - y, -1, 1) / len(y)
        descent, level = coef - step * slope @ centred, level - slope.sum() / 2
        coef = own["penalty"].prox(descent[None], step * model.alpha_, blocks)[0]
    assert_model(model, (coef, level - X.mean(axis=0) @ coef), 1e-7)
    assert 0 < np.count_nonzero(model.coef_) < 8

    def tune(X, y, **own):
        return F.cross_validate(F.solve, X, y, alphas, folds=2, tol=1e-8, **own)

    traced = wrap(tune)(X, y, **own)
    assert traced.converged
    assert_close(traced.scores, model.cv_scores_, 1e-6)
    assert_close(traced.solution.predict(X), model.predict(X), 1e-7)


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_an_outside_loss_does_not_depend_on_units(scale):
    X, y = data_for(Huber())
    expected = Estimator(Huber(), alpha=0.1).fit(X, y)
    model = Estimator(Huber(scale), alpha=0.1 * scale).fit(X, y * scale)
    assert_close(model.coef_ / scale, expected.coef_, 1e-7)


@pytest.mark.parametrize("datafit", [Squared(), Logistic(), Gamma()], ids=str)
@pytest.mark.parametrize("penalty", [L1(), Group(GROUPS)], ids=["l1", "group"])
def test_relax_refits_the_support(datafit, penalty):
    X, y = data_for(datafit)
    model = Estimator(
        datafit, penalty, alpha={Squared: 0.8, Logistic: 0.05, Gamma: 0.12}[type(datafit)]
    )
    support = model.fit(X, y).coef_ != 0
    assert 0 < support.sum() < 8
    expected = independent_fit(datafit, X[:, support], y, 0.0)
    model.set_params(relax=True).fit(X, y)
    assert not model.coef_[~support].any()
    assert_close(model.coef_[support], expected[0], 1e-5)


@pytest.mark.parametrize("datafit", [Logistic(), Gamma()], ids=str)
def test_the_options_reach_a_smooth_group_model(datafit):
    (X, y), factor = data_for(datafit), np.array([0, 1, 1, 1, np.inf, 1, 1, 1])
    penalty = Group(GROUPS, {0: 1, 1: 2, 2: 1, 3: 0.5})
    model = Estimator(datafit, penalty, alpha=0.05, penalty_factor=factor, standardize=True)
    kept, labels = np.isfinite(factor), np.where(factor == 0, 4, GROUPS)
    scale, l1 = X.std(axis=0)[kept], 0.05 * np.array([1, 2, 1, 0.5, 0])
    coef, _ = independent_fit(datafit, X[:, kept] / scale, y, l1, labels=labels[kept])
    assert_close(model.fit(X, y).coef_[kept], coef / scale, 1e-5)
    assert model.coef_[4] == 0

    drawn = jaxreg.bootstrap(model, X, y, n_resamples=2, random_state=0)
    assert_close(drawn.coef[1], clone(model).fit(X, y, drawn.counts[1]).coef_, 1e-7)


@pytest.mark.parametrize(
    "model",
    [
        jaxreg.Lasso(0.1),
        jaxreg.GroupLasso(0.1, feature_groups=GROUPS),
        jaxreg.Ridge(),
        jaxreg.ElasticNetCV(alphas=3, store_cv_predictions=True),
        jaxreg.RidgeCV(store_cv_predictions=True),
        jaxreg.RidgeCV(cv=3, scoring="neg_mean_absolute_error", store_cv_predictions=True),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_squared_loss_takes_an_offset(model):
    X, y = regression()
    expected, model = clone(model).fit(X, y - OFFSET), clone(model).fit(X, y, offset=OFFSET)
    assert_same_model(model, expected)
    assert_close(model.predict(X, OFFSET), expected.predict(X) + OFFSET)
    if hasattr(model, "cv_scores_"):
        assert_close(model.cv_scores_, expected.cv_scores_)
        assert_close(model.cv_predictions_, expected.cv_predictions_ + OFFSET)

    column = clone(model).set_params(offset_column=-1)
    if hasattr(model, "feature_groups"):
        column.feature_groups = np.append(GROUPS, 0)
    assert_close(column.fit(np.c_[X, OFFSET], y).coef_, np.append(expected.coef_, 1))


def test_parameters_reach_into_the_datafit_and_the_penalty():
    (X, y), penalty = data_for(Huber()), ElasticNet(0.5)
    model = Estimator(Huber(), penalty, alpha=0.1)
    assert model.get_params()["penalty__l1_ratio"] == 0.5
    changed = clone(model).set_params(penalty__l1_ratio=1.0, datafit__delta=1e3)
    assert penalty.l1_ratio == 0.5
    changed = pickle.loads(pickle.dumps(changed.fit(X, y)))
    assert_same_model(changed, jaxreg.Lasso(0.1).fit(X, y))


def test_a_datafit_of_classes_makes_a_classifier():
    X, y = data_for(Logistic())
    labels = np.array(["no", "yes"])[y]
    expected = jaxreg.LogisticRegression().fit(X, labels)
    for datafit, alpha in (Logistic(), 1), (Multinomial(), 2):
        model = Estimator(datafit, L2(), alpha=alpha / len(y)).fit(X, labels)
        assert is_classifier(model)
        assert_close(model.predict_proba(X), expected.predict_proba(X))
        np.testing.assert_array_equal(model.predict(X), expected.predict(X))
    assert not hasattr(Estimator(), "predict_proba")


@pytest.mark.parametrize(
    "model", [Estimator(alpha=0.01), Estimator(Multinomial(), L2(), alpha=0.01)]
)
@pytest.mark.parametrize(
    "check", ["check_estimators_pickle", "check_set_params", "check_fit_idempotent"]
)
def test_scikit_learns_protocols(model, check):
    getattr(estimator_checks, check)("GeneralizedLinearEstimator", model)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (Estimator(Gamma()), [1, 0, 2], "zero or less such as 0 in row 1"),
        (Estimator(Logistic()), [0, 1, 2], "3 classes.*Multinomial"),
        (Estimator("gamma"), [1, 2, 3], "datafit must be one such as"),
        (Estimator(penalty=L1), [1, 2, 3], "penalty must be one such as"),
        (Estimator(penalty=ElasticNet(2)), [1, 2, 3], "l1_ratio must be"),
        (Estimator(penalty=Group(), bounds=(0, 1)), [1, 2, 3], "bounds .* each coefficient apart"),
        (Estimator(penalty=Group([0, 1])), [1, 2, 3], "2 labels, but X has 3"),
    ],
)
def test_refusals(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(3), y)


@pytest.mark.usefixtures("x64")
class TestFunctional:
    @pytest.mark.parametrize("datafit", [Squared(), Multinomial(), Poisson()], ids=str)
    def test_predict_and_a_warm_start(self, datafit):
        (X, y), own = data_for(datafit), {"datafit": datafit, "penalty": ElasticNet(0.5)}
        cold, model = F.solve(X, y, 0.1, **own), Estimator(**own, alpha=0.1).fit(X, y)
        expected = model.predict_proba(X) if datafit.classifies else model.predict(X)
        assert_close(cold.predict(X), expected)
        assert_close(F.solve(X, y, [1, 0.1], **own).predict(X)[:, 1], expected, 1e-2)
        warm = F.solve(X, y, 0.1, start=cold, **own)
        assert_close(warm.coef, cold.coef)
        assert warm.n_iter == 1 < cold.n_iter or datafit.is_quadratic

    @both_shapes
    def test_leave_one_out_equals_a_fold_for_each_row(self, shape):
        (X, y), alphas = regression(shape), np.array([10.0, 0.5])

        def scores(alphas, folds="loo"):
            return F.cross_validate(F.ridge, X, y, alphas, folds=folds).scores.mean(axis=0)

        assert_close(scores(alphas), scores(alphas, np.arange(len(y))))
        if shape == TALL:
            gradient = jax.jit(jax.grad(lambda alphas: scores(alphas).sum()))(alphas)
            assert_close(gradient, (scores(alphas + 1e-4) - scores(alphas - 1e-4)) / 2e-4, 1e-6)
            with pytest.raises(NotImplementedError, match="X has no derivative"):
                jax.grad(
                    lambda X: F.cross_validate(F.ridge, X, y, alphas, folds="loo").scores.sum()
                )(X)


@pytest.mark.parametrize("column", [False, True])
def test_a_callable_scorer_adds_the_offset_once_in_leave_one_out(column):
    def score(model, X, y, offset):
        return -((model.predict(X, offset) - y) ** 2).mean()

    X, y = regression()
    expected, model = jaxreg.RidgeCV().fit(X, y - OFFSET), jaxreg.RidgeCV(scoring=score)
    if column:
        model.set_params(offset_column=0).fit(np.c_[OFFSET, X], y)
    else:
        model.fit(X, y, offset=OFFSET)
    assert_close(model.cv_scores_, expected.cv_scores_)


def test_a_classifiers_own_link_gives_its_probabilities_and_scores(x64):
    class Probit(jaxreg.datafits.Datafit):
        classifies = True

        def loss(self, y, eta):
            return -jax.scipy.special.log_ndtr((2 * y - 1) * eta)

        def mean(self, eta):
            return jax.scipy.special.ndtr(eta)

    X, y = data_for(Logistic())
    tuning = {"alphas": [0.1], "cv": [(np.arange(60),) * 2], "scoring": "neg_log_loss", "tol": 1e-9}
    model = EstimatorCV(Probit(), L2(), **tuning).fit(X, y)
    expected = special.ndtr(X @ model.coef_ + model.intercept_)
    assert_close(model.predict_proba(X)[:, 1], expected)
    assert_close(F.solve(X, y, 0.1, datafit=Probit(), penalty=L2()).predict(X), expected)
    assert model.cv_scores_.item() == pytest.approx(-metrics.log_loss(y, expected))


@pytest.mark.parametrize("penalty", [L1(), Group(GROUPS)], ids=["l1", "group"])
def test_a_loss_that_is_straight_on_most_rows_takes_few_steps(penalty):
    X, y = data_for(Huber())
    assert Estimator(Huber(), penalty, alpha=1e-3).fit(X, 100 * y).n_iter_ < 60
    assert Estimator(Huber(), penalty).fit(X, 0 * y + 3).intercept_ == pytest.approx(3)


def test_a_python_float_is_a_parameter_with_a_derivative(x64):
    def fit(delta):
        return F.solve(*data_for(Huber()), np.array([0.1]), datafit=Huber(delta), tol=1e-12)

    expected = (fit(1.0001).coef - fit(0.9999).coef).sum() / 2e-4
    np.testing.assert_allclose(
        jax.grad(lambda delta: fit(delta).coef.sum())(1.0), expected, rtol=1e-4
    )
    assert jax.tree.map(lambda array: array[0], fit(1.0)).coef.shape == (8,)


@pytest.mark.parametrize(
    "loss", [lambda y, eta: ((y - eta) ** 2).mean(), lambda y, eta: np.cosh(y - eta)]
)
def test_a_mistake_in_a_loss_is_named(loss):
    mistaken = type("Mine", (jaxreg.datafits.Datafit,), {"loss": lambda _, *rows: loss(*rows)})
    with pytest.raises(ValueError, match=r"Mine.loss must return one loss for each entry"):
        Estimator(mistaken()).fit(*regression())
