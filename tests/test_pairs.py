"""Every loss with every penalty and option, judged by an objective that is written apart."""

import functools
import itertools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import jaxreg
from jaxreg import GeneralizedLinearEstimator as Model
from jaxreg import GeneralizedLinearEstimatorCV as TunedModel
from jaxreg import datafits
from jaxreg import functional as F
from jaxreg.penalties import L1, L2, MCP, SCAD, ElasticNet, Group, SparseGroup
from jaxreg.testing import as_device
from tests.objectives import draw, mean_loss, penalty_value
from tests.support import assert_close, counts, only_thorough, slow


def poisson(y, eta):
    return jnp.exp(eta) - y * eta


LOSSES = {
    "squared": datafits.Squared(),
    "logistic": datafits.Logistic(),
    "tweedie": datafits.Tweedie(1.4),
    "binomial": datafits.NegativeBinomial(0.6),
    "huber": datafits.Huber(0.8),
    "hinge": datafits.SquaredHinge(),
    "function": datafits.from_function(poisson),
    "cox": datafits.Cox(),
    "quantile": datafits.Quantile(0.3),
}
LABELS = [0, 0, 1, 1, 1, 2]
PENALTIES = {
    "l1": L1(),
    "l2": L2(),
    "enet": ElasticNet(0.6),
    "group": Group(LABELS),
    "sparse-group": SparseGroup(LABELS, 0.4),
    "mcp": MCP(),
    "scad": SCAD(),
}
OPTIONS = {
    "plain": {},
    "sparse": {},
    "standardize": {"standardize": True},
    "factor": {"penalty_factor": np.array([1, 0, 2, 1, np.inf, 0.5])},
    "bounds": {"bounds": (-0.2, 0.4)},
}
ALPHA = 0.04


def refusal(loss, penalty, option="plain"):
    if option == "bounds" and "group" in penalty:
        return "bounds"
    return "Quantile loss takes" * (loss == "quantile" and penalty not in ("l1", "l2", "enet"))


def linear(model, X):
    return X @ model.coef_ + model.intercept_


@pytest.mark.parametrize(
    ("loss", "penalty", "option"), list(itertools.product(LOSSES, PENALTIES, OPTIONS))
)
def test_no_nearby_model_is_better(loss, penalty, option):
    datafit, options = LOSSES[loss], OPTIONS[option]
    (X, y), weight, offset = draw(datafit), counts(80), np.linspace(-0.3, 0.3, 80)
    model = Model(datafit, PENALTIES[penalty], alpha=ALPHA, **options)
    fit = functools.partial(
        model.fit, sparse.csr_array(X) if option == "sparse" else X, y, weight, offset
    )
    if message := refusal(loss, penalty, option):
        with pytest.raises(ValueError, match=message):
            fit()
        return
    fit()
    factor, (lower, upper) = (
        options.get("penalty_factor", np.ones(6)),
        options.get("bounds", (-9, 9)),
    )
    kept, unit = np.isfinite(factor), 1
    if option == "standardize":
        unit = np.cov(X.T, fweights=weight, ddof=0).diagonal() ** 0.5

    def objective(coef, intercept):
        cost = penalty_value(PENALTIES[penalty], ALPHA, coef * unit, np.where(kept, factor, 0))
        return mean_loss(datafit, y, X @ coef + intercept + offset, weight) + cost

    assert model.coef_.any()
    assert not model.coef_[~kept].any()
    assert lower <= model.coef_.min() <= model.coef_.max() <= upper
    best, rng = objective(model.coef_, model.intercept_), np.random.default_rng(0)
    for move in 1e-5 * np.vstack([np.eye(7), -np.eye(7), rng.normal(size=(6, 7))]):
        coef = (model.coef_ + move[1:] * kept).clip(lower, upper)
        assert objective(coef, model.intercept_ + move[0]) > best - 1e-12


NEW_PAIRS = [
    *((loss, "enet") for loss in ("tweedie", "binomial", "huber", "hinge", "cox", "quantile")),
    *(("squared", penalty) for penalty in ("sparse-group", "mcp")),
    ("logistic", "scad"),
]


@pytest.mark.parametrize("shape", [(80, 6), (30, 120)], ids=["tall", "wide"])
@pytest.mark.parametrize(("loss", "penalty"), NEW_PAIRS)
def test_a_tuned_model_is_the_model_of_its_alpha(loss, penalty, shape):
    X, y = draw(LOSSES[loss], shape)
    chosen = SparseGroup(np.arange(shape[1]) // 3) if "group" in penalty else PENALTIES[penalty]
    options = {"alphas": 6, "eps": 0.6, "cv": 3, "rule": "1se", "store_path": True}
    if penalty == "scad" and shape == (30, 120):  # Its folds become separable.
        with pytest.warns(jaxreg.ConvergenceWarning):
            TunedModel(LOSSES[loss], chosen, **options).fit(X, y)
        return
    tuned = pickle.loads(pickle.dumps(TunedModel(LOSSES[loss], chosen, **options).fit(X, y)))
    assert not tuned.coef_path_[0].any()
    assert tuned.coef_path_[1].any()
    assert np.isfinite(tuned.cv_scores_).all()
    assert np.isfinite(tuned.score(X, y))
    last = Model(LOSSES[loss], chosen, alpha=tuned.alphas_[-1]).fit(X, y)
    assert_close(tuned.coef_path_[-1], last.coef_, 0.03)
    alone = clone(last).set_params(alpha=tuned.alpha_).fit(X, y)
    np.testing.assert_allclose(tuned.coef_, alone.coef_, atol=1e-7)


@pytest.mark.parametrize(("loss", "penalty"), NEW_PAIRS)
def test_a_resample_is_a_weighted_fit(loss, penalty):
    (X, y), model = draw(LOSSES[loss]), Model(LOSSES[loss], PENALTIES[penalty], alpha=ALPHA)
    found = jaxreg.bootstrap(model, X, y, n_resamples=3, random_state=0)
    assert_close(found.coef[2], model.fit(X, y, found.counts[2]).coef_, 1e-6)
    stable = jaxreg.stability_selection(
        model, X, y, alphas=2, eps=0.5, n_resamples=3, random_state=0
    )
    assert stable.frequency[1].any()


def thorough_but(*quick):
    return [pair if pair in quick else slow(*pair) for pair in NEW_PAIRS]


@pytest.mark.parametrize(("loss", "penalty"), thorough_but(("quantile", "enet")))
def test_jit_and_vmap_give_the_same_models(loss, penalty, x64):
    solve = functools.partial(
        F.solve, alphas=ALPHA, datafit=LOSSES[loss], penalty=PENALTIES[penalty]
    )
    sets = [draw(LOSSES[loss], seed=seed) for seed in (0, 1)]
    found = jax.jit(jax.vmap(solve))(*map(np.stack, zip(*sets, strict=True)))
    assert found.converged.all()
    assert_close(found.coef[1], solve(*sets[1]).coef, 1e-6)


@pytest.mark.parametrize(
    ("loss", "penalty", "adaptive"),
    [
        ("cox", "enet", False),
        *(slow(*pair, False) for pair in [*NEW_PAIRS, ("quantile", "l1")] if pair[0] != "cox"),
        slow("squared", "l1", True),
    ],
)
def test_a_derivative_is_a_difference_quotient(loss, penalty, adaptive, x64):
    (X, y), direction = draw(LOSSES[loss]), np.random.default_rng(1).normal(size=(80, 7))
    model = {"datafit": LOSSES[loss], "penalty": PENALTIES[penalty], "adaptive": adaptive}

    def output(step):
        weight = 1 + 0.1 * step * direction[:, 0]
        fit = F.solve(
            X + step * direction[:, 1:], y, ALPHA + step / 10, sample_weight=weight, **model
        )
        return fit.coef @ np.arange(1.0, 7) + fit.intercept

    assert_close(jax.grad(output)(0.0), (output(1e-5) - output(-1e-5)) / 2e-5, 1e-3)


@only_thorough
@pytest.mark.parametrize("platform", ["gpu", "tpu"])
@pytest.mark.parametrize(("loss", "penalty"), NEW_PAIRS)
def test_an_accelerator_gives_the_hosts_model(loss, penalty, platform, shrink):
    X, y = draw(LOSSES[loss])
    X, model = X.astype(np.float32), Model(LOSSES[loss], PENALTIES[penalty], alpha=ALPHA)
    expected = clone(model).fit(X, y)
    shrink(**{"least_resident": 0} if platform == "gpu" else {})
    with as_device(platform):
        assert_close(model.fit(X, y).coef_, expected.coef_, 1e-5 if platform == "gpu" else 1e-2)


@pytest.mark.parametrize("loss", ["squared", "logistic", "cox", "quantile"])
def test_adaptive_weights_are_learnt_inside_each_fold(loss):
    datafit, (X, y) = LOSSES[loss], draw(LOSSES[loss])

    def by_hand(X, y, alpha):
        first = Model(datafit, L2(), alpha=1 / len(X), standardize=True).fit(X, y)
        return Model(datafit, alpha=alpha, penalty_factor=1 / abs(first.coef_)).fit(X, y)

    train, test = np.arange(50), np.arange(50, 80)
    options = {"cv": [(train, test)], "store_cv_predictions": True, "tol": 1e-10}
    tuned = TunedModel(datafit, alphas=[0.01], adaptive=True, **options).fit(X, y)
    assert_close(tuned.coef_, by_hand(X, y, 0.01).coef_, 1e-6)
    assert_close(
        tuned.cv_predictions_[test], linear(by_hand(X[train], y[train], 0.01), X[test]), 1e-4
    )


@pytest.mark.parametrize("loss", ["squared", "logistic", "tweedie", "quantile"])
def test_each_target_has_its_own_offset(loss):
    (X, y), offset = draw(LOSSES[loss]), np.random.default_rng(0).normal(size=(80, 2)) / 3
    Y, model = np.c_[y, y[::-1]], Model(LOSSES[loss], alpha=0.02)
    both = clone(model).fit(X, Y, offset=offset)
    model.fit(X, Y[:, 1], offset=offset[:, 1])
    assert_close(both.coef_[1], model.coef_, 1e-6)
    assert_close(both.predict(X, offset)[:, 1], model.predict(X, offset[:, 1]), 1e-6)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Model(datafits.Tweedie(3)), "power must be from 1 to 2"),
        (Model(datafits.Huber(0)), "delta"),
        (Model(datafits.NegativeBinomial(-1)), "dispersion"),
        (Model(datafits.Quantile(1.0)), "between 0 and 1"),
        (Model(penalty=MCP(1)), "gamma"),
        (Model(penalty=SCAD(2)), "gamma"),
        (Model(penalty=SparseGroup(LABELS, 2)), "l1_ratio"),
        (Model(penalty=MCP(), adaptive=True), "twice"),
        (jaxreg.TweedieRegressor(link="log"), "not convex"),
        (jaxreg.PoissonRegressor(feature_groups=LABELS, l1_ratio=0.5), "SparseGroup"),
        (jaxreg.GammaRegressor(), r"zero or less such as 0 in row \d+.*Drop"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*draw(datafits.Poisson()))
