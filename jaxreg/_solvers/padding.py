"""The sizes that programs are compiled for, and corrections padded to them.

Problems and features that are all zeros are solved already, and stay so.
"""

import functools

import numpy as np

from jaxreg._objective.group_penalty import GroupCorrection
from jaxreg._objective.groups import Groups
from jaxreg._runtime.arrays import pad_to
from jaxreg._solvers.rounds import AnyCorrection


def bucket(size: int) -> int:
    """Round a number of features up to one that programs are compiled for."""
    return 32 if size <= 32 else -(-size // 64) * 64


@functools.singledispatch
def padded(problem: AnyCorrection) -> AnyCorrection:
    """Pad the features to their bucket, and the problems to a batch that suits products."""
    n_folds, n_problems, size = problem.coef.shape
    # XLA's product with a single vector is ten times slower than with four.
    n_problems = 4 if n_problems <= 4 else n_problems + -n_problems % 16
    return problem.map(lambda array: pad_to(array, (n_folds, n_problems, bucket(size))))


@padded.register
def _padded_groups(problem: GroupCorrection) -> GroupCorrection:
    (n_folds, n_problems, n_targets, size), groups = problem.coef.shape, problem.groups
    batch, room = (n_folds, n_problems + -n_problems % (4 if n_targets == 1 else 2)), bucket(size)
    # The padding is one more group, unless every feature is alone.
    count = room if groups.alone else room // 2 if groups.count < room // 2 else room + 1
    labels = np.pad(groups.labels.astype(np.int32), (0, room - size), constant_values=count - 1)
    by_feature, by_group = (*batch, n_targets, room), (*batch, count)
    problem = problem.map(lambda array: pad_to(array, by_feature if array.ndim == 4 else by_group))
    return problem._replace(groups=Groups(labels, count))
