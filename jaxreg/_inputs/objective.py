"""Read a datafit, and a penalty with its groups."""

import copy
import reprlib
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg._inputs.feature_groups import read_feature_groups, read_group_weights
from jaxreg._inputs.per_feature import Header
from jaxreg._runtime.arrays import Array, is_traced, namespace
from jaxreg.datafits import Datafit
from jaxreg.penalties import L1, Blocks, Penalty

# The fields of a penalty that are read here or by the grid, and mean nothing to its methods.
_READ = ("feature_groups", "weights", "l1_ratio")


class ColumnPenalty(NamedTuple):
    """A penalty, matched to the columns of X."""

    penalty: Penalty = L1()
    blocks: Blocks = Blocks()
    factor: Array | None = None  # (features,) the weight of each one's block


def check_kind[Kind](given: Any, kind: type[Kind], name: str, example: str) -> Kind:
    if not isinstance(given, kind):
        raise ValueError(f"{name} must be one such as `{example}`; got {reprlib.repr(given)}.")
    return given


def _on_host[Tree](tree: Tree) -> Tree:
    """Read the known parameters, since a JAX array among them would decide where a fit runs."""

    def read(leaf: Any) -> Any:
        if is_traced(leaf) or not hasattr(leaf, "dtype"):
            return leaf
        return np.asarray(leaf) if np.ndim(leaf) else np.asarray(leaf).item()

    return jax.tree.map(read, tree)


def read_datafit(given: Any) -> Datafit:
    return _on_host(check_kind(given, Datafit, "datafit", "jaxreg.datafits.Squared()"))._checked()


def check_penalty(given: Any) -> Penalty:
    return check_kind(given, Penalty, "penalty", "jaxreg.penalties.L1()")._checked()


def read_penalty(given: Penalty, header: Header) -> ColumnPenalty:
    read = {name: None for name in _READ if name in given.get_params()}
    if type(given).norm_share is not Penalty.norm_share:
        read.pop("l1_ratio", None)
    penalty = _on_host(copy.replace(given, **read))
    if given.separable:
        return ColumnPenalty(penalty)
    groups = read_feature_groups(given.feature_groups, header)
    keys = given.weights.keys() if hasattr(given.weights, "keys") else ()
    if given.feature_groups is None and any(isinstance(key, str) for key in keys):
        groups = groups._replace(labels=header.columns[groups.labels].tolist())
    factor = read_group_weights(given.weights, groups)[groups.codes]
    labels = groups.codes
    if header.offset is not None:  # Its column belongs to no group.
        labels = np.insert(labels, header.offset, len(groups.labels))
        factor = namespace(factor).insert(factor, header.offset, 1)
    if labels.max() + 1 < len(labels) and (
        is_traced(given.norm_share) or np.any(given.norm_share != 1)
    ):
        raise ValueError("A penalty with an l1_ratio must have each feature as a block of its own.")
    blocks = Blocks(None if labels.max() + 1 == len(labels) else labels)
    return ColumnPenalty(
        penalty, blocks, factor if is_traced(factor) or (factor != 1).any() else None
    )
