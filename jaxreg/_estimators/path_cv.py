"""Cross-validation of any datafit and penalty over a descending grid of alphas."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.units import variance
from jaxreg._estimators.fitting import one_or_many
from jaxreg._estimators.path_model import PathModel, dual_gaps, for_each_model
from jaxreg._estimators.tuning import Candidates, Tuned, report_missing_classes
from jaxreg._inputs import Inputs
from jaxreg._inputs.parameters import check_parameters, check_ratios
from jaxreg._inputs.placing import placed
from jaxreg._selection.grids import DEFAULT_EPS, descending_grid, is_count
from jaxreg._selection.search import Search


@dataclass(repr=False, eq=False, kw_only=True)
class PathCV(Tuned, PathModel):
    """An estimator with the grid and the attributes of scikit-learn's `LassoCV`."""

    _keeps_errors = True

    eps: float = DEFAULT_EPS
    alphas: Any = 100
    n_alphas: int | None = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None
    ) -> Self:
        """Tune and fit, and return the estimator.

        `groups` labels the rows for the splitter, and `offset` is added to the linear predictor.
        """
        return self._commit(**self._tuned(X, y, sample_weight, groups, offset)[0])

    def _tuned(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, offset: Any, **rows: Any
    ) -> tuple[dict[str, Any], Inputs]:
        check_parameters(self._parameters())
        inputs = self._inputs(X, y, sample_weight, offset, **rows)
        folds = self._folds(inputs, X, y, groups)
        report_missing_classes(inputs, folds)

        with placed(inputs, self._parameters()) as (data, options):
            result = self._search(inputs, data, options, folds)
            attributes = self._tuned_attributes(inputs, data, folds, result) | self._choice(result)
            attributes["n_iter_"] = for_each_model(result.model.n_iter, inputs)
            if result.errors is not None:
                errors = np.asarray(result.errors).mean(axis=2)
                attributes["mse_path_"] = np.squeeze(
                    errors.T.reshape(*result.grid.alphas.shape[1:], -1)
                )
            if data.datafit.is_quadratic:
                attributes["dual_gap_"] = dual_gaps(result.model.gap, variance(data), inputs)
        return attributes | {"solver_": getattr(self, "_solver", None)}, inputs

    def _candidates(self, data: Data) -> Candidates:
        l1_ratios, given = check_ratios("l1_ratio", self._l1_ratio()), not is_count(self.alphas)
        make_grid, n_alphas = descending_grid(
            self.alphas, self.n_alphas, l1_ratios, self.eps, self.alpha_per_target
        )
        extends = not given and self.eps == DEFAULT_EPS
        return Candidates(self._path_kind, make_grid, len(l1_ratios) * n_alphas, given, extends)

    def _has_l1_ratio(self) -> bool:
        return hasattr(self, "l1_ratio")

    def _choice(self, result: Search) -> dict[str, Any]:
        """Return the grid and the chosen penalty as attributes."""
        chosen, grid = result.grid.pick(np.asarray(result.best)), result.grid.alphas
        grid = grid if grid.shape[1] > 1 and is_count(self.alphas) else grid[:, 0]
        return {
            "alpha_": one_or_many(chosen.alphas.ravel()),
            "l1_ratio_": one_or_many(chosen.l1_ratios.ravel()) if self._has_l1_ratio() else None,
            "alphas_": np.array(grid if len(grid) > 1 else grid[0]),
        }
