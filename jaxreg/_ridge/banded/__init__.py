"""Ridge with one alpha for each band of features: a fold's held-out error, and its gradient.

Everything is written in each band's gain, 1 / alpha, and computed on the host once X has been
reduced to Gram matrices or kernels. Gains are (targets or 1, bands).
"""

from typing import Protocol

import numpy as np


class BandedFold(Protocol):
    """One training set and its test rows. Errors are weighted means of squares."""

    size: int  # the side of the matrix that is factorised

    def errors_along(self, gain: np.ndarray, multiples: np.ndarray) -> np.ndarray:
        """Return the errors at multiples of one vector of gains, (multiples, targets)."""

    def error(self, gains: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return these targets' errors, and their gradients in the gains' logarithms."""

    def model(self, gains: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return these targets' coefficients, and their intercepts for the shifted design."""
