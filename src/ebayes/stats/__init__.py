"""The mathematics: arrays of samples x genes in, frozen dataclasses out."""

from ebayes.stats._expression import Expression
from ebayes.stats._mixture import Mixture, fit_mixture
from ebayes.stats._multiple import adjust_pvalues, posterior_qvalues
from ebayes.stats._null_share import *  # noqa: F403
from ebayes.stats._smooth import lowess
from ebayes.stats.counts import *  # noqa: F403
from ebayes.stats.factors import *  # noqa: F403
from ebayes.stats.gene_sets import *  # noqa: F403
from ebayes.stats.linear import *  # noqa: F403
from ebayes.stats.normalize import *  # noqa: F403
from ebayes.stats.patterns import *  # noqa: F403
from ebayes.stats.prior import SqueezedVariances, squeeze_variances
from ebayes.stats.variance import *  # noqa: F403

__all__ = [
    "Expression",
    "Mixture",
    "SqueezedVariances",
    "adjust_pvalues",
    "fit_mixture",
    "lowess",
    "posterior_qvalues",
    "squeeze_variances",
]
