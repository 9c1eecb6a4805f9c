"""Simulated studies with hidden factors, and the harder trials on real noise."""

import numpy as np
import pandas as pd
from anndata import AnnData

import trials


def simulated(n=24, n_genes=600, n_factors=2, *, share=0.1, size=1.0, confounding=0.0, mean_loading=0.0, seed=0):
    """Groups A and B, with `obsm["true"]` as hidden factors. The planted genes are all up in B."""
    rng = np.random.default_rng(seed)
    second, planted = np.arange(n) >= n // 2, np.arange(n_genes) < share * n_genes
    scores = rng.normal(size=(n, n_factors))
    if confounding:
        scores[:, 0] = batch_for(second, confounding, rng)
    loadings = mean_loading + rng.normal(size=(n_factors, n_genes)) * (0.15 if mean_loading else 0.5)
    noise = rng.normal(size=(n, n_genes)) * 0.5 * np.sqrt(6 / rng.chisquare(6, n_genes))
    effects = planted * size * rng.uniform(0.5, 1.5, n_genes)
    obs = pd.DataFrame({"group": np.where(second, "B", "A"), "age": rng.normal(50, 9, n)})
    obs["dose"] = np.array(["low", "mid", "high"])[np.arange(n) % 3]
    var = pd.DataFrame({"planted": planted, "effect": effects}, index=[f"g{i}" for i in range(n_genes)])
    values = 8 + scores @ loadings + np.outer(second, effects) + noise
    return AnnData(values, obs=obs.rename(index="s{}".format), var=var, obsm={"true": scores})


def batch_for(second, correlation, rng):
    """A standardised variable with exactly this correlation with the group."""
    group = (second - second.mean()) / second.std()
    other = rng.normal(size=len(second))
    other -= other.mean() + group * (other @ group) / len(group)
    return correlation * group + np.sqrt(1 - correlation**2) * other / other.std()


def with_batch(noise, n, rng, correlation):
    """The factors trial, and a batch (`obs["batch"]`) that moves half of the genes by about their own spread."""
    adata = trials.draw(noise, "factors", n, rng)
    second = (adata.obs["group"] == "B").to_numpy()
    spread = np.sqrt((adata.X[second].var(axis=0, ddof=1) + adata.X[~second].var(axis=0, ddof=1)) / 2)
    adata.obs["batch"] = batch = batch_for(second, correlation, rng)
    adata.X = adata.X + np.outer(batch, spread * rng.normal(size=adata.n_vars) * (rng.random(adata.n_vars) < 0.5))
    return adata


def all_up(noise, n, rng):
    """40% of the genes respond, all in one direction."""
    adata = trials.draw(noise, "null", n, rng, share=0.4)
    shift = np.abs(rng.normal(size=adata.n_vars)) * 6 / np.sqrt(n) * adata.X.std(axis=0, ddof=1)
    adata.X = adata.X + np.outer(adata.obs["group"] == "B", shift * adata.var["planted"])
    return adata


def with_missing(noise, n, rng):
    """The factors trial with 15% of the values missing, and three times as many in some samples as in others."""
    adata = trials.draw(noise, "factors", n, rng)
    adata.X = np.where(rng.random(adata.shape) < rng.uniform(0.075, 0.225, (n, 1)), np.nan, adata.X)
    return adata


def as_counts(noise, n, rng):
    """Poisson counts around the real noise. Planted genes are thinned binomially in one of the groups."""
    adata = trials.draw(noise, "null", n, rng, share=0.05)
    level = 2 ** rng.normal(7, 2, adata.n_vars) * rng.uniform(0.5, 1.5, (n, 1))
    counts = rng.poisson(level * 2 ** (adata.X - adata.X.mean(axis=0)))
    log2fc = rng.normal(size=adata.n_vars) * 6 / np.sqrt(n) * adata.X.std(axis=0, ddof=1) * adata.var["planted"]
    kept = 2 ** np.minimum(np.outer(np.where(adata.obs["group"] == "B", 1, -1), log2fc), 0)
    adata.X = rng.binomial(counts, kept)
    return adata


def three_groups(noise, n, rng):
    """The factors trial with three equal groups. C differs from A in no gene."""
    adata = trials.draw(noise, "factors", n, rng, n_first=2 * n // 3)
    adata.obs["group"] = np.where(np.arange(n) < n // 3, "C", adata.obs["group"].astype(str))
    return adata
