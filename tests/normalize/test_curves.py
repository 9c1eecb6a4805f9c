"""The quick curves against the plain smoother, and what keeps a dye-bias curve sane."""

import numpy as np
import pytest

from ebayes import stats
from ebayes.stats.normalize import _curves
from reference import assert_close

SHAPES = {
    "normal": lambda rng, n: rng.normal(8, 2, n),
    "skewed": lambda rng, n: rng.exponential(size=n),
    "uniform": lambda rng, n: rng.random(n),
    "two modes": lambda rng, n: rng.normal(size=n) + 10 * (rng.random(n) < 0.5),
    "heavy tails": lambda rng, n: rng.standard_t(2, n),
    "ties": lambda rng, n: rng.normal(size=n).round(1),
}


def rows(shape, n=600):
    rng = np.random.default_rng(0)
    x = np.sort([SHAPES[shape](rng, n) for _ in range(4)])
    y = np.sin(x) + rng.standard_t(3, x.shape)
    y[rng.random(x.shape) < np.array([0, 0.1, 0.3, 0.5])[:, None]] = np.nan
    return x, y


@pytest.mark.parametrize("span", [0.1, 0.3, 0.7, 1.0])
@pytest.mark.parametrize("shape", SHAPES)
def test_running_sums_give_the_plain_smoother(shape, span):
    x, y = rows(shape)
    expected = [stats.lowess(*row, span=span) for row in zip(x, y, strict=True)]
    assert_close(_curves.smooth_rows(x, y, span), expected, 2e-8)


def test_ordinary_rows_do_not_need_the_plain_smoother(monkeypatch):
    monkeypatch.delattr(_curves, "lowess")
    x, y = rows("normal")
    assert np.array_equal(np.isnan(_curves.smooth_rows(x, y, 0.3)), np.isnan(y))


def test_degenerate_rows_do_not_disturb_their_neighbours():
    x, y = (np.vstack([values, values]) for values in rows("normal"))
    x[0] = 1
    x[1, :400] = x[1, 400]
    y[2] = 2 * x[2]
    y[3, 5:] = np.nan
    y[5] = np.nan
    y[6] = 3
    assert_close(_curves.smooth_rows(x, y, 0.3), [stats.lowess(*row) for row in zip(x, y, strict=True)])


def test_an_array_curve_is_held_level_where_no_usable_spot_supports_it():
    rng = np.random.default_rng(1)
    a = rng.uniform(4, 16, 2000)
    m = np.sin(6 * a) + rng.normal(0, 0.1, len(a))
    weights = (np.abs(a - 10) < 0.3).astype(float)
    assert np.abs(stats.lowess(a, m, weights=np.maximum(weights, 1e-5))).max() > 2.5
    assert np.abs(stats.dye_bias(m, a, weights=weights).bias).max() < 1.5


def test_spot_weights_are_relative():
    rng = np.random.default_rng(2)
    a, m, weights = rng.normal(10, 2, 300), rng.normal(size=300), rng.random(300)
    assert_close(stats.dye_bias(m, a, weights=weights * 1e-9).bias, stats.dye_bias(m, a, weights=weights).bias, 1e-4)


def saddle_point_deviance(x, mean, sd, alpha):
    from scipy.optimize import brentq

    theta = np.array(
        [
            brentq(lambda t, v=v: mean + sd**2 * t + alpha / (1 - alpha * t) - v, -1e3, (1 - 1e-9) / alpha, xtol=1e-16)
            for v in x
        ]
    )
    tilted = alpha / (1 - alpha * theta)
    k0 = mean * theta + sd**2 * theta**2 / 2 - np.log(1 - alpha * theta)
    k2, k3, k4 = sd**2 + tilted**2, 2 * tilted**3, 6 * tilted**4
    return -2 * np.sum(k0 - theta * x - np.log(2 * np.pi * k2) / 2 + k4 / (8 * k2**2) - 5 * k3**2 / (24 * k2**3))


def test_normexp_minimises_the_saddle_point_deviance():
    rng = np.random.default_rng(3)
    x = rng.normal(50, 30, 200) + rng.lognormal(5, 1, 200)
    model = stats.fit_normexp(x)
    best = np.array([model.background_mean, model.background_sd, model.signal_mean])
    assert_close(model.deviance, saddle_point_deviance(x, *best))
    assert all(
        saddle_point_deviance(x, *(best * (1 + step))) > model.deviance
        for step in np.vstack([np.eye(3), -np.eye(3)]) / 1000
    )


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_normexp_signal_is_positive_ordered_and_free_of_units(unit):
    rng = np.random.default_rng(4)
    x = rng.normal(0, 30, 1000) + rng.exponential(400, 1000)
    model, grid = stats.fit_normexp(x * unit), np.array([-1e9, -1e4, -100, 0, 100, 1e6])
    signal = model.signal(grid * unit) / unit
    assert model.converged
    assert np.all(np.diff(signal, prepend=0) > 0)
    assert_close(signal, stats.fit_normexp(x).signal(grid), 1e-6)
