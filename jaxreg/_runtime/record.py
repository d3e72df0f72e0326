"""Immutable pytrees that are declared like dataclasses."""

import dataclasses
import reprlib
from typing import Any, ClassVar, dataclass_transform

import jax
import numpy as np

from jaxreg._runtime.arrays import is_traced


@dataclass_transform(frozen_default=True)
class Record:
    """Each subclass is a frozen dataclass, whose fields JAX can trace and differentiate."""

    # Fields that are not numbers. A compiled program is kept for each of their values.
    static_fields: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        for base in cls.__bases__:
            if vars(base).get("__final__"):  # Its fast methods would pass over a new formula.
                raise TypeError(f"{base.__name__} is final. Subclass Datafit or Penalty instead.")
        record: Any = dataclasses.dataclass(frozen=True)(cls)
        names = [field.name for field in dataclasses.fields(record)]
        static = [name for name in names if name in cls.static_fields]
        jax.tree_util.register_dataclass(
            cls, [name for name in names if name not in static], static
        )

    def _checked(self) -> Any:
        """Refuse invalid fields, and return what a fit should use: usually the record itself."""
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the fields by name, as scikit-learn asks of an estimator's parameters."""
        return dict(vars(self))


def require(holds: Any, record: Record, field: str, allowed: str) -> None:
    """Refuse a field's value, unless it is traced."""
    if not is_traced(holds) and not np.all(holds):
        given = reprlib.repr(getattr(record, field))
        raise ValueError(f"{type(record).__name__}'s {field} must be {allowed}; got {given}.")
