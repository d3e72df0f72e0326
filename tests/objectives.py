"""Every loss and penalty in plain NumPy, and data for each. None of it uses jaxreg's code."""

import numpy as np
from scipy import special


def cox_terms(y, eta, weight, ties="efron", strata=None):
    """Yield each event time's rows, the weight of each of its terms, and their risk sets."""
    *start, stop, event = y.T
    start = start[0] if start else np.full(len(y), -np.inf)
    strata = np.zeros(len(y)) if strata is None else strata
    happened = (event == 1) & (weight > 0)
    for stratum, time in sorted({*zip(strata[happened], stop[happened], strict=True)}):
        tied = happened & (stop == time) & (strata == stratum)
        at_risk = (start < time) & (time <= stop) & (strata == stratum)
        gone = np.arange(tied.sum())[:, None] / tied.sum() * (ties == "efron")
        yield tied, weight[tied].mean(), (at_risk - gone * tied) * weight * np.exp(eta)


def cox(y, eta, weight, ties="efron", strata=None):
    value, slope = 0, np.zeros(len(y))
    for tied, each, risks in cox_terms(y, eta, weight, ties, strata):
        value += each * np.log(risks.sum(axis=1)).sum() - weight[tied] @ eta[tied]
        slope += each * (risks / risks.sum(axis=1, keepdims=True)).sum(axis=0) - weight * tied
    return value / weight.sum(), slope / weight.sum()


def row_loss(datafit, y, eta):
    residual, mean = y - eta, np.exp(eta.clip(max=50))
    match type(datafit).__name__, *vars(datafit).values():
        case ("Squared",):
            return residual**2 / 2
        case ("Logistic",):
            return np.logaddexp(0, eta) - y * eta
        case ("Poisson",) | ("FromFunction", *_):
            return mean - y * eta
        case ("Gamma",):
            return y / mean + eta
        case "Tweedie", power:
            return mean ** (2 - power) / (2 - power) - y * mean ** (1 - power) / (1 - power)
        case "NegativeBinomial", dispersion:
            return (y + 1 / dispersion) * np.log1p(dispersion * mean) - y * eta
        case "Huber", delta:
            return special.huber(delta, residual)
        case "Quantile", quantile:
            return np.maximum(quantile * residual, (quantile - 1) * residual)
        case ("SquaredHinge",):
            return np.maximum(1 - (2 * y - 1) * eta, 0) ** 2


def mean_loss(datafit, y, eta, weight):
    if datafit.couples_rows:
        return cox(y, eta, weight, datafit.ties)[0]
    return np.average(row_loss(datafit, y, eta), weights=weight)


def penalty_value(penalty, alpha, coef, factor):
    size = abs(coef)
    name, *numbers = type(penalty).__name__, *vars(penalty).values()
    if "Group" in name:
        labels = np.array(penalty.feature_groups)
        groups = np.sqrt(np.bincount(labels) * np.bincount(labels, (factor * coef) ** 2)).sum()
        ratio = numbers[1] or 0
        return alpha * (ratio * factor @ size + (1 - ratio) * groups)
    if name == "MCP":
        size = np.minimum(size, penalty.gamma * alpha)
        return factor @ (alpha * size - size**2 / (2 * penalty.gamma))
    if name == "SCAD":
        gamma, size = penalty.gamma, np.minimum(size, penalty.gamma * alpha)
        curved = (2 * gamma * alpha * size - size**2 - alpha**2) / (2 * (gamma - 1))
        return factor @ np.where(size <= alpha, alpha * size, curved)
    return alpha * factor @ (penalty.l1_ratio * size + (1 - penalty.l1_ratio) * coef**2 / 2)


def draw(datafit, shape=(80, 6), seed=0):
    """Return X, a third of it zeros, and a y that two of its columns explain."""
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=shape) + 0.5 * rng.normal(size=(shape[0], 1))) * (rng.random(shape) < 0.7)
    eta = X[:, 0] - 0.7 * X[:, 2]
    X = X * rng.uniform(0.7, 1.5, shape[1])
    if datafit.couples_rows:
        time = np.ceil(8 * rng.exponential(np.exp(-eta)) ** 0.5)
        return X, np.c_[time, rng.random(len(X)) < 0.75]
    if datafit.classifies:
        return X, 1.0 * (eta + rng.logistic(size=len(X)) > 0)
    name = type(datafit).__name__
    if name in ("Squared", "Huber", "Quantile"):
        return X, 3 + eta + rng.standard_t(3, len(X))
    amount = rng.gamma(2, np.exp(eta) / 2)
    return X, amount if name == "Gamma" else 1.0 * rng.poisson(amount)
