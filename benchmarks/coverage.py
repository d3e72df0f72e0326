"""How often the 95% intervals of `confidence_intervals` hold the truth, in seeded simulations.

python -m benchmarks.coverage [--repeats 100] [words that a setting's name must have]
"""

import argparse
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special, stats

import jaxreg
from benchmarks.datasets import Design, autoregressive, factor_model

type Outcome = Callable[[Generator, np.ndarray, np.ndarray], np.ndarray]


def normal(rng: Generator, X: np.ndarray, linear: np.ndarray) -> np.ndarray:
    return linear + rng.normal(size=len(X))


def unequal(rng: Generator, X: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """The noise grows with the first three columns."""
    return linear + rng.normal(size=len(X)) * np.sqrt(0.1 + (X[:, :3] ** 2).mean(axis=1))


def binary(rng: Generator, X: np.ndarray, linear: np.ndarray) -> np.ndarray:
    return rng.binomial(1, special.expit(linear))


def counts(rng: Generator, X: np.ndarray, linear: np.ndarray) -> np.ndarray:
    return rng.poisson(np.exp(linear))


def overdispersed(rng: Generator, X: np.ndarray, linear: np.ndarray) -> np.ndarray:
    return rng.poisson(np.exp(linear) * rng.gamma(2, 1 / 2, len(X)))


def times(rng: Generator, X: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """About three in ten are censored."""
    event, censoring = rng.exponential(np.exp(-linear)), rng.exponential(3, len(X))
    return np.column_stack([np.minimum(event, censoring), event <= censoring])


def rare(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    """Indicators that are set in about five rows each."""
    return 1.0 * (rng.random((n_rows, n_features)) < 5 / n_rows)


class Setting(NamedTuple):
    estimator: Any
    shape: tuple[int, int]
    outcome: Outcome = normal
    design: Design = autoregressive(0.5)
    n_effects: int = 5
    size: float = 0.5  # of each effect, whose place and sign are drawn
    n_clusters: int = 0  # each adds its own level to every column, and to y
    covariance: str = "robust"


class Coverage(NamedTuple):
    overall: float
    of_effects: float  # of the coefficients that are not zero
    rejected: float  # the share of the null p-values below 0.05
    distance: float  # Kolmogorov's, of the null p-values from the uniform distribution
    any_false: float  # how often some null feature has an adjusted p-value below 0.05
    power: float


def simulate(setting: Setting, repeats: int, n_nulls: int = 27, seed: int = 0) -> Coverage:
    """Draw X, the effects and y afresh each time, and test the effects and some null features."""
    rng, (n_rows, n_features) = np.random.default_rng(seed), setting.shape
    covered, pvalues, adjusted = [], [], []
    for _ in range(repeats):
        X, level, clusters = setting.design(rng, n_rows, n_features), 0, None
        X /= X.std()
        if setting.n_clusters:
            clusters = np.arange(n_rows) % setting.n_clusters
            levels = rng.normal(size=(setting.n_clusters, 1 + n_features))[clusters]
            X, level = (X + levels[:, 1:]) / np.sqrt(2), levels[:, 0]
        features = rng.permutation(n_features)[: setting.n_effects + n_nulls]
        truth = np.zeros(len(features))
        truth[: setting.n_effects] = setting.size * rng.choice([-1, 1], setting.n_effects)
        y = setting.outcome(rng, X, X[:, features] @ truth + level)
        options = {"covariance": setting.covariance, "clusters": clusters, "features": features}
        found = jaxreg.confidence_intervals(setting.estimator, X, y, **options)
        covered.append((found.lower <= truth) & (truth <= found.upper))
        pvalues.append(found.pvalue)
        adjusted.append(found.adjusted_pvalue)
    (effects, nulls), (found, false), (_, any_false) = (
        np.hsplit(np.array(values), [setting.n_effects]) for values in (covered, pvalues, adjusted)
    )
    return Coverage(
        np.average(
            [effects.mean(), nulls.mean()], weights=[len(effects.T), n_features - len(effects.T)]
        ),
        effects.mean(),
        np.mean(false < 0.05),
        stats.kstest(false.ravel(), "uniform").statistic,
        np.mean((any_false < 0.05).any(axis=1)),
        np.mean(found < 0.05),
    )


TALL, WIDE, LARGE = (500, 10), (100, 200), (200, 300)
GRID = {"alphas": 20, "eps": 0.03}
OLS, LASSO = jaxreg.LinearRegression(), jaxreg.LassoCV(**GRID)
LOGISTIC = jaxreg.LogisticRegressionCV(alphas=np.geomspace(40, 2, 12), l1_ratios=[1])
POISSON = jaxreg.PoissonRegressorCV(l1_ratio=1, **GRID)
COX = jaxreg.CoxRegressorCV(alphas=12, eps=0.1)
SETTINGS = {
    "least squares, classical": Setting(OLS, (30, 10), covariance="classical"),
    "least squares, few rows": Setting(OLS, (30, 10)),
    "least squares, unequal variances": Setting(OLS, TALL, unequal),
    "logistic": Setting(jaxreg.LogisticRegression(alpha=0), TALL, binary),
    "logistic, few rows": Setting(jaxreg.LogisticRegression(alpha=0), (200, 30), binary),
    "Poisson, overdispersed": Setting(
        jaxreg.PoissonRegressor(alpha=0), TALL, overdispersed, size=0.3
    ),
    "Cox": Setting(jaxreg.CoxRegressor(alpha=0), TALL, times),
    "lasso, tall": Setting(LASSO, (300, 50), unequal),
    "lasso, rare indicators": Setting(LASSO, (300, 100), design=rare),
    "lasso, independent columns": Setting(LASSO, WIDE, design=autoregressive(0)),
    "lasso, unequal variances": Setting(LASSO, WIDE, unequal),
    "lasso, correlation 0.9": Setting(LASSO, WIDE, design=autoregressive(0.9)),
    "lasso, ten factors": Setting(LASSO, WIDE, design=factor_model),
    "lasso, 50 clusters": Setting(LASSO, LARGE, n_clusters=50),
    "lasso, tall, 50 clusters": Setting(LASSO, TALL, n_clusters=50),
    "lasso, fixed alpha": Setting(jaxreg.Lasso(0.15), WIDE, unequal),
    "lasso, 50 effects": Setting(LASSO, WIDE, n_effects=50),
    "lasso, huge alpha": Setting(jaxreg.Lasso(100), WIDE, design=factor_model),
    "ridge": Setting(jaxreg.RidgeCV(alphas=np.geomspace(10, 1e4, 10)), WIDE),
    "elastic net": Setting(jaxreg.ElasticNetCV(**GRID), WIDE),
    "L1 logistic": Setting(LOGISTIC, LARGE, binary),
    "L1 Poisson": Setting(POISSON, LARGE, counts, size=0.3),
    "L1 Cox": Setting(COX, LARGE, times),
    "default L2 logistic": Setting(jaxreg.LogisticRegression(), (200, 20), binary),
    "default L2 logistic, wide": Setting(jaxreg.LogisticRegression(), LARGE, binary),
    "default L2 Poisson": Setting(jaxreg.PoissonRegressor(), (200, 20), counts, size=0.3),
    # Each of these breaks an assumption.
    "broken: classical, overdispersed": Setting(
        jaxreg.PoissonRegressor(alpha=0), TALL, overdispersed, size=0.3, covariance="classical"
    ),
    "broken: least squares, rare indicators": Setting(OLS, (300, 100), design=rare),
    "broken: least squares, 50 clusters": Setting(OLS, TALL, n_clusters=50),
    "broken: least squares, 12 clusters": Setting(OLS, TALL, n_clusters=12),
    "broken: Poisson, few rows": Setting(
        jaxreg.PoissonRegressor(alpha=0), (30, 10), counts, size=0.3
    ),
    "broken: L2 Poisson, strong effects": Setting(
        jaxreg.PoissonRegressor(), (200, 30), counts, n_effects=2, size=1
    ),
    "broken: L2 logistic, strong effects": Setting(
        jaxreg.LogisticRegression(), (200, 60), binary, size=1
    ),
    "broken: L1 logistic, strong effects": Setting(LOGISTIC, LARGE, binary, size=1),
    "broken: L1 Cox, strong effects": Setting(COX, LARGE, times, size=1),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("words", nargs="*")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "The best alpha")  # The grids are short, to save time.
    print(
        "| setting | shape | covered | effects covered | null p < 0.05 | KS | any false | power |"
    )
    print("|---" * 8 + "|")
    for name, setting in SETTINGS.items():
        if all(word in name for word in arguments.words):
            # Ten features give few intervals a run, and cost little.
            repeats = arguments.repeats * (10 if setting.shape[1] <= 10 else 1)
            cells = [f"{value:.3f}" for value in simulate(setting, repeats)]
            print("|", name, "| {}×{} |".format(*setting.shape), " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
