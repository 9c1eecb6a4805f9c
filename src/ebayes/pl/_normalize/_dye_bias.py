"""M against A for two-colour arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ebayes._messages import suggest
from ebayes._study import (
    Data,
    Names,
    Source,
    as_list,
)
from ebayes._study._transforms import read_layer, recorded_facts
from ebayes.pl._common import BLUE, INK, VERMILION, cloud, legend, plain
from ebayes.pl._normalize._layout import panels_or_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_PANELS = 12


def dye_bias(
    adata: Data,
    key: str = "M_normalized",
    *,
    samples: Names | None = None,
    normalized: bool = False,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Draw M against A for two-colour arrays, with the curves that were subtracted from each.

    Parameters
    ----------
    adata, key, mod
        Arrays x spots, the layer that :func:`ebayes.pp.normalize_within_arrays` wrote, and the modality.
    samples
        The arrays to draw, a panel each; by default the first 12, or the first one on a given `ax`.
    normalized
        Draw the log ratios after normalisation.
    ax
        The Axes to draw one array on.

    Returns
    -------
    The Axes for one array, or the Figure for several.

    Examples
    --------
    >>> import anndata, ebayes as eb
    >>> green = np.random.default_rng(0).lognormal(6, 1, (2, 500))
    >>> adata = anndata.AnnData(layers={"R": green**1.1, "G": green})
    >>> eb.pp.log_ratios(adata, "R", "G")
    >>> eb.pp.normalize_within_arrays(adata)
    >>> figure = eb.pl.dye_bias(adata)
    """
    source = Source.of(adata, mod)
    after = read_layer(source, key, "key")
    if "ratios" not in (facts := recorded_facts(source, key, after)):
        msg = f"Layer {key!r} is not as `eb.pp.normalize_within_arrays` wrote it. Run that, and pass its `key_added`."
        raise ValueError(msg)
    before, a = read_layer(source, facts["ratios"], "layer"), read_layer(source, facts["intensities"], "intensities")
    ignored = (
        np.zeros(a.shape, bool) if facts["weights"] is None else ~(read_layer(source, facts["weights"], "weights") > 0)
    )
    tips = pd.Series(0, source.var.index) if facts["tip"] is None else source.gene_column(facts["tip"], "tip")
    spots_of_tips = tips.groupby(tips.to_numpy()).indices.values()
    arrays = source.obs.index
    if unknown := [name for name in as_list(samples) if name not in arrays]:
        msg = f"There is no array {unknown[0]!r}. {suggest(unknown[0], arrays)}"
        raise KeyError(msg)
    rows = (
        range(min(len(arrays), _MAX_PANELS if ax is None else 1))
        if samples is None
        else arrays.get_indexer_for(as_list(samples))
    )
    figure, axes = panels_or_axes(len(rows), ax, "of the `samples`")
    for panel, row in zip(axes, rows, strict=True):
        m, unused = (after if normalized else before)[row], ignored[row]
        entries = {"spots": cloud(panel, a[row, ~unused], m[~unused])}
        if ignored[rows].any():
            entries["weight 0"] = cloud(panel, a[row, unused], m[unused], BLUE)
        panel.axhline(0, color=INK, linewidth=0.8, linestyle=":")
        bias, curve_name = before[row] - after[row], "subtracted" + (", by tip" if facts["tip"] else "")
        for spots in () if normalized else spots_of_tips:
            spots = spots[~np.isnan(bias[spots])]
            spots = spots[np.argsort(a[row, spots])]
            entries[curve_name] = panel.plot(a[row, spots], bias[spots], color=VERMILION, linewidth=1)[0]
        ylabel = f"{'Normalised ' if normalized else ''}M (log2 red / green)"
        panel.set(xlabel="A (mean log2 intensity)", ylabel=ylabel, title=plain(arrays[row]))
    if len(entries) > 1:
        legend(axes[-1], entries)
    return figure
