"""Generated and real data. Dense columns are standardised, and rows are in random order."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import signal, sparse

from benchmarks.problem import Matrix

Design = Callable[[Generator, int, int], Matrix]

SIGNAL_TO_NOISE = 3  # a ratio of standard deviations
SMALL_SIDE = 300  # the longer side of X in a smoke run
BLOCK_ENTRIES = 2**22  # of a large X that one thread draws at a time


@dataclass(frozen=True)
class Generated:
    """A linear model with `n_true` nonzero coefficients on a random design."""

    n_rows: int
    n_features: int
    n_true: int
    design: Design
    n_targets: int = 1
    labels: bool = False  # split the response at zero into two classes
    dtype: type = np.float64
    true_share: float = 1.0  # of the columns, counted from the first, in which `n_true` lie

    def load(self, small: bool) -> tuple[Matrix, np.ndarray]:
        sizes = np.array([self.n_rows, self.n_features, self.n_true, self.n_targets])
        if small:
            shrunk = np.maximum(sizes * SMALL_SIDE // sizes.max(), [60, 20, 5, 3])
            sizes = np.minimum(sizes, shrunk)
        n_rows, n_features, n_true, n_targets = sizes.tolist()

        rng = np.random.default_rng(0)
        X = self._draw(rng, n_rows, n_features)
        support = rng.choice(max(int(self.true_share * X.shape[1]), n_true), n_true, replace=False)
        signal = X[:, support] @ rng.standard_normal((n_true, n_targets))
        y = signal + signal.std(axis=0) / SIGNAL_TO_NOISE * rng.standard_normal(signal.shape)
        y = y.squeeze().astype(self.dtype)
        return X.astype(self.dtype, copy=False), (y > 0).astype(int) if self.labels else y

    def _draw(self, rng: Generator, n_rows: int, n_features: int) -> Matrix:
        return _standardise(self.design(rng, n_rows, n_features))


class Large(Generated):
    """Drawn in blocks of rows on all cores, and so standardised only in expectation."""

    def _draw(self, rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
        X = np.empty((n_rows, n_features), self.dtype)
        parts = np.array_split(X, -(-X.size // BLOCK_ENTRIES))

        def fill(part: np.ndarray, rng: Generator) -> None:
            part[:] = self.design(rng, *part.shape)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(fill, parts, rng.spawn(len(parts))))
        return X


@dataclass(frozen=True)
class Real:
    """The file `<name>.npz` in the folder that JAXREG_DATA names."""

    name: str

    @property
    def path(self) -> Path | None:
        folder = os.environ.get("JAXREG_DATA")
        path = Path(folder or "") / f"{self.name}.npz"
        return path if folder and path.exists() else None

    def load(self, small: bool) -> tuple[Matrix, np.ndarray]:
        with np.load(self.path) as file:
            y = file["y"]
            if "X" in file:
                X = file["X"]
            else:
                parts = file["data"], file["indices"], file["indptr"]
                X = sparse.csr_matrix(parts, shape=tuple(file["shape"]))
        # Some sets are sorted by class, which contiguous folds could not cope with.
        order = np.random.default_rng(0).permutation(len(y))
        return _standardise(X[order]), y[order]


def autoregressive(correlation: float) -> Design:
    """Columns i and j have correlation `correlation ** |i − j|`."""

    def design(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
        shocks = rng.standard_normal((n_features, n_rows))
        shocks[1:] *= np.sqrt(1 - correlation**2)
        return signal.lfilter([1.0], [1.0, -correlation], shocks, axis=0).T

    return design


def factor_model(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    """Ten latent factors carry about nine tenths of the variance."""
    common = rng.standard_normal((n_rows, 10)) @ rng.standard_normal((10, n_features))
    return common + rng.standard_normal((n_rows, n_features))


def blocks(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    """Independent blocks of 25 columns, with correlation 0.9 inside each."""
    block = np.arange(n_features) // 25
    common = rng.standard_normal((n_rows, block[-1] + 1))[:, block]
    return 3 * common + rng.standard_normal((n_rows, n_features))


def binary(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    """Correlated indicators, each set in 2% to 50% of the rows."""
    latent = autoregressive(0.7)(rng, n_rows, n_features)
    return (latent > rng.uniform(0, 2, n_features)).astype(float)


def heavy_tailed(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    """Rows from a multivariate t distribution with three degrees of freedom."""
    scale = np.sqrt(3 / rng.chisquare(3, (n_rows, 1)))
    return scale * autoregressive(0.5)(rng, n_rows, n_features)


def scattered(rng: Generator, n_rows: int, n_features: int) -> sparse.csr_matrix:
    """A sparse matrix with five normal entries per column on average."""
    n_entries = 5 * n_features
    places = rng.integers(n_rows, size=n_entries), rng.integers(n_features, size=n_entries)
    return sparse.csr_matrix((rng.standard_normal(n_entries), places), (n_rows, n_features))


def _standardise(X: Matrix) -> Matrix:
    if sparse.issparse(X):
        return X
    X = X[:, np.ptp(X, axis=0) > 0]
    return np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0))
