"""A model at any alpha of a stored path."""

import reprlib
from typing import Any

import numpy as np

from jaxreg._estimators.fitted_grid import read_tuning
from jaxreg._inputs.parameters import check_parameters
from jaxreg._runtime.arrays import Array, divide
from jaxreg._runtime.devices import like
from jaxreg._runtime.sharding import to_host

# What holds only for the model that the fit chose.
_OF_THE_CHOICE = (
    "best_score_",
    "cv_predictions_",
    "dual_gap_",
    "baseline_hazard_",
    "baseline_risk_",
    "_stream_",
)
# An alpha that was printed or inverted may lie this far outside the grid.
_SLACK = 1e-9


def attributes_at(model: Any, alpha: Any) -> dict[str, Any]:
    """Return a tuned model's fitted attributes, with its coefficients interpolated at `alpha`."""
    check_parameters({"alpha": alpha})
    fitted = {name: value for name, value in vars(model).items() if name.endswith("_")}
    if "intercept_path_" not in fitted:
        raise ValueError("The model kept no path with intercepts. Fit it with `store_path=True`.")
    tuning, alpha = read_tuning(model), np.asarray(alpha, np.float64)
    if alpha.size and not np.ptp(alpha):  # The legacy layout repeats one alpha for each class.
        alpha = alpha.ravel()[:1]
    if alpha.size not in (1, n_choices := len(tuning.chosen)):
        each = f", or one for each of the {n_choices} targets" * (n_choices > 1)
        raise ValueError(f"alpha must be one number{each}; got {reprlib.repr(alpha.tolist())}.")
    coef, intercept = (to_host(fitted[name]) for name in ("coef_path_", "intercept_path_"))
    path = np.concatenate([coef, intercept[..., None]], axis=-1)
    path = path.reshape(*tuning.values.shape, -1, path.shape[-1])
    outputs = np.arange(path.shape[2])
    ratios, wanted = (
        np.broadcast_to(a, len(outputs)) for a in (tuning.chosen_ratios, alpha.ravel())
    )
    grids = 1 / tuning.grids if tuning.name == "C" else tuning.grids
    grids = np.broadcast_to(grids, (len(outputs), *grids.shape[1:]))[outputs, ratios]
    found = np.stack(list(map(_between, grids, path[ratios, :, outputs], wanted, strict=True)))

    changed = {"alpha_": alpha, "C_": divide(1, alpha) + np.where(alpha == 0, np.inf, 0)}
    for name in changed.keys() & fitted.keys():
        fitted[name] = np.full(np.size(fitted[name]), changed[name]).reshape(
            np.shape(fitted[name])
        )[()]
    fitted["coef_"] = like(model.coef_, found[:, :-1].reshape(model.coef_.shape))
    if type(model.intercept_) is not float:  # That is the zero of a model without one.
        fitted["intercept_"] = like(model.coef_, found[:, -1].reshape(model.intercept_.shape))[()]
    return fitted | dict.fromkeys(_OF_THE_CHOICE)


def _between(alphas: Array, path: Array, alpha: float) -> Array:
    """Interpolate one output's (alphas, features and intercept)."""
    alphas, order = np.unique(alphas, return_index=True)
    # Beyond a model without coefficients, nothing changes.
    most = alphas[-1] if path[order[-1], :-1].any() else np.inf
    if not alphas[0] * (1 - _SLACK) <= alpha <= most * (1 + _SLACK):
        raise ValueError(
            f"alpha={alpha:g} is outside the stored path, which runs from {alphas[-1]:g} down to "
            f"{alphas[0]:g}. Fit with `alphas` that include it."
        )
    place = np.interp(alpha, alphas, np.arange(len(alphas)))
    below, above = path[order[int(place)]], path[order[int(np.ceil(place))]]
    return below + float(place % 1) * (above - below)
