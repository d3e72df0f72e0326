"""Exact leave-one-out ridge, from the one spectrum of all rows."""

from collections.abc import Callable

import numpy as np

from jaxreg._arrays import Array, assign, concatenate, divide, namespace
from jaxreg._parallel import PASS, parallel_map
from jaxreg._paths.grid import Grid
from jaxreg._paths.memory import require_memory
from jaxreg._paths.problem import FoldModels, target_chunks
from jaxreg._paths.result import Options, Path
from jaxreg._paths.ridge import RidgeProblem, SpectralModels, TrainingSet, magnitude
from jaxreg._problem.design import Data, Rows
from jaxreg._solvers.spectral import LeaveOneOut, leave_one_out


class LeaveOneOutModels:
    """Predicts each row from all the others."""

    def __init__(self, training: TrainingSet, alphas: Array) -> None:
        self.training, spectrum = training, training.safe_spectrum(alphas)
        self.full = SpectralModels(training, spectrum, alphas)
        if spectrum.left is None:
            left = self.full.rotated(training.rows)
            left *= training.root[:, None]
            left *= divide(1, spectrum.eigenvalues**0.5)
            spectrum = spectrum._replace(left=left)
        data, y = training.data, training.y()
        self.unit = magnitude(y)
        y /= self.unit
        spectrum = spectrum._replace(moment=spectrum.moment / self.unit)
        parts = leave_one_out(spectrum, y, training.root, data.fit_intercept, alphas[:, 0])
        self.parts = LeaveOneOut(*(part.astype(data.design.X.dtype, copy=False) for part in parts))

    def predict(self, rows: Rows, targets: slice) -> Array:
        training, residuals = self.training, self.parts.residuals(targets)
        predicted = training.data.y[targets][:, training.rows] - residuals * self.unit
        if len(training.root) < len(training.weight):
            # A row of zero weight is left out already.
            ordinary = self.full.predict(slice(None), targets)
            predicted = assign(ordinary, (..., training.rows), predicted)
        return predicted[..., rows]

    def test_error(self, rows: Rows, weight: Array) -> Array:
        xp, (n_alphas, n_rows) = namespace(weight), self.parts.per_freedom.shape
        root = xp.sqrt(weight / weight.sum())[self.training.rows]
        weighted = self.parts.per_freedom * root.astype(self.parts.per_freedom.dtype)
        parts = self.parts._replace(per_freedom=weighted)

        def error(targets: slice) -> Array:
            residuals = parts.residuals(targets)
            return xp.vecdot(residuals, residuals)

        chunks = target_chunks(len(parts.projection), n_alphas, n_rows)
        errors = list(parallel_map(error, chunks, parts.outside.size * n_alphas * 4 * PASS))
        return concatenate(errors, axis=1) * self.unit**2

    def path(self) -> Path:
        return self.full.path()


class LeaveOneOutProblem(RidgeProblem):
    """Ridge with one fold, which trains on all rows and scores each as if it had been left out."""

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None:
        super().__init__(data, train[:1], np.zeros_like(test[:1]), options)

    @staticmethod
    def _iterates(data: Data) -> bool:
        return False  # Leverages need the spectrum.

    @classmethod
    def require_memory(cls, data: Data, n_folds: int, n_candidates: int) -> None:
        n_rows, rank = data.design.shape[0], min(data.design.shape)
        # The Gram matrix or kernel, and then its decomposition or U and its squares.
        entries = 2 * rank**2 + max(3 * rank**2, 2 * n_rows * (rank + n_candidates))
        advice = "Leave-one-out decomposes X: pass cv=5 instead, or use fewer features or rows."
        require_memory(entries * data.weight.dtype.itemsize, data, advice)

    def fit_folds(self, grid: Grid) -> tuple[Callable[[int], FoldModels], None]:
        self.models = LeaveOneOutModels(TrainingSet(self, 0), self.alphas(grid))
        return lambda _: self.models, None

    def fit(self, grid: Grid, start: Path | None = None, finish: bool = True) -> Path:
        training = self.models.training
        return training.path(training.coef_from(self.models.full.spectrum, self.alphas(grid)))
