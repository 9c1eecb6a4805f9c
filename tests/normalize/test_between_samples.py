"""Normalisation between samples and batch removal, through the public functions."""

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ebayes as eb
from reference import STORED, assert_close, cases, read_study, read_table

LINEAR = STORED / "linear"
METHODS = ["quantile", "median", "cyclic_loess"]


def study(name="expr"):
    return read_study(LINEAR / f"inputs/{name}.csv", LINEAR / f"inputs/{name}_samples.csv")


def assert_case(adata, layer, case, prefix="y"):
    expected = read_table(LINEAR / f"cases/{case}.csv").filter(like=f"{prefix}:")
    assert_close(adata.to_df(layer).loc[[name.split(":")[1] for name in expected]].T, expected)
    if scalars := cases(LINEAR)[case].get("scalars"):
        assert_close(np.nansum(adata.layers[layer], axis=1), scalars["column_sums"])


@pytest.mark.parametrize(
    ("case", "name", "method", "scale"),
    [
        ("normalize_quantile", "intensity", "quantile", "linear"),
        ("normalize_scale", "intensity", "median", "linear"),
        ("normalize_cyclicloess_fast", "expr_missing", "cyclic_loess", None),
    ],
)
def test_normalisation_matches_limma(case, name, method, scale):
    adata = study(name)
    eb.pp.normalize_between_samples(adata, method, input_scale=scale)
    assert_case(adata, "normalized", case)
    assert np.array_equal(np.isnan(adata.layers["normalized"]), np.isnan(adata.X))
    assert np.array_equal(adata.X, study(name).X, equal_nan=True)


def test_batch_removal_matches_limma():
    adata = study()
    eb.pp.remove_batch_effect(adata, "batch", keep="group")
    assert_case(adata, "batch_removed", "remove_batch")


@pytest.mark.parametrize("keep", ["cond", ["cond"], "~ cond", "~ 0 + cond", "frame"])
def test_batch_removal_centres_covariates(keep):
    adata = study("expr_missing")
    keep = pd.get_dummies(adata.obs["cond"]).iloc[::-1] if keep == "frame" else keep
    eb.pp.remove_batch_effect(adata, "batch", keep=keep, covariates="x")
    assert_case(adata, "batch_removed", "remove_batch_covariate", "centred")


def test_weighted_batch_removal_is_weighted_least_squares():
    adata = study()
    adata.layers["w"] = read_table(LINEAR / "inputs/expr_weights.csv").to_numpy().T
    eb.pp.remove_batch_effect(adata, covariates="x", weights="w")
    x = adata.obs["x"].to_numpy()
    slope = np.polyfit(x, adata.X[:, 7], 1, w=np.sqrt(adata.layers["w"][:, 7]))[0]
    assert_close(adata.layers["batch_removed"][:, 7], adata.X[:, 7] - slope * (x - x.mean()))


def test_nested_batches_and_integer_labels_remove_each_finest_batch():
    adata = study()
    adata.obs["run"], adata.obs["year"] = np.arange(12) // 3, np.arange(12) // 6
    eb.pp.remove_batch_effect(adata, ["year", "run"])
    assert_close(adata.layers["batch_removed"].reshape(4, 3, -1).mean(axis=1), adata.X.mean(axis=0))


@pytest.mark.parametrize("scale", ["ln", "log10", "linear", "log1p"])
def test_median_scaling_is_the_same_on_every_scale(scale):
    logs = study()[:, :299].copy()
    there, back = {
        "ln": (np.log, np.exp),
        "log10": (np.log10, lambda v: 10**v),
        "linear": (np.positive, np.positive),
        "log1p": (np.log1p, np.expm1),
    }[scale]
    other = anndata.AnnData(there(2**logs.X), obs=logs.obs)
    eb.pp.normalize_between_samples(logs, "median")
    eb.pp.normalize_between_samples(other, "median", input_scale=scale)
    assert_close(np.log2(back(other.layers["normalized"])), logs.layers["normalized"])
    eb.tl.moderated_t(other, "cond", layer="normalized")
    assert eb.get.model(other).data["scale"] == scale


def step(adata, method, **options):
    if method == "batch":
        return eb.pp.remove_batch_effect(adata, "batch", keep="cond", key_added="normalized", copy=True, **options)
    return eb.pp.normalize_between_samples(adata, method, copy=True, **options)


@pytest.mark.parametrize("method", [*METHODS, "batch"])
def test_order_masks_and_unmeasured_genes_have_no_say(method):
    adata, rng = study("expr_missing"), np.random.default_rng(0)
    expected = step(adata[1:, 2:].copy(), method).to_df("normalized")
    adata.X[:, 0], adata.X[:, 1], adata.X[0] = np.nan, 1e9, -1e9
    shuffled = adata[rng.permutation(12), rng.permutation(300)].copy()
    found = step(shuffled, method, mask_obs=shuffled.obs_names != "s01", mask_var=shuffled.var_names != "g002")
    assert_close(found.to_df("normalized").loc[adata.obs_names, adata.var_names], expected.reindex_like(adata.to_df()))
    assert "normalized" not in shuffled.layers


@pytest.mark.parametrize("method", [*METHODS, "batch"])
def test_storage_has_no_say(method, tmp_path):
    import dask.array

    adata = study()
    adata.X = adata.X.astype(np.float32)
    expected = step(adata, method).layers["normalized"]
    for convert in sparse.csr_matrix, np.asfortranarray, lambda x: dask.array.from_array(x, (5, 100)):
        assert_close(step(anndata.AnnData(convert(adata.X), obs=adata.obs), method).layers["normalized"], expected)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_a_modality_takes_its_batch_from_the_parent():
    adata = study()
    mdata = mudata.MuData({"rna": anndata.AnnData(adata.to_df())})
    mdata.obs[["batch", "group"]] = adata.obs[["batch", "group"]]
    assert_case(
        eb.pp.remove_batch_effect(mdata, "batch", keep="group", copy=True)["rna"], "batch_removed", "remove_batch"
    )


@pytest.mark.parametrize("method", METHODS)
def test_empty_samples_are_left_out_and_undetected_genes_stay_untested(method):
    adata = study()
    adata.X[:, 0] = adata.X[3] = 0
    with pytest.warns(eb.EbayesWarning, match="no counts or values at all.*s04"):
        eb.pp.normalize_between_samples(adata, method, input_scale="log2")
    assert_close(adata.layers["normalized"][:, 0], np.where(np.arange(12) == 3, np.nan, 0))


def test_a_sample_without_a_batch_is_left_out():
    adata = study()
    adata.obs.loc["s01", "batch"] = None
    with pytest.warns(eb.EbayesWarning, match="'batch'.*s01"):
        eb.pp.remove_batch_effect(adata, "batch")
    assert np.isnan(adata.layers["batch_removed"]).all(axis=1).tolist() == [True] + [False] * 11


def test_the_batch_corrected_layer_and_what_is_made_of_it_cannot_be_tested(tmp_path):
    adata = study()
    eb.pp.remove_batch_effect(adata, "batch", keep="cond")
    eb.pp.normalize_between_samples(adata, layer="batch_removed")
    adata.X = adata.layers["batch_removed"].copy()
    adata.write_h5ad(tmp_path / "a.h5ad")
    for layer in "batch_removed", "normalized", None:
        with pytest.raises(ValueError, match="pass the batch as `covariates`"):
            eb.tl.moderated_t(anndata.read_h5ad(tmp_path / "a.h5ad"), "cond", layer=layer)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, TypeError, "Say what to remove"),
        ({"batch": "bacth"}, KeyError, "Did you mean 'batch'"),
        ({"batch": "batch", "keep": "gruop"}, KeyError, "`keep` names 'gruop'"),
        ({"batch": ["batch", "cond"], "keep": "cond"}, ValueError, "^'cond' is confounded with 'cond'"),
        ({"covariates": "x_copy", "keep": "x"}, ValueError, "'x_copy' is confounded with 'x'"),
        ({"batch": "batch", "mask_obs": (study().obs["batch"] == "b1").to_numpy()}, ValueError, "nothing to remove"),
        ({"batch": "x"}, ValueError, "leave no variation"),
        ({"batch": "batch", "layer": "mine", "key_added": "mine"}, ValueError, "would overwrite"),
        ({"batch": "batch", "layer": "counts"}, ValueError, "log_cpm"),
        ({"batch": "batch", "layer": "counts", "input_scale": "linear"}, ValueError, "pseudocount"),
    ],
)
def test_bad_batch_removals_write_nothing(options, error, message):
    adata = study()
    adata.layers["mine"], adata.layers["counts"] = adata.X.copy(), np.floor(2 ** (adata.X - 4))
    with pytest.raises(error, match=message):
        eb.pp.remove_batch_effect(adata, **options)
    assert not adata.uns
    assert np.array_equal(adata.layers["mine"], adata.X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "scale"}, "not an option"),
        ({"method": "cyclic_loess", "span": 70}, "`span` is the share"),
        ({"method": "cyclic_loess", "span": 0.001}, "erase all differences"),
        ({"method": "median", "layer": "sparse"}, "median of 0"),
        ({"pseudocount": 1}, "takes no logs"),
    ],
)
def test_bad_normalisations_write_nothing(options, message):
    adata = study()
    adata.layers["sparse"] = np.floor(2 ** (adata.X - 10)) * 10
    with pytest.raises(ValueError, match=message):
        eb.pp.normalize_between_samples(adata, **options)
    assert "normalized" not in adata.layers
