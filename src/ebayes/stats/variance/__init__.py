"""Changes in variance between two groups: tests, and mixtures that class genes as higher, equal or lower."""

from ebayes.stats.variance._box_cox import BoxCox, fit_box_cox
from ebayes.stats.variance._classes import assign_variance_classes
from ebayes.stats.variance._marginal import MarginalClasses, marginal_variance_classes
from ebayes.stats.variance._moderated import ModeratedClasses, moderated_variance_classes
from ebayes.stats.variance._tests import VarianceTest, variance_test

__all__ = [
    "BoxCox",
    "MarginalClasses",
    "ModeratedClasses",
    "VarianceTest",
    "assign_variance_classes",
    "fit_box_cox",
    "marginal_variance_classes",
    "moderated_variance_classes",
    "variance_test",
]
