"""Error-rate trials on real noise: samples with no condition are split at random, and effects are planted."""

import numpy as np
import pandas as pd
from anndata import AnnData

import ebayes as eb

PLANTED_SHARE = {"null": 0.0, "means": 0.1, "factors": 0.05, "spread": 0.1}


def leukemia_noise():
    """Samples x genes: the 42 patients of B lineage with no known abnormality."""
    adata = eb.datasets.leukemia()
    return adata.X[((adata.obs["lineage"] == "B") & (adata.obs["subtype"] == "NEG")).to_numpy()]


def draw(noise, trial, n, rng, *, n_genes=4000, share=None, n_first=None):
    """`n` samples in groups A and B (`obs["group"]`), with `trial`'s effect in B for the genes in `var["planted"]`."""
    samples, genes = rng.choice(len(noise), n, replace=False), rng.choice(noise.shape[1], n_genes, replace=False)
    values = noise[np.ix_(samples, genes)]
    second = np.arange(n) >= (n // 2 if n_first is None else n_first)
    planted = np.arange(n_genes) < round(n_genes * (PLANTED_SHARE[trial] if share is None else share))
    cells, n_planted = np.ix_(second, planted), planted.sum()
    if trial == "means":
        values[cells] += rng.normal(size=n_planted) * 10 / np.sqrt(n) * noise.std(axis=0, ddof=1).mean()
    elif trial == "factors":
        values[cells] += rng.normal(size=n_planted) * 6 / np.sqrt(n) * noise[:, genes[planted]].std(axis=0, ddof=1)
    elif trial == "spread":
        factor = 2 ** (rng.uniform(1, 2, n_planted) * rng.choice([-1, 1], n_planted))
        mean = values[:, planted].mean(axis=0)
        values[cells] = mean + (values[cells] - mean) * factor
    obs = pd.DataFrame({"group": pd.Categorical(np.where(second, "B", "A"))}, index=[f"s{i}" for i in range(n)])
    return AnnData(values, obs=obs, var=pd.DataFrame({"planted": planted}, index=[f"g{i}" for i in range(n_genes)]))


def score(called, planted):
    """One run's false discovery proportion, power and number of calls."""
    called, planted = np.asarray(called, dtype=bool), np.asarray(planted, dtype=bool)
    return {
        "fdr": (called & ~planted).sum() / max(called.sum(), 1),
        "power": called[planted].mean() if planted.any() else np.nan,
        "n_calls": called.sum(),
        "any_call": float(called.any()),
    }
