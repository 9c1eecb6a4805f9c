"""Natural cubic splines."""

import numpy as np

from ebayes._typing import FloatArray


def natural_spline_basis(x: FloatArray, knots: FloatArray) -> FloatArray:
    """Points x knots: a basis, with its constant, of the cubic splines that are linear outside the outer knots."""
    u, knots = (x - knots[0]) / np.ptp(knots), (knots - knots[0]) / np.ptp(knots)
    beyond = np.maximum(u - knots[:, None], 0)
    cubes = beyond * beyond * beyond
    divided = (cubes[:-1] - cubes[-1]) / (1 - knots[:-1, None])
    return np.vstack([np.ones(len(u)), u, divided[:-1] - divided[-1]]).T
