"""A test with and without its hidden factors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ebayes import _store
from ebayes._messages import check_fraction
from ebayes._study import Data
from ebayes.get._factors import F_TEST, count_discoveries, field_of
from ebayes.pl._common import BLUE, GUIDE, QUIET, legend, new_axes, title

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMES = {"unadjusted": "Without factors", "adjusted": "With factors"}


def adjusted_pvalues(
    adata: Data,
    key: str = "adjusted",
    *,
    comparison: str | None = None,
    stratum: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw histograms of the p-values with and without the hidden factors, and pi0.

    Genes with no effect should form a flat floor at the height pi0. Hidden factors tilt that floor either way.

    Parameters
    ----------
    adata, key, mod, stratum, ax
        The object, the key of a result of `tl.factor_adjusted_t`, the modality, a level of `split_by`, and Axes.
    comparison
        Which one, if there are several; ``"F test"`` for the F test.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.factor_adjusted_t(adata, "lineage", n_factors=4)
    >>> ax = eb.pl.adjusted_pvalues(adata, "adjusted")
    """
    fit, label = _test(adata, key, comparison, stratum, mod)
    ax, edges, pi0 = new_axes(ax), np.linspace(0, 1, 21), fit.model["pi0"].loc[label]
    entries: dict[str, Any] = {}
    for which, field, color in (("unadjusted", "pval_unadjusted", QUIET), ("adjusted", "pval", BLUE)):
        counts = np.histogram(field_of(fit, label, field), edges)[0]
        density = counts / max(counts.mean(), 1 / len(counts))
        entries[f"{_NAMES[which]} (π₀ = {pi0[which]:.3f})"] = ax.stairs(
            density, edges, color=color, fill=color == QUIET, lw=1.8
        )
    entries["π₀ with factors"] = ax.axhline(pi0["adjusted"], **GUIDE)
    ax.set(xlabel="p-value", ylabel="Density", xlim=(0, 1), title=title(fit, label))
    legend(ax, entries, n_columns=2)
    return ax


def discoveries(
    adata: Data,
    key: str = "adjusted",
    *,
    comparison: str | None = None,
    max_fdr: float = 0.2,
    stratum: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the number of genes called against the false discovery rate, as in :func:`ebayes.get.discoveries`.

    The solid curves count by q-value. The dotted one counts by `padj`, as the other tables and plots do.

    Parameters
    ----------
    adata, key, mod, stratum, ax
        The object, the key of a result of `tl.factor_adjusted_t`, the modality, a level of `split_by`, and Axes.
    comparison
        Which one, if there are several; ``"F test"`` for the F test.
    max_fdr
        Where the axis ends.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.factor_adjusted_t(adata, "lineage", n_factors=4)
    >>> ax = eb.pl.discoveries(adata, "adjusted")
    """
    check_fraction("max_fdr", max_fdr)
    fit, label = _test(adata, key, comparison, stratum, mod)
    levels, ax = np.linspace(0, max_fdr, 401), new_axes(ax)
    by_qval = count_discoveries(fit, label, levels, None)
    by_padj = np.sort(field_of(fit, label, "padj")).searchsorted(levels, "right")
    curves = {
        _NAMES["unadjusted"]: (by_qval["unadjusted"], QUIET, "-", 3),
        _NAMES["adjusted"]: (by_qval["adjusted"], BLUE, "-", 1.8),
        f"{_NAMES['adjusted']}, by padj": (by_padj, BLUE, ":", 1.2),
    }
    entries = {
        name: ax.plot(levels, counts, color=color, linestyle=style, linewidth=width, clip_on=False)[0]
        for name, (counts, color, style, width) in curves.items()
    }
    ax.set(xlabel=f"False discovery rate (qval, with π₀ = {by_qval['pi0']:.2f})", xlim=(0, max_fdr))
    ax.set(ylabel="Genes called", title=title(fit, label))
    ax.set_ylim(0, max(ax.get_ylim()[1], 1))
    ax.locator_params(axis="x", nbins=4)
    ax.locator_params(axis="y", integer=True)
    legend(ax, entries)
    return ax


def _test(
    adata: Data, key: str, comparison: str | None, stratum: str | None, mod: str | None
) -> tuple[_store.Fit, str]:
    """The fit, and the label of the chosen test."""
    fit = _store.read(adata, key, mod=mod, tools=("factor_adjusted_t",)).fit(stratum)
    if "f" in fit.tables and (comparison == F_TEST or (comparison is None and not fit.comparisons)):
        return fit, F_TEST
    return fit, fit.comparisons[fit.comparison(comparison)]
