"""What the pictures show, read back from their artists."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

import jaxreg
from jaxreg import RidgeCV, functional, plot
from tests.support import assert_close, regression, run_python

X, y = regression()
Y = regression(targets=(3,))[1]
NAMES = ["$cost_$", "_hidden", "a^b $x$", *"defgh"]
FRAME = pd.DataFrame(X, columns=NAMES)
ALPHAS = [10.0, 0.1, 1000.0, 1.0, 30.0, 3.0]


@pytest.fixture
def ax():
    """Axes that must render once the test has drawn on them."""
    figure = Figure(dpi=30)
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="raw")


def entries(ax):
    """Return the legend's labels, each with the first line on the axes that looks like its own."""

    def look(line):
        return to_rgba(line.get_color()), line.get_linestyle()

    legend, lines = ax.get_legend(), {look(line): line for line in reversed(ax.lines)}
    return {
        text.get_text(): lines.get(look(handle)) if hasattr(handle, "get_color") else None
        for text, handle in zip(legend.get_texts(), legend.legend_handles, strict=True)
    }


def marked(ax, prefix):
    (line,) = (line for label, line in entries(ax).items() if label.startswith(prefix))
    return line.get_xdata()[0]


def test_importing_jaxreg_offers_plots_without_matplotlib():
    code = "import sys, jaxreg; jaxreg.plot.path; print('matplotlib' in sys.modules)"
    assert run_python(code).strip() == "False"


def test_each_named_line_is_its_features_path_at_the_chosen_ratio(ax):
    model = jaxreg.ElasticNetCV(l1_ratio=[0.1, 0.9], alphas=8, store_path=True).fit(FRAME, y)
    assert plot.path(model, ax=ax, n_named=3) is ax
    assert model.l1_ratio_ == 0.9
    for j, name in enumerate(NAMES[:3]):
        assert_close(entries(ax)[name].get_xdata(), model.alphas_[1, ::-1])
        assert_close(entries(ax)[name].get_ydata(), model.coef_path_[1, ::-1, j])
    assert marked(ax, "chosen") == model.alpha_
    assert not any(text.get_parse_math() for text in ax.get_legend().get_texts())


def test_a_path_of_thousands_of_features_names_only_the_largest(ax):
    coefs = np.outer(np.arange(5000), [0, 1, 2])
    plot.path([1, 0.1, 0], coefs, ax=ax)
    assert list(entries(ax)) == [*(f"x{j}" for j in range(4999, 4989, -1)), "4989 more"]
    assert len(ax.collections[0].get_segments()) == 4989
    assert ax.get_xscale() == "symlog"


def test_a_solution_is_read_with_its_alphas_first(ax):
    alphas = np.geomspace(1, 1000, X.shape[1])
    solution = functional.ridge(X, Y, alphas)
    plot.path(alphas, solution, ax=ax, output=2)
    assert_close(entries(ax)["x1"].get_ydata(), np.asarray(solution.coef)[:, 2, 1])


def test_several_outputs_are_drawn_as_their_norm(ax):
    model = jaxreg.RidgeCV(ALPHAS, store_path=True).fit(X, Y)
    expected = [np.linalg.norm(jaxreg.Ridge(a).fit(X, Y).coef_[:, 0]) for a in sorted(ALPHAS)]
    assert_close(entries(plot.path(model, ax=ax))["x0"].get_ydata(), np.array(expected))


@pytest.mark.parametrize(
    ("model", "target", "chosen"),
    [
        (jaxreg.LassoCV(alphas=20), y, "alpha_"),
        (jaxreg.ElasticNetCV(l1_ratio=[0.1, 0.9], alphas=20), Y, "alpha_"),
        (jaxreg.RidgeCV(ALPHAS, cv=5), y, "alpha_"),
        (jaxreg.LogisticRegressionCV(Cs=12), y > np.median(y), "C_"),
        (jaxreg.LogisticRegressionCV(alphas=12), y > np.median(y), "alpha_"),
    ],
    ids=["lasso", "ratios and targets", "ridge", "Cs", "logistic"],
)
def test_the_marks_are_what_each_rule_chooses(ax, model, target, chosen):
    cautious = getattr(model.set_params(rule="1se").fit(X, target), chosen)
    best = getattr(model.set_params(rule="min").fit(X, target), chosen)
    plot.cv(model, ax)
    assert marked(ax, "best") == best != cautious == marked(ax, "1-SE")


def test_the_band_is_one_standard_error_around_the_mean(ax):
    model = jaxreg.RidgeCV(ALPHAS, cv=5, alpha_per_target=True).fit(X, Y)
    plot.cv(model, ax, output=1)
    scores = model.cv_scores_[:, np.argsort(ALPHAS), 1]
    mean, error = scores.mean(axis=0), scores.std(axis=0, ddof=1) / 5**0.5
    assert_close(entries(ax)["mean"].get_ydata(), mean)
    edges = np.unique(ax.collections[0].get_paths()[0].vertices[:, 1])
    assert_close(edges, np.unique([mean - error, mean + error]))
    assert marked(ax, "best") == model.alpha_[1]


@pytest.mark.parametrize("l1_ratio", [1.0, [0.5, 1.0]], ids=str)
def test_targets_with_their_own_grids(ax, l1_ratio):
    model = jaxreg.ElasticNetCV(l1_ratio=l1_ratio, alphas=9, alpha_per_target=True, store_path=True)
    model.fit(X, np.column_stack([0 * y, 1000 * y, y]))
    assert marked(plot.cv(model, ax, output=2), "best") == model.alpha_[2]
    ax.clear()
    assert marked(plot.path(model, ax=ax, output=1), "chosen") == model.alpha_[1]
    ax.clear()
    ticks = entries(plot.cv(model, ax))["each target's relative alpha"].get_xdata()
    assert_close(ticks, model.alpha_ / model.alphas_.reshape(3, -1).max(axis=1))
    assert plot.path(model, ax=ax).get_xlabel() == "relative alpha"


def test_leave_one_out_has_no_band(ax):
    model = jaxreg.RidgeCV(ALPHAS).fit(X, y)
    assert marked(plot.cv(model, ax), "best") == model.alpha_
    assert not ax.collections


def test_models_stand_side_by_side_with_the_largest_first(ax):
    models = {"_weak": jaxreg.Ridge(1).fit(FRAME, y), "$strong_$": jaxreg.Ridge(99).fit(X, y)}
    plot.coefficients(models, ax, n_features=4)
    shown = [NAMES.index(label.get_text()) for label in ax.get_yticklabels()]
    assert shown[0] == abs(models["_weak"].coef_).argmax()
    assert sorted(shown)[:3] == [0, 1, 2]
    for bars, model in zip(ax.containers, models.values(), strict=True):
        assert_close(bars.datavalues, model.coef_[shown])
    assert list(entries(ax)) == list(models)


def test_each_class_has_its_bars(ax):
    model = jaxreg.RidgeClassifier().fit(X, np.array(list("abc"))[Y.argmax(axis=1)])
    assert list(entries(plot.coefficients(model, ax))) == ["a", "b", "c"]


def test_a_bootstrap_has_whiskers(ax):
    models = jaxreg.bootstrap(jaxreg.Ridge(), FRAME, y, n_resamples=16, random_state=0)
    plot.coefficients(models, ax, n_features=1)
    coef = models.coef[:, NAMES.index(ax.get_yticklabels()[0].get_text())]
    assert_close(ax.collections[0].get_segments()[0][:, 0], np.percentile(coef, [2.5, 97.5]))


def test_stability_draws_the_frequencies(ax):
    result = jaxreg.stability_selection(
        jaxreg.Lasso(), FRAME, y, alphas=[0.01, 1, 0.1], n_resamples=8
    )
    plot.stability(result, ax, threshold=0.6)
    for name, frequency in zip(NAMES[:3], result.frequency.T, strict=False):
        assert_close(entries(ax)[name].get_ydata(), frequency[[0, 2, 1]])
    assert entries(ax)["threshold = 0.6"].get_ydata()[0] == 0.6


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.cv(jaxreg.RidgeCV()), "not fitted"),
        (lambda: plot.cv(jaxreg.Ridge().fit(X, y)), "cross-validated"),
        (lambda: plot.cv(jaxreg.RidgeCV().fit(X, Y), output=3), "from 0 to 2"),
        (lambda: plot.path(jaxreg.RidgeCV().fit(X, y)), "store_path=True"),
        (lambda: plot.path([1, 2], np.ones((2, 3))), "2 alphas"),
        (lambda: plot.path([1, 2], np.ones((3, 2)), feature_names=["a"]), "1 names for 3"),
        (lambda: plot.coefficients([]), "empty"),
        (lambda: plot.coefficients(jaxreg.Ridge()), "not fitted"),
        (lambda: plot.stability(jaxreg.Ridge()), "stability_selection"),
        (
            lambda: plot.coefficients(
                [jaxreg.Ridge().fit(F, y) for F in (FRAME, FRAME[NAMES[::-1]])]
            ),
            "different order",
        ),
    ],
)
def test_what_cannot_be_drawn_is_refused(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()


def test_a_lone_alpha_is_drawn_without_a_warning():
    model = RidgeCV([100.0]).fit(np.eye(3), np.arange(3))
    assert plot.cv(model, Figure().subplots()).get_xlim() == (50, 200)
