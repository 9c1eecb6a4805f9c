"""Example data: one real study, and seeded simulators. Nothing is downloaded."""

from ebayes.datasets._leukemia import leukemia
from ebayes.datasets._simulate import *  # noqa: F403

__all__ = ["leukemia"]
