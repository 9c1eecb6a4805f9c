"""What is stored, the tables and plots made from it, and bad input."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ebayes as eb
from ebayes.stats.factors._choice import mean_inflation
from factors.studies import simulated
from reference import assert_close


@pytest.fixture(scope="module")
def _fitted():
    adata = simulated()
    adata.obs["run $1"] = pd.Categorical(np.where(adata.obsm["true"][:, 0] > 0, "_early", "late$"))
    adata.obs["weight"] = np.where(np.arange(24) == 3, np.nan, adata.obsm["true"][:, 1])
    adata.obs["plate"], adata.obs["name"], adata.obs["site"] = np.arange(24) % 4, adata.obs_names, "one"
    eb.tl.factor_adjusted_t(adata, "group", adjusted_layer="clean")
    return adata


@pytest.fixture
def fitted(_fitted):
    return _fitted.copy()


def test_criterion_against_bivariate_normals():
    values = np.random.default_rng(0).normal(size=(130, 4))
    unit, cutoff = values / np.linalg.norm(values, axis=1, keepdims=True), stats.norm.isf(0.025)
    sizes, counts = np.unique(np.abs(np.round(unit @ unit.T, 2))[np.triu_indices(130, 1)], return_counts=True)
    x, weights = (part * cutoff for part in np.polynomial.legendre.leggauss(300))
    given_x = stats.norm(np.outer(sizes, x), np.sqrt(1 - sizes**2)[:, None] + 1e-12)
    neither = (given_x.cdf(cutoff) - given_x.cdf(-cutoff)) @ (weights * stats.norm.pdf(x))
    assert mean_inflation(unit, unit) == pytest.approx(np.average((neither - 0.95**2) / 0.0475, weights=counts), 1e-5)


def test_loadings_are_correlations_in_a_fixed_order_and_sign():
    adata = simulated(share=0)
    eb.tl.factors(adata)
    scores, loadings = adata.obsm["X_factors"], adata.varm["factors_loadings"]
    assert_close(np.cov(scores.T), np.eye(2))
    assert_close(loadings, np.corrcoef(adata.X.T, scores.T)[:-2, -2:])
    assert np.all(np.sum(loadings**3, axis=0) > 0)
    assert np.all(np.diff(np.sum(loadings**2, axis=0)) < 0)
    assert_close(eb.get.results(adata, "factors")["communality"], -np.sort(-np.sum(loadings**2, axis=1)))


def test_the_adjusted_layer_has_the_adjusted_effects_and_is_not_for_tests(fitted):
    clean, second = fitted.layers["clean"], (fitted.obs["group"] == "B").to_numpy()
    assert_close(clean[second].mean(axis=0) - clean[~second].mean(axis=0), fitted.var["adjusted_log2fc"])
    assert_close(clean.mean(axis=0), fitted.X.mean(axis=0))
    with pytest.raises(ValueError, match="plots"):
        eb.tl.moderated_t(fitted, "group", layer="clean")


def test_qvalues_and_discoveries(fitted):
    table, found = eb.get.results(fitted, "adjusted"), eb.get.discoveries(fitted, fdr=0.2).iloc[0]
    assert_close(table["qval"], table["padj"] * eb.stats.null_proportion(table["pval"], "smoother"))
    assert found["adjusted"] == (table["qval"] <= 0.2).sum()
    assert eb.get.discoveries(fitted, fdr=0.2, pi0=1)["unadjusted"].item() == (table["padj_unadjusted"] <= 0.2).sum()


@pytest.mark.parametrize(("n_genes", "method"), [(1, "moderated"), (5, "famt"), (30, "moderated")])
def test_few_genes_get_no_factor_and_no_estimate_of_pi0(n_genes, method):
    adata = simulated(n_genes=n_genes, n_factors=0)
    eb.tl.factor_adjusted_t(adata, "group", method=method)
    assert eb.get.model(adata, "adjusted").n_factors == 0
    np.testing.assert_array_equal(adata.varm["adjusted"]["qval"], adata.var["adjusted_padj"])


def test_associations(fitted):
    table = eb.get.factor_associations(fitted, "adjusted").set_index(["column", "factor"]).xs("factor 1", level=1)
    tests = {"run $1": "anova", "dose": "anova", "plate": "anova", "age": "regression", "weight": "regression"}
    assert table["test"].to_dict() == tests
    frame = fitted.obs.assign(score=fitted.obsm["X_adjusted_factors"][:, 0])
    line = stats.linregress(*frame[["weight", "score"]].dropna().to_numpy().T)
    assert_close(table.loc["weight", ["n", "r_squared", "pval"]], [23, line.rvalue**2, line.pvalue])
    assert_close(table.loc["dose", "pval"], stats.f_oneway(*(g for _, g in frame.groupby("dose")["score"])).pvalue)
    assert set(eb.get.factor_associations(fitted, "adjusted", axis="var")["column"]) == {"planted", "effect"}
    with pytest.raises(ValueError, match="'name' cannot be tested"):
        eb.get.factor_associations(fitted, "adjusted", columns="name")
    with pytest.raises(ValueError, match="no longer has"):
        eb.get.factor_associations(fitted[1:], "adjusted")


def test_top_genes(fitted):
    table = eb.get.factor_genes(fitted, "adjusted")
    second = pd.Series(fitted.varm["adjusted_loadings"][:, 1], fitted.var_names)
    assert table.loc[table["factor"] == "factor 2", "gene"].tolist() == second.abs().nlargest(6).index.tolist()
    assert_close(table["loading"][6:], second[table["gene"][6:]])


@pytest.mark.parametrize("n_factors", [None, 0])
def test_round_trip(n_factors, tmp_path):
    adata = simulated()
    eb.tl.factor_adjusted_t(adata, "dose", n_factors=n_factors)
    adata.write_h5ad(tmp_path / "study.h5ad")
    again = anndata.read_h5ad(tmp_path / "study.h5ad")
    for get in (eb.get.results, eb.get.discoveries, eb.get.factor_associations, eb.get.factor_genes):
        pd.testing.assert_frame_equal(get(again, "adjusted"), get(adata, "adjusted"))
    assert repr(eb.get.model(again, "adjusted")) == repr(eb.get.model(adata, "adjusted"))


def test_strata_have_their_own_factors():
    parts = {"one": simulated(n_factors=1), "two": simulated(seed=1)}
    adata = anndata.concat([part.copy() for part in parts.values()], label="site", keys=list(parts), index_unique="-")
    eb.tl.factor_adjusted_t(adata, "group", split_by="site")
    for name, part in parts.items():
        eb.tl.factor_adjusted_t(part, "group")
        assert_close(eb.get.results(adata, "adjusted", stratum=name)["pval"], eb.get.results(part, "adjusted")["pval"])
        assert eb.get.factor_genes(adata, "adjusted", stratum=name).shape == eb.get.factor_genes(part, "adjusted").shape
    assert eb.get.discoveries(adata)["stratum"].unique().tolist() == ["one", "two"]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"n_factors": 22}, ValueError, "22 residual degrees of freedom"),
        ({"n_factors": -1}, ValueError, "between 0 and 100"),
        ({"n_factors": "auto"}, TypeError, "whole number"),
        ({"n_factors": 2, "mask_var": np.arange(600) < 5}, ValueError, "noise of 5 genes"),
        ({"method": "FAMT"}, ValueError, "Did you mean 'famt'"),
        ({"method": "famt", "weights": "age"}, ValueError, "neither missing values nor weights"),
        ({"method": "famt", "robust": True}, ValueError, "cannot take `robust`"),
        ({"method": "famt", "block": "dose"}, ValueError, "no blocks"),
        ({"pi0_method": "density"}, ValueError, "convex"),
        ({"adjusted_layer": "a/b"}, ValueError, "adjusted_layer"),
    ],
)
def test_bad_input_writes_nothing(arguments, error, message):
    adata = simulated()
    with pytest.raises(error, match=message):
        eb.tl.factor_adjusted_t(adata, "group", **arguments)
    assert (list(adata.uns), list(adata.varm), list(adata.obsm)) == ([], [], ["true"])


def test_too_many_samples_are_refused():
    with pytest.raises(ValueError, match="up to 10,000 samples"):
        eb.tl.factors(simulated(10_001, 3))


def test_plots_show_what_is_stored(fitted):
    fitted.uns["run $1_colors"] = ["#112233", "#445566"]
    ax = eb.pl.factor_scores(fitted, "adjusted", color="run $1", factors=(2, 1))
    late = (fitted.obs["run $1"] == "late$").to_numpy()
    assert_close(ax.lines[-1].get_xydata(), fitted.obsm["X_adjusted_factors"][late, ::-1])
    assert ax.lines[-1].get_color() == "#445566"
    assert_close(eb.pl.factor_loadings(fitted, "adjusted").lines[1].get_xydata(), fitted.varm["adjusted_loadings"])
    assert eb.pl.factor_criterion(fitted, "adjusted").lines[-1].get_xdata()[0] == 2
    assert eb.pl.discoveries(fitted).lines[1].get_ydata()[-1] == (fitted.varm["adjusted"]["qval"] <= 0.2).sum()
    histogram = eb.pl.adjusted_pvalues(fitted).patches[1].get_data().values
    assert_close(histogram[0], 20 * (fitted.var["adjusted_pval"] < 0.05).mean())
    shown = eb.pl.factor_associations(fitted, "adjusted").images[0].get_array()
    assert_close(shown.max(), eb.get.factor_associations(fitted, "adjusted")["r_squared"].max())
    with pytest.raises(ValueError, match="factors=3"):
        eb.pl.factor_scores(fitted, "adjusted", factors=(1, 3))


@pytest.mark.parametrize(
    ("n_factors", "arguments", "n_panels"),
    [(0, {"groupby": "group"}, 3), (1, {"design": "~ dose", "term": "dose", "method": "famt"}, 6)],
)
def test_diagnostics(n_factors, arguments, n_panels):
    adata = simulated(n_factors=n_factors)
    eb.tl.factor_adjusted_t(adata, **arguments)
    figure = eb.pl.diagnostics(adata, "adjusted")
    figure.draw_without_rendering()
    assert sum(bool(ax.get_xlabel()) for ax in figure.axes) == n_panels
