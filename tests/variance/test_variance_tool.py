"""Inputs, stored results and plots of both methods."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ebayes as eb
from ebayes._messages import EbayesWarning
from variance.studies import assert_same, in_order, simulated, table

both_methods = pytest.mark.parametrize("method", ["moderated", "marginal"])


def test_the_leukemia_example(leukemia):
    eb.tl.variance_classes(leukemia, "lineage", reference="B")
    columns = ["class", "prob_higher", "prob_equal", "prob_lower", "qval", "log2_ratio"]
    assert leukemia.var.columns.tolist() == [f"variance_{name}" for name in columns]
    found = eb.get.results(leukemia, "variance")
    assert found["qval"].is_monotonic_increasing
    assert set(found["comparison"]) == {"T vs B"}
    assert eb.get.posteriors(leukemia, "variance").columns.tolist() == ["higher", "equal", "lower"]


@both_methods
def test_a_threshold_changes_the_classes_alone(method):
    adata = simulated((8, 8))
    most_probable, strict = table(adata, method=method), table(adata, method=method, threshold=0.99)
    for name in ("higher", "lower"):
        assert ((strict["variance_class"] == name) == (most_probable[f"prob_{name}"] > 0.99)).all()
    assert (strict["variance_class"] != most_probable["variance_class"]).any()
    assert strict["qval"].equals(most_probable["qval"])


@both_methods
def test_genes_that_cannot_be_tested_have_a_status_and_no_say(method):
    adata = simulated()
    adata.X[:, -1], adata.X[:, -2], adata.X[1:15, -3] = 3.0, np.nan, np.nan
    found = table(adata, method=method)
    assert found["status"].iloc[-3:].tolist() == ["too few values", "all missing", "constant"]
    assert found[["qval", "variance_class"]].iloc[-3:].isna().all(axis=None)
    assert_same(found.iloc[:-3], table(adata[:, :-3].copy(), method=method))


@pytest.mark.parametrize("covariates", [None, "age"])
def test_a_gene_that_is_constant_in_one_group_has_no_ratio(covariates):
    adata = simulated()
    adata.obs["age"] = np.random.default_rng(0).normal(size=30)
    adata.X[:15, -1] = 0.1
    assert table(adata, covariates=covariates)["status"].iloc[-1] == "constant in a group"


@both_methods
def test_a_gene_missing_in_one_group_keeps_its_other_comparison(method):
    adata = simulated((10, 10, 10))
    adata.X[20:, 0] = np.nan
    eb.tl.variance_classes(adata, "group", method=method)
    assert [in_order(adata, name)["status"].iloc[0] for name in ("B vs A", "C vs A")] == ["tested", "not estimable"]


@both_methods
@pytest.mark.parametrize("kind", ["csr", "dask"])
def test_storage_changes_nothing(method, kind):
    dense, other = simulated(), simulated()
    if kind == "dask":
        other.X = pytest.importorskip("dask.array").from_array(other.X, chunks=(7, 170))
    else:
        other.X = sparse.csr_matrix(other.X)
    assert_same(table(dense, method=method), table(other, method=method))


def test_small_groups_and_strata_are_skipped():
    adata = simulated((12, 12, 2))
    with pytest.warns(EbayesWarning, match="C vs A: 2 against 12"):
        assert set(table(adata)["comparison"]) == {"B vs A"}
    adata = simulated()
    adata.obs["site"] = np.tile(np.repeat(["big", "small"], [13, 2]), 2)
    with pytest.warns(EbayesWarning, match="at least 3 samples"):
        found = table(adata, split_by="site")
    assert_same(found, table(adata[adata.obs["site"] == "big"].copy()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groupby": "age"}, "is a number"),
        ({"covariates": "pair"}, "as pairing does"),
        ({"mask_var": np.arange(600) < 5}, "variance_test"),
        ({"mask_obs": np.arange(30) < 17}, "2 against 15"),
        ({"method": "marginl"}, "Did you mean 'marginal'"),
        ({"threshold": 95}, "between 0 and 1"),
        ({"max_iter": 0}, "1 or more"),
        ({"standardize": True}, "cannot take `standardize`"),
        ({"method": "marginal", "covariates": "age"}, "cannot take `covariates`"),
        ({"method": "marginal", "start_tests": ["f", "leven"]}, "Did you mean 'levene'"),
        ({"method": "marginal", "start_tests": []}, "needs a start"),
        ({"method": "marginal", "start_classes": "label"}, "holds 'up'"),
        ({"method": "marginal", "start_classes": "all_equal"}, "two genes in each class"),
        ({"method": "marginal", "box_cox_criterion": "skewness"}, "go with"),
        ({"method": "marginal", "transform": "ln", "input_scale": "counts"}, "as they are stored"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(options, message):
    adata = simulated()
    adata.obs["age"], adata.obs["pair"] = np.linspace(20.5, 60, 30), [f"p{i % 15}" for i in range(30)]
    adata.var["label"], adata.var["all_equal"] = "up", "equal"
    with pytest.raises(ValueError, match=message):
        eb.tl.variance_classes(adata, **({"groupby": "group"} | options))
    assert not adata.uns
    assert not adata.varm


@pytest.mark.parametrize("options", [{}, {"method": "marginal", "transform": "box_cox", "start_tests": ["f", "aw"]}])
def test_results_survive_a_file_and_follow_their_genes(options, tmp_path):
    adata = simulated((10, 10, 10), 200)
    adata.obs["group"] = adata.obs["group"].map({"A": "ctrl", "B": "$IFN/b_1$", "C": "β"})
    eb.tl.variance_classes(adata, "group", reference="ctrl", **options)
    adata.write_h5ad(tmp_path / "study.h5ad")
    read, comparison = anndata.read_h5ad(tmp_path / "study.h5ad"), "$IFN/b_1$ vs ctrl"
    pd.testing.assert_frame_equal(eb.get.results(read, "variance"), eb.get.results(adata, "variance"))
    assert eb.get.model(read, "variance").summary == eb.get.model(adata, "variance").summary
    part = read[:, ::-2].copy()
    assert_same(in_order(part, comparison), in_order(adata, comparison).iloc[::-2])
    if options:
        assert len(eb.get.variance_starts(part, comparison=comparison)) == 4 * 100
    figure = eb.pl.diagnostics(part, "variance", comparison=comparison)
    figure.canvas.draw()
    assert len(figure.axes) == 4
    assert all(ax.get_xlabel() and ax.get_ylabel() for ax in figure.axes)


def test_the_spread_plot_shows_each_class():
    adata = simulated()
    found = table(adata)
    higher = found[found["variance_class"] == "higher"]
    points = eb.pl.variance_spread(adata).lines[0].get_xydata()
    np.testing.assert_array_equal(points, higher[["spread_reference", "spread_case"]])


@both_methods
def test_the_drawn_mixture_follows_its_histogram(method):
    adata = simulated(n_genes=3000, n_changed=100)
    table(adata, method=method)
    ax = eb.pl.variance_mixture(adata)
    heights, edges, _ = ax.patches[0].get_data()
    curve = np.interp((edges[:-1] + edges[1:]) / 2, *ax.lines[0].get_data())
    assert np.abs(curve - heights) @ np.diff(edges) < 0.15


def test_genes_are_drawn_in_the_users_colours():
    adata = simulated()
    adata.obs["group"], adata.uns["group_colors"] = adata.obs["group"].astype("category"), ["#111111", "#eeeeee"]
    table(adata)
    best = eb.get.results(adata, "variance")["gene"].iloc[:4].tolist()
    figure = eb.pl.variance_genes(adata, n_top=4)
    assert [ax.get_title().split("\n")[0] for ax in figure.axes] == best
    lines = eb.pl.variance_genes(adata, genes="7").lines
    cases = next(line for line in lines if line.get_color() == "#eeeeee")
    np.testing.assert_array_equal(cases.get_ydata(), adata.X[15:, 7])


def test_a_noisy_sample_is_named():
    adata = simulated()
    adata.X[20] += np.random.default_rng(1).normal(0, 2, 600)
    table(adata)
    assert [text.get_text() for text in eb.pl.variance_samples(adata).texts] == ["s20"]


def test_shuffled_labels_tell_the_two_methods_apart():
    adata = simulated((20, 20))
    table(adata)
    shuffles = eb.tl.shuffle_check(adata, "variance", n_shuffles=3)
    assert shuffles["n_calls"].max() < 0.1 * shuffles["n_calls_real"].iloc[0]
    table(adata, method="marginal")
    assert eb.tl.shuffle_check(adata, "variance", n_shuffles=3)["n_calls"].mean() > 100
