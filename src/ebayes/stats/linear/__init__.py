"""Linear models for every gene, and their moderated tests."""

from ebayes.stats.linear._correlation import ConsensusCorrelation, consensus_correlation
from ebayes.stats.linear._fit import LinearFit, fit_linear
from ebayes.stats.linear._model import LinearModel, linear_model
from ebayes.stats.linear._moderated import ModeratedF, ModeratedT, moderated_f_test, moderated_t_test
from ebayes.stats.linear._sample_weights import SampleWeights, sample_weights

__all__ = [
    "ConsensusCorrelation",
    "LinearFit",
    "LinearModel",
    "ModeratedF",
    "ModeratedT",
    "SampleWeights",
    "consensus_correlation",
    "fit_linear",
    "linear_model",
    "moderated_f_test",
    "moderated_t_test",
    "sample_weights",
]
