"""Tests of gene sets: against the other genes, or against no change at all."""

from ebayes.stats.gene_sets._competitive import competitive_test, normal_scores
from ebayes.stats.gene_sets._residuals import self_contained_test, set_correlations
from ebayes.stats.gene_sets._sets import SetTest

__all__ = ["SetTest", "competitive_test", "normal_scores", "self_contained_test", "set_correlations"]
