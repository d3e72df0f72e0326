"""What the engine asks of a penalty."""

from collections.abc import Iterable
from typing import Any, ClassVar

from jaxreg._runtime.record import Record
from jaxreg._runtime.shapes import Coef, PerFeature
from jaxreg.penalties._blocks import Blocks
from jaxreg.penalties._coordinates import WeightedCoordinates
from jaxreg.penalties._weighted import Weighted


class Penalty(Record):
    """A sum of norms, one for each block of coefficients. A subclass defines the three methods.

    A block is one feature, or with a field `feature_groups` the features that share a label. In a
    multinomial model it runs across the classes. The norm may not depend on signs, nor on entries
    that are zero. Arrays are (..., outputs, features), and may be NumPy's or JAX's.

    Examples
    --------
    >>> import jax.numpy as jnp, numpy as np
    >>> from jaxreg import functional as F, penalties
    >>> class Euclidean(penalties.Penalty):
    ...     feature_groups: list
    ...     def norm(self, coef, blocks):
    ...         return jnp.sqrt(blocks.sum(coef**2))
    ...     dual_norm = norm
    ...     def prox(self, coef, threshold, blocks):
    ...         return coef * (1 - threshold / jnp.maximum(self.norm(coef, blocks), threshold))
    >>> penalty = Euclidean(["a", "b", "a"])
    >>> F.solve(np.eye(3), [3, 1, 4], 0.5, penalty=penalty, fit_intercept=False).coef.round(2)
    Array([2.1, 0. , 2.8], dtype=float32)
    """

    static_fields = ("feature_groups",)
    # What is left of alpha weighs `‖w‖²/2`. Only blocks of one feature may have that term.
    l1_ratio = 1.0
    feature_groups = None
    # A factor on each block's norm. None stands for the root of the block's size.
    weights = 1.0
    # Whether the norm is smooth wherever its block is not zero, even at an entry that is.
    smooth: ClassVar[bool] = False
    # If not, a fit is certified as a stationary point, and may not be the best one.
    convex: ClassVar[bool] = True
    # The engine's form of it. A subclass of that may know more than the three methods tell.
    _weighted: ClassVar[type[Weighted]] = Weighted

    def __post_init__(self) -> None:
        # `jit` compares and hashes the labels.
        labels: Any = self.feature_groups
        if hasattr(labels, "keys"):
            if len(by_name := frozendict(labels.items())) == len(labels):  # or a fit refuses them
                object.__setattr__(self, "feature_groups", by_name)
        elif isinstance(labels, Iterable) and not isinstance(labels, str | set):
            labels = labels.tolist() if hasattr(labels, "tolist") else labels
            object.__setattr__(self, "feature_groups", tuple(labels))

    @property
    def norm_share(self) -> Any:
        """The share of alpha that weighs the norm."""
        return self.l1_ratio

    @property
    def separable(self) -> bool:
        """Whether each coefficient counts apart, which allows bounds and the lasso's solvers."""
        return issubclass(self._weighted, WeightedCoordinates)

    def norm(self, coef: Coef, blocks: Blocks) -> PerFeature:
        """Return the norm of each feature's block."""
        raise NotImplementedError(f"{type(self).__name__} must define `norm`.")

    def dual_norm(self, slope: Coef, blocks: Blocks) -> PerFeature:
        """Return for each feature's block the least threshold at which `prox` gives zeros."""
        raise NotImplementedError(f"{type(self).__name__} must define `dual_norm`.")

    def prox(self, coef: Coef, threshold: PerFeature, blocks: Blocks) -> Coef:
        """Minimise `‖w − coef‖²/2 + threshold * norm(w)`. A block has one threshold, above zero."""
        raise NotImplementedError(f"{type(self).__name__} must define `prox`.")
