"""Cross-validation of a squared loss over a descending grid of alphas."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jaxreg._design.units import variance
from jaxreg._estimators.fitting import one_or_many, placed
from jaxreg._estimators.linear import Regressor
from jaxreg._estimators.tuning import Tuned, chosen_penalty
from jaxreg._inputs import Inputs
from jaxreg._inputs.parameters import check_parameters, check_ratios
from jaxreg._path.problem import FoldModels, Problem
from jaxreg._runtime.arrays import Array
from jaxreg._selection.folds import Folds, make_folds
from jaxreg._selection.grids import descending_grid
from jaxreg._selection.scorers import RegressionScorer

_BY_ERROR = "neg_mean_squared_error"


@dataclass(repr=False, eq=False, kw_only=True)
class SquaredLossCV(Tuned, Regressor):
    """A regressor with the grid and the attributes of scikit-learn's `LassoCV`."""

    eps: float = 1e-3
    alphas: Any = 100
    n_alphas: int | None = None
    fit_intercept: bool = True
    max_iter: int = 1000
    tol: float = 1e-4
    cv: Any = None

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[type[Problem], Inputs]:
        """Check the arguments of `fit`, and return the kind of problem that they pose."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Tune and fit, and return the estimator. `groups` labels the rows for the splitter."""
        check_parameters(self._parameters())
        kind, inputs = self._read(X, y, sample_weight)
        folds = make_folds(self.cv, len(inputs.y), X=X, y=y, groups=groups)
        return self._commit(**self._tune(kind, inputs, folds))

    def _tune(self, kind: type[Problem], inputs: Inputs, folds: Folds) -> dict[str, Any]:
        """Return the fitted attributes. `n_iter_` and `dual_gap_` have an entry for each target."""
        l1_ratios = check_ratios("l1_ratio", getattr(self, "l1_ratio", 1.0))
        make_grid, n_alphas = descending_grid(
            self.alphas, self.n_alphas, l1_ratios, self.eps, self.alpha_per_target
        )
        with placed(inputs, self._parameters()) as (data, options):
            by_error = RegressionScorer(_BY_ERROR, data.y, data.weight)
            by_choice, errors = self._scorer(inputs, data, _BY_ERROR), []

            # `mse_path_` needs the squared error, whichever score chooses.
            def scorer(models: FoldModels, test: Array, n_candidates: int) -> Array:
                fold = models, test, n_candidates
                errors.append(-by_error(*fold))
                return -errors[-1] if self.scoring is None else by_choice(*fold)

            n_candidates = len(l1_ratios) * n_alphas
            result = self._search(kind, data, folds, make_grid, scorer, options, n_candidates)
            chosen = chosen_penalty(result, self.alphas)
            if not hasattr(self, "l1_ratio"):
                del chosen["l1_ratio_"]
            mse_path = np.mean(errors, axis=2).T.reshape(len(l1_ratios), n_alphas, -1)
            return {
                **self._tuned_attributes(inputs, data, folds, result),
                **chosen,
                "mse_path_": np.squeeze(mse_path),
                "dual_gap_": one_or_many(result.model.gap * variance(data)),
            }
