"""Intervals of coefficients, and the scores of nested cross-validation and of permutations."""

from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from jaxreg.plot._drawing import PLAIN, axes, check_count, legend, pick_output, shortened

# Bars of a histogram. More would be mostly noise at a thousand permutations.
_MOST_BINS = 30
# Folds whose alphas fit side by side under the axis.
_MOST_LABELLED = 10


def intervals(result: Any, ax: Axes | None = None, *, n_features: int = 20) -> Axes:
    """Draw each estimate with its interval, the least p-value first.

    A point is filled if its adjusted p-value is below one less the level.

    Parameters
    ----------
    result : result of `confidence_intervals`
    ax : matplotlib axes, optional
    n_features : int, default=20
        The most features to show. Those without a finite interval are left out.

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from jaxreg import LinearRegression, confidence_intervals, plot
    >>> X, y = [[0, 1], [1, 0], [2, 2], [1, 4], [3, 3]], [3, 1, 6, 12, 10]
    >>> ax = plot.intervals(confidence_intervals(LinearRegression(), X, y), Figure().subplots())
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['x1', 'x0']
    """
    _require(result, "std_error", "confidence_intervals")
    check_count("n_features", n_features, 1)
    (finite,) = np.isfinite(result.std_error).nonzero()
    if not len(finite):
        raise ValueError("No coefficient has a finite interval to draw.")
    # P-values underflow to zero, where their statistics still differ.
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = abs(result.coef[finite]) / result.std_error[finite]
    shown = finite[np.argsort(-statistic, kind="stable")[:n_features]]

    ax = axes(ax, height=1.2 + 0.22 * len(shown))
    places, chance = np.arange(len(shown)), 1 - result.level
    ax.axvline(0, color="black", linewidth=0.8)
    ax.hlines(places, result.lower[shown], result.upper[shown], color="C0")
    is_found = result.adjusted_pvalue[shown] < chance
    handles = [
        ax.plot(result.coef[shown][kept], places[kept], "o", color="C0", markerfacecolor=fill)[0]
        for kept, fill in ((is_found, "C0"), (~is_found, "white"))
    ]
    legend(ax, handles, [f"adjusted p {sign} {chance:.3g}" for sign in "<≥"])
    ax.set_yticks(places, [shortened(name) for name in result._labels()[shown]], **PLAIN)
    ax.set_xlabel(f"coefficient, with its {100 * result.level:g}% interval", **PLAIN)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    if len(shown) < len(result.coef):
        ax.set_ylabel(f"the {len(shown)} clearest of {len(result.coef)}")
    return ax


def nested_cv(result: Any, ax: Axes | None = None, *, output: int | None = None) -> Axes:
    """Draw the score of each outer fold, over the alpha that it chose, and the mean score.

    Parameters
    ----------
    result : result of `nested_cv`
    ax : matplotlib axes, optional
    output : int, optional
        The position of a target. By default each fold shows the mean over targets.

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from jaxreg import RidgeCV, nested_cv, plot
    >>> X = np.random.default_rng(0).normal(size=(40, 2))
    >>> result = nested_cv(RidgeCV([0.1, 1]), X, X[:, 0], cv=2)
    >>> ax = plot.nested_cv(result, Figure().subplots())
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['0\\n0.1', '1\\n0.1']
    """
    _require(result, "predictions", "nested_cv")
    by_target = np.reshape(result.scores, (len(result.scores), -1))
    scores, folds = pick_output(by_target, output).mean(axis=1), np.arange(len(by_target))
    ax, mean = axes(ax), np.nanmean(scores)
    handles = [ax.plot(folds, scores, "o")[0], ax.axhline(mean, color="black", linestyle="--")]
    legend(ax, handles, ["outer fold", f"mean, {mean:.3g}"])
    alphas = np.reshape(result.alphas, (len(folds), -1))
    if alphas.shape == by_target.shape and not result._alphas_by_band:
        alphas = pick_output(alphas, output)
    if alphas.shape[1] == 1 and len(folds) <= _MOST_LABELLED:
        ax.set_xticks(folds, [f"{fold}\n{alpha:.3g}" for fold, (alpha,) in enumerate(alphas)])
        ax.set_xlabel("outer fold, and its alpha")
    else:
        ax.set_xlabel("outer fold")
        ax.locator_params(axis="x", integer=True)
    ax.set_ylabel("held-out score")
    return ax


def permutation_test(result: Any, ax: Axes | None = None, *, output: int | None = None) -> Axes:
    """Draw a histogram of the scores of permuted targets, and a line at the true score.

    Parameters
    ----------
    result : result of `permutation_test`
    ax : matplotlib axes, optional
    output : int, optional
        The position of a target. By default, the one with the best score.

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from jaxreg import Ridge, permutation_test, plot
    >>> X = np.random.default_rng(0).normal(size=(40, 2))
    >>> test = permutation_test(Ridge(), X, X[:, 0], n_permutations=19, random_state=0)
    >>> plot.permutation_test(test, Figure().subplots()).get_title()
    'p = 0.05'
    """
    _require(result, "null_scores", "permutation_test")
    scores = np.ravel(result.score)
    output = int(np.nan_to_num(scores, nan=-np.inf).argmax()) if output is None else output
    null = pick_output(np.reshape(result.null_scores, (-1, len(scores))), output).ravel()
    ax, null = axes(ax), null[np.isfinite(null)]
    *_, bars = ax.hist(null, min(_MOST_BINS, 1 + len(null) // 4), color="0.7")
    line = ax.axvline(scores[output], color="C3")
    legend(ax, [bars, line], ["permuted", f"observed, {scores[output]:.3g}"])
    title = f"p = {np.ravel(result.pvalue)[output]:.3g}"
    if len(scores) > 1:
        name = f"target {output}" if result.target_names is None else result.target_names[output]
        title = f"{shortened(str(name))}: {title}, adjusted {result.adjusted_pvalue[output]:.3g}"
    ax.set_title(title, **PLAIN)
    ax.set(xlabel="score", ylabel="permutations")
    return ax


def _require(result: Any, attribute: str, function: str) -> None:
    if not hasattr(result, attribute):
        raise ValueError(f"Expected a result of jaxreg.{function}; got {type(result).__name__}.")
