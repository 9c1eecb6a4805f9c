"""The prior for gene variances, shared by all four analyses."""

from ebayes.stats.prior._squeeze import Estimator, SqueezedVariances, squeeze_variances

__all__ = ["Estimator", "SqueezedVariances", "squeeze_variances"]
