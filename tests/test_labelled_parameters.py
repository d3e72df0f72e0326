"""Every parameter with a value for each column is matched to X's names by one rule."""

import numpy as np
import pandas as pd
import pytest

from jaxreg import (
    BandedRidgeCV,
    ElasticNet,
    ElasticNetCV,
    GroupLasso,
    Lasso,
    LogisticRegression,
    LogisticRegressionCV,
    Ridge,
    functional,
)
from tests.support import assert_close, assert_same_model, reference, regression

X, y = regression()
NAMES, VALUES = list("hcafbedg"), np.array([1.0, 2, 0.5, 1, 2, 2, 0.5, 1])
FRAME, SERIES = pd.DataFrame(X, columns=NAMES), pd.Series(VALUES, NAMES)
MODELS = {
    "penalty_factor": lambda values: Ridge(penalty_factor=values),
    "bounds": lambda values: Lasso(0.1, bounds=(None, values)),
    "feature_groups": lambda values: GroupLasso(0.3, feature_groups=values),
}


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_labels_are_matched_by_name_or_else_by_position(make):
    expected = make(VALUES).fit(X, y)
    for values, data in [
        (SERIES.sort_index(), FRAME),
        (SERIES.sort_index().to_dict() | {"unused": 9.0}, FRAME),
        (pd.Series(VALUES), FRAME),
        (pd.Series(VALUES), X),
    ]:
        assert_same_model(make(values).fit(data, y), expected)


@pytest.mark.parametrize("make", [*MODELS.values(), BandedRidgeCV], ids=[*MODELS, "bands"])
@pytest.mark.parametrize(
    ("values", "data", "message"),
    [
        (SERIES.rename({"a": "A"}), FRAME, "no values for column 'a'"),
        (pd.concat([SERIES, SERIES[2:3]]), FRAME, "2 values for column 'a'"),
        (pd.Series(VALUES)[::-1], FRAME, "no values for column 'h'"),
        (pd.Series(VALUES)[::-1], X, "labels such as 7"),
        (SERIES.to_dict(), X, "labels such as 'h'"),
        (SERIES, X, "labels such as 'h'.*set_output"),
    ],
    ids=[
        "misspelt",
        "repeated",
        "numbered",
        "numbered without names",
        "dict without names",
        "series without names",
    ],
)
def test_labels_that_do_not_match_are_refused(make, values, data, message):
    with pytest.raises(ValueError, match=message):
        make(values).fit(data, y)


def test_the_solvers_match_names_too():
    solution = functional.ridge(FRAME, y, 1.0, penalty_factor=SERIES.sort_index())
    assert_close(solution.coef, Ridge(penalty_factor=VALUES).fit(X, y).coef_, 1e-6)


def test_a_dict_of_pairs_is_not_taken_for_the_pair_of_bounds():
    with pytest.raises(ValueError, match="bounds must be a pair"):
        Lasso(bounds={0: (-1, 1), 1: (-1, 1)}).fit(X[:, :2], y)


def test_ridge_is_direct_whatever_a_dict_of_factors_holds():
    factors = dict.fromkeys(NAMES, 1.0)
    assert Ridge(penalty_factor=factors | {"unused": 0}).fit(FRAME, y).solver_ == "direct"
    assert Ridge(penalty_factor=factors | {"a": 0}).fit(FRAME, y).solver_ == "direct"


def test_each_targets_chosen_penalty_passes_to_the_next_model():
    Y = regression(targets=(3,))[1] * [1, 30, 0.1]
    tuned = ElasticNetCV(l1_ratio=[0.2, 1], alphas=8, cv=2, alpha_per_target=True).fit(X, Y)
    assert_same_model(ElasticNet(tuned.alpha_, l1_ratio=tuned.l1_ratio_).fit(X, Y), tuned, 1e-6)
    alphas, ratios = [0.1, 3, 0.02], [1, 0.5, 0.1]
    alone = (reference(ElasticNet(a, l1_ratio=r)) for a, r in zip(alphas, ratios, strict=True))
    expected = [one.fit(X, target).coef_ for one, target in zip(alone, Y.T, strict=True)]
    assert_close(ElasticNet(alphas, l1_ratio=ratios).fit(X, Y).coef_, expected)
    with pytest.raises(ValueError, match=r"alpha must be a single number.*each of 3 targets"):
        Lasso([1, 2]).fit(X, Y)


def test_so_does_a_penalty_that_is_repeated_for_each_class():
    labels = np.digitize(y, np.quantile(y, [0.3, 0.7]))
    tuned = LogisticRegressionCV(Cs=[0.1, 1], cv=2, use_legacy_attributes=True).fit(X, labels)
    for penalty in {"C": tuned.C_}, {"alpha": tuned.alpha_}:
        model = LogisticRegression(l1_ratio=tuned.l1_ratio_, **penalty).fit(X, labels)
        assert_same_model(model, tuned, 1e-6)
