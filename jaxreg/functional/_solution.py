"""What the solvers return."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._inputs import check_features, check_offset
from jaxreg._problems.result import Fitted
from jaxreg._runtime.arrays import Array, is_csr, is_traced
from jaxreg._runtime.streamed import Streamed
from jaxreg._runtime.triplets import Triplets, known_as_scipy
from jaxreg.datafits import Datafit, Squared


class Solution(Fitted):
    """Fitted models, each with a certificate. It is a named tuple of these five, and a pytree.

    Attributes
    ----------
    coef : array of shape ([alphas], [targets], features)
    intercept : array of shape ([alphas], [targets])
    gap : array of shape ([alphas], [targets])
        The duality gap over the null deviance, which for least squares is the variance of y.
        Infinite where no optimum exists.
    n_iter : array of shape ([alphas], [targets])
        Rounds spent on each problem, at least 1.
    converged : array of shape ([alphas], [targets])
        Whether the gap is within `tol`, or within 4e-11 (2e-5 in float32).

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import functional as F
    >>> solution = F.lasso(np.eye(3), np.arange(3.0), np.array([0.5, 0.1]))
    >>> solution.coef.shape, solution.predict(np.eye(3)[:1]).shape, bool(solution.converged.all())
    ((2, 3), (1, 2), True)
    """

    datafit: Datafit = Squared()  # whose link `predict` inverts

    @classmethod
    def of(cls, datafit: Datafit, *fields: Array) -> Self:
        solution = cls(*fields)
        solution.datafit = jax.tree.map(lambda _: None, datafit)  # Its numbers would be leaves.
        return solution

    def _replace(self, **fields: Any) -> Self:
        return self.of(self.datafit, *super()._replace(**fields))

    __replace__ = _replace

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """Return `X @ coef + intercept + offset`, of shape (rows, [alphas], [targets])."""
        X = known_as_scipy(check_features(X).values)
        if X.shape[1] != self.coef.shape[-1]:
            raise ValueError(
                f"X has {X.shape[1]} features, but the models have {self.coef.shape[-1]}."
            )
        coef = self.coef.reshape(-1, X.shape[1]).T
        X = Triplets.of(X) if is_csr(X) and is_traced(coef) else X
        if isinstance(X, Triplets):
            linear = X @ coef
        elif is_csr(X) or (isinstance(X, Streamed) and not is_traced(coef)):
            linear = jnp.asarray(X @ np.asarray(coef))
        else:
            X = np.asarray(X) if isinstance(X, Streamed) else X
            linear = jnp.matmul(X, coef, precision=jax.lax.Precision.HIGHEST)
        linear = linear + self.intercept.reshape(1, -1)
        if offset is not None:
            offset = check_offset(offset, len(linear), self.intercept.shape[-1:])
            offset = jnp.asarray(offset, linear.dtype).reshape(len(linear), 1, -1)
            linear = linear.reshape(len(linear), -1, offset.shape[-1]) + offset
        return linear.reshape(len(linear), *self.intercept.shape)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """Return the means, which for a classifier are probabilities, in the same shape."""
        linear = jnp.moveaxis(self.decision_function(X, offset), 0, -1)
        return jnp.moveaxis(self.datafit.mean(linear), -1, 0)


def _unflatten(_: None, children: Any) -> Solution:
    return Solution.of(children[-1], *children[:-1])


_KEYS = [jax.tree_util.GetAttrKey(name) for name in (*Solution._fields, "datafit")]
jax.tree_util.register_pytree_with_keys(
    Solution,
    lambda solution: (list(zip(_KEYS, (*solution, solution.datafit), strict=True)), None),
    _unflatten,
)
