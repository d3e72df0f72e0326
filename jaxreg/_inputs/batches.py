"""The batches of a stream: checking each against the first, and dealing their rows to folds."""

import math
import reprlib
from typing import Any, NamedTuple

import numpy as np

from jaxreg._design.memory import require_host_memory
from jaxreg._design.sketch import MOST_SQUARES, ROWS_PER_COLUMN, Rows, Sketch, joined
from jaxreg._inputs.faults import refuse_tracers
from jaxreg._inputs.features import Encoded, features_to_extend, features_to_fit
from jaxreg._inputs.rows import check_offset, check_targets, check_weights
from jaxreg._runtime.arrays import Array, as_slice, chunks, is_csr
from jaxreg._runtime.parallel import PASS, host_threads, parallel_map
from jaxreg._runtime.sharding import to_host
from jaxreg._runtime.streamed import BLOCK_ENTRIES, Streamed
from jaxreg._runtime.triplets import known_as_scipy
from jaxreg.exceptions import NotFittedError, compatible

# The most entries of a batch that are made dense, or converted, at a time.
_DENSE_ENTRIES = 8 * BLOCK_ENTRIES
# Square matrices that a factorisation needs, beside those of the folds.
_SCRATCH = 4 * ROWS_PER_COLUMN


class Layout(NamedTuple):
    """The shapes of one row's target and offset, which every batch must have."""

    y: tuple[int, ...]
    offset: tuple[int, ...] | None


class Batch(NamedTuple):
    """The checked arguments of `partial_fit`."""

    features: Encoded
    y: np.ndarray
    weight: np.ndarray
    offset: np.ndarray | None
    target_names: list[Any] | None

    @property
    def layout(self) -> Layout:
        offset = None if self.offset is None else self.offset.shape[1:]
        return Layout(self.y.shape[1:], offset)

    def rows(self, part: slice) -> Rows:
        """Return dense rows. The offset joins X, since scores need its products with y."""
        X = self.features.values[part]
        X = X.toarray() if is_csr(X) else to_host(X)
        X = X if self.offset is None else np.column_stack([X, self.offset[part]])
        return Rows(X, self.y[part].reshape(len(X), -1), self.weight[part])


def read_batch(
    model: str, stream: Stream | None, X: Any, y: Any, sample_weight: Any, offset: Any
) -> Batch:
    """Check a batch, and compare it with those that the stream has had."""
    refuse_tracers({"X": X, "y": y, "sample_weight": sample_weight, "offset": offset})
    features = features_to_extend(X, model, stream.features) if stream else features_to_fit(X)
    X = known_as_scipy(features.values)
    n_rows, X = X.shape[0], X if is_csr(X) or isinstance(X, Streamed) else to_host(X)
    names = list(y.columns) if hasattr(y, "columns") else None
    y = to_host(check_targets(y, n_rows, multi_output=True))
    weight = check_weights(sample_weight, n_rows, may_be_zero=True)
    weight = np.ones(n_rows) if weight is None else weight
    offset = check_offset(offset, n_rows, y.shape[1:])
    batch = Batch(features._replace(values=X), y, weight, offset, names)
    if stream and features.encoding is None and X.shape[1] != stream.n_features:
        raise ValueError(
            f"X has {X.shape[1]} features, but {model} is expecting {stream.n_features} features "
            "as input. Pass the columns of the first batch."
        )
    for name, now, first in zip(
        Layout._fields, batch.layout, (stream or batch).layout, strict=True
    ):
        if now != first:
            raise ValueError(
                f"{name} is {_described(now)} in this batch, but was {_described(first)} in the "
                "first. Pass it alike in every batch."
            )
    if stream and names and stream.target_names not in (None, names):
        raise ValueError(
            f"y has the columns {reprlib.repr(names)} in this batch, but had "
            f"{reprlib.repr(stream.target_names)} in the first. Pass them in the same order."
        )
    return batch


def _described(shape: tuple[int, ...] | None) -> str:
    return "left out" if shape is None else f"of {shape[0]} column(s)" if shape else "1-D"


def _check_folds(folds: Any, n_rows: int, n_folds: int) -> np.ndarray:
    if n_folds == 1:
        raise ValueError("folds was given, but this estimator does not cross-validate.")
    folds = np.asarray(folds)
    if folds.shape not in ((), (n_rows,)) or not np.isin(folds, range(n_folds)).all():
        raise ValueError(
            f"folds must hold an integer from 0 to {n_folds - 1}, for the whole batch or for each "
            f"of its {n_rows} rows."
        )
    return np.broadcast_to(folds, n_rows)


class Stream(NamedTuple):
    """All that is kept of the batches. Adding one returns a new stream, so a failure loses none."""

    features: Encoded  # without values
    n_features: int  # with an indicator for each level so far
    layout: Layout
    target_names: list[Any] | None
    dtype: np.dtype
    sketches: tuple[Sketch, ...]  # of the rows that each fold holds out
    n_rows: int = 0

    @classmethod
    def like(cls, batch: Batch, n_folds: int) -> Stream:
        """Return an empty stream for such batches."""
        X, n_targets = batch.features.values, math.prod(batch.layout.y)
        matrices = MOST_SQUARES * n_folds + _SCRATCH
        advice = "A stream keeps square matrices of the features. Use fewer, or call `fit`."
        require_host_memory(8 * matrices * X.shape[1] * (X.shape[1] + n_targets), X.shape, advice)
        features = batch.features._replace(values=None)
        sketches = (Sketch(),) * n_folds
        return cls(features, X.shape[1], batch.layout, batch.target_names, X.dtype, sketches)

    def _with_levels_of(self, batch: Batch) -> Stream:
        """Give each new level of a factor a column, which is zero in all earlier rows."""
        if batch.features.values.shape[1] == self.n_features:
            return self
        wider = Stream.like(batch, len(self.sketches))
        position = {name: at for at, name in enumerate(np.asarray(wider.features.names))}
        positions = [position[name] for name in np.asarray(self.features.names)]

        def place(values: np.ndarray) -> np.ndarray:
            X, offset = np.split(values, [self.n_features], axis=-1)
            placed = np.zeros((*X.shape[:-1], wider.n_features), X.dtype)
            placed[..., positions] = X
            return np.concatenate([placed, offset], axis=-1)

        sketches = tuple(sketch.widened(place) for sketch in self.sketches)
        return self._replace(
            features=wider.features, n_features=wider.n_features, sketches=sketches
        )

    def including(self, batch: Batch, folds: Any = None) -> Stream:
        """Add a batch, with each row's fold or else dealing them out in turn."""
        n_rows, n_features = batch.features.values.shape
        folds = None if folds is None else _check_folds(folds, n_rows, len(self.sketches))
        stream = self._with_levels_of(batch)
        stream = stream._replace(dtype=np.result_type(self.dtype, batch.features.values.dtype))
        size = max(_DENSE_ENTRIES // n_features, 2 * ROWS_PER_COLUMN * n_features)
        with host_threads():
            for part in chunks(n_rows, size):
                stream = stream._dealt(batch.rows(part), None if folds is None else folds[part])
        return stream

    def _dealt(self, rows: Rows, folds: np.ndarray | None) -> Stream:
        n_folds = len(self.sketches)

        def deal(fold: int) -> Sketch:
            in_turn = slice((fold - self.n_rows) % n_folds, None, n_folds)
            own = rows.take(in_turn if folds is None else as_slice(np.flatnonzero(folds == fold)))
            own = own if own.weight.all() else own.take(own.weight > 0)
            return self.sketches[fold].including(own)

        flops = rows.X.size * (rows.X.shape[1] + rows.y.shape[1] + PASS)
        sketches = tuple(parallel_map(deal, range(n_folds), flops))
        return self._replace(sketches=sketches, n_rows=self.n_rows + len(rows.y))

    def stand_ins(self) -> tuple[dict[str, Any], list[tuple[Array, Array]]]:
        """Return arguments on which `fit` finds the stream's model, and the folds of their rows."""
        parts = [sketch.rows() for sketch in self.sketches]
        if not all(parts):
            where = f" in fold {parts.index([])} of {len(parts)}" * (len(parts) > 1)
            raise compatible(NotFittedError)(
                f"After {self.n_rows} row(s), the stream has none of positive weight{where}. Pass "
                "more to `partial_fit` before the model is used."
            )
        rows = joined([part for fold in parts for part in fold])
        X, offset = np.hsplit(rows.X, [self.n_features])
        arguments = {
            "X": self.features._replace(values=np.ascontiguousarray(X, self.dtype)),
            "y": rows.y.reshape(-1, *self.layout.y),
            "sample_weight": rows.weight,
        }
        if self.layout.offset is not None:
            arguments["offset"] = offset.reshape(-1, *self.layout.offset)
        fold = np.repeat(range(len(parts)), [sum(len(part.y) for part in one) for one in parts])
        return arguments, [(fold != one, fold == one) for one in range(len(parts))]
