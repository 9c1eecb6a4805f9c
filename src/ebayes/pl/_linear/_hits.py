"""The number of calls in each stratum and comparison."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ebayes import _store
from ebayes._messages import check_fraction
from ebayes._study import Data, Names
from ebayes.get._results import table_parts
from ebayes.pl._common import DOWN, GREEN, INK, UP, legend, new_axes, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLORS = {"Down": DOWN, "Up": UP, "Lower variance": DOWN, "Higher variance": UP, "Called": GREEN}


def hits(
    adata: Data,
    key: str = "de",
    *,
    fdr: float = 0.05,
    comparison: Names | None = None,
    test: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot how many genes are called in each stratum and comparison, of how many tested.

    Strata that were skipped are listed as such. A stratum with more samples or deeper counts has more power, so more
    calls need not mean a stronger response.

    Parameters
    ----------
    adata, key, mod
        The object, the key of a result of any of the four analyses, and the modality.
    fdr
        A gene is called if its `padj` or `qval` is at most this.
    comparison, test
        Show only these comparisons, or with ``"f"`` the F test, as in :func:`ebayes.get.results`.
    ax
        Where to draw; a new figure by default.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.moderated_t(adata, "stage", mask_obs=adata.obs["lineage"] == "B", reference="B1")
    >>> ax = eb.pl.hits(adata, "de")
    """
    check_fraction("fdr", fdr)
    result = _store.read(adata, key, mod=mod)
    if not any(table["fdr"] in table["columns"] for fit in result.fits for table in fit.tables.values()):
        msg = f"{key!r} is a result of `tl.{result.tool}`, which calls no genes. Pass the key of an analysis that does."
        raise ValueError(msg)
    layout, parts = table_parts(result, None, test, comparison)
    labels = {label for _, label in parts}
    shared = next(iter(labels)) if len(labels) == 1 and parts[0][0].stratum is not None else None
    names = [
        ", ".join(filter(None, [fit.stratum, None if shared else label])) or "Any difference" for fit, label in parts
    ]
    levels = [fit.gene(layout["columns"][layout["fdr"]], label) for fit, label in parts]
    counts = [_by_direction(*part, layout, level <= fdr) for part, level in zip(parts, levels, strict=True)]
    notes = [f"{np.sum(level <= fdr):,} of {np.sum(~np.isnan(level)):,}" for level in levels]
    skipped = list(result.get("skipped", {}))

    n_rows = len(names) + len(skipped)
    ax = new_axes(ax, (6.4, 1.8 + 0.34 * n_rows))
    entries, total = {}, np.zeros(len(parts))
    for kind in counts[0]:
        widths = [count[kind] for count in counts]
        entries[kind] = ax.barh(range(len(parts)), widths, 0.7, left=total, color=_COLORS[kind])
        total = total + widths
    for row, (end, note) in enumerate(
        zip([*total, *[0] * len(skipped)], notes + ["skipped"] * len(skipped), strict=True)
    ):
        ax.annotate(note, (end, row), (4, 0), textcoords="offset points", va="center", fontsize="small", color=INK)
    ax.set_yticks(range(n_rows), [wrapped(name, 36) for name in names + skipped], fontsize="small")
    measure = "adjusted p" if layout["fdr"] == "padj" else "q-value"
    ax.set(xlim=(0, max(total.max(), 1) * 1.3), ylim=(n_rows - 0.4, -0.6), title=wrapped(shared or ""))
    ax.set(xlabel=f"Genes with {measure} ≤ {fdr:g}", ylabel=wrapped(result.arguments.get("split_by") or "Comparison"))
    ax.locator_params(axis="x", integer=True, nbins=6)
    if len(entries) > 1:
        legend(ax, entries)
    return ax


def _by_direction(fit: _store.Fit, comparison: str | None, layout: dict, called: np.ndarray) -> dict[str, int]:
    columns = layout["columns"]
    if layout["effect"] is not None and "t" in columns:
        kinds, up = ("Down", "Up"), fit.gene(columns[layout["effect"]], comparison) > 0
    elif "prob_higher" in columns:
        kinds = "Lower variance", "Higher variance"
        up = fit.gene(columns["prob_higher"], comparison) > fit.gene(columns["prob_lower"], comparison)
    else:
        return {"Called": int(called.sum())}
    return {kinds[0]: int(np.sum(called & ~up)), kinds[1]: int(np.sum(called & up))}
