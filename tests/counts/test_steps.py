"""The steps from counts to weights, on arrays: against edgeR and limma, and against slow formulas."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.stats import rankdata

import ebayes as eb
from ebayes.stats.counts._trend import VoomTrend
from reference import STORED, assert_close, cases, read_study, read_table

LINEAR = STORED / "linear"
METHODS = {"tmm": "TMM", "tmmwsp": "TMMwsp", "upperquartile": "upperquartile", "rle": "RLE"}


def load(name):
    """A stored case: its counts, design, table and scalars."""
    case = cases(LINEAR)[name]
    adata = read_study(LINEAR / "inputs" / f"{case['input']}.csv", LINEAR / "inputs" / f"{case['input']}_samples.csv")
    terms = case.get("formula", "~ group").removeprefix("~ ").split(" + ")
    design = np.column_stack([np.ones(adata.n_obs), pd.get_dummies(adata.obs[terms], drop_first=True)])
    return adata, design, read_table(LINEAR / case["file"]) if "file" in case else None, case.get("scalars")


def effective_sizes(counts):
    return eb.stats.library_sizes(counts) * eb.stats.scale_factors(counts)


def low_counts(rng, n_samples, n_genes):
    means = rng.lognormal(0.5, 2, n_genes) * rng.lognormal(0, 0.5, (n_samples, 1))
    return rng.poisson(means * rng.gamma(2, 0.5, means.shape)).astype(float)


def test_filter_matches_edger():
    adata, design, table, _ = load("filter_by_expr")
    groups = adata.obs["group"]
    options = {
        "group": {"groups": groups},
        "design": {"design": design},
        "none": {},
        "strict": {"groups": groups, "min_count": 50, "min_total": 600},
    }
    for name, arguments in options.items():
        result = eb.stats.filter_by_expression(adata.X, **arguments)
        np.testing.assert_array_equal(result.keep, table[f"keep:{name}"])
        np.testing.assert_array_equal(result.library_sizes, adata.X[:, result.keep].sum(axis=1))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["norm_factors_counts", "norm_factors_counts_sparse"])
def test_scale_factors_match_edger(name, method):
    adata, _, _, scalars = load(name)
    assert_close(eb.stats.library_sizes(adata.X), scalars["lib_size"])
    assert_close(eb.stats.scale_factors(adata.X, method), scalars[METHODS[method]])


def test_log_cpm_matches_edger():
    adata, _, table, scalars = load("log_cpm")
    values = eb.stats.log_cpm(adata.X, sizes=effective_sizes(adata.X)).to_array()
    assert_close(values[[0, 2, 11]].T, table)
    assert_close(values.sum(axis=1), scalars["column_sums"])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("voom", {"span": 0.5, "structural_zeros": False}),
        # limma counts the two all-zero genes towards its span.
        ("voom_adaptive_span", {"span": 0.65, "structural_zeros": False}),
        ("voomlmfit", {"span": 0.5}),
        ("voomlmfit_additive", {"span": 0.5}),
    ],
)
def test_voom_matches_r(name, options):
    adata, design, table, scalars = load(name)
    result = eb.stats.voom(adata.X, design, sizes=effective_sizes(adata.X), **options)
    assert_close(result.weights()[[0, 2, 11]].T, table[["weight:s01", "weight:s03", "weight:s12"]])
    assert_close(result.weights().sum(axis=1), scalars["weight_column_sums"])

    fit = eb.stats.fit_linear(result.values, eb.stats.linear_model(design, np.eye(design.shape[1])[1]))
    prior = eb.stats.squeeze_variances(fit.variance, fit.df)
    t = fit.estimate[:, 0] / fit.unscaled_se[:, 0] / np.sqrt(prior.variance)
    assert_close(t, table["t:group[T.B]"], 1e-4 if "df_residual" in table else 1e-8)
    if "df_residual" in table:
        np.testing.assert_array_equal(fit.df, table["df_residual"])
        assert_close(np.sqrt(fit.variance), table["sigma"])


def test_adaptive_span_counts_only_genes_with_counts():
    adata, design, _, _ = load("voom_adaptive_span")
    assert eb.stats.voom(adata.X, design).trend.span == pytest.approx(0.3 + 0.7 * (50 / 398) ** (1 / 3))


@given(st.integers(0, 10_000))
def test_tmm_matches_ranking_every_gene(seed):
    counts = low_counts(np.random.default_rng(seed), 2, 300)
    both, sizes = counts[:, counts.all(axis=0)], counts.sum(axis=1, keepdims=True)
    shares, log2 = both / sizes, np.vectorize(math.log2)
    quartiles = np.quantile(counts[:, counts.any(axis=0)], 0.75, axis=1) / sizes[:, 0]
    reference = np.abs(quartiles - quartiles.mean()).argmin()
    log_ratio, n = log2(shares[1 - reference] / shares[reference]), both.shape[1]
    kept = np.ones(n, dtype=bool)
    for values, trim in [(log_ratio, 0.3), (log2(shares).sum(axis=0), 0.05)]:
        kept &= (rankdata(values) >= int(trim * n) + 1) & (rankdata(values) <= n - int(trim * n))
    expected = np.average(log_ratio[kept], weights=1 / ((1 - shares) / both).sum(axis=0)[kept])
    factors = eb.stats.scale_factors(counts)
    assert np.log2(factors[1 - reference] / factors[reference]) == pytest.approx(expected, abs=1e-12)


@given(st.integers(0, 10_000), st.sampled_from(["tmm", "upperquartile", "rle"]))
def test_scale_factors_ignore_order_and_all_zero_genes(seed, method):
    rng = np.random.default_rng(seed)
    counts, samples = low_counts(rng, 5, 200), rng.permutation(5)
    shuffled = np.hstack([counts, np.zeros((5, 70))])[samples][:, rng.permutation(270)]
    assert_close(eb.stats.scale_factors(shuffled, method), eb.stats.scale_factors(counts, method)[samples], 1e-12)


def separable(design, counts):
    """The zeros that some change of coefficients lowers, while it raises no zero and moves no positive count."""
    zero = counts == 0
    n_zeros, n_columns = zero.sum(), design.shape[1]
    drops = linprog(
        np.r_[np.zeros(n_columns), -np.ones(n_zeros)],
        A_ub=np.hstack([design[zero], np.eye(n_zeros)]),
        b_ub=np.zeros(n_zeros),
        A_eq=np.hstack([design[~zero], np.zeros(((~zero).sum(), n_zeros))]),
        b_eq=np.zeros((~zero).sum()),
        bounds=[(None, None)] * n_columns + [(0, 1)] * n_zeros,
    ).x[n_columns:]
    return np.flatnonzero(zero)[drops > 0.5]


@pytest.mark.parametrize("absorb", [False, True])
def test_structural_zeros_of_a_paired_design_match_a_linear_program(absorb):
    donor, treated = np.repeat(np.arange(6), 2), np.tile([0, 1], 6)
    design = np.column_stack([np.eye(6)[donor], treated])
    counts = low_counts(np.random.default_rng(0), 12, 150)
    # A gene that is off in one condition and huge in the other strains the arithmetic of the fit.
    counts[:, 0] = treated * 3e7
    result = eb.stats.voom(counts, design, absorb=donor if absorb else None)
    found = result.values.map_genes(lambda block: block.structural.T)
    assert found.any(axis=1).sum() > 30
    for gene, structural in zip(counts.T, found, strict=True):
        np.testing.assert_array_equal(np.flatnonzero(structural), separable(design, gene) if 0 in gene else [])


@given(st.integers(0, 10_000), st.integers(1, 300))
def test_trend_is_plain_interpolation(seed, n_knots):
    rng = np.random.default_rng(seed)
    knots, heights = np.sort(rng.normal(5, 4, n_knots)), rng.uniform(0.3, 1.5, n_knots)
    points = np.asfortranarray(np.r_[rng.normal(5, 15, 2000 - n_knots), knots].reshape(4, 500))
    assert_close(VoomTrend(knots, heights, 0.5).weights(points), np.interp(points, knots, heights) ** -4)


def test_weights_are_one_without_replicates():
    counts = low_counts(np.random.default_rng(0), 3, 100)
    np.testing.assert_array_equal(eb.stats.voom(counts, np.eye(3)).weights(), 1)


@pytest.mark.parametrize(
    ("counts", "method", "message"),
    [
        ([[1, -2], [3, 4]], "tmm", "negative, missing or infinite.*-2"),
        ([[1, np.nan], [3, 4]], "tmm", "negative, missing or infinite.*nan"),
        ([[1, 2], [0, 0]], "tmm", "rows '1' have no positive library size"),
        ([[1, 0], [0, 1]], "rle", "Every gene has a zero"),
        ([[1, 1, 1, 1, 1, 1], [9, 0, 0, 0, 0, 0]], "upperquartile", "rows '1' are zero for three quarters"),
        ([[1, 2], [3, 4]], "TMM", "Did you mean 'tmm'"),
    ],
)
def test_scale_factors_refuse(counts, method, message):
    with pytest.raises(ValueError, match=message):
        eb.stats.scale_factors(counts, method)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"scaling": "uq"}, ValueError, "upperquartile"),
        ({"span": 40}, ValueError, "share of the genes"),
        ({"min_count": -1}, ValueError, "0 or more"),
        ({"prior_count": 0}, ValueError, "must be positive"),
        ({"size_factors": "a", "offsets": "b"}, ValueError, "one of them"),
        ({"size_factors": np.ones(3)}, TypeError, "name of an `obs` column"),
        ({"filter": "no"}, TypeError, "True or False"),
    ],
)
def test_settings_are_checked(options, error, message):
    with pytest.raises(error, match=message):
        eb.Counts(**options)


def test_settings_pickle():
    assert pickle.loads(pickle.dumps(eb.Counts(span=0.5))) == eb.Counts(span=0.5)
