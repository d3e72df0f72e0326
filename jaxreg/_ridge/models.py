"""A fold's ridge models for a whole grid, held as a spectrum."""

import numpy as np

from jaxreg._design.data import Rows
from jaxreg._problems.problem import target_chunks
from jaxreg._problems.result import Path
from jaxreg._ridge.spectral import Spectrum
from jaxreg._ridge.training_set import TrainingSet, times
from jaxreg._runtime.arrays import Array, concatenate, namespace
from jaxreg._runtime.parallel import PASS, parallel_map


def magnitude(y: Array) -> Array:
    """Return a unit in which the squares of residuals stay within the range of float32."""
    largest = abs(y).max()
    return namespace(y).where(largest > np.finfo(np.float32).tiny, largest, 1)


class SpectralModels:
    """A fold's models, as a spectrum. Predictions never pass through the coefficients."""

    def __init__(self, training: TrainingSet, spectrum: Spectrum, alphas: Array) -> None:
        self.training, self.spectrum, self.alphas = training, spectrum, alphas
        self._latest: tuple[Rows | None, Array] = (None, None)

    def _centred(self, rows: Rows, targets: slice) -> Array:
        """Predict y less the baseline, in the precision of X."""
        dtype = self.training.data.design.X.dtype
        if rows is not self._latest[0]:
            rotated = self.training.rotated(self.spectrum, rows)
            self._latest = rows, rotated.astype(dtype, copy=False)
        spectrum = self.spectrum._replace(moment=self.spectrum.moment[targets])
        return times(spectrum.components(self.alphas).astype(dtype, copy=False), self._latest[1].T)

    def predict(self, rows: Rows, targets: slice) -> Array:
        return self._centred(rows, targets) + self.training.baseline(rows, targets)

    def test_error(self, rows: Rows, weight: Array) -> Array:
        xp, training = namespace(weight), self.training
        y = training.data.y[:, rows] - training.baseline(rows, slice(None))
        unit = magnitude(y)
        root = xp.sqrt(weight / weight.sum()) / unit

        def error(targets: slice) -> Array:
            residual = self._centred(rows, targets)
            residual -= y[targets].astype(residual.dtype)
            residual *= root.astype(residual.dtype)
            return xp.vecdot(residual, residual)

        parts = target_chunks(len(y), len(self.alphas), len(weight))
        self._centred(rows, slice(1))  # The rows are rotated once, before the threads start.
        errors = parallel_map(error, parts, y.size * len(self.alphas) * 4 * PASS)
        return concatenate(list(errors), axis=1) * unit**2

    def coef(self, alphas: Array) -> Array:
        """Return (candidates, targets, features), for alphas (candidates, targets or 1)."""
        return self.training.solved_by(self.spectrum, alphas).coef

    def path(self) -> Path:
        return self.training.path(self.coef(self.alphas))
