"""Cross-validation of a solver."""

import functools
import inspect
from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from jaxreg._derivatives.implicit import Conditioning, with_derivatives
from jaxreg._design.data import Data
from jaxreg._design.device_sparse import DeviceSparseDesign
from jaxreg._inputs.parameters import check_parameters
from jaxreg._problems.problem import OffsetModels, PathModels
from jaxreg._problems.result import join_paths
from jaxreg._ridge.leave_one_out import LeaveOneOutProblem
from jaxreg._runtime.arrays import Array, concatenate, is_traced, namespace, select, stack
from jaxreg._runtime.sharding import on_automatic_axes, to_host
from jaxreg._selection.folds import Folds, leave_one_out_folds, make_folds
from jaxreg._selection.scorers import make_scorer
from jaxreg._selection.search import Search, search
from jaxreg.functional._derivatives import Arguments, differentiable, without_derivative
from jaxreg.functional._job import Job, Preset, prepared
from jaxreg.functional._solution import Solution
from jaxreg.functional._solvers import PRESETS, ridge


class CrossValidation(NamedTuple):
    """The outcome of `cross_validate`.

    Attributes
    ----------
    scores : array of shape (folds, alphas, [targets])
        Higher is better.
    best_alpha : scalar, or array of shape (targets,) with `alpha_per_target`
        For `logistic` and `multinomial`, the best C.
    solution : Solution
        Refitted on all rows at `best_alpha`.
    converged : bool scalar
        Whether the refit and every fit on every fold converged.

    Examples
    --------
    >>> from jaxreg import functional as F
    >>> cv = F.cross_validate(F.ridge, [[0], [1], [2], [3]], [0, 2, 4, 6], [1.0, 9.0], folds=2)
    >>> float(cv.best_alpha), cv.solution.coef.shape, bool(cv.converged)
    (1.0, (1,), True)
    """

    scores: Array
    best_alpha: Array
    solution: Solution
    converged: Array


def _classes(data: Data) -> Array | None:
    """Return each row's likeliest class, if one classifier is fitted."""
    if not data.datafit.classifies or len(data.y) > data.n_outputs:
        return None
    codes = data.y.argmax(axis=0) if len(data.y) > 1 else (data.y[0] > 0.5).astype(int)
    return codes if is_traced(codes) else to_host(codes)


def _folds(folds: Any, data: Data) -> Folds:
    n_rows = len(data.weight)
    if isinstance(folds, Integral):
        return make_folds(folds, n_rows, stratify=_classes(data))
    test = folds if is_traced(folds) else np.asarray(folds)
    if test.shape == (n_rows,) and not is_traced(test):
        return make_folds(np.unique_inverse(test).inverse_indices, n_rows)
    if test.shape[1:] != (n_rows,) or not len(test):
        raise ValueError(
            f"folds must be a mask of shape (folds, {n_rows}), or (static under jit) a number or a "
            f"label for each row, but has shape {test.shape}."
        )
    test = (test != 0).astype(np.uint8)
    if not is_traced(test) and (test.min(axis=1) == test.max(axis=1)).any():
        raise ValueError("folds must give every fold rows to test and rows to train on.")
    return Folds(1 - test, test)


class _Tuner(NamedTuple):
    """The static arguments of `cross_validate`, and its two routes; see `differentiable`."""

    preset: Preset
    scoring: Any
    rule: str
    per_target: bool

    def plain(self, arguments: Arguments) -> CrossValidation:
        with prepared(self.preset, arguments) as job:
            return self._outcome(job, self._search(job, self._folds(job, arguments), False))

    def finished(self, constants: Arguments) -> Callable[[Arguments], CrossValidation]:
        if self.preset.kind is LeaveOneOutProblem:
            return self._by_spectrum
        with prepared(self.preset, constants) as job:
            folds, shift = self._folds(job, constants), job.data.design.shift
            result = self._search(job.finishing(), folds, keep_models=True)
            tol, refit = job.options.tol, result.model.take(None, None)
            refit = refit._replace(converged=refit.converged | (refit.gap <= tol))
            result = result._replace(unmet_gap=result.unmet_gap * (result.unmet_gap > tol))
            paths = [models.path().take(None) for models in result.fold_models]
            path = join_paths(paths, len(shift), axis=0)

            everything = np.ones((1, len(job.data.weight)), np.uint8)
            folds = Folds(folds.train[:], folds.test[:])  # Derivatives take all folds at once.
            sets = concatenate([Folds(everything, 0 * everything), folds])
            columns = Conditioning.of(job.data, *sets)

        def smooth(arguments: Arguments) -> CrossValidation:
            with prepared(self.preset, arguments) as job:
                job = job.shifted(shift)
                data, grid, options = job[:3]
                fits = with_derivatives(
                    path, select(columns, np.s_[1:]), data, folds.train, grid, options
                )
                scorer = make_scorer(self.scoring, data, data.weight)
                scores = [
                    scorer(
                        OffsetModels(PathModels(data, fits.take(fold)), data.offset),
                        test,
                        grid.size,
                    )
                    for fold, test in enumerate(folds.test)
                ]
                chosen = data, everything, grid.pick(result.best), options
                model = with_derivatives(refit, select(columns, np.s_[:1]), *chosen).take(0, 0)
                return self._outcome(job, result._replace(scores=stack(scores), model=model))

        return smooth

    def _by_spectrum(self, arguments: Arguments) -> CrossValidation:
        """Leave-one-out is a formula in the spectrum of X, whose own derivative may not exist."""
        fixed = ("X", "sample_weight", "penalty_factor")
        message = "With folds='loo', {} has no derivative. Pass a number of folds."
        guarded = {
            name: without_derivative(arguments[name], message.format(name)) for name in fixed
        }
        return self.plain(arguments | guarded)

    def _folds(self, job: Job, arguments: Arguments) -> Folds:
        if self.preset.kind is not LeaveOneOutProblem:
            return _folds(arguments["folds"], job.data)
        if isinstance(job.data.design, DeviceSparseDesign):
            raise ValueError(
                "Under a trace, folds='loo' would make this sparse X dense. Pass a number of folds."
            )
        if is_traced(arguments["penalty_factor"]):
            raise ValueError("With folds='loo', penalty_factor must be known. Close over it.")
        return leave_one_out_folds(len(job.data.weight), job.data.weight, self.rule, self.scoring)

    def _search(self, job: Job, folds: Folds, keep_models: bool) -> Search:
        return search(
            self.preset.kind,
            job.data,
            folds,
            lambda _: job.grid,
            make_scorer(self.scoring, job.data, job.data.weight),
            job.options,
            n_candidates=job.grid.size,
            per_target=self.per_target,
            keep_models=keep_models,
            rule=self.rule,
        )

    def _outcome(self, job: Job, result: Search) -> CrossValidation:
        xp, shape = (
            namespace(result.best, job.strengths),
            () if job.data.joint else job.target_shape,
        )
        best_alpha = xp.ravel(xp.asarray(job.strengths))[result.best]
        outcome = CrossValidation(
            result.scores.reshape(len(result.scores), job.grid.size, *shape),
            best_alpha.reshape(shape if self.per_target else ()),
            job.solution(result.model, ()),
            (result.unmet_gap == 0) & result.model.converged.all(),
        )
        return job.deliver(outcome)


@on_automatic_axes
def cross_validate(
    solver: Callable[..., Solution],
    X: Any,
    y: Any,
    alphas: Any,
    *,
    folds: Any = 5,
    scoring: str | Callable[[Array, Array, Array], Array] | None = None,
    rule: str = "min",
    alpha_per_target: bool = False,
    **options: Any,
) -> CrossValidation:
    """Score every alpha on every fold, choose the best and refit on all rows.

    ``best_alpha = alphas[argmax(scores.mean(axis=0))]``, and a tie goes to the strongest penalty.

    Parameters
    ----------
    solver : function
        One of this module's solvers, or a `functools.partial` of one with keyword arguments.
    X, y, alphas
        As the solver takes them.
    folds : int, array of shape (folds, rows) or (rows,), or "loo", default=5
        A number of consecutive blocks, a mask of each fold's test rows, or a label for each row,
        which gives a fold to each group. For one classifier, the blocks are taken within each
        class. "loo" is ridge's exact leave-one-out, which counts as one fold.
    scoring : str or callable, optional
        A name, or ``score(y, predicted, weight)`` that reduces the last axis, of rows; higher is
        better. Classifiers pass it their logits. By default the solver's own loss.
    rule : {"min", "1se"}, default="min"
        Choose the best mean score, or the strongest penalty within one standard error of it.
    alpha_per_target : bool, default=False
    **options
        Passed to the solver.

    Returns
    -------
    CrossValidation

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import functional as F
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> cv = F.cross_validate(F.lasso, X, 2 * X[:, 0], [0.125, 1.0])
    >>> cv.scores.shape, float(cv.best_alpha)
    ((5, 2), 0.125)
    """
    if isinstance(solver, functools.partial):
        options, solver = solver.keywords | options, solver.func
    if solver not in PRESETS:
        names = ", ".join(known.__name__ for known in PRESETS)
        raise ValueError(f"solver must be one of {names} from jaxreg.functional; got {solver!r}.")
    check_parameters({"scoring": scoring, "rule": rule, "alpha_per_target": alpha_per_target})
    arguments = inspect.signature(solver).bind(X, y, alphas, **options)
    arguments.apply_defaults()
    if options.get("start") is not None:
        raise ValueError("cross_validate takes no start, since each fold walks the whole grid.")
    preset = PRESETS[solver]
    if isinstance(folds, str):
        if folds != "loo":
            raise ValueError(f"The only name that folds takes is 'loo'; got {folds!r}.")
        if solver is not ridge:
            raise ValueError("Only `ridge` has folds='loo'. Pass `np.arange(rows)` for the same.")
        preset = preset._replace(kind=LeaveOneOutProblem)
    tuner = _Tuner(preset, scoring, rule, alpha_per_target)
    return differentiable(tuner.plain, tuner.finished, {**arguments.arguments, "folds": folds})
