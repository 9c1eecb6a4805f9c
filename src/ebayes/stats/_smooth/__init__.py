"""Smoothers: lowess, with or without prior weights, and a natural cubic spline."""

from ebayes.stats._smooth._lowess import adaptive_span, check_span, lowess, lowess_curve, lowess_rows
from ebayes.stats._smooth._spline import natural_spline_basis

__all__ = ["adaptive_span", "check_span", "lowess", "lowess_curve", "lowess_rows", "natural_spline_basis"]
