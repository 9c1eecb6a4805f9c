"""What all plots share: axes, colours, text that is drawn as typed, and fast clouds of genes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ebayes._store import Fit, in_memory
from ebayes._study import label
from ebayes._typing import FloatArray

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, YELLOW = (
    "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#F0E442",
)  # fmt: skip
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, YELLOW, "#000000")
#: Up or higher; down or lower; genes that are not called; fitted curves and reference lines.
UP, DOWN, QUIET, INK = VERMILION, BLUE, "#B3B3B3", "#222222"
PANEL_SIZE = (4.6, 3.8)


def new_axes(ax: Axes | None, size: tuple[float, float] = (5.6, 4.4)) -> Axes:
    """The user's Axes, or those of a new figure."""
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def new_panels(n_panels: int, n_columns: int = 3, size: tuple[float, float] = PANEL_SIZE) -> tuple[Figure, list[Axes]]:
    """A new figure with a grid of panels, each of the given size."""
    import matplotlib.pyplot as plt

    n_columns = min(n_columns, n_panels)
    n_rows = -(-n_panels // n_columns)
    figure = plt.figure(figsize=(size[0] * n_columns, size[1] * n_rows), layout="constrained")
    return figure, [new_axes(figure.add_subplot(n_rows, n_columns, i + 1)) for i in range(n_panels)]


def plain(text: object) -> str:
    """A user's text, safe from mathtext. Every gene, level, column and comparison name goes through this."""
    return str(text).replace("$", r"\$")


def title(fit: Fit, comparison: str | None = None) -> str:
    """What a panel shows: its comparison and stratum."""
    return plain(", ".join(part for part in (comparison, fit.stratum) if part))


def cloud(ax: Axes, x: FloatArray, y: FloatArray, color: str = QUIET, **style: Any) -> Any:
    """Many genes in one colour. Markers on a line draw far faster than a scatter, and as pixels keep files small."""
    style = {"markersize": 2.5, "alpha": 0.6, "markeredgewidth": 0, "rasterized": True} | style
    return ax.plot(x, y, "o", color=color, **style)[0]


def legend(ax: Axes, entries: dict[str, Any], heading: str | None = None, n_columns: int = 3) -> None:
    """A legend under the axes, where it hides no data. Labels are given outright, or a leading `_` would hide one."""
    from matplotlib.transforms import ScaledTranslation

    below_labels = ax.transAxes + ScaledTranslation(0, -0.5, ax.figure.dpi_scale_trans)
    drawn = ax.legend(
        list(entries.values()),
        ["label"] * len(entries),
        title=None if heading is None else plain(heading),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below_labels,
        ncols=n_columns,
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        columnspacing=1.0,
        handletextpad=0.4,
    )
    for text, handle, name in zip(drawn.get_texts(), drawn.legend_handles, entries, strict=True):
        text.set_text(plain(name))
        if handle is not None and hasattr(handle, "set_markersize"):
            handle.set(markersize=6, alpha=1)


def level_colors(adata: AnnData, column: str | None, levels: Sequence[str]) -> list[Any]:
    """A colour for each level: scanpy's `uns["<column>_colors"]` if it has them, or else ours."""
    stored, obs = adata.uns.get(f"{column}_colors"), in_memory(adata.obs)
    if stored is not None and column in obs:
        names = [label(level) for level in pd.Categorical(obs[column]).categories]
        known = dict(zip(names, in_memory(stored), strict=False))
        if all(level in known for level in levels):
            return [known[level] for level in levels]
    if len(levels) <= len(PALETTE):
        return list(PALETTE[: len(levels)])
    from matplotlib import colormaps

    return list(colormaps["viridis"](np.linspace(0, 1, len(levels))))
