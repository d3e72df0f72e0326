"""Errors and warnings that scikit-learn's `except` clauses and warning filters also catch."""

import functools
import inspect
import os
import sys
import warnings
from typing import Any

__all__ = ["ConvergenceWarning", "DataConversionWarning", "GridEdgeWarning", "NotFittedError"]

_PACKAGE = os.path.dirname(__file__) + os.sep


class NotFittedError(ValueError, AttributeError):
    """An estimator was used before `fit`."""


class ConvergenceWarning(UserWarning):
    """A solver stopped before it met its tolerance."""


class DataConversionWarning(UserWarning):
    """An input was reshaped or converted in a way that the caller may not expect."""


class GridEdgeWarning(UserWarning):
    """The best alpha is at an end of the grid, so a better one may lie beyond it."""


def compatible(category: type) -> type[Any]:
    """Return `category`, joined with scikit-learn's class of that name if that is loaded.

    Code that has not loaded scikit-learn cannot name its classes, so there is no need to import it.
    """
    namesake = getattr(sys.modules.get("sklearn.exceptions"), category.__name__, None)
    return category if namesake is None else _join(category, namesake)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first frame outside this package, however deep the call is."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, compatible(category), stacklevel=level)


@functools.cache
def _join(category: type, namesake: type) -> Any:
    # Pickle cannot find this class by name, and errors are pickled on their way out of workers.
    def reduce(error: Exception) -> tuple[Any, ...]:
        return _rebuild, (category, error.args)

    members = {"__module__": __name__, "__reduce__": reduce}
    return type(category.__name__, (category, namesake), members)


def _rebuild(category: type[Exception], args: tuple[Any, ...]) -> Exception:
    return compatible(category)(*args)
