"""What the logistic and Poisson models share."""

from dataclasses import dataclass
from typing import Any

from jaxreg._estimators.linear import LinearModel


@dataclass(repr=False, eq=False, kw_only=True)
class SmoothModel(LinearModel):
    """A model of a smooth loss, which is fitted by Newton steps and may have an offset."""

    _solver = "proximal-newton"

    fit_intercept: bool = True
    bounds: Any = None
    offset_column: str | int | None = None
    solver: str = "auto"
    max_iter: int = 100
    tol: float = 1e-4
    verbose: int = 0

    def _missing_from_format_1(self) -> dict[str, Any]:
        return {"solver_": self._solver}
