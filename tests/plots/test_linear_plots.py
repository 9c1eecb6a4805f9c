"""The plots of moderated tests show the stored numbers, and can be read."""

import pickle
from itertools import combinations

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from mudata import MuData
from scipy import integrate, stats

import ebayes as eb
from ebayes._messages import EbayesWarning

LEVELS = ["_ctrl", r"$\bad{ 5$"]


def simulated(n=8, n_genes=300):
    rng = np.random.default_rng(0)
    values = rng.uniform(4, 12, n_genes) + rng.normal(size=(n, n_genes)) * rng.lognormal(-1, 0.4, n_genes)
    values[n // 2 :, :40] += rng.normal(0, 2, 40)
    obs = pd.DataFrame({"group": pd.Categorical(np.repeat(LEVELS, n // 2), LEVELS)}, index=[f"s{i}" for i in range(n)])
    var = pd.DataFrame({"symbol": [rf"_$\x{i}$" for i in range(n_genes)]}, index=[f"g{i}" for i in range(n_genes)])
    return ad.AnnData(values, obs=obs, var=var)


@pytest.fixture
def adata():
    adata = simulated()
    adata.X[:, -1] = 5
    adata.X[0, 50:90] = np.nan
    eb.tl.moderated_t(adata, "group")
    return adata


def by_gene(adata):
    return eb.get.results(adata, details=True).set_index("gene").loc[adata.var_names].dropna(subset="t")


def points(*lines):
    return sorted(map(tuple, np.vstack([line.get_xydata() for line in lines])))


def legend_of(ax):
    return [text.get_text().replace(r"\$", "$") for text in ax.get_legend().get_texts()]


def assert_labels_are_clear(ax, n_labels):
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts if text.get_visible()]
    assert len(boxes) == n_labels
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_volcano_and_mean_difference_draw_the_table(adata):
    table = by_gene(adata)
    ax = eb.pl.volcano(adata, fdr=0.1)
    np.testing.assert_allclose(points(*ax.lines[:3]), sorted(zip(table.log2fc, -np.log10(table.pval), strict=True)))
    counts = eb.get.calls(adata, fdr=0.1, counts=True).iloc[0]
    assert legend_of(ax)[1:] == [f"Down ({counts['down']})", f"Up ({counts['up']})"]
    assert [text.get_text() for text in ax.texts] == eb.get.results(adata, n_top=10)["gene"].tolist()
    ax = eb.pl.mean_difference(adata, genes=["g3", "g299"])
    np.testing.assert_allclose(points(*ax.lines[:3]), sorted(zip(table["mean"], table.log2fc, strict=True)))
    assert [text.xy for text in ax.texts] == [tuple(table.loc["g3", ["mean", "log2fc"]])]


@pytest.mark.parametrize("plot", [eb.pl.volcano, eb.pl.mean_difference])
def test_labels_never_overlap_whatever_the_size(adata, plot):
    ax = plot(adata, n_top=25, gene_symbols="symbol")
    assert ax.texts[0].get_text().startswith(r"_\$\x")
    assert_labels_are_clear(ax, 25)
    assert ax.get_legend().get_window_extent().y1 <= ax.xaxis.label.get_window_extent().y0
    ax.figure.set(size_inches=(4.5, 4), dpi=150)
    assert_labels_are_clear(pickle.loads(pickle.dumps(ax)), 25)


def test_labels_without_room_are_hidden_and_the_best_kept(adata):
    ax = eb.pl.volcano(adata, n_top=80, ax=plt.subplots(figsize=(2, 2))[1])
    ax.figure.canvas.draw()
    shown = [text.get_visible() for text in ax.texts]
    assert all(shown[:5])
    assert not all(shown)
    assert_labels_are_clear(ax, sum(shown))


def test_p_values_that_underflow_are_drawn_at_their_true_height():
    adata = simulated(n=400)
    adata.X[200:, :3] += [50, 500, 5000]
    eb.tl.moderated_t(adata, "group", input_scale="as_is")
    top = eb.get.results(adata, n_top=3)
    assert (top["pval"] == 0).all()
    for text, t, df in zip(eb.pl.volcano(adata, n_top=3).texts, top["t"], top["df"], strict=True):
        at_t = stats.t.logpdf(t, df)
        ratio = integrate.quad(lambda u, t=t, df=df, at_t=at_t: t * np.exp(stats.t.logpdf(t * u, df) - at_t), 1, 2)[0]
        assert text.xy[1] == pytest.approx(-(at_t + np.log(2 * ratio)) / np.log(10), rel=1e-6)


def test_residual_sd_shows_the_prior_and_its_outliers():
    adata = simulated(n_genes=1000)
    adata.X[:, 100] += 20 * np.resize([1, -1], 8)
    adata.var["peptides"] = np.arange(1000.0) % 17 + 1
    eb.tl.moderated_t(adata, "group", trend="peptides", robust=True)
    ax, table = eb.pl.residual_sd(adata), by_gene(adata)
    assert ax.get_xlabel() == "peptides"
    assert table.loc["g100", "sd"] in ax.lines[1].get_ydata()
    np.testing.assert_allclose(points(ax.lines[2]), sorted(zip(adata.var["peptides"], table.sd_prior, strict=True)))


@pytest.mark.parametrize("statistic", ["t", "pval"])
def test_moderation_pairs_the_two_tests(adata, statistic):
    pair = by_gene(adata)[[f"{statistic}_ordinary", statistic]]
    ordinary, moderated = (patch.get_data() for patch in eb.pl.moderation(adata, statistic=statistic).patches)
    np.testing.assert_array_equal(ordinary.edges, moderated.edges)
    for drawn, values in zip((ordinary, moderated), pair.to_numpy().T, strict=True):
        assert drawn.values.sum() == 299
        np.testing.assert_array_equal(drawn.values[1:-1], np.histogram(values, drawn.edges[1:-1])[0])
    drawn = eb.pl.moderation(adata, statistic=statistic, kind="scatter").lines[0].get_xydata()
    np.testing.assert_allclose(drawn, pair if statistic == "t" else -np.log10(pair))


def test_qq_keeps_each_genes_tail_probability_on_unequal_df(adata):
    table = by_gene(adata)
    assert table["df"].nunique() == 2
    x, y = eb.pl.t_qq(adata).lines[0].get_xydata().T
    common = stats.t(table["df"].median())
    np.testing.assert_allclose(common.cdf(x), (np.arange(299) + 0.5) / 299, rtol=1e-6)
    np.testing.assert_allclose(common.cdf(y), np.sort(stats.t.cdf(table["t"], table["df"])), rtol=1e-6)


def test_gene_values_use_the_fitted_labels_and_scanpys_colours(adata):
    adata.uns["group_colors"] = ["#111111", "#999999"]
    ax = eb.pl.gene_values(adata[::-1], genes="g50")
    assert [line.get_color() for line in ax.lines] == ["#111111", "#999999"]
    np.testing.assert_allclose(np.concatenate([line.get_ydata() for line in ax.lines]), adata.X[1:, 50])
    ax.figure.canvas.draw()
    titles = [panel.get_title() for panel in eb.pl.gene_values(adata, n_top=3).axes]
    assert titles == eb.get.results(adata, n_top=3)["gene"].tolist()
    assert eb.pl.gene_values(adata, genes="g299").get_title() == "g299 (constant)"
    with pytest.raises(ValueError, match="one gene on the `ax`"):
        eb.pl.gene_values(adata, ax=ax)


@pytest.mark.filterwarnings("ignore:From 0.4:FutureWarning", "ignore:The inplace keyword")
def test_gene_values_against_a_column_of_the_mudata_object():
    mdata = MuData({"rna": simulated()})
    mdata.obs["dose"] = np.arange(8) / 2
    mdata.obs["site"] = ["x", "y", None, "x"] * 2
    eb.tl.moderated_t(mdata, "dose")
    np.testing.assert_array_equal(eb.pl.gene_values(mdata, n_top=1).lines[0].get_xdata(), mdata.obs["dose"])
    assert [len(line.get_ydata()) for line in eb.pl.gene_values(mdata, n_top=1, groupby="site").lines] == [4, 2]


def test_sample_weights_are_those_in_obs(adata):
    with pytest.raises(ValueError, match="estimate_weights=True"):
        eb.pl.sample_weights(adata)
    eb.tl.moderated_t(adata, "group", estimate_weights=True)
    ax = eb.pl.sample_weights(adata)
    np.testing.assert_allclose([y for _, y in points(*ax.lines[:2])], adata.obs["de_weight"])
    assert legend_of(ax) == LEVELS


@pytest.mark.parametrize("tool", ["moderated_t", "patterns", "variance_classes", "factor_adjusted_t"])
def test_hits_count_each_stratum_and_list_those_skipped(leukemia, tool):
    adata = leukemia[:, :1000].copy()
    adata.obs["site"] = np.resize(["north", "south"], 128)
    adata.obs.loc[adata.obs_names[:3], "site"] = "west"
    with pytest.warns(EbayesWarning, match="west"):
        getattr(eb.tl, tool)(adata, "lineage", split_by="site", key_added="result")
    ax = eb.pl.hits(adata, "result", fdr=0.2)
    expected = eb.get.results(adata, "result", fdr=0.2)["stratum"].value_counts()[["north", "south"]]
    assert np.sum([bars.datavalues for bars in ax.containers], axis=0).tolist() == expected.tolist()
    assert [text.get_text() for text in ax.get_yticklabels()] == ["north", "south", "west"]
    assert ax.texts[-1].get_text() == "skipped"


def test_the_page_of_checks_suits_the_fit(adata):
    def page(adata, key="de"):
        figure = eb.pl.diagnostics(adata, key)
        figure.draw_without_rendering()
        assert all(ax.get_xlabel() for ax in figure.axes)
        return [ax.get_ylabel() for ax in figure.axes]

    counts = eb.datasets.simulated_counts(8, 500)
    eb.tl.moderated_t(counts, "condition", estimate_weights=True)
    assert page(counts)[::5] == [eb.pl.voom_trend(counts).get_ylabel(), "Weight (1 is typical)"]

    adata.var["sd"] = eb.get.results(adata, details=True).set_index("gene")["sd"]
    eb.tl.moderated_t(adata, summaries={"t": "de_t", "sd": "sd", "df": 6}, key_added="short")
    assert page(adata, "short")[1:] == ["Genes", "Moderated t", "Genes"]
    with pytest.raises(ValueError, match="from summaries"):
        eb.pl.volcano(adata, "short")

    adata.obs["three"] = list("abcabcab")
    eb.tl.moderated_t(adata, design="~ three", term="three")
    assert page(adata) == ["Residual SD (log2)", "Genes"]
    with pytest.raises(ValueError, match="only an F test"):
        eb.pl.volcano(adata)


@pytest.mark.parametrize("method", ["moderated", "famt"])
def test_factor_adjusted_results_are_plotted_too(leukemia, method):
    adata = leukemia[::3, :500].copy()
    eb.tl.factor_adjusted_t(adata, "lineage", method=method, n_factors=2)
    table = eb.get.results(adata, "adjusted")
    assert eb.pl.volcano(adata, "adjusted").texts[0].get_text() == table["gene"].iloc[0]
    np.testing.assert_allclose(eb.pl.t_qq(adata, "adjusted").lines[0].get_ydata(), np.sort(table["t"]))
    drawn = eb.pl.pvalue_histogram(adata, "adjusted").patches[0].get_data()
    np.testing.assert_array_equal(drawn.values, np.histogram(table["pval"], drawn.edges)[0])


def test_a_saved_result_gives_the_same_picture(adata, tmp_path):
    adata.write_h5ad(tmp_path / "saved.h5ad")
    pictures = []
    for source in (adata, ad.read_h5ad(tmp_path / "saved.h5ad")):
        canvas = eb.pl.volcano(source, gene_symbols="symbol").figure.canvas
        canvas.draw()
        pictures.append(np.array(canvas.buffer_rgba()))
    np.testing.assert_array_equal(*pictures)


def test_an_error_leaves_no_empty_figure(adata):
    for options in ({"comparison": "other"}, {"genes": "absent"}, {"gene_symbols": "absent"}):
        with pytest.raises(KeyError, match=r"absent|other"):
            eb.pl.volcano(adata, **options)
    assert not plt.get_fignums()


@pytest.mark.parametrize("font_size", [10, 14])
def test_long_names_neither_squeeze_the_plot_nor_leave_the_figure(font_size):
    adata = simulated(n=24)
    adata.obs["group"] = [f"treated with compound number {i % 8} for two hours" for i in range(24)]
    eb.tl.moderated_t(adata, "group", estimate_weights=True)
    with plt.rc_context({"font.size": font_size}):
        for ax in (eb.pl.sample_weights(adata), eb.pl.gene_values(adata, n_top=1), eb.pl.hits(adata)):
            ax.figure.draw_without_rendering()
            assert min(ax.bbox.size) / ax.figure.dpi > 2
            assert all(ax.figure.bbox.contains(*corner) for corner in ax.get_tightbbox().corners())
