"""The solvers."""

from collections.abc import Callable
from typing import Any

from jaxreg._ridge.problem import CertifiedRidgeProblem
from jaxreg.datafits import Datafit, Logistic, Multinomial, Poisson, Squared
from jaxreg.functional._job import Preset
from jaxreg.functional._solution import Solution
from jaxreg.functional._solve import fit_grid
from jaxreg.penalties import L1, L2, Penalty

_SQUARED, _L1 = Squared(), L1()


def solve(
    X: Any,
    y: Any,
    alphas: Any,
    *,
    datafit: Datafit = _SQUARED,
    penalty: Penalty = _L1,
    strata: Any = None,
    n_classes: int | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    penalty_factor: Any = None,
    bounds: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    relax: bool = False,
    adaptive: bool = False,
    start: Any = None,
    tol: Any = 1e-4,
    max_iter: Any = 1000,
) -> Solution:
    """Minimise ``mean loss(y, Xw + b) + alpha penalty(w)`` for each alpha and target.

    Parameters
    ----------
    datafit : Datafit, default=datafits.Squared()
    penalty : Penalty, default=penalties.L1()
        Both are pytrees, whose numbers may be traced and differentiated.
    y : array of shape (rows,) or (rows, targets)
        Each column is its own problem, but `datafits.Multinomial` takes y as `multinomial` does.
    n_classes : int, optional
        As in `multinomial`.
    strata : array of shape (rows,), optional
        For `datafits.Cox`: rows are compared only with those of the same label.
    adaptive : bool, default=False
        As in `elastic_net`.
    max_iter : int, default=1000
        The most rounds spent on one alpha, or Newton steps if the loss is not the squared.
    X, alphas, sample_weight, offset, penalty_factor, fit_intercept, standardize, relax, start, tol
        As in `elastic_net`.
    bounds : (lower, upper), optional
        As in `elastic_net`. They need one output, and a penalty without groups.

    Returns
    -------
    Solution

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import datafits, functional as F, penalties
    >>> X, groups = np.random.default_rng(0).normal(size=(50, 3)), penalties.Group([0, 0, 1])
    >>> fit = F.solve(X, np.exp(X[:, 0]), 0.1, datafit=datafits.Gamma(), penalty=groups)
    >>> (fit.coef != 0).tolist()
    [True, True, False]
    """
    return fit_grid(PRESETS[solve], locals())


def ridge(
    X: Any,
    y: Any,
    alphas: Any,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    penalty_factor: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    tol: Any = 1e-4,
) -> Solution:
    """Minimise ``‖y − Xw − b‖² + alpha ‖w‖²`` for each alpha and target.

    Parameters
    ----------
    tol : float, default=1e-4
        The gap that counts as converged. The solve is direct, unless penalty factors are traced.
    X, y, alphas, sample_weight, offset, penalty_factor, fit_intercept, standardize
        As in `elastic_net`.

    Returns
    -------
    Solution

    Examples
    --------
    >>> from jaxreg import functional as F
    >>> F.ridge([[0], [1], [2]], [0, 2, 4], [2.0, 6.0]).coef.round(3).tolist()
    [[1.0], [0.5]]
    """
    return fit_grid(PRESETS[ridge], locals())


def lasso(
    X: Any,
    y: Any,
    alphas: Any,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    penalty_factor: Any = None,
    bounds: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    relax: bool = False,
    adaptive: bool = False,
    positive: bool = False,
    start: Any = None,
    tol: Any = 1e-4,
    max_iter: Any = 1000,
) -> Solution:
    """Minimise ``‖y − Xw − b‖²/2n + alpha ‖w‖₁`` for each alpha and target.

    Parameters
    ----------
    X, y, alphas, sample_weight, offset, penalty_factor, bounds
        As in `elastic_net`.
    fit_intercept, standardize, relax, adaptive, positive, start, tol, max_iter
        As in `elastic_net`.

    Returns
    -------
    Solution

    Examples
    --------
    >>> import jax, jax.numpy as jnp
    >>> from jaxreg import functional as F
    >>> X, y = jnp.array([[-1.0], [1.0]]), jnp.array([-2.0, 2.0])
    >>> jax.jit(F.lasso)(X, y, jnp.array([0.5, 3.0])).coef.round(2).tolist()
    [[1.5], [0.0]]
    """
    return fit_grid(PRESETS[lasso], locals())


def elastic_net(
    X: Any,
    y: Any,
    alphas: Any,
    *,
    l1_ratio: Any = 0.5,
    sample_weight: Any = None,
    offset: Any = None,
    penalty_factor: Any = None,
    bounds: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    relax: bool = False,
    adaptive: bool = False,
    positive: bool = False,
    start: Any = None,
    tol: Any = 1e-4,
    max_iter: Any = 1000,
) -> Solution:
    """Minimise ``‖y − Xw − b‖²/2n + alpha l1_ratio ‖w‖₁ + alpha (1 − l1_ratio) ‖w‖²/2``.

    Parameters
    ----------
    X : array of shape (rows, features)
    y : array of shape (rows,) or (rows, targets)
        Each column is its own problem.
    alphas : float or array of shape (alphas,)
        The order is kept. Each point of a grid meets `tol`; a scalar alpha is also finished on its
        support, to the precision of its dtype.
    l1_ratio : float, default=0.5
    sample_weight : array of shape (rows,), optional
    offset : array of shape (rows,) or like y, optional
        Added to the linear predictor.
    start : Solution or array of shape ([targets], features), optional
        One model for each target, from which the strongest alpha starts. It changes only the speed.
    penalty_factor : array of shape (features,), optional
        Multiplies each feature's penalty: 0 leaves it unpenalised, and infinity leaves it out.
    bounds : (lower, upper), optional
        Limits on the coefficients, each None, a scalar or an array of shape (features,).
    standardize : bool, default=False
        Penalise the coefficients of columns scaled to unit variance. `coef` keeps the units of X.
    relax : bool, default=False
        Refit each model on its support without the L1 term.
    adaptive : bool, default=False
        Divide each coefficient, in the penalty, by its size in a first ridge fit.
    fit_intercept, positive : bool
        Static under `jax.jit`, as are `standardize`, `relax` and `adaptive`.
    tol : float, default=1e-4
        The relative duality gap to reach.
    max_iter : int, default=1000
        The most rounds spent on one alpha.

    Returns
    -------
    Solution

    Examples
    --------
    >>> from jaxreg import functional as F
    >>> F.elastic_net([[-1], [1]], [-2, 2], 1.0).coef.round(3).tolist()
    [1.0]
    """
    return fit_grid(PRESETS[elastic_net], locals())


def logistic(
    X: Any,
    y: Any,
    Cs: Any,
    *,
    l1_ratio: Any = 0.0,
    sample_weight: Any = None,
    offset: Any = None,
    penalty_factor: Any = None,
    bounds: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    relax: bool = False,
    adaptive: bool = False,
    start: Any = None,
    tol: Any = 1e-4,
    max_iter: Any = 100,
) -> Solution:
    """Minimise ``C Σ log_loss + l1_ratio ‖w‖₁ + (1 − l1_ratio) ‖w‖²/2`` for each C and target.

    Parameters
    ----------
    X : array of shape (rows, features)
    y : array of shape (rows,) or (rows, targets)
        Labels 0 and 1, or probabilities. Each column is its own problem.
    Cs : float or array of shape (Cs,)
        The order is kept, and a scalar is finished to the precision of its dtype.
    tol : float, default=1e-4
        The duality gap to reach, over the null deviance.
    max_iter : int, default=100
        The most Newton steps spent on one C.
    l1_ratio, sample_weight, offset, penalty_factor, bounds, fit_intercept, standardize
        As in `elastic_net`.
    relax, adaptive, start
        As in `elastic_net`.

    Returns
    -------
    Solution

    Examples
    --------
    >>> from jaxreg import functional as F
    >>> F.logistic([[-1], [1]], [0, 1], [0.5, 2.0], l1_ratio=1.0).coef.round(1).tolist()[0]
    [0.0]
    """
    return fit_grid(PRESETS[logistic], locals())


def multinomial(
    X: Any,
    y: Any,
    Cs: Any,
    *,
    n_classes: int | None = None,
    l1_ratio: Any = 0.0,
    sample_weight: Any = None,
    penalty_factor: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    relax: bool = False,
    adaptive: bool = False,
    start: Any = None,
    tol: Any = 1e-4,
    max_iter: Any = 100,
) -> Solution:
    """Minimise ``C Σ log_loss + l1_ratio ‖W‖₁ + (1 − l1_ratio) ‖W‖²/2`` over all classes at once.

    Parameters
    ----------
    y : array of shape (rows,) or (rows, classes)
        Class numbers from 0, or one-hot rows.
    n_classes : int, optional
        Needed, and static, if the class numbers are traced.
    X, Cs, l1_ratio, sample_weight, penalty_factor, fit_intercept, standardize, relax, start
        As in `logistic`.
    adaptive, tol, max_iter
        As in `logistic`.

    Returns
    -------
    Solution
        `coef` is ([Cs], classes, features), and there is one gap for each C.

    Examples
    --------
    >>> from jaxreg import functional as F
    >>> F.multinomial([[-1], [0], [1]], [0, 1, 2], [1.0, 10.0]).coef.shape
    (2, 3, 1)
    """
    return fit_grid(PRESETS[multinomial], locals())


def poisson(
    X: Any,
    y: Any,
    alphas: Any,
    *,
    l1_ratio: Any = 0.0,
    sample_weight: Any = None,
    offset: Any = None,
    penalty_factor: Any = None,
    bounds: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    relax: bool = False,
    adaptive: bool = False,
    start: Any = None,
    tol: Any = 1e-4,
    max_iter: Any = 100,
) -> Solution:
    """Minimise ``mean deviance/2 + alpha l1_ratio ‖w‖₁ + alpha (1 − l1_ratio) ‖w‖²/2``.

    Parameters
    ----------
    y : array of shape (rows,) or (rows, targets)
        Counts or rates. Each column is its own problem.
    X, alphas, l1_ratio, sample_weight, penalty_factor, bounds, fit_intercept, standardize
        As in `elastic_net`.
    offset, relax, adaptive, start, tol, max_iter
        As in `logistic`.

    Returns
    -------
    Solution

    Examples
    --------
    >>> from jaxreg import functional as F
    >>> round(float(F.poisson([[0], [1], [2]], [1, 2, 4], 0.0).coef[0]), 3)
    0.693
    """
    return fit_grid(PRESETS[poisson], locals())


PRESETS: dict[Callable[..., Solution], Preset] = {
    solve: Preset(),
    ridge: Preset(Squared(), L2(), summed=True, kind=CertifiedRidgeProblem),
    lasso: Preset(Squared()),
    elastic_net: Preset(Squared()),
    logistic: Preset(Logistic(), summed=True),
    multinomial: Preset(Multinomial(), summed=True),
    poisson: Preset(Poisson()),
}
