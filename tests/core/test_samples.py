"""Accidents in the sample sheet and the design."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import ebayes as eb
from studies import assert_refused, assert_same, every_tool, run, study


@every_tool
@pytest.mark.parametrize(
    ("levels", "column"),
    [(("IFN-b +/- 2h", "BCR/ABL"), "cell type"), (("β", "$a$\\"), "a.b"), ((1, 2), "C"), ((False, True), "x:y")],
)
def test_any_level_or_column_name_works_and_saves(tool, levels, column, tmp_path):
    adata = study(levels=levels)
    adata.obs = adata.obs.rename(columns={"group": column})
    table = run(tool, adata, column)
    assert_same(table, run(tool, study()))
    adata.write_h5ad(tmp_path / "saved.h5ad")
    saved = ad.read_h5ad(tmp_path / "saved.h5ad")
    pd.testing.assert_frame_equal(eb.get.results(saved, "result"), eb.get.results(adata, "result"))


@pytest.mark.parametrize(("column", "written"), [("cell type", "`cell type`"), ("a.b", "a.b"), ("C", "C"), ("β", "β")])
def test_any_column_name_works_in_a_formula(column, written):
    adata = study(levels=("x/1", "__import__('os')"))
    expected = run("moderated_t", adata, covariates="age")
    adata.obs = adata.obs.rename(columns={"group": column})
    assert_same(run("moderated_t", adata, column, design=f"~ {written} + age"), expected)


@every_tool
@pytest.mark.parametrize("order", [["unused", "A", "B"], ["A", "B", "unused"]])
def test_unused_categories_are_ignored(tool, order):
    adata = study()
    adata.obs["group"] = adata.obs["group"].cat.set_categories(order)
    adata.obs["batch"] = adata.obs["batch"].cat.set_categories(["unused", "x", "y"])
    assert_same(run(tool, adata, covariates="batch"), run(tool, study(), covariates="batch"))


@pytest.mark.parametrize("design", [None, "~ group"])
@pytest.mark.parametrize("dtype", [object, str, "string", bool, "boolean", int, "Int64"])
def test_the_type_of_a_column_does_not_matter(dtype, design):
    adata = study()[::-1].copy()
    expected, column = run("moderated_t", adata), adata.obs["group"]
    adata.obs["group"] = (column if dtype in (object, str, "string") else column == "B").astype(dtype)
    assert_same(run("moderated_t", adata, design=design), expected)


@pytest.mark.parametrize("dtype", [int, float])
def test_numbers_with_a_reference_are_categories_in_numeric_order(dtype):
    adata = study(levels=(2, 10, 30))
    adata.obs["group"] = adata.obs["group"].astype(dtype)
    assert set(run("moderated_t", adata, reference=10)["comparison"]) == {"2 vs 10", "30 vs 10"}
    assert set(run("moderated_t", adata, groups="30")["comparison"]) == {"30 vs 2"}


@every_tool
@pytest.mark.parametrize("codes", [101 + np.arange(24) // 2, np.r_[np.arange(23) // 8 + 3, 9]])
def test_integers_that_may_be_codes_are_asked_about(tool, codes):
    adata = study()
    adata.obs["code"] = codes
    assert_refused(tool, adata, "'code'.*category.*float", covariates="code")


def test_a_formula_asks_about_codes_too_unless_it_says_what_they_are():
    adata = study()
    adata.obs["donor"] = 101 + np.arange(24) // 2
    assert_refused("moderated_t", adata, "category.*float", design="~ group + donor")
    declared = run("moderated_t", adata, design="~ group + C(donor)")
    adata.obs["donor"] = adata.obs["donor"].astype("category")
    assert_same(declared, run("moderated_t", adata, covariates="donor"))


def test_other_integers_are_slopes_and_the_summary_says_so():
    adata = study()
    adata.obs["age"] = adata.obs["age"].round()
    expected = run("moderated_t", adata, covariates="age")
    adata.obs["age"] = adata.obs["age"].astype(int)
    assert_same(run("moderated_t", adata, covariates="age"), expected)
    assert "age: a number (slope)" in repr(eb.get.model(adata, "result"))


@every_tool
@pytest.mark.parametrize("dtype", ["category", str])
def test_a_number_stored_as_labels_is_refused(tool, dtype):
    adata = study()
    adata.obs["age"] = adata.obs["age"].round().astype(dtype)
    assert_refused(tool, adata, "'age' holds numbers", covariates="age")


def test_dates_are_asked_about():
    adata = study()
    adata.obs["day"] = pd.date_range("2020-01-01", periods=24)
    assert_refused("moderated_t", adata, "'day' holds dates", covariates="day")


@every_tool
@pytest.mark.parametrize("typo", ["a", "A ", "\u00a0A"])
def test_levels_that_differ_in_case_or_spaces_are_refused(tool, typo):
    assert_refused(tool, study(levels=("A", "B", typo)), "differ only in case")


def test_an_ordered_categorical_is_taken_as_meant():
    adata = study(levels=("AA", "Aa", "aa"))
    adata.obs["group"] = adata.obs["group"].cat.as_ordered()
    assert set(run("moderated_t", adata)["comparison"]) == {"Aa vs AA", "aa vs AA"}
    assert {"result_t_Aa_vs_AA", "result_t_aa_vs_AA_2"} <= set(adata.var)


@every_tool
@pytest.mark.parametrize(("column", "missing"), [("group", None), ("group", "nan"), ("batch", " "), ("age", np.nan)])
def test_a_sample_with_a_missing_design_value_is_left_out(tool, column, missing):
    adata = study()
    expected = run(tool, adata[1:].copy(), covariates=["batch", "age"])
    adata.obs[column] = [missing, *adata.obs[column][1:]]
    with pytest.warns(eb.EbayesWarning, match=f"'{column}': 's0'") as caught:
        assert_same(run(tool, adata, covariates=["batch", "age"]), expected)
    assert caught[0].filename.endswith("studies.py")


@every_tool
@pytest.mark.parametrize(("counts", "empty"), [(True, 0), (True, np.nan), (False, np.nan), (False, 0)])
def test_an_empty_sample_is_left_out(tool, counts, empty):
    adata = study(counts=counts)
    expected = run(tool, adata[1:].copy())
    adata.X[0] = empty
    with pytest.warns(eb.EbayesWarning, match="at all: 's0'"):
        assert_same(run(tool, adata), expected)


@every_tool
def test_what_is_masked_has_no_say(tool):
    adata = study()
    expected = run(tool, adata[2:, 1:].copy())
    adata.X[0], adata.X[:, 0] = np.inf, 1e6 * np.arange(24)
    adata.obs["group"] = ["a", None, *adata.obs["group"][2:]]
    adata.obs["keep"] = np.arange(24) >= 2
    table = run(tool, adata, mask_obs="keep", mask_var=pd.Series(np.arange(150) > 0, adata.var_names)[::-1])
    assert table["status"][0] == "masked"
    assert_same(table[1:], expected)


@pytest.mark.parametrize("mask", [np.arange(24), ["s1", "s2"], [True] * 23, [None] + [True] * 23, "batch"])
def test_a_mask_must_be_boolean(mask):
    assert_refused("moderated_t", study(), "must be True or False", mask_obs=mask)


@every_tool
def test_confounding_names_both_terms(tool):
    adata = study()
    adata.obs["site"] = adata.obs["group"].map({"A": "north", "B": "south"})
    assert_refused(tool, adata, "'group' is confounded with 'site'", covariates=["age", "site", "batch"])
    assert_refused(tool, adata, "'group' is confounded with 'site'", design="~ site + group")
    assert_refused(tool, adata, "'group' is confounded with 'site'", design="~ group + site")
    assert_refused(tool, adata, "both `groupby` and", covariates="group")


def test_a_confounded_term_or_slope_is_refused():
    adata = study()
    adata.obs["months"], adata.obs["site"] = adata.obs["age"] * 12, adata.obs["batch"]
    assert_refused("moderated_t", adata, "'age' is confounded with 'months'", "age", covariates="months")
    assert_refused("moderated_t", adata, "confounded with 'site'", None, design="~ batch + site", term="batch")


@every_tool
def test_covariates_may_be_redundant_with_each_other(tool):
    adata = study()
    adata.obs["copy"], adata.obs["constant"] = adata.obs["batch"], "same"
    assert_same(run(tool, adata, covariates=["batch", "copy", "constant"]), run(tool, adata, covariates="batch"))


@every_tool
def test_mistakes_are_named_with_their_near_match(tool):
    adata = study()
    adata.layers["logs"] = adata.X
    assert_refused(tool, adata, "Did you mean 'group'", "grup")
    assert_refused(tool, adata, "Did you mean 'batch'", covariates="Batch")
    assert_refused(tool, adata, "Did you mean 'batch'", design="~ group + bach")
    assert_refused(tool, adata, "Did you mean 'A'", reference="a")
    assert_refused(tool, adata, "Did you mean 'logs'", layer="log")
    assert_refused(tool, adata, "only one level", mask_obs=adata.obs["group"] == "A")
    assert_refused(tool, adata[:2].copy(), "no residual degrees of freedom")


@pytest.mark.parametrize(
    ("arguments", "match"),
    [
        ({}, "Say what to test"),
        ({"reference": "A", "design": "~ group"}, "`groupby`, which is not given"),
        ({"design": "~ 0 + group"}, "no intercept"),
        ({"design": "y ~ group"}, "right-hand side"),
        ({"design": "~ group + (1|batch)"}, "`block`"),
        ({"design": "~ group + np.log(age - 40)"}, "Cannot evaluate"),
        ({"design": np.ones((24, 1))}, "DataFrame indexed by sample name"),
        ({"design": "~ group", "term": "grp"}, "Did you mean 'group'"),
        ({"design": "~ group", "contrasts": {"B": 1, "A": -1}}, "maps a name"),
        ({"design": "~ group", "contrasts": {"c": [0, 1, 0]}}, "a weight for each"),
        ({"design": "~ group", "contrasts": {"c": [0, 0]}}, "not all zero"),
        ({"design": "~ group", "contrasts": {"c": "group[T.B] - 1"}}, "no constant"),
        ({"design": "~ group", "contrasts": {"c": "A * B"}}, "weighted sum"),
        ({"design": "~ group", "contrasts": {"c": "group[T.b]"}}, r"Did you mean 'group\[T.B\]'"),
        ({"design": "~ group", "contrasts": {"c": "exit()"}}, "no coefficient or level"),
        ({"design": "~ group", "contrasts": {"c": {"B": 1, "A": -0.5}}}, "add up to 0"),
        ({"design": "~ group", "weights": -np.ones(24)}, "precisions"),
    ],
)
def test_a_design_that_cannot_be_meant_is_refused(arguments, match):
    assert_refused("moderated_t", study(), match, None, **arguments)


def test_every_way_to_write_a_contrast_agrees():
    adata = study(levels=("ctrl", "IFN-b +/- 2h", "IFN"))
    expected = run("moderated_t", adata, reference="rest", groups="IFN", covariates="age")
    for contrast in [
        {"IFN": 1, "ctrl": -0.5, "IFN-b +/- 2h": -0.5},
        "IFN - (ctrl + IFN-b +/- 2h) / 2",
        "group[T.IFN] - 5e-1 * `group[T.IFN-b +/- 2h]`",
        [0, -0.5, 1, 0],
    ]:
        assert_same(run("moderated_t", adata, contrasts={"c": contrast}, covariates="age"), expected, 1e-9)
        assert_same(run("moderated_t", adata, None, design="~ group + age", contrasts={"c": contrast}), expected, 1e-9)


def test_a_term_of_a_design_without_intercept_asks_whether_its_levels_differ():
    adata = study(levels="ABC")
    eb.tl.moderated_t(adata, "group")
    eb.tl.moderated_t(adata, design="~ 0 + group", term="group", key_added="term")
    np.testing.assert_allclose(adata.var["term_f"], adata.var["de_f"], rtol=1e-9)


def test_frames_and_weights_are_aligned_by_name():
    adata, rng = study(), np.random.default_rng(0)
    frame = pd.DataFrame({"one": 1.0, "B": adata.obs["group"] == "B"})
    adata.layers["w"], adata.obs["v"] = rng.uniform(1, 2, adata.shape), rng.uniform(1, 2, 24)
    for name, weights in {"w": adata.to_df("w").iloc[::-1, ::-1], "v": adata.obs["v"][::-1]}.items():
        expected = run("moderated_t", adata, weights=name)
        assert_same(run("moderated_t", adata, None, design=frame[::-1], weights=weights), expected, 1e-9)
    assert_refused("moderated_t", adata, "no entry for 's0'", None, design=frame.reset_index(drop=True))


@every_tool
@pytest.mark.parametrize("counts", [False, True])
def test_the_order_of_samples_and_genes_does_not_matter(tool, counts):
    adata, rng = study(counts=counts, levels="ABC"), np.random.default_rng(1)
    shuffled = adata[rng.permutation(24)][:, rng.permutation(150)].copy()
    assert_same(run(tool, shuffled, covariates="age"), run(tool, adata, covariates="age"))


@every_tool
def test_swapping_the_levels_changes_no_evidence(tool):
    forward, backward = run(tool, study()), run(tool, study(), reference="B")
    columns = [column for column in ("pval", "padj", "qval") if column in forward]
    assert_same(backward[columns], forward[columns])


@every_tool
def test_a_stratum_without_the_reference_is_skipped_and_the_others_run(tool):
    adata = study(48, levels="ABC")
    adata = adata[(adata.obs["batch"] == "x") | (adata.obs["group"] != "A")].copy()
    expected = run(tool, adata[adata.obs["batch"] == "x"].copy())
    with pytest.warns(eb.EbayesWarning, match="'y': No sample has the reference 'A'"):
        table = run(tool, adata, split_by="batch")
    assert set(table["stratum"]) == {"x"}
    assert_same(table, expected)
    assert list(eb.get.model(adata, "result").skipped) == ["y"]
    assert adata.var.columns.empty


@every_tool
def test_each_stratum_equals_its_own_call(tool):
    adata = study(48, counts=True)
    adata.X[:24, 5] = 0
    table = run(tool, adata, split_by="batch", covariates="age")
    for stratum, rows in table.groupby("stratum"):
        assert_same(rows, run(tool, adata[adata.obs["batch"] == stratum].copy(), covariates="age"))


def test_a_stratum_makes_the_comparisons_that_it_can():
    adata = study(48, levels="ABC")
    adata = adata[(adata.obs["batch"] == "x") | (adata.obs["group"] != "B")].copy()
    made = run("moderated_t", adata, split_by="batch")[["stratum", "comparison"]].drop_duplicates()
    assert made.to_numpy().tolist() == [["x", "B vs A"], ["x", "C vs A"], ["y", "C vs A"]]
    assert_refused("moderated_t", adata, "No stratum could be analysed", split_by="group")


def test_one_samples_pseudobulks_are_not_replicates():
    bulk = eb.pp.pseudobulk(eb.datasets.simulated_cells(4, 300), ["donor", "condition"], by="cell_type")
    assert_refused("moderated_t", bulk, "come from one sample.*split_by", "condition")


def test_a_design_past_the_limit_is_refused_before_it_is_built():
    adata = study(6000, 12)
    adata.obs["pair"] = [f"p{i // 2}" for i in range(6000)]
    assert_refused("moderated_t", adata, "the limit is 2,500", covariates="pair")
    assert_refused("moderated_t", adata, "the limit is 2,500", design="~ group * pair")
