"""What the path asks of a data term. Arrays are (folds, problems, outputs, features)."""

from typing import Any, NamedTuple, Protocol, Self

from jaxreg._objective.feature_weights import FeatureWeights
from jaxreg._runtime.arrays import Array
from jaxreg._runtime.shapes import Coef, Mask, PerFeature, PerProblem, Scalar, WorkingSet
from jaxreg._solvers.history import History, Improved
from jaxreg._solvers.newton import Point
from jaxreg.penalties._weighted import Weighted


class Restricted(NamedTuple):
    """Problems on a working set, at a point."""

    working_set: WorkingSet
    penalty: Weighted
    point: Point  # its gradient is that of the working set alone


class DualPoint(NamedTuple):
    """The loss's slope, moved until it is orthogonal to the unpenalised columns.

    Distances from the slope are in units where their square bounds what they add to the gap.
    """

    gradient: Coef  # on the working set, after the move
    noise: PerProblem  # the error of each of its entries
    outside_noise: PerProblem  # the same beyond the working set
    moved: PerProblem  # the distance of the move
    misfit: PerProblem  # the distance to zero, or infinity if no distance bounds the gap
    proven: Mask  # whether the move was possible
    estimate: PerProblem  # stands in for the relative gap where it was not
    bound: PerProblem  # on the relative gap, from elsewhere
    unbounded: Mask  # whether no optimum exists


class Effort(NamedTuple):
    """What has been spent on some problems, and what may be."""

    history: History
    rounds: PerProblem
    attempts: Scalar
    finishing: Scalar
    max_rounds: Scalar | int
    dtype: Any  # of the first-order solvers


class Term(Protocol):
    """A mean loss on some folds and targets, as a function of standardised coefficients."""

    @property
    def is_quadratic(self) -> bool:
        """Whether solutions are nearly linear in alpha, and one Hessian serves a whole path."""

    @property
    def support_limit(self) -> int | None:
        """The rows of all outputs, which limit a lasso's support, if columns can be gathered."""

    def for_path(self, weights: FeatureWeights, index: WorkingSet, n_paths: int) -> Self:
        """Return a term that may remember what it computes along these paths."""

    def null_gradient(self) -> Array:
        """Return the gradient at the constant models, (folds, all outputs, features)."""

    def safe_start(self, index: WorkingSet, penalty: Weighted, coef: Coef) -> Coef:
        """Replace the warm starts that are much worse than none."""

    def evaluate(self, index: WorkingSet, penalty: Weighted, coef: Coef) -> Point:
        """Return the gradient of all features. Unpenalised coefficients may be solved for first."""

    def rounding(self, coef: Coef) -> PerProblem:
        """Return the violation below which a solve gains nothing. It never certifies."""

    def goal(
        self, penalty: Weighted, coef: Coef, tol: Scalar, finishing: Scalar
    ) -> tuple[Scalar, PerProblem | None]:
        """Return the gap to reach, and any violation to reach before the gap is worth taking."""

    def deviance(self, at: Restricted) -> tuple[PerProblem, PerProblem]:
        """Return the loss in excess of a perfect fit's, and the unit of relative gaps."""

    def relative_violation(self, at: Restricted, violation: PerFeature, wanted: Mask) -> PerProblem:
        """Measure against the size of the terms that should cancel, which no tail can hide."""

    def dual_point(
        self, at: Restricted, violation: PerFeature, outside: PerProblem, wanted: Mask
    ) -> DualPoint:
        """Serve the wanted problems. `outside` is above one where the working set is too small."""

    def minimise(self, at: Restricted, tolerance: PerFeature, effort: Effort) -> Improved:
        """Improve the problems whose violations exceed `tolerance`."""
