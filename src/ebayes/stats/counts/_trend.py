"""voom's curve of spread against log count."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ebayes._typing import FloatArray
from ebayes.stats._smooth import adaptive_span, lowess_curve

_N_CELLS = 8192


@dataclass(frozen=True)
class VoomTrend:
    """The square root of the standard deviation against log2 count: linear between knots and level beyond them."""

    log_count: FloatArray = field(repr=False)
    root_sd: FloatArray = field(repr=False)
    span: float

    def weights(self, log_count: FloatArray) -> FloatArray:
        """The inverse variance at each fitted log2 count.

        This is `np.interp` to the power -4, without its search for every value, which would take longer than the fit.
        """
        start, width, intercept, slope = self._lines
        # Positions beyond the knots are clipped into the first and last cell, which are level.
        cell = ((log_count - start) * (1 / width)).astype(np.intp)
        curve = slope.take(cell, mode="clip")
        curve *= log_count
        curve += intercept.take(cell, mode="clip")
        at_knots = np.flatnonzero(np.isnan(curve))
        curve.put(at_knots, np.interp(log_count.take(at_knots), self.log_count, self.root_sd))
        curve *= curve
        curve *= curve
        return np.reciprocal(curve, out=curve)

    @cached_property
    def _lines(self) -> tuple[float, float, FloatArray, FloatArray]:
        """An even grid's start and cell width, and the curve's line in each cell; NaN where a cell holds a knot."""
        knots = self.log_count
        width = max(np.ptp(knots), 1.0) / _N_CELLS
        edges = knots[0] + width * np.arange(-1.5, _N_CELLS + 2)
        heights = np.interp(edges, knots, self.root_sd)
        slope = np.diff(heights) / width
        slope[edges.searchsorted(knots) - 1] = np.nan
        return edges[0], width, heights[:-1] - slope * edges[:-1], slope


def fit_trend(log_count: FloatArray, root_sd: FloatArray, df: FloatArray | None, span: float | None) -> VoomTrend:
    """Smooth the genes' points, weighted by `df` if that is given. A gene with no counts has no log count."""
    detected = ~np.isnan(log_count)
    if span is None:
        span = adaptive_span(max(int(detected.sum()), 1), n_small=50)
    used = np.flatnonzero(detected & ~np.isnan(root_sd))
    if len(used) < 2 or not root_sd[used].any():
        return VoomTrend(np.zeros(1), np.ones(1), span)
    used = used[np.argsort(log_count[used])]
    knots, heights = lowess_curve(log_count[used], root_sd[used], None if df is None else df[used], span)
    # A local line can overshoot to zero or below at the edge of the data, which would be an infinite weight.
    return VoomTrend(knots, np.maximum(heights, 0.01 * root_sd[used].mean()), span)
