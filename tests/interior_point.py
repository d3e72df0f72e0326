"""An interior-point solver in NumPy, which shares no code and no method with jaxreg."""

from typing import NamedTuple

import numpy as np
from scipy import special


class Objective(NamedTuple):
    """A weighted mean loss, plus `l1 @ group norms + l2 @ coef**2 / 2`.

    A model is (outputs, 1 + features), the intercept first. Losses are halved deviances.
    """

    loss: str  # "squared", "logistic", "multinomial" or "poisson"
    X: np.ndarray
    y: np.ndarray  # (outputs, rows)
    weight: np.ndarray
    l1: np.ndarray  # (features,) equal within a group
    l2: np.ndarray
    groups: np.ndarray  # (features,)
    lower: np.ndarray  # (features,)
    upper: np.ndarray
    fit_intercept: bool

    def mean_loss(self, linear):
        y = self.y
        if self.loss == "squared":
            rows = (linear - y) ** 2 / 2
        elif self.loss == "logistic":
            rows = np.logaddexp(0, np.where(y, -linear, linear))
        elif self.loss == "poisson":
            rows = np.exp(np.minimum(linear, 700)) - y * linear - y + special.xlogy(y, y)
        else:
            rows = np.logaddexp.reduce(linear - (y * linear).sum(axis=0), axis=0, keepdims=True)
        return rows[0] @ self.weight / self.weight.sum()

    def value(self, model):
        """Return the objective, in extended precision where the platform has it."""
        model = np.asarray(model, np.longdouble)
        coef = model[:, 1:]
        norms = np.sqrt((self.l1 * coef) ** 2 @ (self.groups[:, None] == np.unique(self.groups)))
        penalty = norms.sum() + (self.l2 * coef**2).sum() / 2
        return self.mean_loss(coef @ self.X.T + model[:, :1]) + penalty

    def null_deviance(self):
        mean = (self.y @ self.weight / self.weight.sum())[:, None]
        link = {"squared": np.positive, "logistic": special.logit}.get(self.loss, np.log)
        return 2 * self.mean_loss(link(mean) * self.fit_intercept + 0 * self.y)

    def _slope_and_root(self, linear):
        """Return each row's slope, and B with `B.T @ B` its Hessian, (rows, outputs, outputs)."""
        if self.loss == "multinomial":
            mean = special.softmax(linear, axis=0).T
            return mean.T - self.y, mean[:, :, None] ** 0.5 * (np.eye(len(linear)) - mean[:, None])
        if self.loss == "logistic":
            mean, other = special.expit(linear), special.expit(-linear)
            return np.where(self.y, -other, mean), (mean * other).T[:, :, None] ** 0.5
        mean = linear if self.loss == "squared" else np.exp(linear)
        return mean - self.y, (mean**0 if self.loss == "squared" else mean).T[:, :, None] ** 0.5

    @np.errstate(all="ignore")
    def minimum(self):
        """Return a model near the optimum, by Newton steps on logarithmic barriers."""
        n_outputs, share = len(self.y), self.weight / self.weight.sum()
        shift = np.median(self.X, axis=0) * self.fit_intercept
        size = np.append(1, np.maximum(np.median(abs(self.X - shift), axis=0), 1e-300))
        size[1:][size[1:] == 1e-300] = size[1:].max()
        Z = np.column_stack([np.full(len(share), self.fit_intercept), self.X - shift]) / size
        l1, l2, lower, upper = (
            np.tile(np.append(first, rest), n_outputs)
            for first, rest in [
                (0, self.l1 / size[1:]),
                (0, self.l2 / size[1:] / size[1:]),
                (-np.inf, self.lower * size[1:]),
                (np.inf, self.upper * size[1:]),
            ]
        )
        labels = np.append(-1, self.groups) + (2 + len(size)) * np.arange(n_outputs)[:, None]
        together = labels.ravel()[:, None] == labels.ravel()
        unit = self.null_deviance()
        start = (
            1e-3
            * (unit**0.5 if self.loss == "squared" else 1)
            / np.tile(abs(Z).max(0) + 1, n_outputs)
        )
        w = np.where(lower == 0, np.minimum(start, upper / 2), 0)

        def barrier(w, mu):
            smooth = np.hypot(mu, np.sqrt(together @ (l1 * w / unit) ** 2) * unit)
            room = np.concatenate([w - lower, upper - w])
            value = ((smooth - mu * np.log(mu + smooth)) / together.sum(axis=1)).sum()
            value += (l2 * w) @ w / 2 - mu * np.log(room[room < np.inf]).sum()
            return value + self.mean_loss(w.reshape(n_outputs, -1) @ Z.T), smooth

        def newton_step(w, mu, smooth):
            slope, root = self._slope_and_root(w.reshape(n_outputs, -1) @ Z.T)
            gradient = ((slope * share) @ Z).ravel() + l1 * (l1 * w / (mu + smooth)) + l2 * w
            gradient += mu / (upper - w) - mu / (w - lower)
            rows = root[..., None] * (share[:, None] ** 0.5 * Z)[:, None, None]
            along = np.nan_to_num(l1 * w / unit / np.sqrt(together @ (l1 * w / unit) ** 2))
            bend = np.eye(len(w)) - together * np.outer(along * (1 - (mu / smooth) ** 0.5), along)
            walls = np.hypot(l2**0.5, mu**0.5 * np.hypot(1 / (w - lower), 1 / (upper - w)))
            matrix = np.vstack(
                [rows.reshape(-1, len(w)), bend * l1 / (mu + smooth) ** 0.5, np.diag(walls)]
            )
            scale = abs(matrix).max(axis=0)
            scale[scale < 1e-300] = np.inf
            _, singular, right = np.linalg.svd(np.linalg.qr(np.nan_to_num(matrix / scale), "r"))
            gain = np.where(singular > 5e-15 * singular[0], singular**-2.0, 0)
            return -(right @ (gradient / scale) * gain) @ right / scale

        for mu in unit * np.geomspace(1e-3, 1e-11, 5):
            value, smooth = barrier(w, mu)
            for _ in range(40):
                step, before = newton_step(w, mu, smooth), value
                length = 1.0
                while not barrier(w + length * step, mu)[0] <= value and length > 1e-30:
                    length /= 4
                origin = w
                # Doubling crosses the flat stretch that a heavy tail leaves.
                while (trial := barrier(origin + length * step, mu))[0] < value:
                    (value, smooth), w, length = trial, origin + length * step, 2 * length
                if before - value < max(mu * 1e-2 * (mu > 1e-10 * unit), 1e-15 * unit):
                    break
        model = (w.reshape(n_outputs, -1) / size).astype(np.longdouble)
        model[:, 0] -= model[:, 1:] @ shift
        return model
