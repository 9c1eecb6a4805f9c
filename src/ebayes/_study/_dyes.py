"""The design of a two-colour experiment, from the RNA source in each channel."""

import numpy as np
import pandas as pd

from ebayes._messages import listed
from ebayes._study._columns import categories, find_level, is_missing
from ebayes._study._request import Level
from ebayes._study._source import Source
from ebayes.stats.linear._design import column_space


def dye_design(source: Source, red: str, green: str, reference: Level | None, *, dye_effect: bool) -> pd.DataFrame:
    """Arrays x sources other than the reference, all of which the arrays can compare with it."""
    channels = source.column(red, "red"), source.column(green, "green")
    labelled = ~(is_missing(channels[0]) | is_missing(channels[1]))
    both = f"{red} and {green}"
    sources = categories(pd.Series([*channels[0][labelled], *channels[1][labelled]], name=both, dtype=object))
    names = sources.categories.tolist()
    on_red, on_green = sources.codes.reshape(2, labelled.sum(), 1) == np.arange(len(names))
    if np.array_equal(on_red, on_green):
        msg = f"No array has different sources in {red!r} and {green!r}, so there is nothing to compare. Check both."
        raise ValueError(msg)
    if reference is None:
        baseline = int((on_red | on_green).all(axis=0).argmax())
    else:
        baseline = find_level(reference, names, "reference", both)
    others = [name for name in names if name != names[baseline]]
    matrix = np.delete(on_red.astype(float) - on_green, baseline, axis=1)
    if not (linked := column_space(matrix).estimable(np.eye(len(others)))).all():
        msg = (
            f"No chain of arrays links {listed(np.array(others)[~linked])} to the reference {names[baseline]!r}, so "
            f"log ratios cannot compare them. Check the labels, or analyse each linked set of arrays on its own."
        )
        raise ValueError(msg)
    if dye_effect:
        if column_space(matrix).spans(np.ones(len(matrix))):
            msg = f"Without a dye swap the dye effect is confounded with {listed(others)}. Leave `dye_effect` out."
            raise ValueError(msg)
        matrix, others = np.column_stack([np.ones(len(matrix)), matrix]), ["dye", *others]
    filled = np.full((len(labelled), len(others)), np.nan)
    filled[labelled] = matrix
    return pd.DataFrame(filled, index=source.obs.index, columns=others)
