"""From simulated cells to a table, through our pseudobulks and through those of scanpy and decoupler."""

import decoupler as dc
import numpy as np
import pandas as pd
import pytest
import scanpy as sc

import ebayes as eb
import trials

SAMPLE = ["donor", "condition"]


def fit(bulk, *, paired=True):
    eb.tl.moderated_t(bulk, "condition", covariates="donor" if paired else None, split_by="cell_type")
    return eb.get.results(bulk, "de")


def scores(seed, *, paired, **options):
    """One row for each cell type."""
    cells = eb.datasets.simulated_cells(8 if paired else 12, 600, n_cells=40, paired=paired, rng=seed, **options)
    table = fit(eb.pp.pseudobulk(cells, SAMPLE, by="cell_type"), paired=paired)
    return [
        {"type": name} | trials.score(rows["padj"] <= 0.05, cells.var[f"planted_{name}"][rows["gene"]])
        for name, rows in table.groupby("stratum")
    ]


def test_cells_are_refused_as_replicates_for_good_reason():
    cells = eb.datasets.simulated_cells(8, 400, cell_types="T", paired=False, share_planted=0)
    with pytest.raises(ValueError, match=r"single cells.*pp\.pseudobulk"):
        eb.tl.moderated_t(cells, "condition")
    cells.layers["logs"] = cells.X.log1p()
    eb.tl.moderated_t(cells, "condition", layer="logs", input_scale="log1p", cells_as_samples=True)
    assert (cells.var["de_padj"] <= 0.05).sum() > 10
    assert not (fit(eb.pp.pseudobulk(cells, SAMPLE, by="cell_type"), paired=False)["padj"] <= 0.05).any()


@pytest.mark.parametrize("paired", [True, False])
def test_no_more_than_chance_without_an_effect(paired):
    runs = pd.DataFrame([row for seed in range(10) for row in scores(seed, paired=paired, share_planted=0)])
    # At 5%, 30 lists pass 4 with a chance of 1.6%.
    assert runs["any_call"].sum() <= 4


@pytest.mark.parametrize(("paired", "share_absent"), [(True, 0.2), (False, 0)])
def test_false_discovery_rate_in_each_cell_type(paired, share_absent):
    runs = pd.DataFrame([row for seed in range(15) for row in scores(seed, paired=paired, share_absent=share_absent)])
    by_type = runs.groupby("type")
    # Fifteen runs leave a standard error of about 0.01 for one type.
    assert (by_type["fdr"].mean() <= 0.06 + 2 * by_type["fdr"].sem()).all()
    assert runs["fdr"].mean() <= 0.06
    assert (by_type["power"].mean() > 0.1).all()


@pytest.fixture(scope="module")
def cells():
    cells = eb.datasets.simulated_cells(6, 300, cell_types=["B", "T"], share_absent=0.1)
    cells.obs["sample"] = cells.obs["donor"].astype(str) + "-" + cells.obs["condition"].astype(str)
    return cells


def assert_as_ours(table, cells):
    ours = fit(eb.pp.pseudobulk(cells, SAMPLE, by="cell_type"))
    assert (ours["padj"] <= 0.05).any()
    pd.testing.assert_frame_equal(table, ours, rtol=1e-8)


def test_scanpys_aggregate_works_as_it_comes(cells):
    dense = cells.copy()
    dense.X = cells.X.toarray()  # For sparse input scanpy first compiles its code, which takes seconds.
    assert_as_ours(fit(sc.get.aggregate(dense, [*SAMPLE, "cell_type"], "sum")), cells)


@pytest.mark.filterwarnings("ignore:For backward compatibility, 'str' dtypes")
def test_decouplers_pseudobulk_works_as_it_comes(cells):
    bulk = dc.pp.pseudobulk(cells, "sample", "cell_type")
    assert not np.all(bulk.X.any(axis=1))
    with pytest.warns(eb.EbayesWarning, match="no counts"):
        table = fit(bulk)
    assert_as_ours(table, cells)
