"""celer, whose estimators follow an older scikit-learn."""

from functools import partial

import celer

from benchmarks.contenders import by_hand
from benchmarks.contenders.estimators import MAX_ITER, call
from benchmarks.problem import Fit, Problem, Settings

# celer's max_iter counts working sets, and it allocates for each of them.
MAX_WORKING_SETS = MAX_ITER // 100


def settings(problem: Problem) -> Settings:
    run = partial(call, celer, max_iter=MAX_WORKING_SETS)
    if problem.task == "path":
        return {"": partial(_path, by_hand.column_major(problem))}
    if problem.task == "fit":
        return {"": run(by_hand.column_major(problem))}
    # Here `alphas=None` asks for the automatic grid, which has 100 points.
    grid = {"alphas": None} if len(problem.l1_ratios) > 1 else {}
    return {f"n_jobs={n_jobs}": run(problem, n_jobs=n_jobs, **grid) for n_jobs in (-1, 1)}


def _path(problem: Problem) -> Fit:
    # The estimator's method has the estimator's tolerance; `celer_path` asks for a tighter one.
    model = celer.LassoCV(max_iter=MAX_WORKING_SETS)
    alphas, coef, _ = model.path(problem.X, problem.y, problem.alphas[0])
    return Fit(coef.T, 0.0, alphas, 1.0)
