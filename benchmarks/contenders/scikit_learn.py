"""scikit-learn, with the solvers and `n_jobs` that suit each problem."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from joblib import Parallel, cpu_count, delayed
from scipy import sparse
from sklearn import linear_model, svm

from benchmarks import general
from benchmarks.contenders import by_hand
from benchmarks.contenders.estimators import MAX_ITER, call
from benchmarks.problem import Fit, Problem, Settings

N_JOBS = (-1, 1)
# With more coefficients than this, forming Hessians costs more than L-BFGS's extra steps.
NEWTON_MAX_COEFS = 1000


def settings(problem: Problem) -> Settings:
    match problem.model:
        case "elastic_net" if problem.task == "stability":
            return _loops(_selection_frequencies, problem)
        case "elastic_net" if problem.y.ndim == 2:
            return _loops(_each_target, problem)
        case "elastic_net" | "multi_task":
            return _elastic_net(problem)
        case "logistic":
            return _logistic(problem)
        case "ridge":
            alpha_per_target_with_folds = problem.task == "cv" and problem.y.ndim == 2
            return {} if alpha_per_target_with_folds else {"": call(linear_model, problem)}
        case "general":
            return {"": partial(by_hand.solve, problem, partial(_general_path, problem))}
        case "poisson":
            solver = "auto" if problem.l1_ratios[0] > 0 else "newton-cholesky"
            return {"": partial(by_hand.solve, problem, partial(_poisson_path, solver))}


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


def _loops(loop: Callable[[Problem, int], Fit], problem: Problem) -> Settings:
    _start_processes()
    return {f"n_jobs={n_jobs}": partial(loop, problem, n_jobs) for n_jobs in N_JOBS}


def _each_target(problem: Problem, n_jobs: int) -> Fit:
    singles = (replace(problem, y=y, options={}) for y in problem.y.T)
    fits = Parallel(n_jobs)(delayed(_one_target)(single) for single in singles)
    return Fit(*map(np.array, zip(*fits, strict=True)))


def _one_target(problem: Problem) -> Fit:
    return call(linear_model, problem, max_iter=MAX_ITER)()


def _selection_frequencies(problem: Problem, n_jobs: int) -> Fit:
    shares = np.array_split(problem.resamples(), cpu_count())
    counts = Parallel(n_jobs)(delayed(_count_selections)(problem, share) for share in shares)
    return Fit(sum(counts).T / problem.n_resamples, 0.0, problem.alphas[0], 1.0)


def _count_selections(problem: Problem, resamples: np.ndarray) -> np.ndarray:
    counts = np.zeros((problem.X.shape[1], problem.alphas.size))
    for rows in resamples:
        X, y = problem.X[rows], problem.y[rows]
        X, y = X - X.mean(axis=0), y - y.mean()
        counts += linear_model.lasso_path(X, y, alphas=problem.alphas[0], max_iter=MAX_ITER)[1] != 0
    return counts


def _start_processes() -> None:
    """Start joblib's processes now: a slow first call is the only one that is timed."""
    Parallel(n_jobs=-1)(delayed(linear_model.LogisticRegression)() for _ in range(cpu_count()))


def _logistic(problem: Problem) -> Settings:
    run = partial(call, linear_model, problem, max_iter=MAX_ITER)
    solvers = _logistic_solvers(problem)
    if problem.task == "fit":
        return {solver: run(solver=solver) for solver in solvers}
    _start_processes()
    return {
        f"{solver}, n_jobs={n_jobs}": run(solver=solver, n_jobs=n_jobs)
        for n_jobs in N_JOBS
        for solver in solvers
    }


def _logistic_solvers(problem: Problem) -> list[str]:
    if problem.l1_ratios[0] > 0:
        # "auto" is Newton's method with coordinate descent, on a Gram matrix if X is tall.
        return ["auto", "saga" if problem.is_multinomial else "liblinear"]
    n_coefs = problem.X.shape[1] * (problem.y.max() + 1 if problem.is_multinomial else 1)
    return ["newton-cholesky", "lbfgs"] if n_coefs <= NEWTON_MAX_COEFS else ["lbfgs"]


def _poisson_path(
    solver: str, X: np.ndarray, y: np.ndarray, alphas: np.ndarray, l1_ratio: float
) -> tuple[np.ndarray, np.ndarray]:
    model = linear_model.PoissonRegressor(
        l1_ratio=l1_ratio, solver=solver, max_iter=MAX_ITER, warm_start=True
    )
    return by_hand.warm_started(model, X, y, alphas)


def _general_path(
    problem: Problem, X: np.ndarray, y: np.ndarray, alphas: np.ndarray, l1_ratio: float
) -> tuple[np.ndarray, np.ndarray]:
    options = {"l1_ratio": l1_ratio, "max_iter": MAX_ITER, "warm_start": True}
    match problem.loss:
        case ["Gamma"]:
            model = linear_model.GammaRegressor(**options)
        case ["Tweedie", power]:
            model = linear_model.TweedieRegressor(power=power, **options)
        case ["Quantile", quantile]:
            model = linear_model.QuantileRegressor(quantile=quantile, solver="highs-ipm")
        case ["SquaredHinge"]:
            machine = partial(svm.LinearSVC, penalty="l1", dual=False, max_iter=MAX_ITER)
            fits = [machine(C=1 / (len(y) * alpha)).fit(X, y) for alpha in alphas]
            return np.vstack([one.coef_ for one in fits]), np.hstack([f.intercept_ for f in fits])
        case _:
            weights, mean = general.adaptive_weights(X, y), X.mean(axis=0)
            scaled = (X - mean) / weights, y - y.mean()
            coef = linear_model.lasso_path(*scaled, alphas=alphas, max_iter=MAX_ITER)[1].T / weights
            return coef, y.mean() - coef @ mean
    return by_hand.warm_started(model, X, y, alphas)
