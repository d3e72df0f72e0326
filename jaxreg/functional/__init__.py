"""Pure functions for research code. They work under `jax.jit` and `jax.vmap`.

Results are JAX arrays in the current dtype mode. Nothing here warns: check `converged`.
"""

from jaxreg.functional._cross_validate import CrossValidation, cross_validate
from jaxreg.functional._solution import Solution
from jaxreg.functional._solvers import (
    elastic_net,
    lasso,
    logistic,
    multinomial,
    poisson,
    ridge,
    solve,
)

__all__ = [
    "CrossValidation",
    "Solution",
    "cross_validate",
    "elastic_net",
    "lasso",
    "logistic",
    "multinomial",
    "poisson",
    "ridge",
    "solve",
]
