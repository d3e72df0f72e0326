"""Losses of a linear predictor `eta`. Subclass `Datafit` to define another."""

from jaxreg.datafits._datafit import Datafit, Derivatives
from jaxreg.datafits._gamma import Gamma
from jaxreg.datafits._logistic import Logistic
from jaxreg.datafits._multinomial import Multinomial
from jaxreg.datafits._poisson import Poisson
from jaxreg.datafits._squared import Squared

__all__ = ["Datafit", "Derivatives", "Gamma", "Logistic", "Multinomial", "Poisson", "Squared"]
