"""Fold changes against their evidence, and against mean expression."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ebayes._messages import check_fraction
from ebayes._store import Fit
from ebayes._study import Data, Names
from ebayes._typing import FloatArray
from ebayes.pl._common import DOWN, GUIDE, INK, QUIET, UP, cloud, label_points, legend, new_axes, title, value_label
from ebayes.pl._linear._read import chosen_genes, comparison_name, fit_with, minus_log10_p

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def volcano(
    adata: Data,
    key: str = "de",
    *,
    comparison: str | None = None,
    stratum: str | None = None,
    fdr: float = 0.05,
    n_top: int = 10,
    genes: Names | None = None,
    gene_symbols: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each gene's p-value against its fold change, with the called genes in colour and the best ones named.

    A p-value too small for a float is drawn at the height that its t gives. Genes that were not tested are left out.
    Dashed lines mark the `min_log2fc` of a threshold test.

    Parameters
    ----------
    adata, key, mod
        The object, the key of a result of `tl.moderated_t` or `tl.factor_adjusted_t`, and the modality.
    comparison, stratum
        Which one, if the result has several.
    fdr
        A gene is called if its `padj` is at most this.
    n_top, genes
        Label this many of the best genes, or else the named ones. Labels for which there is no room are left out.
    gene_symbols
        A column of `var` with the names to show, and in which to look `genes` up.
    ax
        Where to draw; a new figure by default.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.moderated_t(adata, "subtype", reference="NEG", covariates="lineage")
    >>> ax = eb.pl.volcano(adata, "de", comparison="BCR/ABL vs NEG")
    """
    fit = fit_with("log2fc", adata, key, stratum, mod)
    comparison = comparison_name(fit, comparison)
    points = fit.gene("log2fc", comparison), minus_log10_p(fit, comparison)
    axis_labels = _effect_label(fit), "−log10 p-value"
    ax = _called_genes(fit, comparison, points, axis_labels, fdr, n_top, genes, gene_symbols, ax)
    for threshold in _thresholds(fit):
        ax.axvline(threshold, **GUIDE)
    reach = np.abs(ax.get_xlim()).max()
    ax.set(xlim=(-reach, reach), ylim=(0, None))
    return ax


def mean_difference(
    adata: Data,
    key: str = "de",
    *,
    comparison: str | None = None,
    stratum: str | None = None,
    fdr: float = 0.05,
    n_top: int = 10,
    genes: Names | None = None,
    gene_symbols: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each gene's fold change against its mean expression: the MA plot.

    The cloud should be centred on zero at every mean. If it bends or is offset, the samples need normalising.

    Parameters
    ----------
    adata, key, comparison, stratum, fdr, n_top, genes, gene_symbols, mod, ax
        As in :func:`volcano`.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.moderated_t(adata, "lineage")
    >>> ax = eb.pl.mean_difference(adata, "de", n_top=5)
    """
    fit_with("mean", adata, key, stratum, mod)
    fit = fit_with("log2fc", adata, key, stratum, mod)
    comparison = comparison_name(fit, comparison)
    points = fit.gene("mean"), fit.gene("log2fc", comparison)
    axis_labels = value_label(fit, "Mean expression"), _effect_label(fit)
    ax = _called_genes(fit, comparison, points, axis_labels, fdr, n_top, genes, gene_symbols, ax)
    ax.axhline(0, color=INK, linewidth=0.6)
    for threshold in _thresholds(fit):
        ax.axhline(threshold, **GUIDE)
    return ax


def _called_genes(
    fit: Fit,
    comparison: str,
    points: tuple[FloatArray, FloatArray],
    axis_labels: tuple[str, str],
    fdr: float,
    n_top: int,
    genes: Names | None,
    gene_symbols: str | None,
    ax: Axes | None,
) -> Axes:
    check_fraction("fdr", fdr)
    positions, names = chosen_genes(fit, comparison, genes, n_top, gene_symbols)
    (x, y), padj, up = points, fit.gene("padj", comparison), fit.gene("log2fc", comparison) > 0
    ax = new_axes(ax)
    kinds = {"Not called": (padj > fdr, QUIET), "Down": ((padj <= fdr) & ~up, DOWN), "Up": ((padj <= fdr) & up, UP)}
    entries = {
        f"{kind} ({among.sum():,})": cloud(ax, x[among], y[among], color, markersize=2.5 if color == QUIET else 3.5)
        for kind, (among, color) in kinds.items()
    }
    shown = np.isfinite(x[positions] + y[positions])
    x, y = x[positions[shown]], y[positions[shown]]
    ax.plot(x, y, "o", markersize=4, markerfacecolor="none", markeredgecolor=INK, markeredgewidth=0.6)
    ax.set(xlabel=axis_labels[0], ylabel=axis_labels[1], title=title(fit, comparison))
    ax.margins(0.07)
    label_points(ax, x, y, [name for name, keep in zip(names, shown, strict=True) if keep])
    legend(ax, entries, f"Genes at adjusted p ≤ {fdr:g}")
    return ax


def _effect_label(fit: Fit) -> str:
    groupby = fit.result.arguments.get("groupby")
    per_unit = " per unit" if fit.comparisons == [groupby] else ""
    return ("Difference" if fit.study["scale"]["name"] == "as_is" else "log2 fold change") + per_unit


def _thresholds(fit: Fit) -> list[float]:
    size, alternative = fit.result.options.get("min_log2fc"), fit.result.options.get("alternative")
    return [] if not size else {"greater": [size], "less": [-size]}.get(str(alternative), [-size, size])
