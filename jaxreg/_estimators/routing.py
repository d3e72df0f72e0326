"""scikit-learn's metadata routing: which of a meta-estimator's arguments each method asks for."""

import inspect
from typing import Any, Self

lazy from sklearn import get_config
lazy from sklearn.utils.metadata_routing import MetadataRequest

from jaxreg._selection.folds import uses_groups

_PREDICTIONS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


class MetadataRouting:
    """Keeps an estimator's requests, by method and argument, in `_requests`."""

    def set_fit_request(self, **requests: bool | str | None) -> Self:
        """Choose the metadata that scikit-learn's meta-estimators pass on to `fit`.

        Parameters
        ----------
        **requests : bool, str or None
            For `sample_weight`, `groups` or `offset`: True to receive it, False to go without, a
            string to receive what was passed under that name, or None to make passing it an
            error. `sample_weight` starts as scikit-learn's `enable_metadata_auto_requests` says,
            `groups` as whether `cv` uses them, and `offset` as None.

        Returns
        -------
        self
        """
        return self._request("fit", requests)

    def set_partial_fit_request(self, **requests: bool | str | None) -> Self:
        """Choose the metadata that is passed on to `partial_fit`; see `set_fit_request`."""
        return self._request("partial_fit", requests)

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Choose the metadata that is passed on to `score`; see `set_fit_request`."""
        return self._request("score", requests)

    def set_predict_request(self, **requests: bool | str | None) -> Self:
        """Choose the metadata that is passed on to predictions; see `set_fit_request`."""
        for method in _PREDICTIONS:
            if hasattr(self, method):
                self._request(method, requests)
        return self

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn which metadata each method asks for.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest
        """
        routing = MetadataRequest(owner=type(self).__name__)
        weighted = get_config().get("enable_metadata_auto_requests") or None
        for method in ("fit", "partial_fit", "score", *_PREDICTIONS):
            for name, alias in self._requested(method, weighted).items():
                getattr(routing, method).add_request(param=name, alias=alias)
        return routing

    def _requested(self, method: str, weighted: bool | None = None) -> dict[str, Any]:
        taken = inspect.signature(getattr(self, method)).parameters if hasattr(self, method) else ()
        # Groups that are meant for an outer splitter must pass by an inner one that ignores them.
        groups = not hasattr(self, "cv") or uses_groups(self.cv)
        defaults = {"sample_weight": weighted, "groups": groups}
        defaults |= dict.fromkeys(("offset", "strata", "folds"))
        defaults = {name: alias for name, alias in defaults.items() if name in taken}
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
