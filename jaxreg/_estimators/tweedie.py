"""Gamma and Tweedie regression."""

from dataclasses import dataclass

from jaxreg._estimators.path_cv import PathCV
from jaxreg._estimators.smooth import NamedAtOneAlpha, NamedRegressor
from jaxreg._inputs.objective import read_datafit
from jaxreg.datafits import Datafit, Gamma, Squared, Tweedie


@dataclass(repr=False, eq=False, kw_only=True)
class _GammaBase(NamedRegressor):
    _positive_y = True

    def _datafit(self) -> Gamma:
        return Gamma()


@dataclass(repr=False, eq=False, kw_only=True)
class _TweedieBase(NamedRegressor):
    power: float = 0.0
    link: str = "auto"

    @property
    def _positive_y(self) -> bool:  # type: ignore[override]
        return self.power != 0

    def _datafit(self) -> Datafit:
        if self.link not in ("auto", "identity" if self.power == 0 else "log"):
            raise ValueError(
                f"With power={self.power}, link={self.link!r} makes a loss that is not convex. "
                "Leave link out."
            )
        return Squared() if self.power == 0 else read_datafit(Tweedie(self.power))


@dataclass(repr=False, eq=False, kw_only=True)
class GammaRegressor(_GammaBase, NamedAtOneAlpha):
    """Regression of positive amounts, with a log link.

    Minimises ``mean deviance/2 + alpha l1_ratio ‖w‖₁ + alpha (1 − l1_ratio) ‖w‖²/2``.
    It has the parameters and attributes of `PoissonRegressor`.

    Examples
    --------
    >>> from jaxreg import GammaRegressor
    >>> GammaRegressor(alpha=0).fit([[0], [1], [2]], [1, 2, 4]).predict([[3]]).round(3)
    array([8.])
    """


@dataclass(repr=False, eq=False, kw_only=True)
class GammaRegressorCV(_GammaBase, PathCV):
    """`GammaRegressor` with alpha and `l1_ratio` chosen by cross-validation.

    Minimises ``mean deviance/2 + alpha l1_ratio ‖w‖₁ + alpha (1 − l1_ratio) ‖w‖²/2``.
    It is tuned as `PoissonRegressorCV` is, by default on its own loss.

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import GammaRegressorCV
    >>> X = np.random.default_rng(0).normal(size=(60, 3))
    >>> GammaRegressorCV(l1_ratio=1.0, alphas=10).fit(X, np.exp(X[:, 0])).coef_.round(1)
    array([1., 0., 0.])
    """


@dataclass(repr=False, eq=False, kw_only=True)
class TweedieRegressor(_TweedieBase, NamedAtOneAlpha):
    """Regression of amounts whose variance is a power of their mean.

    Minimises ``mean deviance/2 + alpha l1_ratio ‖w‖₁ + alpha (1 − l1_ratio) ‖w‖²/2``.
    It has the parameters and attributes of `PoissonRegressor`, and these.

    Parameters
    ----------
    power : float, default=0.0
        From 1 (Poisson) to 2 (Gamma), with a log link; between them y may be zero. 0 is least
        squares.
    link : {"auto", "identity", "log"}, default="auto"
        Only the link that goes with `power` is taken.

    Examples
    --------
    >>> from jaxreg import TweedieRegressor
    >>> model = TweedieRegressor(power=1.5, alpha=0).fit([[0], [0], [1], [1]], [0, 2, 0, 8])
    >>> model.predict([[0], [1]]).round(3)
    array([1., 4.])
    """


@dataclass(repr=False, eq=False, kw_only=True)
class TweedieRegressorCV(_TweedieBase, PathCV):
    """`TweedieRegressor` with alpha and `l1_ratio` chosen by cross-validation.

    Minimises ``mean deviance/2 + alpha l1_ratio ‖w‖₁ + alpha (1 − l1_ratio) ‖w‖²/2``.
    It is tuned as `PoissonRegressorCV` is, by default on its own loss.

    Examples
    --------
    >>> import numpy as np
    >>> from jaxreg import TweedieRegressorCV
    >>> X = np.random.default_rng(0).normal(size=(60, 3))
    >>> model = TweedieRegressorCV(power=1.5, l1_ratio=1.0, alphas=10)
    >>> model.fit(X, np.exp(X[:, 0])).coef_.round(1)
    array([1., 0., 0.])
    """
