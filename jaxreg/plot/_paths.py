"""One line for each feature, along the penalty."""

from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import LineCollection
lazy from matplotlib.lines import Line2D

from jaxreg._estimators.fitted_grid import read_tuning
from jaxreg.plot._drawing import axes, check_count, legend, names_of, penalty_axis, pick_output

# Grey lines beyond this many grow fainter, so that their density shows.
_CROWD = 100


def path(
    model: Any,
    coefs: Any = None,
    *,
    ax: Axes | None = None,
    feature_names: Any = None,
    output: int | None = None,
    n_named: int = 10,
) -> Axes:
    """Draw each coefficient against the penalty.

    Parameters
    ----------
    model : estimator or array of shape (alphas,)
        A cross-validated estimator fitted with ``store_path=True``, which is drawn at its chosen
        `l1_ratio`. Or the alphas of `coefs`.
    coefs : array of shape ([targets], features, alphas), or Solution, optional
        As `lasso_path` returns them, or the solvers in `jaxreg.functional`.
    ax : matplotlib axes, optional
    feature_names : sequence of str, optional
        By default, those seen in the fit.
    output : int, optional
        The position of a target or class. By default several are drawn as their Euclidean norm.
    n_named : int, default=10
        So many of the largest coefficients get a colour and a name. The others are grey.

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from jaxreg import LassoCV, plot
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> model = LassoCV(store_path=True).fit(X, 2 * X[:, 0])
    >>> plot.path(model, ax=Figure().subplots()).get_xlabel()
    'alpha'
    """
    check_count("n_named", n_named, 0)
    name, chosen = "alpha", None
    if coefs is not None:
        values, coefs = _given_path(model, coefs)
        coefs = pick_output(coefs, output)
    else:
        tuning = read_tuning(model)
        if not hasattr(model, "coef_path_"):
            raise ValueError("The model kept no path. Fit it with `store_path=True`.")
        coefs = np.reshape(model.coef_path_, (*tuning.values.shape, -1, model.coef_.shape[-1]))
        coefs, tuning = pick_output(np.asarray(coefs).mT, output), tuning.of_output(output)
        ratio = np.bincount(tuning.chosen_ratios).argmax()
        name, values, coefs = tuning.name, tuning.values[ratio], coefs[ratio]
        chosen = tuning.chosen[0] if len(tuning.chosen) == 1 else None
    several = coefs.shape[-1] > 1
    curves = np.linalg.norm(coefs, axis=-1) if several else coefs[..., 0]
    # The chosen model's features come first, and after them those that are largest along the path.
    at_choice = curves[abs(values - chosen).argmin()] if chosen else 0 * curves[0]
    order = np.lexsort((-abs(curves).mean(axis=0), -abs(at_choice)))
    names = names_of(model, feature_names, len(order))

    ax = axes(ax)
    handles, labels = _draw_features(ax, values, curves, order, names, n_named)
    if chosen is not None:
        handles.append(ax.axvline(chosen, color="black", linestyle="--", linewidth=1))
        labels.append(f"chosen {name} = {chosen:.3g}")
    legend(ax, handles, labels)
    penalty_axis(ax, values, name)
    ax.set_ylabel("norm of the coefficients over outputs" if several else "coefficient")
    return ax


def stability(
    result: Any,
    ax: Axes | None = None,
    *,
    feature_names: Any = None,
    threshold: float | None = None,
    n_named: int = 10,
) -> Axes:
    """Draw how often each feature was selected, against the penalty.

    Parameters
    ----------
    result : what `stability_selection` returned
    ax : matplotlib axes, optional
    feature_names : sequence of str, optional
        By default, those of the data frame.
    threshold : float, optional
        A frequency to mark with a line.
    n_named : int, default=10
        So many of the most frequent features get a colour and a name. The others are grey.

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from jaxreg import Lasso, plot, stability_selection
    >>> X = np.random.default_rng(0).normal(size=(100, 4))
    >>> result = stability_selection(Lasso(), X, X[:, 0], alphas=5, n_resamples=8)
    >>> plot.stability(result, Figure().subplots()).get_ylabel()
    'selection frequency'
    """
    check_count("n_named", n_named, 0)
    if not hasattr(result, "frequency"):
        raise ValueError(f"Expected a result of stability_selection; got {type(result).__name__}.")
    frequency = result.frequency
    order = np.lexsort((-frequency.mean(axis=0), -frequency.max(axis=0)))
    names = names_of(result, feature_names, len(order))

    ax = axes(ax)
    handles, labels = _draw_features(ax, result.alphas, frequency, order, names, n_named)
    if threshold is not None:
        handles.append(ax.axhline(threshold, color="black", linestyle="--", linewidth=1))
        labels.append(f"threshold = {threshold:g}")
    legend(ax, handles, labels)
    penalty_axis(ax, result.alphas, "alpha")
    ax.set(ylabel="selection frequency", ylim=(-0.02, 1.02))
    return ax


def _given_path(alphas: Any, coefs: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the alphas, and the coefficients as (alphas, features, outputs)."""
    alphas = np.ravel(np.asarray(alphas, np.float64))
    solution = hasattr(coefs, "coef")
    given = np.asarray(coefs.coef if solution else coefs, np.float64)
    if given.ndim not in (2, 3) or given.shape[0 if solution else -1] != len(alphas):
        raise ValueError(
            f"coefs has shape {given.shape}, but there are {len(alphas)} alphas. Pass an array "
            "of shape (features, alphas), as `lasso_path` returns it, or the grid's `Solution`."
        )
    coefs = np.moveaxis(given, -1, 1) if solution else given.T
    return alphas, coefs.reshape(*coefs.shape[:2], -1)


def _draw_features(
    ax: Axes,
    values: np.ndarray,
    curves: np.ndarray,
    order: np.ndarray,
    names: list[str],
    n_named: int,
) -> tuple[list[Any], list[str]]:
    """Draw (values, features), the first in `order` in colour. Returns the legend's entries."""
    ascending = np.argsort(values)
    values, curves = values[ascending], curves[ascending]
    named, others = np.split(order[curves[:, order].any(axis=0)], [n_named])
    marker = "o" if len(values) == 1 else ""
    ax.axhline(0, color="0.85", linewidth=0.8, zorder=0)
    handles = [ax.plot(values, curves[:, j], marker=marker, zorder=3)[0] for j in named]
    labels = [names[j] for j in named]
    if len(others):
        points = np.stack(np.broadcast_arrays(values, curves[:, others].T), axis=-1)
        opacity = np.clip(np.sqrt(_CROWD / len(others)), 0.15, 1) * 0.6
        ax.add_collection(LineCollection(list(points), color="0.6", lw=0.7, alpha=opacity))
        if marker:
            ax.plot(*points[:, 0].T, ".", color="0.6")
        handles.append(Line2D([], [], color="0.6", linewidth=0.7))
        labels.append(f"{len(others)} more")
    return handles, labels
