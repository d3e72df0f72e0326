"""Find a score by name."""

from collections.abc import Mapping

from jaxreg._selection.scores.weighted import Score

# Each score that needs two classes, and what to use with more.
_BINARY_ONLY = {
    "roc_auc": "roc_auc_ovr",
    "f1": "f1_macro",
    "precision": "precision_macro",
    "recall": "recall_macro",
}


def lookup_score(name: str, table: Mapping[str, Score], n_classes: int | None = None) -> Score:
    """Return `table[name]`, or raise a ValueError that says what to use instead."""
    if name not in table:
        raise ValueError(
            f"scoring={name!r} is not one of {', '.join(sorted(table))}. For any other score, "
            "pass a callable `scorer(estimator, X, y)`, such as `sklearn.metrics.get_scorer(name)`."
        )
    if name in _BINARY_ONLY and n_classes is not None and n_classes > 2:
        raise ValueError(
            f"scoring={name!r} needs two classes, but y is multiclass with {n_classes}. "
            f"Use a score such as {_BINARY_ONLY[name]!r}."
        )
    return table[name]
