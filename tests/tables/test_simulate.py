import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from ebayes.datasets import simulated_cells, simulated_counts


def log2_ratio(adata):
    stimulated = (adata.obs["condition"] == "stim").to_numpy()
    counts = adata.X.toarray() if sparse.issparse(adata.X) else adata.X
    first, second = counts[~stimulated].mean(axis=0), counts[stimulated].mean(axis=0)
    ratio = np.log2((second + 1e-3) / (first + 1e-3))
    return ratio - np.median(ratio), first > np.median(first)


@pytest.mark.parametrize("simulate", [simulated_counts, simulated_cells])
def test_the_seed_decides_the_data(simulate):
    first, again, other = simulate(4, 50), simulate(4, 50), simulate(4, 50, rng=1)
    pd.testing.assert_frame_equal(first.to_df(), again.to_df())
    assert not first.to_df().equals(other.to_df())


def test_bulk_counts_carry_the_stated_effects():
    adata = simulated_counts(200, 400, share_planted=0.2)
    ratio, abundant = log2_ratio(adata)
    assert adata.var["planted"].sum() == 80
    np.testing.assert_allclose(ratio[abundant], adata.var["true_log2fc"][abundant], atol=0.3)


def test_each_cell_type_carries_its_own_effects():
    cells = simulated_cells(30, 200, cell_types=["B", "T"], n_cells=80)
    assert not cells.var["planted_B"].equals(cells.var["planted_T"])
    for name in ["B", "T"]:
        ratio, abundant = log2_ratio(cells[cells.obs["cell_type"] == name])
        np.testing.assert_allclose(ratio[abundant], cells.var[f"true_log2fc_{name}"][abundant], atol=0.5)


@pytest.mark.parametrize("n_genes", [50, 400, 2000, 40_000])
def test_cells_are_as_sparse_as_real_ones(n_genes):
    detected = np.median(simulated_cells(2, n_genes, n_cells=5).X.getnnz(axis=1))
    assert detected < min(0.3 * n_genes, 6000)


def test_unpaired_donors_have_one_condition_and_samples_can_lack_a_type():
    obs = simulated_cells(8, 20, paired=False, share_absent=0.25).obs
    assert (obs.groupby("donor", observed=True)["condition"].nunique() == 1).all()
    assert (obs.groupby("cell_type", observed=True)["donor"].nunique() == 6).all()


@pytest.mark.parametrize(
    "options", [{"n_donors": 1}, {"n_genes": 2.5}, {"share_planted": 10}, {"cell_types": ["T", "T"]}, {"n_cells": 0}]
)
def test_bad_arguments_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        simulated_cells(**options)
