"""Read survival times, their events and their strata."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxreg._inputs.arguments import Inputs
from jaxreg._inputs.convert import as_array
from jaxreg._inputs.faults import is_missing, locate, refuse_missing
from jaxreg._inputs.features import features_to_fit
from jaxreg._inputs.rows import check_offset, check_targets, check_weights
from jaxreg._runtime.arrays import Array, is_traced, namespace
from jaxreg._runtime.sharding import to_host
from jaxreg.datafits._risk_sets import RiskSets


class Survival(NamedTuple):
    start: Array | None
    stop: Array
    event: Array


def _as_table(y: Any) -> Any:
    """Put the fields of a structured array side by side, the boolean one last."""
    if not (names := getattr(getattr(y, "dtype", None), "names", None)):
        return y
    return np.column_stack([y[name] for name in sorted(names, key=lambda n: y[n].dtype == bool)])


def _refuse(faulty: Array, fault: str, remedy: str) -> None:
    if faulty.any():
        raise ValueError(f"y has {fault} in row {faulty.argmax()}. {remedy}")


def read_survival(y: Any, n_rows: int) -> Survival:
    """Check times and events. Traced ones that are invalid become NaN, so that no fit converges."""
    y = check_targets(_as_table(y), n_rows, multi_output=True)
    if y.shape[1:] not in ((2,), (3,)):
        raise ValueError(
            f"y has shape {y.shape}, but a Cox model needs two columns, time and event, or three: "
            "start, stop and event."
        )
    *starts, stop, event = (y if is_traced(y) else to_host(y).astype(np.float64)).T
    start = starts[0] if starts else None
    unknown, early = (event != 0) & (event != 1), stop < 0 if start is None else stop <= start
    if is_traced(y):
        return Survival(start, stop, jnp.where(unknown | early, jnp.nan, event))
    _refuse(
        unknown, "an event other than 0 or 1", "The last column is 1 for an event, 0 if censored."
    )
    if start is None:
        _refuse(early, "a negative time", "Count from the start of follow-up, or drop the row.")
    _refuse(early, "a stop that is not after its start", "Correct the times, or drop the row.")
    return Survival(start, stop, event)


def read_strata(strata: Any, n_rows: int) -> tuple[np.ndarray | None, Array | None]:
    """Return the distinct labels, and each row's position among them. Traced labels are numbers."""
    if strata is None:
        return None, None
    if (labels := as_array(strata, "strata")).shape != (n_rows,):
        raise ValueError(
            f"strata has shape {labels.shape}. Pass one label for each of {n_rows} rows."
        )
    if is_traced(labels):
        return None, labels
    labels = np.asarray(labels)
    if labels.dtype.kind in "fO" and (missing := np.array(list(map(is_missing, labels)))).any():
        refuse_missing(locate("strata", [missing.argmax()]))
    try:
        return np.unique(labels, return_inverse=True)
    except TypeError:
        raise ValueError("The labels in strata cannot be sorted. Give them all one type.") from None


def survival_inputs(
    X: Any, y: Any, sample_weight: Any, offset: Any, cox: Any, strata: Any
) -> Inputs:
    """Check the arguments, and sort the rows into risk sets. The loss's y is the event."""
    values, names, encoding = features_to_fit(X)
    n_rows = values.shape[0]
    (start, stop, event), weight = read_survival(y, n_rows), check_weights(sample_weight, n_rows)
    if not is_traced(event, weight) and not (event if weight is None else event * weight).any():
        raise ValueError(
            "y has no events, so nothing can be learnt. Its last column must be 1 for an event."
        )
    sets = RiskSets.of(start, stop, read_strata(strata, n_rows)[1])
    outcomes = namespace(stop).stack(
        [one for one in (start, stop, event) if one is not None], axis=1
    )
    inputs = Inputs(values, names, event, weight, weight, check_offset(offset, n_rows))
    event = namespace(event, sets.order).asarray(event)
    return inputs._replace(datafit=cox.on(sets, event), outcomes=outcomes, encoding=encoding)
