"""Plots of stored results. They return Axes or a Figure, and never show or save."""

from ebayes.pl._counts import library_sizes, voom_trend
from ebayes.pl._diagnostics import diagnostics
from ebayes.pl._factors import (
    adjusted_pvalues,
    discoveries,
    factor_associations,
    factor_criterion,
    factor_loadings,
    factor_scores,
)
from ebayes.pl._gene_sets import barcode
from ebayes.pl._linear import (
    gene_values,
    hits,
    mean_difference,
    moderation,
    pvalue_histogram,
    residual_sd,
    sample_weights,
    t_qq,
    volcano,
)
from ebayes.pl._normalize import densities, densities_before_after, dye_bias, dye_bias_by_array, mds
from ebayes.pl._patterns import (
    pattern_cv,
    pattern_marginal,
    pattern_profiles,
    pattern_proportions,
    pattern_qq,
    pattern_variances,
)
from ebayes.pl._shuffle_check import shuffle_check
from ebayes.pl._variance import box_cox, variance_genes, variance_mixture, variance_samples, variance_spread

__all__ = [
    "adjusted_pvalues",
    "barcode",
    "box_cox",
    "densities",
    "densities_before_after",
    "diagnostics",
    "discoveries",
    "dye_bias",
    "dye_bias_by_array",
    "factor_associations",
    "factor_criterion",
    "factor_loadings",
    "factor_scores",
    "gene_values",
    "hits",
    "library_sizes",
    "mds",
    "mean_difference",
    "moderation",
    "pattern_cv",
    "pattern_marginal",
    "pattern_profiles",
    "pattern_proportions",
    "pattern_qq",
    "pattern_variances",
    "pvalue_histogram",
    "residual_sd",
    "sample_weights",
    "shuffle_check",
    "t_qq",
    "variance_genes",
    "variance_mixture",
    "variance_samples",
    "variance_spread",
    "volcano",
    "voom_trend",
]
