"""Tools: analyses that write their results to the AnnData object."""

from ebayes.tl._factors import factor_adjusted_t, factors
from ebayes.tl._gene_sets import gene_sets
from ebayes.tl._moderated_t import moderated_t
from ebayes.tl._patterns import patterns
from ebayes.tl._shuffle_check import shuffle_check
from ebayes.tl._variance_classes import variance_classes

__all__ = ["factor_adjusted_t", "factors", "gene_sets", "moderated_t", "patterns", "shuffle_check", "variance_classes"]
