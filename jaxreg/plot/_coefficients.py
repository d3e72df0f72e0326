"""The coefficients of one model, or of several side by side."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes

from jaxreg.plot._drawing import PLAIN, axes, check_count, legend, names_of, pick_output, shortened

# Outputs that get a bar each. There are no more colours than this to tell them apart.
_MOST_OUTPUTS = 10
# The quantiles of a bootstrap that its whisker starts at, its bar ends at, and its whisker ends at.
_QUANTILES = (0.025, 0.5, 0.975)


class Bars(NamedTuple):
    label: str
    length: np.ndarray  # (features,)
    whiskers: np.ndarray | None  # (2, features) how far they reach below and above


def coefficients(
    models: Any,
    ax: Axes | None = None,
    *,
    feature_names: Any = None,
    output: int | None = None,
    n_features: int = 20,
) -> Axes:
    """Draw coefficients as bars, the largest first. A feature that is zero throughout comes last.

    Parameters
    ----------
    models : fitted estimator or result of `bootstrap`, or a list or a dict by name of them
        A bootstrap is drawn as its median, with whiskers over the middle 95% of its resamples.
        Beside a penalised model, an unpenalised one has zeros at its reference levels.
    ax : matplotlib axes, optional
    feature_names : sequence of str, optional
        By default, those seen in the fit.
    output : int, optional
        The position of a target or class. By default each has its own bars, and more than 10 are
        drawn as their Euclidean norm.
    n_features : int, default=20
        The most features to show.

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from jaxreg import Lasso, Ridge, plot
    >>> X, y = [[0, 1], [1, 0], [2, 2]], [3, 1, 8]
    >>> models = [Ridge(alpha=0.1).fit(X, y), Lasso(alpha=0.1).fit(X, y)]
    >>> ax = plot.coefficients(models, Figure().subplots(), feature_names=["age", "dose"])
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['dose', 'age']
    """
    check_count("n_features", n_features, 1)
    labelled = _labelled(models)
    fitted = [model for _, model in labelled]
    widest = max((getattr(model, "coef_names_", ()) for model in fitted), key=len)
    places = [_places(model, widest) for model in fitted]
    series = [
        bars if at is None else bars._replace(length=np.append(bars.length, 0)[at])
        for (label, model), at in zip(labelled, places, strict=True)
        for bars in _bars(label, model, output)
    ]
    if len(labelled) == 1:
        series = [
            bars._replace(label=bars.label.removeprefix(f"{labelled[0][0]}, ")) for bars in series
        ]
    if len(sizes := {len(bars.length) for bars in series}) > 1:
        raise ValueError(f"The models must share their features, but have {sorted(sizes)} of them.")
    size = np.max([abs(bars.length) for bars in series], axis=0)
    whole = [model for model, at in zip(fitted, places, strict=True) if at is None]
    names = _shared_names(whole, feature_names, len(size))
    shown = np.argsort(-size, kind="stable")[:n_features]

    ax = axes(ax, height=1 + len(shown) * min(0.13 + 0.07 * len(series), 0.5))
    thickness, handles = 0.8 / len(series), []
    for position, (_, length, whiskers) in enumerate(series):
        centres = np.arange(len(shown)) - 0.4 + (position + 0.5) * thickness
        reach = None if whiskers is None else whiskers[:, shown]
        handles.append(ax.barh(centres, length[shown], thickness, xerr=reach, error_kw={"lw": 1}))
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_yticks(range(len(shown)), [shortened(names[j]) for j in shown], **PLAIN)
    ax.set(xlabel="coefficient", ylim=(len(shown) - 0.4, -0.6))
    if len(shown) < len(size):
        ax.set_ylabel(f"the {len(shown)} largest of {len(size)}")
    if len(series) > 1 or series[0].label.startswith("norm"):
        legend(ax, handles, [bars.label for bars in series])
    return ax


def _labelled(models: Any) -> list[tuple[str, Any]]:
    if isinstance(models, Mapping):
        labelled = [(str(label), model) for label, model in models.items()]
    else:
        models = models if isinstance(models, list | tuple) else [models]
        kinds = [type(model).__name__ for model in models]
        labelled = [
            (f"{kind} {kinds[:i].count(kind) + 1}" if kinds.count(kind) > 1 else kind, models[i])
            for i, kind in enumerate(kinds)
        ]
    if not labelled:
        raise ValueError("models is empty. Pass at least one fitted estimator.")
    return labelled


def _places(model: Any, names: Any) -> list[int] | None:
    """Place `names` among the model's, if it lacks only its reference levels, which get -1."""
    references = {"=".join(pair) for pair in getattr(model, "reference_levels_", {}).items()}
    if not references or not references <= set(names):
        return None
    if [name for name in names if name not in references] != list(model.coef_names_):
        return None
    position = {name: at for at, name in enumerate(model.coef_names_)}
    return [position.get(name, -1) for name in names]


def _bars(label: str, model: Any, output: int | None) -> list[Bars]:
    """Return one series of bars for each output of a model."""
    resampled = hasattr(model, "counts") and hasattr(model, "coef")
    if hasattr(model, "_check_fitted"):
        model._check_fitted()
    elif not resampled and not hasattr(model, "coef_"):
        raise ValueError(
            f"Expected a fitted linear model or a result of bootstrap; got {type(model).__name__}."
        )
    coef = np.asarray(model.coef) if resampled else np.asarray(model.coef_)[None]
    coef = pick_output(coef.reshape(len(coef), -1, coef.shape[-1]).mT, output)
    labels, n_outputs = [label], coef.shape[-1]
    if n_outputs > _MOST_OUTPUTS:
        coef = np.linalg.norm(coef, axis=-1, keepdims=True)
        labels = [f"{label}, norm of {n_outputs} outputs"]
    elif n_outputs > 1:
        outputs = getattr(model, "classes_", [f"output {k}" for k in range(n_outputs)])
        labels = [f"{label}, {name}" for name in outputs]
    quantiles = np.quantile(coef, _QUANTILES, axis=0)
    return [
        Bars(label, quantiles[1, :, k], np.diff(quantiles[..., k], axis=0) if resampled else None)
        for k, label in enumerate(labels)
    ]


def _shared_names(models: list[Any], given: Any, n_features: int) -> list[str]:
    unnamed = names_of(None, given, n_features)
    named = [names for model in models if (names := names_of(model, given, n_features)) != unnamed]
    if any(names != named[0] for names in named):
        raise ValueError("The models were fitted on different columns, or in a different order.")
    return named[0] if named else unnamed
