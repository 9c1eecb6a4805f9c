"""What happens to an object in a notebook, before and after a fit."""

import anndata as ad
import numpy as np
import pytest

import ebayes as eb
from studies import assert_refused, assert_same, every_tool, run, study


@pytest.mark.parametrize(("n_samples", "n_lost"), [(12, 1), (24, 1), (24, 4)])
def test_integer_donors_with_incomplete_pairs_are_not_a_slope(n_samples, n_lost):
    adata = study(n_samples)
    adata.obs["donor"] = 101 + np.arange(n_samples) // 2
    adata = adata[np.delete(np.arange(n_samples), 3 * np.arange(n_lost))].copy()
    assert_refused("moderated_t", adata, "codes or amounts", covariates="donor")


@pytest.mark.parametrize("n_samples", [12, 40, 128])
def test_integer_ages_that_repeat_by_chance_are_a_slope(n_samples):
    adata = study(n_samples)
    adata.obs["age"] = adata.obs["age"].round()
    expected = run("moderated_t", adata, covariates="age")
    adata.obs["age"] = adata.obs["age"].astype(int)
    assert_same(run("moderated_t", adata, covariates="age"), expected)


@pytest.mark.parametrize("argument", ["block", "split_by", "covariates", "layer"])
def test_values_in_place_of_a_name(argument):
    assert_refused("moderated_t", study(), f"`{argument}` takes the name", **{argument: np.ones((24, 2))})


def test_a_stratum_for_each_sample():
    assert_refused("moderated_t", study(), "stratum of its own", split_by="age")


def test_the_way_to_raw_is_shown():
    adata = study()
    adata.raw = adata
    assert_refused("moderated_t", adata, "raw.to_adata", layer="raw")
    with pytest.raises(TypeError, match=r"raw\.to_adata"):
        eb.tl.moderated_t(adata.raw, "group")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("step", ["centred", "combat", "pearson"])
def test_scanpy_residuals_are_not_taken_for_log2(step):
    import scanpy as sc

    adata = study(counts=True)
    adata.X[:, 100:] = np.random.default_rng(0).poisson(0.6, (24, 50))
    if step == "pearson":
        sc.experimental.pp.normalize_pearson_residuals(adata)
    else:
        sc.pp.log1p(adata)
        adata.X = sc.pp.combat(adata, "batch", inplace=False) if step == "combat" else adata.X - adata.X.mean(axis=0)
    assert_refused("moderated_t", adata, "Pearson" if step == "pearson" else "combat")


def test_zeros_for_missing_intensities_are_not_values():
    adata = study()
    adata.X += 15
    adata.X[0, :5] = 0
    assert_refused("moderated_t", adata, "0 for missing")


def test_genes_renamed_through_the_index_keep_their_results():
    adata = study()
    expected = run("moderated_t", adata)
    adata.var.index = "new_" + adata.var_names
    table = eb.get.results(adata, "result").sort_values("gene")
    assert table["gene"].tolist() == ("new_" + expected["gene"]).tolist()
    assert_same(table, expected)


@every_tool
def test_a_tool_runs_again_after_its_record_is_deleted(tool):
    adata = study()
    expected = run(tool, adata)
    del adata.uns["result"]
    adata.var["result_mine"] = 1.5
    assert_same(run(tool, adata), expected)
    assert (adata.var["result_mine"] == 1.5).all()


def test_what_is_left_of_two_merged_results_is_refused_and_replaced():
    parts = [study(seed=0), study(seed=1)]
    for part in parts:
        run("moderated_t", part)
    joined = ad.concat(parts, merge="same", uns_merge="same", index_unique="-")
    with pytest.raises(KeyError, match="concat"):
        eb.get.results(joined, "result")
    assert_same(run("moderated_t", joined), run("moderated_t", ad.concat(parts, index_unique="-")))


@pytest.mark.filterwarnings("ignore:::mudata")
def test_colours_of_a_mudata_object_reach_the_plots():
    import matplotlib.pyplot as plt
    from matplotlib.colors import to_hex
    from mudata import MuData

    adata = study(counts=True)
    group = adata.obs.pop("group")
    mdata = MuData({"rna": adata})
    mdata.obs["group"], mdata.uns["group_colors"] = group, ["#123456", "#abcdef"]
    eb.tl.moderated_t(mdata, "group")
    figure = eb.pl.library_sizes(mdata, "de").figure
    colors = {to_hex(line.get_color()) for ax in figure.axes for line in ax.lines}
    colors |= {to_hex(bar.get_facecolor()) for ax in figure.axes for bar in ax.patches}
    colors |= {to_hex(color) for ax in figure.axes for dots in ax.collections for color in dots.get_facecolor()}
    plt.close(figure)
    assert {"#123456", "#abcdef"} <= colors


def test_words_among_ages_are_named():
    adata = study()
    adata.obs["age"] = ["unknown", *adata.obs["age"].round(1).astype(str)[1:]]
    assert_refused("moderated_t", adata, "not numbers: 'unknown'", covariates="age")


def test_an_empty_choice_of_comparisons():
    adata = study()
    eb.tl.moderated_t(adata, "group")
    with pytest.raises(ValueError, match="`comparison` is empty"):
        eb.get.results(adata, comparison=[])


@pytest.mark.parametrize("plot", ["residual_sd", "moderation"])
def test_plots_of_the_prior_say_that_famt_has_none(plot):
    adata = study()
    eb.tl.factor_adjusted_t(adata, "group", method="famt", n_factors=1)
    with pytest.raises(ValueError, match="no variance prior"):
        getattr(eb.pl, plot)(adata, "adjusted")
