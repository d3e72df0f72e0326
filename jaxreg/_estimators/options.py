"""From the parameters of an estimator or a function to the options of a path."""

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxreg._arrays import Array, is_traced, namespace
from jaxreg._devices import Settings
from jaxreg._paths.result import Options
from jaxreg._problem.design import Data
from jaxreg._problem.penalty import Bounds

DEFAULT_MAX_ITER = 1000
_EXTREME = 1e100


@dataclass(repr=False, eq=False, kw_only=True)
class CommonOptions:
    """The parameters that every estimator has."""

    standardize: bool = False
    penalty_factor: Any = None
    progress: bool | str = "auto"


def read_options(
    parameters: Mapping[str, Any], data: Data, settings: Settings, names: np.ndarray | None = None
) -> Options:
    """Check what depends on X, whose columns may have `names`. Any number may be traced."""
    tol, max_iter = parameters.get("tol", 1e-4), parameters.get("max_iter")
    if not is_traced(max_iter):
        max_iter = min(int(max_iter or DEFAULT_MAX_ITER), 2**30)
    columns = _Columns(data.design.shape[1], names)
    factor = _penalty_factor(parameters.get("penalty_factor"), columns)
    bounds = _bounds(parameters.get("bounds"), bool(parameters.get("positive")), columns)
    if factor is not None and bounds is not None and not is_traced(factor, bounds):
        columns.refuse(
            np.isinf(factor) & (bounds.clip(0.0) != 0),
            "An infinite penalty_factor holds a coefficient at zero, which bounds forbid",
        )

    def placed(array: Array) -> Array:
        return namespace(data.weight).asarray(array, data.weight.dtype)

    return Options(
        settings,
        tol if is_traced(tol) else float(tol),
        max_iter,
        None if factor is None else placed(factor),
        None if bounds is None else Bounds(*map(placed, bounds)),
        bool(parameters.get("standardize")),
        bool(parameters.get("relax")),
    )


@dataclass
class _Columns:
    count: int
    names: np.ndarray | None

    def read(self, values: Any, name: str, scalar: bool) -> Array:
        """Return one float for each column. A series or dict is matched to X by name."""
        if not is_traced(values):
            values = self._in_order(values, name)
            try:
                values = np.asarray(values, np.float64)
            except (TypeError, ValueError):
                raise ValueError(f"{name} must hold numbers; got {reprlib.repr(values)}.") from None
        if values.shape != (self.count,) and not (scalar and values.ndim == 0):
            raise ValueError(
                f"{name} has shape {values.shape}, but X has {self.count} features. "
                f"Pass one value for each{', or a single number' * scalar}."
            )
        return namespace(values).broadcast_to(values, (self.count,))

    def _in_order(self, values: Any, name: str) -> Any:
        labels = list(values.keys()) if hasattr(values, "keys") else []
        if labels == list(range(len(labels))):
            return values
        if self.names is None:
            if all(isinstance(label, str) for label in labels):
                return values  # as after a pipeline's scaler, which keeps the order but no names
            raise ValueError(
                f"{name} has labels such as {labels[0]!r}, but only columns named by strings are "
                "matched. Pass a plain array, in the order of X's columns."
            )
        by_name = {str(label): values[label] for label in labels}
        if missing := [column for column in self.names if column not in by_name]:
            raise ValueError(f"{name} is labelled, but has no value for column {missing[0]!r}.")
        return [by_name[column] for column in self.names]

    def refuse(self, faulty: Array, message: str) -> None:
        if not is_traced(faulty) and faulty.any():
            column = int(faulty.argmax())
            label = column if self.names is None else repr(self.names[column])
            raise ValueError(f"{message}: see column {label}.")


def _without_extremes(values: Array) -> Array:
    """Read as zero and infinity what stands in for them, and would overflow in a product."""
    if is_traced(values):
        return values
    size = abs(values)
    return np.select(
        [size < 1 / _EXTREME, size > _EXTREME], [0, np.copysign(np.inf, values)], values
    )


def _penalty_factor(given: Any, columns: _Columns) -> Array | None:
    if given is None:
        return None
    factor = columns.read(given, "penalty_factor", scalar=False)
    columns.refuse(~(factor >= 0), "penalty_factor must not be negative or NaN")
    return _without_extremes(factor)


def _bounds(given: Any, positive: bool, columns: _Columns) -> Bounds | None:
    if given is None and not positive:
        return None
    try:
        lower, upper = (None, None) if given is None else given
    except (TypeError, ValueError):
        raise ValueError(
            f"bounds must be a pair (lower, upper); got {reprlib.repr(given)}."
        ) from None
    lower = columns.read(-np.inf if lower is None else lower, "bounds[0]", scalar=True)
    upper = columns.read(np.inf if upper is None else upper, "bounds[1]", scalar=True)
    lower = namespace(lower).maximum(lower, 0) if positive else lower
    columns.refuse(
        ~((lower <= upper) & (lower < np.inf) & (upper > -np.inf)),
        f"bounds{' and positive=True' * positive} are crossed or NaN, and leave no value",
    )
    return Bounds(_without_extremes(lower), _without_extremes(upper))
