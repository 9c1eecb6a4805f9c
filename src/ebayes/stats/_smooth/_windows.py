"""Where lowess fits its lines, and to which points."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ebayes._typing import BoolArray, FloatArray, IntArray

_N_WEIGHTED_ANCHORS = 200


@dataclass(frozen=True)
class Windows:
    """The anchors of sorted rows that are laid end to end, and the points that each one's line is fitted to."""

    #: Where each row starts, and the last one ends.
    edges: IntArray
    #: For each row: its points, its range of x, the weight of a window, and whether it is too short for a curve.
    rows: list[slice]
    extent: FloatArray
    weight: FloatArray
    straight: BoolArray
    #: Each point's x, moved and scaled so that each row covers a unit interval of its own.
    position: FloatArray
    #: For each anchor: its point, its row, and its window's half width and ends.
    anchor: IntArray
    row: IntArray
    radius: FloatArray
    start: IntArray
    stop: IntArray

    def join(self, heights: FloatArray) -> FloatArray:
        """Each point's value on the straight lines between the anchors."""
        return np.interp(self.position, self.position[self.anchor], heights)

    def row_means(self, values: FloatArray) -> FloatArray:
        return np.add.reduceat(values, self.edges[:-1]) / np.diff(self.edges)


def find_windows(x: FloatArray, prior: FloatArray | None, sizes: IntArray, span: float) -> Windows:
    """Each window is the narrowest that holds the share `span` of its row's points, or of their prior weight."""
    edges = np.concatenate([[0], np.cumsum(sizes)])
    rows, extent = [slice(*ends) for ends in pairwise(edges.tolist())], x[edges[1:] - 1] - x[edges[:-1]]
    position, anchors, radii = np.empty(len(x)), [], []
    for number, (row, unit) in enumerate(zip(rows, np.where(extent > 0, extent, 1).tolist(), strict=True)):
        position[row] = (x[row] - x[row.start]) / unit + 2 * number
        anchors.append(row.start + _anchors(x[row], plain=prior is None))
        radii.append(_radii(position[row], position[anchors[-1]], None if prior is None else prior[row], span))
    anchor, row_of = np.concatenate(anchors), np.repeat(np.arange(len(rows)), [len(part) for part in anchors])
    straight = (sizes < 4 + 1 / span) & (prior is not None)
    # So wide a kernel is flat, and gives every anchor the same line.
    radius = np.where(straight[row_of], 1e6, np.concatenate(radii))
    # Cleveland's windows end a little early. Weighted ones end where the kernel is lost in rounding.
    reach, at = radius * (0.999 if prior is None else 1 - 1e-6), position[anchor]
    start = np.maximum(position.searchsorted(at - reach), edges[row_of])
    stop = np.minimum(position.searchsorted(at + reach, "right"), edges[row_of + 1])
    weight = span * (sizes if prior is None else np.add.reduceat(prior, edges[:-1]))
    return Windows(edges, rows, extent, weight, straight, position, anchor, row_of, radius, start, stop)


def _anchors(x: FloatArray, *, plain: bool) -> IntArray:
    """The positions of distinct points from first to last, about a step apart.

    Plain lowess goes to the last point within 1% of the range. Weighted lowess goes to the first point beyond a step
    that spreads 200 anchors over the stretches that hold data.
    """
    step = 0.01 * (x[-1] - x[0]) if plain else 0
    if not plain and len(x) > _N_WEIGHTED_ANCHORS:
        without_largest_gaps = np.cumsum(np.sort(np.diff(x)))[::-1][:_N_WEIGHTED_ANCHORS]
        step = np.min(without_largest_gaps / np.arange(_N_WEIGHTED_ANCHORS, 0, -1))
    # Memory views give plain numbers, which are quicker in a loop than NumPy's.
    values, within = np.ascontiguousarray(x).data, x[1:].searchsorted(x + step, "right").data
    anchors, current, last = [0], 0, values[-1]
    while (at := values[current]) < last:
        current = within[current]
        if values[current] == at or (not plain and values[current] < last):
            current += 1
        anchors.append(current)
    return np.array(anchors)


def _radii(x: FloatArray, at: FloatArray, prior: FloatArray | None, span: float) -> FloatArray:
    """For each anchor, the smallest distance that takes in a run of points of enough weight."""
    if prior is None:
        length = min(max(2, int(span * len(x) + 1e-7)), len(x))
        left, right = x[: len(x) - length + 1], x[length - 1 :]
    else:
        cumulative = np.concatenate([[0], np.cumsum(prior)])
        last = cumulative.searchsorted(cumulative[:-1] + min(span * prior.sum(), cumulative[-1])) - 1
        left, right = x[last < len(x)], x[last[last < len(x)]]
    # The best run is one of the two most nearly centred on the anchor.
    after = (left + right)[:-1].searchsorted(2 * at)
    return np.minimum(*(np.maximum(at - left[run], right[run] - at) for run in (after - 1, after)))
