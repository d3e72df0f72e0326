"""Each loss against its definition, and its derivatives against finite differences."""

import inspect

import jax
import numpy as np
import pytest
from scipy import optimize, special

from jaxreg import datafits
from tests.support import assert_close

pytestmark = pytest.mark.usefixtures("x64")

RNG = np.random.default_rng(0)
ETA, POSITIVE = RNG.normal(size=(3, 12)), RNG.gamma(2, size=(3, 12))
SHARE = RNG.dirichlet(np.ones(12))


class LogCosh(datafits.Datafit):
    """Only `loss`, whose least value is not zero."""

    def loss(self, y, eta):
        return jax.numpy.logaddexp(y - eta, eta - y) - 3


CASES = [
    (datafits.Squared(), ETA[::-1], lambda y, eta: (y - eta) ** 2 / 2),
    (datafits.Logistic(), POSITIVE / 9, lambda y, eta: np.logaddexp(0, eta) - y * eta),
    (datafits.Poisson(), POSITIVE.round(), lambda y, eta: np.exp(eta) - y * eta),
    (datafits.Gamma(), POSITIVE, lambda y, eta: y / np.exp(eta) + eta - np.log(y) - 1),
    (
        datafits.Multinomial(),
        POSITIVE / POSITIVE.sum(axis=0),
        lambda y, eta: -(y * special.log_softmax(eta, axis=0)).sum(axis=0, keepdims=True),
    ),
    (LogCosh(), ETA[::-1], lambda y, eta: np.log(2 * np.cosh(y - eta)) - 3),
]
every_loss = pytest.mark.parametrize(
    ("datafit", "y", "formula"), CASES, ids=[str(case[0]) for case in CASES]
)


def difference(function, direction, step=1e-5):
    return (function(ETA + step * direction) - function(ETA - step * direction)) / (2 * step)


@every_loss
def test_value_slope_and_curvature(datafit, y, formula):
    direction, (loss, slope) = POSITIVE - 2, datafit.loss_and_slope(y, ETA)
    assert_close(loss, formula(y, ETA), 1e-13)
    assert_close(datafit.loss(y, ETA), loss, 1e-13)
    expected = difference(lambda eta: formula(y, eta).sum(axis=0), direction)
    assert_close((slope * direction).sum(axis=0), expected)

    derivatives = datafit.derivatives(y, ETA)
    assert_close(derivatives.slope, slope, 1e-13)
    expected = difference(lambda eta: datafit.loss_and_slope(y, eta)[1], direction)
    assert_close(derivatives.times(direction), expected)


@every_loss
def test_the_least_loss_is_a_perfect_fits(datafit, y, formula):
    def total(eta):
        eta = eta.reshape(y.shape)
        return formula(y, eta).sum()

    best = optimize.minimize(total, ETA.ravel(), tol=1e-9)
    assert datafit.least(y).sum() == pytest.approx(best.fun, abs=1e-5)


@every_loss
def test_the_null_intercept_has_no_slope(datafit, y, formula):
    offset = ETA[0] * (not datafit.classifies)  # With one, a classifier's is only near.
    intercept = datafit.null_intercept(y, offset, SHARE)
    slope = datafit.loss_and_slope(y, intercept[:, None] + offset)[1]
    np.testing.assert_allclose(slope @ SHARE, 0, atol=1e-13)


@pytest.mark.parametrize(
    ("datafit", "expected"),
    [
        (datafits.Squared(), ETA),
        (datafits.Logistic(), special.expit(ETA)),
        (datafits.Multinomial(), special.softmax(ETA, axis=0)),
        (datafits.Poisson(), np.exp(ETA)),
        (datafits.Gamma(), np.exp(ETA)),
    ],
)
def test_the_mean_inverts_the_link(datafit, expected):
    assert_close(datafit.mean(ETA), expected, 1e-14)


def test_gamma_is_one_short_file():
    assert len(inspect.getsource(inspect.getmodule(datafits.Gamma)).splitlines()) < 60


def test_a_built_in_loss_cannot_be_half_overridden():
    with pytest.raises(TypeError, match="Poisson is final"):
        type("Other", (datafits.Poisson,), {})
