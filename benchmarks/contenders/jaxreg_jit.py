"""The lasso of `jaxreg.functional` under `jax.jit`."""

import jax

from benchmarks.contenders import jaxreg_untraced
from benchmarks.problem import Problem, Settings


def settings(problem: Problem) -> Settings:
    return jaxreg_untraced.settings(problem, jax.jit)
