"""Stored results: their slots, and their travels."""

import anndata as ad
import mudata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ebayes as eb
from ebayes._store._encode import decode, encode
from studies import TOOLS, assert_refused, assert_same, contents, every_tool, run, study

pytestmark = [
    pytest.mark.filterwarnings("ignore:Writing zarr v2 data"),
    pytest.mark.filterwarnings("ignore:Consolidated metadata"),
    pytest.mark.filterwarnings("ignore:zarr v3 autosharding"),
    pytest.mark.filterwarnings("ignore::Warning:mudata"),
]


def round_trip(adata, path):
    if path.suffix == ".zarr":
        adata.write_zarr(path)
        return ad.read_zarr(path)
    if path.suffix == ".h5mu":
        mudata.MuData({"rna": adata}).write_h5mu(path)
        return mudata.read_h5mu(path)
    adata.write_h5ad(path)
    return ad.read_h5ad(path)


def pixels(figure):
    figure.set_dpi(30)
    figure.canvas.draw()
    return np.asarray(figure.canvas.buffer_rgba())


@pytest.mark.parametrize("suffix", [".h5ad", ".zarr", ".h5mu"])
def test_every_table_and_page_is_the_same_from_disk(suffix, tmp_path):
    adata = study(36, levels=("NEG", "BCR/ABL", "a\\b"))
    for tool in TOOLS:
        getattr(eb.tl, tool)(adata, "group", key_added=tool)
    eb.tl.moderated_t(adata, "group", contrasts={"(a+b)/2": {"NEG": 1, "BCR/ABL": -1}}, split_by="batch")
    saved = round_trip(adata, tmp_path / f"saved{suffix}")
    for key in [*TOOLS, "de"]:
        pd.testing.assert_frame_equal(*(eb.get.results(data, key, details=True) for data in (saved, adata)))
        assert repr(eb.get.model(saved, key)) == repr(eb.get.model(adata, key))
    for key in ("patterns", "variance_classes"):
        comparison = "BCR/ABL vs NEG" if key == "variance_classes" else None
        pd.testing.assert_frame_equal(*(eb.get.posteriors(data, key, comparison=comparison) for data in (saved, adata)))
    for key in {".h5ad": TOOLS[:2], ".zarr": TOOLS[2:3], ".h5mu": TOOLS[3:]}[suffix]:
        np.testing.assert_array_equal(pixels(eb.pl.diagnostics(saved, key)), pixels(eb.pl.diagnostics(adata, key)))


TEXT = st.text(st.characters(min_codepoint=32, max_codepoint=0x3FF), max_size=5)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT | st.sampled_from("ba"), inner, max_size=3),
    max_leaves=8,
)


@given(value=VALUES)
def test_any_setting_comes_back_from_a_file_as_it_was(value, tmp_path_factory):
    adata = ad.AnnData(uns={"kept": encode({"value": value})})
    saved = round_trip(adata, tmp_path_factory.mktemp("any") / "saved.h5ad")
    assert repr(decode(saved.uns["kept"])) == repr({"value": value})


@every_tool
def test_results_follow_their_genes(tool):
    adata = study()
    expected = run(tool, adata).set_index("gene")
    part = adata[:, ::-3].copy()
    part.var_names = [f"new_{name}" for name in part.var_names]
    table = eb.get.results(part, "result")
    assert len(table) == 50
    assert_same(table, expected.loc[table["gene"].str[4:]], 0)


@every_tool
def test_tables_outlive_their_samples_but_values_do_not(tool):
    adata = study()
    run(tool, adata)
    pd.testing.assert_frame_equal(eb.get.results(adata[3:], "result"), eb.get.results(adata, "result"))
    pd.testing.assert_frame_equal(eb.get.values(adata[::-1], "result"), adata.to_df())
    with pytest.raises(ValueError, match="no longer has 's0', 's1', 's2'"):
        eb.get.values(adata[3:], "result")
    adata.X[4, 7] += 0.01
    with pytest.raises(ValueError, match="have changed since, for 'g7'"):
        eb.get.values(adata, "result")


def test_a_stored_formula_is_shown_and_never_evaluated(tmp_path):
    adata, marker = study(), tmp_path / "evaluated"
    eb.tl.moderated_t(adata, "group", design="~ group + age")
    formula = f"~ group + open({marker.as_posix()!r}, 'w')"
    adata.uns["de"]["arguments"] = adata.uns["de"]["arguments"].replace("~ group + age", formula)
    assert eb.get.model(adata, "de").arguments["design"] == formula
    eb.tl.shuffle_check(adata, "de", n_shuffles=2)
    eb.tl.gene_sets(adata, "de", sets={"set": adata.var_names[:20]})
    assert not marker.exists()


def test_users_text_is_escaped_in_a_notebook():
    adata = study(levels=("<script>", "B"))
    eb.tl.moderated_t(adata, "group")
    assert "&lt;script&gt;" in eb.get.model(adata, "de")._repr_html_()
    assert "<script>" not in eb.get.model(adata, "de")._repr_html_()


def test_headline_columns_are_named_by_comparison_and_numbered_where_they_collide():
    adata = study(levels=("NEG", "BCR/ABL", "BCR-ABL"))
    eb.tl.moderated_t(adata, "group")
    assert [name for name in adata.var if name.startswith("de_t")] == ["de_t_BCR_ABL_vs_NEG", "de_t_BCR_ABL_vs_NEG_2"]
    table = eb.get.results(adata, "de", comparison="BCR-ABL vs NEG").set_index("gene")
    np.testing.assert_array_equal(table["t"][adata.var_names], adata.var["de_t_BCR_ABL_vs_NEG_2"])


@every_tool
@pytest.mark.parametrize("first", TOOLS)
def test_a_second_call_replaces_the_first_completely(first, tool):
    adata, fresh = study(levels="ABC"), study(levels="ABC")
    run(first, adata)
    run(tool, adata, "batch")
    run(tool, fresh, "batch")
    np.testing.assert_equal(contents(adata), contents(fresh))


@pytest.mark.parametrize(("slot", "name"), [("var", "de_t"), ("varm", "de"), ("uns", "de")])
def test_what_we_did_not_write_is_never_overwritten(slot, name):
    adata = study()
    getattr(adata, slot)[name] = np.ones((150, 1))
    assert_refused("moderated_t", adata, rf"overwrite {slot}\['{name}'\]")


def test_a_column_that_the_user_has_replaced_is_theirs():
    adata = study()
    eb.tl.moderated_t(adata, "group")
    adata.var["de_padj"] = 0.5
    assert_refused("moderated_t", adata, r"var\['de_padj'\]")


@pytest.mark.parametrize("key", ["a/b", "", ".", 3, "ebayes"])
def test_a_key_that_cannot_be_saved_is_refused(key):
    assert_refused("moderated_t", study(), "cannot be saved", key_added=key)


@every_tool
@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_an_interrupt_at_the_last_write_changes_nothing(tool, error):
    class Failing(dict):
        def __setitem__(self, key, value):
            raise error

    adata = study(levels="ABC")
    run("factor_adjusted_t", adata)
    before, adata.uns = contents(adata), Failing(adata.uns)
    with pytest.raises(error):
        run(tool, adata, "batch")
    np.testing.assert_equal(contents(adata), before)


@every_tool
def test_copy_leaves_the_object_alone(tool):
    adata = study()
    before = contents(adata)
    copied = getattr(eb.tl, tool)(adata, "group", key_added="result", copy=True)
    np.testing.assert_equal(contents(adata), before)
    run(tool, adata)
    np.testing.assert_equal(contents(copied), contents(adata))


def test_a_newer_format_is_refused_for_reading_and_for_replacing():
    adata = study()
    eb.tl.moderated_t(adata, "group")
    adata.uns["de"]["format"] = 2
    with pytest.raises(ValueError, match="newer ebayes"):
        eb.get.results(adata, "de")
    assert_refused("moderated_t", adata, "newer ebayes")


def test_results_are_filtered():
    adata = study(levels="ABC")
    adata.var["symbol"], adata.var["mean"] = adata.var_names.str.upper(), 1.0
    eb.tl.moderated_t(adata, "group")
    whole = eb.get.results(adata, "de")
    assert whole["pval"].is_monotonic_increasing
    for arguments, expected in [
        ({"fdr": 0.05, "min_log2fc": 1.9}, whole[(whole["padj"] <= 0.05) & (whole["log2fc"].abs() >= 1.9)]),
        ({"comparison": "C vs A"}, whole[whole["comparison"] == "C vs A"]),
        ({"n_top": 3}, whole.groupby("comparison").head(3)),
    ]:
        assert 0 < len(expected) < len(whole)
        pd.testing.assert_frame_equal(eb.get.results(adata, "de", **arguments), expected.reset_index(drop=True))
    assert eb.get.results(adata, "de", fdr=1e-300).empty
    annotated = eb.get.results(adata, "de", var_columns=["symbol", "mean"])
    assert (annotated["symbol"] == whole["gene"].str.upper()).all()
    assert (annotated["mean"] == whole["mean"]).all()
    with pytest.raises(KeyError, match="Did you mean 'C vs A'"):
        eb.get.results(adata, "de", comparison="C vs. A")
    with pytest.raises(KeyError, match="Did you mean 'de'"):
        eb.get.results(adata, "DE")


def test_changing_a_table_changes_no_stored_result():
    adata = study()
    eb.tl.moderated_t(adata, "group")
    before, table = contents(adata), eb.get.results(adata, "de")
    table.loc[:, "t"] = 0.0
    design = eb.get.model(adata, "de").design
    design.loc[:, "Intercept"] = 0.0
    np.testing.assert_equal(contents(adata), before)


@every_tool
def test_mudata_finds_the_design_above_the_modality_by_name(tool, tmp_path):
    whole = study()
    part = whole[:2:-1].copy()
    expected = run(tool, part.copy(), covariates="age")
    del part.obs["group"]
    other = ad.AnnData(whole.X[:, :20].copy(), whole.obs[[]], pd.DataFrame(index=[f"p{i}" for i in range(20)]))
    mdata = mudata.MuData({"protein": other, "rna": part})
    mdata.obs["group"] = whole.obs["group"]
    assert_same(run(tool, mdata, mod="rna", covariates="age"), expected)
    assert "result" in mdata["rna"].uns
    with pytest.raises(ValueError, match="`mod=`: one of 'protein', 'rna'"):
        run(tool, mdata)
    mdata.write_h5mu(tmp_path / "saved.h5mu")
    saved = mudata.read_h5mu(tmp_path / "saved.h5mu")
    pd.testing.assert_frame_equal(eb.get.results(saved, "result"), eb.get.results(mdata, "result"))
    assert_same(run(tool, saved, mod="rna", covariates="age"), expected)
