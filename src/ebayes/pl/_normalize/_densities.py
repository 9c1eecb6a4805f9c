"""Each sample's distribution of values."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ebayes._study import (
    Data,
    InputScale,
    Request,
    Source,
    as_list,
    read_values,
)
from ebayes._typing import FloatArray
from ebayes.pl._common import legend, plain
from ebayes.pl._normalize._layout import panels_or_axes, sample_groups
from ebayes.stats._expression import Block, Expression

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_N_BINS = 256


def densities(
    adata: Data,
    layers: str | Sequence[str | None] | None = None,
    *,
    color: str | None = None,
    input_scale: InputScale | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Draw each sample's distribution of log2 values, with a panel for each layer.

    Parameters
    ----------
    adata, mod
        Samples x genes, and the modality.
    layers
        One layer, or several in which None is `X`. By default `X` and, if it is there and no `ax` is given, the layer
        ``"normalized"``. Linear values and counts are drawn as their log2, without zeros.
    color
        An `obs` column of categories. By default a few samples get a colour each.
    input_scale
        The scale of the first layer; those that ebayes wrote have their own.
    ax
        The Axes to draw one layer on.

    Returns
    -------
    The Axes for one layer, or the Figure for several.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()[:10].copy()
    >>> eb.pp.normalize_between_samples(adata)
    >>> figure = eb.pl.densities(adata, [None, "normalized"])
    """
    source = Source.of(adata, mod)
    names = as_list(layers) or ([None, "normalized"] if "normalized" in source.layers and ax is None else [None])
    logs = [_on_log2(adata, mod, name, input_scale, first=i == 0) for i, name in enumerate(names)]
    groups, colors = sample_groups(source, color)
    figure, axes = panels_or_axes(len(names), ax, "layer")
    for panel, name, (expression, label) in zip(axes, names, logs, strict=True):
        low, high = expression.map_genes(lambda block: (np.fmin.reduce(block.values), np.fmax.reduce(block.values)))
        margin = 0.04 * (np.nanmax(high) - np.nanmin(low))
        edges = np.linspace(np.nanmin(low) - margin, np.nanmax(high) + margin, _N_BINS + 1)
        curves = expression.map_samples(partial(_densities, edges=edges))
        alpha = float(np.clip(6 / np.sqrt(len(curves)) - 0.2, 0.15, 1))
        lines = [
            panel.plot((edges[1:] + edges[:-1]) / 2, curve, color=colors[code], linewidth=1, alpha=alpha)[0]
            for curve, code in zip(curves, groups.codes, strict=True)
        ]
        panel.set(xlabel=label, ylabel="Density", title=plain(source.layer_name(name) or "X"))
        if len(colors) > 1 and panel is axes[0]:
            first = [lines[np.argmax(groups.codes == code)] for code in range(len(colors))]
            legend(panel, dict(zip(groups.categories, first, strict=True)), color, n_columns=4)
    for panel, (_, label) in zip(axes[1:], logs[1:], strict=True):
        if label == logs[0][1]:
            panel.sharex(axes[0])
    return figure


def _on_log2(
    data: Data, mod: str | None, layer: str | None, scale: InputScale | None, *, first: bool
) -> tuple[Expression, str]:
    """A layer's log2 values, and their label. A later layer takes the given scale only if its own cannot be told."""
    try:
        values = read_values(data, Request(layer=layer, mod=mod, input_scale=scale if first else None))
    except ValueError:
        if first or scale is None:
            raise
        values = read_values(data, Request(layer=layer, mod=mod, input_scale=scale))
    if values.scale.name not in {"counts", "linear"}:
        return values.expression, "Value" if values.scale.name == "as_is" else "Value (log2)"
    logs = values.raw.then(lambda block: Block(np.log2(np.where(block.values > 0, block.values, np.nan))))
    return logs, "Positive values (log2)"


def _densities(block: Block, *, edges: FloatArray) -> FloatArray:
    """Gaussian kernel densities with Scott's bandwidth, from fine histograms."""
    from scipy.ndimage import gaussian_filter1d

    width, curves = edges[1] - edges[0], np.full((len(block.values), _N_BINS), np.nan)
    for sample, curve in zip(block.values, curves, strict=True):
        if len(observed := sample[~np.isnan(sample)]):
            share = np.bincount(((observed - edges[0]) / width).astype(int), minlength=_N_BINS) / len(observed)
            bandwidth = max(0.9 * observed.std() * len(observed) ** -0.2 / width, 1)
            curve[:] = gaussian_filter1d(share, bandwidth, mode="constant") / width
    return curves
