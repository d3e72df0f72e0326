"""scikit-learn's estimator protocols, without depending on scikit-learn."""

import copy
import functools
import inspect
import reprlib
from typing import Any, ClassVar, Self

import jax
import numpy as np
lazy from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

from jaxreg._estimators.routing import MetadataRouting
from jaxreg._runtime.record import Record
from jaxreg.exceptions import NotFittedError, compatible

# Raise this when an older release would misread what is stored. A pickle also names the module of
# each estimator, which therefore cannot move.
FORMAT_VERSION = 2

# Keeps a long grid from filling the screen.
_brief = reprlib.Repr()
_brief.maxother, _brief.maxstring = 120, 60


class Estimator(MetadataRouting):
    """Parameters, fitted state, pickling and tags.

    A subclass stores each argument of `__init__` unchanged, and ends `fit` with `_commit`.
    """

    _kind: ClassVar[str] = "regressor"
    _multi_output: ClassVar[bool] = False
    _multi_label: ClassVar[bool] = False
    _positive_y: ClassVar[bool] = False

    @classmethod
    @functools.cache
    def _defaults(cls) -> dict[str, Any]:
        parameters = sorted(inspect.signature(cls).parameters.items())
        return {name: one.default for name, one in parameters if one.kind is not one.VAR_KEYWORD}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments.

        Parameters
        ----------
        deep : bool, default=True
            Also give the fields of a datafit or a penalty, as in `penalty__l1_ratio`.

        Returns
        -------
        dict
            Values by name.
        """
        params = {name: getattr(self, name) for name in self._defaults()}
        for name, value in list(params.items()):
            if deep and isinstance(value, Record):
                params |= {f"{name}__{field}": one for field, one in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change parameters. Their values are checked by the next `fit`.

        Parameters
        ----------
        **params
            New values by name.

        Returns
        -------
        self
        """
        values = Estimator.get_params(self, deep=False)
        values |= {name: value for name, value in params.items() if name in values}
        records = {name: value for name, value in values.items() if isinstance(value, Record)}
        known = [
            *values,
            *(f"{name}__{one}" for name in records for one in records[name].get_params()),
        ]
        if unknown := params.keys() - known:
            raise ValueError(
                f"Invalid parameter {min(unknown)!r} for {type(self).__name__}, "
                f"which takes {', '.join(known)}."
            )
        for name, _, field in (name.partition("__") for name in params):
            if field:  # It is immutable, and may be shared with other estimators.
                values[name] = copy.replace(values[name], **{field: params[f"{name}__{field}"]})
            setattr(self, name, values[name])
        return self

    def __repr__(self) -> str:
        defaults = self._defaults()
        changed = (
            f"{name}={' '.join(_brief.repr(value).split())}"
            for name, value in self.get_params(deep=False).items()
            if repr(value) != repr(defaults[name])
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def _commit(self, **attributes: Any) -> Self:
        """Replace all fitted attributes, leaving unset those given as None."""
        kept = {name: value for name, value in vars(self).items() if not _is_fitted(name)}
        # One assignment, so that not even Ctrl-C can leave a mixture of two fits.
        self.__dict__ = kept | {k: v for k, v in attributes.items() if v is not None}
        return self

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise compatible(NotFittedError)(
                f"This {type(self).__name__} is not fitted yet. Call `fit` first."
            )

    def __sklearn_is_fitted__(self) -> bool:
        return any(map(_is_fitted, vars(self)))

    def __getstate__(self) -> dict[str, Any]:
        return _to_host(vars(self)) | {"_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (version := state.pop("_format_version", None)) not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, and this jaxreg reads "
                f"up to {FORMAT_VERSION}. Load it with the release that saved it, or fit it again."
            )
        # A parameter that the state lacks has its default on the class.
        vars(self).update(state)
        if version == 1 and self.__sklearn_is_fitted__():
            vars(self).update(self._missing_from_format_1())
            if "feature_names_in_" in state:
                vars(self)["coef_names_"] = state["feature_names_in_"]

    def _missing_from_format_1(self) -> dict[str, Any]:
        """Return the fitted attributes that a model saved in format 1 lacks."""
        return {}

    def __sklearn_clone__(self) -> Self:
        clone = type(self)(**copy.deepcopy(self.get_params(deep=False)))
        if "_requests" in vars(self):
            clone._requests = self._requests
        return clone

    def __sklearn_tags__(self) -> Any:
        return Tags(
            estimator_type=self._kind,
            input_tags=InputTags(sparse=True),
            target_tags=TargetTags(
                required=True, multi_output=self._multi_output, positive_only=self._positive_y
            ),
            classifier_tags=ClassifierTags(multi_label=self._multi_label)
            if self._kind == "classifier"
            else None,
            regressor_tags=RegressorTags() if self._kind == "regressor" else None,
        )


def _is_fitted(name: str) -> bool:
    return name.endswith("_") and not name.startswith("__")


def _to_host(value: Any) -> Any:
    if type(value) is dict:
        return {key: _to_host(item) for key, item in value.items()}
    return np.asarray(value) if isinstance(value, jax.Array) else value
