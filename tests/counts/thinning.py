"""Effects planted in counts by binomial thinning, which keeps their noise and only lowers some genes' depth."""

import numpy as np
import pandas as pd
from anndata import AnnData

import ebayes as eb

#: For each tool, the column of `var` that controls its false discovery rate.
TOOLS = {
    "moderated_t": "de_padj",
    "patterns": "pattern_qval",
    "variance_classes": "variance_qval",
    "factor_adjusted_t": "adjusted_padj",
}


def simulated(n, rng, *, n_genes=3000, first_group_depth=1.0):
    """Simulated counts with no effect, in groups A and B."""
    counts = eb.datasets.simulated_counts(n, n_genes, share_planted=0, rng=rng).X
    second = np.arange(n) >= n // 2
    return _study(rng.binomial(counts, np.where(second, 1, first_group_depth)[:, None]), second)


def mammary_pairs(mammary, rng, *, n_genes=4000):
    """The mammary data, with one sample of each pair of replicates in A and the other in B, at random."""
    pair = mammary.obs["group"]
    second = (pair.duplicated() ^ pair.map({name: rng.random() < 0.5 for name in pair.unique()})).to_numpy(bool)
    adata = _study(mammary.X[:, rng.choice(mammary.n_vars, n_genes, replace=False)].astype(int), second)
    adata.obs["pair"] = pair.to_numpy()
    return adata


def plant(adata, trial, rng):
    """Thin a tenth of the genes: all samples of one group alike for `means`, or each by its own share for `spread`."""
    planted = (np.arange(adata.n_vars) < adata.n_vars // 10) & (trial != "null")
    shape = (adata.n_obs, planted.sum())
    thinned = (adata.obs[["group"]] == "B").to_numpy() ^ (rng.random(shape[1]) < 0.5)
    if trial == "spread":
        # The other group is thinned by the mean of those shares, so that the means stay equal.
        share = np.where(thinned, rng.uniform(0.05, 1, shape), 0.525)
    else:
        share = 2 ** -(thinned * np.abs(rng.normal(0, 4 / np.sqrt(adata.n_obs), shape[1])))
    adata.X[:, planted] = rng.binomial(adata.X[:, planted], share)
    adata.var["planted"] = planted
    return adata


def called(adata, tool):
    """The genes that a tool lists at 5%, with its defaults."""
    getattr(eb.tl, tool)(adata, "group", covariates="pair" if "pair" in adata.obs else None)
    return (adata.var[TOOLS[tool]] <= 0.05).to_numpy()


def _study(counts, second):
    obs = pd.DataFrame({"group": np.where(second, "B", "A")}, index=[f"s{i}" for i in range(len(counts))])
    return AnnData(counts, obs=obs, var=pd.DataFrame(index=[f"g{i}" for i in range(counts.shape[1])]))
