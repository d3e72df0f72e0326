"""Scores of y (targets, rows), predicted (..., targets, rows) and weight (rows,), per target."""

import numpy as np

from jaxreg._objective.gaps import SATURATED
from jaxreg._runtime.arrays import Array, namespace
from jaxreg._selection.scores.weighted import Score, mean, on_weighted_rows, ratio, unless
from jaxreg.datafits import Datafit


def _centre(values: Array, weight: Array) -> Array:
    # Shifting by one of the values first makes a constant come out as exactly zero.
    shifted = values - values[..., :1]
    return shifted - mean(shifted, weight)[..., None]


def _variance(values: Array, weight: Array) -> Array:
    return mean(_centre(values, weight) ** 2, weight)


def _explained(error: Array, variance: Array) -> Array:
    """Return 1 − error/variance. Constant y scores 1 if it is predicted exactly, and else 0."""
    return 1 - ratio(error, variance, otherwise=namespace(error).sign(error))


def _too_few(weight: Array) -> Array:
    return (weight > 0).sum() < 2


def _squared_error(y: Array, predicted: Array, weight: Array) -> Array:
    return mean((predicted - y) ** 2, weight)


def _r2(y: Array, error: Array, weight: Array) -> Array:
    return unless(_too_few(weight), _explained(error, _variance(y, weight)))


def split_r2(y: Array, parts: Array, weight: Array) -> Array:
    """Split the R² of a sum of predictions, (parts, targets, rows), among them, on the host."""
    y, parts, weight = (array.compress(weight > 0, -1) for array in (y, parts, weight))
    whole, sizes, variance = parts.sum(axis=0), _variance(parts, weight), _variance(y, weight)
    gained = mean(_centre(parts, weight) * _centre(2 * y - whole, weight), weight)
    lost = mean(y - whole, weight) ** 2 * ratio(sizes, sizes.sum(axis=0), 1 / len(parts))
    return ratio(gained - lost, variance, np.nan)


def _through_squared_error(formula: Score) -> Score:
    return lambda y, predicted, weight: formula(y, _squared_error(y, predicted, weight), weight)


def _explained_variance(y: Array, predicted: Array, weight: Array) -> Array:
    return _explained(_variance(predicted - y, weight), _variance(y, weight))


def _median_error(y: Array, predicted: Array, weight: Array) -> Array:
    xp = namespace(predicted)
    error = abs(predicted - y)
    order = xp.argsort(error, axis=-1)
    reached = xp.cumsum(weight[order], axis=-1)
    half = reached[..., -1:] / 2
    # Where the weight splits evenly, up to rounding, the median lies between two errors.
    slack = 2 * xp.finfo(weight.dtype).eps * half
    middle = xp.stack(
        [(reached >= half - slack).argmax(-1), (reached > half + slack).argmax(-1)], -1
    )
    median = xp.take_along_axis(error, xp.take_along_axis(order, middle, -1), -1).mean(-1)
    return unless(xp.isnan(error).any(-1), median)


def _percentage_error(y: Array, predicted: Array, weight: Array) -> Array:
    scale = namespace(y).maximum(abs(y), float(np.finfo(np.float64).eps))
    return mean(abs(predicted - y) / scale, weight)


def _squared_log_error(y: Array, predicted: Array, weight: Array) -> Array:
    xp = namespace(predicted)
    error = _squared_error(xp.log1p(y), xp.log1p(predicted), weight)
    return unless(xp.isinf(error), error)


def _pearson_r(y: Array, predicted: Array, weight: Array) -> Array:
    y, predicted = _centre(y, weight), _centre(predicted, weight)
    spread = mean(y**2, weight) ** 0.5 * mean(predicted**2, weight) ** 0.5
    return ratio(mean(y * predicted, weight), spread)


def _mean_deviance(datafit: Datafit, y: Array, linear: Array, weight: Array) -> Array:
    xp = namespace(y, linear)
    y = xp.asarray(y, linear.dtype)
    loss, least = xp.asarray(datafit.loss_and_slope(y, linear)[0]), xp.asarray(datafit.least(y))
    least = least.sum(axis=0, keepdims=True) if datafit.couples_outputs else least
    return 2 * mean(loss - least, weight)


def neg_mean_deviance(datafit: Datafit, y: Array, linear: Array, weight: Array) -> Array:
    """Score linear predictors by any loss."""
    score = -_mean_deviance(datafit, y, linear, weight)
    if datafit.classifies or not datafit.saturates:
        return score
    # A fold that trained on zeros alone scores the same at every alpha, and would drown the others.
    return unless((linear.max(axis=-1) < np.log(SATURATED)) & (mean(y, weight) > 0), score)


def deviance_explained(datafit: Datafit, y: Array, linear: Array, weight: Array) -> Array:
    """Return D² on the host: the share of the constant model's deviance that is gone."""
    y, linear, weight = (array.compress(weight > 0, -1) for array in (y, linear, weight))
    constant = np.asarray(datafit.null_intercept(y, 0 * weight, weight / weight.sum()))
    fitted, null = (
        _mean_deviance(datafit, y, one, weight) for one in (linear, constant[:, None] + 0 * y)
    )
    return unless(_too_few(weight), _explained(fitted, null * (_variance(y, weight) > 0)))


def _poisson_deviance(y: Array, predicted: Array, weight: Array) -> Array:
    xp = namespace(predicted)
    deviance = y * xp.log(xp.where(y > 0, y, 1) / predicted) + (predicted - y)
    return unless(((y < 0) | (predicted <= 0)).any(-1), 2 * mean(deviance, weight))


def _gamma_deviance(y: Array, predicted: Array, weight: Array) -> Array:
    deviance = y / predicted - namespace(predicted).log(y / predicted) - 1
    return unless(((y <= 0) | (predicted <= 0)).any(-1), 2 * mean(deviance, weight))


def _d2_poisson(y: Array, predicted: Array, weight: Array) -> Array:
    null = _poisson_deviance(y, mean(y, weight)[..., None], weight)
    explained = 1 - _poisson_deviance(y, predicted, weight) / null
    return unless(_variance(y, weight) == 0, explained)


# Scores of y, the mean squared error (..., targets) and weight, which need no predictions.
FROM_SQUARED_ERROR: dict[str, Score] = {
    "r2": _r2,
    "neg_mean_squared_error": lambda y, error, weight: -error,
    "neg_root_mean_squared_error": lambda y, error, weight: -(error**0.5),
}
_FORMULAS: dict[str, Score] = {
    **{name: _through_squared_error(formula) for name, formula in FROM_SQUARED_ERROR.items()},
    "explained_variance": _explained_variance,
    "pearson_r": _pearson_r,
    "d2_poisson_score": _d2_poisson,
    "neg_mean_absolute_error": lambda y, predicted, weight: -mean(abs(predicted - y), weight),
    "neg_median_absolute_error": lambda *data: -_median_error(*data),
    "neg_mean_absolute_percentage_error": lambda *data: -_percentage_error(*data),
    "neg_max_error": lambda y, predicted, _: -abs(predicted - y).max(-1),
    "neg_mean_squared_log_error": lambda *data: -_squared_log_error(*data),
    "neg_root_mean_squared_log_error": lambda *data: -(_squared_log_error(*data) ** 0.5),
    "neg_mean_gamma_deviance": lambda *data: -_gamma_deviance(*data),
    "neg_mean_poisson_deviance": lambda *data: -_poisson_deviance(*data),
}
REGRESSION_SCORES = {name: on_weighted_rows(formula) for name, formula in _FORMULAS.items()}
