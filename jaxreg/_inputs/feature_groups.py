"""Read `feature_groups`, and the weights that go with them."""

import contextlib
import reprlib
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxreg._inputs.per_feature import Header, as_numbers
from jaxreg._runtime.arrays import Array, is_traced


class FeatureGroups(NamedTuple):
    labels: list[Any]  # each once: sorted, or if they cannot be, as they first appear
    codes: np.ndarray  # (features,) positions in `labels`


def read_feature_groups(given: Any, header: Header) -> FeatureGroups:
    """Check one label for each column. A column without one is a group of its own.

    The codes leave out the offset's column.
    """
    n_features = header.n_features
    if given is None:
        sources = header.sources[np.arange(n_features) != header.offset]
        positions, codes = np.unique(sources, return_inverse=True)
        return FeatureGroups(positions.tolist(), codes)
    given = header.in_order(given, "feature_groups", header.columns[header.sources].tolist())
    try:
        if isinstance(given, str | set):
            raise TypeError
        labels = list(given.tolist() if hasattr(given, "tolist") else given)
        labels = [labels[at] for at in header.spread(len(labels))]
        n_labels = len(labels)
        labels = [label for column, label in enumerate(labels) if column != header.offset]
        distinct = list(dict.fromkeys(labels))
    except TypeError:
        raise ValueError(
            "feature_groups must be a sequence of one label for each column, such as [0, 0, 1], or "
            f"a dict from every column's name to its label; got {reprlib.repr(given)}."
        ) from None
    if n_labels != n_features:
        raise ValueError(
            f"feature_groups has {n_labels} labels, but X has {header.width}. "
            "Pass one label for each."
        )
    # NaN differs from itself, and pandas' NA does not say.
    if missing := [label for label in distinct if str(label == label) != "True"]:
        raise ValueError(f"feature_groups has the missing value {missing[0]}. Label every column.")
    with contextlib.suppress(TypeError):
        distinct = sorted(distinct)
    position = {label: code for code, label in enumerate(distinct)}
    return FeatureGroups(distinct, np.array([position[label] for label in labels]))


def read_group_weights(given: Any, groups: FeatureGroups) -> Array:
    """Return a weight for each label, by default the root of its group's size."""
    if given is None:
        return np.sqrt(np.bincount(groups.codes))
    if hasattr(given, "keys"):
        if unmatched := set(given.keys()) ^ set(groups.labels):
            raise ValueError(
                "group_weights must have exactly the labels of feature_groups as its keys, but "
                f"only one of them has {reprlib.repr(sorted(unmatched, key=repr))}."
            )
        given = [given[label] for label in groups.labels]
    weights = jnp.asarray(given) if is_traced(given) else as_numbers(given, "group_weights")
    if weights.ndim == 0:
        weights = weights.repeat(len(groups.labels))
    if weights.shape != (len(groups.labels),):
        raise ValueError(
            f"group_weights has shape {weights.shape}, but there are {len(groups.labels)} groups. "
            "Pass one weight for each."
        )
    if not is_traced(weights) and not (weights >= 0).all():
        label = groups.labels[(weights >= 0).argmin()]
        raise ValueError(f"group_weights must not be negative or NaN: see group {label!r}.")
    return weights
