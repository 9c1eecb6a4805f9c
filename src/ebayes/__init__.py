"""Empirical-Bayes analysis of expression studies, on AnnData."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from ebayes import datasets, get, stats, tl
from ebayes._messages import ConvergenceWarning, EbayesWarning
from ebayes._read import read_tables
from ebayes.stats.counts import Counts

if TYPE_CHECKING:
    from ebayes import pl, pp

__version__ = "0.1.0"
__all__ = ["ConvergenceWarning", "Counts", "EbayesWarning", "datasets", "get", "pl", "pp", "read_tables", "stats", "tl"]


def __getattr__(name: str) -> ModuleType:
    """Plots and preprocessing load on first use, which keeps the import quick."""
    if name not in ("pl", "pp"):
        msg = f"module 'ebayes' has no attribute {name!r}"
        raise AttributeError(msg)
    return import_module(f"ebayes.{name}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
