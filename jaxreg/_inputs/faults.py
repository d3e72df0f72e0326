"""Say which entry of an input is at fault."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import jax

Columns = Sequence[Any] | None


def locate(name: str, index: Any, columns: Columns = None) -> str:
    """Describe one entry, such as "X, column 'age', row 3,"."""
    if len(index) == 2:
        name += f", column {columns[index[1]]!r}" if columns else f", column {index[1]}"
    return f"{name}, row {index[0]}," if len(index) else name


def is_missing(entry: Any) -> bool:
    """Recognise None, NaN, and pandas' NA and NaT."""
    return entry is None or type(entry).__name__ == "NAType" or entry != entry


def refuse_missing(where: str, entry: Any = None) -> NoReturn:
    fault = "NaN or a missing value" if is_missing(entry) else "infinity"
    raise ValueError(f"{where} contains {fault}. Replace such values or drop their rows.")


def refuse_tracers(arguments: Mapping[str, Any]) -> None:
    """Refuse values that are unknown until a program runs, alone or in a sequence."""
    for name, value in arguments.items():
        for entry in value if isinstance(value, list | tuple) else [value]:
            if isinstance(entry.data if hasattr(entry, "nse") else entry, jax.core.Tracer):
                raise TypeError(
                    f"{name} is traced, but this fit needs its values and cannot run under jit, "
                    "vmap or grad. Use `jaxreg.functional` there, such as `functional.lasso` or "
                    "`functional.cross_validate`."
                )


def refuse_type(where: str, found: Any) -> NoReturn:
    raise ValueError(f"{where} holds {found}, not real numbers. Encode it as numbers or drop it.")
