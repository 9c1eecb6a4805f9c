"""The Python peers, each from its own input to its table. A function prepares the input and returns the timed call."""

import numpy as np
import pandas as pd


def pylimma(task, adata):
    import pylimma

    values = np.ascontiguousarray(adata.X.T)

    def call():
        columns = pd.get_dummies(adata.obs[["group", "batch"]], drop_first=True, dtype=float)
        design = np.column_stack([np.ones(adata.n_obs), columns, adata.obs["age"]])
        fit = pylimma.e_bayes(pylimma.lm_fit(values, design), trend=task == "robust", robust=task == "robust")
        pylimma.top_table(fit, coef=1, number=adata.n_vars)
        return lambda: np.asarray(fit["coefficients" if task == "missing" else "t"])[:, 1]

    return call


def pydeseq2(task, adata):
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    table = adata.to_df().astype(int)

    def call():
        fit = DeseqDataSet(counts=table, metadata=adata.obs, design="~ group + batch + age", quiet=True)
        fit.deseq2()
        DeseqStats(fit, contrast=["group", "g01", "g00"], quiet=True).summary()

    return call


def scanpy(task, adata):
    import scanpy as sc

    def call():
        bulk = sc.get.aggregate(adata, ["donor", "cell_type"], "sum")
        return lambda: np.sort(np.asarray(bulk.layers["sum"].sum(axis=1, dtype=float)).ravel())

    return call


def decoupler(task, adata):
    import decoupler as dc

    def call():
        bulk = dc.pp.pseudobulk(adata, "donor", "cell_type")
        return lambda: np.sort(bulk.X.sum(axis=1, dtype=float))

    return call
