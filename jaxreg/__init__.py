"""Regularised linear models in JAX, fitted over whole alpha grids and CV folds at once."""

from jaxreg import datafits, functional, penalties, plot, testing
from jaxreg._estimators.banded_ridge import BandedRidgeCV
from jaxreg._estimators.cox import CoxRegressor, CoxRegressorCV
from jaxreg._estimators.elastic_net import ElasticNet, Lasso
from jaxreg._estimators.elastic_net_cv import ElasticNetCV, LassoCV
from jaxreg._estimators.general import GeneralizedLinearEstimator, GeneralizedLinearEstimatorCV
from jaxreg._estimators.group_lasso import GroupLasso, GroupLassoCV
from jaxreg._estimators.intervals import confidence_intervals
from jaxreg._estimators.least_squares import LinearRegression
from jaxreg._estimators.logistic import LogisticRegression
from jaxreg._estimators.logistic_cv import LogisticRegressionCV
from jaxreg._estimators.multi_task import (
    MultiTaskElasticNet,
    MultiTaskElasticNetCV,
    MultiTaskLasso,
    MultiTaskLassoCV,
)
from jaxreg._estimators.nested_cv import nested_cv
from jaxreg._estimators.path_functions import enet_path, lasso_path
from jaxreg._estimators.permutations import permutation_test
from jaxreg._estimators.poisson import PoissonRegressor, PoissonRegressorCV
from jaxreg._estimators.quantile import QuantileRegressor, QuantileRegressorCV
from jaxreg._estimators.resampling import bootstrap, stability_selection
from jaxreg._estimators.ridge import Ridge, RidgeCV
from jaxreg._estimators.ridge_classifier import RidgeClassifier, RidgeClassifierCV
from jaxreg._estimators.tweedie import (
    GammaRegressor,
    GammaRegressorCV,
    TweedieRegressor,
    TweedieRegressorCV,
)
from jaxreg.exceptions import (
    ConvergenceWarning,
    DataConversionWarning,
    GridEdgeWarning,
    NotFittedError,
)

__version__ = "0.2.0"

__all__ = [
    "BandedRidgeCV",
    "ConvergenceWarning",
    "CoxRegressor",
    "CoxRegressorCV",
    "DataConversionWarning",
    "ElasticNet",
    "ElasticNetCV",
    "GammaRegressor",
    "GammaRegressorCV",
    "GeneralizedLinearEstimator",
    "GeneralizedLinearEstimatorCV",
    "GridEdgeWarning",
    "GroupLasso",
    "GroupLassoCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MultiTaskElasticNet",
    "MultiTaskElasticNetCV",
    "MultiTaskLasso",
    "MultiTaskLassoCV",
    "NotFittedError",
    "PoissonRegressor",
    "PoissonRegressorCV",
    "QuantileRegressor",
    "QuantileRegressorCV",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "RidgeClassifierCV",
    "TweedieRegressor",
    "TweedieRegressorCV",
    "bootstrap",
    "confidence_intervals",
    "datafits",
    "enet_path",
    "functional",
    "lasso_path",
    "nested_cv",
    "penalties",
    "permutation_test",
    "plot",
    "stability_selection",
    "testing",
]
