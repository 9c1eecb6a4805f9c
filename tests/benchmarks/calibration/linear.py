"""Error rates of `tl.moderated_t`: lists on real noise, and p-values on simulated normal data."""

from itertools import product

import numpy as np
import pandas as pd

import ebayes as eb
import trials
from linear.nulls import OPTIONS, block_option, null_pvalues

METHODS = {
    "trend, robust": {"trend": True, "robust": True},
    "estimate_weights": {"estimate_weights": True},
    "huber": {"loss": "huber"},
}


def tables(noise, n_runs):
    rng = np.random.default_rng(0)
    # A run on normal data has thousands of independent p-values, so fewer runs do.
    few = range(max(2, n_runs // 5))
    default = [
        {"trial": trial, "data": data, "n": n} | _score(trials.draw(noise[data], trial, n, rng))
        for trial, data, n, _ in product(("means", "null"), noise, (6, 10, 20), range(n_runs))
    ]
    options = []
    for trial, data, _ in product(("means", "null"), noise, range(n_runs)):
        adata = trials.draw(noise[data], trial, 10, rng)
        for method, arguments in ({"default": {}} | METHODS).items():
            options.append({"trial": trial, "method": method, "data": data} | _score(adata, **arguments))
    extended = [
        {"study": name, "data": data} | extension(noise[data], rng)
        for (name, extension), data, _ in product(EXTENSIONS.items(), noise, range(n_runs))
    ]
    levels = [{"option": name} | _levels(OPTIONS[name], rng) for name, _ in product(OPTIONS, few)]
    blocks = [
        {"comparison": "between blocks" if between else "within blocks", "blocks": f"{n_blocks:2} of {size}"}
        | _levels(block_option(n_blocks, size, between), rng)
        for between, size, n_blocks, _ in product((True, False), (2, 4), (3, 4, 6, 10, 20), few)
    ]
    return {
        "Moderated t: the default": pd.DataFrame(default),
        "Moderated t: options, with 10 samples": pd.DataFrame(options),
        "Moderated t: other studies of the means trial": pd.DataFrame(extended),
        "Moderated t: null p-values on simulated normal data": pd.DataFrame(levels),
        "Moderated t: null p-values with `block`, on simulated normal data": pd.DataFrame(blocks),
    }


def _score(adata, column="de_padj", **arguments):
    eb.tl.moderated_t(adata, "group", input_scale="log2", **arguments)
    return trials.score(adata.var[column] <= 0.05, adata.var["planted"])


def _levels(option, rng):
    pval = null_pvalues(option, rng, 4000)
    return {"p < 0.05": np.mean(pval < 0.05), "p < 0.001": np.mean(pval < 0.001)}


def _missing(noise, rng):
    adata = trials.draw(noise, "means", 10, rng)
    adata.X[rng.random(adata.shape) < 0.2] = np.nan
    return _score(adata)


def _several_groups(noise, rng, n_groups):
    adata = trials.draw(noise, "means", 4 * n_groups, rng, n_first=4 * n_groups - 4)
    adata.obs["group"] = np.repeat(list("ABCD"[:n_groups]), 4)
    return _score(adata, "de_f_padj")


def _confounded_batch(noise, rng):
    adata = trials.draw(noise, "means", 12, rng)
    second_batch = np.array([0, 0, 0, 0, 1, 1, 0, 0, 1, 1, 1, 1], dtype=bool)
    adata.obs["batch"] = second_batch
    adata.X[second_batch] += rng.normal(size=adata.n_vars) * 2 * adata.X.std(axis=0).mean()
    return _score(adata, covariates="batch")


EXTENSIONS = {
    "3 against 9": lambda noise, rng: _score(trials.draw(noise, "means", 12, rng, n_first=3)),
    "40% of genes respond": lambda noise, rng: _score(trials.draw(noise, "means", 10, rng, share=0.4)),
    "20% of values missing": _missing,
    "F, 3 groups of 4": lambda noise, rng: _several_groups(noise, rng, 3),
    "F, 4 groups of 4": lambda noise, rng: _several_groups(noise, rng, 4),
    "a partly confounded batch, as a covariate": _confounded_batch,
}
