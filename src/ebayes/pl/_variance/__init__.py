"""Plots of variance classes and of the Box-Cox transform."""

from ebayes.pl._variance._checks import box_cox, variance_mixture, variance_samples
from ebayes.pl._variance._genes import variance_genes, variance_spread

__all__ = ["box_cox", "variance_genes", "variance_mixture", "variance_samples", "variance_spread"]
