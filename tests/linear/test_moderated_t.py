"""The options of `tl.moderated_t`: what must not change its results, and what it refuses."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from scipy import sparse

import ebayes as eb
from linear.cases import load
from reference import assert_close


def table(adata, *args, comparison=None, test=None, **arguments):
    result = eb.tl.moderated_t(adata, *args, **arguments, copy=True)
    return eb.get.results(result, comparison=comparison, test=test, details=True).set_index("gene").sort_index()


@pytest.fixture
def adata():
    return load("weights").adata


@pytest.fixture
def gappy():
    adata = load("missing_moments").adata
    adata.layers["weights"] = load("weights_zeros").weights
    return adata


@pytest.mark.parametrize(
    "options",
    [{}, {"weights": "weights"}, {"weights": "sample_weight", "loss": "huber"}, {"estimate_weights": True}],
    ids=str,
)
def test_t_is_the_same_under_any_reference_level_or_coding(gappy, options):
    expected = table(gappy, "group", reference="B", covariates="x", comparison="C vs B", **options)["t"]
    assert_close(-table(gappy, "group", reference="C", covariates="x", comparison="B vs C", **options)["t"], expected)
    for design, contrast in [
        ("~ group + x", "group[T.C] - group[T.B]"),
        ("~ 0 + x + group", "group[C] - group[B]"),
        ("~ C(group, contr.sum) + I(86400 * x + 1.7e9)", [0, -1, -2, 0]),
    ]:
        assert_close(table(gappy, design=design, contrasts={"effect": contrast}, **options)["t"], expected)


def test_a_gene_without_the_baseline_keeps_its_other_comparisons(gappy):
    contrasts = {"B vs A": {"B": 1, "A": -1}, "C vs B": {"C": 1, "B": -1}}
    gene = table(gappy, "group", contrasts=contrasts).loc["g283"].set_index("comparison")
    assert gene.loc["B vs A", ["log2fc", "t", "pval"]].isna().all()
    assert gene["status"].to_dict() == {"B vs A": "not estimable", "C vs B": "tested"}
    b, c = (gappy[gappy.obs["group"] == level, "g283"].X.ravel() for level in "BC")
    assert_close(gene.loc["C vs B", "t_ordinary"], scipy.stats.ttest_ind(c, b, nan_policy="omit").statistic)


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_ordinary_tests_are_students(adata, alternative):
    treated = (adata.obs["cond"] == "trt").to_numpy()
    expected = scipy.stats.ttest_ind(adata.X[treated], adata.X[~treated], alternative=alternative)
    found = table(adata, "cond", alternative=alternative)
    assert_close(found["pval_ordinary"], expected.pvalue, relative=True)
    one_sample = table(adata, design="~ 1", alternative=alternative)
    assert_close(one_sample["t_ordinary"], scipy.stats.ttest_1samp(adata.X, 0).statistic)


@pytest.mark.parametrize(("alternative", "sign"), [("greater", 1), ("less", -1)])
def test_one_sided_threshold(adata, alternative, sign):
    found = table(adata, "cond", alternative=alternative, min_log2fc=0.5)
    expected = scipy.stats.t.sf((sign * found["log2fc"] - 0.5) / found["se"], found["df"])
    assert_close(found["pval"], expected, relative=True)


def test_the_rest_is_the_mean_of_the_other_levels(adata):
    means = adata.to_df().groupby(adata.obs["group"].to_numpy()).mean()
    found = table(adata, "group", reference="rest", comparison="A vs rest")
    assert_close(found["log2fc"], means.loc["A"] - means.loc[["B", "C"]].mean())


def test_f_for_a_spline_compares_nested_models(adata):
    found = table(adata, design="~ cond + bs(x, df=3)", term="bs(x, df=3)", test="f")
    treated, x = adata.obs["cond"] == "trt", adata.obs["x"]
    full = np.column_stack([treated, x**0, x, x**2, x**3])
    explained = np.linalg.lstsq(full[:, :2], adata.X)[1] - np.linalg.lstsq(full, adata.X)[1]
    assert_close(found["f"], explained / 3 / found["sd_posterior"] ** 2)


def test_three_levels_also_give_the_overall_f(adata):
    assert_close(table(adata, "group", test="f")["f"], load("multi_group").expected["F"])


def test_a_trend_may_follow_a_column(adata):
    adata.var["abundance"] = adata.X.mean(axis=0)
    assert_close(table(adata, "cond", trend="abundance")["t"], load("trend").expected["t:cond[T.trt]"])


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("estimator", ["moments", "likelihood"])
def test_a_trend_on_peptide_counts_is_recovered(estimator, robust):
    rng = np.random.default_rng(0)
    peptides = rng.geometric(0.4, 4000)
    values = rng.normal(size=(8, 4000)) * np.sqrt(8 / rng.chisquare(8, 4000) / peptides)
    adata = anndata.AnnData(values, var=pd.DataFrame({"peptides": peptides}, index=[f"{i:04}" for i in range(4000)]))
    found = table(adata, design="~ 1", trend="peptides", robust=robust, estimator=estimator)
    assert np.median(np.abs(np.log(found["sd_prior"] * np.sqrt(peptides)))) < 0.05


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"loss": "l1"}, ValueError, "`loss='l1'` is not an option"),
        ({"adjust": "fdr"}, ValueError, "`adjust='fdr'` is not an option"),
        ({"min_log2fc": -1}, ValueError, "0 or more"),
        ({"robust": (0.1, 0.7)}, ValueError, "between 0 and 0.5"),
        ({"trend": "name"}, TypeError, "`trend` names 'name'"),
        ({"trend": np.arange(300)}, TypeError, "name of one column"),
        ({"trend": "patchy"}, ValueError, "missing for 1 genes"),
        ({"loss": "huber", "block": "batch"}, ValueError, "cannot be used with `block`"),
        ({"spots": "name"}, ValueError, "No value of `spots='name'` repeats"),
        ({"spots": "control"}, ValueError, "'empty' has 300 spots"),
        ({"spots": "unrelated"}, ValueError, "like different probes"),
        ({"spots": "name", "block": "batch"}, ValueError, "`spots` and `block`"),
        ({"summaries": {"t": 1, "sd": 1, "df": 4}}, ValueError, "'groupby' can have no effect"),
    ],
    ids=str,
)
def test_bad_options_are_refused_with_nothing_written(adata, arguments, error, message):
    adata.var = adata.var.assign(name=adata.var_names, control="empty", patchy=[np.nan, *range(299)])
    adata.var["unrelated"] = np.arange(300) // 2
    with pytest.raises(error, match=message):
        eb.tl.moderated_t(adata, "cond", **arguments)
    assert not adata.uns
    assert not adata.varm


@pytest.fixture
def spotted():
    adata = load("duplicate_spots").adata
    adata.var["symbol"] = [f"gene {i // 2:03}" for i in range(400)]
    return adata


def by_symbol(adata, **arguments):
    eb.tl.moderated_t(adata, "cond", spots="symbol", **arguments)
    found = eb.get.results(adata, var_columns="symbol")
    return found[found["status"] != "duplicate spot"].set_index("symbol").sort_index()


def test_spots_may_lie_anywhere(spotted, monkeypatch):
    expected = by_symbol(spotted.copy())
    shuffled = spotted[:, np.random.default_rng(0).permutation(400)].copy()
    shuffled.X = sparse.csc_matrix(shuffled.X)
    monkeypatch.setattr("ebayes.stats.linear._spots._VALUES_IN_BLOCK", 1000)
    assert len(expected) == 200
    assert_close(by_symbol(shuffled)[["t", "padj", "mean"]], expected[["t", "padj", "mean"]])


def test_an_absent_spot_is_a_missing_one(spotted):
    spotted.layers["weights"] = np.random.default_rng(0).uniform(0.5, 2, spotted.shape)
    present = np.arange(400) % 6 != 0
    expected = by_symbol(spotted[:, present].copy(), weights="weights")
    spotted.layers["weights"][:, ~present] = 0
    assert_close(by_symbol(spotted, weights="weights")["t"], expected["t"])


def test_spots_without_a_name_are_genes_of_their_own(spotted):
    spotted.var["symbol"] = spotted.var["symbol"].where(np.arange(400) >= 40)
    assert len(by_symbol(spotted, correlation=0.5)) == 40 + 180
    assert eb.get.model(spotted).correlation == 0.5


@pytest.fixture
def summarised(adata):
    """The full fit, and an object that holds its summaries and no values."""
    full = table(adata, "cond", trend=True, robust=True)
    return full, anndata.AnnData(var=full[["log2fc", "t_ordinary", "sd", "df_residual", "mean"]].rename_axis(None))


@pytest.mark.parametrize(
    "effect", [{"mean": "log2fc", "n": 3}, {"t": "t_ordinary", "n": 3}, {"t": "t_ordinary"}], ids=str
)
def test_summaries_give_the_full_fits_results(summarised, effect):
    full, bare = summarised
    found = table(bare, summaries={"sd": "sd", "df": "df_residual", **effect}, trend="mean", robust=True)
    columns = ["t", "pval", "padj", "sd_prior", "df_prior", "sd_posterior", "t_ordinary", "pval_ordinary"]
    assert_close(found[columns], full[columns])
    assert_close(found[["log2fc", "ci_low", "lods"]], full[["log2fc", "ci_low", "lods"]] if "n" in effect else np.nan)


def test_summaries_as_arrays_default_to_one_group(adata):
    full = table(adata, design="~ 1")
    found = eb.stats.moderate_summaries(adata.X.std(axis=0, ddof=1), 11, mean=adata.X.mean(axis=0))
    assert_close([found.t, found.posterior_sd, found.prior_sd], full[["t", "sd_posterior", "sd_prior"]].T)
    assert_close(found.prior_df, full["df_prior"])


def test_unusable_summaries_have_a_status_and_no_say(summarised, tmp_path):
    _, bare = summarised
    summaries = {"t": "t_ordinary", "sd": "sd", "df": 10}
    expected = table(bare[:, 3:].copy(), summaries=summaries)
    bare.var.loc["g001", "sd"], bare.var.loc["g002", "t_ordinary"] = 0, np.nan
    eb.tl.moderated_t(bare, summaries=summaries, mask_var=bare.var_names != "g003")
    bare.write_h5ad(tmp_path / "summaries.h5ad")
    read = anndata.read_h5ad(tmp_path / "summaries.h5ad")
    found = eb.get.results(read).set_index("gene").sort_index()
    assert found["status"].iloc[:4].tolist() == ["constant", "missing summary", "masked", "tested"]
    assert_close(found["padj"].iloc[3:], expected["padj"])
    assert_close(eb.get.model(read).prior_df, expected["df_prior"])


@pytest.mark.parametrize(
    ("summaries", "arguments", "message"),
    [
        ({"sd": "sd", "df": 10}, {}, "one of 'mean' and 't'"),
        ({"t": "t_ordinary", "sd": "log2fc", "df": 10}, {}, "`sd` holds -"),
        ({"t": "t_ordinary", "sd": "sd", "df": 10}, {"trend": True}, "how highly a gene is expressed"),
        ({"t": "t_ordinary", "sd": "sd", "df": 10}, {"min_log2fc": 1}, "Add 'n'"),
    ],
)
def test_bad_summaries_are_refused(summarised, summaries, arguments, message):
    with pytest.raises(ValueError, match=message):
        eb.tl.moderated_t(summarised[1], summaries=summaries, **arguments)
