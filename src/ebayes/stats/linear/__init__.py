"""Linear models for every gene, and their moderated tests."""

from ebayes.stats.linear._fit import LinearFit, fit_linear
from ebayes.stats.linear._model import LinearModel, linear_model
from ebayes.stats.linear._moderated import ModeratedF, ModeratedT, moderated_f_test, moderated_t_test

__all__ = [
    "LinearFit",
    "LinearModel",
    "ModeratedF",
    "ModeratedT",
    "fit_linear",
    "linear_model",
    "moderated_f_test",
    "moderated_t_test",
]
