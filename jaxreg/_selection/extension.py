"""Automatic grids that reach further while their edge is best.

A grid keeps its length, so the shapes of a model's attributes never depend on the data. It is
stretched, or moved once its steps would be too coarse, and then searched again.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxreg._design.data import Rows
from jaxreg._problems.grid import Grid
from jaxreg._problems.problem import FoldModels
from jaxreg._problems.result import Path
from jaxreg._runtime.arrays import Array, divide, namespace
from jaxreg._runtime.sharding import to_host
from jaxreg._selection.choice import choose
from jaxreg._selection.search import Search

# The ends of a descending grid.
_UP, _DOWN = 0, -1
# How often each is extended at most, and by what factor each time.
_MOST_EXTENSIONS, _REACH = 6, 1e3
# The ratio of neighbouring alphas that stretching may leave.
_COARSEST_STEP = 3.0
# A column may yet enter until alpha has fallen this much further than its small scale explains.
_LATE_ENTRY = 30.0
# A score within this many negligible gains of the best may lie on a plateau.
_PLATEAU = 10
# A column is still shut out until alpha has fallen this much further than its small scale explains.
_EARLIEST_ENTRY = 3.0
# With this many rows for each column that is let in, their overfitting can hide a better model.
_ROWS_EACH = 3

# From the best scores and those of the strongest penalty, the gain that is not worth a search.
type Negligible = Callable[[Array, Array], Array]


class _Curves(NamedTuple):
    """The mean scores along the `l1_ratio` of the best candidate, for each choice that is made."""

    alphas: Array  # (choices, alphas)
    scores: Array  # (choices, alphas)
    l1_ratios: Array  # (choices,)
    position: Array  # (choices,) of the best
    summed: np.bool  # see `Grid`

    @classmethod
    def of(cls, grid: Grid, mean_scores: Array) -> _Curves:
        mean, alphas, l1_ratios = to_host(mean_scores), grid.alphas, grid.l1_ratios
        ratio, position = np.divmod(np.asarray(choose(mean, grid)), alphas.shape[2])
        each = np.arange(len(ratio))
        mean = np.where(np.isnan(mean), -np.inf, mean).T.reshape(len(each), *alphas.shape[1:])
        own = np.broadcast_to(alphas, mean.shape)[each, ratio]
        return cls(own, mean[each, ratio], l1_ratios[0][ratio], position, np.bool(grid.summed))

    @property
    def best(self) -> Array:
        return self.scores.max(axis=1)

    @np.errstate(invalid="ignore")
    def improves_at(self, edge: int, negligible: Array) -> Array:
        """Tell whether the score is best at the first (0) or last (-1) alpha, and still rising."""
        distance = abs(np.log(self.alphas / self.alphas[:, edge, None]))
        # The very next alpha may differ by no more than the solver's tolerance.
        inner = np.where(distance > 0, abs(distance - 1), np.inf).argmin(axis=1)
        each, at_edge = np.arange(len(inner)), self.scores[:, edge]
        gain = at_edge - self.scores[each, inner]
        return (at_edge >= self.best - negligible) & (gain > negligible * distance[each, inner])


class _Moves(NamedTuple):
    """Whether the grid of each choice should reach further up (`_UP`) and down (`_DOWN`)."""

    wanted: Array  # (2, choices)
    improving: Array  # (2, choices) whether that edge is best, or it only looks beyond
    margin: Array  # (choices,) the gain that is negligible


class Extension(NamedTuple):
    """Decides from the scores on a descending grid whether it should reach further."""

    negligible: Negligible
    may_rise: bool  # whether a grid without an L1 term can start too low
    variances: Array  # of the penalised columns
    weight: Array  # (rows,)

    def _shuts_out(self, first: _Curves, latest: _Curves) -> Array:
        """Tell whether only a few columns in large units have been tried, whatever they scored."""
        variances, total, last = self.variances, self.weight.sum(), latest.alphas[:, -1]
        by_l1 = variances.max() * (_EARLIEST_ENTRY * last / first.alphas[:, 0]) ** 2
        by_l2 = _EARLIEST_ENTRY * last / (total if latest.summed else 1)
        tried = (variances > np.where(latest.l1_ratios == 0, by_l2, by_l1)[:, None]).sum(axis=1)
        n_rows = max(total, np.count_nonzero(self.weight))
        return (tried > 0) & (tried < min(len(variances), n_rows / _ROWS_EACH))

    def _moves(self, first: _Curves, latest: _Curves) -> _Moves:
        margin = self.negligible(latest.best, first.scores[:, 0])
        smooth, variances = latest.l1_ratios == 0, self.variances
        rises = self.may_rise & smooth & latest.improves_at(_UP, margin)
        falls = latest.improves_at(_DOWN, margin)
        # The score may also end flat because columns in small units have yet to enter.
        needed = np.log(_LATE_ENTRY) + np.ptp(np.log(variances)) / np.where(smooth, 1, 2)
        depth = np.log(first.alphas[:, 0] / latest.alphas[:, -1])
        # Or a grid for the mean loss, which starts from an L1 bound, misses where an L2 term acts.
        low = (smooth & ~latest.summed) & (latest.alphas[:, 0] < variances.max())
        high = (smooth & ~latest.summed) & (latest.alphas[:, -1] > variances.min())
        flat = latest.best - _PLATEAU * margin <= latest.scores[:, [_UP, _DOWN]].T
        up = rises | flat[_UP] & low & ~falls
        hidden = flat[_DOWN] & (high | (depth < needed)) | self._shuts_out(first, latest)
        down = falls | hidden & (depth > 0)
        return _Moves(np.stack([up, down]), np.stack([rises, falls]), margin)

    def is_wanted(self, grid: Grid, mean_scores: Array) -> bool:
        """Tell whether `apply` would search again, after these (candidates, choices) scores."""
        curves = _Curves.of(grid, mean_scores)
        return bool(self._moves(curves, curves).wanted.any())

    def apply(self, result: Search, again: Callable[[Grid, float], Search]) -> tuple[Search, Array]:
        """Return the best of all searches, and mark the choices that would go further still.

        `again` searches a grid, to a relative gap of at most its second argument.
        """
        start, first = result.grid, _Curves.of(result.grid, result.mean_scores)
        best, unfinished = first.best, np.zeros(len(first.best), bool)
        for edge in _UP, _DOWN:
            grid, moves = start, self._moves(first, first)
            moving = moves.wanted[edge]
            for _ in range(_MOST_EXTENSIONS):
                if not moving.any():
                    break
                alphas = np.broadcast_to(grid.alphas, (len(best), *grid.alphas.shape[1:]))
                alphas = np.where(moving[:, None, None], _extended(alphas, edge), alphas)
                # Choices that share a grid all move it the same way.
                grid = grid._replace(alphas=alphas if len(grid.alphas) > 1 else alphas[moving][:1])
                # Where little is left to explain, the usual gap would drown a score's changes.
                margin = moves.margin
                explained = np.maximum(best - first.scores[:, 0], margin)
                latest = again(grid, _PLATEAU * float(divide(margin, explained)[moving].min()))
                curves = _Curves.of(grid, latest.mean_scores)
                needed = np.where(moves.improving[edge], -margin, margin)
                better = moving & (curves.best > best + needed)
                result, best = _merged(result, latest, better), np.where(better, curves.best, best)
                moves = self._moves(first, curves)
                moving = moving & moves.wanted[edge]
            else:
                unfinished |= better & moving & moves.improving[edge]
        return result, unfinished


def best_on_edge(result: Search) -> tuple[Array, Array]:
    """Mark the choices whose best alpha is the smallest, unless that is zero, and the largest."""
    alphas, _, _, position, _ = _Curves.of(result.grid, result.mean_scores)
    best = alphas[np.arange(len(alphas)), position]
    least, most = alphas.min(axis=1), alphas.max(axis=1)
    return (best == least) & (least > 0) & (least < most), (best == most) & (least < most)


def _extended(alphas: Array, edge: int) -> Array:
    """Extend descending grids, (choices, l1_ratios, alphas), at one end."""
    steps, last = alphas.shape[2] - 1, np.log(alphas[..., -1])
    span = steps * (np.log(alphas[..., -2]) - last)
    widest = np.maximum(steps * np.log(_COARSEST_STEP), span)
    reach = np.minimum(np.log(_REACH), widest / 2)  # The old edge stays well inside.
    wider = np.minimum(span + reach, widest)
    first = last + span + reach if edge == _UP else last - reach + wider
    moved = np.exp(np.linspace(first, first - wider, steps + 1, axis=-1))
    if edge == _DOWN:
        moved[..., 0] = alphas[..., 0]  # A path still starts at the null model.
    return moved


class _ByTarget(NamedTuple):
    """The models of one search for the `marked` targets, and of another for the rest."""

    rest: FoldModels
    models: FoldModels
    marked: Array
    n_features: int

    def predict(self, rows: Rows, targets: slice) -> Array:
        rest, own = (models.predict(rows, targets) for models in self[:2])
        return namespace(own).where(self.marked[targets, None], own, rest)

    def test_error(self, rows: Rows, weight: Array) -> None:
        return None

    def path(self) -> Path:
        return _merged_paths(self.rest.path(), self.models.path(), self.marked, self.n_features)


def _merged_paths(rest: Path, path: Path, marked: Array, n_features: int) -> Path:
    xp = namespace(path.level)
    coef = xp.where(marked[:, None], path.dense(n_features), rest.dense(n_features))
    pairs = zip(path[1:-1], rest[1:-1], strict=True)
    return Path(coef, *(xp.where(marked, *pair) for pair in pairs))


def _merged(rest: Search, result: Search, marked: Array) -> Search:
    """Take `result` for the marked targets, so that each gets the model that it would alone."""
    if marked.all() or not marked.any():
        return result if marked.all() else rest
    xp, n_features = namespace(result.scores), result.problem.data.design.shape[1]
    by_target = functools.partial(_ByTarget, marked=marked, n_features=n_features)
    alphas = np.where(marked[:, None, None], result.grid.alphas, rest.grid.alphas)
    return result._replace(
        grid=result.grid._replace(alphas=alphas),
        **{
            name: xp.where(marked, getattr(result, name), getattr(rest, name))
            for name in ("scores", "mean_scores", "best", "best_score")
        },
        errors=None if result.errors is None else xp.where(marked, result.errors, rest.errors),
        model=_merged_paths(rest.model, result.model, marked, n_features),
        unmet_gap=xp.maximum(rest.unmet_gap, result.unmet_gap),
        first_models=lambda fold: by_target(rest.first_models(fold), result.first_models(fold)),
        fold_models=list(map(by_target, rest.fold_models, result.fold_models, strict=True)),
    )
