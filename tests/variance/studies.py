"""Simulated studies, and the tables of their variance classes."""

import numpy as np
import pandas as pd
from anndata import AnnData

import ebayes as eb


def study(values, sizes, **obs):
    groups = np.repeat(list("ABCD")[: len(sizes)], sizes)
    return AnnData(values, obs=pd.DataFrame({"group": groups, **obs}, index=[f"s{i}" for i in range(len(values))]))


def simulated(sizes=(15, 15), n_genes=600, seed=0, n_changed=30):
    """Normal logs. In group B the first genes have four times the spread, and the next ones a quarter."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(sum(sizes), n_genes)) * np.sqrt(0.5 / rng.chisquare(6, n_genes))
    in_b = slice(sizes[0], sizes[0] + sizes[1])
    noise[in_b, :n_changed] *= 4
    noise[in_b, n_changed : 2 * n_changed] /= 4
    return study(noise + rng.normal(8, 1, n_genes), sizes)


def table(adata, **options):
    """The results of one comparison, in the order of the genes."""
    eb.tl.variance_classes(adata, "group", **options)
    return in_order(adata)


def in_order(adata, comparison=None):
    found = eb.get.results(adata, "variance", comparison=comparison, details=True)
    return found.set_index("gene").loc[adata.var_names]


def assert_same(first, second, tolerance=1e-5):
    columns = first.select_dtypes("number").columns
    np.testing.assert_allclose(first[columns], second[columns], rtol=tolerance, atol=tolerance)
    assert first["variance_class"].tolist() == second["variance_class"].tolist()
