"""Variance classes."""

from ebayes.tl._variance_classes._tool import variance_classes

__all__ = ["variance_classes"]
