"""What a user's subclass changes, which a route that goes round its methods would miss."""

from typing import Any


def overrides(estimator: Any, method: str) -> bool:
    """Tell whether the estimator's class takes this method from outside jaxreg."""
    owners = (one for one in type(estimator).__mro__ if method in vars(one))
    owner = next(owners, None)
    return owner is not None and not owner.__module__.startswith("jaxreg.")
