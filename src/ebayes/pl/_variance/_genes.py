"""The genes of variance classes: their spreads, and their values."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ebayes._study import Data, Names
from ebayes.pl._common import GUIDE, cloud, label_points, legend, log_ticks, new_axes, new_panels, wrapped
from ebayes.pl._linear._read import chosen_genes
from ebayes.pl._linear._samples import MAX_PANELS
from ebayes.pl._variance._view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def variance_spread(
    adata: Data,
    key: str = "variance",
    *,
    n_top: int = 5,
    gene_symbols: str | None = None,
    comparison: str | None = None,
    stratum: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each gene's spread in the cases against its spread in the reference, coloured by class.

    The spread is on the scale of a standard deviation; the default method takes it from the mean absolute deviation.
    A cloud that lies off the diagonal as a whole is a change that most genes share.

    Parameters
    ----------
    adata, key, mod
        The object, the key of a result of `tl.variance_classes`, and the modality.
    n_top, gene_symbols
        How many of the best genes to name, and a column of `var` that names them.
    comparison, stratum
        Which one, if the result has several.
    ax
        Where to draw.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.variance_classes(adata, "lineage", reference="B")
    >>> ax = eb.pl.variance_spread(adata)
    """
    view = View.of(adata, key, comparison, stratum, mod)
    x, y, classes = view.gene("spread_reference"), view.gene("spread_case"), view.gene("variance_class")
    shown, ax, entries = (x > 0) & (y > 0) & ~classes.isna(), new_axes(ax, (5.2, 5.4)), {}
    for name, color in view.class_colors.items():
        members = np.asarray(classes == name)
        style = {"zorder": 1} if name == "equal" else {"markersize": 3.5, "alpha": 0.8}
        points = cloud(ax, x[members & shown], y[members & shown], color, **style)
        entries[f"{name.capitalize()} ({members.sum():,})"] = points
    spreads = np.concatenate([x[shown], y[shown]]) if shown.any() else np.ones(1)
    limits = spreads.min() / 1.15, spreads.max() * 1.15
    ax.plot(limits, limits, **GUIDE)
    case, reference = (wrapped(f"Spread (as SD) in {name} ({view.unit()})", 36) for name in view.names)
    ax.set(xscale="log", yscale="log", xlim=limits, ylim=limits, title=view.title)
    ax.set(xlabel=reference, ylabel=case)
    log_ticks(ax, "x")
    log_ticks(ax, "y")
    best, names = chosen_genes(view.fit, view.comparison, None, n_top, gene_symbols)
    named = np.flatnonzero((shown & np.asarray(classes != "equal"))[best])
    label_points(ax, x[best[named]], y[best[named]], [names[i] for i in named])
    threshold, n_listed = view.fit.result.options["threshold"], np.count_nonzero(view.gene("qval") <= 0.05)
    rule = "Most probable class" if threshold is None else f"Probability over {threshold:g}"
    legend(ax, entries, f"{rule}; {n_listed:,} have qval ≤ 0.05")
    return ax


def variance_genes(
    adata: Data,
    key: str = "variance",
    *,
    genes: Names | None = None,
    n_top: int = 6,
    gene_symbols: str | None = None,
    comparison: str | None = None,
    stratum: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Figure | Axes:
    """The values of the top genes in the two groups, one panel for each gene. Bars are medians.

    The values are not adjusted for covariates.

    Parameters
    ----------
    adata, key, mod
        The object, the key of a result of `tl.variance_classes`, and the modality.
    genes, n_top
        The genes to show, or else how many of the best. At most 48.
    gene_symbols
        A column of `var` that names the genes.
    comparison, stratum
        Which one, if the result has several.
    ax
        Where to draw a single gene.

    Returns
    -------
    The Axes for one gene, and the Figure for several.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.variance_classes(adata, "lineage", reference="B")
    >>> figure = eb.pl.variance_genes(adata, n_top=3)
    """
    view = View.of(adata, key, comparison, stratum, mod)
    positions, names = chosen_genes(view.fit, view.comparison, genes, n_top, gene_symbols)
    if not 0 < len(positions) <= (MAX_PANELS if ax is None else 1):
        limit = f"a figure takes 1 to {MAX_PANELS}" if ax is None else "`ax` takes one"
        msg = f"Each gene has its own panel, and {limit}, but there are {len(positions)}. Change `genes` or `n_top`."
        raise ValueError(msg)
    values, classes, qvalues = view.values(positions), view.gene("variance_class"), view.gene("qval")
    figure, axes = (None, [new_axes(ax)]) if ax is not None else new_panels(len(positions), 3, (3.0, 2.8))
    for panel, position, name, column in zip(axes, positions, names, values.T, strict=True):
        view.strips(panel, column)
        qvalue = qvalues[position]
        call = "not tested" if np.isnan(qvalue) else f"{classes[position]}, qval = {qvalue:.2g}"
        panel.set_title(f"{wrapped(name, 28)}\n{call}", fontsize="medium")
        panel.set_ylabel(f"Expression ({view.unit(as_modelled=False)})")
    return axes[0] if figure is None or len(axes) == 1 else figure
