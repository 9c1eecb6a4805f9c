"""What the default method must and must not call."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import ebayes as eb
import trials
from ebayes.stats.variance._ratio import SpreadRatio
from reference import assert_close
from variance.studies import assert_same, in_order, simulated, study, table


def called(found):
    return (found["qval"] <= 0.05).to_numpy()


def shared_change(adata):
    return eb.get.model(adata, "variance").shared_change.iloc[0]


def test_planted_changes_are_found_with_their_size():
    found = table(simulated((20, 20)))
    assert (found["variance_class"].iloc[:30] == "higher").mean() > 0.9
    assert (found["variance_class"].iloc[30:60] == "lower").mean() > 0.9
    assert (found["variance_class"].iloc[60:] == "equal").mean() > 0.98
    assert found["log2_ratio"].iloc[:30].mean() == pytest.approx(2, abs=0.2)
    assert_close(found[["prob_higher", "prob_equal", "prob_lower"]].sum(axis=1), 1)


def test_the_spread_is_the_mean_absolute_deviation_from_the_median():
    adata = simulated((20, 25), 3000)
    found, cases = table(adata), adata.X[20:]
    plain = np.abs(cases - np.median(cases, axis=0)).sum(axis=0) / 24.5 * np.sqrt(np.pi / 2)
    # The others have a wild value. The samples' noise levels account for the tolerance.
    assert np.isclose(found["spread_case"], plain, rtol=0.02).mean() > 0.98
    assert_close(found["log2_ratio"], np.log2(found["spread_case"] / found["spread_reference"]))


@pytest.mark.parametrize("df", [(4, 4), (3, 40), (25, 8)])
def test_the_score_follows_the_f_distribution(df):
    sampling = SpreadRatio(*np.array([[*df, 1e12, 0]], dtype=float).T)
    for z in (-3.5, -2, 2, 3.5):
        log_ratio = np.log(special.fdtri(*df, special.ndtr(z))) / 2
        assert sampling.z(np.array([log_ratio])) == pytest.approx(z, abs=0.1)
        assert_close(sampling.z(sampling.quantile(z)), z, 1e-6)


@pytest.mark.parametrize(("sizes", "n_covariates", "missing"), [((10, 10), 0, 0), ((25, 6), 0, 0.2), ((15, 15), 3, 0)])
def test_pvalues_and_intervals_hold_their_level(sizes, n_covariates, missing):
    adata, rng = simulated(sizes, 6000, n_changed=500), np.random.default_rng(1)
    adata.obsm["x"] = rng.normal(size=(adata.n_obs, n_covariates)) + np.repeat([0, 0.5], sizes)[:, None]
    adata.X += adata.obsm["x"] @ rng.normal(size=(n_covariates, 6000))
    adata.X[rng.random(adata.shape) < missing] = np.nan
    found = table(adata, covariates="x" if n_covariates else None)
    found = found.assign(truth=np.repeat([2, -2, 0], [500, 500, 5000])).dropna()
    covered = (found["ci_low"] < found["truth"]) & (found["truth"] < found["ci_high"])
    assert 0.035 < (found["pval"] < 0.05)[found["truth"] == 0].mean() < 0.06
    assert 0.92 < covered[found["truth"] != 0].mean() < 0.975
    assert ((found["pval"] < 0.05) == (found["ci_low"] * found["ci_high"] > 0)).all()


def test_a_change_of_mean_alone_changes_no_ratio_and_makes_no_call():
    before, after = simulated((20, 20)), simulated((20, 20))
    after.X[20:, 300:] += np.random.default_rng(1).normal(0, 3, 300)
    first, second = table(before), table(after)
    assert_close(first["log2_ratio"], second["log2_ratio"])
    assert called(second)[300:].sum() <= called(first)[300:].sum() + 1


def counts_with_changed_means(depth=1.0, n=40, n_genes=1500):
    """The first 100 genes have a larger dispersion in B, and the last 500 another mean, or no counts at all."""
    rng = np.random.default_rng(0)
    mean = np.exp(rng.normal(4.5, 2, n_genes)) * rng.uniform(0.5, 1.5, (2 * n, 1))
    mean[n:, -500:] *= 2 ** (rng.uniform(1, 5, 500) * rng.choice([-1, 1], 500))
    mean[n:, -30:] = 0
    mean[n:] *= depth
    dispersion = np.tile(np.exp(rng.normal(-2.5, 1, n_genes)), (2 * n, 1))
    dispersion[n:, :100] *= 9
    return study(rng.poisson(mean * rng.gamma(1 / dispersion, dispersion)), (n, n))


@pytest.mark.parametrize(("depth", "counts"), [(1, None), (0.2, None), (1, eb.Counts(filter=False))])
def test_in_counts_a_change_of_mean_or_depth_makes_no_call(depth, counts):
    adata = counts_with_changed_means(depth)
    calls = called(table(adata, counts=counts))
    assert calls[:100].mean() > 0.5
    assert calls[-500:].sum() <= 5
    assert shared_change(adata)["pval"] > 0.05


def test_logs_of_counts_need_and_get_the_trend():
    adata = counts_with_changed_means()
    adata.X = np.log1p(adata.X / adata.X[:, :1000].sum(axis=1, keepdims=True) * 1e6)
    assert called(table(adata, input_scale="log1p"))[-500:].sum() <= 5
    assert called(table(adata, input_scale="log1p", trend=False))[-500:].sum() > 15


def test_logs_that_would_show_depth_as_spread_are_refused():
    adata = counts_with_changed_means(depth=0.2, n=10)
    eb.pp.log_cpm(adata)
    with pytest.raises(ValueError, match="log-CPM"):
        table(adata, layer="log_cpm")
    adata.X = np.log1p(adata.X / adata.X[:, :1000].sum(axis=1, keepdims=True) * 1e6)
    with pytest.raises(ValueError, match="fold in depth"):
        table(adata, input_scale="log1p")
    assert table(adata, input_scale="log1p", trend=True)["qval"].notna().any()


def test_a_large_but_equal_variance_changes_nothing():
    before, after = simulated(), simulated()
    mean = after.X[:, 400:].mean(axis=0)
    after.X[:, 400:] = mean + 10 * (after.X[:, 400:] - mean)
    columns = ["variance_class", "prob_equal", "log2_ratio", "pval"]
    assert_same(table(before)[columns], table(after, input_scale="log2")[columns], 0.02)


@pytest.mark.parametrize("size", [8, 30, 1000])
@pytest.mark.parametrize("adjusted", [False, True])
def test_one_wild_value_makes_no_call(size, adjusted):
    adata, rng = simulated(), np.random.default_rng(1)
    genes = np.arange(500, 600)
    adata.X[rng.integers(30, size=100), genes] += size * adata.X[:, genes].std(axis=0)
    adata.obs["batch"] = np.repeat(list("xyxy"), [12, 3, 4, 11])
    calls = called(table(adata, input_scale="as_is", covariates="batch" if adjusted else None))
    assert calls[genes].sum() <= 1
    assert calls[:60].mean() > 0.8


def test_one_bad_sample_is_no_shared_change_and_hides_little():
    adata = simulated()
    adata.X[20] += np.random.default_rng(1).normal(0, 2, 600)
    calls = called(table(adata))
    assert calls[:60].mean() > 0.75
    assert calls[60:].sum() <= 6
    assert shared_change(adata)["pval"] > 0.05


@pytest.mark.parametrize(("factor", "name"), [(2, "higher"), (0.5, "lower")])
def test_a_change_in_every_gene_is_reported_and_shown(factor, name):
    adata = trials.draw(trials.leukemia_noise(), "null", 30, np.random.default_rng(0), n_genes=2000)
    adata.X[15:] = adata.X.mean(axis=0) + factor * (adata.X[15:] - adata.X.mean(axis=0))
    assert (table(adata)["variance_class"] == name).mean() > 0.95
    shared = shared_change(adata)
    assert shared["significant"]
    assert shared["ci_low"] < np.log2(factor) < shared["ci_high"]
    assert f"Most genes are {name}" in eb.get.model(adata, "variance").summary


def test_when_most_genes_change_the_others_stay_equal():
    adata = simulated((20, 20), 2000, n_changed=0)
    adata.X[20:, :1400] *= 3
    found = table(adata)
    assert (found["variance_class"].iloc[:1400] == "higher").mean() > 0.95
    assert (found["variance_class"].iloc[1400:] == "equal").mean() > 0.9


@settings(max_examples=8)
@given(st.integers(0, 99), st.integers(3, 14), st.integers(6, 14), st.sampled_from([1, 3]), st.booleans())
def test_swapping_the_groups_swaps_higher_and_lower_in_any_order(seed, n_a, n_b, factor, adjusted):
    adata, rng = simulated((n_a, n_b), 300, seed), np.random.default_rng(seed)
    adata.X[n_a:] *= factor
    adata.X[rng.random(adata.shape) < 0.03] = np.nan
    adata.obs["age"] = rng.normal(size=adata.n_obs)
    options = {"covariates": "age" if adjusted and n_a > 4 else None, "input_scale": "as_is"}
    shuffled = adata[rng.permutation(adata.n_obs)][:, rng.permutation(300)].copy()
    first, second = table(adata, **options), table(shuffled, reference="B", **options).loc[adata.var_names]
    assert_close(first[["prob_higher", "prob_equal", "qval"]], second[["prob_lower", "prob_equal", "qval"]], 1e-4)
    assert_close(first[["pval", "se"]], second[["pval", "se"]], 1e-6)
    assert_close(first[["log2_ratio", "ci_low", "z"]], -second[["log2_ratio", "ci_high", "z"]], 1e-6)


def test_a_third_group_has_no_say_in_a_comparison():
    adata = simulated((12, 12, 8))
    adata.X[24:] *= 3
    eb.tl.variance_classes(adata, "group")
    assert {"variance_class_B_vs_A", "variance_qval_C_vs_A"} <= set(adata.var.columns)
    assert_same(in_order(adata, "B vs A"), table(adata[:24].copy()))


def test_the_rest_is_pooled_within_its_groups():
    adata = simulated((10, 14, 10))
    adata.X[24:] += 5
    found = table(adata, groups="B", reference="rest")
    assert found["log2_ratio"].iloc[60:].mean() == pytest.approx(0, abs=0.05)
    assert called(found)[:60].mean() > 0.8


def test_weights_are_precisions_and_zero_is_missing():
    adata, missing = simulated(), simulated()
    lost = np.random.default_rng(1).random(adata.shape) < 0.1
    adata.layers["w"], missing.X[lost] = 1.0 - lost, np.nan
    assert_same(table(adata, weights="w"), table(missing))
    adata.obs["quality"] = np.repeat([1, 0.25], 15)
    change = table(adata, weights="quality")["log2_ratio"] - table(adata)["log2_ratio"]
    # The others have a value that is wild on one scale only.
    assert np.isclose(change, -1).mean() > 0.95


@pytest.mark.parametrize(("n", "n_first", "min_power"), [(20, 10, 0.18), (40, 20, 0.7), (40, 34, 0.12)])
def test_error_rates_on_real_noise(n, n_first, min_power):
    noise, rng, scores = trials.leukemia_noise(), np.random.default_rng(0), {"spread": [], "null": []}
    for trial in [*scores] * 12:
        adata = trials.draw(noise, trial, n, rng, n_first=n_first)
        (fit,) = eb.stats.moderated_variance_classes(adata.X, np.where(adata.obs["group"] == "B", 1, -1))
        scores[trial].append(
            trials.score(eb.stats.posterior_qvalues(fit.posterior[:, 1]) <= 0.05, adata.var["planted"])
        )
    assert np.mean([score["fdr"] for score in scores["spread"]]) < 0.08
    assert np.mean([score["power"] for score in scores["spread"]]) > min_power
    assert np.mean([score["n_calls"] for score in scores["null"]]) < 1


def test_a_small_group_with_heavy_tails_makes_no_calls():
    values = np.random.default_rng(0).standard_t(3, size=(44, 8000))
    assert called(table(study(values, (38, 6)), input_scale="as_is")).sum() <= 1
