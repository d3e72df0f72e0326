"""Exact leave-one-out ridge, from the one spectrum of all rows."""

from collections.abc import Callable

import numpy as np

from jaxreg._design.data import Data, Rows
from jaxreg._design.memory import require_memory
from jaxreg._problems.grid import Grid
from jaxreg._problems.problem import FoldModels, target_chunks
from jaxreg._problems.result import Options, Path
from jaxreg._ridge.models import SpectralModels, magnitude
from jaxreg._ridge.partly_penalised import training_set
from jaxreg._ridge.problem import DirectRidge
from jaxreg._ridge.spectral import LeaveOneOut, leave_one_out
from jaxreg._runtime.arrays import (
    Array,
    assign,
    chunks,
    concatenate,
    divide,
    is_traced,
    namespace,
    on_host,
)
from jaxreg._runtime.parallel import PASS, parallel_map
from jaxreg._runtime.sharding import is_sharded

# Entries of U in one block of rows, and the most models for which it is cut into blocks.
_BLOCK_ENTRIES, _FEW_MODELS = 2**22, 512


def _squared_error(parts: LeaveOneOut, root: Array) -> Array:
    """Sum the squares of the residuals times `root`, (alphas, targets)."""
    xp, (n_alphas, n_rows) = namespace(root), parts.per_freedom.shape
    parts = parts._replace(per_freedom=parts.per_freedom * root.astype(parts.per_freedom.dtype))

    def error(targets: slice) -> Array:
        residuals = parts.residuals(targets)
        return xp.vecdot(residuals, residuals)

    pieces = target_chunks(len(parts.projection), n_alphas, n_rows)
    errors = parallel_map(error, pieces, parts.outside.size * n_alphas * 4 * PASS)
    return concatenate(list(errors), axis=1)


def _moments(parts: LeaveOneOut, root: Array) -> Array:
    """Sum one target's weighted squared residuals, their squares, and them weighted once more."""
    errors = parts.residuals(slice(None))
    errors *= root.astype(errors.dtype)
    errors *= errors
    xp, share = namespace(root), (root * root).astype(errors.dtype)
    return xp.stack(
        [errors.sum(axis=-1, dtype=root.dtype), xp.vecdot(errors, errors), errors @ share]
    )


def _held_entries(data: Data, n_alphas: int) -> float:
    """Return how much of U, which is dense and as large as X, is computed at a time."""
    # Predictions for many targets come in pieces, each of which would compute all of U again.
    few_pieces = on_host(data.weight) and len(data.y) * n_alphas <= _FEW_MODELS
    return min(data.design.dense_entries, _BLOCK_ENTRIES if few_pieces else np.inf)


class LeaveOneOutModels:
    """Predicts each row from all the others."""

    def __init__(self, full: SpectralModels) -> None:
        training, spectrum = full.training, full.spectrum
        self.full, self.training = full, training
        self.y = training.y()
        self.unit = magnitude(self.y)
        self.y /= self.unit
        n_rows, rank = len(training.root), len(spectrum.eigenvalues)
        held = _held_entries(training.data, len(full.alphas))
        size = n_rows if spectrum.left is not None else held / rank
        self.blocks = chunks(n_rows, int(min(size, n_rows)))
        self._latest: tuple[slice, LeaveOneOut] | None = None
        self._moments: Array | None = None

    def _parts(self, block: slice) -> LeaveOneOut:
        if self._latest is not None and self._latest[0] == block:
            return self._latest[1]
        training, spectrum, data = self.training, self.full.spectrum, self.training.data
        root, left = training.root[block], spectrum.left
        if left is None:
            left = training.rotated(spectrum, training.rows_of(block))
            left *= root[:, None]
            left *= divide(1, spectrum.eigenvalues**0.5)
        scaled = spectrum._replace(left=left, moment=spectrum.moment / self.unit)
        share = training.leverage(block)
        parts = leave_one_out(scaled, self.y[:, block], root, share, self.full.alphas[:, 0])
        parts = training.mended(parts, spectrum, block, self.unit)
        parts = LeaveOneOut(*(part.astype(data.design.X.dtype, copy=False) for part in parts))
        self._latest = block, parts
        return parts

    def predict(self, rows: Rows, targets: slice) -> Array:
        training = self.training
        residuals = concatenate([self._parts(one).residuals(targets) for one in self.blocks], -1)
        predicted = training.data.y[targets][:, training.rows] - residuals * self.unit
        if is_traced(training.weight) or not training.weight.all():
            # A row of zero weight is left out already.
            ordinary = self.full.predict(slice(None), targets)
            own = namespace(ordinary).where(
                training.root > 0, predicted, ordinary[..., training.rows]
            )
            predicted = assign(ordinary, (..., training.rows), own)
        return predicted[..., rows]

    def test_error(self, rows: Rows, weight: Array) -> Array:
        root = namespace(weight).sqrt(weight / weight.sum())[self.training.rows]
        if len(self.y) > 1:
            errors = (_squared_error(self._parts(block), root[block]) for block in self.blocks)
            return sum(errors) * self.unit**2
        # One target's standard error comes almost free, while its blocks are at hand.
        moments = [_moments(self._parts(block), root[block]) for block in self.blocks]
        self._moments = sum(moments[1:], moments[0])
        return self._moments[0] * self.unit**2

    def standard_error(self, per_target: bool) -> Array:
        """Return that of the mean squared error over rows, (alphas, targets or 1)."""
        y, weight = self.training.data.y, self.training.weight
        xp, share, n_rows = namespace(weight), weight / weight.sum(), len(self.training.root)
        if self._moments is not None:
            mean, squares, weighted = self._moments
            spread = squares - mean * (2 * weighted - mean * (share @ share))
            return xp.sqrt(spread.clip(0) * n_rows / (n_rows - 1)) * self.unit**2

        def of(errors: Array) -> Array:
            spread = (errors - (errors @ share)[..., None]) * share
            return xp.sqrt(xp.vecdot(spread, spread) * n_rows / (n_rows - 1))

        parts = target_chunks(len(y), len(self.full.alphas), len(share))
        errors = ((self.predict(slice(None), part) - y[part]) ** 2 for part in parts)
        if per_target:
            return concatenate([of(part) for part in errors], axis=1)
        return of(sum(part.sum(axis=1, keepdims=True) for part in errors) / len(y))

    def degrees_of_freedom(self) -> Array:
        """Return the trace of the hat matrix, without the intercept's share, (alphas, 1)."""
        eigenvalues, _, _, left = self.full.spectrum
        fitted = divide(eigenvalues, eigenvalues + self.full.alphas)
        # A kernel's null directions were given eigenvalues, and then taken out of `left`.
        fitted = fitted if left is None else fitted * (left * left).sum(axis=0)
        unpenalised = self.training.leverage(slice(None)).sum() - self.training.data.fit_intercept
        return fitted.sum(axis=1, keepdims=True) + unpenalised

    def path(self) -> Path:
        return self.full.path()


class LeaveOneOutProblem(DirectRidge):
    """Ridge with one fold, which trains on all rows and scores each as if it had been left out."""

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None:
        super().__init__(data, train[:1], np.zeros_like(test[:1]), options)

    @staticmethod
    def require_memory(data: Data, n_folds: int, n_candidates: int) -> None:
        n_rows, rank = data.design.shape[0], min(data.design.shape)
        # The Gram matrix or kernel, and then its decomposition or U and its squares.
        held = int(min(n_rows * (rank + n_candidates), _held_entries(data, n_candidates)))
        if is_sharded(data.design.X):  # U is shared out as X is.
            held = (
                held
                * data.design.copy_bytes
                // (n_rows * data.design.shape[1] * data.weight.itemsize)
            )
        entries = 2 * rank**2 + max(3 * rank**2, 2 * held)
        advice = "Leave-one-out decomposes X: pass cv=5 instead, or use fewer features or rows."
        require_memory(entries * data.weight.dtype.itemsize, data, advice)

    def fit_folds(
        self, grid: Grid, finish: bool = False
    ) -> tuple[Callable[[int], FoldModels], None]:
        training, alphas = training_set(self.shared, 0), self.alphas(grid)
        full = SpectralModels(training, training.safe_spectrum(alphas), alphas)
        self.models = LeaveOneOutModels(full)
        return lambda _: self.models, None

    def fit(self, grid: Grid, start: Path | None = None, finish: bool = True) -> Path:
        return self.models.training.path(self.models.full.coef(self.alphas(grid)))

    def standard_error(self, per_target: bool) -> Array:
        """See `ScoredByRow`."""
        return self.models.standard_error(per_target)
