"""Checks of variance classes: the fitted mixture, the samples' noise, the Box-Cox power, and a page of them."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ebayes import _store, get
from ebayes._messages import check_choice
from ebayes._study import Data, Level, label
from ebayes._typing import FloatArray
from ebayes.pl._common import BLUE, INK, QUIET, VERMILION, legend, log_ticks, new_axes, plain, wrapped
from ebayes.pl._diagnostics import Panel, panels_of
from ebayes.pl._variance._genes import variance_genes, variance_spread
from ebayes.pl._variance._view import View
from ebayes.stats.variance._marginal import modelled_values
from ebayes.stats.variance._shared import SHARED_MARGIN
from ebayes.stats.variance._z_mixture import log_normal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A histogram of values is smooth long before it holds this many.
_MAX_HISTOGRAM_VALUES = 500_000
_CRITERIA = {
    "correlation": "Correlation of the normal quantile plot",
    "skewness": "Absolute skewness",
    "kurtosis": "Absolute excess kurtosis",
}


def variance_mixture(
    adata: Data,
    key: str = "variance",
    *,
    group: Level | None = None,
    comparison: str | None = None,
    stratum: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The fitted mixture and its three classes, over a histogram of what it was fitted to.

    That is the genes' z-scores for the default method, and one group's values for ``"marginal"``.

    Parameters
    ----------
    adata, key, mod
        The object, the key of a result of `tl.variance_classes`, and the modality.
    group
        For ``"marginal"``: which of the comparison's two groups. The cases by default.
    comparison, stratum
        Which one, if the result has several.
    ax
        Where to draw.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.variance_classes(adata, "lineage", reference="B")
    >>> ax = eb.pl.variance_mixture(adata)
    """
    view = View.of(adata, key, comparison, stratum, mod)
    if view.is_marginal:
        name = view.names[0] if group is None else label(group)
        check_choice("group", name, view.names)
        index = view.names.index(name)
        components = view.rows("class_parameters").query(f"group == {('case', 'reference')[index]!r}")
        components = components.assign(weight=components["proportion"], sd=np.sqrt(components["variance"]))
        observed, what = _modelled_values(view)[index], f"Values in {name} ({view.unit()})"
    elif group is not None:
        msg = '`group` is for `method="marginal"`. The default mixture is on z-scores, which need both. Leave it out.'
        raise ValueError(msg)
    else:
        components, observed = view.rows("components"), view.gene("z")
        what = "z-score of the change in spread"

    observed, ax = observed[np.isfinite(observed)], new_axes(ax)
    limits = np.quantile(observed, [1e-3, 1 - 1e-3]) if len(observed) > 1 else np.array([-3.0, 3.0])
    heights, edges = np.histogram(
        observed, int(np.clip(np.sqrt(len(observed)), 10, 70)), limits + np.ptp(limits) * np.array([-0.1, 0.1])
    )
    density = heights / max(len(observed), 1) / np.diff(edges)
    entries: dict[str, Any] = {"Observed": ax.stairs(density, edges, fill=True, color="#E3E3E3")}
    x = np.linspace(edges[0], edges[-1], 400)
    curves = np.exp(log_normal(x, components["mean"].to_numpy(), components["sd"].to_numpy()))
    curves *= components["weight"].to_numpy()[:, None]
    entries["Mixture"] = ax.plot(x, curves.sum(axis=0), color=INK, linewidth=1.8)[0]
    for name, color in view.class_colors.items():
        members = (components["variance_class"] == name).to_numpy()
        style: dict[str, Any] = {
            "color": "#777777" if color == QUIET else color,
            "linestyle": "--" if name == "equal" else "-",
        }
        share = components["weight"][members].sum()
        (line,) = ax.plot(x, curves[members].sum(axis=0), linewidth=1.4, **style)
        entries[f"{name.capitalize()} ({share:.1%})"] = line
    ax.set(xlabel=wrapped(what), ylabel="Density", title=view.title)
    if not view.is_marginal and density.any():
        # Calls are made in the tails, which a linear axis would flatten.
        ax.set_ylim(density[density > 0].min() / 3, 2 * max(density.max(), curves.sum(axis=0).max()))
        log_ticks(ax, "y")
    legend(ax, entries)
    return ax


def _modelled_values(view: View) -> tuple[FloatArray, FloatArray]:
    tested = np.flatnonzero(~np.isnan(view.gene("qval")))
    positions = tested[:: 1 + len(tested) * len(view.side) // _MAX_HISTOGRAM_VALUES]
    return modelled_values(view.values(positions), view.side, standardize=view.fit.model["standardize"])


def variance_samples(
    adata: Data,
    key: str = "variance",
    *,
    comparison: str | None = None,
    stratum: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How noisy each sample is over all genes: the evidence for a change in spread that most genes share.

    Two groups that lie apart share a change, which may be one of sample quality. A sample far above its group is named.

    Parameters
    ----------
    adata, key, mod
        The object, the key of a result of `tl.variance_classes` with the default method, and the modality.
    comparison, stratum
        Which one, if the result has several.
    ax
        Where to draw.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.variance_classes(adata, "lineage", reference="B")
    >>> ax = eb.pl.variance_samples(adata)
    """
    view = View.of(adata, key, comparison, stratum, mod)
    if view.is_marginal:
        msg = f'{key!r} was fitted with `method="marginal"`, which has no test of samples. Use the default method.'
        raise ValueError(msg)
    noise, shared = view.fit.model["sample_noise"][:, view.number], view.fit.model["shared_change"].iloc[view.number]
    ax = new_axes(ax, (4.6, 4.4))
    ax.axhline(0, color=QUIET, linewidth=0.8)
    view.strips(ax, noise)
    for x, sign in ((1, 1), (0, -1)):
        own = np.where(view.side == sign, noise, np.nan)
        if np.nanmax(own) > np.nanmedian(own) + 1:
            name = plain(view.fit.samples[np.nanargmax(own)])
            ax.annotate(name, (x, np.nanmax(own)), (0, -12), textcoords="offset points", ha="center", size="small")
    ratio, low, high = 2 ** shared[["log2_ratio", "ci_low", "ci_high"]].to_numpy(float)
    test = f"p = {shared['pval']:.2g} for a change beyond {SHARED_MARGIN}-fold"
    ax.set_title(f"{view.title}\nShared ratio {ratio:.2f} ({low:.2f} to {high:.2f})\n{test}", fontsize="medium")
    ax.set_ylabel("Sample's noise (log2 ratio to the reference)")
    return ax


def box_cox(
    adata: Data, key: str = "box_cox", *, stratum: str | None = None, mod: str | None = None, ax: Axes | None = None
) -> Axes:
    """The Box-Cox criterion against the power, for each sample, with the power that was applied.

    Parameters
    ----------
    adata, key, mod
        The object; the layer that `pp.box_cox` wrote, or the key of variance classes with ``transform="box_cox"``; and
        the modality.
    stratum
        Which one, if the variance classes have several.
    ax
        Where to draw.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()[:8, :2000].copy()
    >>> eb.pp.box_cox(adata)
    >>> ax = eb.pl.box_cox(adata)
    """
    fit, ax = get.box_cox(adata, key, stratum=stratum, mod=mod), new_axes(ax)
    judged = np.flatnonzero(~np.isnan(fit.sample_powers))
    chosen, curves = fit.sample_powers[judged], fit.curves[judged]
    at_chosen = curves[np.arange(len(chosen)), fit.lambdas.searchsorted(chosen)]
    # One broken line draws far faster than a line for each sample.
    x, y = np.tile(np.append(fit.lambdas, np.nan), len(curves)), np.pad(curves, ((0, 0), (0, 1))).ravel()
    entries = {
        "Sample": ax.plot(x, y, color=QUIET, linewidth=0.6)[0],
        "Its best": ax.plot(chosen, at_chosen, "o", color=BLUE, markersize=3.5, markeredgewidth=0)[0],
        f"Applied: {fit.power:.3g}": ax.axvline(fit.power, color=VERMILION, linewidth=1.2),
    }
    if fit.criterion != "correlation":
        ax.set_yscale("symlog", linthresh=1)
        ax.set_ylim(bottom=-0.05)
    ax.set(xlabel="Power (lambda)", ylabel=_CRITERIA[fit.criterion], title="Box-Cox transform")
    legend(ax, entries)
    return ax


@panels_of("variance_classes")
def _panels(fit: _store.Fit, comparison: str | None) -> list[Panel]:
    view, key = View(fit, fit.comparison(comparison)), fit.result.key

    def panel(plot: Panel, **options: object) -> Panel:
        return partial(plot, fit.adata, key, comparison=comparison, stratum=fit.stratum, **options)

    if view.is_marginal:
        checks = [panel(variance_mixture, group=name) for name in view.names]
    else:
        checks = [panel(variance_mixture), panel(variance_samples)]
    if "box_cox" in fit.model:
        last: Panel = partial(box_cox, fit.adata, key, stratum=fit.stratum)
    else:
        last = panel(variance_genes, n_top=1)
    return [panel(variance_spread), *checks, last]
