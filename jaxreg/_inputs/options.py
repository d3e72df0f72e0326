"""From the parameters of an estimator or a function to the options of a path."""

import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxreg._design.data import Data
from jaxreg._inputs.arguments import Inputs
from jaxreg._inputs.per_feature import Header
from jaxreg._problems.result import Options
from jaxreg._runtime.arrays import Array, is_traced, namespace
from jaxreg._runtime.devices import Settings
from jaxreg.penalties import Penalty
from jaxreg.penalties._bounds import Bounds

# For `max_iter=None`, and the most that a compiled 32-bit counter is asked to hold.
_DEFAULT_MAX_ITER, _GREATEST_MAX_ITER = 1000, 2**30
# A factor or a bound beyond these, or below their inverses, stands in for infinity or zero. A bound
# is in the units of X and y, which may themselves be extreme.
_EXTREME_FACTOR, _EXTREME_BOUND = 1e100, 1e290


def read_options(
    parameters: Mapping[str, Any], data: Data, settings: Settings, inputs: Inputs
) -> Options:
    """Check what depends on the columns of X. Any number may be traced."""
    tol, max_iter = parameters.get("tol", 1e-4), parameters.get("max_iter")
    if not is_traced(max_iter):
        max_iter = min(int(max_iter or _DEFAULT_MAX_ITER), _GREATEST_MAX_ITER)
    header, (penalty, blocks, block_factor) = inputs.header, inputs.penalty
    factor = _penalty_factor(parameters.get("penalty_factor"), header)
    bounds = _bounds(parameters.get("bounds"), bool(parameters.get("positive")), header)
    if bounds is not None and (data.joint or not penalty.separable):
        raise ValueError(
            "bounds and positive=True need one output, and a penalty on each coefficient apart: "
            "L1, L2, ElasticNet, MCP or SCAD. Leave them out."
        )
    adaptive = bool(parameters.get("adaptive"))
    _refuse_pairs(data, penalty, adaptive)
    if block_factor is not None:
        factor = _product(block_factor, 1.0 if factor is None else factor)
    if header.offset is not None:  # What was given for the offset's column does not count.
        is_offset = np.arange(header.n_features) == header.offset
        factor = None if factor is None else np.where(is_offset, 1.0, factor)
        if bounds is not None:
            lower, upper = bounds
            bounds = Bounds(np.where(is_offset, -np.inf, lower), np.where(is_offset, np.inf, upper))
    if factor is not None and bounds is not None and not is_traced(factor, bounds):
        header.refuse(
            np.isinf(factor) & (bounds.clip(0.0) != 0),
            "An infinite penalty_factor holds a coefficient at zero, which bounds forbid",
        )

    # Under a trace a JAX array would hide which factors are zero, and ridge asks.
    stays_known = factor is not None and is_traced(data.weight) and not is_traced(factor)

    def beside_data(array: Array, xp: Any = None) -> Array:
        return (xp or namespace(data.weight)).asarray(array, data.weight.dtype)

    return Options(
        settings,
        tol if is_traced(tol) else float(tol),
        max_iter,
        None if factor is None else beside_data(factor, np if stays_known else None),
        None if bounds is None else Bounds(*map(beside_data, bounds)),
        bool(parameters.get("standardize")),
        bool(parameters.get("relax")),
        penalty,
        blocks,
        adaptive,
    )


def _refuse_pairs(data: Data, penalty: Penalty, adaptive: bool) -> None:
    name = type(penalty).__name__
    if not data.datafit.smooth and not (penalty.separable and penalty.convex):
        raise ValueError(
            f"The {type(data.datafit).__name__} loss takes L1, L2 or ElasticNet, but not {name}. "
            "`datafits.Huber` takes any penalty."
        )
    if adaptive and not penalty.convex:
        raise ValueError(f"adaptive=True would do the work of {name} twice. Use one of them.")
    if adaptive and len(data.y) > data.n_outputs:
        raise ValueError("adaptive=True learns the weights of one model. Fit each target apart.")


def _product(one: Array, other: Array | float) -> Array:
    """Multiply two penalty factors. Infinity, which leaves a feature out, wins over zero."""
    xp = namespace(one, other)
    left_out = xp.isinf(one) | xp.isinf(other)
    product = xp.where(left_out, 0, one) * xp.where(left_out, 0, other)
    return _without_extremes(xp.where(left_out, xp.inf, product), _EXTREME_FACTOR)


def _without_extremes(values: Array, extreme: float) -> Array:
    """Read as zero and infinity what stands in for them, and would overflow in a product."""
    if is_traced(values):
        return values
    size = abs(values)
    return np.select([size < 1 / extreme, size > extreme], [0, np.copysign(np.inf, values)], values)


def _penalty_factor(given: Any, header: Header) -> Array | None:
    factor = header.penalty_factor(given)
    return None if factor is None else _without_extremes(factor, _EXTREME_FACTOR)


def _refuse_bounded_reference(side: Any, header: Header) -> None:
    if header.encoding is None or not hasattr(side, "keys"):
        return
    for level in header.encoding.reference_names:
        if np.isfinite(side.get(level, np.inf)):
            raise ValueError(
                f"bounds name {level!r}, the reference level, which has no coefficient in an "
                "unpenalised fit. Bound the other levels, or put another category first."
            )


def _bounds(given: Any, positive: bool, header: Header) -> Bounds | None:
    if given is None and not positive:
        return None
    try:
        if isinstance(given, Mapping):
            raise TypeError
        lower, upper = (None, None) if given is None else given
    except TypeError, ValueError:
        raise ValueError(
            f"bounds must be a pair (lower, upper); got {reprlib.repr(given)}."
        ) from None
    for side in lower, upper:
        _refuse_bounded_reference(side, header)
    lower, upper = (
        header.numbers(free if side is None else side, name, free, allow_scalar=True)
        for side, name, free in [(lower, "bounds[0]", -np.inf), (upper, "bounds[1]", np.inf)]
    )
    lower = namespace(lower).maximum(lower, 0) if positive else lower
    header.refuse(
        ~((lower <= upper) & (lower < np.inf) & (upper > -np.inf)),
        f"bounds{' and positive=True' * positive} are crossed or NaN, and leave no value",
    )
    return Bounds(*(_without_extremes(side, _EXTREME_BOUND) for side in (lower, upper)))
