"""Empirical-Bayes analysis of expression studies, on AnnData."""

from ebayes import datasets, get, pl, pp, stats, tl
from ebayes._messages import ConvergenceWarning, EbayesWarning
from ebayes._read import read_tables
from ebayes.stats.counts import Counts

__version__ = "0.1.0"
__all__ = ["ConvergenceWarning", "Counts", "EbayesWarning", "datasets", "get", "pl", "pp", "read_tables", "stats", "tl"]
