"""Plots with a mark for each sample: its weight, and its values of chosen genes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ebayes import _store
from ebayes._messages import listed
from ebayes._study import Data, Names, Source, categories, is_missing
from ebayes._typing import FloatArray
from ebayes.get._model import values_at
from ebayes.pl._common import (
    BLUE,
    INK,
    label_points,
    legend,
    level_colors,
    level_ticks,
    new_axes,
    new_panels,
    strips,
    title,
    value_label,
    wrapped,
)
from ebayes.pl._linear._read import chosen_genes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PANELS = 48
_MAX_NAMED_SAMPLES = 30


def gene_values(
    adata: Data,
    key: str = "de",
    *,
    genes: Names | None = None,
    n_top: int = 6,
    groupby: str | None = None,
    comparison: str | None = None,
    stratum: str | None = None,
    gene_symbols: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Plot the values of chosen genes by group: a dot for each sample, and a bar at each group's mean.

    The values are those that the analysis saw, on the log2 scale (log-CPM for counts), and are not adjusted for
    covariates. It is an error if they have changed since. Missing values are left out.

    Parameters
    ----------
    adata, key, mod
        The object, the key of a result of any of the four analyses, and the modality.
    genes, n_top
        The genes to show, at most 48; or else this many of the best.
    groupby
        The `obs` column for the x axis, of categories or numbers. By default, the one that was tested.
    comparison
        The comparison whose best genes to show. By default those of the F test, where there is one.
    stratum
        One level of `split_by`, if the result has several.
    gene_symbols
        A column of `var` with the names to show, and in which to look `genes` up.
    ax
        Where to draw a single gene.

    Returns
    -------
    The Axes for one gene, or a Figure with a panel for each.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.moderated_t(adata, "subtype", reference="NEG")
    >>> figure = eb.pl.gene_values(adata, "de", comparison="BCR/ABL vs NEG", n_top=3)
    """
    result = _store.read(adata, key, mod=mod)
    fit = result.fit(stratum)
    if not fit.samples:
        msg = f"{key!r} was computed from summaries, so it has no values to show. Run it on the values themselves."
        raise ValueError(msg)
    if comparison is not None:
        fit.comparison(comparison)
    positions, names = chosen_genes(fit, comparison, genes, n_top, gene_symbols)
    if not 0 < len(names) <= (MAX_PANELS if ax is None else 1):
        limit = f"1 to {MAX_PANELS} genes, a panel for each" if ax is None else "one gene on the `ax` that it is given"
        msg = f"This draws {limit}, but {len(names):,} are chosen: {listed(names)}. Change `genes` or `n_top`."
        raise ValueError(msg)
    values = values_at(fit, positions)
    column, x = _sample_axis(adata, fit, groupby, mod)
    width = float(np.clip(0.55 * len(x.categories) + 1, 3, 12)) if isinstance(x, pd.Categorical) else 3.4
    if len(names) == 1:
        axes = [new_axes(ax, (width + 1, 4))]
    else:
        figure, axes = new_panels(
            len(names), 2 if len(names) == 4 else max(int(13.5 // max(width, 4)), 1), (width, 3.4)
        )
        figure.suptitle(title(fit))
    for panel, name, y, status in zip(axes, names, values.T, fit.gene("status")[positions], strict=True):
        if isinstance(x, pd.Categorical):
            strips(panel, x, y, level_colors(fit, column, x.categories))
        else:
            panel.plot(x, y, "o", color=BLUE, markersize=4, alpha=0.8, markeredgewidth=0)
        name = name if status == "tested" else f"{name} ({status})"
        heading = title(fit, name) if len(names) == 1 else wrapped(name, 28)
        panel.set(xlabel=wrapped(column or "", 30), ylabel=value_label(fit), title=heading)
    return axes[0] if len(names) == 1 else figure


def sample_weights(
    adata: Data, key: str = "de", *, stratum: str | None = None, mod: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the quality weight of each sample, from a fit with ``estimate_weights=True``.

    A sample with weight 0.5 has twice the variance of a typical one. Beyond 30 samples, the three lowest are named.

    Parameters
    ----------
    adata, key, stratum, mod, ax
        As in :func:`volcano`.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()[::8].copy()
    >>> eb.tl.moderated_t(adata, "lineage", estimate_weights=True)
    >>> ax = eb.pl.sample_weights(adata, "de")
    """
    fit = _store.read(adata, key, mod=mod).fit(stratum)
    if "sample_weights" not in fit.model:
        msg = f"{key!r} has no estimated sample weights. Run `eb.tl.moderated_t` with `estimate_weights=True`."
        raise ValueError(msg)
    weights = fit.model["sample_weights"]
    column, groups = _sample_axis(adata, fit, None, mod)
    if not isinstance(groups, pd.Categorical):
        column, groups = None, _one_group(fit)
    order = np.argsort(groups.codes, kind="stable")
    weights, codes, names = weights[order], groups.codes[order], np.array(fit.samples, dtype=object)[order]
    ax, entries = new_axes(ax), {}
    colors = level_colors(fit, column, groups.categories)
    for code, (level, color) in enumerate(zip(groups.categories, colors, strict=True)):
        x = np.flatnonzero(codes == code)
        ax.vlines(x, 1, weights[x], color=color, linewidth=0.8)
        (entries[level],) = ax.plot(x, weights[x], "o", color=color, markersize=5 if len(names) < 60 else 3)
    ax.axhline(1, color=INK, linewidth=0.6)
    ax.set(xlabel="Sample", ylabel="Weight (1 is typical)", ylim=(0, 1.1 * weights.max()), xticks=[], title=title(fit))
    if len(names) <= _MAX_NAMED_SAMPLES:
        level_ticks(ax, names.tolist())
    else:
        lowest = np.argsort(weights)[:3]
        label_points(ax, lowest.astype(float), weights[lowest], names[lowest].tolist())
    if column is not None:
        legend(ax, entries, column, n_columns=4)
    return ax


def _sample_axis(
    adata: Data, fit: _store.Fit, groupby: str | None, mod: str | None
) -> tuple[str | None, pd.Categorical | FloatArray]:
    """The name and values of what the fit's samples are set out by. Tested labels come from the fit, not from `obs`."""
    design, tested = fit.study["design"], fit.result.arguments.get("groupby")
    if groupby is None or groupby == tested:
        if design["groups"] is not None:
            return tested, pd.Categorical.from_codes(design["groups"], design["levels"])
        if tested in design["columns"]:
            return tested, design["matrix"][:, design["columns"].index(tested)]
    if (groupby := groupby or tested or next(iter(fit.study["columns"]), None)) is None:
        return None, _one_group(fit)
    _, mod = _store.modality(adata, mod, fit.result.key)
    column = Source.of(adata, mod).column(groupby, "groupby").iloc[fit.sample_positions()]
    if column.dtype.kind in "iuf":
        return groupby, column.to_numpy(float, na_value=np.nan)
    known = ~is_missing(column)
    levels, codes = categories(column[known]), np.full(len(column), -1)
    codes[known] = levels.codes
    return groupby, pd.Categorical.from_codes(codes, levels.categories)


def _one_group(fit: _store.Fit) -> pd.Categorical:
    return pd.Categorical(["All samples"] * len(fit.samples))
