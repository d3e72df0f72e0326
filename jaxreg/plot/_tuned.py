"""The grid of a cross-validated estimator, read in one way whatever its attributes are called."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg._paths.grid import Grid


class Tuning(NamedTuple):
    name: str  # of the parameter, "alpha" or "C"
    values: np.ndarray  # (l1_ratios, alphas) of that parameter
    l1_ratios: np.ndarray
    chosen: np.ndarray  # (targets or 1,) values
    chosen_ratios: np.ndarray  # (targets or 1,) positions in `l1_ratios`

    @property
    def grid(self) -> Grid:
        return Grid.of(1 / self.values if self.name == "C" else self.values, self.l1_ratios)

    def of_output(self, output: int | None) -> Tuning:
        """Keep one target's choice, where each has its own."""
        if output is None or len(self.chosen) == 1:
            return self
        return self._replace(
            chosen=self.chosen[[output]], chosen_ratios=self.chosen_ratios[[output]]
        )


def read_tuning(model: Any) -> Tuning:
    if not hasattr(model, "store_path"):
        raise ValueError(
            "Expected an estimator that was cross-validated over a grid of penalties, such as "
            f"`LassoCV().fit(X, y)`; got {type(model).__name__}."
        )
    model._check_fitted()
    if hasattr(model, "Cs_"):
        name, values, l1_ratios = "C", model.Cs_, model.l1_ratios_
        # The legacy layout repeats the one choice for each class.
        chosen, ratios = np.ravel(model.C_)[:1], np.ravel(model.l1_ratio_)[:1]
    else:
        name, values = "alpha", getattr(model, "alphas_", model.alphas)
        l1_ratios = np.ravel(getattr(model, "l1_ratio", 1.0))
        chosen, ratios = np.ravel(model.alpha_), np.ravel(getattr(model, "l1_ratio_", 1.0))
    values = np.atleast_2d(np.asarray(values, np.float64))
    values = np.broadcast_to(values, (len(l1_ratios), values.shape[1]))
    positions = abs(l1_ratios[:, None] - ratios).argmin(axis=0)
    return Tuning(name, values, l1_ratios, chosen, np.broadcast_to(positions, chosen.shape))
