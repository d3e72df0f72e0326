"""Losses of a linear predictor `eta`. `from_function`, or a subclass of `Datafit`, is another."""

from jaxreg.datafits._cox import Cox
from jaxreg.datafits._datafit import Datafit, Derivatives
from jaxreg.datafits._from_function import from_function
from jaxreg.datafits._gamma import Gamma
from jaxreg.datafits._huber import Huber
from jaxreg.datafits._logistic import Logistic
from jaxreg.datafits._multinomial import Multinomial
from jaxreg.datafits._negative_binomial import NegativeBinomial
from jaxreg.datafits._poisson import Poisson
from jaxreg.datafits._quantile import Quantile
from jaxreg.datafits._squared import Squared
from jaxreg.datafits._squared_hinge import SquaredHinge
from jaxreg.datafits._tweedie import Tweedie

__all__ = [
    "Cox",
    "Datafit",
    "Derivatives",
    "Gamma",
    "Huber",
    "Logistic",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "Quantile",
    "Squared",
    "SquaredHinge",
    "Tweedie",
    "from_function",
]
