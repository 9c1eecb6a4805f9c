"""What the plots of samples share: their colours."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ebayes._study import Source, categories, is_missing
from ebayes.pl._common import BLUE, QUIET, level_colors


def sample_groups(source: Source, color: str | None, *, by_sample: bool = True) -> tuple[pd.Categorical, list[Any]]:
    """Each sample's group in a legend, and each group's colour."""
    names = source.obs.index
    if color is None:
        if by_sample and len(names) <= 8 and names.is_unique:
            return pd.Categorical(names, names), level_colors(source.adata, None, names)
        return pd.Categorical(["samples"] * len(names)), [BLUE]
    column = source.column(color, "color")
    missing = is_missing(column)
    levels = categories(column[~missing])
    codes = np.full(len(column), len(levels.categories))
    codes[~missing] = levels.codes
    labels, colors = levels.categories.tolist(), level_colors(source.adata, color, levels.categories)
    if missing.any():
        labels, colors = [*labels, "(no value)"], [*colors, QUIET]
    return pd.Categorical.from_codes(codes, labels), colors
