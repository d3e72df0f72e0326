"""`partial_fit`: the exact least-squares model of a stream of batches."""

import copy
import types
from collections.abc import Callable
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from jaxreg._estimators.linear import Regressor
from jaxreg._estimators.subclasses import overrides
from jaxreg._estimators.tuning import Tuned
from jaxreg._inputs import Inputs
from jaxreg._inputs.batches import Batch, Stream, read_batch
from jaxreg._inputs.parameters import check_parameters
from jaxreg._inputs.placing import placed
from jaxreg._selection.folds import DEFAULT_FOLDS

# The scores that the means and products of the held-out rows determine.
_SCORES = (
    "neg_mean_squared_error",
    "neg_root_mean_squared_error",
    "r2",
    "explained_variance",
    "pearson_r",
)


class _IfStreamable:
    """Hides a method from estimators that cannot stream. scikit-learn tells them by its absence."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, estimator: Incremental | None, owner: type) -> Callable[..., Any]:
        if estimator is None:
            return self.method
        if obstacle := estimator._obstacle():
            raise AttributeError(f"This {owner.__name__} has no `partial_fit`: {obstacle}")
        return types.MethodType(self.method, estimator)


class Incremental(Regressor):
    """A regressor whose squared loss can be summed over batches. It is solved when it is used."""

    _stream_: Stream
    _inputs: Callable[..., Inputs]

    def _obstacle(self) -> str | None:
        """Say why this estimator cannot take a batch."""
        if self.__sklearn_is_fitted__() and "_stream_" not in vars(self):
            return (
                "`fit` keeps nothing of its rows to add to. Give every batch, the first too, to "
                "`partial_fit` of a new estimator."
            )
        if overrides(self, "fit"):
            return "its own `fit` would get only a summary of the rows."
        if not getattr(getattr(self, "datafit", None), "is_quadratic", True):
            return "only the squared loss can be summed exactly over batches."
        if isinstance(self, Tuned) and self._leaves_one_out and not self._by_information:
            return "leave-one-out needs every row. Use a number of folds, such as `cv=5`."
        return None

    @_IfStreamable
    def partial_fit(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        folds: Any = None,
    ) -> Self:
        """Add a batch of rows. The model is then that of `fit` on all rows so far.

        Memory grows with the square of the features, and not with the rows. The model is solved
        when it is next used, with the parameters of the last call. A batch that is refused changes
        nothing. Without a batch, the same rows are solved with the current parameters.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, features)
        y : array of shape (rows,) or (rows, targets)
        sample_weight, offset : array of shape (rows,), optional
        folds : array of shape (rows,), optional
            For a cross-validated estimator, the fold that holds out each row, from 0 to
            ``cv - 1``. By default row i of the stream is in fold ``i % cv``.

        Returns
        -------
        self
        """
        parameters, stream = self._parameters(), vars(self).get("_stream_")
        check_parameters(parameters)
        if isinstance(self, Tuned) and self.criterion is not None:
            self._check_criterion(self._datafit(), groups=None)
        n_folds = _count_folds(parameters)
        if stream is not None and n_folds != len(stream.sketches):
            raise ValueError(
                f"cv asks for {n_folds} folds, but the stream has been dealt to "
                f"{len(stream.sketches)}. Set it back, or start a new estimator."
            )
        if stream is None or X is not None or y is not None:
            batch = read_batch(type(self).__name__, stream, X, y, sample_weight, offset)
            stream = (stream or self._start(batch, n_folds)).including(batch, folds)
        _, names, encoding = stream.features
        plain = {"n_features_in_": stream.n_features, "feature_names_in_": names}
        columns = encoding.attributes if encoding else plain
        return self._commit(
            _stream_=stream,
            _unsolved_=copy.copy(self)._commit(),
            **{name: columns[name] for name in plain},
        )

    def _start(self, batch: Batch, n_folds: int) -> Stream:
        """Return an empty stream, unless the options do not suit its columns."""
        stream, offset = Stream.like(batch, n_folds), None if batch.offset is None else 0
        zeros = np.zeros((1, stream.n_features), stream.dtype), np.zeros((1, *stream.layout.y))
        inputs = self._inputs(stream.features._replace(values=zeros[0]), zeros[1], None, offset)
        with placed(inputs, self._parameters()):
            return stream

    def _solve(self) -> None:
        """Fit the rows that stand for the stream, unless that has been done."""
        if (unsolved := vars(self).get("_unsolved_")) is None:
            return
        twin, stream = copy.copy(unsolved), self._stream_
        arguments, pairs = stream.stand_ins()
        vars(twin).update({"cv": pairs} if len(pairs) > 1 else {})
        fitted = vars(twin.fit(**arguments))
        fitted = {name: value for name, value in fitted.items() if name.endswith("_")}
        fitted |= self._recounted(fitted, len(arguments["y"]), stream.n_rows)
        self._commit(**fitted, _stream_=stream)

    def _recounted(self, fitted: dict[str, Any], n_fitted: int, n_rows: int) -> dict[str, Any]:
        """Return the attributes that depend on the number of rows, and not only on their weight."""
        return {}

    def _repr_html_(self) -> str | None:
        """Being shown solves nothing, since the rows so far may not make a model yet."""
        return None if "_unsolved_" in vars(self) else super()._repr_html_()

    def _check_fitted(self) -> None:
        super()._check_fitted()
        self._solve()

    if not TYPE_CHECKING:  # It would pass every misspelt attribute.

        def __getattr__(self, name: str) -> Any:
            if name.endswith("_") and not name.startswith("_"):
                self._solve()
            return object.__getattribute__(self, name)


def _count_folds(parameters: dict[str, Any]) -> int:
    """Return the number of folds, or 1 without any. Refuses what would need the rows again."""
    if "cv" not in parameters:
        return 1
    for name in ("store_cv_predictions", "store_cv_results"):
        if parameters.get(name):
            raise ValueError(f"{name} needs the rows, which `partial_fit` drops. Leave it out.")
    if parameters.get("criterion"):
        return 1
    if parameters.get("scoring") not in (None, *_SCORES):
        raise ValueError(
            f"scoring={parameters['scoring']!r} needs the rows, which `partial_fit` drops. Use one "
            f"of {', '.join(_SCORES)}."
        )
    if not isinstance(cv := parameters["cv"], Integral | None):
        raise ValueError(
            "`partial_fit` needs cv to be a number of folds. To choose each row's fold, pass "
            "`folds=` with each batch."
        )
    return int(cv or DEFAULT_FOLDS)
