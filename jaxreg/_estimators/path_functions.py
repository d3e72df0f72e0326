"""Whole regularisation paths, as functions."""

from typing import Any

import numpy as np

from jaxreg._design.units import variance
from jaxreg._estimators.fitting import report_convergence
from jaxreg._inputs import regression_inputs
from jaxreg._inputs.parameters import check_parameters, check_scalar
from jaxreg._inputs.placing import check_start, placed
from jaxreg._problems.path_problem import PathProblem
from jaxreg._problems.problem import fit_all_rows
from jaxreg._runtime.devices import like
from jaxreg._runtime.progress import expect
from jaxreg._selection.grids import DEFAULT_ALPHAS, descending_grid
from jaxreg.penalties import Group


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int | None = None,
    alphas: Any = DEFAULT_ALPHAS,
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Any = None,
    verbose: int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    tol: float = 1e-4,
    max_iter: int = 1000,
    sample_weight: Any = None,
    standardize: bool = False,
    penalty_factor: Any = None,
    bounds: Any = None,
    progress: bool | str = "auto",
    random_state: Any = None,
    selection: str = "cyclic",
) -> tuple[Any, ...]:
    """Compute the elastic-net path, without an intercept.

    Minimises ``‖y − Xw‖²/2n + alpha l1_ratio ‖w‖₁ + alpha (1 − l1_ratio) ‖w‖²/2`` for each alpha.
    A 2-D y gets the penalty of `MultiTaskElasticNet`, which drops a feature for all targets.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (rows, features)
    y : array of shape (rows,) or (rows, targets)
    l1_ratio : float, default=0.5
    eps : float, default=1e-3
        The ratio of the last automatic alpha to the first, which zeroes every coefficient.
    alphas : int or array, default=100
        A count, or the values. `n_alphas` is another name for the count.
    coef_init : array of shape ([targets], features), optional
    return_n_iter, positive : bool, default=False
    tol : float, default=1e-4
        The relative duality gap that each point meets.
    max_iter : int, default=1000
        The most rounds spent on one alpha.
    sample_weight : array of shape (rows,), optional
    standardize, penalty_factor, bounds, progress
        As in `ElasticNet`. A 2-D y takes neither `bounds` nor `positive`.
    precompute, Xy, copy_X, verbose, check_input, random_state, selection
        Accepted for scikit-learn's sake. They change nothing.

    Returns
    -------
    alphas : array of shape (alphas,)
        Sorted downwards.
    coefs : array of shape ([targets], features, alphas)
    dual_gaps : array of shape (alphas,)
    n_iters : list of int
        Only with `return_n_iter`.

    Examples
    --------
    >>> from jaxreg import enet_path
    >>> alphas, coefs, gaps = enet_path([[1, 0], [0, 1]], [4, 1], alphas=[1.0, 4.0])
    >>> coefs.round(2)
    array([[0. , 1.5],
           [0. , 0. ]])
    """
    parameters = dict(locals())
    check_parameters(parameters)
    inputs = regression_inputs(X, y, sample_weight)
    multi_task = inputs.y.ndim == 2
    if multi_task and (positive or bounds is not None):
        raise ValueError(
            "positive=True and bounds are not allowed for multi-output y, whose targets share one "
            "penalty. Pass one column of y at a time."
        )
    if multi_task:
        inputs = inputs._replace(multi_task=True).with_penalty(Group())
    l1_ratios = np.array([check_scalar("l1_ratio", l1_ratio)])
    make_grid, count = descending_grid(alphas, n_alphas, l1_ratios, eps)
    with placed(inputs, parameters) as (data, options):
        expect(count)
        start = None if coef_init is None else check_start(coef_init, 0, "coef_init", data)
        path, grid, _ = fit_all_rows(PathProblem, data, options, make_grid, start, finish=False)
        report_convergence(path.unmet_gap(), options, "A point of the path")
        coefs = path.dense(inputs.X.shape[1]).transpose(1, 2, 0)
        coefs = like(inputs.X, coefs if multi_task else coefs[0])
        path = path.take(slice(None), 0)
        result = grid.alphas.ravel().copy(), coefs, np.asarray(path.gap * variance(data).sum())
        return (*result, np.asarray(path.n_iter).tolist()) if return_n_iter else result


def lasso_path(X: Any, y: Any, **parameters: Any) -> tuple[Any, ...]:
    """Compute the lasso path, without an intercept.

    Minimises ``‖y − Xw‖²/2n + alpha ‖w‖₁`` for each alpha. A 2-D y gets the penalty of
    `MultiTaskLasso`.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (rows, features)
    y : array of shape (rows,) or (rows, targets)
    **parameters
        Those of `enet_path`, such as `alphas`, `eps` and `positive`, without `l1_ratio`.

    Returns
    -------
    alphas, coefs, dual_gaps, [n_iters]
        As `enet_path` returns them.

    Examples
    --------
    >>> from jaxreg import lasso_path
    >>> alphas, coefs, gaps = lasso_path([[1, 0], [0, 1]], [4, 1], alphas=[1.0, 2.0])
    >>> coefs.round(2)
    array([[0., 2.],
           [0., 0.]])
    """
    return enet_path(X, y, l1_ratio=1.0, **parameters)
