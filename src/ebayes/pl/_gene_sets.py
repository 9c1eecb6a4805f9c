"""Where a set's genes lie among all genes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ebayes._study import Data
from ebayes._typing import BoolArray, FloatArray
from ebayes.get._gene_sets import set_genes
from ebayes.pl._common import GREEN, GUIDE, PURPLE, QUIET, legend, new_axes, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["barcode"]


def barcode(
    adata: Data,
    key: str = "gene_sets",
    *,
    gene_set: str | None = None,
    comparison: str | None = None,
    stratum: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Mark a set's genes among all genes ranked from down to up, under a curve of how densely they lie.

    Parameters
    ----------
    adata, key, mod
        The object, the key of a result of :func:`ebayes.tl.gene_sets`, and the modality.
    gene_set
        The set's name; the best set by default. Genes of negative weight get a row and a curve of their own.
    comparison, stratum
        Which one, if the result has several.
    ax
        The Axes to draw on.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.moderated_t(adata, "lineage")
    >>> eb.tl.gene_sets(adata, "de", {"first": adata.var_names[:50]})
    >>> ax = eb.pl.barcode(adata, gene_set="first")
    """
    genes = set_genes(adata, key, gene_set=gene_set, comparison=comparison, stratum=stratum, all_genes=True, mod=mod)
    about, signs, statistic = genes.attrs, genes["sign"].to_numpy()[::-1], genes["statistic"].to_numpy()[::-1]
    if not signs.any():
        msg = f"None of the genes of {about['gene_set']!r} was tested, so there is nothing to draw. Choose another set."
        raise ValueError(msg)
    ax, position = new_axes(ax, (6.4, 4.0)), np.linspace(0, 1, len(genes))
    kinds = {1: ("Positive weight", GREEN), -1: ("Negative weight", PURPLE)}
    curves = {sign: _enrichment(signs == sign) for sign in kinds if np.any(signs == sign)}
    top, entries = 1.1 * max(2, *(curve.max() for curve in curves.values())), {}
    for row, (sign, curve) in enumerate(curves.items()):
        (name, color), members = kinds[sign], position[signs == sign]
        ends = -top * (0.04 + 0.2 * row), -top * (0.21 + 0.2 * row)
        ax.vlines(members, *ends, color=color, linewidth=0.8, alpha=max(0.1, min(1, 150 / len(members))))
        entries[f"{name} ({len(members):,})"] = ax.plot(np.linspace(0, 1, len(curve)), curve, color=color)[0]
    entries["Evenly spread"] = ax.axhline(1, **GUIDE)
    ax.axhline(0, color=QUIET, linewidth=0.8)
    ticks = np.linspace(0, len(genes) - 1, 9).round().astype(int)
    ax.set_xticks(
        position[ticks], [f"{value:.3g}" if abs(value) > 10 else f"{value:z.1f}" for value in statistic[ticks]]
    )
    ax.set_yticks([tick for tick in ax.get_yticks() if 0 <= tick <= top])
    where = ", ".join(about[name] for name in ("comparison", "stratum") if name in about)
    outcome = f"{about['direction']}, padj = {about['padj']:.2g}" if about["status"] == "tested" else about["status"]
    ax.set(
        xlim=(-0.01, 1.01),
        ylim=(ends[1] - 0.03 * top, top),
        xlabel=wrapped(f"{len(genes):,} genes in order of {about['statistic']}" + (f" ({where})" if where else ""), 70),
        ylabel="Density of the set's genes (1 = even)",
        title=f"{wrapped(about['gene_set'])}\n{about['n_genes']:,} genes, {outcome}",
    )
    if -1 in curves:
        legend(ax, entries)
    return ax


def _enrichment(members: BoolArray, n_bins: int = 200, span: float = 0.45) -> FloatArray:
    """A tricube moving average of membership along the ranks, over the set's share of all genes."""
    bins = np.arange(len(members)) * min(n_bins, len(members)) // len(members)
    in_set, in_all = np.bincount(bins, weights=members), np.bincount(bins)
    distance = np.abs(np.subtract.outer(*[np.linspace(0, 1, len(in_all))] * 2)) / (span / 2)
    kernel = np.maximum(1 - distance**3, 0) ** 3
    return kernel @ in_set / (kernel @ in_all) / members.mean()
