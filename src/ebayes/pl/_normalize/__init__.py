"""Plots of samples and arrays, before and after normalisation."""

from ebayes.pl._normalize._densities import densities
from ebayes.pl._normalize._dye_bias import dye_bias
from ebayes.pl._normalize._mds import mds

__all__ = ["densities", "dye_bias", "mds"]
