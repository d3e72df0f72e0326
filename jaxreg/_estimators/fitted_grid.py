"""The grid of a cross-validated estimator, read in one way whatever its attributes are called."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg._inputs.parameters import is_unset
from jaxreg._problems.grid import Grid
from jaxreg._runtime.arrays import Array


class Tuning(NamedTuple):
    name: str  # of the parameter, "alpha" or "C"
    grids: Array  # (targets or 1, l1_ratios, alphas) of that parameter
    l1_ratios: Array
    chosen: Array  # (targets or 1,) values
    chosen_ratios: Array  # (targets or 1,) positions in `l1_ratios`

    @property
    def values(self) -> Array:
        return self.grids[0]

    @property
    def grid(self) -> Grid:
        return Grid.of(1 / self.values if self.name == "C" else self.values, self.l1_ratios)

    @property
    @np.errstate(invalid="ignore")  # A C may be infinite.
    def best(self) -> Array:
        """The numbers of the chosen candidates, (targets or 1,)."""
        grids = np.broadcast_to(self.grids, (len(self.chosen), *self.grids.shape[1:]))
        own = grids[np.arange(len(grids)), self.chosen_ratios]
        position = np.where(own == self.chosen[:, None], 0, abs(own - self.chosen[:, None]))
        return self.chosen_ratios * own.shape[1] + position.argmin(axis=1)

    def at_best(self, scores: Array) -> Array:
        """Pick the chosen candidates from `cv_scores_`: (folds, targets or 1)."""
        scores = scores.reshape(len(scores), self.values.size, -1)
        return scores[:, self.best, np.arange(scores.shape[2])]

    def of_output(self, output: int | None) -> Tuning:
        """Keep one target's grid and choice, or with None put all grids on one axis."""
        if output is not None:
            grids, chosen, ratios = (
                array[[output]] if len(array) > 1 else array
                for array in (self.grids, self.chosen, self.chosen_ratios)
            )
            return self._replace(grids=grids, chosen=chosen, chosen_ratios=ratios)
        if len(self.grids) == 1:
            return self
        # The grids are multiples of each other, but for a constant target's, which does not fall.
        largest = self.grids.max(axis=(1, 2))
        shares = (self.grids / largest[:, None, None]).min(axis=0, keepdims=True)
        return self._replace(name="relative alpha", grids=shares, chosen=self.chosen / largest)


def read_tuning(model: Any) -> Tuning:
    if not hasattr(model, "store_path"):
        raise ValueError(
            "Expected an estimator that was cross-validated over a grid of penalties, such as "
            f"`LassoCV().fit(X, y)`; got {type(model).__name__}."
        )
    model._check_fitted()
    if hasattr(model, "Cs_"):
        name = "alpha" if is_unset(model.Cs) else "C"
        values, l1_ratios = getattr(model, f"{name}s_"), model.l1_ratios_
        # The legacy layout repeats the one choice for each class.
        chosen, ratios = np.ravel(getattr(model, f"{name}_"))[:1], np.ravel(model.l1_ratio_)[:1]
    else:
        name, values = "alpha", model.alphas_
        l1_ratios = np.ravel(model._l1_ratio() if hasattr(model, "_l1_ratio") else 1.0)
        chosen, ratios = np.ravel(model.alpha_), np.ravel(getattr(model, "l1_ratio_", 1.0))
    values = np.array(values, np.float64, ndmin=1)
    n_ratios, n_alphas = len(l1_ratios), values.shape[-1]
    if values.ndim == 1:
        values = np.tile(values, n_ratios)
    values = values.reshape(-1, n_ratios, n_alphas)
    positions = abs(l1_ratios[:, None] - ratios).argmin(axis=0)
    return Tuning(name, values, l1_ratios, chosen, np.broadcast_to(positions, chosen.shape))
