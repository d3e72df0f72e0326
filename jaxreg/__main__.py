"""Tune the three models on generated data: `python -m jaxreg`."""

import time
from typing import Any

import numpy as np

from jaxreg import ElasticNetCV, LassoCV, RidgeCV
from jaxreg._runtime.devices import device_of

N_TRAIN, N_TEST, N_FEATURES, N_REAL = 2000, 1000, 200, 15


def main() -> None:
    rng = np.random.default_rng(0)
    n_rows = N_TRAIN + N_TEST
    X = rng.normal(size=(n_rows, N_FEATURES)) + 0.7 * rng.normal(size=(n_rows, 1))
    y = X[:, :N_REAL] @ rng.normal(size=N_REAL) + 2 * rng.normal(size=n_rows)

    device = device_of()
    print(f"Device: {device} ({device.device_kind})")
    print(f"Data: {N_TRAIN} training rows, {N_FEATURES} correlated features, {N_REAL} of them real")
    print("Search: 100 alphas and 5 folds; the elastic net also tries 3 values of l1_ratio\n")
    print(
        f"{'model':<14}{'alpha':>9}{'held-out R²':>13}{'features':>10}{'first fit':>11}{'again':>9}"
    )
    model: Any
    for model in (
        RidgeCV(alphas=np.geomspace(1e-2, 1e5, 100), cv=5),
        LassoCV(),
        ElasticNetCV(l1_ratio=[0.5, 0.9, 1.0]),
    ):
        seconds = []
        for _ in range(2):  # The first fit also compiles.
            start = time.perf_counter()
            model.fit(X[:N_TRAIN], y[:N_TRAIN])
            seconds.append(time.perf_counter() - start)
        print(
            f"{type(model).__name__:<14}{model.alpha_:>9.3g}"
            f"{model.score(X[N_TRAIN:], y[N_TRAIN:]):>13.3f}{np.count_nonzero(model.coef_):>10}"
            f"{seconds[0]:>10.2f}s{seconds[1]:>8.3f}s"
        )


if __name__ == "__main__":
    main()
