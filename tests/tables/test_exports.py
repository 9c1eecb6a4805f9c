import anndata as ad
import decoupler as dc
import numpy as np
import pandas as pd
import pytest
import scanpy as sc

import ebayes as eb

LEVELS = ["wt", "BCR/ABL", "IFN-β, 2h"]


@pytest.fixture
def study():
    """Genes 0 to 9 rise in the second level, 10 to 19 in the third, and 20 to 29 fall in both. The last is constant."""
    rng = np.random.default_rng(0)
    level, values = np.arange(24) % 3, rng.normal(8, 0.3, (24, 120))
    values[level == 1, :10] += 2
    values[level == 2, 10:20] += 2
    values[level > 0, 20:30] -= 2
    values[:, -1] = 8
    obs = {"group": pd.Categorical.from_codes(level, LEVELS), "tissue": np.repeat(["gut", "lung"], 12)}
    obs = pd.DataFrame(obs | {"dose": rng.random(24)}).rename(index=str)
    adata = ad.AnnData(values, obs=obs, var=pd.DataFrame(index=[f"g{i}" for i in range(120)]))
    eb.tl.moderated_t(adata, "group")
    return adata


def genes(start, stop):
    return {f"g{i}" for i in range(start, stop)}


@pytest.mark.parametrize("statistic", ["t", "log2fc"])
def test_statistics_are_those_of_the_table(study, statistic):
    table = eb.get.statistics(study, "de", statistic=statistic)
    assert list(table.index) == ["BCR/ABL vs wt", "IFN-β, 2h vs wt"]
    assert list(table.columns) == list(study.var_names[:-1])
    expected = eb.get.results(study, "de").pivot(index="comparison", columns="gene", values=statistic)
    np.testing.assert_array_equal(table, expected.loc[table.index, table.columns])


def test_decoupler_finds_the_planted_sets(study):
    net = pd.DataFrame({"source": np.repeat(["first", "second", "down", "none"], 10), "target": study.var_names[:40]})
    scores, _ = dc.mt.ulm(eb.get.statistics(study, "de"), net)
    assert scores.idxmax(axis=1).to_dict() == {"BCR/ABL vs wt": "first", "IFN-β, 2h vs wt": "second"}
    assert set(scores.idxmin(axis=1)) == {"down"}


def test_strata_are_rows_and_partly_tested_genes_are_reported(study):
    study.X[:12, 50] = 8
    eb.tl.moderated_t(study, "group", split_by="tissue")
    with pytest.warns(eb.EbayesWarning, match="Left out 1 genes"):
        table = eb.get.statistics(study, "de", comparison="BCR/ABL vs wt")
    assert list(table.index) == ["gut: BCR/ABL vs wt", "lung: BCR/ABL vs wt"]
    assert "g50" not in table
    assert "g50" in eb.get.statistics(study, "de", stratum="lung")
    with pytest.raises(ValueError, match="`stratum=`"):
        eb.get.rank_genes_groups(study, "de")
    export = eb.get.rank_genes_groups(study, "de", stratum="lung")
    assert export["scores"]["BCR/ABL"][0] == table.iloc[1].max()


def test_symbols_and_repeated_names(study):
    study.var["symbol"] = [None, *study.var_names[1:].str.upper()]
    table = eb.get.statistics(study, "de", gene_symbols="symbol")
    pd.testing.assert_frame_equal(table, eb.get.statistics(study, "de").iloc[:, 1:].rename(columns=str.upper))
    study.var_names = ["g1", *study.var_names[1:]]
    for export in [eb.get.statistics, eb.get.rank_genes_groups]:
        with pytest.raises(ValueError, match="unique gene names, but 'g1'"):
            export(study, "de")


def test_what_has_no_direction_is_refused(study):
    with pytest.raises(ValueError, match="Did you mean 'log2fc'"):
        eb.get.statistics(study, "de", statistic="logFC")
    eb.tl.moderated_t(study, design="~ group", term="group")
    for export in [eb.get.statistics, eb.get.rank_genes_groups]:
        with pytest.raises(ValueError, match="only an F test"):
            export(study, "de")


def test_scanpys_table_is_ours_also_from_a_file(study, tmp_path):
    study.uns["rank_genes_groups"] = eb.get.rank_genes_groups(study, "de")
    study.write_h5ad(tmp_path / "study.h5ad")
    for adata in [study, ad.read_h5ad(tmp_path / "study.h5ad")]:
        for level in LEVELS[1:]:
            theirs = sc.get.rank_genes_groups_df(adata, level).set_index("names")
            ours = eb.get.results(study, "de", comparison=f"{level} vs wt").set_index("gene").dropna()
            assert theirs["scores"].is_monotonic_decreasing
            np.testing.assert_array_equal(theirs.loc[ours.index], ours[["t", "log2fc", "pval", "padj"]])
            np.testing.assert_array_equal(theirs.loc["g119"], [0, 0, np.nan, np.nan])
        assert sc.get.rank_genes_groups_df(adata, "wt", pval_cutoff=0.99).empty


@pytest.mark.parametrize(
    ("options", "groups"),
    [
        ({"groupby": "group", "reference": "rest"}, LEVELS),
        ({"groupby": "group", "reference": "BCR/ABL", "groups": "wt"}, ["BCR/ABL", "wt"]),
        ({"groupby": "group", "contrasts": {"mine": {"wt": 1, "BCR/ABL": -1}}}, ["mine"]),
        ({"groupby": "dose"}, ["dose"]),
    ],
)
def test_groups_are_levels_where_they_can_be(study, options, groups):
    eb.tl.moderated_t(study, **options)
    study.uns["rank_genes_groups"] = eb.get.rank_genes_groups(study, "de")
    assert list(sc.get.rank_genes_groups_df(study, None).get("group", pd.Series(groups)).unique()) == groups


def test_scanpys_dot_plot_shows_the_fold_changes(study):
    study.uns["rank_genes_groups"] = eb.get.rank_genes_groups(study, "de")
    plot = sc.pl.rank_genes_groups_dotplot(study, values_to_plot="logfoldchanges", dendrogram=False, return_fig=True)
    plot.make_figure()
    shown = plot.dot_color_df
    assert [set(shown.columns[i : i + 10]) for i in (0, 10, 20)] == [genes(20, 30), genes(0, 10), genes(10, 20)]
    np.testing.assert_array_equal(shown.loc[LEVELS[1:]], eb.get.statistics(study, statistic="log2fc")[shown.columns])
    assert not shown.loc["wt"].any()


def test_scanpys_heat_map_shows_the_top_genes(study):
    study.uns["rank_genes_groups"] = eb.get.rank_genes_groups(study, "de")
    axes = sc.pl.rank_genes_groups_heatmap(study, groups=LEVELS[1:], dendrogram=False, show=False)
    assert {label.get_text() for label in axes["heatmap_ax"].get_xticklabels()} == genes(0, 20)
