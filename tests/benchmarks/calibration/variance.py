"""Error rates of the variance classes on real noise, beside Brown-Forsythe and the published mixture."""

import numpy as np
import pandas as pd

import ebayes as eb
import trials

FDR = 0.05


def moderated(adata, **options):
    eb.tl.variance_classes(adata, "group", **options)
    return adata.var["variance_qval"] <= FDR


def marginal(adata):
    return moderated(adata, method="marginal")


def brown_forsythe(adata):
    return eb.stats.adjust_pvalues(eb.stats.variance_test(adata.X, adata.obs["group"] == "B").pval) <= FDR


METHODS = {"moderated": moderated, "Brown-Forsythe, BH": brown_forsythe, "marginal": marginal}


def lose_values(adata, rng):
    adata.X[rng.random(adata.shape) < 0.2] = np.nan
    return {}


def add_covariates(adata, rng):
    """An age, and a batch that holds 70% of one group and 30% of the other. Each moves a gene by about its spread."""
    in_b = (adata.obs["group"] == "B").to_numpy()
    columns = np.column_stack([rng.normal(size=adata.n_obs), rng.random(adata.n_obs) < np.where(in_b, 0.7, 0.3)])
    adata.X += columns @ (rng.normal(size=(2, adata.n_vars)) * adata.X[~in_b].std(axis=0))
    adata.obs["age"], adata.obs["batch"] = columns[:, 0], np.where(columns[:, 1], "first", "second")
    return {"covariates": ["age", "batch"]}


def shift_means(adata, rng):
    """The mean alone changes in the last 30% of genes, where none is planted."""
    genes = slice(-round(0.3 * adata.n_vars), None)
    adata.X[(adata.obs["group"] == "B").to_numpy(), genes] += rng.normal(0, 2, adata.n_vars)[genes]
    return {}


def to_counts(adata, rng):
    """Simulated counts with the real noise as their biological variation, and with changes of mean."""
    adata.X -= adata.X.mean(axis=0)
    shift_means(adata, rng)
    depth = rng.uniform(0.5, 1.5, (adata.n_obs, 1)) * np.exp(rng.normal(4.5, 1.5, adata.n_vars))
    adata.X = rng.poisson(depth * 2 ** np.minimum(adata.X, 20)).astype(float)
    return {}


#: What each extension passes to the draw, and what it then does to the data.
EXTENSIONS = {
    "groups of 30 and 10": ({"n_first": 30}, None),
    "groups of 6 and 34": ({"n_first": 6}, None),
    "40% of genes respond": ({"share": 0.4}, None),
    "20% of values missing": ({}, lose_values),
    "two covariates": ({}, add_covariates),
    "30% of means change": ({}, shift_means),
    "counts, 30% of means change": ({}, to_counts),
}


def protocol_rows(noise, rng):
    for n in (20, 40):
        for trial in ("spread", "null"):
            adata = trials.draw(noise, trial, n, rng)
            for name, method in METHODS.items():
                yield {"method": name, "trial": trial, "n": n} | trials.score(method(adata), adata.var["planted"])


def extension_rows(noise, rng):
    for name, (drawn, change) in EXTENSIONS.items():
        for trial in ("spread",) if "share" in drawn else ("spread", "null"):
            adata = trials.draw(noise, trial, 40, rng, **drawn)
            called = moderated(adata, **({} if change is None else change(adata, rng)))
            yield {"case": name, "trial": trial} | trials.score(called, adata.var["planted"])


def shared_rows(noise, rng):
    for n in (20, 40):
        adata = trials.draw(noise, "null", n, rng)
        in_b, mean = (adata.obs["group"] == "B").to_numpy(), adata.X.mean(axis=0)
        adata.X[in_b] = mean + 2 * (adata.X[in_b] - mean)
        yield {"n": n} | trials.score(moderated(adata), np.ones(adata.n_vars))


def tables(noise, n_runs):
    sources = {
        "Variance classes": protocol_rows,
        "Variance classes: the default in harder studies of 40 samples": extension_rows,
        "Variance classes: the default when every gene's spread doubles": shared_rows,
    }
    return {
        title: pd.DataFrame(
            {"data": data} | row
            for data, values in noise.items()
            for run in range(n_runs)
            for row in rows(values, np.random.default_rng([number, run]))
        )
        for number, (title, rows) in enumerate(sources.items())
    }
