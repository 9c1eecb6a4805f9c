"""Checks of a moderated test: its variance prior, what moderation changed, and its statistics against the null."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy import special

from ebayes._messages import check_choice
from ebayes._store import Fit
from ebayes._study import Data
from ebayes._typing import FloatArray
from ebayes.pl._common import BLUE, GUIDE, ORANGE, QUIET, cloud, legend, log_ticks, new_axes, plain, title, value_label
from ebayes.pl._counts import voom_trend
from ebayes.pl._diagnostics import Panel, panels_of
from ebayes.pl._linear._effects import mean_difference
from ebayes.pl._linear._read import comparison_name, fit_with, has_values, minus_log10_p
from ebayes.pl._linear._samples import sample_weights

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_P_BINS = np.linspace(0, 1, 21)


def residual_sd(
    adata: Data, key: str = "de", *, stratum: str | None = None, mod: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot each gene's residual standard deviation against its mean, with the prior that it is shrunk towards.

    If the cloud slopes and the prior is flat, fit again with ``trend=True``. With a trend on a column of `var`, that
    column is on the x axis. Genes that a robust prior treats as outliers are in colour. The y axis is logarithmic, so
    genes that are fitted exactly are left out.

    Parameters
    ----------
    adata, key, stratum, mod, ax
        As in :func:`volcano`.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.moderated_t(adata, "lineage", trend=True)
    >>> ax = eb.pl.residual_sd(adata, "de")
    """
    fit = fit_with("sd_prior", adata, key, stratum, mod)
    sd, prior, prior_df = fit.gene("sd"), fit.gene("sd_prior"), fit.model["prior_df"]
    if "trend" in fit.fields:
        x, xlabel = fit.gene("trend"), plain(fit.model["trend"])
    elif has_values(fit, "mean"):
        x, xlabel = fit.gene("mean"), value_label(fit, "Mean expression")
    else:
        x, xlabel = np.argsort(np.argsort(sd)) + 1, "Genes, in order of SD"
    shown = (sd > 1e-8 * fit.gene("sd_posterior")) & np.isfinite(x)
    outlier = shown & (fit.gene("df_prior") < prior_df / 2)
    ax = new_axes(ax)
    entries = {"Genes": cloud(ax, x[shown & ~outlier], sd[shown & ~outlier])}
    if outlier.any():
        entries[f"Outliers ({outlier.sum():,})"] = cloud(ax, x[outlier], sd[outlier], ORANGE, markersize=3.5)
    if prior_df > 0:
        order = np.flatnonzero(shown)[np.argsort(x[shown])]
        (entries[f"Prior ({prior_df:.3g} df)".replace("inf", "∞")],) = ax.plot(x[order], prior[order], color=BLUE)
    # With voom's weights, residuals are in units of their expected spread.
    ylabel = "Weighted residual SD" if "voom_trend" in fit.model else value_label(fit, "Residual SD")
    ax.set(xlabel=xlabel, ylabel=ylabel, title=title(fit))
    if shown.any():
        log_ticks(ax, "y")
    legend(ax, entries)
    return ax


def moderation(
    adata: Data,
    key: str = "de",
    *,
    statistic: Literal["t", "pval"] = "t",
    kind: Literal["histogram", "scatter"] = "histogram",
    comparison: str | None = None,
    stratum: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Compare the ordinary test of each gene with the moderated one.

    With few samples, ordinary t-statistics have long tails, from genes whose variance is small by chance. Moderation
    pulls those in. Only genes that have both statistics are shown.

    Parameters
    ----------
    adata, key, comparison, stratum, mod, ax
        As in :func:`volcano`.
    statistic
        The t-statistics, or their p-values.
    kind
        Two histograms on the same bins and axes, or one against the other. The end bins of t hold all beyond them.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()[:6].copy()
    >>> eb.tl.moderated_t(adata, "sex")
    >>> ax = eb.pl.moderation(adata, "de", statistic="pval", kind="scatter")
    """
    check_choice("statistic", statistic, ("t", "pval"))
    check_choice("kind", kind, ("histogram", "scatter"))
    fit = fit_with("t_ordinary", adata, key, stratum, mod)
    comparison = comparison_name(fit, comparison)
    name = "t" if statistic == "t" else "p-value"
    ordinary, moderated = fit.gene(f"{statistic}_ordinary", comparison), fit.gene(statistic, comparison)
    if (statistic, kind) == ("pval", "scatter"):
        name = "−log10 p-value"
        ordinary, moderated = minus_log10_p(fit, comparison, ordinary=True), minus_log10_p(fit, comparison)
    both = np.isfinite(ordinary) & np.isfinite(moderated)
    ordinary, moderated, ax = ordinary[both], moderated[both], new_axes(ax)
    ax.set_title(title(fit, comparison))
    if kind == "scatter":
        entries = {"Genes": cloud(ax, ordinary, moderated, BLUE), "No change": ax.axline((0, 0), slope=1, **GUIDE)}
        ax.set(xlabel=f"Ordinary {name}", ylabel=f"Moderated {name}")
    else:
        bins = _P_BINS if statistic == "pval" else _t_bins(np.concatenate([ordinary, moderated]))
        entries = {
            "Ordinary": _histogram(ax, ordinary, bins, fill=True, color=QUIET),
            "Moderated": _histogram(ax, moderated, bins, color=BLUE, linewidth=1.5),
        }
        beyond = np.any(np.abs([ordinary, moderated]) > bins[-1])
        ax.set(xlabel=f"{name} (end bins include all beyond)" if beyond else name, ylabel="Genes")
    legend(ax, entries)
    return ax


def pvalue_histogram(
    adata: Data,
    key: str = "de",
    *,
    comparison: str | None = None,
    test: Literal["t", "f"] | None = None,
    stratum: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the histogram of p-values, which should be flat but for a peak at zero.

    A slope up towards 1, or a hump, points to variation that the design lacks, such as a batch. A threshold test has
    a peak at 1 by its nature.

    Parameters
    ----------
    adata, key, comparison, stratum, mod, ax
        As in :func:`volcano`.
    test
        ``"f"`` for the F test. By default, a comparison if there are any.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.moderated_t(adata, "subtype")
    >>> ax = eb.pl.pvalue_histogram(adata, "de", test="f")
    """
    check_choice("test", test, ("t", "f", None))
    fit = fit_with("f_pval" if test == "f" else "pval" if test or comparison else "df", adata, key, stratum, mod)
    if test == "f" or not fit.comparisons:
        pval, shown = fit.gene("f_pval"), f"F test of {fit.study['design']['joint_label']}"
    else:
        pval, shown = fit.gene("pval", comparison), comparison_name(fit, comparison)
    pval, ax = pval[~np.isnan(pval)], new_axes(ax)
    _histogram(ax, pval, _P_BINS, fill=True, color=BLUE)
    flat = ax.axhline(len(pval) / (len(_P_BINS) - 1), **GUIDE)
    ax.set(xlabel="p-value", ylabel="Genes", xlim=(0, 1), title=title(fit, shown))
    legend(ax, {"Expected if no gene differs": flat})
    return ax


def t_qq(
    adata: Data,
    key: str = "de",
    *,
    comparison: str | None = None,
    stratum: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the moderated t-statistics against the quantiles of Student's t.

    Genes that differ leave the line at its ends. A centre that is steeper or flatter than the line points to
    widespread effects, or to variation that the design lacks. Where genes differ in their degrees of freedom, each t
    is first converted to the one with the same tail probability on the median degrees of freedom.

    Parameters
    ----------
    adata, key, comparison, stratum, mod, ax
        As in :func:`volcano`. For a threshold test, the t shown is that against zero.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.moderated_t(adata, "lineage")
    >>> ax = eb.pl.t_qq(adata, "de")
    """
    fit = fit_with("t", adata, key, stratum, mod)
    comparison = comparison_name(fit, comparison)
    t = fit.gene("t", comparison)
    if fit.result.options.get("min_log2fc"):
        t = fit.gene("log2fc", comparison) / fit.gene("se", comparison)
    t, df = t[np.isfinite(t)], fit.gene("df")[np.isfinite(t)]
    common_df = np.median(df) if len(df) else np.inf
    other = np.flatnonzero(df != common_df)
    tail = special.stdtr(df[other], -np.abs(t[other]))
    # SciPy's t quantile is unreliable in the farthest tail, where a gene is far off the line on any df.
    t[other] = np.where(tail > 1e-100, -np.sign(t[other]) * special.stdtrit(common_df, tail), t[other])
    ax = new_axes(ax)
    entries = {"Genes": cloud(ax, special.stdtrit(common_df, (np.arange(len(t)) + 0.5) / len(t)), np.sort(t), BLUE)}
    entries["Expected if no gene differs"] = ax.axline((0, 0), slope=1, **GUIDE)
    xlabel = f"Quantile of Student's t ({common_df:,.1f} df)".replace("inf", "∞")
    ax.set(xlabel=xlabel, ylabel="Moderated t" if "t_ordinary" in fit.fields else "t", title=title(fit, comparison))
    legend(ax, entries)
    return ax


@panels_of("moderated_t")
def linear_panels(fit: Fit, comparison: str | None) -> list[Panel]:
    """The checks of a moderated test, for `pl.diagnostics`."""
    plots: list[Any] = [residual_sd, partial(pvalue_histogram, comparison=comparison)]
    if comparison is not None:
        effects = partial(mean_difference, n_top=0) if has_values(fit, "mean") else moderation
        plots += [partial(plot, comparison=comparison) for plot in (t_qq, effects)]
    if "voom_root_sd" in fit.fields:
        plots.insert(0, voom_trend)
    if "sample_weights" in fit.model:
        plots.append(sample_weights)
    return [partial(plot, fit.adata, fit.result.key, stratum=fit.stratum) for plot in plots]


def _t_bins(t: FloatArray) -> FloatArray:
    """Bins for all but the wildest statistics, which would squeeze the others into one bar."""
    reach = max(np.quantile(np.abs(t), 0.995), 4) if len(t) else 4
    return np.linspace(-reach, reach, 62)


def _histogram(ax: Axes, values: FloatArray, bins: FloatArray, **style: Any) -> Any:
    return ax.stairs(np.histogram(np.clip(values, bins[0], bins[-1]), bins)[0], bins, **style)
