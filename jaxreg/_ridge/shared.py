"""What the folds of a ridge problem have in common."""

import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.magnitudes import check_squares
from jaxreg._design.moments import FoldSums
from jaxreg._design.scales import deviations
from jaxreg._design.units import shift_targets
from jaxreg._problems.result import Options
from jaxreg._runtime.arrays import Array, divide, namespace
from jaxreg._runtime.sharding import to_host


def checked_kernel(data: Data, stretch: Array | None) -> Array:
    kernel = data.design.kernel(stretch)
    # Only X as a whole need be in range: a negligible column adds nothing to a kernel.
    squares, largest = kernel.diagonal().max(), data.design.largest
    check_squares("X", squares, lambda _: largest(slice(None)).max(keepdims=True))
    return kernel


def _stretch(data: Data, train: Array, x_scale: Array | None, options: Options) -> Array | None:
    """Return what each fold's columns are multiplied by so that all have the same penalty."""
    factor = options.penalty_factor
    stretch = 1 / deviations(data, train, x_scale) if options.standardize else None
    if factor is None:
        return stretch
    stretch = divide(1 if stretch is None else stretch, factor**0.5)
    return namespace(data.weight).broadcast_to(stretch, (len(train), len(factor)))


def free_columns(options: Options) -> np.ndarray:
    """Return the positions of the columns without a penalty."""
    factor = options.penalty_factor
    return np.flatnonzero([] if factor is None else to_host(factor) == 0)


class SharedProducts:
    """The second moments of each fold if X is tall, and the kernel of all rows if it is wide."""

    def __init__(self, data: Data, train: Array, test: Array, options: Options) -> None:
        self.data, self.train, self.sums, self.kernel = data, train, None, None
        self.y, self.y_shift = shift_targets(data)
        self.free = free_columns(options)
        n_rows, n_features = data.design.shape
        x_scale = None
        if n_features <= n_rows:
            self.sums = FoldSums(data, train, test)
            self.moments = self.sums.training_moments()
            x_scale = self.moments.units.x_scale
        self.stretch = _stretch(data, train, x_scale, options)
        if self.sums is None and not options.standardize:
            self.kernel = checked_kernel(data, None if self.stretch is None else self.stretch[0])
