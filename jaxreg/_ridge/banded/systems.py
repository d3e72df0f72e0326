"""What the two forms of a banded fold share."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg.blas import dtrsv
lazy from scipy.linalg.lapack import dpotrf, dpotrs

from jaxreg._design.data import Data
from jaxreg._problems.problem import target_chunks
from jaxreg._ridge.unpenalised import FreeColumns
from jaxreg._runtime import linalg
from jaxreg._runtime.arrays import namespace
from jaxreg._runtime.parallel import blas_threads
from jaxreg._runtime.sharding import to_host


class Bands(NamedTuple):
    """How the columns are penalised on each training set."""

    codes: np.ndarray  # (features,) each column's band
    # (sets, features) what a column is multiplied by so that its band's alpha penalises it
    stretch: np.ndarray
    free: np.ndarray  # the positions of the unpenalised columns, whose stretch is zero

    @property
    def members(self) -> np.ndarray:
        """A mask of each band's columns, (bands, features)."""
        return self.codes == np.arange(self.codes.max() + 1)[:, None]


def free_fit(data: Data, weight: np.ndarray, bands: Bands) -> tuple[np.ndarray, np.ndarray]:
    """Return combinations of the unpenalised columns that are orthonormal under `weight`.

    They are given by their values, (rows, rank), and their coefficients, (unpenalised, rank).
    """
    if not len(bands.free):
        return np.zeros((len(weight), 0)), np.zeros((0, 0))
    weight = namespace(data.weight).asarray(weight, data.weight.dtype)
    free = FreeColumns.of(data, bands.free, weight, slice(None))
    return to_host(free.values).astype(float), to_host(free.coef).astype(float)


def factorise(matrices: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return a solver for (targets, size), from one matrix for all or one for each.

    The matrices are overwritten. One that is not positive definite gives NaN.
    """
    with blas_threads(matrices.shape[1] ** 3):
        found = [dpotrf(one.T, lower=True, clean=False, overwrite_a=True) for one in matrices]
    factors, failed = zip(*found, strict=True)
    valid = np.where(failed, np.nan, 1)[:, None]

    def solve(right: np.ndarray) -> np.ndarray:
        if len(factors) == 1:
            return dpotrs(factors[0], right.T, lower=True)[0].T * valid
        # For a single vector these take half the time of `dpotrs`.
        halves = (dtrsv(*pair, lower=True) for pair in zip(factors, right, strict=True))
        wholes = [dtrsv(*pair, lower=True, trans=1) for pair in zip(factors, halves, strict=True)]
        return np.stack(wholes) * valid

    return solve


def shrunk_solutions(
    matrix: np.ndarray, right: np.ndarray, multiples: np.ndarray
) -> tuple[np.ndarray, Iterator[tuple[slice, np.ndarray]]]:
    """Solve `(matrix + I / multiple) x = right` for every multiple, in the eigenvectors' basis.

    Returns the basis, and chunks of targets with their solutions, (multiples * targets, size).
    """
    eigenvalues, vectors = linalg.eigh(matrix)
    rotated = right @ vectors
    shrink = 1 / (np.maximum(eigenvalues, 0) + 1 / multiples[:, None, None])
    parts = target_chunks(len(right), len(multiples), len(matrix))
    return vectors, ((part, (shrink * rotated[part]).reshape(-1, len(matrix))) for part in parts)
