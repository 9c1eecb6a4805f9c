"""Data larger than the memory allowed: each case runs in its own process, and reports that process's peak."""

import json
import re
import sys
import tempfile
import time
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import zarr
from measure import in_fresh_process, megabytes

import data
import ebayes as eb

N_GENES, N_SAMPLES, N_CELLS, WIDTH = 850_000, 2000, 2_000_000, 5000
TOOLS = ["moderated_t", "patterns", "variance_classes", "factor_adjusted_t"]


def write_cohort(path, n_genes):
    """Float32 values with three hidden factors, in uncompressed chunks of 500 samples x 5,000 features."""
    rng, obs = np.random.default_rng(0), data.sample_sheet(N_SAMPLES)
    ad.AnnData(obs=obs, var=data.gene_table(n_genes)).write_zarr(path)
    store = zarr.open_group(path, mode="r+", use_consolidated=False)
    shape, chunks = (N_SAMPLES, n_genes), (500, WIDTH)
    matrix = store.create_array("X", shape=shape, chunks=chunks, dtype="float32", compressors=None, overwrite=True)
    matrix.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
    factors = rng.standard_normal((N_SAMPLES, 3), np.float32)
    for start in range(0, n_genes, WIDTH):
        values = rng.standard_normal((N_SAMPLES, WIDTH), np.float32) * rng.uniform(0.3, 1, WIDTH).astype("f4") + 8
        values += factors @ (0.3 * rng.standard_normal((3, WIDTH), np.float32))
        values[1::2, :100] += 0.2
        matrix[:, start : start + WIDTH] = values
    zarr.consolidate_metadata(path)


def write_cells(path):
    """Counts in CSR form, with 500 of 20,000 genes detected in each cell."""
    ad.AnnData(obs=data.cell_sheet(N_CELLS), var=data.gene_table(20_000)).write_h5ad(path)
    piece = data.cell_counts(50_000, 20_000, per_cell=500)
    with h5py.File(path, "a") as file:
        ad.io.write_elem(file, "X", piece, dataset_kwargs={"indptr_dtype": np.int64})
        for _ in range(N_CELLS // 50_000 - 1):
            ad.io.sparse_dataset(file["X"]).append(piece)


def one_case(case, path):
    adata = ad.read_h5ad(path, backed="r") if case == "pseudobulk, backed" else ad.experimental.read_lazy(path)
    start = time.perf_counter()
    if case in TOOLS:
        getattr(eb.tl, case)(adata, "group", covariates=["batch", "age"], key_added="k")
        eb.get.results(adata, "k")
    else:
        eb.pp.pseudobulk(adata, "donor", by="cell_type")
    return {"Seconds": time.perf_counter() - start, "Peak MB": megabytes("VmHWM")}


def all_cases(only):
    for label, write, name, cases in [
        ("85,000 x 2,000, Zarr", lambda path: write_cohort(path, N_GENES // 10), "x.zarr", TOOLS),
        ("850,000 x 2,000, Zarr", lambda path: write_cohort(path, N_GENES), "x.zarr", TOOLS),
        ("2,000,000 cells, h5ad", write_cells, "x.h5ad", ["pseudobulk, backed", "pseudobulk, lazy"]),
    ]:
        if cases := [case for case in cases if re.search(only, f"{case} {label}")]:
            with tempfile.TemporaryDirectory() as folder:
                write(path := Path(folder, name))
                for case in cases:
                    yield {"Data": label, "Call": case} | in_fresh_process(sys.executable, __file__, case, path)


print(json.dumps(one_case(*sys.argv[1:]) if len(sys.argv) > 2 else list(all_cases(sys.argv[1]))))
