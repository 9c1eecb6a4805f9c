"""A map of the samples."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ebayes import stats
from ebayes._study import (
    Data,
    InputScale,
    Mask,
    Request,
    read_values,
)
from ebayes._study._transforms import as_logs, without_empty_samples
from ebayes.pl._common import label_points, new_axes
from ebayes.pl._sample_colors import sample_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_NAMED = 30
#: Up to this many samples, leading genes are chosen for each pair.
_MAX_PAIRWISE = 60


def mds(
    adata: Data,
    layer: str | None = None,
    *,
    color: str | None = None,
    n_top: int = 500,
    pairwise: bool | None = None,
    dimensions: tuple[int, int] = (1, 2),
    labels: bool | None = None,
    mod: str | None = None,
    mask_obs: Mask | None = None,
    mask_var: Mask | None = None,
    input_scale: InputScale | None = None,
    pseudocount: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Map the samples so that the distance between two is about their typical log2 fold change in the leading genes.

    Each pair is compared in the genes that both have. :func:`ebayes.stats.map_of_samples` gives the coordinates.

    Parameters
    ----------
    adata, layer
        Samples x genes, and a layer of logs or linear values. For counts, use that of :func:`ebayes.pp.log_cpm`.
    color
        An `obs` column of categories or of numbers.
    n_top
        The number of leading genes.
    pairwise
        Choose them for each pair of samples, as limma's `plotMDS` does, and not by their variance over all samples.
        By default for up to 60 samples.
    dimensions
        The two dimensions to draw, counted from 1.
    labels
        Name the samples; by default if there are at most 30.
    mod, mask_obs, mask_var, input_scale, pseudocount
        See :ref:`shared-arguments`.
    ax
        The Axes to draw on.

    Examples
    --------
    >>> import ebayes as eb
    >>> ax = eb.pl.mds(eb.datasets.leukemia(), color="lineage")
    """
    request = Request(
        layer=layer, mod=mod, mask_obs=mask_obs, mask_var=mask_var, input_scale=input_scale, pseudocount=pseudocount
    )
    values, _ = without_empty_samples(read_values(adata, request))
    as_logs(values, "A map of samples")
    n_samples = len(values.samples)
    pairwise = n_samples <= _MAX_PAIRWISE if pairwise is None else pairwise
    found = stats.map_of_samples(values.expression, n_top=n_top, pairwise=pairwise)
    if len(dimensions) != 2 or not all(1 <= number < n_samples for number in dimensions):
        msg = f"`dimensions` are two numbers from 1 to {n_samples - 1}, but are {dimensions}."
        raise ValueError(msg)
    x, y = found.coordinates[:, np.array(dimensions) - 1].T
    ax = new_axes(ax)
    unit = "difference" if values.scale.name == "as_is" else "log2 fold change"
    xlabel, ylabel = (f"Dimension {k} ({found.explained[k - 1]:.0%}), leading {unit}" for k in dimensions)
    chosen = "most different genes of each pair" if pairwise else "most variable genes"
    ax.set(xlabel=xlabel, ylabel=ylabel, title=f"Samples by the {found.n_top:,} {chosen}")
    sample_points(ax, x, y, values.source, values.samples, color)
    ax.set_aspect("equal", adjustable="datalim")
    ax.margins(0.1)
    if n_samples <= _MAX_NAMED if labels is None else labels:
        label_points(ax, x, y, values.source.obs.index[values.samples].tolist())
    return ax
