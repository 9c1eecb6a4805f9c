"""Gene-set tests through the public functions."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import special

import ebayes as eb
from reference import STORED, assert_close, read_study, read_table

LINEAR = STORED / "linear"
LONG = pd.read_csv(LINEAR / "inputs/gene_sets.csv", keep_default_na=False).set_axis(["source", "target"], axis=1)
SETS = {name: list(genes) for name, genes in LONG.groupby("source", sort=False)["target"]}
FORMS = [{}, {"ranks": True}, {"correlation": "estimate"}, {"method": "self_contained"}]


def study(name="expr"):
    adata = read_study(LINEAR / f"inputs/{name}.csv", LINEAR / f"inputs/{name}_samples.csv")
    adata.layers["w"] = read_table(LINEAR / "inputs/expr_weights.csv").to_numpy().T
    return adata


def fitted(adata=None, **options):
    return eb.tl.moderated_t(study() if adata is None else adata, "cond", covariates="x", copy=True, **options)


def table(adata, sets=SETS, **options):
    eb.tl.gene_sets(adata, "de", sets, **options)
    return eb.get.results(adata, "gene_sets").set_index("gene_set").sort_index(kind="stable")


@pytest.mark.parametrize(
    ("case", "fit_options", "options"),
    [
        ("camera", {}, {}),
        ("camera", {"min_log2fc": 0.5, "alternative": "greater"}, {}),
        ("camera_estimated", {}, {"correlation": "estimate"}),
        ("camera_ranks", {}, {"ranks": True}),
        ("camera_weights_trend", {"weights": "w", "trend": True}, {}),
        ("camera_preranked", {}, {"statistic": "de_t"}),
        ("camera_preranked_ranks", {}, {"statistic": "rounded", "ranks": True}),
    ],
)
def test_competitive_tests_match_camera(case, fit_options, options):
    adata = fitted(**fit_options)
    adata.var["rounded"] = adata.var["de_t"].round(1)
    found, expected = table(adata, **options), read_table(LINEAR / f"cases/{case}.csv").sort_index()
    assert_close(found[["pval", "padj"]], expected[["p", "p_BH"]], relative=True)
    assert_close(found["correlation"], expected.get("correlation", 0.01))
    assert found["n_genes"].tolist() == expected["size"].tolist()
    assert found["direction"].tolist() == expected["direction"].str.lower().tolist()


@pytest.mark.parametrize(("case", "weights"), [("fry", None), ("fry_weights", "w")])
def test_the_self_contained_test_is_near_fry_and_equal_for_one_gene(case, weights):
    found, expected = (
        table(fitted(weights=weights), method="self_contained"),
        read_table(LINEAR / f"cases/{case}.csv").sort_index(),
    )
    assert_close(found.loc["single", "pval"], expected.loc["single", "p"], relative=True)
    assert_close(special.ndtri(found["pval"] / 2), special.ndtri(expected["p"] / 2), 0.15)
    assert found["direction"].tolist() == expected["direction"].str.lower().tolist()


@pytest.mark.parametrize("options", FORMS)
@pytest.mark.parametrize("fit_options", [{}, {"weights": "w"}, {"block": "batch", "correlation": 0.2}])
def test_order_of_samples_and_genes_has_no_say(fit_options, options):
    adata, rng = study("expr_missing" if fit_options else "expr"), np.random.default_rng(0)
    rows, columns = rng.permutation(12), rng.permutation(300)
    expected = table(fitted(adata, **fit_options), **options)["t"]
    assert_close(table(fitted(adata[rows, columns].copy(), **fit_options), **options)["t"], expected, 1e-6)
    assert_close(table(fitted(adata, **fit_options)[rows, columns].copy(), **options)["t"], expected)


@pytest.mark.parametrize("options", FORMS)
def test_the_other_reference_and_negative_weights_mirror_the_result(options):
    expected = table(fitted(), **options)["t"]
    assert_close(table(fitted(reference="trt"), **options)["t"], -expected)
    assert_close(table(fitted(), LONG.assign(weight=-0.3), **options)["t"], -expected)


@pytest.mark.parametrize("options", FORMS)
def test_signs_let_a_mixed_set_be_found(options):
    adata = study()
    signs = np.resize([1, -1], 20)
    adata.X[:, 200:220] += np.outer(adata.obs["cond"] == "trt", signs) * 0.6
    genes = adata.var_names[200:220]
    found = table(fitted(adata), {"signed": dict(zip(genes, signs, strict=True)), "plain": genes}, **options)
    assert found.loc["signed", "pval"] < 0.002 < 0.1 < found.loc["plain", "pval"]


@pytest.mark.parametrize("options", FORMS)
def test_genes_that_were_not_tested_take_no_part(options):
    adata, mask = study(), np.arange(300) % 7 > 0
    expected = table(fitted(adata[:, mask].copy()), **options)
    adata.X[:, ~mask] = 5
    pd.testing.assert_frame_equal(table(fitted(adata), **options), expected)


def test_every_spelling_of_the_sets_gives_the_same_table():
    adata = fitted()
    expected = table(adata)
    adata.var["entrez"] = np.arange(1, 301)
    numbered = {name: [int(gene[1:]) for gene in genes] for name, genes in SETS.items()}
    repeated = {name: (*genes, genes[0], "unknown", None) for name, genes in SETS.items()}
    for sets, options in (LONG.astype("category"), {}), (repeated, {}), (numbered, {"gene_symbols": "entrez"}):
        pd.testing.assert_frame_equal(table(adata, sets, **options), expected)


def test_a_symbol_brings_in_all_its_rows_and_small_sets_do_not_count():
    adata = fitted()
    adata.var["symbol"] = np.repeat([f"S{i}" for i in range(100)], 3)
    found = table(adata, {"a": ["S1", "S2"], "b": ["S3"], "c": []}, gene_symbols="symbol", min_size=4)
    assert found["n_genes"].tolist() == [6, 3, 0]
    assert found["status"].tolist() == ["tested", "too few genes", "too few genes"]
    assert_close(found["padj"], found["pval"])


def test_a_series_is_matched_by_name():
    adata = fitted()
    expected = table(adata, statistic="de_t")
    bare = study()
    eb.tl.gene_sets(bare, None, SETS, statistic=adata.var["de_t"].sort_values())
    assert_close(eb.get.results(bare, "gene_sets").set_index("gene_set").sort_index()["t"], expected["t"])


@pytest.mark.parametrize("options", FORMS)
def test_each_stratum_and_comparison_is_its_own_family(options):
    adata = study()
    eb.tl.moderated_t(adata, "group", split_by="cond")
    found = table(adata, **options).query("stratum == 'trt' and comparison == 'C vs A'")
    alone = eb.tl.moderated_t(adata, "group", groups="C", mask_obs=adata.obs["cond"] == "trt", copy=True)
    assert_close(found[["t", "padj"]], table(alone, **options)[["t", "padj"]])


@pytest.mark.parametrize("options", FORMS)
def test_counts_are_tested_with_their_voom_weights(options):
    adata = eb.datasets.simulated_counts(8, 1500)
    eb.tl.moderated_t(adata, "condition")
    gene = eb.get.results(adata, details=True).iloc[300]
    found = table(adata, {"up": adata.var_names[adata.var["true_log2fc"] > 0], "one": [gene["gene"]]}, **options)
    assert found.loc["up", "pval"] < 1e-3
    assert found.loc["up", "direction"] == "up"
    if "method" in options:
        assert_close(found.loc["one", "t"], gene["t_ordinary"])


@pytest.mark.filterwarnings("ignore:.*[Zz]arr")
@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_results_survive_a_file_and_follow_their_genes(kind, tmp_path):
    adata, name = fitted(), "IL-2/STAT5 $x$"
    eb.tl.gene_sets(adata, "de", {name: SETS["shifted"], "empty": []})
    getattr(adata, f"write_{kind}")(tmp_path / f"a.{kind}")
    saved = getattr(anndata, f"read_{kind}")(tmp_path / f"a.{kind}")[:5, ::-1]
    pd.testing.assert_frame_equal(eb.get.results(saved, "gene_sets"), eb.get.results(adata, "gene_sets"))
    assert "2 sets among 300 genes" in str(eb.get.model(saved, "gene_sets"))
    genes = eb.get.set_genes(saved)
    assert genes["gene"].tolist() == adata.var.loc[SETS["shifted"], "de_t"].sort_values(ascending=False).index.tolist()
    ax = eb.pl.barcode(saved, gene_set=name)
    assert_close(sorted(bar[0, 0] for bar in ax.collections[0].get_segments()), np.sort((300 - genes["rank"]) / 299))
    assert ax.get_title().startswith(r"IL-2/STAT5 \$x\$")
    assert ax.lines[0].get_ydata()[-1] > 2


@pytest.mark.parametrize(
    ("sets", "options", "error", "message"),
    [
        (["g001"], {}, TypeError, "For one set"),
        ({"a": "g001"}, {}, TypeError, "list of gene names"),
        ({"a": ["TP53"]}, {}, ValueError, "None of the genes.*gene_symbols"),
        ({"a": ["G001"]}, {}, ValueError, "another case"),
        (LONG.set_axis(["a", "b"], axis=1), {}, KeyError, "rename them"),
        (LONG.assign(weight=np.nan), {}, ValueError, "missing or infinite"),
        (SETS, {"correlation": np.nan}, ValueError, "or 'estimate'"),
        (SETS, {"method": "self_contained", "ranks": True}, ValueError, "belong to"),
        (SETS, {"statistic": "de_t", "correlation": "estimate"}, ValueError, "no residuals"),
        (SETS, {"comparison": "ctl vs trt"}, ValueError, "trt vs ctl"),
        (SETS, {"min_size": 100}, ValueError, "No set has 100"),
        (SETS, {"key_added": "de"}, ValueError, "replace the fit"),
    ],
)
def test_bad_input_writes_nothing(sets, options, error, message):
    adata = fitted()
    with pytest.raises(error, match=message):
        eb.tl.gene_sets(adata, "de", sets, **options)
    assert list(adata.uns) == ["de"]


def test_residuals_need_the_samples_and_values_of_the_fit():
    adata = fitted()
    with pytest.raises(ValueError, match="no longer has 's01'"):
        table(adata[1:].copy(), method="self_contained")
    adata.X[0, 0] += 1
    with pytest.raises(ValueError, match="have changed"):
        table(adata, correlation="estimate")


def test_fits_without_plain_residuals_take_only_the_competitive_test():
    adata = study()
    adata.var["probe"] = (np.arange(300) // 2).astype(str)
    eb.tl.moderated_t(adata, "cond", spots="probe", correlation=0.3)
    eb.tl.factor_adjusted_t(adata, "cond", n_factors=1)
    for key, reason in ("de", "`spots`"), ("adjusted", "factors have absorbed"):
        expected = table(adata, statistic=f"{key}_t", ranks=True)["t"]
        eb.tl.gene_sets(adata, key, SETS, ranks=True)
        assert_close(eb.get.results(adata, "gene_sets").set_index("gene_set").sort_index()["t"], expected)
        with pytest.raises(ValueError, match=reason):
            eb.tl.gene_sets(adata, key, SETS, method="self_contained")
