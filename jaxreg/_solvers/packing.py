"""Corrections as padded host arrays, so that one program serves many shapes."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg._arrays import Array, pad_to
from jaxreg._problem.group_penalty import GroupCorrection
from jaxreg._problem.groups import Groups
from jaxreg._problem.penalty import Correction
from jaxreg._solvers.rounds import AnyCorrection


class Packed(NamedTuple):
    by_fold: Any  # a tree of arrays (folds, problems, ...)
    shared: tuple[np.ndarray, ...]  # by all folds
    unpack: Callable[..., AnyCorrection]  # takes `by_fold`, and then what is shared


def bucket(size: int) -> int:
    """Round a number of features up to one that programs are compiled for."""
    return 32 if size <= 32 else -(-size // 64) * 64


def _padded(tree: Any, n_problems: int, size: int) -> Any:
    """Pad arrays (folds, problems, ..., size). Zeros are problems that are solved already."""
    return jax.tree.map(lambda a: pad_to(a, (len(a), n_problems, *a.shape[2:-1], size)), tree)


def _as_it_is(problem: Correction) -> Correction:
    return problem


def _with_groups(arrays: list[Array], labels: Array) -> GroupCorrection:
    return GroupCorrection(*arrays, groups=Groups(labels, arrays[-1].shape[-1]))  # type: ignore[misc]


@functools.singledispatch
def pack(problem: AnyCorrection) -> Packed:
    """Pad the features to their bucket, and the problems to a batch that suits products."""
    _, n_problems, size = problem.coef.shape
    # XLA's product with a single vector is ten times slower than with four.
    n_problems = 4 if n_problems <= 4 else n_problems + -n_problems % 16
    return Packed(_padded(problem, n_problems, bucket(size)), (), _as_it_is)


@pack.register
def _pack_groups(problem: GroupCorrection) -> Packed:
    (_, n_problems, n_targets, size), groups = problem.coef.shape, problem.groups
    n_problems, room = n_problems + -n_problems % (4 if n_targets == 1 else 2), bucket(size)
    # The padding is one more group, unless every feature is alone.
    count = room if groups.alone else room // 2 if groups.count < room // 2 else room + 1
    labels = np.pad(groups.labels.astype(np.int32), (0, room - size), constant_values=count - 1)
    arrays = jax.tree.leaves(problem)
    arrays = _padded(arrays[:3], n_problems, room) + _padded(arrays[3:], n_problems, count)
    return Packed(arrays, (labels,), _with_groups)
