"""Error rates of `tl.patterns` on real noise, beside the moderated t."""

import numpy as np
import pandas as pd
from anndata import AnnData

import ebayes as eb
from trials import draw, score

PUBLISHED = ("GG", "LNN", "LNNMV")
GROUP_SIZES = [(3, 3, 3), (6, 6, 6), (4, 4, 4, 4), (2, 4, 8, 16)]


def called(adata, method, input_scale="log2"):
    if method == "moderated_t":
        eb.tl.moderated_t(adata, "group", input_scale=input_scale)
        return adata.var["de_f_padj" if "de_f_padj" in adata.var else "de_padj"] <= 0.05
    eb.tl.patterns(adata, "group", method=method, input_scale=input_scale)
    return adata.var["pattern_qval"] <= 0.05


def scored(adata, methods, labels, input_scale="log2"):
    return [{"method": m, **labels, **score(called(adata, m, input_scale), adata.var["planted"])} for m in methods]


def draw_patterns(noise, sizes, rng, *, share=0.1, n_genes=4000):
    """Conditions of these sizes. A planted gene has any pattern of difference, with the effects of the means trial."""
    adata = draw(noise, "null", sum(sizes), rng, n_genes=n_genes)
    patterns, codes, names = eb.stats.all_patterns(len(sizes)), np.repeat(range(len(sizes)), sizes), "ABCDEFGH"
    truth = rng.integers(1, len(patterns), n_genes) * (np.arange(n_genes) < share * n_genes)
    # Two blocks differ by as much as the two groups of the means trial do, at the same mean group size.
    effects = rng.normal(size=(n_genes, len(sizes))) * 5 / np.sqrt(np.mean(sizes)) * noise.std(axis=0, ddof=1).mean()
    values = adata.X + np.take_along_axis(effects, patterns.codes[truth], axis=1).T[codes] * (truth > 0)
    var = adata.var.assign(planted=truth > 0, pattern=np.array(patterns.labels(names[: len(sizes)]))[truth])
    return AnnData(values, obs=adata.obs.assign(group=pd.Categorical([names[code] for code in codes])), var=var)


def pattern_accuracy(adata):
    """How many genes are given a pattern of difference with a probability near 0.9, and how many of them have it."""
    var = adata.var
    near = var["pattern_prob"].between(0.85, 0.95) & var["pattern_best"].astype(str).str.contains("|", regex=False)
    right = var["pattern_best"].astype(str) == var["pattern"].astype(str)
    return {"n_near_0.9": near.sum(), "n_right": (near & right).sum()}


def with_missing(adata, rng):
    adata.X[rng.random(adata.shape) < 0.1] = np.nan
    return adata


def with_equal_shifts(noise, rng):
    """Effects of four standard errors, up or down: unlike the model's, none is near zero."""
    adata = draw(noise, "null", 10, rng)
    adata.var["planted"] = planted = np.arange(adata.n_vars) < 0.4 * adata.n_vars
    adata.X[5:] += planted * rng.choice([-8, 8], adata.n_vars) / np.sqrt(10) * noise.std(axis=0, ddof=1).mean()
    return adata


def as_thinned_counts(adata, rng):
    """Simulated counts whose means carry the real noise, with a tenth of the genes thinned in one group."""
    depth = rng.lognormal(5, 1.5, adata.n_vars) * rng.uniform(0.5, 2, (adata.n_obs, 1))
    counts = rng.poisson(depth * 2 ** (adata.X - adata.X.mean(axis=0)))
    adata.var["planted"] = np.arange(adata.n_vars) < adata.n_vars / 10
    log2fc = rng.normal(size=adata.n_vars) * adata.var["planted"].to_numpy()
    sign = np.where(adata.obs["group"] == "B", 1, -1)[:, None]
    adata.X = rng.binomial(counts, 2 ** np.minimum(sign * log2fc, 0)).astype(float)
    return adata


HARDER = {
    "groups of 3 and 12": lambda noise, rng: draw(noise, "means", 15, rng, n_first=3),
    "groups of 1 and 9, null": lambda noise, rng: draw(noise, "null", 10, rng, n_first=1),
    "40% respond": lambda noise, rng: draw(noise, "means", 10, rng, share=0.4),
    "40% respond, all by as much": with_equal_shifts,
    "10% missing": lambda noise, rng: with_missing(draw(noise, "means", 10, rng), rng),
    "simulated counts": lambda noise, rng: as_thinned_counts(draw(noise, "null", 10, rng), rng),
}


def tables(noise, n_runs):
    rng, both = np.random.default_rng(0), ("moderated", "moderated_t")
    two, harder, several, accuracy = [], [], [], []
    for data, values in noise.items():
        for run in range(n_runs):
            # The published families miss by a wide margin, which a tenth of the runs shows.
            methods = (*both, *PUBLISHED) if run % 10 == 0 else both
            for trial in ("means", "null"):
                for n in (6, 10, 20):
                    two += scored(draw(values, trial, n, rng), methods, {"trial": trial, "data": data, "n": n})
            for trial, make in HARDER.items():
                scale = "counts" if "counts" in trial else "log2"
                harder += scored(make(values, rng), both, {"trial": trial, "data": data}, scale)
            for sizes in GROUP_SIZES:
                labels = {"data": data, "groups": ", ".join(map(str, sizes))}
                for trial, share in {"null": 0, "means": 0.1}.items():
                    adata = draw_patterns(values, sizes, rng, share=share)
                    several += scored(adata, both, {"trial": trial, **labels})
                accuracy.append({"method": "moderated", **labels, **pattern_accuracy(adata)})
    return {
        "Patterns, two conditions": pd.DataFrame(two),
        "Patterns, harder trials": pd.DataFrame(harder),
        "Patterns, three and four conditions (moderated_t is its F test)": pd.DataFrame(several),
        "Genes given a pattern of difference with probability 0.85 to 0.95": pd.DataFrame(accuracy),
    }
