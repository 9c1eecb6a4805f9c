"""The fast code against slow, obvious formulas and brute force."""

from dataclasses import replace
from itertools import combinations, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special
from scipy import stats as sp

from ebayes import stats
from ebayes._messages import ConvergenceWarning
from ebayes.stats.patterns._proportions import maximum_likelihood

CODES = np.repeat([0, 1, 2], [2, 3, 4])


def simulated(codes=CODES, n_genes=300, seed=0, sd=0.3):
    """Log intensities, in a third of which each condition draws one of three means."""
    rng = np.random.default_rng(seed)
    block = rng.integers(3, size=(codes.max() + 1, n_genes)) * (np.arange(n_genes) % 3 == 0)
    means = np.take_along_axis(rng.normal(7, 1, (3, n_genes)), block, axis=0)
    return means[codes] + rng.normal(size=(len(codes), n_genes)) * sd * rng.lognormal(0, 0.3, n_genes)


def moderated(values, codes, patterns, covariates=None, weights=None, **options):
    size = codes.max() + 1
    design = np.eye(size)[codes] if covariates is None else np.column_stack([np.eye(size)[codes], covariates])
    model = stats.linear_model(design, stats.pair_contrasts(np.eye(design.shape[1], size)))
    fit = stats.fit_linear(values, model, weights=weights)
    return stats.fit_moderated_patterns(fit, np.bincount(codes), patterns, **options)


def any_family(family, values, patterns, codes=CODES, **options):
    if family == "moderated":
        return moderated(values, codes, patterns, **options)
    return stats.fit_patterns(values, codes, family, patterns, **options)


def test_numbers_of_patterns():
    assert [len(stats.all_patterns(n)) for n in (2, 3, 4, 6, 8)] == [2, 5, 15, 203, 4140]
    assert [len(stats.all_patterns(n, ordered=True)) for n in (2, 3, 4, 5)] == [3, 13, 75, 541]
    assert len(stats.all_patterns(8).members) == 255


@pytest.mark.parametrize("size", [2, 3, 4])
@pytest.mark.parametrize("kind", ["normal", "gamma"])
def test_order_probabilities_match_simulation(kind, size):
    rng, n_draws = np.random.default_rng(size), 100_000
    shape = np.array([2.0, 900.0, 15.0, 40.0])[:size, None]
    centre = rng.normal(0, 0.2, (size, 3))
    if kind == "normal":
        means = stats.NormalMeans(centre, shape**-0.5)
        draws = rng.normal(centre, shape**-0.5, (n_draws, size, 3))
    else:
        means = stats.InverseGammaMeans(shape, shape * np.exp(centre))
        draws = means.scale / rng.gamma(shape, size=(n_draws, size, 3))
    orders = np.array(list(permutations(range(size))))
    prob = np.exp(stats.log_order_probabilities(means, orders))
    seen = np.array([np.mean(np.all(np.diff(draws[:, order], axis=1) > 0, axis=1), axis=0) for order in orders])
    assert np.all(np.abs(prob - seen) <= 4.5 * np.sqrt(prob * (1 - prob) / n_draws) + 2e-5)


@given(st.integers(0, 10**6), st.integers(3, 5), st.sampled_from([0.01, 0.3, 30]), st.booleans())
def test_orders_sum_to_one(seed, size, spread, normal):
    rng = np.random.default_rng(seed)
    centre, shape = rng.normal(0, spread, (size, 4)), 10 ** rng.uniform(0, 4, (size, 4))
    means = stats.NormalMeans(centre, shape**-0.5) if normal else stats.InverseGammaMeans(shape, shape * np.exp(centre))
    prob = np.exp(stats.log_order_probabilities(means, np.array(list(permutations(range(size))))))
    np.testing.assert_allclose(prob.sum(axis=0), 1, atol=2e-5)


def test_three_normal_means_match_the_bivariate_normal():
    centre, sd = np.array([[0.1], [0.0], [0.5]]), np.array([[1.0], [0.1], [0.4]])
    steps = np.diff(np.eye(3), axis=0)
    exact = sp.multivariate_normal(-steps @ centre[:, 0], steps * sd.T**2 @ steps.T).cdf([0, 0])
    found = stats.log_order_probabilities(stats.NormalMeans(centre, sd), np.array([[0, 1, 2]]))
    assert np.exp(found[0, 0]) == pytest.approx(exact, abs=1e-5)


def test_an_order_that_is_ruled_out_keeps_its_size():
    found = stats.log_order_probabilities(
        stats.NormalMeans(np.array([[-500.0], [30.0], [0.0]]), np.ones((3, 1))), np.array([[0, 1, 2]])
    )
    assert found[0, 0] == pytest.approx(special.log_ndtr(-30 / np.sqrt(2)), rel=1e-6)


def slow_moderated(y, weights, covariate, model):
    """One gene from the joint distribution of all its values: each pattern's density, and its effects' posterior."""
    seen = ~np.isnan(y)
    nuisance = np.column_stack([np.ones(len(y)), covariate])[seen]
    free = np.linalg.svd(nuisance)[0][:, 2:]
    prior, shared = model.parameters[0], model.shared
    precision = 1 / (shared["inflation"] * shared["mean_variance"])
    # The gene's variances of the differences between conditions, relative to the typical ones, scale its effects.
    design = np.column_stack([np.eye(3)[CODES], covariate])[seen]
    inverse, ratios = np.linalg.pinv(design.T * weights[seen] @ design), []
    for i, j in combinations(np.unique(CODES[seen]), 2):
        ratios.append((inverse[i, i] + inverse[j, j] - 2 * inverse[i, j]) / shared["mean_variance"][[i, j]].sum())
    for codes in model.patterns.partitions.codes:
        members = np.eye(codes.max() + 1)[codes]
        effect = np.mean(ratios) * np.diag(np.maximum(shared["effect_variance"], 8 / (precision @ members)))
        loadings = free.T @ members[CODES][seen]
        covariance = free.T / weights[seen] @ free + loadings @ effect @ loadings.T
        z, gain = free.T @ y[seen], effect @ loadings.T @ np.linalg.inv(covariance)
        df = prior["prior_df"] + len(z)
        scale = (prior["prior_df"] * prior["prior_variance"] + z @ np.linalg.solve(covariance, z)) / df
        density = sp.multivariate_t(shape=prior["prior_variance"] * covariance, df=prior["prior_df"]).pdf(z)
        yield density, members, effect, gain @ z, scale * (effect - gain @ loadings @ effect), df


def with_plain_null(model):
    return replace(model, shared=model.shared | {"inflation": np.ones(3)})


def slow_posterior(model, density, widened=None):
    joint = model.proportions[0] * density / (model.proportions[0] @ density)
    which = (model.proportions[0] * (density if widened is None else widened) ** 0.7)[1:]
    return np.concatenate([joint[:1], joint[1:].sum() * which / which.sum()])


def test_a_widened_null_chooses_among_the_differences():
    values, inflation = simulated(), np.array([1.2, 3.0, 1.5])
    model = moderated(values, CODES, stats.all_patterns(3)).model
    model = replace(model, shared=model.shared | {"inflation": inflation})
    fit, (prior_df, prior_variance) = moderated(values, CODES, model), model.parameters[0].values()
    steps, noise = np.diff(np.eye(3), axis=0), inflation / np.bincount(CODES)
    for gene, y in enumerate(values.T[:6]):
        means = np.bincount(CODES, y) / np.bincount(CODES)
        variance = (prior_df * prior_variance + np.sum((y - means[CODES]) ** 2)) / (prior_df + 6)
        densities = np.empty((2, 5))
        for k, codes in enumerate(model.patterns.codes):
            effect = np.maximum(model.shared["effect_variance"], 8 / np.bincount(codes, 1 / noise))
            for row, null in enumerate([noise / inflation, noise]):
                shape = steps @ (np.diag(null) + effect[codes] * (codes[:, None] == codes)) @ steps.T
                densities[row, k] = sp.multivariate_t(shape=variance * shape, df=prior_df + 6).pdf(steps @ means)
        np.testing.assert_allclose(fit.posterior[gene], slow_posterior(model, *densities), atol=1e-9)


def test_frequencies_stand_for_repeated_genes():
    x, repeats = np.array([-1.0, 0.0, 2.0, 4.0]), np.array([3, 5, 1, 2])

    def fit(x, frequencies):
        def log_density(centre):
            return -((x - np.array([[0], centre])) ** 2) / 2

        def maximise(centre, posterior):
            return posterior[1:] @ x / posterior[1].sum()

        return stats.fit_mixture(log_density, maximise, np.ones(1), np.full(2, 0.5), frequencies=frequencies)

    binned, whole = fit(x, repeats), fit(np.repeat(x, repeats), None)
    assert [*binned.parameters, binned.log_likelihood] == pytest.approx([*whole.parameters, whole.log_likelihood])


@pytest.mark.parametrize("uneven", [False, True])
def test_moderated_is_the_multivariate_t_of_all_values(uneven):
    rng, values = np.random.default_rng(1), simulated()
    covariate, weights = rng.normal(size=9) + CODES, np.ones(values.shape)
    if uneven:
        weights = rng.uniform(0.3, 3, values.shape)
        values[:2, 0] = values[2:5, 3] = values[[0, 7], 6] = np.nan
    model = with_plain_null(
        moderated(values, CODES, stats.all_patterns(3), covariate, weights if uneven else None).model
    )
    fit = moderated(values, CODES, model, covariate, weights if uneven else None)
    for gene in range(10):
        parts = list(slow_moderated(values[:, gene], weights[:, gene], covariate, fit.model))
        posterior = slow_posterior(model, np.array([part[0] for part in parts]))
        np.testing.assert_allclose(fit.posterior[gene], posterior, atol=1e-9)
        means = posterior @ [members @ mean for _, members, _, mean, *_ in parts]
        np.testing.assert_allclose(np.nanstd(fit.means[gene] - means), 0, atol=1e-9)
    assert fit.complete[[0, 3, 6]].tolist() == [not uneven, not uneven, True]
    assert np.isnan(fit.prob_differ[0]).tolist() == [uneven, uneven, False]


def test_ordered_moderated_matches_simulation():
    rng, values, n_draws = np.random.default_rng(2), simulated(sd=0.6), 200_000
    covariate, patterns = rng.normal(size=9) + CODES, stats.all_patterns(3, ordered=True)
    model = moderated(values, CODES, patterns, covariate).model
    model = replace(with_plain_null(model), proportions=np.full((1, 13), 1 / 13))
    fit = moderated(values[:, :4], CODES, model, covariate)
    for gene in (0, 3):
        expected = np.zeros(13)
        for i, (density, _, effect, mean, shape, df) in enumerate(
            slow_moderated(values[:, gene], np.ones(9), covariate, model)
        ):
            after = sp.multivariate_t(mean, shape, df).rvs(n_draws, random_state=rng).reshape(n_draws, -1)
            before = rng.normal(size=after.shape) * np.sqrt(np.diag(effect))
            for row, order in zip(*patterns.orders(i), strict=True):
                rising = [np.all(np.diff(draws[:, order]) > 0, axis=1).mean() for draws in (after, before)]
                expected[row] = density * rising[0] / rising[1]
        np.testing.assert_allclose(fit.posterior[gene], slow_posterior(model, expected), atol=3e-3)


def test_lognormal_with_missing_values_is_the_multivariate_normal():
    values = simulated()
    values[[0, 1, 4], 0] = values[8, 1] = np.nan
    fit = stats.fit_patterns(values, CODES, "LNN", stats.all_patterns(3))
    mu0, sigma2, tau2 = fit.model.parameters[0].values()
    for gene in range(4):
        seen = ~np.isnan(y := values[:, gene])
        density, means = [], []
        for codes in fit.model.patterns.codes:
            with_means = tau2 * (codes[:, None] == codes[CODES][seen])
            covariance = with_means[CODES][seen] + sigma2 * np.eye(seen.sum())
            density.append(sp.multivariate_normal(cov=covariance).pdf(y[seen] - mu0))
            means.append(mu0 + with_means @ np.linalg.solve(covariance, y[seen] - mu0))
        posterior = fit.model.proportions[0] * density / (fit.model.proportions[0] @ density)
        np.testing.assert_allclose(fit.posterior[gene], posterior, atol=1e-10)
        np.testing.assert_allclose(fit.means[gene, 1:], (posterior @ means)[1:], atol=1e-10)
    assert np.isnan(fit.means[0, 0])


@pytest.mark.parametrize("n_components", [6, 400])
def test_proportions_meet_the_conditions_for_a_maximum(n_components):
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.normal(size=900), rng.normal(3, 1, 100), [19]])
    density = sp.norm.pdf(x, np.linspace(-20, 20, n_components)[:, None]) + 1e-100
    proportions, converged = maximum_likelihood(density, np.full(n_components, 1 / n_components))
    pull = density @ (1 / (proportions @ density)) / len(x)
    assert converged
    assert pull.max() < 1 + 1e-6
    np.testing.assert_allclose(pull[proportions > 1e-9], 1, atol=1e-6)


@pytest.mark.parametrize("family", ["GG", "LNNMV"])
def test_the_order_term_is_maximised_too(family):
    values, patterns = simulated(n_genes=90), stats.chosen_patterns([[0, 1, 2], [0, 0, 1]], ordered=True)
    fit = stats.fit_patterns(values, CODES, family, patterns)
    names, found = zip(*fit.model.parameters[0].items(), strict=True)

    def loss(logs):
        model = replace(fit.model, parameters=[dict(zip(names, np.exp(logs), strict=True))])
        return -stats.fit_patterns(values, CODES, family, model).log_likelihood

    assert -optimize.minimize(loss, np.log(found), tol=1e-3).fun == pytest.approx(fit.log_likelihood, abs=1e-5)


@pytest.mark.parametrize("family", ["GG", "LNN", "LNNMV", "moderated"])
@pytest.mark.parametrize(("ordered", "independent"), [(False, False), (False, True), (True, False)])
def test_the_likelihood_never_falls(family, ordered, independent):
    values = np.hstack([simulated(n_genes=150, sd=0.1), simulated(n_genes=90, sd=0.6, seed=1) + 3])
    codes = np.minimum(CODES, 1) if ordered else CODES
    patterns, clustering = stats.all_patterns(3 - ordered, ordered=ordered), stats.Clustering((2,), "bic", independent)
    fit = any_family(family, values, patterns, codes, clustering=clustering)
    assert fit.converged
    assert len(fit.trace) > 1
    assert np.all(np.diff(fit.trace) >= 0)
    assert np.linalg.matrix_rank(fit.model.proportions, tol=1e-12) == (1 if independent else 2)
    np.testing.assert_allclose(fit.posterior.sum(axis=1), 1)
    again = any_family(family, values, fit.model, codes)
    np.testing.assert_allclose(again.posterior, fit.posterior, atol=1e-10)
    np.testing.assert_allclose(again.lods, fit.lods, atol=1e-8)


def test_stopping_early_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not stats.fit_patterns(simulated(), CODES, "GG", stats.all_patterns(3), max_iter=1).converged


def test_known_clusters_are_fitted_to_their_own_genes():
    values, patterns = np.hstack([simulated(sd=0.1), simulated(sd=0.5, seed=1)]), stats.all_patterns(3)
    clustering = stats.Clustering((2,), given=np.repeat([0, 1], 300))
    together = stats.fit_patterns(values, CODES, "GG", patterns, clustering=clustering)
    apart = [stats.fit_patterns(half, CODES, "GG", patterns).posterior for half in np.hsplit(values, 2)]
    np.testing.assert_allclose(together.posterior, np.vstack(apart), atol=1e-5)


def test_overwhelming_genes_are_still_ranked():
    values = simulated(sd=0.05)
    values[5:, :3] = values[:4, :3] + [20, 40, 30]
    fit = stats.fit_patterns(values, CODES, "LNN", stats.all_patterns(3))
    assert np.all(fit.prob_de[:3] == 1)
    assert np.argsort(-fit.lods)[:3].tolist() == [1, 2, 0]
