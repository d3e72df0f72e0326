"""himalaya's ridge, on its NumPy backend. It has no leave-one-out."""

from himalaya.ridge import RidgeCV

from benchmarks.problem import N_FOLDS, Fit, Problem, Settings


def settings(problem: Problem) -> Settings:
    def run() -> Fit:
        model = RidgeCV(
            alphas=problem.alphas[0],
            fit_intercept=True,
            cv=N_FOLDS,
            solver_params={"n_alphas_batch": 10},  # all alphas at once can exhaust the memory
        ).fit(problem.X, problem.y)
        return Fit(model.coef_.T, model.intercept_, model.best_alphas_, 0.0)

    return {"": run} if problem.task == "cv" else {}
