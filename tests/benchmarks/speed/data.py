"""The benchmarks' inputs. Simulated ones are seeded, so that each process makes the same."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse


def sample_sheet(n_samples, n_groups=2):
    """`~ group + batch + age` has 6 columns from 12 samples on."""
    position = np.arange(n_samples)
    columns = {
        "group": [f"g{i:02}" for i in position % n_groups],
        "batch": [f"b{i}" for i in position // 2 % min(4, n_samples // 3)],
        "block": [f"k{i:04}" for i in position // 4],
        "donor": [f"d{i:04}" for i in position // 2],
    }
    obs = pd.DataFrame(columns, index=[f"s{i}" for i in position], dtype="category")
    return obs.assign(age=np.random.default_rng(1).uniform(20, 70, n_samples))


def gene_table(n_genes):
    return pd.DataFrame(index=[f"gene{i}" for i in range(n_genes)])


def logs(n_genes, n_samples, *, n_groups=2, missing=0.0, correlated=False, form=np.asarray):
    """Log2 values with a variance prior of 4 df, and an effect in 10% of genes."""
    rng, obs = np.random.default_rng(0), sample_sheet(n_samples, n_groups)
    values = rng.standard_normal((n_samples, n_genes))
    if correlated:
        values += 0.7 * rng.standard_normal((n_samples, n_genes))[obs["block"].cat.codes]
    values *= 0.3 * np.sqrt(4 / np.maximum(rng.chisquare(4, n_genes), 0.1))
    values += rng.normal(8, 2, n_genes)
    values[:, : n_genes // 10] += rng.normal(size=(n_groups, n_genes // 10))[obs["group"].cat.codes]
    if missing:
        values[rng.random(values.shape) < missing] = np.nan
    return AnnData(form(values), obs=obs, var=gene_table(n_genes))


def counts(n_genes, n_samples, *, form=np.asarray, n_types=1):
    """Negative binomial counts at unequal depths, with an effect in 10% of genes."""
    rng, obs = np.random.default_rng(0), sample_sheet(n_samples)
    mean = np.outer(rng.lognormal(0, 0.3, n_samples), rng.lognormal(4, 1.8, n_genes))
    mean[obs["group"].cat.codes == 1, : n_genes // 10] *= rng.lognormal(0, 0.7, n_genes // 10)
    values = rng.poisson(mean * rng.gamma(10, 0.1, mean.shape)).astype(float)
    obs["cell_type"] = pd.Categorical(np.arange(n_samples) * n_types // n_samples)
    return AnnData(form(values), obs=obs, var=gene_table(n_genes))


def cell_counts(n_cells, n_genes, seed=0, per_cell=1000):
    rng = np.random.default_rng(seed)
    stride = n_genes // per_cell
    indices = np.arange(per_cell, dtype=np.int32) * stride + rng.integers(stride, size=(n_cells, per_cell), dtype="i4")
    values = rng.integers(1, 6, indices.size, dtype=np.int8).astype(np.float32)
    return sparse.csr_matrix((values, indices.ravel(), np.arange(n_cells + 1) * per_cell), shape=(n_cells, n_genes))


def cell_sheet(n_cells):
    rng = np.random.default_rng(0)
    labels = {"donor": (20, "d"), "cell_type": (10, "t")}
    columns = {
        name: pd.Categorical.from_codes(rng.integers(n, size=n_cells), [f"{letter}{i}" for i in range(n)])
        for name, (n, letter) in labels.items()
    }
    return pd.DataFrame(columns, index=np.arange(n_cells).astype(str))


def cells(n_cells, n_genes):
    """Sparse counts of cells from 20 donors and 10 types, with 1,000 genes detected in each."""
    return AnnData(cell_counts(n_cells, n_genes), obs=cell_sheet(n_cells), var=gene_table(n_genes))


def two_colour(n_genes, n_samples):
    """Red and green intensities with backgrounds, printed by 16 tips."""
    rng = np.random.default_rng(0)
    signal = rng.exponential(2000, n_genes)
    layers = {}
    for channel in ("red", "green"):
        background = rng.normal(100, 15, (2, n_samples, n_genes))
        layers[channel] = signal * rng.lognormal(0, 0.2, background[0].shape) + background[0] + 20
        layers[f"{channel}_background"] = background[1]
    var = gene_table(n_genes).assign(tip=pd.Categorical(np.arange(n_genes) * 16 // n_genes))
    return AnnData(obs=sample_sheet(n_samples), var=var, layers=layers)


def gene_sets(n_genes, n_sets=500):
    """The positions of the 50 genes of each set."""
    return (np.arange(n_sets)[:, None] * 37 + np.arange(50) * 101) % n_genes


def public(name):
    from reference import public_study

    return public_study(name)


def leukemia(*stages):
    import ebayes as eb

    adata = eb.datasets.leukemia()
    return adata[adata.obs["stage"].isin(stages)].copy()
