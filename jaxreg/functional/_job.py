"""From the arguments of a solver to a placed problem, and from its path back to a `Solution`."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._design.data import Data
from jaxreg._design.placement import place
from jaxreg._inputs import check_features, check_offset, check_targets, check_weights
from jaxreg._inputs.options import read_options
from jaxreg._inputs.parameters import check_parameters, check_scalar
from jaxreg._objective.losses import Loss
from jaxreg._path.grid import Grid
from jaxreg._path.problem import Problem
from jaxreg._path.result import Options, Path, Solution
from jaxreg._runtime.arrays import Array, is_traced, namespace
from jaxreg._runtime.devices import beside, fitting, settings_for
from jaxreg.functional._derivatives import Arguments

# The power of the precision to which a differentiated grid is solved: 12 digits in float64. The
# last few would cost several times as much as all of these.
_FINISHED_DIGITS = 0.75


class Model(NamedTuple):
    """What tells one solver from another."""

    kind: type[Problem]
    scoring: str
    l1_ratio: float = 0.0  # where the solver does not take one
    summed: bool = False
    # Checks y, given all the arguments, and returns it as the loss sees it.
    targets: Callable[[Array, Arguments], Array] = lambda y, _: y

    @property
    def loss(self) -> Loss | None:
        """The loss, unless it is the squared."""
        return getattr(self.kind, "loss", None)


class Job(NamedTuple):
    """A solver's arguments, checked and placed."""

    data: Data
    grid: Grid
    options: Options
    strengths: Array  # the alphas or Cs as they were given
    joint: bool  # whether the columns of y belong to one problem
    target_shape: tuple[int, ...]
    deliver: Callable[[Any], Any]  # turns a tree of results into JAX arrays of the caller's dtype

    def solution(self, path: Path, grid_shape: tuple[int, ...]) -> Solution:
        """Drop the axes that the arguments did not have."""
        coef, intercept, *report = path.solution(self.data.design.shift)
        shape = (*grid_shape, *self.target_shape)
        report = [a[..., 0].reshape(grid_shape) if self.joint else a.reshape(shape) for a in report]
        return Solution(coef.reshape(*shape, -1), intercept.reshape(shape), *report)

    def finishing(self, model: Model) -> Job:
        """Return the job with a `tol` at which a whole grid is as good as finished."""
        tol = float(np.finfo(self.data.weight.dtype).eps) ** _FINISHED_DIGITS
        if model.loss is None:  # Without an L1 term its gap is the square of its error.
            tol = tol ** (1.0 + (self.grid.l1_ratios == 0).all())
        tol = namespace(tol, self.options.tol).minimum(tol, self.options.tol)
        return self._replace(options=self.options._replace(tol=tol))

    def shifted(self, shift: Array) -> Job:
        """Return the job with the shift of another, to which that one's models refer."""
        design = type(self.data.design)(
            self.data.design.X, jnp.asarray(shift, self.data.weight.dtype)
        )
        return self._replace(data=self.data._replace(design=design))


def _checked_strengths(name: str, strengths: Any) -> Array:
    if not is_traced(strengths):
        check_parameters({name: np.ravel(strengths)})
    strengths = jnp.asarray(strengths) if is_traced(strengths) else np.asarray(strengths, float)
    if strengths.ndim > 1:
        raise ValueError(f"{name} must be a scalar or 1-D, but has shape {strengths.shape}.")
    return strengths


@contextlib.contextmanager
def prepared(model: Model, arguments: Arguments) -> Iterator[Job]:
    """Check a solver's arguments, and enter the scope of its fit.

    If any of them is traced, the whole fit is. Otherwise it runs as an estimator's.
    """
    traced = is_traced(arguments)
    # For the solvers that do not take them.
    given: Arguments = {"l1_ratio": model.l1_ratio, "max_iter": 1}
    given |= arguments
    known = {name: value for name, value in given.items() if not is_traced(value)}
    check_parameters({name: known[name] for name in known.keys() - {"alphas", "Cs"}})
    if "l1_ratio" in known:
        check_scalar("l1_ratio", known["l1_ratio"])
    name = "Cs" if "Cs" in given else "alphas"
    strengths = _checked_strengths(name, given[name])
    dtype_mode = jax.dtypes.canonicalize_dtype(float)
    X, names = check_features(given["X"])
    y = model.targets(check_targets(given["y"], X.shape[0], multi_output=True), given)
    weight = check_weights(given["sample_weight"], len(y))
    offset = check_offset(given.get("offset"), len(y))

    def deliver(tree: Any) -> Any:
        dtype = min(X.dtype, dtype_mode, key=lambda dtype: dtype.itemsize)
        tree = jax.tree.map(lambda a: a.astype(dtype) if a.dtype.kind == "f" else a, tree)
        return tree if traced else beside(X, tree)

    with jax.default_matmul_precision("highest") if traced else fitting(X, y):
        settings = settings_for(X, y)
        data = place(X, y, weight, given["fit_intercept"], settings, offset, traced)
        l1_ratio = (
            np.asarray(known["l1_ratio"], float) if "l1_ratio" in known else given["l1_ratio"]
        )
        grid = Grid.of(1 / strengths if name == "Cs" else strengths, l1_ratio, model.summed)
        options = read_options(given, data, settings, names)
        yield Job(data, grid, options, strengths, model.kind.joint, y.shape[1:], deliver)
