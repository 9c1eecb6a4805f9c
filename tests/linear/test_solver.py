"""The batched solver against generalised least squares written out for one gene at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebayes import stats
from reference import assert_close


def one_gene(y, weights, design, contrasts, correlation):
    used = np.isfinite(y) & (weights > 0)
    whiten = np.linalg.inv(np.linalg.cholesky(correlation[np.ix_(used, used)])) * np.sqrt(weights[used])
    x, z = whiten @ design[used], whiten @ y[used]
    inverse, df = np.linalg.pinv(x, rcond=1e-10), used.sum() - np.linalg.matrix_rank(x, tol=1e-9)
    estimable = np.where(np.abs(contrasts - inverse @ x @ contrasts).max(axis=0) < 1e-8, 1, np.nan)
    estimate, covariance = contrasts.T @ inverse @ z * estimable, contrasts.T @ inverse @ inverse.T @ contrasts
    variance = np.sum((z - x @ inverse @ z) ** 2) / df if df else np.nan
    joint = estimate @ np.linalg.pinv(covariance) @ estimate / len(estimate)
    return *estimate, *np.sqrt(np.diag(covariance)) * estimable, variance, df, joint


@pytest.mark.parametrize("samples", ["independent", "correlated", "absorbed"])
@pytest.mark.parametrize("weighting", ["none", "samples", "values"])
@pytest.mark.parametrize("missing", [0, 0.35])
def test_matches_one_gene_at_a_time(samples, weighting, missing):
    rng = np.random.default_rng(0)
    donors, groups = np.arange(18) // 3, np.arange(18) % 3
    design = np.column_stack([np.eye(3)[groups], rng.normal(size=18), np.eye(6)[donors] * (samples == "absorbed")])
    contrasts = np.zeros((10, 2))
    contrasts[:3] = [[-1, 0], [1, -1], [0, 1]]
    values = np.where(rng.random((18, 40)) < missing, np.nan, rng.normal(5, 1, size=(18, 40)))
    if missing:
        values[groups == 0, 0] = np.nan
    weights = {"none": None, "samples": rng.uniform(0.1, 5, 18), "values": rng.uniform(0.1, 5, (18, 40))}[weighting]
    if weights is not None:
        weights[4] = 0
    rho = 0.4 if samples == "correlated" else 0
    model = stats.linear_model(design, contrasts, joint=contrasts, blocks=donors, correlation=rho, absorb=donors)
    assert (model.clusters is None) == (samples == "independent")

    fit = stats.fit_linear(values, model, weights=weights)
    correlation = rho * (donors[:, None] == donors) + (1 - rho) * np.eye(18)
    by_gene = zip(values.T, np.broadcast_to(1.0 if weights is None else weights.T, (40, 18)), strict=True)
    expected = [one_gene(y, w, design, contrasts, correlation) for y, w in by_gene]
    assert_close(
        np.column_stack([fit.estimate, fit.unscaled_se, fit.variance, fit.df, fit.joint_mean_square]), expected
    )


@given(st.integers(0, 1000), st.sampled_from([1e-6, 1.0, 86_400.0]), st.sampled_from([0.0, 2e4]))
def test_the_units_and_origin_of_a_covariate_have_no_say(seed, unit, origin):
    rng = np.random.default_rng(seed)
    values, weights = rng.normal(size=(10, 20)), rng.uniform(0.1, 5, (10, 20))
    values[rng.random(values.shape) < 0.1] = np.nan
    groups, days = np.eye(2)[np.arange(10) % 2], rng.permutation(10).astype(float)
    expected, fit = (
        stats.fit_linear(values, stats.linear_model(np.column_stack([groups, x]), [-1, 1, 0]), weights=weights)
        for x in (days, (days + origin) * unit)
    )
    for name in ("estimate", "unscaled_se", "variance"):
        assert_close(getattr(fit, name), getattr(expected, name))


def test_a_large_mean_keeps_a_small_variance():
    values = np.random.default_rng(0).normal(size=(8, 30)) + 1e8
    fit = stats.fit_linear(values, stats.linear_model(np.ones((8, 1)), [1]))
    assert_close(fit.variance, (values - 1e8).var(axis=0, ddof=1))


def test_a_confounded_contrast_is_refused():
    with pytest.raises(ValueError, match="confounded"):
        stats.linear_model([[1, 0, 0], [1, 0, 0], [1, 1, 1], [1, 1, 1]], [0, 1, 0])
