"""The weights of the adaptive lasso, from a ridge fit on the same training rows."""

import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.scales import deviations
from jaxreg._problems.grid import Grid
from jaxreg._problems.result import Options, Path
from jaxreg._runtime.arrays import Array, namespace


def first_fit(options: Options) -> tuple[Grid, Options]:
    """Pose it: standardised, with scikit-learn's default alpha, which fades as the rows grow."""
    if (factor := options.penalty_factor) is not None:
        xp = namespace(factor)
        factor = xp.where(xp.isinf(factor), factor, xp.sign(factor))
    plain = Options(options.settings, options.tol, options.max_iter, factor, standardize=True)
    return Grid.of(np.ones(1), np.zeros(1), summed=True), plain


def stretch_from(first: Path, data: Data, train: Array, options: Options) -> Array:
    """Return the size of each feature's block in the first fit, (folds, features)."""
    unit = deviations(data, train)
    coef = first.dense(data.design.shape[1])[:, 0] * unit[:, None]
    xp, squares = namespace(coef), options.blocks.dot(coef, coef)[:, 0]
    size = xp.sqrt(squares + (squares == 0)) * (squares > 0)  # Its derivative stays finite.
    if options.penalty_factor is not None:
        size = xp.where(options.penalty_factor == 0, 1, size)
    return size / unit
