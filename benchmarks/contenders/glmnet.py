"""Hand a problem to glmnet.R, which stands in for `benchmarks.worker`."""

import os
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.problem import Problem


def command(problem: Problem, folder: Path) -> list[str]:
    """Write the problem as bare float64 files, and return the command that reads them."""
    arrays = {
        "shape": problem.X.shape,
        "y": problem.y,
        "alphas": problem.alphas,
        "l1_ratios": problem.l1_ratios,
        "fold": np.concatenate([[k] * len(test) for k, (_, test) in enumerate(problem.folds(), 1)]),
    }
    if problem.task == "stability":
        arrays["resamples"] = np.add(problem.resamples(), 1)
    if sparse.issparse(problem.X):
        entries = problem.X.tocoo()
        arrays |= {"row": entries.row, "column": entries.col, "entry": entries.data}
    else:
        arrays["X"] = np.ascontiguousarray(problem.X.T)
    for name, values in arrays.items():
        np.asarray(values, dtype=np.float64).tofile(folder / f"{name}.f64")

    families = {"elastic_net": "gaussian", "logistic": "binomial", "poisson": "poisson"}
    families["general"] = "cox"
    family = "multinomial" if problem.is_multinomial else families[problem.model]
    script = Path(__file__).with_suffix(".R")
    return ["Rscript", str(script), str(folder), family, problem.task, str(os.cpu_count())]
