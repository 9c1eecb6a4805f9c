"""Backed files, lazy stores and Dask give the results of the same values in memory."""

import os
import tracemalloc

import anndata as ad
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_worker
from scipy import sparse

import ebayes as eb
from ebayes._study import _blocks
from studies import assert_same, every_tool, run, study

pytestmark = [
    pytest.mark.filterwarnings("ignore:Writing zarr v2 data"),
    pytest.mark.filterwarnings("ignore:Consolidated metadata"),
    pytest.mark.filterwarnings("ignore:zarr v3 autosharding"),
]
MASKS = {"mask_obs": np.arange(24) != 5, "mask_var": np.arange(150) % 7 > 0}


def tolerance(tool):
    return 1e-8 if tool.endswith("_t") else 1e-6


def in_slabs(monkeypatch):
    monkeypatch.setattr(_blocks, "_BLOCK_RANGE", (600, 600))
    monkeypatch.setattr(_blocks, "_SLAB", 1200)


@pytest.fixture(scope="module")
def cluster():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings, processes=True) as local:
        yield local


@every_tool
@pytest.mark.parametrize(
    ("form", "counts"), [(np.asarray, False), (sparse.csr_matrix, True), (sparse.csc_matrix, True)]
)
def test_a_backed_file(tool, form, counts, tmp_path, monkeypatch):
    adata = study(counts=counts)
    adata.X = form(adata.X)
    adata.write_h5ad(tmp_path / "data.h5ad")
    expected, saved = run(tool, adata, **MASKS), (tmp_path / "data.h5ad").read_bytes()
    in_slabs(monkeypatch)
    backed = ad.read_h5ad(tmp_path / "data.h5ad", backed="r")
    assert_same(run(tool, backed, **MASKS), expected, tolerance(tool))
    with pytest.raises(ValueError, match="backed by a file"):
        run(tool, backed[:20])
    backed.file.close()
    assert (tmp_path / "data.h5ad").read_bytes() == saved


@every_tool
@pytest.mark.parametrize(("form", "suffix"), [(np.asarray, "zarr"), (sparse.csr_matrix, "zarr"), (np.asarray, "h5ad")])
def test_a_lazy_store(tool, form, suffix, tmp_path, monkeypatch):
    adata = study()
    adata.X, adata.var["symbol"] = form(adata.X), adata.var_names.str.upper()
    getattr(adata, f"write_{suffix}")(tmp_path / f"data.{suffix}")
    expected = run(tool, adata, covariates="age")
    in_slabs(monkeypatch)
    lazy = ad.experimental.read_lazy(tmp_path / f"data.{suffix}")
    assert_same(run(tool, lazy, covariates="age"), expected, tolerance(tool))
    assert list(lazy.var.columns) == list(adata.var.columns)


@pytest.mark.parametrize("chunks", [(5, -1), (-1, 17), (7, 40), ((20, 4), (1, 100, 49))])
def test_any_chunking_with_weights_and_missing_values(chunks, monkeypatch):
    adata, rng = study(), np.random.default_rng(0)
    adata.X[rng.random(adata.shape) < 0.05], adata.layers["w"] = np.nan, rng.uniform(1, 3, adata.shape)
    expected = run("moderated_t", adata, weights="w", estimate_weights=True, **MASKS)
    in_slabs(monkeypatch)
    adata.X = da.from_array(adata.X, chunks)
    assert_same(run("moderated_t", adata, weights="w", estimate_weights=True, **MASKS), expected, 1e-8)


@every_tool
@pytest.mark.parametrize("counts", [False, True])
def test_a_cluster_does_the_passes(tool, counts, cluster, monkeypatch):
    def only_on_a_worker(chunk):
        get_worker()
        return chunk

    adata = study(counts=counts)
    expected = run(tool, adata)
    in_slabs(monkeypatch)
    adata.X = da.from_array(adata.X, (12, 50)).map_blocks(only_on_a_worker, meta=np.empty((0, 0)))
    with Client(cluster):
        assert_same(run(tool, adata), expected, tolerance(tool))


def test_a_cluster_sums_pseudobulks(cluster):
    cells = eb.datasets.simulated_cells(3, 80)
    expected = eb.pp.pseudobulk(cells, "donor", by="cell_type")
    cells.X = da.from_array(cells.X, chunks=(50, -1), asarray=False)
    with Client(cluster):
        np.testing.assert_array_equal(eb.pp.pseudobulk(cells, "donor", by="cell_type").X, expected.X)


def test_losing_a_worker_changes_nothing(cluster, tmp_path, monkeypatch):
    def die_once(chunk, block_id=None):
        if block_id == (0, 1) and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return chunk

    adata = study()
    expected = run("moderated_t", adata)
    in_slabs(monkeypatch)
    adata.X = da.from_array(adata.X, (-1, 50)).map_blocks(die_once, meta=np.empty((0, 0)))
    with Client(cluster):
        assert_same(run("moderated_t", adata), expected, 1e-8)
    assert (tmp_path / "died").exists()
    cluster.wait_for_workers(2)


def test_a_truncated_store_is_an_error_and_nothing_is_written(tmp_path):
    study().write_zarr(tmp_path / "data.zarr")
    chunk = max((path for path in (tmp_path / "data.zarr" / "X").rglob("*") if path.is_file()), key=os.path.getsize)
    os.truncate(chunk, chunk.stat().st_size // 2)
    lazy = ad.experimental.read_lazy(tmp_path / "data.zarr")
    with pytest.raises((RuntimeError, ValueError, OSError)):
        run("moderated_t", lazy)
    assert not lazy.uns
    assert not lazy.varm


def test_a_file_truncated_after_opening_is_an_error_and_not_zeros(tmp_path):
    study(n_genes=20_000).write_h5ad(tmp_path / "data.h5ad")
    backed = ad.read_h5ad(tmp_path / "data.h5ad", backed="r")
    os.truncate(tmp_path / "data.h5ad", 3_500_000)
    with pytest.raises(OSError, match="truncated"):
        run("moderated_t", backed)
    assert not backed.uns
    backed.file.close()


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix])
def test_extra_memory_is_under_half_of_the_dense_matrix(form):
    adata = study(600, 10_000)
    dense_size, adata.X = adata.X.nbytes, form(adata.X)
    tracemalloc.start()
    eb.tl.moderated_t(adata, "group")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < dense_size / 2
