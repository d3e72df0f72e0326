"""From checked arguments to the data and the options of a fit, for every front end."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.placement import place
from jaxreg._inputs.arguments import Inputs
from jaxreg._inputs.options import read_options
from jaxreg._problems.result import Options, Path
from jaxreg._runtime.arrays import is_csr, is_traced, namespace
from jaxreg._runtime.devices import fitting, settings_for
from jaxreg._runtime.progress import progress_bar
from jaxreg._runtime.triplets import Triplets, known_as_scipy


@contextlib.contextmanager
def placed(
    inputs: Inputs, parameters: Mapping[str, Any], traced: bool = False, iterative: bool = True
) -> Iterator[tuple[Data, Options]]:
    """Enter the scope of a fit, with the data in place and the parameters that steer the solver.

    A fit that is not `iterative` is a few factorisations. If they are large, it runs on its device.
    """
    X, y, fit_intercept = inputs.X, inputs.y, bool(parameters.get("fit_intercept"))
    fit_intercept |= inputs.datafit.couples_rows  # Centring X then changes nothing but rounding.
    if traced and is_csr(X):
        X = Triplets.of(X)
    elif not (traced or iterative):
        X = known_as_scipy(X)
    scope = jax.default_matmul_precision("highest") if traced else fitting(X, y, iterative)
    with progress_bar(parameters.get("progress", False)), scope as settings:
        settings = settings_for(X, y) if traced else settings
        data = place(X, y, inputs.weight, fit_intercept, settings, inputs.offset, traced)
        data = data._replace(datafit=inputs.datafit, joint=inputs.joint)
        yield data, read_options(parameters, data, settings, inputs)


def check_start(coef: Any, intercept: Any, name: str, data: Data) -> Path:
    """Return a starting model for each target."""
    xp, dtype, shape = (
        namespace(data.weight),
        data.weight.dtype,
        (len(data.y), data.design.shape[1]),
    )
    coef, intercept = (a if is_traced(a) else np.asarray(a, np.float64) for a in (coef, intercept))
    if np.shape(coef[None] if coef.ndim == 1 else coef) != shape:
        raise ValueError(
            f"{name} must be of shape {shape} to start this fit, but has shape {coef.shape}. "
            "Start afresh without it."
        )
    if not is_traced(coef) and not np.isfinite(coef).all():
        raise ValueError(f"{name} must be finite to start this fit. Start afresh without it.")
    coef = xp.nan_to_num(xp.asarray(coef.reshape(shape), dtype), posinf=0, neginf=0)
    level = coef @ data.design.shift + xp.asarray(intercept, dtype)
    return Path(coef, level, level, level, level)
