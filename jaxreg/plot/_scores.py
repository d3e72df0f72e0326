"""The cross-validation score along the penalty."""

from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from jaxreg._estimators.fitted_grid import read_tuning
from jaxreg._selection.choice import choose, mean_over_folds, standard_error
from jaxreg.plot._drawing import PLAIN, axes, legend, penalty_axis, pick_output


def cv(model: Any, ax: Axes | None = None, *, output: int | None = None) -> Axes:
    """Draw the mean score over folds against the penalty, with one line for each `l1_ratio`.

    The best line has a band of ± one standard error, ``std(fold scores, ddof=1) / √folds``.
    Vertical lines mark the penalties that ``rule="min"`` and ``rule="1se"`` choose. Leave-one-out
    counts as one fold, and so has no band. With a `criterion`, that is drawn.

    Parameters
    ----------
    model : fitted cross-validated estimator
    ax : matplotlib axes, optional
    output : int, optional
        The position of a target. By default, the mean over targets.

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from jaxreg import LassoCV, plot
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> plot.cv(LassoCV().fit(X, 2 * X[:, 0]), Figure().subplots()).get_xscale()
    'log'
    """
    tuning = read_tuning(model)
    by_criterion = hasattr(model, "criterion_path_")
    scores = -model.criterion_path_[None] if by_criterion else model.cv_scores_
    scores = pick_output(scores.reshape(len(scores), tuning.values.size, -1), output)
    tuning = tuning.of_output(output)
    values, name = tuning.values, tuning.name
    mean = mean_over_folds(scores).mean(axis=1, keepdims=True)
    error = standard_error(scores.mean(axis=2, keepdims=True))
    best = choose(mean, tuning.grid)[0]
    marks = [("best", values.flat[best], "--")]
    if len(scores) > 1:
        marks.append(("1-SE", values.flat[choose(mean, tuning.grid, error)[0]], ":"))
    elif model.rule == "1se" and len(tuning.chosen) == 1:
        marks.append(("1-SE", tuning.chosen[0], ":"))
    mean, error = (
        np.where(np.isfinite(mean), a, np.nan).reshape(values.shape) for a in (mean, error)
    )
    mean = -mean if by_criterion else mean

    ax = axes(ax)
    entries: list[tuple[Any, str]] = []
    for ratio, order in enumerate(np.argsort(values)):
        x, y, spread = (array[ratio, order] for array in (values, mean, error))
        (line,) = ax.plot(x, y, marker="." if len(x) <= 30 else "")
        label = f"l1_ratio = {tuning.l1_ratios[ratio]:g}" if len(values) > 1 else "mean"
        entries.append((line, label))
        if ratio == best // len(x) and len(scores) > 1:
            band = ax.fill_between(x, y - spread, y + spread, fc=line.get_color(), alpha=0.2)
            entries.append((band, "± 1 standard error"))
    for label, value, style in marks:
        line = ax.axvline(value, color="black", linestyle=style, linewidth=1)
        entries.append((line, f"{label} {name} = {value:.3g}"))
    if len(tuning.chosen) > 1:
        bottom = np.full(len(tuning.chosen), 0.03)
        (ticks,) = ax.plot(tuning.chosen, bottom, "k|", transform=ax.get_xaxis_transform())
        entries.append((ticks, f"each target's {name}"))
    legend(ax, *zip(*entries, strict=True))
    penalty_axis(ax, values, name)
    score = model.scoring if isinstance(model.scoring, str) else "score"
    label = f"{model.criterion} (lower" if by_criterion else f"{score} (higher"
    ax.set_ylabel(f"{label} is better)", **PLAIN)
    return ax
