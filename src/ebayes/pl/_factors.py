"""Plots of hidden factors, and of the tests that adjust for them."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ebayes import _store, get
from ebayes._messages import check_choice, check_count
from ebayes._study import Data, Names
from ebayes._typing import BoolArray, FloatArray
from ebayes.get._factors import FACTOR_TOOLS, source_of
from ebayes.get._model import gene_names
from ebayes.pl._common import (
    BLUE,
    GUIDE,
    INK,
    ORANGE,
    VERMILION,
    cloud,
    label_points,
    legend,
    new_axes,
    plain,
    title,
)
from ebayes.pl._diagnostics import Panel, panels_of
from ebayes.pl._factor_tests import adjusted_pvalues, discoveries
from ebayes.pl._sample_colors import sample_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "adjusted_pvalues",
    "discoveries",
    "factor_associations",
    "factor_criterion",
    "factor_loadings",
    "factor_scores",
]

_MAX_COLUMNS = 15
_MAX_WRITTEN = 10


def factor_criterion(
    adata: Data, key: str = "factors", *, stratum: str | None = None, mod: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot what each further factor gains, and mark the number that was chosen.

    One curve is the inflation that correlated genes cause in the variance of the number of false positives. With the
    default method, a second is the variance of the estimated effects, which drops at a factor that is confounded with
    the tested term. Both are relative to no factor.

    Parameters
    ----------
    adata, key, mod, stratum, ax
        The object, the key of `tl.factors` or `tl.factor_adjusted_t`, the modality, a level of `split_by`, and Axes.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.factors(adata, "subtype")
    >>> ax = eb.pl.factor_criterion(adata, "factors")
    """
    fit = _store.read(adata, key, mod=mod, tools=FACTOR_TOOLS).fit(stratum)
    criterion, chosen = fit.model["criterion"], fit.model["n_factors"]
    if criterion.empty:
        return _note(ax, fit, "No criterion: `n_factors` was given,\nor there is no room for a factor")
    ax, entries = new_axes(ax), {}
    curves = {"variance_inflation": ("false positives", BLUE, "o-"), "effect_variance": ("effects", ORANGE, "s-")}
    for column, values in criterion.items():
        name, color, style = curves[column]
        (entries[f"Variance of {name}"],) = ax.plot(values / values.iloc[0], style, color=color, markersize=4)
    limit = " (the most considered)" if chosen == criterion.index[-1] else ""
    entries[f"Chosen: {chosen}{limit}"] = ax.axvline(chosen, **GUIDE)
    ax.set(xlabel="Number of factors", ylabel="Relative to no factor", title=title(fit))
    ax.set_ylim(bottom=0)
    ax.locator_params(axis="x", integer=True)
    legend(ax, entries, n_columns=2)
    return ax


def factor_scores(
    adata: Data,
    key: str = "factors",
    *,
    color: str | None = None,
    factors: tuple[int, int] = (1, 2),
    stratum: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the samples' scores on two factors. A single factor is drawn against the order of the samples.

    Parameters
    ----------
    adata, key, mod, stratum, ax
        The object, the key of `tl.factors` or `tl.factor_adjusted_t`, the modality, a level of `split_by`, and Axes.
    color
        A column of `obs`; by default the `groupby` of the fit.
    factors
        The two factors, counted from 1.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.factors(adata, "subtype", n_factors=4)
    >>> ax = eb.pl.factor_scores(adata, "factors", color="lineage", factors=(1, 4))
    """
    fit, source = _store.read(adata, key, mod=mod, tools=FACTOR_TOOLS).fit(stratum), source_of(adata, key, mod)
    if not fit.model["n_factors"]:
        return _note(ax, fit, "No hidden factor")
    scores, names = _pair(fit, fit.scores(), factors)
    labels = [f"Score on {name} (SD)" for name in names]
    if len(names) == 1:
        scores, labels = np.column_stack([np.arange(len(scores)) + 1, scores]), ["Sample", *labels]
    if color is None and fit.result.arguments["groupby"] in source.obs_columns:
        color = fit.result.arguments["groupby"]
    ax = new_axes(ax)
    ax.set(xlabel=labels[0], ylabel=labels[1], title=title(fit))
    sample_points(ax, scores[:, 0], scores[:, 1], source, fit.sample_positions(), color)
    return ax


def factor_loadings(
    adata: Data,
    key: str = "factors",
    *,
    factors: tuple[int, int] = (1, 2),
    n_top: int = 2,
    gene_symbols: str | None = None,
    stratum: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the genes' loadings on two factors in the unit circle. The two explain all of a gene that is on the circle.

    A single factor's loadings are drawn as a histogram.

    Parameters
    ----------
    adata, key, mod, stratum, ax
        The object, the key of `tl.factors` or `tl.factor_adjusted_t`, the modality, a level of `split_by`, and Axes.
    factors
        The two factors, counted from 1.
    n_top, gene_symbols
        How many of each factor's top genes to name, and a column of `var` with the names.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.factors(adata, "subtype", n_factors=4)
    >>> ax = eb.pl.factor_loadings(adata, "factors")
    """
    check_count("n_top", n_top, 0)
    fit = _store.read(adata, key, mod=mod, tools=FACTOR_TOOLS).fit(stratum)
    if not fit.model["n_factors"]:
        return _note(ax, fit, "No hidden factor")
    (loadings, names), genes = _pair(fit, fit.matrix("loadings"), factors), gene_names(fit, gene_symbols)
    labels, ax = [f"Loading on {name} (correlation)" for name in names], new_axes(ax)
    if len(names) == 1:
        ax.hist(loadings[~np.isnan(loadings)], bins=np.linspace(-1, 1, 41).tolist(), color=BLUE)
        ax.set(xlabel=labels[0], ylabel="Genes", title=title(fit))
        return ax
    angle, entries = np.linspace(0, 2 * np.pi, 200), {}
    ax.plot(np.cos(angle), np.sin(angle), color=INK, linewidth=0.8)
    cloud(ax, *loadings.T, markersize=1.8)
    ranked = np.argsort(-np.abs(loadings), axis=0)[: np.count_nonzero(~np.isnan(loadings[:, 0]))]
    for name, top, color in zip(names, ranked[: -(-len(ranked) // 100)].T, (BLUE, VERMILION), strict=True):
        entries[f"Top 1% of {name}"] = cloud(ax, loadings[top, 0], loadings[top, 1], color, alpha=0.9)
    ax.set(xlabel=labels[0], ylabel=labels[1], title=title(fit), aspect="equal", xlim=(-1.3, 1.3), ylim=(-1.2, 1.2))
    named = np.unique(ranked[:n_top])
    label_points(ax, loadings[named, 0], loadings[named, 1], genes[named].tolist())
    legend(ax, entries)
    return ax


def factor_associations(
    adata: Data,
    key: str = "factors",
    *,
    axis: Literal["obs", "var"] = "obs",
    columns: Names | None = None,
    stratum: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw :func:`ebayes.get.factor_associations` as a heat map of the variance that each column explains.

    For `obs`, a star marks a p-value of 0.05 or less.

    Parameters
    ----------
    adata, key, mod, stratum, ax
        The object, the key of `tl.factors` or `tl.factor_adjusted_t`, the modality, a level of `split_by`, and Axes.
    axis, columns
        Scores against `obs` or loadings against `var`, and which columns: by default the 15 most associated.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.factors(adata, "subtype", n_factors=4)
    >>> ax = eb.pl.factor_associations(adata, "factors")
    """
    fit = _store.read(adata, key, mod=mod, tools=FACTOR_TOOLS).fit(stratum)
    table = get.factor_associations(adata, key, axis=axis, columns=columns, stratum=stratum, mod=mod)
    if table.empty:
        return _note(ax, fit, f"No other column of `{axis}` to test" if fit.model["n_factors"] else "No hidden factor")
    shown, names = table["column"].unique()[: _MAX_COLUMNS if columns is None else None], fit.labels["loadings"]
    r_squared, pval = (
        table.pivot(index="column", columns="factor", values=name).loc[shown, names].to_numpy(float)
        for name in ("r_squared", "pval")
    )
    ax = new_axes(ax)
    highest = max(np.ceil(10 * r_squared.max()) / 10, 0.3)
    image = ax.imshow(r_squared, cmap="Blues", vmin=0, vmax=highest, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label=f"Share of the {'scores' if axis == 'obs' else 'loadings'}' variance")
    _write_cells(ax, r_squared, pval <= 0.05 if axis == "obs" else None, 0.6 * highest)
    ax.set_xticks(range(len(names)), [str(i + 1) for i in range(len(names))])
    ax.set_yticks(range(len(shown)), [plain(name) for name in shown])
    ax.set(xlabel="Factor" + (" (* p ≤ 0.05)" if axis == "obs" else ""), ylabel=f"Column of {axis}", title=title(fit))
    return ax


def _write_cells(ax: Axes, shares: FloatArray, starred: BoolArray | None, dark_from: float) -> None:
    for (row, column), share in np.ndenumerate(shares):
        star = starred is not None and starred[row, column]
        if star or shares.shape[1] <= _MAX_WRITTEN:
            text, color = f"{share:.0%}{'*' * bool(star)}", "white" if share > dark_from else INK
            ax.text(column, row, text, ha="center", va="center", size="x-small", color=color)


def _pair(fit: _store.Fit, matrix: FloatArray, factors: tuple[int, int]) -> tuple[FloatArray, list[str]]:
    """The two columns asked for with their names, or the only one there is."""
    names = fit.labels["loadings"]
    if len(names) == 1 and tuple(factors) == (1, 2):
        return matrix, names
    if np.shape(factors) != (2,):
        msg = f"`factors` takes two numbers, such as (1, 2), not {factors!r}."
        raise ValueError(msg)
    for number in factors:
        check_choice("factors", number, range(1, len(names) + 1))
    return matrix[:, [number - 1 for number in factors]], [names[number - 1] for number in factors]


def _note(ax: Axes | None, fit: _store.Fit, text: str) -> Axes:
    """Having nothing to draw is a result, and no error."""
    ax = new_axes(ax)
    ax.text(0.5, 0.5, text, ha="center", va="center", transform=ax.transAxes)
    ax.set_axis_off()
    ax.set_title(title(fit))
    return ax


@panels_of("factors")
def _factor_panels(fit: _store.Fit, comparison: str | None) -> list[Panel]:
    plots: list[Panel] = [factor_criterion]
    if fit.model["n_factors"]:
        plots = [] if fit.model["criterion"].empty else plots
        plots += [factor_scores, factor_loadings, factor_associations]
    return [partial(plot, fit.adata, fit.result.key, stratum=fit.stratum) for plot in plots]


@panels_of("factor_adjusted_t")
def _adjusted_panels(fit: _store.Fit, comparison: str | None) -> list[Panel]:
    tests = (adjusted_pvalues, discoveries)
    chosen: dict[str, Any] = {"comparison": comparison, "stratum": fit.stratum}
    return [*(partial(plot, fit.adata, fit.result.key, **chosen) for plot in tests), *_factor_panels(fit, comparison)]
