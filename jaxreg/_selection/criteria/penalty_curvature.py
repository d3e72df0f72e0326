"""The Hessian of a penalty on a model's support, in the units of X."""

import functools

import jax
import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.scales import penalty_scale
from jaxreg._objective.feature_weights import FeatureWeights
from jaxreg._problems.result import Options
from jaxreg._runtime.arrays import Array
from jaxreg._runtime.sharding import to_host
from jaxreg.penalties._weighted import Weighted


@jax.jit
def _hessian_products(penalty: Weighted, coef: Array, probes: Array) -> Array:
    slope = jax.grad(lambda coef: penalty.terms(coef).sum())
    return jax.vmap(lambda probe: jax.jvp(slope, (coef,), (probe,))[1])(probes)


class PenaltyCurvature:
    """Coefficients are named by their output and their feature."""

    def __init__(self, data: Data, options: Options) -> None:
        n_rows, n_features = data.design.shape
        train, stretch = np.ones((1, n_rows), np.uint8), options.stretch
        scale = penalty_scale(data, train, np.ones(n_features), options.standardize, stretch)
        scale = to_host(scale).astype(np.float64)
        factor, penalty, self.blocks = jax.tree.map(
            to_host, (options.penalty_factor, options.penalty, options.blocks)
        )
        self.weights = FeatureWeights.of(scale, factor, penalty, self.blocks)
        self.l2, self.shape = self.weights.l2.ravel(), (data.n_outputs, n_features)
        self.labels = np.arange(n_features) if self.blocks.labels is None else self.blocks.labels
        # Whether the norm is straight on a support, as the lasso's is, or has been dropped.
        self.is_straight = options.relax or (penalty.separable and penalty.convex)

    @functools.cached_property
    def _colours(self) -> Array:
        """Number the coefficients of each block, so that one product serves all blocks."""
        order = np.argsort(self.labels, kind="stable")
        place = np.empty_like(order)
        place[order] = np.arange(len(order)) - self.labels[order].searchsorted(self.labels[order])
        return place * self.shape[0] + np.arange(self.shape[0])[:, None]

    def on(self, outputs: Array, features: Array, values: Array, l1: float, l2: float) -> Array:
        """Return the Hessian for these coefficients, or its diagonal if that is all of it."""
        diagonal = l2 * self.l2[features]
        if self.is_straight or not l1:
            return diagonal
        coef = np.zeros(self.shape)
        coef[outputs, features] = values
        coef += self.blocks.max(abs(coef)) == 0  # A norm has no derivative at zero.
        probes = self._colours == np.arange(self._colours.max() + 1)[:, None, None]
        penalty = self.weights.at(np.full((1, 1), l1), np.zeros((1, 1)))
        products = to_host(_hessian_products(penalty, coef, probes.astype(coef.dtype)))
        hessian = products[self._colours[outputs, features], outputs[:, None], features[:, None]]
        penalised = self.l2[features] > 0
        coupled = (self.labels[features] == self.labels[features, None]) & penalised
        return np.where(coupled & penalised[:, None], hessian, 0) + np.diag(diagonal)
