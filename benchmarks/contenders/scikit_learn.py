"""scikit-learn, with the solvers and `n_jobs` that suit each problem."""

from functools import partial

import numpy as np
from joblib import Parallel, cpu_count, delayed
from scipy import sparse
from sklearn import linear_model

from benchmarks.contenders import by_hand
from benchmarks.contenders.estimators import MAX_ITER, call
from benchmarks.problem import Problem, Settings

N_JOBS = (-1, 1)
# With more coefficients than this, forming Hessians costs more than L-BFGS's extra steps.
NEWTON_MAX_COEFS = 1000


def settings(problem: Problem) -> Settings:
    match problem.model:
        case "elastic_net":
            return _elastic_net(problem)
        case "logistic":
            return _logistic(problem)
        case "ridge":
            alpha_per_target_with_folds = problem.task == "cv" and problem.y.ndim == 2
            return {} if alpha_per_target_with_folds else {"": call(linear_model, problem)}
        case "poisson":
            has_l1 = problem.l1_ratios[0] > 0
            return {} if has_l1 else {"": partial(by_hand.solve, problem, _poisson_path)}


def _elastic_net(problem: Problem) -> Settings:
    # Folds are cut from rows, which is quicker in a dense X that is left as it is.
    if problem.task != "cv" or sparse.issparse(problem.X):
        problem = by_hand.column_major(problem)
    run = partial(call, linear_model, problem, max_iter=MAX_ITER)
    if problem.task == "cv":
        return {f"n_jobs={n_jobs}": run(n_jobs=n_jobs) for n_jobs in N_JOBS}
    if problem.task == "fit" and problem.X.shape[0] > problem.X.shape[1]:
        return {f"precompute={gram}": run(precompute=gram) for gram in (False, True)}
    return {"": run()}


def _logistic(problem: Problem) -> Settings:
    run = partial(call, linear_model, problem, max_iter=MAX_ITER)
    solvers = _logistic_solvers(problem)
    if problem.task == "fit":
        return {solver: run(solver=solver) for solver in solvers}
    # Start joblib's processes now: a slow first call is the only one that is timed.
    Parallel(n_jobs=-1)(delayed(linear_model.LogisticRegression)() for _ in range(cpu_count()))
    return {
        f"{solver}, n_jobs={n_jobs}": run(solver=solver, n_jobs=n_jobs)
        for n_jobs in N_JOBS
        for solver in solvers
    }


def _logistic_solvers(problem: Problem) -> list[str]:
    if problem.l1_ratios[0] > 0:
        return ["saga" if problem.is_multinomial else "liblinear"]
    n_coefs = problem.X.shape[1] * (problem.y.max() + 1 if problem.is_multinomial else 1)
    return ["newton-cholesky", "lbfgs"] if n_coefs <= NEWTON_MAX_COEFS else ["lbfgs"]


def _poisson_path(
    X: np.ndarray, y: np.ndarray, alphas: np.ndarray, l1_ratio: float
) -> tuple[np.ndarray, np.ndarray]:
    model = linear_model.PoissonRegressor(
        solver="newton-cholesky", max_iter=MAX_ITER, warm_start=True
    )
    coef, intercept = np.empty((len(alphas), X.shape[1])), np.empty(len(alphas))
    for i, alpha in enumerate(alphas):
        model.set_params(alpha=alpha).fit(X, y)
        coef[i], intercept[i] = model.coef_, model.intercept_
    return coef, intercept
