"""An option means the same in every tool, and a tool that lacks it says why."""

import numpy as np
import pytest

import ebayes as eb
from reference import assert_close


@pytest.fixture
def adata():
    return eb.datasets.simulated_counts(12, 400)


@pytest.mark.parametrize(
    ("tool", "option", "way_out"),
    [
        (eb.tl.patterns, "contrasts", "`patterns`"),
        (eb.tl.patterns, "adjust", "`qval`"),
        (eb.tl.variance_classes, "block", "`mask_obs`"),
        (eb.tl.variance_classes, "robust", "absolute deviations"),
        (eb.tl.factors, "trend", "tl.factor_adjusted_t"),
        (eb.tl.factor_adjusted_t, "loss", "X_factors"),
    ],
)
def test_an_option_of_another_tool_is_explained(adata, tool, option, way_out):
    with pytest.raises(TypeError, match=f"takes no `{option}`.*{way_out}"):
        tool(adata, "condition", **{option: "any"})
    assert not adata.uns


@pytest.mark.parametrize(
    ("tool", "options"),
    [
        (eb.tl.patterns, {"method": "GG", "estimator": "moments"}),
        (eb.tl.variance_classes, {"method": "marginal", "adjust": "holm"}),
        (eb.tl.factor_adjusted_t, {"method": "famt", "estimator": "moments"}),
    ],
)
def test_an_option_of_another_method_is_refused(adata, tool, options):
    with pytest.raises(ValueError, match=f'cannot take `{list(options)[1]}`.*method="moderated"'):
        tool(adata, "condition", **options)


def test_without_factors_every_option_is_the_moderated_ts(adata):
    options = {"estimator": "likelihood", "proportion": 0.2, "confidence": 0.8, "adjust": "holm"}
    eb.tl.moderated_t(adata, "condition", **options)
    eb.tl.factor_adjusted_t(adata, "condition", n_factors=0, **options)
    columns = ["t", "ci_low", "padj", "lods"]
    assert_close(eb.get.results(adata, "adjusted")[columns], eb.get.results(adata, "de")[columns])


@pytest.mark.parametrize("method", ["moderated", "famt"])
def test_adjust_changes_padj_and_not_the_qvalues(adata, method):
    found = {}
    for adjust in ("bh", "bonferroni"):
        eb.tl.factor_adjusted_t(adata, "condition", method=method, n_factors=1, adjust=adjust)
        found[adjust] = eb.get.results(adata, "adjusted"), eb.get.discoveries(adata)
    table, discoveries = found["bonferroni"]
    assert_close(table["padj"], np.minimum(table["pval"] * table["pval"].count(), 1))
    assert_close(table["qval"], found["bh"][0]["qval"])
    assert discoveries.equals(found["bh"][1])


def test_variance_classes_and_gene_sets_take_adjust(adata):
    eb.tl.variance_classes(adata, "condition", adjust="bonferroni")
    eb.tl.moderated_t(adata, "condition")
    eb.tl.gene_sets(adata, "de", {str(i): adata.var_names[i::9] for i in range(9)}, adjust="bonferroni")
    for key in ("variance", "gene_sets"):
        table = eb.get.results(adata, key)
        assert_close(table["padj"], np.minimum(table["pval"] * table["pval"].count(), 1))


@pytest.mark.parametrize("options", [{"estimator": "likelihood"}, {"robust": (0.1, 0.2), "estimator": "moments"}])
def test_patterns_have_the_moderated_ts_prior(adata, options):
    eb.tl.moderated_t(adata, "condition", **options)
    eb.tl.patterns(adata, "condition", **options)
    assert_close(eb.get.model(adata, "pattern").prior_variance, eb.get.model(adata, "de").prior_sd ** 2)


def test_counts_without_voom_have_a_trend_in_patterns_too(adata):
    found = {}
    for trend in (None, True, False):
        eb.tl.patterns(adata, "condition", counts=eb.Counts(voom=False), trend=trend)
        found[trend] = eb.get.posteriors(adata, "pattern")
    assert found[None].equals(found[True])
    assert not found[None].equals(found[False])


def test_lists_of_genes_take_symbols(adata):
    adata.var["symbol"] = "s" + adata.var_names
    eb.tl.patterns(adata, "condition")
    eb.tl.moderated_t(adata, "condition")
    eb.tl.gene_sets(adata, "de", {"first": adata.var_names[:20]})
    for genes in (eb.get.pattern_genes, eb.get.set_genes):
        names = genes(adata)["gene"].tolist()
        assert names
        assert genes(adata, gene_symbols="symbol")["gene"].tolist() == [f"s{name}" for name in names]


def test_what_is_masked_has_no_say_in_box_cox(adata):
    samples, genes, options = np.arange(12) > 1, np.arange(400) % 3 > 0, {"lambdas": np.linspace(-2, 2, 41)}
    part = eb.pp.box_cox(adata[samples, genes].copy(), copy=True, **options)
    eb.pp.box_cox(adata, mask_obs=samples, mask_var=genes, **options)
    assert_close(adata[samples, genes].layers["box_cox"], part.layers["box_cox"])
    assert np.isnan(adata.layers["box_cox"][~samples]).all()
    assert adata.obs["box_cox_lambda"].isna().tolist() == (~samples).tolist()
    assert eb.get.box_cox(adata).power == eb.get.box_cox(part).power
