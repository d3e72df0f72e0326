"""What the logistic and Poisson models share."""

from dataclasses import dataclass
from typing import Any

from jaxreg._estimators.path_model import PathModel


@dataclass(repr=False, eq=False, kw_only=True)
class SmoothModel(PathModel):
    """A model of a smooth loss, which is fitted by Newton steps."""

    _solver = "proximal-newton"

    bounds: Any = None
    solver: str = "auto"
    max_iter: int = 100
    verbose: int = 0

    def _missing_from_format_1(self) -> dict[str, Any]:
        return {"solver_": self._solver}
