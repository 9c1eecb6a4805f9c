"""Small simulated studies, and one way to run and compare all four analyses."""

import copy
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

import ebayes as eb

TOOLS = ["moderated_t", "patterns", "variance_classes", "factor_adjusted_t"]
every_tool = pytest.mark.parametrize("tool", TOOLS)


def study(n_samples=24, n_genes=150, levels=("A", "B"), seed=0, counts=False):
    """Log2 values or counts, with a hidden factor, and changes of mean and of spread in the last level."""
    rng = np.random.default_rng(seed)
    group = np.arange(n_samples) % len(levels)
    noise = rng.normal(size=(n_samples, n_genes)) * rng.uniform(0.2, 0.6, n_genes)
    noise[group == group.max(), n_genes // 10 : n_genes // 5] *= 4
    values = rng.uniform(6, 10, n_genes) + noise + np.outer(rng.normal(size=n_samples), rng.normal(0, 0.4, n_genes))
    values[group == group.max(), : n_genes // 10] += 2
    obs = pd.DataFrame(
        {
            "group": pd.Categorical.from_codes(group, list(levels)),
            "batch": pd.Categorical(np.where(np.arange(n_samples) < n_samples // 2, "x", "y")),
            "age": rng.uniform(20, 70, n_samples),
        },
        index=[f"s{i}" for i in range(n_samples)],
    )
    matrix = rng.poisson(2**values).astype(float) if counts else values
    return AnnData(matrix, obs=obs, var=pd.DataFrame(index=[f"g{i}" for i in range(n_genes)]))


def run(tool, adata, groupby="group", **arguments):
    """The results of a tool, in the order of comparisons and gene names."""
    getattr(eb.tl, tool)(adata, groupby, key_added="result", **arguments)
    table = eb.get.results(adata, "result")
    order = [column for column in ("stratum", "comparison", "gene") if column in table]
    return table.sort_values(order, kind="stable").reset_index(drop=True)


def assert_same(actual, expected, tolerance=1e-6):
    """The numbers of two tables agree, whatever their labels."""
    actual, expected = actual.select_dtypes("number"), expected.select_dtypes("number")
    assert list(actual.columns) == list(expected.columns)
    assert actual.notna().any(axis=None)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def contents(adata):
    """A copy of everything in an object, as plain values that `np.testing.assert_equal` compares."""

    def plain(value):
        if isinstance(value, pd.DataFrame):
            return list(value.columns), list(value.index), value.dtypes.astype(str).tolist(), value.to_csv()
        if isinstance(value, Mapping):
            return {key: plain(item) for key, item in value.items()}
        return value.toarray() if sparse.issparse(value) else copy.deepcopy(value)

    return {slot: plain(getattr(adata, slot)) for slot in ("X", "obs", "var", "obsm", "varm", "layers", "uns")}


def assert_refused(tool, adata, match, groupby="group", **arguments):
    """The call raises one of our errors, and changes nothing."""
    before = contents(adata)
    with pytest.raises((ValueError, KeyError, TypeError), match=match):
        getattr(eb.tl, tool)(adata, groupby, **arguments)
    np.testing.assert_equal(contents(adata), before)
