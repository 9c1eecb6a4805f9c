"""M against A for two-colour arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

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
from ebayes.pl._common import BLUE, INK, VERMILION, cloud, legend, new_axes, new_panels, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_PANELS = 12


def dye_bias(
    adata: Data,
    key: str = "M_normalized",
    *,
    sample: str | None = None,
    normalized: bool = False,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw M against A for one two-colour array, with the curves that were subtracted from it.

    Parameters
    ----------
    adata, key, mod
        Arrays x spots, the layer that :func:`ebayes.pp.normalize_within_arrays` wrote, and the modality.
    sample
        The array; the first by default.
    normalized
        Draw the log ratios after normalisation.
    ax
        The Axes to draw on.

    Examples
    --------
    >>> import anndata, ebayes as eb
    >>> green = np.random.default_rng(0).lognormal(6, 1, (2, 500))
    >>> adata = anndata.AnnData(layers={"R": green**1.1, "G": green})
    >>> eb.pp.log_ratios(adata, "R", "G")
    >>> eb.pp.normalize_within_arrays(adata)
    >>> ax = eb.pl.dye_bias(adata, sample="1")
    """
    source = Source.of(adata, mod)
    row, draw = _rows(source, sample)[0], _painter(source, key, normalized=normalized)
    ax = new_axes(ax)
    if len(entries := draw(ax, row)) > 1:
        legend(ax, entries)
    return ax


def dye_bias_by_array(
    adata: Data,
    key: str = "M_normalized",
    *,
    samples: Names | None = None,
    normalized: bool = False,
    mod: str | None = None,
) -> Figure:
    """Draw :func:`dye_bias` for several arrays, a panel each.

    Parameters
    ----------
    adata, key, normalized, mod
        As in :func:`dye_bias`.
    samples
        The arrays; the first 12 by default.

    Examples
    --------
    >>> import anndata, ebayes as eb
    >>> green = np.random.default_rng(0).lognormal(6, 1, (2, 500))
    >>> adata = anndata.AnnData(layers={"R": green**1.1, "G": green})
    >>> eb.pp.log_ratios(adata, "R", "G")
    >>> eb.pp.normalize_within_arrays(adata)
    >>> len(eb.pl.dye_bias_by_array(adata).axes)
    2
    """
    source = Source.of(adata, mod)
    rows, draw = _rows(source, samples), _painter(source, key, normalized=normalized)
    figure, axes = new_panels(len(rows))
    entries = {name: line for ax, row in zip(axes, rows, strict=True) for name, line in draw(ax, row).items()}
    if len(entries) > 1:
        legend(axes[-1], entries)
    return figure


def _rows(source: Source, samples: Names | None) -> list[int]:
    arrays = source.obs.index
    if unknown := [name for name in as_list(samples) if name not in arrays]:
        msg = f"There is no array {unknown[0]!r}. {suggest(unknown[0], arrays)}"
        raise KeyError(msg)
    return arrays.get_indexer_for(as_list(samples)).tolist() or list(range(min(len(arrays), _MAX_PANELS)))


def _painter(source: Source, key: str, *, normalized: bool) -> Callable[[Axes, int], dict[str, Any]]:
    """A function that draws one array, and gives the legend's entries."""
    after = read_layer(source, key, "key")
    if "ratios" not in (facts := recorded_facts(source, key, after)):
        msg = f"Layer {key!r} is not as `eb.pp.normalize_within_arrays` wrote it. Run that, and pass its `key_added`."
        raise ValueError(msg)
    before, a = (read_layer(source, facts[name], name) for name in ("ratios", "intensities"))
    weights = np.ones(a.shape) if facts["weights"] is None else read_layer(source, facts["weights"], "weights")
    tips = pd.Series(0, source.var.index) if facts["tip"] is None else source.gene_column(facts["tip"], "tip")

    def draw(ax: Axes, row: int) -> dict[str, Any]:
        m, used, bias = (after if normalized else before)[row], weights[row] > 0, before[row] - after[row]
        entries = {"Spots": cloud(ax, a[row, used], m[used])}
        if not used.all():
            entries["Weight 0"] = cloud(ax, a[row, ~used], m[~used], BLUE)
        ax.axhline(0, color=INK, linewidth=0.8, linestyle=":")
        for spots in () if normalized else tips.groupby(tips.to_numpy()).indices.values():
            spots = spots[~np.isnan(bias[spots])]
            spots = spots[np.argsort(a[row, spots])]
            (line,) = ax.plot(a[row, spots], bias[spots], color=VERMILION, linewidth=1)
            entries["Subtracted, by tip" if facts["tip"] else "Subtracted"] = line
        ylabel = f"{'Normalised ' if normalized else ''}M (log2 red / green)"
        ax.set(xlabel="A (mean log2 intensity)", ylabel=ylabel, title=plain(source.obs.index[row]))
        return entries

    return draw
