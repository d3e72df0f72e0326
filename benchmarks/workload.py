"""One line of a suite."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.datasets import Generated, Real
from benchmarks.problem import Matrix, Problem

BASIC = ("jaxreg", "scikit-learn")
WITH_GLMNET = (*BASIC, "glmnet")


class Workload(NamedTuple):
    name: str
    data: Generated | Real
    pose: Callable[[Matrix, np.ndarray], Problem]
    contenders: tuple[str, ...]
    patience: float = 1  # multiplies the time limit, where a long fit is expected
    baseline: str = ""  # a workload of the same suite that this one's time is divided by
