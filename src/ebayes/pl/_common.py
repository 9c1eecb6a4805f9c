"""What all plots share: axes, colours, text that is drawn as typed, and fast clouds of genes."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ebayes._store import Fit, in_memory
from ebayes._study import Source, label
from ebayes._typing import FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, YELLOW = (
    "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#F0E442",
)  # fmt: skip
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, "#000000", YELLOW)
#: Petroff's ten, chosen to the same end.
_TEN = ("#3F90DA", "#FFA90E", "#BD1F01", "#94A4A2", "#832DB6", "#A96B59", "#E76300", "#B9AC70", "#717581", "#92DADD")
#: Up or higher; down or lower; genes that are not called; fitted curves and reference lines.
UP, DOWN, QUIET, INK = VERMILION, BLUE, "#B3B3B3", "#222222"
#: The style of a line that data are judged against.
GUIDE: dict[str, Any] = {"color": INK, "linewidth": 0.8, "linestyle": "--"}
PANEL_SIZE = (4.6, 3.8)
#: The figures made here, which may grow, with the inches that each of their rows has been given.
_GROWTH: WeakKeyDictionary[Any, dict[int, float]] = WeakKeyDictionary()


def new_axes(ax: Axes | None, size: tuple[float, float] = (5.6, 4.4)) -> Axes:
    """The user's Axes, or those of a new figure."""
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=size, layout="constrained")
        _GROWTH[ax.figure] = {}
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def new_panels(n_panels: int, n_columns: int = 3, size: tuple[float, float] = PANEL_SIZE) -> tuple[Figure, list[Axes]]:
    """A new figure with a grid of panels, each of the given size."""
    import matplotlib.pyplot as plt

    n_columns = min(n_columns, n_panels)
    n_rows = -(-n_panels // n_columns)
    figure = plt.figure(figsize=(size[0] * n_columns, size[1] * n_rows), layout="constrained")
    _GROWTH[figure] = {}
    return figure, [new_axes(figure.add_subplot(n_rows, n_columns, i + 1)) for i in range(n_panels)]


def plain(text: object) -> str:
    """A user's text, safe from mathtext. Every gene, level, column and comparison name goes through this."""
    return str(text).replace("$", r"\$")


def wrapped(text: object, width: int = 45) -> str:
    """:func:`plain` text on lines of at most `width` characters, for titles and tick labels."""
    return plain("\n".join(textwrap.fill(line, width, break_on_hyphens=False) for line in str(text).split("\n")))


def title(fit: Fit, comparison: str | None = None) -> str:
    """What a panel shows: its comparison and stratum."""
    return wrapped(", ".join(part for part in (comparison, fit.stratum) if part))


def cloud(ax: Axes, x: FloatArray, y: FloatArray, color: str = QUIET, **style: Any) -> Any:
    """Many genes in one colour. Markers on a line draw far faster than a scatter, and as pixels keep files small."""
    style = {"markersize": 2.5, "alpha": 0.6, "markeredgewidth": 0, "rasterized": True} | style
    return ax.plot(x, y, "o", color=color, **style)[0]


def label_points(ax: Axes, x: FloatArray, y: FloatArray, names: Sequence[object]) -> None:
    """Name some points, the most important first. Labels avoid each other and all that was drawn before this call."""
    from ebayes.pl._labels import Leaders

    style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 8, "color": INK, "in_layout": False}
    labels = [
        ax.annotate(plain(name), point, (0, 0), textcoords="offset points", annotation_clip=False, **style)
        for name, point in zip(names, zip(x, y, strict=True), strict=True)
    ]
    drawn = [line.get_xydata() for line in ax.lines if line.get_transform() is ax.transData]
    drawn += [dots.get_offsets() for dots in ax.collections if dots.get_offset_transform() is ax.transData]
    stems: list[Any] = [lines for lines in ax.collections if hasattr(lines, "get_segments")]
    drawn += [np.linspace(ends[0], ends[-1], 30) for lines in stems for ends in lines.get_segments() if len(ends)]
    leaders = Leaders(labels, np.vstack([np.empty((0, 2)), *drawn]))
    ax.add_collection(leaders, autolim=False)
    ax.autoscale_view()
    leaders.place()


def level_ticks(ax: Axes, names: Sequence[object]) -> None:
    """Names at 0, 1, ... on the x axis: level where they fit, and slanted where they do not."""
    room = int(0.7 * _characters_across(ax) / max(len(names), 1)) - 1
    if all(len(str(name)) <= 4 * room and max(map(len, str(name).split()), default=0) <= room for name in names):
        ax.set_xticks(range(len(names)), [wrapped(name, max(room, 1)) for name in names], fontsize="small")
    else:
        slanted: dict[str, Any] = {"rotation": 40 if room > 1 else 90, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(
            range(len(names)),
            [wrapped(name, 22 if room > 6 else 36 if room > 3 else 60) for name in names],
            size="small",
            **slanted,
        )
    _make_room(ax, _depth_of_labels(ax))


def log_ticks(ax: Axes, which: Literal["x", "y"]) -> None:
    """Make an axis logarithmic, with ticks as plain numbers. Call it once the data are drawn."""
    from matplotlib import ticker

    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    low, high = sorted(axis.get_view_interval())
    if high < 4 * low:
        axis.set_major_locator(ticker.MaxNLocator(5))
    elif high < 500 * low:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_locator(ticker.NullLocator())


def legend(ax: Axes, entries: dict[str, Any], heading: str | None = None, n_columns: int = 3) -> None:
    """A legend under the x axis, where it hides no data. Set the ticks first."""
    from matplotlib.transforms import ScaledTranslation

    depth, lengths = _depth_of_labels(ax), [min(len(str(name)), 45) + 5 for name in entries]
    room = _characters_across(ax)
    while n_columns > 1 and sum(column.max(initial=0) for column in np.array_split(lengths, n_columns)) > room:
        n_columns -= 1
    drawn = ax.legend(
        list(entries.values()),
        # Given outright, a label with a leading `_` would be left out.
        ["label"] * len(entries),
        title=None if heading is None else wrapped(heading),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=ax.transAxes + ScaledTranslation(0, -depth, ax.figure.dpi_scale_trans),
        ncols=n_columns,
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        columnspacing=1.0,
        handlelength=1.4,
        handletextpad=0.4,
    )
    for text, handle, name in zip(drawn.get_texts(), drawn.legend_handles, entries, strict=True):
        text.set_text(wrapped(name))
        if handle is not None and hasattr(handle, "set_markersize"):
            handle.set(markersize=6, alpha=1)
    _make_room(ax, depth + drawn.get_window_extent().height / ax.figure.dpi)


def _characters_across(ax: Axes) -> float:
    """About how many characters of small text a panel holds side by side, in the user's size of font."""
    from matplotlib import rcParams

    return 190 * ax.bbox.width / ax.figure.dpi / rcParams["font.size"]


def _depth_of_labels(ax: Axes) -> float:
    """The inches that the x axis takes below the plot, with a line for its label if that is still to come."""
    labels = ax.xaxis.get_tightbbox()
    return (0 if labels is None else (ax.bbox.y0 - labels.y0) / ax.figure.dpi) + (0 if ax.get_xlabel() else 0.22)


def _make_room(ax: Any, depth: float) -> None:
    """Heighten a figure of ours where long names or a long legend would squeeze the plot. A user's is left alone."""
    if ax.figure in _GROWTH and ax.get_subplotspec() is not None:
        rows, row = _GROWTH[ax.figure], ax.get_subplotspec().rowspan.start
        growth = max(depth - 1.0 - rows.get(row, 0), 0)
        rows[row] = rows.get(row, 0) + growth
        ax.figure.set_figheight(ax.figure.get_figheight() + growth)


def strips(ax: Axes, groups: pd.Categorical, values: FloatArray, colors: Sequence[Any], centre: Any = np.mean) -> None:
    """A dot for each sample by group, with a bar at each group's `centre`. Missing values are left out."""
    for code, color in enumerate(colors):
        y = values[(groups.codes == code) & ~np.isnan(values)]
        # Steps of the golden ratio, in order of value, keep neighbours apart with no random numbers.
        spread = ((np.argsort(np.argsort(y)) * 0.618 + 0.5) % 1 - 0.5) * min(0.6, 0.08 * len(y))
        ax.plot(code + spread, y, "o", color=color, markersize=5 if len(values) < 50 else 3.5, alpha=0.8, mew=0)
        if len(y):
            ax.hlines(centre(y), code - 0.35, code + 0.35, color=INK, linewidth=1.2, zorder=1.5)
    ax.set_xlim(-0.6, len(colors) - 0.4)
    level_ticks(ax, groups.categories.tolist())


def value_label(fit: Fit, what: str = "Expression") -> str:
    """An axis label for the values that a fit saw, with their unit."""
    scale = fit.study["scale"]["name"]
    if scale == "as_is":
        return what.replace("Expression", "Value").replace("expression", "value")
    return f"{what} ({'log2 CPM' if scale == 'counts' else 'log2'})"


def level_colors(shown: Fit | Source, column: str | None, levels: Sequence[str]) -> list[Any]:
    """A colour for each level: scanpy's `uns["<column>_colors"]` of the modality or the MuData object, or else ours."""
    for owner in (shown.adata, shown.result.data if isinstance(shown, Fit) else shown.parent):
        stored = None if owner is None else owner.uns.get(f"{column}_colors")
        if stored is None or column not in (obs := in_memory(owner.obs)):
            continue
        names = [label(level) for level in pd.Categorical(obs[column]).categories]
        known = dict(zip(names, in_memory(stored), strict=False))
        if all(level in known for level in levels):
            return [known[level] for level in levels]
    if len(levels) <= len(_TEN):
        return list((PALETTE if len(levels) <= len(PALETTE) else _TEN)[: len(levels)])
    from matplotlib import colormaps

    return list(colormaps["viridis"](np.linspace(0, 0.9, len(levels))))
