"""scikit-learn's estimator protocols, without depending on scikit-learn."""

import copy
import functools
import inspect
import reprlib
from typing import Any, ClassVar, Self

import jax
import numpy as np

from jaxreg._selection.folds import uses_groups
from jaxreg.exceptions import NotFittedError, compatible

# Raise this when the meaning of a stored attribute changes.
FORMAT_VERSION = 1

_METADATA = ("sample_weight", "groups", "offset")
_ROUTED_METHODS = (
    "fit",
    "score",
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
)

# Keeps a long grid from filling the screen.
_brief = reprlib.Repr()
_brief.maxother, _brief.maxstring = 120, 60


class Estimator:
    """Parameters, fitted state, pickling, tags and metadata routing.

    A subclass stores each argument of `__init__` unchanged, and ends `fit` with `_commit`.
    """

    _kind: ClassVar[str] = "regressor"
    _multi_output: ClassVar[bool] = False
    _multi_label: ClassVar[bool] = False
    _positive_y: ClassVar[bool] = False

    @classmethod
    @functools.cache
    def _defaults(cls) -> dict[str, Any]:
        parameters = inspect.signature(cls).parameters
        return {name: parameters[name].default for name in sorted(parameters)}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments.

        Parameters
        ----------
        deep : bool, default=True
            Changes nothing, since no parameter is an estimator.

        Returns
        -------
        dict
            Values by name.
        """
        return {name: getattr(self, name) for name in self._defaults()}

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
        known = self._defaults()
        if unknown := params.keys() - known:
            raise ValueError(
                f"Invalid parameter {min(unknown)!r} for {type(self).__name__}, "
                f"which takes {', '.join(known)}."
            )
        for name, value in params.items():
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        defaults = self._defaults()
        changed = (
            f"{name}={' '.join(_brief.repr(value).split())}"
            for name, value in self.get_params().items()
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
        if (version := state.pop("_format_version", None)) != FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, and this jaxreg reads "
                f"format {FORMAT_VERSION}. Load it with the release that saved it, or fit it again."
            )
        vars(self).update(state)

    def __sklearn_clone__(self) -> Self:
        clone = type(self)(**copy.deepcopy(self.get_params()))
        if "_requests" in vars(self):
            clone._requests = self._requests
        return clone

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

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

    def set_fit_request(self, **requests: bool | str | None) -> Self:
        """Choose the metadata that scikit-learn's meta-estimators pass on to `fit`.

        Parameters
        ----------
        **requests : bool, str or None
            For `sample_weight`, `groups` or `offset`: True to receive it, False to go without, a
            string to receive what was passed under that name, or None to make passing it an
            error. `groups` starts as whether `cv` uses them, and the others as None.

        Returns
        -------
        self
        """
        return self._request("fit", requests)

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Choose the metadata that is passed on to `score`; see `set_fit_request`."""
        return self._request("score", requests)

    def set_predict_request(self, **requests: bool | str | None) -> Self:
        """Choose the metadata that is passed on to predictions; see `set_fit_request`."""
        for method in _ROUTED_METHODS[2:]:
            if hasattr(self, method):
                self._request(method, requests)
        return self

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn which metadata each method asks for.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest
        """
        from sklearn.utils.metadata_routing import MetadataRequest

        routing = MetadataRequest(owner=type(self).__name__)
        for method in _ROUTED_METHODS:
            for name, alias in self._requested(method).items():
                getattr(routing, method).add_request(param=name, alias=alias)
        return routing

    def _requested(self, method: str) -> dict[str, Any]:
        taken = inspect.signature(getattr(self, method)).parameters if hasattr(self, method) else ()
        # Groups that are meant for an outer splitter must pass by an inner one that ignores them.
        groups = not hasattr(self, "cv") or uses_groups(self.cv)
        defaults = {n: groups if n == "groups" else None for n in _METADATA if n in taken}
        return defaults | getattr(self, "_requests", {}).get(method, {})

    def _request(self, method: str, requests: dict[str, Any]) -> Self:
        current = self._requested(method)
        for name, alias in requests.items():
            if name not in current:
                raise TypeError(f"`{method}` takes {list(current)} as metadata, not {name!r}.")
            if not (alias is None or isinstance(alias, bool) or str(alias).isidentifier()):
                raise ValueError(f"{name} must be True, False, None or a name; got {alias!r}.")
        # Always a new dict, since clones share the old one.
        earlier = getattr(self, "_requests", {})
        self._requests: dict[str, Any] = earlier | {method: earlier.get(method, {}) | requests}
        return self


def _is_fitted(name: str) -> bool:
    return name.endswith("_") and not name.startswith("__")


def _to_host(value: Any) -> Any:
    if type(value) is dict:
        return {key: _to_host(item) for key, item in value.items()}
    return np.asarray(value) if isinstance(value, jax.Array) else value
