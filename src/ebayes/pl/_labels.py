"""Labels for points that keep clear of each other. Imported only when a plot is drawn, as it needs matplotlib."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.text import Annotation

from ebayes._typing import BoolArray, FloatArray

#: The side of a cell of the grid on which labels are placed, in points.
_CELL = 2.0
#: What a label pays, in cells of distance from its point, for lying wholly on data, and for a line through a label.
_ON_DATA, _CROSSING = 60.0, 40.0
_N_CANDIDATES = 1000


class Leaders(LineCollection):
    """The lines from points to their labels.

    It places the labels as it is drawn, so they stay apart after any change of layout, limits or figure size.
    """

    def __init__(self, labels: list[Annotation], data: FloatArray) -> None:
        super().__init__([], colors="#666666", linewidths=0.5, zorder=2.5)
        self.labels, self.data = labels, data
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        self.place(renderer)
        super().draw(renderer)

    def place(self, renderer: Any = None) -> None:
        """Give each label the best free spot, in order. A label for which there is no room is hidden."""
        ax: Any = self.axes
        cell = _CELL * ax.figure.dpi / 72
        labels = [label for label in self.labels if label.axes is ax]
        shape = np.maximum(ax.bbox.size // cell, 1).astype(int)
        anchors = (ax.transData.transform(np.reshape([label.xy for label in labels], (-1, 2))) - ax.bbox.min) / cell
        data = _covered((ax.transData.transform(self.data) - ax.bbox.min) / cell, shape, reach=1)
        blocked, written, lines = _covered(anchors, shape, reach=1), np.zeros(shape, dtype=bool), []
        for label, anchor in zip(labels, anchors, strict=True):
            label.set(visible=True)
            size = np.ceil(np.round(label.get_window_extent(renderer).size / cell, 6)).astype(int) + 1
            in_view = np.all((anchor >= 0) & (anchor <= shape))
            if not in_view or (corner := _best_corner(anchor, size, blocked, written, data)) is None:
                label.set(visible=False)
                continue
            box = slice(corner[0], corner[0] + size[0]), slice(corner[1], corner[1] + size[1])
            blocked[box] = written[box] = True
            label.xyann = tuple((corner + size / 2 - anchor) * _CELL)
            end = np.clip(anchor, corner, corner + size)
            blocked |= _covered(np.linspace(anchor, end, 100), shape, reach=0)
            lines.append(ax.transData.inverted().transform(np.array([anchor, end]) * cell + ax.bbox.min))
        self.set_segments(lines)


def _covered(points: FloatArray, shape: Any, reach: int) -> BoolArray:
    """The cells of the grid that are within `reach` cells of a point."""
    cells = points[np.all((points >= 0) & (points < shape), axis=1)].astype(int)
    hit = np.zeros(shape, dtype=bool)
    hit[cells[:, 0], cells[:, 1]] = True
    return _box_sums(np.pad(hit, reach), (2 * reach + 1,) * 2) > 0 if reach else hit


def _box_sums(grid: BoolArray, size: Any) -> FloatArray:
    """The sum over a box of this size, for each place that its lower left corner can have."""
    total = np.zeros((grid.shape[0] + 1, grid.shape[1] + 1), dtype=np.int32)
    total[1:, 1:] = grid.cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32)
    width, height = size
    return total[width:, height:] - total[:-width, height:] - total[width:, :-height] + total[:-width, :-height]


def _best_corner(anchor: FloatArray, size: Any, blocked: BoolArray, written: BoolArray, data: BoolArray) -> Any:
    """The free spot that is nearest the point, covers least data, and has a line that crosses no label."""
    if np.any(size > blocked.shape) or not (free := _box_sums(blocked, size) == 0).any():
        return None
    dx, dy = (np.arange(n) + size[axis] / 2 - anchor[axis] for axis, n in enumerate(free.shape))
    gap = np.hypot(np.maximum(np.abs(dx) - size[0] / 2, 0)[:, None], np.maximum(np.abs(dy) - size[1] / 2, 0))
    # The small pull on the label's centre sets it level with its point where there is a choice.
    cost = (gap + 0.05 * np.abs(dx)[:, None] + 0.2 * np.abs(dy) + _ON_DATA * _box_sums(data, size) / size.prod())[free]
    best = np.argpartition(cost, min(_N_CANDIDATES, len(cost) - 1))[:_N_CANDIDATES]
    corners = np.argwhere(free)[best]
    lines = np.linspace(anchor, np.clip(anchor, corners, corners + size), 30).astype(int)
    lines = np.minimum(lines, np.array(written.shape) - 1)
    return corners[np.argmin(cost[best] + _CROSSING * written[lines[..., 0], lines[..., 1]].any(axis=0))]
