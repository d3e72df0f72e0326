"""An estimator, its data and the outer folds on which it is refitted and judged."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
lazy import narwhals as nw
lazy from scipy.sparse import csr_array

from jaxreg._estimators.callable_scorer import _takes
from jaxreg._estimators.fitting import Posed
from jaxreg._estimators.linear import LinearModel
from jaxreg._estimators.resampling import strata_for
from jaxreg._estimators.subclasses import overrides
from jaxreg._inputs import Inputs, check_weights
from jaxreg._inputs.parameters import check_parameters
from jaxreg._inputs.row_labels import number_labels
from jaxreg._runtime.arrays import assign, is_csr, select
from jaxreg._runtime.sharding import relabelled, to_host
from jaxreg._runtime.triplets import known_as_scipy
from jaxreg._selection.folds import (
    Folds,
    folds_among,
    is_from_sklearn,
    make_folds,
    numbers_rows,
    uses_groups,
)

# The folds of a permutation: all are kept, or the outer ones, or those move with y, or none is
# kept. The others are drawn anew.
type Kept = Literal["all", "outer", "moved", "none"]
# Held-out rows are predicted and scored from the coefficients, without calling these.
_BYPASSED = ("predict", "decision_function", "predict_proba", "predict_log_proba", "score")


@dataclass(eq=False)
class Study:
    """A fold is passed on as weights that are zero outside it, so X is not copied for it."""

    estimator: Any  # an unfitted copy
    X: Any
    y: Any
    cv: Any
    sample_weight: Any
    offset: Any
    groups: Any
    strata: Any

    def __post_init__(self) -> None:
        if not isinstance(self.estimator, LinearModel):
            raise ValueError(
                f"estimator must be a jaxreg estimator, such as `LassoCV()`; got "
                f"{self.estimator!r}. In place of a pipeline's scaler, use `standardize=True`."
            )
        if own := [name for name in _BYPASSED if overrides(self.estimator, name)]:
            raise ValueError(
                f"{type(self.estimator).__name__} has a `{own[0]}` of its own, but the folds are "
                "judged by their coefficients. Use scikit-learn's `cross_validate` or "
                "`permutation_test_score`."
            )
        self.estimator = self.variant(progress=False)
        check_parameters(self.estimator._parameters())
        given = self.X, self.y, self.sample_weight, self.offset
        strata = strata_for(self.estimator, self.strata)
        self.posed: Posed | None = None
        if hasattr(self.estimator, "_posed"):
            self.posed = self.estimator._posed(*given, **strata)
        # A fit without a penalty drops a level of each factor, and folds may differ in which.
        if self.posed is None or self.posed.inputs.encoding is not None:
            self.inputs: Inputs = self.estimator._inputs(*given, **strata)
        else:
            self.inputs = self.posed.inputs
        self.n_rows = len(self.inputs.y)
        self.sample_weight = check_weights(self.sample_weight, self.n_rows)
        self.offset = None if self.offset is None else self.inputs.offset
        self.group_numbers = number_labels(self.groups, "groups", self.n_rows)
        scoring = getattr(self.estimator, "scoring", None)
        if callable(scoring) and self.inputs.test_weight is None:
            self.estimator.scoring = _without_weights(scoring)

    def variant(self, **changes: Any) -> Any:
        """Return an unfitted copy of the estimator, with other parameters."""
        estimator = copy.copy(self.estimator)._commit()
        vars(estimator).update(changes)
        return estimator

    @property
    def weight(self) -> np.ndarray:
        return np.ones(self.n_rows) if self.sample_weight is None else self.sample_weight

    @property
    def classes(self) -> np.ndarray | None:
        """Each row's class, if it has one."""
        return None if self.inputs.multilabel else self.inputs.codes

    @functools.cached_property
    def outcomes(self) -> np.ndarray:
        """y as an array that `fit` takes."""
        inputs = self.inputs
        if inputs.codes is not None:
            return inputs.codes if inputs.multilabel else inputs.classes[inputs.codes]
        return to_host(inputs.y if inputs.outcomes is None else inputs.outcomes)

    @functools.cached_property
    def _splits(self) -> tuple[Folds, dict[int, np.ndarray]]:
        shuffled: dict[int, np.ndarray] = {}
        rows = {"X": self.X, "y": self.outcomes, "groups": self.groups, "stratify": self.classes}
        folds = make_folds(self.cv, self.n_rows, shuffled=shuffled, **rows)
        weighted = self.weight > 0
        for fold, (train, test) in enumerate(zip(*folds, strict=True)):
            if not train[weighted].any():
                raise ValueError(f"sample_weight is zero on every training row of fold {fold}.")
            if (shared := (train > 0) & (test > 0)).any():
                raise ValueError(
                    f"Fold {fold} of cv tests on row {shared.argmax()}, which it also trains on. "
                    "Its score would be too good. Keep the two sets apart."
                )
        return folds, shuffled

    @property
    def folds(self) -> Folds:
        return self._splits[0]

    @functools.cached_property
    def inner(self) -> list[Folds] | None:
        """The estimator's own folds within each training set, if it has any."""
        estimator, (folds, shuffled) = self.estimator, self._splits
        has_none = getattr(estimator, "_leaves_one_out", False) and estimator.cv is None
        if self.posed is not None or has_none or getattr(estimator, "criterion", None):
            return None
        return [
            self._folds_within(shuffled.get(fold, np.flatnonzero(train)))
            for fold, train in enumerate(folds.train)
        ]

    def _folds_within(self, rows: np.ndarray) -> Folds:
        cv, X = self.estimator.cv, None
        if numbers_rows(cv) and len(cv) == self.n_rows:
            cv = np.asarray(cv)[rows]
        # scikit-learn's splitters only count the rows of X, which is not worth a copy.
        if hasattr(cv, "split") and not is_from_sklearn(cv):
            X = self.X_at(rows)
        groups = self.groups if uses_groups(cv) else None
        folds = make_folds(
            cv,
            len(rows),
            X=X,
            y=self.outcomes[rows],
            groups=None if groups is None else np.asarray(groups)[rows],
            stratify=select(self.classes, rows),
        )
        return folds_among(folds, rows, self.n_rows)

    def X_at(self, rows: np.ndarray) -> Any:
        """Return a copy of these rows of X, for a user's code."""
        if nw.dependencies.is_into_dataframe(self.X):
            return nw.from_native(self.X)[rows].to_native()
        inputs = self.inputs
        X = inputs.X if inputs.offset_column is None else inputs.X_with_offset
        return relabelled(known_as_scipy(X))[rows]

    def permuted(self, order: np.ndarray, kept: Kept = "all") -> Study:
        """Give each row the y of the row that `order` names, with its weight and its offset."""
        X, offset = self.X, select(self.inputs.offset, order)
        if offset is not None and self.inputs.offset_column is not None:
            X, offset = self._with_offset(offset), None
        weight = select(self.sample_weight, order)
        study = copy.replace(self, X=X, y=self.outcomes[order], sample_weight=weight, offset=offset)
        if kept != "none":
            vars(study)["_splits"] = self._moved_splits(order) if kept == "moved" else self._splits
        if kept == "all":
            vars(study)["inner"] = self.inner
        return study

    def _moved_splits(self, order: np.ndarray) -> tuple[Folds, dict[int, np.ndarray]]:
        def moved(rows: np.ndarray) -> np.ndarray:
            rank = assign(np.full(self.n_rows, np.inf), rows, np.arange(len(rows)))[order]
            return rank.argsort(kind="stable")[: np.isfinite(rank).sum()]

        folds, shuffled = self._splits
        return folds.at(order), {fold: moved(rows) for fold, rows in shuffled.items()}

    def _with_offset(self, offset: np.ndarray) -> Any:
        """Return X with other values in the offset's column."""
        if nw.dependencies.is_into_dataframe(self.X):
            frame, column = nw.from_native(self.X), self.estimator.offset_column
            name = column if isinstance(column, str) else frame.columns[column]
            values = nw.new_series(name, offset, backend=frame.implementation)
            return frame.with_columns(values).to_native()
        X = known_as_scipy(self.inputs.X)
        places = np.arange(self.n_rows), np.full(self.n_rows, self.inputs.offset_column)
        column = csr_array((offset.astype(X.dtype), places), shape=X.shape)
        return column + (X if is_csr(X) else to_host(X))


def _without_weights(scorer: Callable[..., float]) -> Callable[..., float]:
    """Let a scorer be used in a fit whose weights only leave rows out."""
    if _takes(scorer, "offset"):
        return lambda model, X, y, sample_weight=None, **offset: scorer(model, X, y, **offset)
    return lambda model, X, y, sample_weight=None: scorer(model, X, y)
