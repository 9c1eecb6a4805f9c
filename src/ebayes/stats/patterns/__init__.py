"""Mixtures over the patterns in which conditions share a mean."""

from ebayes.stats.patterns._families import BlockSums, Family
from ebayes.stats.patterns._fit import Clustering, PatternFit, PatternModel
from ebayes.stats.patterns._methods import fit_moderated_patterns, fit_patterns
from ebayes.stats.patterns._moderated import pair_contrasts
from ebayes.stats.patterns._order import InverseGammaMeans, NormalMeans, log_order_probabilities
from ebayes.stats.patterns._partitions import PatternSet, all_patterns, chosen_patterns

__all__ = [
    "BlockSums",
    "Clustering",
    "Family",
    "InverseGammaMeans",
    "NormalMeans",
    "PatternFit",
    "PatternModel",
    "PatternSet",
    "all_patterns",
    "chosen_patterns",
    "fit_moderated_patterns",
    "fit_patterns",
    "log_order_probabilities",
    "pair_contrasts",
]
