"""What all scores share: weighted sums, and the handling of rows without weight."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._runtime.arrays import Array, namespace

Score = Callable[[Array, Array, Array], Array]


def on_weighted_rows(formula: Score) -> Score:
    """Wrap a formula so that it never meets the contents of a row of weight zero."""

    def score(truth: Array, output: Array, weight: Array) -> Array:
        if namespace(truth, output, weight) is np:
            kept = weight > 0
            if kept.any() and not kept.all():
                truth, output, weight = (a.compress(kept, -1) for a in (truth, output, weight))
            with np.errstate(all="ignore"):
                return np.where(kept.any(), formula(truth, output, weight.astype(float)), np.nan)
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            # Shapes are static, so such rows become weightless copies of a row that counts.
            truth, output = jnp.asarray(truth), jnp.asarray(output)
            weight = jnp.asarray(weight, jnp.result_type(output, 1.0))
            kept, spare = weight > 0, weight.argmax()
            truth, output = (jnp.where(kept, a, a[..., spare, None]) for a in (truth, output))
            return jnp.where(kept.any(), formula(truth, output, weight), jnp.nan)

    return score


def total(values: Array, weight: Array) -> Array:
    """Sum over the rows with weights."""
    # No matrix product: its rounding varies along a batch, which would break ties between models.
    if namespace(values, weight) is np:
        return np.einsum("...i,...i->...", values, weight)
    return (values * weight).sum(-1)


def mean(values: Array, weight: Array) -> Array:
    """Average over the rows with weights."""
    return total(values, weight) / weight.sum(-1)


def ratio(numerator: Array, denominator: Array, otherwise: Array = 0.0) -> Array:
    """Divide, giving `otherwise` (and a finite derivative) where the denominator is zero."""
    xp = namespace(numerator, denominator)
    zero = denominator == 0
    return xp.where(zero, otherwise, numerator / xp.where(zero, 1, denominator))


def unless(undefined: Array, score: Array) -> Array:
    """Replace the score by NaN where it is undefined."""
    return namespace(undefined, score).where(undefined, np.nan, score)
