"""Normalisation between samples and within two-colour arrays, and the removal of batch effects."""

from ebayes.stats.normalize._batch import remove_effects
from ebayes.stats.normalize._between import normalize_cyclic_loess, normalize_medians, normalize_quantiles
from ebayes.stats.normalize._mds import SampleMap, map_of_samples
from ebayes.stats.normalize._normexp import Normexp, fit_normexp
from ebayes.stats.normalize._within import DyeBias, dye_bias

__all__ = [
    "DyeBias",
    "Normexp",
    "SampleMap",
    "dye_bias",
    "fit_normexp",
    "map_of_samples",
    "normalize_cyclic_loess",
    "normalize_medians",
    "normalize_quantiles",
    "remove_effects",
]
