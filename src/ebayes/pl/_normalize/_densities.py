"""Each sample's distribution of values."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ebayes._study import (
    Data,
    InputScale,
    Request,
    Values,
    read_values,
)
from ebayes._typing import FloatArray
from ebayes.pl._common import legend, new_axes, new_panels, plain
from ebayes.pl._sample_colors import sample_groups
from ebayes.stats._expression import Block

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_N_BINS = 256


def densities(
    adata: Data,
    layer: str | None = None,
    *,
    color: str | None = None,
    input_scale: InputScale | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each sample's distribution of log2 values. Linear values and counts are drawn without their zeros.

    Parameters
    ----------
    adata, layer, input_scale, mod
        Samples x genes, and which values: see :ref:`shared-arguments`.
    color
        An `obs` column of categories. By default a few samples get a colour each.
    ax
        The Axes to draw on.

    Examples
    --------
    >>> import ebayes as eb
    >>> ax = eb.pl.densities(eb.datasets.leukemia()[::10], color="lineage")
    """
    values = read_values(adata, Request(layer=layer, mod=mod, input_scale=input_scale))
    groups, colors = sample_groups(values.source, color)
    ax = new_axes(ax)
    entries = _draw(ax, values, groups, colors, values.source.layer_name(layer) or "X")
    if len(entries) > 1:
        legend(ax, entries, color, n_columns=4)
    return ax


def densities_before_after(
    adata: Data,
    key: str = "normalized",
    *,
    color: str | None = None,
    layer: str | None = None,
    input_scale: InputScale | None = None,
    mod: str | None = None,
) -> Figure:
    """Draw :func:`densities` before and after normalisation, side by side.

    Parameters
    ----------
    adata, key, mod
        Samples x genes, the normalised layer, and the modality.
    color
        An `obs` column of categories. By default a few samples get a colour each.
    layer, input_scale
        The values before, and their scale. By default those that were normalised.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()[:10].copy()
    >>> eb.pp.normalize_between_samples(adata)
    >>> figure = eb.pl.densities_before_after(adata, "normalized")
    """
    after = read_values(adata, Request(layer=key, mod=mod))
    if layer is None:
        layer, input_scale = after.scale.facts.get("input"), input_scale or after.scale.facts.get("input_scale")
    before = read_values(adata, Request(layer=layer, mod=mod, input_scale=input_scale))
    groups, colors = sample_groups(after.source, color)
    figure, (left, right) = new_panels(2)
    right.sharex(left)
    entries = _draw(left, before, groups, colors, f"Before: {before.source.layer_name(layer) or 'X'}")
    _draw(right, after, groups, colors, f"After: {key}")
    if len(entries) > 1:
        legend(left, entries, color, n_columns=4)
    return figure


def _draw(ax: Axes, values: Values, groups: pd.Categorical, colors: list[Any], title: str) -> dict[str, Any]:
    """Draw a curve for each sample, and give the legend's entries."""
    logs, label = values.expression, "Value" if values.scale.name == "as_is" else "Value (log2)"
    if values.scale.name in {"counts", "linear"}:
        logs = values.raw.then(lambda block: Block(np.log2(np.where(block.values > 0, block.values, np.nan))))
        label = "Positive values (log2)"
    low, high = logs.map_genes(lambda block: (np.fmin.reduce(block.values), np.fmax.reduce(block.values)))
    margin = 0.04 * (np.nanmax(high) - np.nanmin(low))
    edges = np.linspace(np.nanmin(low) - margin, np.nanmax(high) + margin, _N_BINS + 1)
    curves = logs.map_samples(partial(_densities, edges=edges))
    alpha = float(np.clip(6 / np.sqrt(len(curves)) - 0.2, 0.15, 1))
    lines = {
        code: ax.plot((edges[1:] + edges[:-1]) / 2, curve, color=colors[code], linewidth=1, alpha=alpha)[0]
        for curve, code in zip(curves, groups.codes, strict=True)
    }
    ax.set(xlabel=label, ylabel="Density", title=plain(title))
    return {groups.categories[code]: lines[code] for code in sorted(lines)}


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
