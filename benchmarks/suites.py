"""The workloads: which data, which problem, and who takes part."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks import datasets, feature_suites, grids, model_suites
from benchmarks.datasets import Generated, Large, Real, autoregressive
from benchmarks.problem import Matrix, Problem
from benchmarks.workload import BASIC, WITH_GLMNET, Workload

ALL_LASSOS = (*WITH_GLMNET, "adelie", "celer", "skglm")
L1_RATIOS = (0.1, 0.5, 0.7, 0.9, 0.95, 0.99, 1.0)

# name: (data, eps)
REGRESSIONS: dict[str, tuple[Generated | Real, float]] = {
    "small": (Generated(2000, 50, 12, autoregressive(0.5)), 1e-3),
    "tall": (Generated(50_000, 500, 50, autoregressive(0.6)), 1e-3),
    "square": (Generated(4000, 2000, 100, autoregressive(0.6)), 1e-3),
    "wide": (Generated(500, 10_000, 30, autoregressive(0.6)), 1e-2),
    "corr": (Generated(5000, 500, 30, autoregressive(0.98)), 1e-3),
    "california": (Real("california"), 1e-3),
    "hitters": (Real("hitters"), 1e-3),
    "communities_crime": (Real("communities_crime"), 1e-3),
    "ames": (Real("ames"), 1e-3),
    "hotel_rates": (Real("hotel_rates"), 1e-3),
    "tecator": (Real("tecator"), 1e-3),
    "gasoline": (Real("gasoline"), 1e-2),
    "riboflavin": (Real("riboflavin"), 1e-2),
    "wheat": (Real("wheat"), 1e-2),
    "mice": (Real("mice"), 5e-2),
}

CLASSIFICATIONS: dict[str, Generated | Real] = {
    "logit-tall": Generated(20_000, 200, 20, autoregressive(0.6), labels=True),
    "logit-wide": Generated(500, 5000, 20, autoregressive(0.6), labels=True),
    "spambase": Real("spambase"),
    "leukemia": Real("leukemia"),
    "usps_zip": Real("usps_zip"),
}


def _lasso() -> Iterator[Workload]:
    for name, (data, eps) in REGRESSIONS.items():
        yield Workload(name, data, partial(grids.elastic_net, eps=eps), (*ALL_LASSOS, "jaxreg-jit"))


def _enet() -> Iterator[Workload]:
    for name, (data, eps) in REGRESSIONS.items():
        pose = partial(grids.elastic_net, eps=eps, l1_ratios=L1_RATIOS)
        yield Workload(name, data, pose, ALL_LASSOS)


def _ridge() -> Iterator[Workload]:
    tall = Generated(10_000, 500, 50, autoregressive(0.6))
    targets = Generated(3000, 500, 50, autoregressive(0.6), n_targets=2000, dtype=np.float32)
    wide = Generated(1000, 20_000, 50, autoregressive(0.6))
    for name, data, task, n_alphas in [
        ("ridge-loo", tall, "leave_one_out", 100),
        ("ridge-kfold", tall, "cv", 100),
        ("ridge-targets", targets, "cv", 20),
        ("ridge-targets-loo", targets, "leave_one_out", 20),
        ("ridge-wide", wide, "leave_one_out", 100),
    ]:
        pose = partial(grids.ridge, task=task, n_alphas=n_alphas)
        yield Workload(name, data, pose, (*BASIC, "himalaya"))


def _ridge_real() -> Iterator[Workload]:
    for name, (data, _) in REGRESSIONS.items():
        if isinstance(data, Real):
            yield Workload(name, data, partial(grids.ridge, task="leave_one_out"), BASIC)


def _logistic(l1_ratio: float) -> Iterator[Workload]:
    pose = partial(grids.glm, model="logistic", l1_ratio=l1_ratio)
    for name, data in CLASSIFICATIONS.items():
        yield Workload(name, data, pose, WITH_GLMNET)


def _poisson() -> Iterator[Workload]:
    for name, l1_ratio in [("bikeshare-l1", 1.0), ("bikeshare-l2", 0.0)]:
        pose = partial(grids.glm, model="poisson", l1_ratio=l1_ratio)
        yield Workload(name, Real("bikeshare"), pose, WITH_GLMNET)


def _sparse() -> Iterator[Workload]:
    lasso = partial(grids.elastic_net, eps=1e-2)
    logistic = partial(grids.glm, model="logistic", l1_ratio=1.0)
    for name in ("sms_spam", "movie_polarity"):
        yield Workload(f"{name}-lasso", Real(name), lasso, WITH_GLMNET)
        yield Workload(f"{name}-logistic", Real(name), logistic, WITH_GLMNET)
    large = Generated(30_000, 200_000, 100, datasets.scattered)
    yield Workload("sparse-large", large, partial(grids.elastic_net, eps=5e-2), WITH_GLMNET)


def _unseen() -> Iterator[Workload]:
    """Designs and shapes unlike the lasso suite's, to expose tuning that suits only that suite."""
    for design in (datasets.factor_model, datasets.blocks, datasets.binary, datasets.heavy_tailed):
        for n_rows, n_features, eps in [(12_000, 300, 1e-3), (1500, 700, 1e-3), (250, 3000, 1e-2)]:
            name = f"{design.__name__}-{n_rows}x{n_features}"
            data = Generated(n_rows, n_features, 25, design)
            yield Workload(name, data, partial(grids.elastic_net, eps=eps), ALL_LASSOS)


def _single() -> Iterator[Workload]:
    for shape in ("small", "tall", "wide"):
        data, eps = REGRESSIONS[shape]
        path = partial(grids.elastic_net, eps=eps, task="path")
        yield Workload(f"path-{shape}", data, path, (*ALL_LASSOS, "jaxreg-untraced", "jaxreg-jit"))
        yield Workload(f"lasso-{shape}", data, partial(_one_lasso, eps=eps), ALL_LASSOS)
        yield Workload(f"ridge-{shape}", data, _one_ridge, BASIC)
        yield Workload(f"logistic-{shape}", replace(data, labels=True), _one_logistic, BASIC)
        yield Workload(f"predict-{shape}", data, _predict, BASIC)


def _one_lasso(X: Matrix, y: np.ndarray, eps: float) -> Problem:
    return grids.midpoint(grids.elastic_net(X, y, eps))


def _one_ridge(X: Matrix, y: np.ndarray) -> Problem:
    return grids.midpoint(grids.ridge(X, y))


def _one_logistic(X: Matrix, y: np.ndarray) -> Problem:
    return grids.midpoint(grids.glm(X, y, "logistic", l1_ratio=0.0))


def _predict(X: Matrix, y: np.ndarray) -> Problem:
    return grids.midpoint(grids.ridge(X, y), "predict")


def _startup() -> Iterator[Workload]:
    data, eps = REGRESSIONS["small"]

    def pose(X: Matrix, y: np.ndarray, n_shapes: int) -> Problem:
        return replace(grids.elastic_net(X, y, eps, task="startup"), n_shapes=n_shapes)

    yield Workload("one-fit", data, partial(pose, n_shapes=1), BASIC)
    yield Workload("twenty-shapes", data, partial(pose, n_shapes=20), BASIC)


def _large() -> Iterator[Workload]:
    """Sized for an accelerator. In float32, scikit-learn's copies of X fit in 64 GiB."""
    design = autoregressive(0.6)
    tall = Large(1_000_000, 1000, 100, design, dtype=np.float32)
    wide = Large(5000, 100_000, 100, design, dtype=np.float32)
    targets = Large(3000, 500, 50, design, n_targets=50_000, dtype=np.float32)
    for name, data, pose in [
        ("lasso-1000000x1000", tall, partial(grids.elastic_net, eps=1e-3)),
        ("lasso-5000x100000", wide, partial(grids.elastic_net, eps=1e-2)),
        ("ridge-50000-targets", targets, partial(grids.ridge, task="leave_one_out", n_alphas=20)),
    ]:
        yield Workload(name, data, pose, BASIC, patience=3)


FEATURE_SUITES: dict[str, list[Workload]] = {
    "targets": list(feature_suites.targets()),
    "stability": list(feature_suites.stability()),
    "groups": list(feature_suites.groups()),
    "banded": list(feature_suites.banded()),
    "options": list(feature_suites.options()),
    "gradient": list(feature_suites.gradient()),
}

SUITES: dict[str, list[Workload]] = {
    "lasso": list(_lasso()),
    "enet": list(_enet()),
    "ridge": list(_ridge()),
    "ridge-real": list(_ridge_real()),
    "logistic-l1": list(_logistic(1.0)),
    "logistic-l2": list(_logistic(0.0)),
    "poisson": list(_poisson()),
    "sparse": list(_sparse()),
    "unseen": list(_unseen()),
    "single": list(_single()),
    "startup": list(_startup()),
    "models": list(model_suites.models()),
    **FEATURE_SUITES,
    "large": list(_large()),
}
