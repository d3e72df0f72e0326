"""A fold's ridge models for a whole grid, held as a spectrum."""

import numpy as np

from jaxreg._arrays import (
    Array,
    assign,
    concatenate,
    divide,
    namespace,
)
from jaxreg._parallel import PASS, matmul, parallel_map
from jaxreg._paths.problem import target_chunks
from jaxreg._paths.result import Path
from jaxreg._paths.ridge_fold import TrainingSet, times
from jaxreg._problem.design import Rows
from jaxreg._solvers.spectral import (
    Spectrum,
)
from jaxreg._solvers.unpenalised import unpenalise


def magnitude(y: Array) -> Array:
    """Return a unit in which the squares of residuals stay within the range of float32."""
    largest = abs(y).max()
    return namespace(y).where(largest > np.finfo(np.float32).tiny, largest, 1)


class SpectralModels:
    """A fold's models, as a spectrum. Predictions never pass through the coefficients."""

    def __init__(self, training: TrainingSet, spectrum: Spectrum, alphas: Array) -> None:
        self.training, self.spectrum, self.alphas = training, spectrum, alphas
        self._latest: tuple[Rows | None, Array] = (None, None)

    def rotated(self, rows: Rows) -> Array:
        """Return these rows, centred, times V."""
        training, spectrum = self.training, self.spectrum
        if spectrum.right is None:
            return divide(matmul(training.kernel(rows), spectrum.left), spectrum.eigenvalues**0.5)
        right = training.stretched(spectrum.right.T)
        rotated = training.data.design.predict(right, rows).T
        rotated -= right @ training.x_mean()
        return rotated

    def _centred(self, rows: Rows, targets: slice) -> Array:
        """Predict y less its training mean, in the precision of X."""
        dtype = self.training.data.design.X.dtype
        if rows is not self._latest[0]:
            self._latest = rows, self.rotated(rows).astype(dtype, copy=False)
        spectrum = self.spectrum._replace(moment=self.spectrum.moment[targets])
        return times(spectrum.components(self.alphas).astype(dtype, copy=False), self._latest[1].T)

    def predict(self, rows: Rows, targets: slice) -> Array:
        return self._centred(rows, targets) + self.training.y_mean[targets, None]

    def test_error(self, rows: Rows, weight: Array) -> Array:
        xp, training = namespace(weight), self.training
        y = training.data.y[:, rows] - training.y_mean[:, None]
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
        return self.training.coef_from(self.spectrum, alphas)

    def path(self) -> Path:
        return self.training.path(self.coef(self.alphas))


class PartlyPenalisedModels(SpectralModels):
    """The same where the columns at the positions `free` have no penalty."""

    def __init__(self, training: TrainingSet, alphas: Array, free: np.ndarray) -> None:
        self.free, self.free_mean = free, training.x_mean()[free]
        assert training.stretch is not None
        self.free_stretch = training.stretch[free]
        self.training, spectrum = training, training.spectrum()
        coordinates = self._free_coordinates(spectrum)
        if not (training.trusts(spectrum, alphas) and spectrum.resolves(coordinates)):
            spectrum = training.stable_spectrum()
            coordinates = self._free_coordinates(spectrum)
        spectrum, self.on_free = unpenalise(spectrum, coordinates)
        super().__init__(training, spectrum, alphas)

    def _free_columns(self, rows: Rows) -> Array:
        columns = self.training.data.design.rows(rows, self.free)
        return (columns - self.free_mean) * self.free_stretch

    def _free_coordinates(self, spectrum: Spectrum) -> Array:
        """Return Uᵀ times the unpenalised columns of Z."""
        if spectrum.right is not None:
            return (spectrum.right[self.free] * spectrum.eigenvalues**0.5).T
        assert spectrum.left is not None
        return spectrum.left.T * self.training.root @ self._free_columns(self.training.rows)

    def rotated(self, rows: Rows) -> Array:
        penalised = super().rotated(rows) * self.spectrum.penalised
        return penalised + self._free_columns(rows) @ self.on_free

    def coef(self, alphas: Array) -> Array:
        spectrum = self.spectrum
        penalised = spectrum._replace(moment=spectrum.moment * spectrum.penalised)
        coef = self.training.coef_from(penalised, alphas)
        on_free = times(spectrum.components(alphas), self.on_free.T) * self.free_stretch
        return assign(coef, (..., self.free), coef[..., self.free] + on_free)
