"""Linear models for every gene, and their moderated tests."""

from ebayes.stats.linear._correlation import ConsensusCorrelation, consensus_correlation
from ebayes.stats.linear._fit import LinearFit, fit_linear
from ebayes.stats.linear._huber import solve_huber
from ebayes.stats.linear._model import LinearModel, linear_model
from ebayes.stats.linear._moderated import ModeratedF, ModeratedT, moderated_f_test, moderated_t_test
from ebayes.stats.linear._sample_weights import SampleWeights, sample_weights
from ebayes.stats.linear._spots import StackedSpots, stack_spots
from ebayes.stats.linear._summaries import ModeratedSummaries, moderate_summaries

__all__ = [
    "ConsensusCorrelation",
    "LinearFit",
    "LinearModel",
    "ModeratedF",
    "ModeratedSummaries",
    "ModeratedT",
    "SampleWeights",
    "StackedSpots",
    "consensus_correlation",
    "fit_linear",
    "linear_model",
    "moderate_summaries",
    "moderated_f_test",
    "moderated_t_test",
    "sample_weights",
    "solve_huber",
    "stack_spots",
]
