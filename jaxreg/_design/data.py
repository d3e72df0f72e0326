"""The design matrix, shifted so that large column means do not cancel."""

from typing import NamedTuple

import numpy as np

from jaxreg._design.compiled import CompiledDesign
from jaxreg._design.dense import DenseDesign, Rows
from jaxreg._design.device_sparse import DeviceSparseDesign
from jaxreg._design.resident import ResidentDesign
from jaxreg._design.sharded import ShardedDesign
from jaxreg._design.sparse import SparseDesign
from jaxreg._design.streamed import StreamedDesign
from jaxreg._runtime.arrays import Array, is_csr, namespace, on_host
from jaxreg._runtime.devices import platform_of
from jaxreg._runtime.resident import Resident
from jaxreg._runtime.sharding import is_sharded
from jaxreg._runtime.streamed import Streamed
from jaxreg._runtime.triplets import Triplets
from jaxreg.datafits import Datafit, Squared

# Rows whose median is the shift. A median, unlike a mean, leaves indicator columns exact and is
# not dragged away by an outlier that some folds never see.
_SHIFT_SAMPLE = 9
_QUANTILES = (np.arange(_SHIFT_SAMPLE) + 0.5) / _SHIFT_SAMPLE


def typical_rows(weight: Array, rows: Rows = slice(None)) -> Array:
    """Pick a few of these rows, spread evenly over their weight."""
    total = weight[rows].cumsum()
    picked = total.searchsorted(total[-1] * _QUANTILES.astype(total.dtype))
    if isinstance(rows, slice):
        return picked + (rows.start or 0)
    return namespace(picked).asarray(rows)[picked]


def middle(sample: Array) -> Array:
    """Return the median along the first axis, of odd length."""
    return namespace(sample).sort(sample, axis=0)[len(sample) // 2]


Design = DenseDesign | SparseDesign | DeviceSparseDesign


class Data(NamedTuple):
    """A data set, placed where it will be fitted."""

    design: Design
    y: Array  # (targets, rows)
    weight: Array  # (rows,)
    fit_intercept: bool
    offset: Array | None = None  # ([targets], rows) added to the linear predictor
    datafit: Datafit = Squared()
    joint: bool = False  # whether the rows of y are the outputs of one model, or each has its own

    @property
    def n_outputs(self) -> int:
        return len(self.y) if self.joint else 1

    def less_offset(self) -> Data:
        """Take the offset off y, which leaves a squared loss as it is."""
        return self if self.offset is None else self._replace(y=self.y - self.offset, offset=None)


def kind_of(X: Array) -> type[Design]:
    if is_csr(X):
        return SparseDesign
    if isinstance(X, Triplets):
        return DeviceSparseDesign
    if isinstance(X, Resident):
        return ResidentDesign
    if isinstance(X, Streamed):
        return StreamedDesign
    if is_sharded(X):
        return ShardedDesign
    return DenseDesign if on_host(X) or platform_of(X) != "cpu" else CompiledDesign


def make_design(X: Array, weight: Array, fit_intercept: bool) -> Design:
    """Wrap X, to be computed with in the dtype of `weight`."""
    design = kind_of(X)(X, namespace(X, weight).zeros(X.shape[1], weight.dtype))
    return recentred(design, typical_rows(weight), weight) if fit_intercept else design


def recentred(design: Design, typical: Array, weight: Array, rows: Rows = slice(None)) -> Design:
    """Shift each column of X by its median over the `typical` ones of these weighted rows."""
    shift = middle(design.sample(typical)).astype(weight.dtype)
    return design.shifted(shift, weight, rows)
