"""From counts to log-CPM values with precision weights."""

from ebayes.stats.counts._filter import ExpressedGenes, filter_by_expression, library_sizes
from ebayes.stats.counts._log_cpm import log_cpm
from ebayes.stats.counts._scale_factors import scale_factors
from ebayes.stats.counts._settings import Counts
from ebayes.stats.counts._voom import Voom, voom

__all__ = [
    "Counts",
    "ExpressedGenes",
    "Voom",
    "filter_by_expression",
    "library_sizes",
    "log_cpm",
    "scale_factors",
    "voom",
]
