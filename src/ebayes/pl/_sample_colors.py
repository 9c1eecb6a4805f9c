"""What the plots of samples share: their colours."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ebayes._study import Source, categories, is_missing
from ebayes._typing import FloatArray, IntArray
from ebayes.pl._common import BLUE, QUIET, legend, level_colors, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_IN_LEGEND = 20


def sample_groups(source: Source, color: str | None, *, by_sample: bool = True) -> tuple[pd.Categorical, list[Any]]:
    """Each sample's group in a legend, and each group's colour."""
    names = source.obs.index
    if color is None:
        if by_sample and len(names) <= 8 and names.is_unique:
            return pd.Categorical(names, names), level_colors(source, None, names)
        return pd.Categorical(["samples"] * len(names)), [BLUE]
    column = source.column(color, "color")
    missing = is_missing(column)
    levels = categories(column[~missing])
    codes = np.full(len(column), len(levels.categories))
    codes[~missing] = levels.codes
    labels, colors = levels.categories.tolist(), level_colors(source, color, levels.categories)
    if missing.any():
        labels, colors = [*labels, "(no value)"], [*colors, QUIET]
    return pd.Categorical.from_codes(codes, labels), colors


def sample_points(ax: Axes, x: FloatArray, y: FloatArray, source: Source, samples: IntArray, color: str | None) -> None:
    """Draw some samples, coloured by a column of `obs`, with its legend or colour bar. Label the x axis first."""
    column = None if color is None else source.column(color, "color").iloc[samples]
    if column is not None and column.dtype.kind in "iuf" and column.nunique() > 8:
        from matplotlib import colormaps

        shades = colormaps["viridis"].with_extremes(bad=QUIET)
        points = ax.scatter(x, y, c=column.to_numpy(float, na_value=np.nan), cmap=shades, plotnonfinite=True)
        ax.figure.colorbar(points, ax=ax, label=plain(color) + (" (grey: no value)" if column.isna().any() else ""))
        return
    groups, colors = sample_groups(source, color, by_sample=False)
    codes = groups.codes[samples]
    entries = {
        groups.categories[code]: ax.plot(x[codes == code], y[codes == code], "o", color=colors[code], alpha=0.85)[0]
        for code in np.unique(codes)
    }
    if color is not None and len(entries) <= _MAX_IN_LEGEND:
        legend(ax, entries, color, n_columns=4)
