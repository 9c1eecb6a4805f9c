"""Error rates of the four defaults on counts, with effects planted by binomial thinning."""

import os
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

import trials
from counts import thinning
from reference import public_study

MEAN_TOOLS = ("moderated_t", "patterns", "factor_adjusted_t")


def tables(noise, n_runs):
    """`noise` is on the log scale and is not used. The mammary counts are left out where they are not at hand."""
    rng = np.random.default_rng(0)
    uneven = partial(thinning.simulated, first_group_depth=0.2)
    for_means = {
        ("simulated", 6): partial(thinning.simulated, 6),
        ("simulated", 20): partial(thinning.simulated, 20),
        ("simulated, A at a fifth of the depth", 12): partial(uneven, 12),
    }
    if os.environ.get("EBAYES_REFERENCE_DATA"):
        for_means["mammary, within pairs of replicates", 12] = partial(thinning.mammary_pairs, public_study("mammary"))
    for_spread = {
        ("simulated", 40): partial(thinning.simulated, 40),
        ("simulated, A at a fifth of the depth", 20): partial(uneven, 20),
    }
    return {
        "Counts: differences in mean": _runs(for_means, ("means", "null"), MEAN_TOOLS, n_runs, rng),
        "Counts: differences in spread, where a planted difference in mean is none": _runs(
            for_spread, ("spread", "means", "null"), ["variance_classes"], n_runs, rng
        ),
    }


def _runs(studies, kinds, tools, n_runs, rng):
    rows = []
    for trial, (data, n), _ in product(kinds, studies, range(n_runs)):
        adata = thinning.plant(studies[data, n](rng), trial, rng)
        for tool in tools:
            true = adata.var["planted"] & ((tool == "variance_classes") == (trial == "spread"))
            labels = {"trial": trial, "method": tool, "data": data, "n": n}
            rows.append(labels | trials.score(thinning.called(adata, tool), true))
    return pd.DataFrame(rows)
