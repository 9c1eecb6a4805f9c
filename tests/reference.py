"""Stored outputs of the R packages, and the public data sets that they were run on."""

import json
import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

#: The outputs on simulated inputs, one folder for each family.
STORED = Path(__file__).parent / "data"


def public(*parts):
    """A path among the public data, which are not distributed with ebayes. Skips the test without them."""
    if not (root := os.environ.get("EBAYES_REFERENCE_DATA")):
        pytest.skip("needs public data that ebayes may not distribute: set EBAYES_REFERENCE_DATA")
    return Path(root, *parts)


@cache
def cases(folder):
    return json.loads((folder / "cases.json").read_text())["cases"]


def read_table(path):
    """A CSV file with its first column as the index, kept as text."""
    return pd.read_csv(path, index_col=0, converters={0: str}).rename(index=str).rename_axis(None)


def read_study(values, samples):
    """A table with genes in rows and its sample sheet, as AnnData."""
    table, obs = read_table(values), read_table(samples)
    return AnnData(np.ascontiguousarray(table.to_numpy(float).T), obs=obs.loc[table.columns], var=table[[]])


@cache
def _public_study(name):
    return read_study(public("data", f"{name}.csv.gz"), public("data", f"{name}_samples.csv"))


def public_study(name):
    """One of leukemia (at full precision), gould, chicken, mammary and heart."""
    return _public_study(name).copy()


def assert_close(actual, expected, tolerance=1e-8, *, relative=False):
    """|a - b| / max(1, |b|), or |a - b| / b for p-values, is within the tolerance, with NaN in the same places."""
    actual, expected = np.broadcast_arrays(np.asarray(actual, dtype=float), np.asarray(expected, dtype=float))
    assert actual.size
    scale = np.where(np.isfinite(expected), np.maximum(np.abs(expected), 1e-300 if relative else 1), 1)
    np.testing.assert_allclose(actual / scale, expected / scale, rtol=0, atol=tolerance)
