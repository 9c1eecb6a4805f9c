"""The time of every public function of `tl`, `pp`, `get` and `pl`, on a small study and on a large one."""

import inspect
import json
import re
import sys
from functools import cache, partial

import matplotlib
import matplotlib.pyplot as plt
from measure import best_of_several

import data
import ebayes as eb

#: Genes x samples.
SIZES = [(2000, 12), (50_000, 48)]
CELLS_PER_SAMPLE = 200
FACTORS = {"groupby": "group", "n_factors": 3}
BACKGROUNDS = {"red_background": "red_background", "green_background": "green_background"}


def sets(n_genes):
    return {f"set{i}": [f"gene{j}" for j in genes] for i, genes in enumerate(data.gene_sets(n_genes))}


def two_colour(n_genes, n_samples):
    adata = data.two_colour(n_genes, n_samples)
    adata.obs["Cy3"], adata.obs["Cy5"] = "pool", adata.obs["group"]
    return adata


#: What each function starts from: a simulated object, or the name of another start and the step to run on it.
STARTS = {
    "logs": partial(data.logs, correlated=True),
    "three groups": partial(data.logs, n_groups=3),
    "counts": data.counts,
    "cells": lambda n_genes, n_samples: data.cells(CELLS_PER_SAMPLE * n_samples, n_genes),
    "channels": two_colour,
    "de": ("logs", partial(eb.tl.moderated_t, groupby="group", covariates="age")),
    "weighted": ("logs", partial(eb.tl.moderated_t, groupby="group", estimate_weights=True)),
    "voom": ("counts", partial(eb.tl.moderated_t, groupby="group")),
    "sets": ("de", lambda adata: eb.tl.gene_sets(adata, "de", sets(adata.n_vars))),
    "patterns": ("three groups", partial(eb.tl.patterns, groupby="group")),
    "LNN": ("three groups", partial(eb.tl.patterns, groupby="group", method="LNN")),
    "clusters": ("logs", partial(eb.tl.patterns, groupby="group", method="LNN", n_clusters=2)),
    "variance": ("logs", partial(eb.tl.variance_classes, groupby="group")),
    "marginal": ("logs", partial(eb.tl.variance_classes, groupby="group", method="marginal")),
    "factors": ("logs", partial(eb.tl.factors, groupby="group")),
    "three factors": ("logs", partial(eb.tl.factors, **FACTORS)),
    "adjusted": ("logs", partial(eb.tl.factor_adjusted_t, **FACTORS)),
    "normalized": ("logs", eb.pp.normalize_between_samples),
    "box_cox": ("logs", eb.pp.box_cox),
    "corrected": ("channels", partial(eb.pp.correct_background, red="red", green="green", **BACKGROUNDS)),
    "ratios": ("corrected", eb.pp.log_ratios),
    "normalized ratios": ("ratios", eb.pp.normalize_within_arrays),
}


def on(start, names, **arguments):
    return dict.fromkeys(names.split(), (start, arguments))


#: Each function's start and arguments. An argument that is a function gets the number of genes.
CALLS = {
    **on("logs", "tl.moderated_t tl.variance_classes tl.factors tl.factor_adjusted_t", groupby="group"),
    **on("three groups", "tl.patterns", groupby="group"),
    **on("de", "tl.gene_sets", sets=sets),
    **on("de", "tl.shuffle_check"),
    **on("cells", "pp.pseudobulk", sample="donor", by="cell_type", min_cells=1),
    **on("counts", "pp.filter_by_expression pp.voom", groupby="group"),
    **on("counts", "pp.scale_factors pp.log_cpm"),
    **on("logs", "pp.normalize_between_samples pp.box_cox pl.densities pl.mds"),
    **on("logs", "pp.remove_batch_effect", batch="batch", keep="group"),
    **on("channels", "pp.correct_background", red="red", green="green", **BACKGROUNDS),
    **on("channels", "pp.two_colour_design", reference="pool"),
    **on("corrected", "pp.log_ratios"),
    **on("ratios", "pp.normalize_within_arrays"),
    **on("normalized ratios", "pl.dye_bias pl.dye_bias_by_array"),
    **on("normalized", "pl.densities_before_after"),
    **on("de", "get.results get.model get.values get.calls get.statistics get.rank_genes_groups"),
    **on("de", "pl.diagnostics pl.volcano pl.mean_difference pl.residual_sd pl.moderation pl.pvalue_histogram"),
    **on("de", "pl.t_qq pl.gene_values pl.hits"),
    **on("shuffles", "pl.shuffle_check"),
    **on("weighted", "pl.sample_weights"),
    **on("voom", "pl.voom_trend pl.library_sizes"),
    **on("sets", "get.set_genes pl.barcode", gene_set="set0"),
    **on("patterns", "get.posteriors get.pattern_genes get.pattern_threshold get.pattern_means"),
    **on("patterns", "get.pattern_differences pl.pattern_proportions pl.pattern_profiles pl.pattern_variances"),
    **on("LNN", "pl.pattern_cv pl.pattern_qq pl.pattern_marginal"),
    **on("clusters", "get.pattern_clusters"),
    **on("variance", "pl.variance_genes pl.variance_mixture pl.variance_samples pl.variance_spread"),
    **on("marginal", "get.variance_starts"),
    **on("box_cox", "get.box_cox pl.box_cox"),
    **on("factors", "pl.factor_criterion"),
    **on("three factors", "get.factor_associations get.factor_genes"),
    **on("three factors", "pl.factor_associations pl.factor_loadings pl.factor_scores"),
    **on("adjusted", "get.discoveries pl.discoveries pl.adjusted_pvalues"),
}
PUBLIC = {
    f"{module}.{name}": function
    for module in ("tl", "pp", "get", "pl")
    for name, function in inspect.getmembers(getattr(eb, module), inspect.isfunction)
    if not name.startswith("_")
}


@cache
def started(start, size):
    if start == "shuffles":
        return eb.tl.shuffle_check(started("de", size))
    if callable(STARTS[start]):
        return STARTS[start](*size)
    earlier, step = STARTS[start]
    step(adata := started(earlier, size).copy())
    return adata


def draw(plot):
    """Matplotlib does most of its work only when the figure is shown."""
    figure = plot().figure
    figure.canvas.draw()
    plt.close(figure)


def seconds(name, size):
    start, arguments = CALLS[name]
    arguments = {argument: value(size[0]) if callable(value) else value for argument, value in arguments.items()}
    call = partial(PUBLIC[name], started(start, size).copy(), **arguments)
    return best_of_several(partial(draw, call) if name.startswith("pl.") else call, budget=0.1)[1]["seconds"]


def row(name):
    return {"Function": f"`{name}`"} | {f"{size[0]:,} x {size[1]}, s": seconds(name, size) for size in SIZES}


if __name__ == "__main__":
    if unmatched := sorted(PUBLIC.keys() ^ CALLS.keys()):
        sys.exit(f"CALLS must list exactly the public functions, and differs in: {', '.join(unmatched)}.")
    matplotlib.use("agg")
    print(json.dumps([row(name) for name in PUBLIC if re.search(sys.argv[1], name)]))
