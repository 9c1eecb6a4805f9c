"""Plots of moderated tests, and those that suit every analysis."""

from ebayes.pl._linear._checks import moderation, pvalue_histogram, residual_sd, t_qq
from ebayes.pl._linear._effects import mean_difference, volcano
from ebayes.pl._linear._hits import hits
from ebayes.pl._linear._samples import gene_values, sample_weights

__all__ = [
    "gene_values",
    "hits",
    "mean_difference",
    "moderation",
    "pvalue_histogram",
    "residual_sd",
    "sample_weights",
    "t_qq",
    "volcano",
]
