"""Preprocessing: steps that write a new layer, or make a new object."""

from ebayes.pp._box_cox import box_cox
from ebayes.pp._counts import filter_by_expression, log_cpm, scale_factors, voom
from ebayes.pp._normalize import normalize_between_samples, remove_batch_effect
from ebayes.pp._pseudobulk import pseudobulk
from ebayes.pp._two_colour import correct_background, log_ratios, normalize_within_arrays, two_colour_design

__all__ = [
    "box_cox",
    "correct_background",
    "filter_by_expression",
    "log_cpm",
    "log_ratios",
    "normalize_between_samples",
    "normalize_within_arrays",
    "pseudobulk",
    "remove_batch_effect",
    "scale_factors",
    "two_colour_design",
    "voom",
]
