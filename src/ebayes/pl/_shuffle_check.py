"""The calls with the real labels against those with shuffled ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ebayes.pl._common import BLUE, VERMILION, legend, new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["shuffle_check"]


def shuffle_check(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Set the number of calls with the real labels against the number in each shuffle, largest first.

    Most shuffles should be at zero, and all far below the line. The y axis is logarithmic above 1.

    Parameters
    ----------
    table
        What :func:`ebayes.tl.shuffle_check` returned.
    ax
        Where to draw; a new figure by default.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.moderated_t(adata, "lineage")
    >>> ax = eb.pl.shuffle_check(eb.tl.shuffle_check(adata, "de", n_shuffles=5))
    """
    if not isinstance(table, pd.DataFrame) or table.empty or not {"n_calls", "n_calls_real", "fdr"} <= set(table):
        msg = "This plots the table of a shuffle check: `eb.pl.shuffle_check(eb.tl.shuffle_check(adata, key))`."
        raise TypeError(msg)
    calls, real = np.sort(table["n_calls"])[::-1], int(table["n_calls_real"].iloc[0])
    ax = new_axes(ax)
    (dots,) = ax.plot(np.arange(len(calls)) + 1, calls, "o", color=BLUE, markersize=6 if len(calls) <= 50 else 3)
    line = ax.axhline(real, color=VERMILION, linewidth=2, zorder=1)
    ax.set_yscale("symlog", linthresh=1, linscale=0.5)
    ax.yaxis.set_major_formatter("{x:,.0f}")
    ax.set(ylim=(-0.3, 2 * max(real, calls[0], 6)), xlim=(0.3, len(calls) + 0.7))
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.set(xlabel="Shuffle, in order of calls", ylabel=f"Calls at a false discovery rate of {table['fdr'].iloc[0]:g}")
    ax.set_title(f"Calls in {np.count_nonzero(calls):,} of {len(calls):,} shuffles")
    legend(ax, {f"Real labels ({real:,})": line, f"Shuffled labels (median {np.median(calls):,g})": dots})
    return ax
