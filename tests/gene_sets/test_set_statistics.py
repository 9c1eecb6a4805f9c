"""The gene-set statistics against slow, obvious formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg
from scipy import stats as scipy_stats

from ebayes import stats
from ebayes.stats.gene_sets._residuals import effect_inflation
from reference import assert_close

N, G = 12, 60
DESIGN = np.column_stack([np.ones(N), np.linspace(0, 1, N) ** 2, np.arange(N) % 2])
BLOCKS = np.array([0, 0, 0, 1, 1, 2, 2, 2, 2, 3, 3, 4])
SETS = np.column_stack([np.arange(G) < 8, np.arange(G) % 3 == 0, np.arange(G) == 5]).astype(float)


def noise(seed=0):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(N, G)) + rng.normal(size=(N, 1)) / 2) * rng.lognormal(0, 0.5, G)


def test_without_correlation_the_competitive_tests_are_the_two_sample_tests():
    statistic = noise()[0].round(1)
    inside, outside = statistic[:8], statistic[8:]
    assert_close(
        stats.competitive_test(statistic, SETS, correlation=0).pval[0], scipy_stats.ttest_ind(inside, outside).pvalue
    )
    assert_close(
        stats.competitive_test(statistic, SETS, correlation=0, ranks=True).pval[0],
        scipy_stats.mannwhitneyu(inside, outside, method="asymptotic").pvalue,
    )


@pytest.mark.parametrize("ranks", [False, True])
def test_signed_sets_have_standard_statistics_whatever_the_mean_of_all_genes(ranks):
    rng = np.random.default_rng(0)
    signs = np.concatenate([np.ones(70), -np.ones(30), np.zeros(100)])
    sets = np.column_stack([rng.permutation(signs) for _ in range(3000)])
    t = stats.competitive_test(rng.normal(3, 1, 200), sets, correlation=0, ranks=ranks).t
    assert abs(t.mean()) < 0.06
    assert abs(t.std() - 1) < 0.05


def test_set_correlation_is_the_mean_correlation_of_residuals():
    values = noise()
    residuals = values - DESIGN @ np.linalg.lstsq(DESIGN, values)[0]
    correlation, df = stats.set_correlations(values, stats.linear_model(DESIGN), SETS)
    assert_close(correlation[[0, 2]], [np.corrcoef(residuals[:, :8].T)[np.triu_indices(8, 1)].mean(), np.nan])
    assert_close(df, N - 3)


@pytest.mark.parametrize("df", [1, 2, 4, 30, 400])
@pytest.mark.parametrize("share", [0.0, 0.5, 0.95])
def test_inflation_is_the_ratio_of_means_over_rotations(share, df):
    part = scipy_stats.beta(0.5, df / 2).ppf((np.arange(4000) + 0.5) / 4000)
    expected = df * np.mean(part / (1 - share * part)) / np.mean((1 - part) / (1 - share * part))
    assert_close(effect_inflation(np.array([share]), np.array([df])), expected, 1e-3)


@pytest.mark.parametrize("correlation", [0.0, 0.4])
def test_self_contained_test_matches_the_qr_formula_with_weights_and_blocks(correlation):
    values, weights = noise(), np.linspace(0.5, 2, N)
    covariance = (correlation * (BLOCKS[:, None] == BLOCKS) + (1 - correlation) * np.eye(N)) / np.sqrt(
        np.outer(weights, weights)
    )
    whiten = linalg.inv(linalg.cholesky(covariance, lower=True))
    effects = (linalg.qr(whiten @ DESIGN)[0].T @ whiten @ values)[2:]
    prior_squares, total = 4 * 0.8, np.sum(effects**2, axis=0)
    effects /= np.sqrt(prior_squares + total - effects[0] ** 2)
    effects[1:] *= np.sqrt(effect_inflation(total / (total + prior_squares), np.full(G, N - 3)))
    means = effects @ SETS[:, :2]
    expected = 2 * scipy_stats.t.sf(np.abs(means[0]) / np.sqrt(np.mean(means[1:] ** 2, axis=0)), N - 3)
    model = stats.linear_model(DESIGN, [0, 0, 1], blocks=BLOCKS, correlation=correlation)
    assert_close(stats.self_contained_test(values, model, SETS, weights=weights, prior=(0.8, 4)).pval[:2], expected)


@given(st.permutations(range(N)), st.sampled_from([0.0, 0.3]))
def test_order_of_samples_has_no_say_with_weights_blocks_and_missing_values(order, correlation):
    rng = np.random.default_rng(1)
    values, weights = np.where(rng.random((N, G)) < 0.1, np.nan, noise()), rng.lognormal(size=(N, G))

    def run(rows):
        model = stats.linear_model(DESIGN[rows], [0, 0, 1], blocks=BLOCKS[rows], correlation=correlation)
        arguments = values[rows], model, SETS
        test = stats.self_contained_test(*arguments, weights=weights[rows], prior=(1, 4))
        return test.t, stats.set_correlations(*arguments, weights=weights[rows])[0]

    assert_close(run(order), run(np.arange(N)))


def test_sets_with_nothing_to_test_are_missing():
    sets = np.column_stack([np.zeros(G), np.ones(G), np.arange(G) == 0])
    values = noise()
    values[:, 0] = np.nan
    assert np.isnan(stats.competitive_test(values[0], sets).pval).all()
    test = stats.self_contained_test(values, stats.linear_model(DESIGN, [0, 0, 1]), sets)
    assert np.isnan(test.pval).tolist() == [True, False, True]
    assert test.n_genes.tolist() == [0, G - 1, 0]
