"""Counts through the tools and the `pp` steps."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ebayes as eb
import trials
from reference import STORED, assert_close, cases, public, public_study, read_study, read_table

LINEAR = STORED / "linear"
UNFILTERED = eb.Counts(filter=False, span=0.5)
COLUMNS = ["log2fc", "se", "t", "df", "pval", "padj"]


def stored(name):
    case = cases(LINEAR)[name]
    adata = read_study(LINEAR / "inputs" / f"{case['input']}.csv", LINEAR / "inputs" / f"{case['input']}_samples.csv")
    return adata, read_table(LINEAR / case["file"]) if "file" in case else None, case.get("scalars")


def table(adata, *arguments, **options):
    """The moderated t's results for the first comparison, in the order of the genes."""
    fitted = eb.tl.moderated_t(adata, *arguments, copy=True, **options)
    found = eb.get.results(fitted, "de", comparison=eb.get.model(fitted).contrasts.columns[0], details=True)
    return found.set_index("gene").loc[adata.var_names]


@pytest.fixture
def adata():
    """Low counts, with structural zeros and all-zero genes."""
    return stored("voomlmfit")[0]


@pytest.mark.parametrize(("name", "options"), [("voomlmfit", {}), ("voomlmfit_additive", {"covariates": "batch"})])
def test_moderated_t_matches_voomlmfit(name, options):
    adata, expected, scalars = stored(name)
    found = table(adata, "group", counts=UNFILTERED, **options)
    has_counts = adata.X.any(axis=0)
    assert set(found["status"][~has_counts]) == {"all zero"}
    found, expected = found[has_counts], expected[has_counts]
    assert_close(found[["log2fc", "sd", "df_residual"]], expected[["coef:group[T.B]", "sigma", "df_residual"]])
    assert_close(found["t"], expected["t:group[T.B]"], 1e-4)
    assert_close(found["pval"], expected["p:group[T.B]"], 2e-3, relative=True)
    assert_close(found["df_prior"], scalars["df_prior"], 5e-4)


def test_block_matches_voomlmfit():
    adata, expected, scalars = stored("voomlmfit_block")
    eb.tl.moderated_t(adata, "group", block="subject", counts=UNFILTERED)
    # R stops each gene's estimate of the correlation early.
    assert eb.get.model(adata).correlation == pytest.approx(scalars["correlation"], abs=1e-4)
    assert_close(adata.var["de_t_B_vs_A"], expected["t:group[T.B]"].where(adata.X.any(axis=0)), 1e-4)


@pytest.mark.parametrize("name", ["voomlmfit_sample_weights", "voomlmfit_block_sample_weights"])
def test_sample_weights_are_near_those_of_one_pass_in_r(name):
    adata, expected, scalars = stored(name)
    block = "subject" if "correlation" in scalars else None
    found = table(adata, "group", block=block, estimate_weights=True, counts=UNFILTERED)
    eb.tl.moderated_t(adata, "group", block=block, estimate_weights=True, counts=UNFILTERED)
    np.testing.assert_allclose(adata.obs["de_weight"], scalars["sample_weights"], rtol=0.15)
    assert found["t"].corr(expected["t:group[T.B]"]) > 0.999


def test_sample_weights_and_block_follow_the_two_rounds_of_voomlmfit(adata):
    adata = adata[:, adata.X.any(axis=0)].copy()
    counts, design, blocks = adata.X, pd.get_dummies(adata.obs["group"]), adata.obs["subject"]
    voom = eb.stats.voom(counts, design, sizes=counts.sum(axis=1) * eb.stats.scale_factors(counts), span=0.5)
    for _ in range(2):
        values = voom.values
        quality = eb.stats.sample_weights(values, design).weights
        rho = eb.stats.consensus_correlation(values, design, blocks, weights=quality).consensus
        model = eb.stats.linear_model(design, [-1, 1, 0], blocks=blocks, correlation=rho)
        voom = voom.refit(model, quality)
    expected = eb.stats.fit_linear(values, model, weights=quality)
    found = table(adata, "group", block="subject", estimate_weights=True, counts=UNFILTERED)
    assert_close(found["log2fc"], expected.estimate[:, 0], 1e-6)
    assert_close(found["sd"] ** 2, expected.variance, 1e-6)


@pytest.mark.parametrize(
    ("name", "counts", "tolerance"),
    [
        ("gse60450_voom", eb.Counts(span=0.5, structural_zeros=False), 1e-8),
        ("gse60450_voom_adaptive_span", eb.Counts(structural_zeros=False), 1e-8),
        ("gse60450_voomlmfit", eb.Counts(span=0.5), 1e-4),
    ],
)
def test_mammary_data_match_r(name, counts, tolerance):
    adata, folder = public_study("mammary"), public("reference", "linear", "public")
    case = cases(folder)[name]
    expected, scalars = read_table(folder / case["file"]), case["scalars"]
    eb.tl.moderated_t(adata, "group", reference="basal.lactate", groups="basal.pregnant", counts=counts)
    t, model = adata.var["de_t"].dropna(), eb.get.model(adata)
    assert t.index.tolist() == expected.index.tolist()
    assert len(t) == 15_969
    assert_close(t, expected["t:basal_pregnant_v_lactate"], tolerance)
    assert_close(model.library_sizes, scalars["lib_size"])
    assert_close(model.scale_factors, scalars["norm_factors"])
    assert (adata.var["de_padj"] <= 0.05).sum() == scalars["n_BH_0.05"]


def test_steps_match_edger():
    adata, expected, _ = stored("filter_by_expr")
    calls = {
        "group": {"groupby": "group"},
        "design": {"design": "~ group + batch"},
        "none": {},
        "strict": {"groupby": "group", "min_count": 50, "min_total": 600},
    }
    for name, options in calls.items():
        eb.pp.filter_by_expression(adata, **options)
        np.testing.assert_array_equal(adata.var["expressed"], expected[f"keep:{name}"])

    scalars = stored("norm_factors_counts")[2]
    for method in ["TMM", "TMMwsp", "upperquartile", "RLE"]:
        eb.pp.scale_factors(adata, method.lower())
        assert_close(adata.obs[f"{method.lower()}_factor"], scalars[method])
        assert_close(adata.obs[f"{method.lower()}_library_size"], scalars["lib_size"])

    _, expected, scalars = stored("log_cpm")
    eb.pp.log_cpm(adata)
    assert_close(adata.layers["log_cpm"][[0, 2, 11]].T, expected)
    assert_close(adata.layers["log_cpm"].sum(axis=1), scalars["column_sums"])

    expected, has_counts = stored("voom")[1], adata.X.any(axis=0)
    eb.pp.voom(adata, "group", counts=eb.Counts(filter=False, span=0.5, structural_zeros=False))
    assert_close(adata.layers["voom"][0, has_counts], expected["log_cpm:s01"][has_counts])
    assert_close(adata.layers["voom_weights"][2, has_counts], expected["weight:s03"][has_counts])


@pytest.mark.parametrize("options", [{}, {"covariates": "batch"}, {"block": "subject"}])
@pytest.mark.parametrize("estimate_weights", [False, True])
def test_voom_layer_gives_the_result_of_the_counts(adata, options, estimate_weights):
    expected = table(adata, "group", estimate_weights=estimate_weights, **options)
    eb.pp.voom(adata, "group", estimate_weights=estimate_weights, **options)
    assert adata.layers["voom_structural"].nnz > 50
    assert_close(table(adata, "group", layer="voom", **options)[COLUMNS], expected[COLUMNS], 1e-6)


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
@pytest.mark.filterwarnings("ignore:Writing zarr v2", "ignore:zarr v3 autosharding", "ignore:Consolidated metadata")
def test_voom_layer_and_settings_survive_a_file(adata, tmp_path, suffix):
    eb.pp.voom(adata, "group")
    eb.tl.moderated_t(adata, "group", counts=eb.Counts(scaling=None, span=0.5), key_added="first")
    getattr(adata, f"write_{suffix}")(tmp_path / f"study.{suffix}")
    again = getattr(ad, f"read_{suffix}")(tmp_path / f"study.{suffix}")
    assert_close(table(again, "group", layer="voom")[COLUMNS], table(adata, "group")[COLUMNS], 1e-6)
    assert eb.Counts(**eb.get.model(again, "first").arguments["counts"]) == eb.Counts(scaling=None, span=0.5)


def test_sample_weights_multiply_those_of_a_voom_layer(adata):
    eb.pp.voom(adata, "group")
    adata.obs["quality"] = np.linspace(0.5, 2, adata.n_obs)
    adata.layers["both"] = adata.layers["voom_weights"] * adata.obs[["quality"]].to_numpy()
    found, expected = (table(adata, "group", layer="voom", weights=name) for name in ("quality", "both"))
    assert_close(found[COLUMNS], expected[COLUMNS], 1e-6)


def test_voom_layer_is_refused_without_its_companions(adata):
    eb.pp.voom(adata, "group")
    del adata.layers["voom_structural"]
    with pytest.raises(KeyError, match=r"'voom_structural'.*Run `pp.voom` again"):
        eb.tl.moderated_t(adata, "group", layer="voom")


def test_steps_can_be_run_again(adata):
    eb.pp.voom(adata, "group")
    eb.pp.voom(adata, "batch")
    assert_close(table(adata, "batch", layer="voom")[COLUMNS], table(adata, "batch")[COLUMNS], 1e-6)


def test_log_cpm_layer_gives_limma_trend(adata):
    expected = table(adata, "group", counts=eb.Counts(voom=False))
    eb.pp.filter_by_expression(adata, "group")
    eb.pp.log_cpm(adata, mask_var="expressed")
    assert_close(table(adata, "group", layer="log_cpm")[COLUMNS], expected[COLUMNS])
    assert expected["sd_prior"].nunique() > 100


def test_all_zero_genes_are_constant_in_log_cpm(adata):
    eb.pp.log_cpm(adata)
    assert np.ptp(adata.layers["log_cpm"][adata.X == 0]) == 0


@pytest.mark.parametrize("counts", [None, eb.Counts(filter=False), eb.Counts(filter=False, scaling="upperquartile")])
def test_all_zero_genes_and_samples_change_nothing(adata, counts):
    padded = ad.AnnData(
        np.pad(adata.X, ((1, 0), (100, 0))),
        obs=pd.concat([adata.obs[:1].rename(index={"s01": "empty"}), adata.obs]),
        var=pd.DataFrame(index=[*(f"zero{i}" for i in range(100)), *adata.var_names]),
    )
    with pytest.warns(eb.EbayesWarning, match="'empty'"):
        found = table(padded, "group", counts=counts)
    assert set(found["status"][:100]) == {"all zero"}
    assert_close(found[100:][[*COLUMNS, "lods"]], table(adata, "group", counts=counts)[[*COLUMNS, "lods"]], 1e-10)


def test_order_and_storage_change_nothing(adata):
    rng = np.random.default_rng(0)
    shuffled = adata[rng.permutation(adata.n_obs), rng.permutation(adata.n_vars)].copy()
    shuffled.X = sparse.csr_matrix(shuffled.X, dtype=np.float32)
    options = {"covariates": "batch", "estimate_weights": True}
    found = table(shuffled, "group", **options).loc[adata.var_names]
    assert_close(found[COLUMNS], table(adata, "group", **options)[COLUMNS], 1e-6)


def test_blocks_of_genes_change_nothing():
    adata = eb.datasets.simulated_counts(40, 6000)
    adata.X[:20, ::50] = 0
    counts, design = adata.X[:, eb.stats.filter_by_expression(adata.X, groups=adata.obs["condition"]).keep], np.eye(2)
    design = design[adata.obs["condition"].cat.codes]
    whole = eb.stats.voom(counts, design, sizes=counts.sum(axis=1) * eb.stats.scale_factors(counts))
    expected = eb.stats.fit_linear(whole.values, eb.stats.linear_model(design, [-1, 1]))
    found = table(adata, "condition").query("status == 'tested'")
    assert_close(found[["log2fc", "sd"]], np.column_stack([expected.estimate, np.sqrt(expected.variance)]))


def test_filtered_genes_keep_their_row(adata):
    eb.pp.filter_by_expression(adata, "group")
    found = table(adata, "group")
    np.testing.assert_array_equal(found["status"] == "tested", adata.var["expressed"])
    assert set(found.loc[found["t"].isna(), "status"]) == {"low counts", "all zero"}


def test_size_factors_and_offsets_replace_the_scale_factors(adata):
    expected = table(adata, "group", counts=eb.Counts(scaling="rle"))[COLUMNS]
    eb.pp.filter_by_expression(adata, "group")
    eb.pp.scale_factors(adata, "rle", mask_var="expressed")
    adata.obs["size"] = adata.obs["rle_effective_size"] / 12345
    adata.layers["offsets"] = np.log(adata.obs[["size"]].to_numpy()) + np.linspace(-3, 3, adata.n_vars)
    for counts in (eb.Counts(size_factors="size"), eb.Counts(offsets="offsets")):
        assert_close(table(adata, "group", counts=counts)[COLUMNS], expected, 1e-6)


def test_offsets_remove_a_change_of_length():
    adata = eb.datasets.simulated_counts(12, 500, share_planted=0)
    longer = np.outer(adata.obs["condition"] == "stim", np.arange(500) < 50)
    adata.layers["offsets"] = np.log(adata.X.sum(axis=1, keepdims=True)) + np.log(4) * longer
    adata.X = adata.X * np.where(longer, 4, 1)
    assert table(adata, "condition")["log2fc"][:50].median() == pytest.approx(2, abs=0.2)
    found = table(adata, "condition", counts=eb.Counts(offsets="offsets"))
    assert found["log2fc"][:50].median() == pytest.approx(0, abs=0.2)


def test_scale_factors_given_as_size_factors_draw_a_warning(adata):
    eb.pp.scale_factors(adata)
    with pytest.warns(eb.EbayesWarning, match="must include sequencing depth"):
        eb.tl.moderated_t(adata, "group", counts=eb.Counts(size_factors="tmm_factor"))


def test_refusals_write_nothing(adata):
    adata.obs["size"] = np.arange(12.0)
    adata.layers["unlogged"] = np.broadcast_to(adata.X.sum(axis=1, keepdims=True), adata.shape).copy()
    eb.pp.log_cpm(adata)
    thin = adata.copy()
    thin.X[0] = 0
    thin.X[0, -1] = 1
    refusals = {
        "positive numbers.*'s01'": lambda: eb.tl.moderated_t(adata, "group", counts=eb.Counts(size_factors="size")),
        "natural logs": lambda: eb.tl.moderated_t(adata, "group", counts=eb.Counts(offsets="unlogged")),
        "`counts=` is for counts": lambda: eb.tl.moderated_t(adata, "group", layer="log_cpm", counts=eb.Counts()),
        "`pp.voom` is for counts": lambda: eb.pp.voom(adata, "group", layer="log_cpm"),
        "leaves `voom` on": lambda: eb.pp.voom(adata, "group", counts=eb.Counts(voom=False)),
        "as `block`": lambda: eb.tl.moderated_t(adata, "group", correlation=0.3),
        "Only 0 genes": lambda: eb.tl.moderated_t(adata, "group", counts=eb.Counts(min_count=1e9)),
        r"Only \d genes": lambda: eb.tl.moderated_t(adata, "group", mask_var=np.arange(300) < 5),
        "no counts in any.*'s01'": lambda: eb.tl.moderated_t(thin, "group"),
        "single cells": lambda: eb.pp.log_cpm(eb.datasets.simulated_cells(2, 500, cell_types=["T"])),
    }
    before = str(adata)
    for message, call in refusals.items():
        with pytest.raises(ValueError, match=message):
            call()
    assert str(adata) == before


def test_a_thinly_sequenced_group_gives_no_excess_of_false_calls():
    adata = eb.datasets.simulated_counts(24, 4000)
    adata.X = np.random.default_rng(0).binomial(adata.X, np.repeat([0.01, 1], 12)[:, None])
    eb.pp.filter_by_expression(adata, "condition")
    as_in_r = table(adata, "condition", mask_var="expressed", counts=eb.Counts(filter=False))
    with pytest.warns(eb.EbayesWarning, match="'ctrl' are .* times smaller.*filter was raised"):
        default = table(adata, "condition")
    before, after = (trials.score(found["padj"] <= 0.05, adata.var["planted"]) for found in (as_in_r, default))
    assert before["fdr"] > 0.3
    assert after["fdr"] < 0.1
    assert after["n_calls"] > 40

    adata.obs["three"] = np.repeat(list("ABC"), 8)
    with pytest.warns(eb.EbayesWarning, match="one other group at a time"):
        eb.tl.moderated_t(adata, "three")
