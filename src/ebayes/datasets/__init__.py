"""Example data: one real study, and seeded simulators. Nothing is downloaded."""

from ebayes.datasets._leukemia import leukemia
from ebayes.datasets._simulate import simulated_cells, simulated_counts

__all__ = ["leukemia", "simulated_cells", "simulated_counts"]
