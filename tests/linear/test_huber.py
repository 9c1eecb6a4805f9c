"""M-estimation: limma's estimates, and tests that keep their level where limma's do not."""

import numpy as np
import pytest

from ebayes import stats
from linear.cases import load
from reference import assert_close


def huber_fit(values, design, weights=None):
    model = stats.linear_model(design, np.eye(design.shape[1]))
    return stats.fit_linear(values, model, weights=weights, solver=stats.solve_huber)


def pvalues(fit):
    return stats.moderated_t_test(fit, stats.squeeze_variances(fit.variance, fit.df)).pval[:, 1]


def two_groups(n):
    return np.column_stack([np.ones(n), np.arange(n) % 2])


@pytest.mark.parametrize("name", ["m_estimation", "m_estimation_weights"])
def test_estimates_are_limmas_run_to_convergence(name):
    case = load(name)
    design, weights = case.design.to_numpy(float), np.ones((12, 300)) if case.weights is None else case.weights
    fit = huber_fit(case.adata.X, design, case.weights)
    theirs, fitted = case.expected["coef:cond[T.trt]"], fit.df > 0
    np.testing.assert_array_equal(np.isnan(fit.estimate[:, 1]), np.isnan(theirs))
    assert_close(fit.df, case.expected["df_residual"])
    # limma stops at a relative change of 1e-4 or after 20 steps, which leaves a few genes further off.
    assert np.nanquantile(np.abs(fit.estimate[:, 1] - theirs), 0.9) < 1e-4

    root = np.sqrt(weights[:, fitted])
    residuals = root * (case.adata.X[:, fitted] - design @ fit.estimate[fitted].T)
    bend = 1.345 / 0.6745 * np.nanmedian(np.where(root > 0, np.abs(residuals), np.nan), axis=0)
    assert np.abs(design.T @ (root * np.clip(residuals, -bend, bend)) / bend).max() < 1e-4


@pytest.mark.parametrize(("n", "n_covariates"), [(6, 0), (12, 0), (12, 3)])
def test_null_pvalues_keep_their_level(n, n_covariates):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(n, 15_000)) * np.sqrt(4 / rng.chisquare(4, 15_000))
    pval = pvalues(huber_fit(values, np.column_stack([two_groups(n), rng.normal(size=(n, n_covariates))])))
    assert 0.04 < np.mean(pval < 0.05) < 0.06
    assert np.mean(pval < 0.001) < 0.002


def test_finds_more_than_least_squares_among_outliers():
    rng, design = np.random.default_rng(0), two_groups(20)
    values = rng.normal(size=(20, 2000)) * np.where(rng.random((20, 2000)) < 0.05, 8, 1) + 2 * design[:, 1:]
    plain = stats.fit_linear(values, stats.linear_model(design, np.eye(2)))
    assert np.mean(pvalues(huber_fit(values, design)) < 0.01) > np.mean(pvalues(plain) < 0.01) + 0.1


def test_missing_values_are_as_if_their_samples_were_absent():
    values, design = np.random.default_rng(0).standard_t(3, size=(12, 50)), two_groups(12)
    expected = huber_fit(values[1:], design[1:])
    values[0] = np.nan
    fit = huber_fit(values, design)
    for name in ("estimate", "unscaled_se", "variance", "df"):
        assert_close(getattr(fit, name), getattr(expected, name))


def test_genes_without_a_scale_get_least_squares():
    values = np.array([[0.0] * 9 + [1], [2.0] * 10, [np.nan] * 10, [1.0, 2.0] + [np.nan] * 8]).T
    fit, plain = (
        huber_fit(values, two_groups(10)),
        stats.fit_linear(values, stats.linear_model(two_groups(10), np.eye(2))),
    )
    for name in ("estimate", "unscaled_se", "variance"):
        assert_close(getattr(fit, name), getattr(plain, name))


def test_correlated_samples_are_refused():
    model = stats.linear_model(two_groups(6), blocks=np.arange(6) // 2, correlation=0.5)
    with pytest.raises(ValueError, match="independent samples"):
        stats.fit_linear(np.ones((6, 2)), model, solver=stats.solve_huber)
