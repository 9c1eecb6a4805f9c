import anndata as ad
import dask.array as da
import mudata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import ebayes as eb
from ebayes._study import _blocks, _sums
from ebayes.pp import _pseudobulk
from ebayes.stats import _pseudobulk as sums

SAMPLE = ["donor", "condition"]


@pytest.fixture
def cells():
    return eb.datasets.simulated_cells(3, 80, cell_types=["B", "T"], n_cells=25)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(_blocks, "_SLAB", 4000)
    monkeypatch.setattr(sums, "PIECE", 300)
    monkeypatch.setattr(_sums, "n_threads", lambda: 3)


def summed(cells, **options):
    return eb.pp.pseudobulk(cells, SAMPLE, by="cell_type", **options)


def slow_sums(cells, keys=(*SAMPLE, "cell_type")):
    return cells.to_df().astype(float).groupby([cells.obs[key] for key in keys], observed=True).sum().to_numpy()


def stored_as(cells, kind, folder):
    """The cells with their matrix held in one way, such as 'backed csc'."""
    *where, form = kind.split()
    convert = {"csr": sparse.csr_matrix, "csc": sparse.csc_array, "dense": np.asarray, "fortran": np.asfortranarray}[
        form
    ]
    cells = ad.AnnData(convert(cells.X.toarray()), obs=cells.obs, var=cells.var)
    if where == ["dask"]:
        cells.X = da.from_array(cells.X, chunks=(70, 30) if form != "csc" else (-1, 9), asarray=False)
    elif where:
        cells.write_h5ad(path := folder / "cells.h5ad")
        return ad.read_h5ad(path, backed="r") if where == ["backed"] else ad.experimental.read_lazy(path)
    return cells


KINDS = [
    "fortran",
    *(f"{where} {form}" for where in ["", "backed", "dask", "lazy"] for form in ["dense", "csr", "csc"]),
]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.usefixtures("small_blocks")
def test_every_storage_gives_the_sums_and_masked_cells_have_no_say(cells, kind, tmp_path):
    used = np.arange(cells.n_obs) % 7 > 0
    cells.X.data[: cells.X.indptr[1]] = np.nan
    bulk = summed(stored_as(cells, kind, tmp_path), mask_obs=used, min_cells=1)
    np.testing.assert_array_equal(bulk.X, slow_sums(cells[used]))
    assert list(bulk.obs) == [*cells.obs, "n_cells"]
    assert list(bulk.var_names) == list(cells.var_names)


@pytest.mark.parametrize("kind", ["dense", "csr", "csc", "backed csr", "dask csc"])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "missing"), (np.inf, "infinite"), (-1, "negative")])
def test_one_bad_value_is_found(cells, kind, value, message, tmp_path):
    cells.X.data[-1] = value
    with pytest.raises(ValueError, match=message):
        summed(stored_as(cells, kind, tmp_path))


@given(
    st.integers(0, 999),
    st.integers(1, 40),
    st.sampled_from([np.array, sparse.csr_array, sparse.csc_matrix]),
    st.sampled_from(["bool", "uint8", "int64", "float32"]),
)
def test_sums_equal_the_slow_ones(seed, n_cells, form, dtype):
    rng = np.random.default_rng(seed)
    values = (rng.integers(0, 255, (n_cells, 5)) * (rng.random((n_cells, 5)) < rng.random())).astype(dtype)
    obs = pd.DataFrame({"a": rng.integers(3, size=n_cells), "b": rng.choice(["x/y", "β"], n_cells)}).rename(index=str)
    cells = ad.AnnData(form(values), obs=obs)
    np.testing.assert_array_equal(eb.pp.pseudobulk(cells, "a", by="b", min_cells=1).X, slow_sums(cells, "ab"))


@pytest.mark.parametrize("kind", ["dense", "csr", "csc", "backed csr", "dask dense"])
def test_sums_past_the_precision_of_float32_are_exact(kind, tmp_path):
    values = sparse.csr_matrix(np.array([[2**24]] + [[1]] * 11, dtype=np.float32))
    cells = ad.AnnData(values, obs=pd.DataFrame({"donor": "d"}, index=list("abcdefghijkl")))
    assert eb.pp.pseudobulk(stored_as(cells, kind, tmp_path), "donor").X[0, 0] == 2**24 + 11


def test_constant_columns_keep_their_values_and_dtypes(cells):
    number = cells.obs["donor"].cat.codes.to_numpy()
    columns = {
        "stage": pd.Series(pd.Categorical(["late", "early", None], ["early", "mid", "late"], ordered=True)),
        "batch": pd.Series([3, 4, 5], dtype="int16"),
        "bmi": pd.Series([21.5, np.nan, 30], dtype="float32"),
        "visits": pd.Series([1, None, 2], dtype="Int64"),
        "smoker": pd.Series([True, False, True]),
        "site": pd.Series(["x", None, "y"], dtype=object),
        "day": pd.Series(pd.date_range("2024-01-01", periods=3)),
    }
    donors = pd.DataFrame(columns)
    cells.obs = cells.obs.join(donors.iloc[number].set_axis(cells.obs_names))
    cells.obs["depth"] = np.ravel(cells.X.sum(axis=1))
    cells.obs["nearly"] = np.where(np.arange(cells.n_obs) == 200, np.nan, 1)
    cells.uns["condition_colors"] = ["red", "blue"]
    bulk = eb.pp.pseudobulk(cells, "donor")
    assert list(bulk.obs) == ["donor", "age", *columns, "n_cells"]
    pd.testing.assert_frame_equal(bulk.obs[list(columns)], donors.set_axis(bulk.obs_names))
    assert list(bulk.obs["n_cells"]) == list(np.bincount(number))
    assert summed(cells).uns["condition_colors"] == ["red", "blue"]


def test_testing_a_column_that_varied_shows_the_fix(cells, tmp_path):
    eb.pp.pseudobulk(cells, "donor", by="cell_type").write_h5ad(tmp_path / "bulk.h5ad")
    with pytest.raises(KeyError, match=r"varied.*pseudobulk\(cells, \[.*donor.*condition"):
        eb.tl.moderated_t(ad.read_h5ad(tmp_path / "bulk.h5ad"), "condition")


def test_small_groups_are_dropped_and_reported(cells, tmp_path):
    sizes = cells.obs.groupby([*SAMPLE, "cell_type"], observed=True).size()
    with pytest.warns(eb.EbayesWarning, match=f"Dropped {(sizes < 25).sum()} of 12 groups"):
        bulk = summed(cells, min_cells=25)
    np.testing.assert_array_equal(bulk.X, slow_sums(cells)[sizes >= 25])
    bulk.write_h5ad(tmp_path / "bulk.h5ad")
    dropped = ad.read_h5ad(tmp_path / "bulk.h5ad").uns["pseudobulk_dropped"]
    assert dropped["n_cells"].to_dict() == {"_".join(key): n for key, n in sizes[sizes < 25].items()}
    with pytest.raises(ValueError, match=f"largest has {sizes.max()}"):
        summed(cells, min_cells=100)


def test_cells_without_a_label_are_left_out(cells):
    cells.obs.loc[cells.obs_names[:5], "cell_type"] = np.nan
    with pytest.warns(eb.EbayesWarning, match="5 cells have no value for 'cell_type'"):
        np.testing.assert_array_equal(summed(cells, min_cells=1).X, slow_sums(cells[5:]))


def test_labels_that_join_to_one_name_stay_apart():
    obs = pd.DataFrame({"a": ["x_y", "x"], "b": ["z", "y_z"]}, index=["1", "2"])
    bulk = eb.pp.pseudobulk(ad.AnnData(np.array([[1], [2]]), obs=obs), ["a", "b"], min_cells=1)
    assert bulk.obs_names.is_unique
    assert dict(zip(bulk.obs["a"], bulk.X[:, 0], strict=True)) == {"x_y": 1, "x": 2}


def test_only_counts_are_summed(cells):
    expected, cells.layers["counts"] = slow_sums(cells), cells.X.copy()
    cells.X = cells.X.multiply(1e4 / cells.X.sum(axis=1)).tocsr()
    with pytest.raises(ValueError, match=r"normalised.*'counts'.*input_scale"):
        summed(cells)
    np.testing.assert_allclose(summed(cells, input_scale="counts").X, slow_sums(cells))
    cells.X = cells.X.log1p()
    for input_scale in [None, "counts"]:
        with pytest.raises(ValueError, match=r"like logs.*'counts'"):
            summed(cells, input_scale=input_scale)
    np.testing.assert_array_equal(summed(cells, layer="counts").X, expected)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"sample": "Donor"}, KeyError, "Did you mean 'donor'"),
        ({"sample": "donor", "by": "celltype"}, KeyError, "`by`.*'cell_type'"),
        ({"sample": "donor", "layer": "counts"}, KeyError, "not a layer"),
        ({"sample": []}, ValueError, "`sample` must name"),
        ({"sample": pd.Series(["a"])}, TypeError, "name of one column"),
        ({"sample": "donor", "input_scale": "log1p"}, ValueError, "not an option"),
    ],
)
def test_bad_arguments(cells, options, error, message):
    with pytest.raises(error, match=message):
        eb.pp.pseudobulk(cells, **options)


def test_too_large_a_table_is_refused(cells, monkeypatch):
    monkeypatch.setattr(_pseudobulk, "MAX_VALUES", 900)
    with pytest.raises(ValueError, match=r"12 groups.*80 genes"):
        summed(cells)


def test_a_view_is_read_and_nothing_is_shared_with_the_cells(cells):
    before, view = cells.copy(), cells[cells.obs["cell_type"] == "T", :30]
    bulk = summed(view)
    np.testing.assert_array_equal(bulk.X, slow_sums(view))
    bulk.var["new"] = 1
    assert view.is_view
    assert list(cells.var) == list(before.var)
    assert (cells.X != before.X).nnz == 0


@pytest.mark.filterwarnings("ignore:::mudata")
def test_mudata_with_the_design_above_the_modality(cells):
    data = mudata.MuData(
        {"adt": ad.AnnData(cells.X[::-1, :3], obs=cells.obs[[]][::-1]), "rna": ad.AnnData(cells.to_df())}
    )
    data.obs[list(cells.obs)] = cells.obs
    bulk = summed(data, mod="rna")
    np.testing.assert_array_equal(bulk.X, slow_sums(cells))
    assert "age" in bulk.obs
