"""The level of the gene-set tests on shuffled labels, for random sets and for sets of correlated genes."""

import numpy as np
import pandas as pd
from anndata import AnnData

import ebayes as eb
import trials

TESTS = {
    "competitive": {},
    "competitive, ranks": {"ranks": True},
    "competitive, estimated correlation": {"correlation": "estimate"},
    "self-contained": {"method": "self_contained"},
}
N_GENES = 4000
SET_SIZES = [10, 30, 100] * 20


def draw(noise, n, rng):
    """A study with no effect, and sets of each kind.

    A correlated set holds the genes that follow a random gene most closely in the samples that the study leaves out.
    """
    values = noise[np.ix_(rng.permutation(len(noise)), rng.choice(noise.shape[1], N_GENES, replace=False))]
    genes = np.array([f"g{i}" for i in range(N_GENES)], dtype=object)
    obs = pd.DataFrame({"group": np.where(np.arange(n) < n // 2, "A", "B")}, index=[f"s{i}" for i in range(n)])
    others = (values[n:] - values[n:].mean(axis=0)) / values[n:].std(axis=0)
    nearest = np.argsort(-others[:, : len(SET_SIZES)].T @ others, axis=1)
    sets = {
        "random": {i: rng.choice(genes, size, replace=False) for i, size in enumerate(SET_SIZES)},
        "correlated": {i: genes[nearest[i, :size]] for i, size in enumerate(SET_SIZES)},
    }
    return AnnData(values[:n], obs=obs, var=pd.DataFrame(index=genes)), sets


def run(noise, n, rng):
    """A row for each test and kind of set. `level` is the share of sets with p <= 0.05."""
    adata, kinds = draw(noise, n, rng)
    eb.tl.moderated_t(adata, "group", input_scale="log2")
    sets = {f"{kind} {name}": genes for kind, sets in kinds.items() for name, genes in sets.items()}
    for method, options in TESTS.items():
        eb.tl.gene_sets(adata, "de", sets, **options)
        table = eb.get.results(adata, "gene_sets")
        for kind in kinds:
            pval = table["pval"].to_numpy()[table["gene_set"].str.startswith(kind)]
            called = eb.stats.adjust_pvalues(pval) <= 0.05
            level = np.mean(pval <= 0.05)
            yield {"method": method, "sets": kind, "n": n, "level": level} | trials.score(called, np.zeros(len(pval)))


def tables(noise, n_runs):
    rng = np.random.default_rng(0)
    rows = [
        {"data": name} | row
        for name, values in noise.items()
        for n in (6, 12, 20)
        for _ in range(n_runs)
        for row in run(values, n, rng)
    ]
    return {"Gene sets, shuffled labels": pd.DataFrame(rows).drop(columns="power")}
