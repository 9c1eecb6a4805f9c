"""Read stored results as tidy tables."""

from ebayes.get._exports import rank_genes_groups, statistics
from ebayes.get._factors import discoveries, factor_associations, factor_genes
from ebayes.get._gene_sets import set_genes
from ebayes.get._model import Model, model, values
from ebayes.get._patterns import pattern_clusters, pattern_differences, pattern_genes, pattern_means, pattern_threshold
from ebayes.get._results import calls, posteriors, results
from ebayes.get._variance import box_cox, variance_starts

__all__ = [
    "Model",
    "box_cox",
    "calls",
    "discoveries",
    "factor_associations",
    "factor_genes",
    "model",
    "pattern_clusters",
    "pattern_differences",
    "pattern_genes",
    "pattern_means",
    "pattern_threshold",
    "posteriors",
    "rank_genes_groups",
    "results",
    "set_genes",
    "statistics",
    "values",
    "variance_starts",
]
