"""One comparison of a stored result, with the names, colours and units that its plots share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ebayes import _store
from ebayes._study import Data
from ebayes._typing import FloatArray, IntArray
from ebayes.get._model import values_at
from ebayes.pl._common import DOWN, QUIET, UP, level_colors, strips, title, wrapped
from ebayes.stats.variance._box_cox import transformed
from ebayes.stats.variance._classes import CLASSES

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class View:
    """A comparison. Pairs hold the cases, then the reference."""

    fit: _store.Fit
    number: int

    @classmethod
    def of(cls, adata: Data, key: str, comparison: str | None, stratum: str | None, mod: str | None) -> View:
        fit = _store.read(adata, key, mod=mod, tools=["variance_classes"]).fit(stratum)
        return cls(fit, fit.comparison(comparison))

    @property
    def comparison(self) -> str:
        return self.fit.comparisons[self.number]

    @property
    def title(self) -> str:
        return title(self.fit, self.comparison)

    @property
    def is_marginal(self) -> bool:
        return self.fit.result.options["method"] == "marginal"

    @property
    def side(self) -> IntArray:
        """For each sample of the fit: 1 for a case, -1 for the reference, 0 for neither."""
        return self.fit.model["sides"][:, self.number]

    @property
    def names(self) -> tuple[str, str]:
        design = self.fit.study["design"]
        return design["levels"][design["groups"][self.side.argmax()]], design["reference"] or "rest"

    @property
    def colors(self) -> list[Any]:
        levels = self.fit.study["design"]["levels"]
        colors = level_colors(self.fit, self.fit.result.arguments["groupby"], levels)
        case, reference = (colors[levels.index(name)] if name in levels else QUIET for name in self.names)
        return [case, reference]

    @property
    def class_colors(self) -> dict[str, Any]:
        stored = self.fit.adata.uns.get(f"{self.fit.result.key}_class_colors", ())
        return dict(zip(CLASSES, stored if len(stored) == len(CLASSES) else (UP, QUIET, DOWN), strict=True))

    def unit(self, *, as_modelled: bool = True) -> str:
        """The unit of the values: as the model saw them, or before it standardised them."""
        if as_modelled and self.fit.model.get("standardize"):
            return "standardised"
        if transform := self.fit.model.get("transform"):
            return transform["name"].replace("box_cox", "Box-Cox")
        return {"counts": "log2 CPM", "as_is": "as given"}.get(self.fit.study["scale"]["name"], "log2")

    def gene(self, field: str) -> Any:
        return self.fit.gene(field, self.comparison)

    def rows(self, table: str) -> pd.DataFrame:
        """The comparison's rows of one of the model's tables."""
        frame = self.fit.model[table]
        return frame[frame["comparison"] == self.comparison]

    def values(self, positions: IntArray) -> FloatArray:
        """The fit's samples x these genes, after any transform."""
        values, transform = values_at(self.fit, positions), self.fit.model.get("transform")
        if transform is None:
            return values
        scale = self.fit.study["scale"]
        stored = 2**values if scale["name"] == "linear" else values / np.log2(scale["base"])
        return transformed(stored, **transform)

    def strips(self, ax: Axes, values: FloatArray) -> None:
        """Each sample's value as a point above its group, the reference first, with the group's median as a bar."""
        used = self.side != 0
        groups = pd.Categorical.from_codes((self.side[used] > 0).astype(int), ["reference", "case"])
        # A level may itself be called "rest", and categories must differ.
        if len(set(self.names)) == 2:
            groups = groups.rename_categories(self.names[::-1])
        strips(ax, groups, values[used], self.colors[::-1], np.median)
        ax.set_xlabel(wrapped(self.fit.result.arguments["groupby"]))
