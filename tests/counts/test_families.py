"""All four analyses take counts through the same steps."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import ebayes as eb
import trials
from counts import thinning
from reference import assert_close

TOOLS = [*thinning.TOOLS, "factors"]


def per_gene(adata, tool, **options):
    """The numbers that a tool finds for each gene, and its model."""
    fitted = getattr(eb.tl, tool)(adata, "group", key_added="key", copy=True, **options)
    loadings = [np.abs(fitted.varm[name]) for name in fitted.varm if name.endswith("loadings")]
    return np.hstack([fitted.var.filter(regex="^key_").select_dtypes("number"), *loadings]), eb.get.model(fitted, "key")


@pytest.fixture(scope="module")
def adata():
    """With effects, one hidden factor and some structural zeros."""
    rng = np.random.default_rng(0)
    adata = thinning.plant(thinning.simulated(16, rng, n_genes=600), "means", rng)
    adata.X = rng.binomial(adata.X, 1 - np.outer(rng.uniform(0, 0.7, 16), rng.random(600) < 0.4))
    adata.X[:8, 100:110] = 0
    return adata


@pytest.mark.parametrize("tool", TOOLS[1:])
def test_tools_filter_and_scale_alike(adata, tool):
    model, expected = per_gene(adata, tool)[1], per_gene(adata, "moderated_t")[1]
    assert model.data["n_genes"]["low counts"] == expected.data["n_genes"]["low counts"] > 50
    assert_close(model.scale_factors, expected.scale_factors)


@pytest.mark.parametrize("tool", ["patterns", "factors"])
def test_counts_and_their_voom_layer_give_one_result(adata, tool):
    expected = per_gene(adata, tool)[0]
    assert_close(per_gene(eb.pp.voom(adata, "group", copy=True), tool, layer="voom")[0], expected, 1e-6)


@pytest.mark.parametrize("tool", TOOLS)
def test_all_zero_genes_and_samples_change_nothing(adata, tool):
    padded = ad.AnnData(
        np.pad(adata.X, ((1, 0), (200, 0))),
        obs=pd.concat([adata.obs[:1].rename(index={"s0": "empty"}), adata.obs]),
        var=pd.DataFrame(index=[*(f"zero{i}" for i in range(200)), *adata.var_names]),
    )
    with pytest.warns(eb.EbayesWarning, match="'empty'"):
        found = per_gene(padded, tool)[0]
    assert np.isnan(found[:200]).all()
    assert_close(found[200:], per_gene(adata, tool)[0], 1e-10)


@pytest.mark.parametrize("tool", thinning.TOOLS)
def test_lists_hold_their_error_rate(tool):
    rng = np.random.default_rng(1)
    trial, n = ("spread", 40) if tool == "variance_classes" else ("means", 12)
    studies = [thinning.plant(thinning.simulated(n, rng), trial, rng) for _ in range(5)]
    scores = pd.DataFrame(trials.score(thinning.called(adata, tool), adata.var["planted"]) for adata in studies).mean()
    assert scores["fdr"] < 0.07
    assert scores["power"] > 0.3
