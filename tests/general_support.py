"""A loss and a penalty from outside the package, and an optimiser that shares no code with it."""

import jax.numpy as jnp
import numpy as np
from scipy import optimize, special

from jaxreg import datafits, penalties


class Huber(datafits.Datafit):
    delta: float = 1.0

    def loss(self, y, eta):
        size = abs(y - eta)
        return jnp.where(
            size < self.delta, (y - eta) ** 2 / 2, self.delta * (size - self.delta / 2)
        )


class SparseGroup(penalties.Penalty):
    """Half the L1 norm, and half each group's Euclidean norm."""

    feature_groups: list | None = None

    def norm(self, coef, blocks):
        return (blocks.sum(abs(coef)) + blocks.sum(coef**2) ** 0.5) / 2

    def _soft(self, coef, threshold):
        return coef - coef.clip(-threshold / 2, threshold / 2)

    def prox(self, coef, threshold, blocks):
        coef = self._soft(coef, threshold)
        length = blocks.sum(coef**2) ** 0.5
        return coef * (1 - threshold / 2 / length.clip(threshold / 2))

    def dual_norm(self, slope, blocks):
        """Solve for the threshold by Newton's method, which rises to it from below."""
        threshold = blocks.max(abs(slope))
        for _ in range(8):
            left = abs(self._soft(slope, threshold))
            length = blocks.sum(left**2) ** 0.5
            fall = length + blocks.sum(left)
            threshold = threshold + (2 * length - threshold) * length / (fall + (fall == 0))
        return threshold


# Each row's loss and slope, for predictors (outputs, rows).
LOSSES = {
    "Squared": lambda y, eta: ((eta - y) ** 2 / 2, eta - y),
    "Logistic": lambda y, eta: (np.logaddexp(0, eta) - y * eta, special.expit(eta) - y),
    "Poisson": lambda y, eta: (np.exp(eta) - y * eta, np.exp(eta) - y),
    "Gamma": lambda y, eta: (y * np.exp(-eta) + eta, 1 - y * np.exp(-eta)),
    "Huber": lambda y, eta: (special.huber(1, eta - y), np.clip(eta - y, -1, 1)),
    "Multinomial": lambda y, eta: (-y * special.log_softmax(eta, 0), special.softmax(eta, 0) - y),
}


def independent_fit(datafit, X, y, l1, l2=0.0, labels=None, weight=None, offset=0.0):
    """Minimise the mean loss + Σ l1_g ‖w_g‖ + l2 ‖w‖²/2 by SciPy's BFGS. Returns (coef, intercept).

    With w_g = u_g v_g the norm is the least of (u_g² + ‖v_g‖²)/2, which is smooth. Without `labels`
    each coefficient is a group.
    """
    loss, share = LOSSES[type(datafit).__name__], np.ones(len(y)) if weight is None else weight
    y = np.eye(y.max() + 1)[y].T if datafit.couples_outputs else y[None]
    share, mean, shape = share / share.sum(), X.mean(axis=0), (len(y), X.shape[1])
    group = (
        np.arange(np.prod(shape)).reshape(shape) if labels is None else np.tile(labels, (len(y), 1))
    )
    n_groups, X = group.max() + 1, X - mean
    l1 = np.broadcast_to(l1, n_groups)

    def unpack(point):
        u, v, level = np.split(point, [n_groups, -len(y)])
        return u, v.reshape(shape), level

    def objective(point):
        u, v, level = unpack(point)
        w = u[group] * v
        value, slope = loss(y, w @ X.T + level[:, None] + offset)
        gradient = (slope * share) @ X + l2 * w
        value = (value @ share).sum() + (l1 @ u**2 + (l1[group] * v**2 + l2 * w**2).sum()) / 2
        by_u = np.bincount(group.ravel(), (gradient * v).ravel()) + l1 * u
        return value, np.r_[by_u, (gradient * u[group] + l1[group] * v).ravel(), slope @ share]

    start = np.r_[np.ones(n_groups), np.zeros(group.size + len(y))]
    u, v, level = unpack(optimize.minimize(objective, start, jac=True, tol=1e-12).x)
    coef = u[group] * v
    intercept = level - coef @ mean
    return (coef, intercept - intercept.mean()) if len(y) > 1 else (coef[0], intercept[0])
