"""The pictures of intervals, nested cross-validation and permutations, read from their artists."""

import numpy as np
import pytest

import jaxreg
from jaxreg import plot
from tests.support import assert_close
from tests.test_plot import FRAME, NAMES, X, Y, ax, y  # noqa: F401


def test_intervals_are_drawn_in_the_order_of_their_pvalues(ax):  # noqa: F811
    found = jaxreg.confidence_intervals(jaxreg.LinearRegression(), FRAME, y)
    assert plot.intervals(found, ax, n_features=5) is ax
    order = np.argsort(found.pvalue)[:5]
    assert [label.get_text() for label in ax.get_yticklabels()] == [NAMES[j] for j in order]
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_close(ends, np.c_[found.lower, found.upper][order])
    _, filled, hollow = (line.get_xdata() for line in ax.lines)
    assert len(filled) == (found.adjusted_pvalue < 0.05).sum() > 0
    assert_close(np.r_[filled, hollow], found.coef[order])


def test_nested_cv_shows_a_targets_scores_and_alphas(ax):  # noqa: F811
    model = jaxreg.RidgeCV(np.geomspace(0.01, 10, 9), alpha_per_target=True)
    result = jaxreg.nested_cv(model, X, Y, cv=3)
    points, mean = plot.nested_cv(result, ax, output=1).lines
    assert_close(points.get_ydata(), result.scores[:, 1])
    assert mean.get_ydata()[0] == pytest.approx(result.scores[:, 1].mean())
    shown = [float(label.get_text().split()[1]) for label in ax.get_xticklabels()]
    np.testing.assert_allclose(shown, result.alphas[:, 1], 0.05)


def test_a_permutation_test_shows_its_best_target(ax):  # noqa: F811
    result = jaxreg.permutation_test(jaxreg.Ridge(), X, Y, n_permutations=19, random_state=0)
    best = result.score.argmax()
    plot.permutation_test(result, ax)
    assert ax.lines[0].get_xdata()[0] == result.score[best]
    assert sum(bar.get_height() for bar in ax.patches) == 19
    assert ax.patches[0].get_x() == pytest.approx(result.null_scores[:, best].min())
    assert ax.get_title().startswith(f"target {best}: p = 0.05")


@pytest.mark.parametrize("draw", [plot.intervals, plot.nested_cv, plot.permutation_test])
def test_another_result_is_refused(draw):
    with pytest.raises(ValueError, match="Expected a result of jaxreg"):
        draw(jaxreg.Ridge())
