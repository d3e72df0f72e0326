"""A fitted model's summary, and the model at any alpha of its path."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import linear_model
from sklearn.model_selection import LeaveOneOut, cross_val_score

import jaxreg
from jaxreg import ElasticNetCV, Lasso, LassoCV, LogisticRegressionCV, RidgeCV, plot
from jaxreg.exceptions import ConvergenceWarning, NotFittedError
from tests.smooth_support import classification, count_data
from tests.support import TIGHT, assert_close, assert_same_model, counts, regression


def test_it_gives_the_score_its_error_and_the_coefficients_by_name():
    X, y = regression()
    X = pd.DataFrame(X, columns=list("abcdefgh"))
    model = LassoCV(rule="1se").fit(X, y)
    twin = linear_model.Lasso(model.alpha_, **TIGHT)
    scores = cross_val_score(twin, X, y, scoring="neg_mean_squared_error")
    summary, kept = model.summary(), model.coef_ != 0
    assert repr(summary).splitlines()[:4] == [
        f"LassoCV: {kept.sum()} of 8 coefficients are nonzero",
        f"alpha = {model.alpha_:.4g}, chosen by 5-fold cross-validation and the 1-SE rule",
        f"neg_mean_squared_error = {scores.mean():.4g}, "
        f"standard error {scores.std(ddof=1) / 5**0.5:.4g}",
        "The fit converged.",
    ]
    for backend in ("pandas", "polars"):
        frame = summary.to_frame(backend)
        assert list(frame["feature"]) == ["(intercept)", *X.columns[kept]]
        assert list(frame["coef"]) == [model.intercept_, *model.coef_[kept]]
    assert not kept.all()
    assert repr(pickle.loads(pickle.dumps(model)).summary()) == repr(summary)


def test_leave_one_out_has_the_standard_error_of_its_rows():
    X, y = regression()
    summary, twin = RidgeCV([3.0]).fit(X, y).summary(), linear_model.Ridge(3.0)
    scores = cross_val_score(twin, X, y, cv=LeaveOneOut(), scoring="neg_mean_squared_error")
    assert_close([summary.score, summary.std_error], [scores.mean(), scores.std(ddof=1) / 60**0.5])
    net = ElasticNetCV(alphas=[0.05], l1_ratio=0, criterion="alo", tol=1e-14).fit(X, y).summary()
    assert net.std_error == pytest.approx(summary.std_error)


def test_weighted_leave_one_out_has_one_error_for_one_target_and_for_two():
    (X, y), weight = regression(), counts(60)
    model = RidgeCV(rule="1se")
    one, two = (model.fit(X, t, sample_weight=weight).alpha_ for t in (y, np.c_[y, y]))
    assert one == two > RidgeCV().fit(X, y, sample_weight=weight).alpha_


def test_names_stay_text_in_a_notebook():
    X, y = regression((20, 2))
    model = jaxreg.Ridge()
    assert model._repr_html_() is None
    with pytest.raises(NotFittedError):
        model.summary()
    html = model.fit(pd.DataFrame(X, columns=["<script>", "a&b"]), y)._repr_html_()
    assert "<td>&lt;script&gt;</td>" in html
    assert "<td>a&amp;b</td>" in html


def test_it_names_the_reference_levels():
    frame = pd.DataFrame({"stage": ["I", "II", "III"] * 4})
    assert "stage=I\n" in repr(jaxreg.LinearRegression().fit(frame, range(12)).summary())


def test_it_tells_of_the_fit_and_not_of_later_parameters():
    with pytest.warns(ConvergenceWarning):
        model = jaxreg.LogisticRegression(C=100, max_iter=1).fit(*classification())
    text = repr(model.set_params(C=1).summary())
    assert "alpha = 0.01," in text
    assert "did NOT converge" in text


def test_classes_and_targets_label_their_rows():
    X, y = classification(3)
    model = LogisticRegressionCV(alphas=3, criterion="bic").fit(X, np.array(list("xyz"))[y])
    assert model.summary().to_frame()["class"].tolist() == [*"x" * 9, *"y" * 9, *"z" * 9]
    assert f"bic = {model.criterion_path_.min():.4g}" in repr(model.summary())
    assert_close(
        plot.cv(model, Figure().subplots()).lines[0].get_ydata(), model.criterion_path_[::-1]
    )
    X, Y = regression(targets=(2,))
    frame = RidgeCV(cv=3, alpha_per_target=True).fit(X, Y).summary().to_frame()
    alone = RidgeCV(cv=3).fit(X, Y[:, 1]).summary()
    expected = [alone.penalty["alpha"], alone.score, alone.std_error]
    assert_close(frame[frame.target == 1].iloc[0, 3:].to_numpy(float), expected)


@pytest.mark.parametrize("name", [name for name in jaxreg.__all__ if name.endswith("CV")])
def test_every_tuned_model_has_a_score_and_a_summary(name):
    X, y = classification() if "Class" in name or "Logistic" in name else count_data()
    y = np.c_[y + 1, y % 2] if name.startswith(("Multi", "Cox")) else y + 1
    model = getattr(jaxreg, name)(cv=2)
    model.set_params(**{} if name.startswith("Banded") else {"alphas": [3.0, 1.0]})
    summary = model.fit(X, y).summary()
    assert summary.score == model.best_score_
    assert summary.std_error > 0
    assert summary.converged
    assert (summary.intercept is None) == name.startswith("Cox")


def test_the_lasso_between_two_alphas_is_exact_where_its_support_stays():
    X, y = regression()
    model = LassoCV(store_path=True).fit(X, y)
    chosen, alpha = model.coef_.copy(), model.alphas_[35:37] @ [0.3, 0.7]
    between, exact = model.at_alpha(alpha), Lasso(alpha).fit(X, y)
    assert_same_model(between, exact)
    assert_close(between.predict(X), exact.predict(X))
    assert between.summary().penalty == {"alpha": alpha}
    assert between.summary().score is None
    assert_close(model.coef_, chosen, 0)
    assert_close(between.at_alpha(1e9).predict(X), np.full(60, y.mean()))


def test_a_classifier_at_an_alpha_of_a_shuffled_grid():
    X, y = classification(3)
    model = LogisticRegressionCV(Cs=[1, 0.01, 0.1], store_path=True, tol=1e-14).fit(X, y)
    exact = jaxreg.LogisticRegression(alpha=10).fit(X, y)
    assert_close(model.at_alpha(10).predict_proba(X), exact.predict_proba(X), 1e-6)
    assert model.at_alpha(10).C_ == 0.1


def test_the_legacy_layout_takes_its_own_alpha_back():
    model = LogisticRegressionCV(Cs=[0.1], store_path=True, use_legacy_attributes=True, tol=1e-14)
    model.fit(*classification(3))
    assert_same_model(model.at_alpha(model.alpha_), model, 1e-6)


def test_each_target_at_its_own_alpha_and_ratio():
    X, Y = regression(targets=(2,))
    model = ElasticNetCV(l1_ratio=[0.2, 1], alphas=9, alpha_per_target=True, store_path=True)
    model.set_params(tol=1e-14).fit(X, Y)
    assert_same_model(model.at_alpha(model.alpha_), model, 1e-6)


@pytest.mark.parametrize(
    ("store_path", "alpha", "message"),
    [
        (False, 1, "store_path=True"),
        (True, 0.5, "from 10 down to 1"),
        (True, 11, "outside the stored path"),
        (True, [1, 2], "one number"),
        (True, -1, "alpha must be"),
    ],
)
def test_refusals(store_path, alpha, message):
    with pytest.raises(ValueError, match=message):
        RidgeCV([1, 10], store_path=store_path).fit(*regression()).at_alpha(alpha)
