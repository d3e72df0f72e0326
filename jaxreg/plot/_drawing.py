"""What the pictures share: axes, names that stay text, and the axis of penalties."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
lazy from matplotlib import pyplot, ticker
lazy from matplotlib.axes import Axes

# A name is data, in which `$` and `_` are not markup.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
# Characters of a name that are shown. Longer names would squeeze the axes.
_LONGEST_NAME = 32


def axes(ax: Axes | None, height: float = 4.0) -> Axes:
    """Return the caller's axes, or those of a new figure."""
    if ax is not None:
        return ax
    try:
        subplots = pyplot.subplots
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("Plots need matplotlib: pip install 'jaxreg[plot]'.") from error
    _, ax = subplots(figsize=(7, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer >= {least}; got {value!r}.")


def pick_output(array: np.ndarray, output: int | None) -> np.ndarray:
    """Keep one entry of the last axis, which runs over targets or classes, or with None all."""
    if output is None:
        return array
    if not isinstance(output, Integral) or not 0 <= output < array.shape[-1]:
        raise ValueError(
            f"output must be the position of a target or class, from 0 to {array.shape[-1] - 1}; "
            f"got {output!r}."
        )
    return array[..., [output]]


def names_of(fitted: Any, given: Any, n_features: int) -> list[str]:
    """Return the given names, or else those that were seen in the fit, or else x0, x1, ..."""
    if given is None:
        given = getattr(fitted, "coef_names_", getattr(fitted, "feature_names", None))
    names = [f"x{j}" for j in range(n_features)] if given is None else list(map(str, given))
    if len(names) != n_features:
        raise ValueError(f"feature_names has {len(names)} names for {n_features} features.")
    return names


def shortened(name: str) -> str:
    """Cut the middle out of a long name. Generated names often differ only at the end."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Put a legend beside the axes, where it hides no line."""
    if not handles:
        return
    # Some releases of matplotlib drop a label that begins with an underscore, so set it later.
    box = ax.legend(
        handles, ["?"] * len(handles), loc="upper left", bbox_to_anchor=(1, 1), frameon=False
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=shortened(label), fontsize="small", **PLAIN)


def penalty_axis(ax: Axes, values: np.ndarray, name: str) -> None:
    """Make the horizontal axis logarithmic, with a linear stretch down to a penalty of zero."""
    if values.all():
        if values.min() == values.max():  # A lone penalty spans no range to scale to.
            ax.set_xlim(values.min() / 2, values.max() * 2)
        ax.set_xscale("log")
        if 2 < values.max() / values.min() < 100:  # The default labels would run into each other.
            ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 3, 5)))
            ax.xaxis.set(major_formatter="{x:g}", minor_formatter=ticker.NullFormatter())
    elif values.any():
        ax.set_xscale("symlog", linthresh=values[values > 0].min())
    ax.autoscale_view()
    ax.set_xlabel(name)
