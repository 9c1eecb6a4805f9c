"""Two-colour arrays, from intensities to tests."""

import anndata
import numpy as np
import pandas as pd
import pytest

import ebayes as eb
from reference import STORED, assert_close, cases, read_table

LINEAR = STORED / "linear"
BACKGROUNDS = {"red_background": "Rb", "green_background": "Gb"}


def scanned(name="ref"):
    tables = {
        part: read_table(LINEAR / f"inputs/twocolour_{name}_{part}.csv") for part in ("R", "G", "Rb", "Gb", "weights")
    }
    return anndata.AnnData(
        obs=read_table(LINEAR / f"inputs/twocolour_{name}_samples.csv"),
        var=tables["R"][[]].assign(tip=np.arange(320) // 80 + 1),
        layers={part: table.to_numpy().T for part, table in tables.items()},
    )


def with_ratios(name="ref"):
    adata = scanned(name)
    eb.pp.correct_background(adata, **BACKGROUNDS)
    eb.pp.log_ratios(adata)
    return adata


def assert_case(adata, layer, case, quantity, tolerance=1e-8):
    expected = read_table(LINEAR / f"cases/{case}.csv").filter(regex=f"^{quantity}:")
    assert_close(adata.to_df(layer).loc[[name.split(":")[1] for name in expected]].T, expected, tolerance)
    if sums := cases(LINEAR)[case]["scalars"].get(f"{quantity}_column_sums"):
        assert_close(np.nansum(adata.layers[layer], axis=1), sums)


def test_subtraction_matches_limma():
    adata = with_ratios()
    assert_case(adata, "M", "twocolour_subtract", "M")
    assert_case(adata, "A", "twocolour_subtract", "A")


@pytest.mark.parametrize(("channel", "colour"), [("R", "red"), ("G", "green")])
def test_normexp_matches_limma_and_fits_no_worse(channel, colour):
    adata = scanned()
    eb.pp.correct_background(adata, **BACKGROUNDS, method="normexp", offset=50)
    assert_case(adata, f"corrected_{colour}", "twocolour_normexp", channel, 2e-3)
    deviances = [eb.stats.fit_normexp(x).deviance for x in adata.layers[channel] - adata.layers[f"{channel}b"]]
    gain = np.subtract(cases(LINEAR)["twocolour_normexp"]["scalars"][f"{channel}_objective"], deviances)
    assert np.all((gain > -1e-8) & (gain < 1e-2))


def test_normexp_reports_a_background_that_cannot_be_seen_and_stays_sane():
    rng = np.random.default_rng(0)
    signal = 2 ** rng.uniform(8, 15, (2, 320))
    adata = anndata.AnnData(layers={name: signal + rng.normal(0, 20, signal.shape) for name in "RG"})
    with pytest.warns(eb.EbayesWarning, match="too few spots are near the background"):
        eb.pp.correct_background(adata, method="normexp")
    eb.pp.log_ratios(adata)
    assert np.abs(adata.layers["M"]).max() < 3


@pytest.mark.parametrize("weights", [None, "weights"])
@pytest.mark.parametrize("method", ["median", "loess", "print_tip_loess"])
def test_normalisation_matches_limma(method, weights):
    adata = with_ratios()
    eb.pp.normalize_within_arrays(adata, method, tip="tip", weights=weights)
    assert_case(adata, "M_normalized", f"twocolour_{method.replace('_', '')}", "M_weighted" if weights else "M")


@pytest.mark.parametrize(("name", "reference"), [("ref", None), ("ref", "Ref"), ("loop", "A")])
def test_the_design_goes_straight_into_the_test(name, reference):
    adata, case = with_ratios(name), cases(LINEAR)[f"twocolour_fit_{name}"]
    eb.pp.normalize_within_arrays(adata, tip="tip", weights="weights")
    design = eb.pp.two_colour_design(adata, reference=reference)
    assert list(design) == case["design_columns"]
    assert_close(design, case["scalars"]["design"])
    eb.tl.moderated_t(adata, design=design, layer="M_normalized", estimator="moments")
    expected = read_table(LINEAR / case["file"])
    for column in design:
        found = eb.get.results(adata, comparison=column).set_index("gene").loc[expected.index]
        # Where a spot cannot estimate every coefficient, limma drops a column and mislabels the others.
        whole = expected.filter(like="coef:").notna().all(axis=1)
        assert whole.mean() > 0.95
        assert_close(found.loc[whole, ["log2fc", "t"]], expected.loc[whole, [f"coef:{column}", f"t:{column}"]])
        assert_close(found["pval"][whole], expected[f"p:{column}"][whole], relative=True)
        assert_close(found["mean"][whole], expected["mean"][whole])


@pytest.mark.parametrize("kept", ["scattered", "in a narrow band"])
@pytest.mark.parametrize("lost_to", ["missing", "zero weight"])
def test_a_tip_with_a_tenth_of_its_spots_gets_the_array_curve(arrays, lost_to, kept):
    a = arrays.layers["A"][1, :300]
    lost = np.arange(30, 300) if kept == "scattered" else np.argsort(np.abs(a - 10))[30:]
    arrays.layers["M" if lost_to == "missing" else "w"][1, lost] = np.nan if lost_to == "missing" else 0
    weights = None if lost_to == "missing" else "w"
    with pytest.warns(eb.EbayesWarning, match=r"got their array's: 'b \(tip 1\)'"):
        eb.pp.normalize_within_arrays(arrays, tip="tip", weights=weights)
    eb.pp.normalize_within_arrays(arrays, "loess", weights=weights, key_added="by_array")
    normalized = arrays.layers["M_normalized"]
    assert arrays.obs["M_normalized_fallback_tips"].tolist() == ["", "1", "", ""]
    assert np.array_equal(np.isnan(normalized), np.isnan(arrays.layers["M"]))
    assert np.nanmax(np.abs(normalized)) < 1.6
    assert_close(normalized[1, :300], arrays.layers["by_array"][1, :300])
    assert np.abs(np.median(normalized[:, 300:].reshape(4, 3, -1), axis=2)).max() < 0.05


def test_a_tip_whose_curve_runs_away_gets_the_array_curve(arrays):
    a, usable = arrays.layers["A"][0, :300], np.arange(300) < 150
    a[usable] = np.linspace(9.8, 10.2, 150)
    arrays.layers["M"][0, :150], arrays.layers["w"][0, :300] = 3 * (a[usable] - 10), usable
    with pytest.warns(eb.EbayesWarning, match=r"'a \(tip 1\)'"):
        eb.pp.normalize_within_arrays(arrays, tip="tip", weights="w")
    assert np.abs(arrays.layers["M_normalized"][0, :300]).max() < 1.6


def test_arrays_with_few_or_no_spots_are_reported(arrays):
    arrays.layers["w"][0], arrays.layers["w"][1, 5:] = 0, 0
    with (
        pytest.warns(eb.EbayesWarning, match="no usable spot.*'a'"),
        pytest.warns(eb.EbayesWarning, match="median: 'b'"),
    ):
        eb.pp.normalize_within_arrays(arrays, weights="w")
    assert np.isnan(arrays.layers["M_normalized"][0]).all()
    assert_close(np.median(arrays.layers["M_normalized"][1, :5]), 0)


def test_order_of_spots_and_unequal_tips_have_no_say(arrays):
    arrays = arrays[:, 100:].copy()
    shuffled = arrays[::-1, np.random.default_rng(0).permutation(arrays.n_vars)].copy()
    for adata in arrays, shuffled:
        eb.pp.normalize_within_arrays(adata, tip="tip")
    assert_close(shuffled.to_df("M_normalized").reindex_like(arrays.to_df("M")), arrays.layers["M_normalized"])
    m, a = arrays.layers["M"][2, :200], arrays.layers["A"][2, :200]
    assert_close(arrays.layers["M_normalized"][2, :200], m - eb.stats.lowess(a, m))


def labelled(green, red):
    return anndata.AnnData(obs=pd.DataFrame({"Cy3": list(green), "Cy5": list(red)}, index=list("abcdef"[: len(red)])))


def test_a_dye_effect_is_fitted_and_not_tested(arrays):
    design = eb.pp.two_colour_design(arrays, reference="wt", dye_effect=True)
    assert design.to_dict("list") == {"dye": [1, 1, 1, 1], "ko": [1, -1, 1, -1]}
    eb.tl.moderated_t(arrays, design=design, layer="M")
    assert set(eb.get.results(arrays)["comparison"]) == {"ko"}
    assert_close(arrays.var["de_log2fc"], design["ko"].to_numpy() @ arrays.layers["M"] / 4)


@pytest.mark.parametrize(
    ("green", "red", "tested"), [("RRRR", "AABB", "AB"), ("RRRR", "AAAA", "A"), ("RRBB", "AAAA", "AB")]
)
def test_every_source_is_tested_without_dye_swaps(arrays, green, red, tested):
    eb.tl.moderated_t(arrays, design=eb.pp.two_colour_design(labelled(green, red), reference="R"), layer="M")
    assert set(eb.get.results(arrays)["comparison"]) == set(tested)


@pytest.mark.parametrize(
    ("green", "red", "options", "message"),
    [
        ("AACC", "BBDD", {}, "No chain of arrays links 'C', 'D' to the reference 'A'"),
        ("RRRR", "AABB", {"dye_effect": True}, "Without a dye swap"),
        ("RR", "AA", {"reference": "Q"}, "Available: 'A', 'R'"),
        ("RA", "Ar", {}, "differ only in case"),
        ("AB", "AB", {}, "nothing to compare"),
    ],
)
def test_bad_designs(green, red, options, message):
    with pytest.raises(ValueError, match=message):
        eb.pp.two_colour_design(labelled(green, red), **options)


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        ("correct_background", {}, TypeError, "red_background"),
        ("correct_background", {"red": "A", "method": "normexp"}, ValueError, "Undo any logs"),
        ("log_ratios", {"red": "R", "green": "R"}, ValueError, "a layer of its own"),
        ("log_ratios", {"red": "R", "green": "G", "key_added": ("R", "A")}, ValueError, "would overwrite"),
        ("normalize_within_arrays", {"method": "print_tip_loess"}, TypeError, "each spot's `tip`"),
        ("normalize_within_arrays", {"ratios": "R"}, ValueError, "are not log ratios"),
        ("normalize_within_arrays", {"weights": "M"}, ValueError, "precisions"),
    ],
)
def test_bad_steps_write_nothing(arrays, function, options, error, message):
    before = set(arrays.layers)
    with pytest.raises(error, match=message):
        getattr(eb.pp, function)(arrays, **options)
    assert set(arrays.layers) == before
