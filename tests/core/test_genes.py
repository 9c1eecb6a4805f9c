"""Awkward genes, and the ways of holding the matrix in memory."""

import anndata as ad
import numpy as np
import pytest
from scipy import sparse, stats

import ebayes as eb
from ebayes._study import _blocks
from studies import assert_refused, assert_same, contents, every_tool, run, study


@every_tool
@pytest.mark.parametrize("counts", [False, True])
def test_genes_with_nothing_to_test_are_as_if_absent(tool, counts):
    adata = study(counts=counts)
    expected = run(tool, adata[:, 3:].copy())
    adata.X[:, :3] = 0, 7, np.nan
    table = run(tool, adata).set_index("gene")
    assert table["status"][["g0", "g1", "g2"]].tolist() == ["all zero", "constant", "all missing"]
    assert table.loc[["g0", "g1", "g2"]].select_dtypes("number").isna().all(axis=None)
    assert_same(table.drop(["g0", "g1", "g2"]), expected)


@pytest.mark.parametrize("tool", ["moderated_t", "factor_adjusted_t", "variance_classes"])
def test_a_gene_missing_in_one_group_is_tested_only_between_the_others(tool):
    adata = study(36, levels="ABC")
    adata.X[(adata.obs["group"] == "A").to_numpy(), 0] = np.nan
    against_a, against_b = (run(tool, adata, reference=r).set_index(["gene", "comparison"]) for r in "AB")
    assert np.isnan(against_a["pval"]["g0", "B vs A"])
    assert against_a["status"]["g0", "B vs A"] != "tested"
    assert against_b["status"]["g0", "C vs B"] == "tested"
    if tool == "moderated_t":
        means = adata.to_df()["g0"].groupby(adata.obs["group"], observed=True).mean()
        assert against_b["log2fc"]["g0", "C vs B"] == pytest.approx(means["C"] - means["B"])


@every_tool
def test_minus_infinity_is_missing_and_plus_infinity_an_error(tool):
    adata = study()
    adata.X[2, 3] = np.nan
    expected = run(tool, adata)
    adata.X[2, 3] = -np.inf
    with pytest.warns(eb.EbayesWarning, match="1 values are -inf"):
        assert_same(run(tool, adata), expected)
    adata.X[2, 3] = np.inf
    assert_refused(tool, adata, r"\+inf.*'g3'")


@every_tool
@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_genes_with_one_name_keep_their_own_rows(tool):
    adata = study()
    run(tool, adata)
    expected = eb.get.results(adata, "result")
    adata.var_names = ["same"] * 150
    run(tool, adata)
    assert_same(eb.get.results(adata, "result"), expected)


@pytest.mark.parametrize("n_genes", [1, 3])
def test_a_handful_of_genes_get_the_ordinary_test(n_genes):
    adata = study()[:, :n_genes].copy()
    expected = stats.ttest_ind(adata.X[1::2], adata.X[::2]).pvalue
    np.testing.assert_allclose(run("moderated_t", adata)["pval"], expected, rtol=1e-9)


@pytest.mark.parametrize("tool", ["patterns", "variance_classes"])
def test_no_mixture_is_fitted_to_a_handful_of_genes(tool):
    assert_refused(tool, study()[:, :3].copy(), "genes")


FORMS = {
    "float32": lambda x: x.astype(np.float32),
    "uint16": lambda x: x.astype(np.uint16),
    "Fortran": np.asfortranarray,
    "CSR": sparse.csr_matrix,
    "CSC": lambda x: sparse.csc_array(x.astype(np.int32)),
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
}


@every_tool
@pytest.mark.parametrize("form", FORMS)
def test_every_array_type_gives_the_same_result_in_many_blocks(tool, form, monkeypatch):
    adata = study(counts=True)
    adata.X = np.minimum(adata.X // 20, 60_000)
    masks = {"mask_obs": np.arange(24) != 5, "mask_var": np.arange(150) % 7 > 0}
    expected = run(tool, adata, **masks)
    adata.X = FORMS[form](adata.X)
    before = contents(adata)["X"]
    monkeypatch.setattr(_blocks, "_BLOCK_RANGE", (700, 700))
    monkeypatch.setattr(_blocks, "_MIN_TO_THREAD", 0)
    monkeypatch.setattr(_blocks, "n_threads", lambda: 2)
    assert_same(run(tool, adata, **masks), expected)
    np.testing.assert_array_equal(contents(adata)["X"], before)


def test_masked_values_of_a_masked_array_are_missing():
    adata = study()
    hidden = np.random.default_rng(0).random(adata.shape) < 0.05
    expected = run("moderated_t", ad.AnnData(np.where(hidden, np.nan, adata.X), adata.obs, adata.var))
    assert_same(run("moderated_t", ad.AnnData(np.ma.array(adata.X, mask=hidden), adata.obs, adata.var)), expected)


@every_tool
def test_a_view_gets_its_results_and_leaves_its_parent_alone(tool):
    parent = study()
    run(tool, parent)
    before, view = contents(parent), parent[2:, 5:]
    assert_same(run(tool, view), run(tool, study()[2:, 5:].copy()))
    np.testing.assert_equal(contents(parent), before)


@every_tool
def test_a_huge_mean_costs_no_precision(tool):
    adata = study()
    adata.X = adata.X + 1e8 - 1e8
    expected = run(tool, adata, input_scale="as_is")
    adata.X = adata.X + 1e8
    columns = [column for column in ("t", "pval", "qval") if column in expected]
    assert_same(run(tool, adata, input_scale="as_is")[columns], expected[columns], 1e-5)


def test_genes_are_ranked_where_p_values_underflow():
    adata = study(400)
    adata.X[1::2, :3] += [20, 35, 28]
    adata.X[:, :3] -= 0.99 * (study(400).X[:, :3] - study(400).X[:, :3].mean(axis=0))
    eb.tl.moderated_t(adata, "group", input_scale="log2")
    top = eb.get.results(adata, "de")[:3]
    assert (top["pval"] == 0).all()
    assert top["t"].is_monotonic_decreasing
