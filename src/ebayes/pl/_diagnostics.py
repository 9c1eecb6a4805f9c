"""One page of checks for any stored result."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ebayes import _store
from ebayes._study import Data
from ebayes.pl._common import new_panels, title, wrapped

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["diagnostics"]

#: A panel draws on the Axes that it is given as `ax`.
Panel = Callable[..., Any]
PanelsFor = Callable[[_store.Fit, "str | None"], list[Panel]]
_PANELS: dict[str, PanelsFor] = {}


def panels_of(tool: str) -> Callable[[PanelsFor], PanelsFor]:
    """Register `f(fit, comparison)`, which lists the panels of the page for a result of `tl.<tool>`."""
    return lambda panels: _PANELS.setdefault(tool, panels)


def diagnostics(
    adata: Data, key: str = "de", *, comparison: str | None = None, stratum: str | None = None, mod: str | None = None
) -> Figure:
    """Draw the checks that suit a stored result on one page.

    Parameters
    ----------
    adata, key, mod
        The object, the result's key, and the modality if several have that key.
    comparison, stratum
        Which one to check; the first by default. The page's title names it.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.moderated_t(adata, "lineage")
    >>> figure = eb.pl.diagnostics(adata, "de")
    """
    result = _store.read(adata, key, mod=mod, tools=sorted(_PANELS))
    fit = result.select(stratum)[0]
    if comparison is not None or fit.comparisons:
        comparison = fit.comparisons[0 if comparison is None else fit.comparison(comparison)]
    panels = _PANELS[result.tool](fit, comparison)
    figure, axes = new_panels(len(panels), 2 if len(panels) == 4 else 3)
    for panel, ax in zip(panels, axes, strict=True):
        panel(ax=ax)
        if ax.get_title() in {title(fit), title(fit, comparison)}:
            ax.set_title("")
    figure.suptitle(wrapped(", ".join(filter(None, [f"tl.{result.tool} ({key!r})", comparison, fit.stratum])), 100))
    return figure
