"""Read labels that sort the rows into sets, such as groups and blocks."""

from typing import Any

import numpy as np

from jaxreg._inputs.convert import as_array
from jaxreg._inputs.faults import is_missing, locate, refuse_missing


def number_labels(given: Any, name: str, n_rows: int) -> np.ndarray | None:
    """Return each row's position among the sorted labels."""
    if given is None:
        return None
    if (labels := np.asarray(as_array(given, name))).shape != (n_rows,):
        raise ValueError(
            f"{name} has shape {labels.shape}. Pass one label for each of the {n_rows} rows."
        )
    if labels.dtype.kind in "fOmM" and any(missing := list(map(is_missing, labels))):
        refuse_missing(locate(name, [missing.index(True)]))
    try:
        return np.unique_inverse(labels).inverse_indices
    except TypeError:
        raise ValueError(f"The labels in {name} cannot be sorted. Give them one type.") from None
