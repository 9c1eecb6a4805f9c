"""Simulated normal data with no effect, for each option of `tl.moderated_t`."""

import numpy as np
import pandas as pd
from anndata import AnnData

import ebayes as eb

#: The arguments of each option, and what its data need: see :func:`simulate`.
OPTIONS = {
    "default": ({}, {}),
    "covariates": ({"covariates": ["age", "batch"]}, {}),
    "slope": ({"groupby": "age"}, {}),
    "one sample": ({"groupby": None, "design": "~ 1"}, {}),
    "rest": ({"groupby": "batch", "reference": "rest"}, {}),
    "F for a spline": ({"groupby": None, "design": "~ group + bs(age, df=3)", "term": "bs(age, df=3)"}, {}),
    "sample weights": ({"weights": "precision"}, {"quality": True}),
    "value weights": ({"weights": "weights"}, {"weighted": True}),
    "missing values": ({}, {"missing": 0.2}),
    "missing values, robust": ({"robust": True}, {"missing": 0.5}),
    "trend": ({"trend": "peptides"}, {"trend": True}),
    "robust": ({"robust": True}, {}),
    "trend, robust, likelihood": ({"trend": "peptides", "robust": True, "estimator": "likelihood"}, {"trend": True}),
    "infinite prior df": ({}, {"prior_df": 1e9}),
    "greater": ({"alternative": "greater"}, {}),
    "less": ({"alternative": "less"}, {}),
    "threshold, effects at the threshold": ({"min_log2fc": 1}, {"effect": 1}),
    "estimate_weights": ({"estimate_weights": True}, {"quality": True}),
    "huber, 6 samples": ({"loss": "huber"}, {"n": 6}),
    "huber, 12 samples": ({"loss": "huber"}, {}),
    "huber, weights, missing values": ({"loss": "huber", "weights": "weights"}, {"weighted": True, "missing": 0.1}),
    "spots": ({"spots": "gene"}, {"spot_correlation": 0.6}),
    "summaries": ({"groupby": None, "summaries": {"mean": "mean", "sd": "sd", "df": 11}}, {}),
}


def block_option(n_blocks, size, between):
    """Blocks with a correlation of 0.5, and groups that differ between blocks or within each."""
    return {"block": "donor"}, {"n": n_blocks * size, "block_size": size, "between": between}


def simulate(
    rng,
    n_genes,
    *,
    n=12,
    prior_df=4,
    effect=0,
    missing=0,
    trend=False,
    quality=False,
    weighted=False,
    block_size=1,
    between=False,
    spot_correlation=0,
):
    donor, spots = np.arange(n) // block_size, np.arange(n_genes) // (2 if spot_correlation else 1)
    second = (donor if between else np.arange(n)) % 2 == 1
    precision, weights = np.exp(rng.normal(size=n) * quality), np.exp(rng.normal(size=(n, n_genes)) * weighted)
    peptides = rng.integers(1, 20, n_genes)
    variance = 0.1 * prior_df / rng.chisquare(prior_df, n_genes)[spots] / (np.sqrt(peptides) if trend else 1)
    rho = spot_correlation or 0.5 * (block_size > 1)
    shared, own = rng.normal(size=(2, n, n_genes))
    values = np.sqrt(rho) * shared[donor][:, spots] + np.sqrt(1 - rho) * own
    values = values * np.sqrt(variance / weights / precision[:, None]) + effect * second[:, None]

    obs = {"group": np.where(second, "B", "A"), "batch": np.array(list("abc"))[np.arange(n) % 3]}
    obs |= {"donor": donor.astype(str), "age": rng.uniform(20, 80, n), "precision": precision}
    var = {"gene": spots, "peptides": peptides, "mean": values.mean(axis=0), "sd": values.std(axis=0, ddof=1)}
    values[rng.random(values.shape) < missing] = np.nan
    obs, var = (pd.DataFrame(columns).rename(index=str) for columns in (obs, var))
    return AnnData(values, obs=obs, var=var, layers={"weights": weights})


def null_pvalues(option, rng, n_genes):
    arguments, data = option
    adata = simulate(rng, n_genes, **data)
    scale = None if "summaries" in arguments else "as_is"
    eb.tl.moderated_t(adata, input_scale=scale, **{"groupby": "group"} | arguments)
    return eb.get.results(adata)["pval"].dropna().to_numpy()
