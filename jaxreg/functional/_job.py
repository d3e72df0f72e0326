"""From the arguments of a solver to a placed problem, and from its path back to a `Solution`."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._design.data import Data
from jaxreg._inputs import Inputs, check_features, check_offset, check_targets, check_weights
from jaxreg._inputs.features import refuse_factors
from jaxreg._inputs.objective import check_penalty, read_datafit
from jaxreg._inputs.parameters import check_parameters, check_scalar
from jaxreg._inputs.placing import check_start, placed
from jaxreg._inputs.survival import survival_inputs
from jaxreg._inputs.targets import check_trainable, one_hot
from jaxreg._problems.grid import Grid
from jaxreg._problems.path_problem import PathProblem
from jaxreg._problems.problem import Problem
from jaxreg._problems.result import Options, Path
from jaxreg._runtime.arrays import Array, is_traced, namespace
from jaxreg._runtime.devices import beside
from jaxreg.datafits import Datafit
from jaxreg.functional._derivatives import Arguments
from jaxreg.functional._solution import Solution
from jaxreg.penalties import L1, Penalty

# The power of the precision to which a differentiated grid is solved: 12 digits in float64. The
# last few would cost several times as much as all of these.
_FINISHED_DIGITS = 0.75


class Preset(NamedTuple):
    """What a named solver fixes. An argument `datafit`, `penalty` or `l1_ratio` comes first."""

    datafit: Datafit | None = None
    penalty: Penalty = L1()
    summed: bool = False
    kind: type[Problem] = PathProblem


class Job(NamedTuple):
    """A solver's arguments, checked and placed."""

    data: Data
    grid: Grid
    options: Options
    start: Path | None
    strengths: Array  # the alphas or Cs as they were given
    target_shape: tuple[int, ...]
    deliver: Callable[[Any], Any]  # turns a tree of results into JAX arrays of the caller's dtype

    def solution(self, path: Path, grid_shape: tuple[int, ...]) -> Solution:
        """Drop the axes that the arguments did not have."""
        coef, intercept, *report = path.solution(self.data.design.shift)
        shape, joint = (*grid_shape, *self.target_shape), self.data.joint
        report = [a[..., 0].reshape(grid_shape) if joint else a.reshape(shape) for a in report]
        return Solution.of(
            self.data.datafit, coef.reshape(*shape, -1), intercept.reshape(shape), *report
        )

    def finishing(self) -> Job:
        """Return the job with a `tol` at which a whole grid is as good as finished."""
        tol = float(np.finfo(self.data.weight.dtype).eps) ** _FINISHED_DIGITS
        if self.data.datafit.is_quadratic:  # Without an L1 term its gap is the square of its error.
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


def _checked_inputs(given: Arguments, datafit: Datafit, penalty: Penalty) -> Inputs:
    refuse_factors(given["X"])
    if datafit.couples_rows:
        rows = given["y"], given["sample_weight"], given["offset"]
        return survival_inputs(given["X"], *rows, datafit, given["strata"]).with_penalty(penalty)
    if given.get("strata") is not None:
        raise ValueError("strata need `datafits.Cox`. For other losses, add indicator columns.")
    X, names = check_features(given["X"])
    y = check_targets(given["y"], X.shape[0], multi_output=True)
    y = one_hot(y, given.get("n_classes")) if datafit.couples_outputs else y
    weight, offset = (
        check_weights(given["sample_weight"], len(y)),
        check_offset(given.get("offset"), len(y), y.shape[1:]),
    )
    inputs = Inputs(X, names, check_trainable(y, datafit), weight, weight, offset, datafit=datafit)
    return inputs.for_each_quantile().with_penalty(penalty)


@contextlib.contextmanager
def prepared(preset: Preset, arguments: Arguments) -> Iterator[Job]:
    """Check a solver's arguments, and enter the scope of its fit.

    If any of them is traced, the whole fit is. Otherwise it runs as an estimator's.
    """
    traced, given = is_traced(arguments), dict(arguments)
    datafit = read_datafit(given.pop("datafit", preset.datafit))
    penalty = check_penalty(given.pop("penalty", preset.penalty))
    given = {"l1_ratio": penalty.norm_share, "max_iter": 1} | given
    known = {name: value for name, value in given.items() if not is_traced(value)}
    check_parameters({name: known[name] for name in known.keys() - {"alphas", "Cs"}})
    l1_ratio = given["l1_ratio"]
    if "l1_ratio" in known:
        l1_ratio = np.asarray(check_scalar("l1_ratio", l1_ratio))
    name = "Cs" if "Cs" in given else "alphas"
    strengths = _checked_strengths(name, given[name])
    inputs, dtype_mode = (
        _checked_inputs(given, datafit, penalty),
        jax.dtypes.canonicalize_dtype(float),
    )

    def deliver(tree: Any) -> Any:
        dtype = min(inputs.X.dtype, dtype_mode, key=lambda dtype: dtype.itemsize)
        tree = jax.tree.map(lambda a: a.astype(dtype) if a.dtype.kind == "f" else a, tree)
        return tree if traced else beside(inputs.X, tree)

    with placed(inputs, given, traced, preset.kind is PathProblem) as (data, options):
        grid = Grid.of(1 / strengths if name == "Cs" else strengths, l1_ratio, preset.summed)
        if (start := given.get("start")) is not None:
            coef, intercept = start[:2] if isinstance(start, Solution) else (start, 0)
            start = check_start(coef, intercept, "start", data)
        yield Job(data, grid, options, start, strengths, inputs.y.shape[1:], deliver)
