"""The scale of the values is told, asked for, or refused."""

import numpy as np
import pytest
import scanpy as sc
from anndata import AnnData

import ebayes as eb
from studies import assert_refused, assert_same, every_tool, run, study


def scale_of(adata, **arguments):
    eb.tl.moderated_t(adata, "group", **arguments)
    return eb.get.model(adata, "de").data["scale"]


def cells():
    adata = study(120, 400)
    adata.X = np.random.default_rng(0).poisson(0.15, adata.shape).astype(np.float32)
    return adata


@every_tool
@pytest.mark.parametrize("input_scale", [None, "counts", "as_is"])
def test_cells_are_refused_as_replicates(tool, input_scale):
    assert_refused(tool, cells(), r"eb\.pp\.pseudobulk\(adata, \['donor', 'group'\]", input_scale=input_scale)


def test_cells_are_refused_within_strata_and_beside_empty_genes():
    adata = cells()
    adata.X[:, :200] = 0
    assert_refused("moderated_t", adata, "single cells", split_by="batch")


def test_cells_are_allowed_on_request_or_when_aggregated():
    adata = cells()
    sc.pp.log1p(adata)
    assert scale_of(adata, cells_as_samples=True) == "log1p"
    adata.obs["n_cells"] = 5
    assert scale_of(adata) == "log1p"


def standardised_by_scanpy(adata):
    sc.pp.scale(adata, max_value=2)
    return adata.X


def with_one(values, value):
    values[3, 4] = value
    return values


AMBIGUOUS = {
    "sc.pp.scale": (standardised_by_scanpy, "standardised"),
    "z-scores": (lambda a: (a.X - a.X.mean(axis=0)) / a.X.std(axis=0), "standardised"),
    "rounded logs": (lambda a: a.X.round(), "small for counts"),
    "signed scores": (lambda a: (a.X - 8).round(), "small for counts"),
    "whole intensities": (lambda a: (2**a.X * 1000).round(), "all large"),
    "whole with missing": (lambda a: with_one((2**a.X).round(), np.nan), "partly missing"),
    "TPM": (lambda a: 2**a.X, "too large for logs"),
    "a code for missing": (lambda a: with_one(a.X, -999), "too large for logs"),
    "logs with zeros": (lambda a: np.maximum(a.X - 7, 0), "base cannot be told"),
    "ratios": (lambda a: 1 / (1 + np.exp(8 - a.X)), "between 0 and 1"),
}


@every_tool
@pytest.mark.parametrize("name", AMBIGUOUS)
def test_an_ambiguous_scale_is_asked_for(tool, name):
    adata, (change, reason) = study(), AMBIGUOUS[name]
    adata.X = change(adata)
    assert_refused(tool, adata, f"{reason}.*input_scale=")


@pytest.mark.parametrize("dtype", ["float32", "int64", "uint32"])
def test_whole_numbers_are_counts_even_beside_the_log1p_flag(dtype):
    adata = study(counts=True)
    adata.X, adata.uns["log1p"] = adata.X.astype(dtype), {"base": None}
    assert scale_of(adata) == "counts"


@pytest.mark.parametrize("base", [None, 2, 10])
def test_log1p_is_read_in_its_recorded_base_with_a_trend(base):
    adata = study(counts=True)
    expected = run("moderated_t", AnnData(np.log2(adata.X + 1), adata.obs, adata.var), trend=True)
    sc.pp.log1p(adata, base=base)
    assert_same(run("moderated_t", adata), expected, 1e-9)


def test_a_layer_without_zeros_beside_the_log1p_flag_is_asked_for():
    adata = study()
    adata.layers["other"], adata.uns["log1p"] = np.abs(adata.X), {"base": None}
    assert_refused("moderated_t", adata, "base cannot be told", layer="other")


def test_other_values_are_log2_and_the_summary_says_so(caplog):
    with caplog.at_level("INFO", "ebayes"):
        assert scale_of(study()) == "log2"
    assert len(caplog.records) == 1
    assert "log2 (inferred" in caplog.text


def test_constant_and_masked_genes_have_no_say_in_the_scale():
    adata = study()
    adata.X[:, 0], adata.X[:, 1:30], adata.X[:, 30] = 40_000, 0, np.arange(24) * 1000
    assert scale_of(adata, mask_var=np.arange(150) != 30) == "log2"


@every_tool
@pytest.mark.parametrize(("name", "factor"), [("ln", np.log(2)), ("log10", np.log10(2)), ("linear", None)])
def test_every_declared_scale_gives_the_log2_result(tool, name, factor):
    adata = study()
    expected = run(tool, adata)
    adata.X = 2**adata.X if factor is None else adata.X * factor
    assert_same(run(tool, adata, input_scale=name), expected)


@every_tool
def test_linear_zeros_need_a_pseudocount(tool):
    adata = study()
    adata.X = with_one(2**adata.X, 0)
    assert_refused(tool, adata, "pseudocount.*NaN", input_scale="linear")
    expected = run(tool, AnnData(np.log2(adata.X + 1), adata.obs, adata.var), input_scale="log2")
    assert_same(run(tool, adata, input_scale="linear", pseudocount=1), expected)


@pytest.mark.parametrize(
    ("input_scale", "change", "match"),
    [
        ("counts", lambda x: x - 8, "no negative"),
        ("counts", np.abs, "not counts"),
        ("counts", lambda x: with_one((2**x).round(), np.nan), "missing"),
        ("log1p", lambda x: x - 8, "no negative"),
        ("log2", lambda x: x * 4000, "too large"),
        ("linear", lambda x: x - 8, "negative"),
        ("log", lambda x: x, "Did you mean"),
    ],
)
def test_a_declared_scale_must_fit_the_values(input_scale, change, match):
    adata = study()
    adata.X = change(adata.X)
    assert_refused("moderated_t", adata, match, input_scale=input_scale)


def test_a_pseudocount_is_not_silently_ignored():
    assert_refused("moderated_t", study(), "pseudocount", pseudocount=1)


@every_tool
def test_without_x_the_only_layer_is_used(tool):
    adata = study()
    expected = run(tool, adata.copy())
    bare = AnnData(obs=adata.obs, var=adata.var, layers={"sum": adata.X})
    assert_same(run(tool, bare), expected)
    bare.layers["mean"] = adata.X / 2
    assert_refused(tool, bare, "(?=.*'sum')(?=.*'mean')")


def test_raw_is_never_read():
    adata = study()
    expected = run("moderated_t", adata)
    adata.raw = study(seed=1, counts=True)
    assert_same(run("moderated_t", adata), expected, 0)


def test_a_recorded_scale_follows_its_matrix_until_that_changes():
    adata = study()
    adata.X = 2**adata.X
    eb.pp.normalize_between_samples(adata, method="median", input_scale="linear", key_added="scaled")
    assert scale_of(adata, layer="scaled") == "linear"
    part = adata[2:, ::-2].copy()
    part.X = part.layers["scaled"].astype(np.float32)
    assert scale_of(part) == "linear"
    adata.layers["scaled"] = np.log2(adata.layers["scaled"])
    assert scale_of(adata, layer="scaled") == "log2"
