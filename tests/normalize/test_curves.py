"""Lowess against its definition, and what keeps a dye-bias curve sane."""

import numpy as np
import pytest

from ebayes import stats
from ebayes.stats._smooth import _sums, lowess_rows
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


def slow_lowess(x, y, prior, span):
    """The definition, one anchor at a time."""
    plain, anchors = prior is None, [x[0]]
    prior = np.ones(len(x)) if plain else prior
    gaps = np.sort(np.diff(x))
    step = 0.01 * np.ptp(x) if plain else min(gaps[: len(gaps) - i].sum() / (200 - i) for i in range(200))
    while anchors[-1] < x[-1]:
        within = x[x <= anchors[-1] + step].max()
        anchors.append(within if plain and within > anchors[-1] else x[x > within].min(initial=x[-1]))
    distance = np.abs(x - np.array(anchors)[:, None])
    needed = int(span * len(x) + 1e-7) if plain else span * prior.sum() * (1 - 1e-14)
    radius = np.sort(distance)[range(len(anchors)), np.argmax(prior[distance.argsort()].cumsum(axis=1) >= needed, 1)]
    distance /= np.maximum(radius, 1e-300)[:, None]

    def snapped(relative):
        return np.where(relative > 0.999, 1, relative * (relative > 0.001)) if plain else np.minimum(relative, 1)

    robustness = 1
    for _ in range(4):
        w = (1 - snapped(distance) ** 3) ** 3 * prior * robustness
        total = w.sum(axis=1)
        mean_x = w @ x / total
        squares = np.sum(w * (x - mean_x[:, None]) ** 2, axis=1)
        sloped = squares / total > (0.001 * np.ptp(x)) ** 2 if plain else squares >= 1e-7
        slope = (w * (x - mean_x[:, None])) @ y / np.where(sloped, squares, np.inf)
        smooth = np.interp(x, anchors, w @ y / total + slope * (anchors - mean_x))
        residual = np.abs(y - smooth)
        median = np.median(residual) if plain else np.quantile(residual, 0.5, weights=prior, method="inverted_cdf")
        robustness = (1 - snapped(residual / (6 * median)) ** 2) ** 2
    return smooth


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("span", [0.1, 0.3, 1.0])
@pytest.mark.parametrize("shape", SHAPES)
def test_lowess_follows_its_definition(shape, span, weighted):
    x, y = rows(shape)
    prior = np.random.default_rng(1).lognormal(size=x.shape) if weighted else None
    smooth = lowess_rows(x, y, prior, span)
    assert np.array_equal(np.isnan(smooth), np.isnan(y))
    for i, seen in enumerate(~np.isnan(y)):
        assert_close(
            smooth[i, seen], slow_lowess(x[i, seen], y[i, seen], prior[i, seen] if weighted else None, span), 2e-8
        )


def test_ordinary_windows_are_not_summed_point_by_point(monkeypatch):
    summed, tricube = [], _sums._tricube
    monkeypatch.setattr(_sums, "_tricube", lambda *arguments: summed.append(1) or tricube(*arguments))
    lowess_rows(*rows("normal"), None, 0.5)
    assert not summed
    lowess_rows(*rows("two modes"), None, 0.1)
    assert summed


def test_few_weighted_points_get_one_straight_line():
    x, y, weights = np.random.default_rng(0).random((3, 7))
    assert_close(stats.lowess(x, y, weights=weights), np.polyval(np.polyfit(x, y, 1, w=np.sqrt(weights)), x))


@pytest.mark.parametrize("weighted", [False, True])
def test_degenerate_rows_do_not_disturb_their_neighbours(weighted):
    x, y = (np.vstack([values, values]) for values in rows("normal"))
    x[0] = 1
    x[1, :400] = x[1, 400]
    y[2] = 2 * x[2]
    y[3, 5:] = np.nan
    y[5] = np.nan
    y[6] = 3
    prior = np.random.default_rng(1).lognormal(0, weighted, x.shape)
    prior[7] = 2
    alone = [stats.lowess(*row, weights=weights) for *row, weights in zip(x, y, prior, strict=True)]
    assert_close(lowess_rows(x, y, prior, 0.3), alone)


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
