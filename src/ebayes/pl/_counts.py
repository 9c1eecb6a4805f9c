"""Checks of an analysis of counts: voom's trend, and the library sizes with their scale factors."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ebayes import _store
from ebayes._study import Data
from ebayes.pl._common import BLUE, QUIET, VERMILION, cloud, label_points, legend, level_colors, new_axes, title

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["library_sizes", "voom_trend"]


def voom_trend(
    adata: Data, key: str = "de", *, stratum: str | None = None, mod: str | None = None, ax: Axes | None = None
) -> Axes:
    """Each gene's spread against its mean count, with the curve that gave voom's weights.

    The curve should fall from the left and level off. One that first rises means that genes with almost no counts are
    in the fit: filter more strictly. Its height on the right, squared and times ln 2, is about the biological
    coefficient of variation.

    Parameters
    ----------
    adata, key, mod
        The object, the key of any tool's result on counts, and the modality if several have that key.
    stratum
        One level of `split_by`, if the result has several.
    ax
        Where to draw; a new figure by default.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.simulated_counts()
    >>> eb.tl.moderated_t(adata, "condition")
    >>> ax = eb.pl.voom_trend(adata)
    """
    fit = _fit_to_counts(adata, key, stratum, mod)
    if "voom_trend" not in fit.model:
        msg = f"{key!r} was fitted to counts without voom, so it has no such trend. See `pl.diagnostics` for its own."
        raise ValueError(msg)
    ax, curve = new_axes(ax), fit.model["voom_trend"]
    genes = cloud(ax, fit.gene("voom_log_count"), fit.gene("voom_root_sd"))
    (line,) = ax.plot(curve["log_count"], curve["root_sd"], color=VERMILION, linewidth=2)
    ax.set(xlabel="Mean log2 (count + 0.5)", ylabel="√ residual standard deviation (log2)", title=title(fit))
    ax.set_ylim(bottom=0)
    legend(ax, {"Genes": genes, f"voom trend (span {fit.model['voom_span']:.2f})": line})
    return ax


def library_sizes(
    adata: Data, key: str = "de", *, stratum: str | None = None, mod: str | None = None, ax: Axes | None = None
) -> Axes:
    """Each sample's scale factor against its library size, coloured by group.

    A sample far to the left was sequenced thinly, or made from few cells. A factor well below 1 means that a few genes
    take much of that library. The smallest library and the samples with the most extreme factors are named.

    Parameters
    ----------
    adata, key, mod
        The object, the key of any tool's result on counts, and the modality if several have that key.
    stratum
        One level of `split_by`, if the result has several.
    ax
        Where to draw; a new figure by default.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.simulated_counts()
    >>> eb.tl.moderated_t(adata, "condition")
    >>> ax = eb.pl.library_sizes(adata)
    """
    from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

    fit, ax = _fit_to_counts(adata, key, stratum, mod), new_axes(ax)
    sizes, factors, design = fit.model["library_sizes"], fit.model["scale_factors"], fit.study["design"]
    ax.axhline(1, color=QUIET, linewidth=1, zorder=0)
    style = {"markersize": 7 if len(sizes) <= 100 else 4, "alpha": 0.9, "rasterized": False}
    groupby, points = fit.result.arguments["groupby"], {}
    if (levels := design["levels"]) is None:
        cloud(ax, sizes, factors, BLUE, **style)
    else:
        for number, (level, color) in enumerate(zip(levels, level_colors(fit, groupby, levels), strict=True)):
            members = design["groups"] == number
            points[level] = cloud(ax, sizes[members], factors[members], color, **style)

    ax.margins(y=0.12)
    if sizes.max() > 20 * sizes.min() > 0:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        ax.xaxis.set_minor_formatter(NullFormatter())
    else:
        ax.set_xlim(0, 1.08 * sizes.max())
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.set(xlabel="Library size (counts in the genes analysed)", ylabel="Scale factor", title=title(fit))
    named = np.unique([sizes.argmin(), *([factors.argmin(), factors.argmax()] if np.ptp(factors) else [])])
    label_points(ax, sizes[named], factors[named], [fit.samples[sample] for sample in named])
    if points:
        legend(ax, points, groupby)
    return ax


def _fit_to_counts(adata: Data, key: str, stratum: str | None, mod: str | None) -> _store.Fit:
    fit = _store.read(adata, key, mod=mod).fit(stratum)
    if "library_sizes" not in fit.model:
        msg = (
            f"{key!r} was fitted to {fit.study['scale']['name']} values, and this plot needs a fit to counts. "
            f"Run the tool on the counts themselves."
        )
        raise ValueError(msg)
    return fit
