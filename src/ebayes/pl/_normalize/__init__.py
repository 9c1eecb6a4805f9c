"""Plots of samples and arrays, before and after normalisation."""

from ebayes.pl._normalize._densities import densities, densities_before_after
from ebayes.pl._normalize._dye_bias import dye_bias, dye_bias_by_array
from ebayes.pl._normalize._mds import mds

__all__ = ["densities", "densities_before_after", "dye_bias", "dye_bias_by_array", "mds"]
