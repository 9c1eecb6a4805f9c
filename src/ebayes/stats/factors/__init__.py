"""Hidden factors that make genes move together."""

from ebayes.stats.factors._estimate import estimate_factors
from ebayes.stats.factors._factors import Factors

__all__ = ["Factors", "estimate_factors"]
