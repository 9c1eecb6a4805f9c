"""The design of a batch removal: the columns to take out, and those to keep."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ebayes._messages import listed, warn
from ebayes._study._columns import categories, is_missing
from ebayes._study._formula import check_width
from ebayes._study._request import Names, Request, as_list
from ebayes._study._sheet import Columns, Sheet
from ebayes._study._source import Source
from ebayes._typing import BoolArray, FloatArray
from ebayes.stats.linear._design import column_space
from ebayes.stats.normalize._batch import is_confounded, sum_to_zero


@dataclass(frozen=True)
class Unwanted:
    """The samples that have all the values needed, and their columns."""

    used: BoolArray
    removed: FloatArray
    kept: FloatArray


def unwanted_design(
    source: Source, used: BoolArray, batch: Names | None, covariates: Names | None, keep: Names | pd.DataFrame | None
) -> Unwanted:
    """Batches coded to sum to zero and centred covariates, checked against what is to be kept."""
    is_design = isinstance(keep, pd.DataFrame) or (isinstance(keep, str) and keep.lstrip().startswith("~"))
    requests = Request(covariates=covariates), Request(design=keep) if is_design else Request(covariates=keep)
    if isinstance(batch, pd.Series | np.ndarray):
        source.column(batch, "batch")
    batches = {name: source.column(name, "batch") for name in as_list(batch)}
    if not batches and covariates is None:
        msg = "Say what to remove: `obs` columns as `batch`, or as `covariates`."
        raise TypeError(msg)
    for name in [] if is_design else as_list(keep):
        if name not in source.adata.obsm:
            source.column(name, "keep")
    named = [Columns.named_by(source, request, used) for request in requests]
    missing = {name: is_missing(column) for name, column in batches.items()} | named[0].missing() | named[1].missing()
    for name, lacking in missing.items():
        if not (used & ~lacking).any():
            msg = f"No sample in use has a value for {name!r}. Fill the column, or leave it out."
            raise ValueError(msg)
        if (dropped := used & lacking).any():
            warn(f"These samples have no value for {name!r}, and get NaN: {listed(source.obs.index[dropped], 20)}.")
            used = used & ~lacking

    samples = np.flatnonzero(used)
    others, kept = (
        Sheet.of(columns, request, samples, np.zeros(len(samples), dtype=int))
        for columns, request in zip(named, requests, strict=True)
    )
    parts = {}
    for name, column in batches.items():
        levels = categories(column.iloc[samples])
        check_width(len(levels.categories), repr(name))
        parts[name] = sum_to_zero(levels.codes)
    centred = others.matrix - others.matrix[0]
    centred -= centred.mean(axis=0)
    parts |= {name: centred[:, np.array(others.terms) == name] for name in as_list(covariates) if name not in parts}
    removed, with_constant = np.hstack(list(parts.values())), np.column_stack([np.ones(len(samples)), kept.matrix])
    _check_separable(parts, with_constant, [term for term in dict.fromkeys(kept.terms) if term != "Intercept"])
    return Unwanted(used, removed, with_constant)


def _check_separable(parts: dict[str, FloatArray], kept: FloatArray, kept_names: list[str]) -> None:
    removed = np.hstack(list(parts.values()))
    if not removed.any():
        msg = f"{listed(parts)} is the same for all samples in use, so there is nothing to remove. Check the column."
        raise ValueError(msg)
    if is_confounded(removed, kept):
        culprits = [name for name, part in parts.items() if part.any() and is_confounded(part, kept)] or list(parts)
        msg = (
            f"{listed(culprits)} is confounded with {listed(kept_names)}, which is to be kept: removing one would "
            f"remove the other. No correction can separate them; leave {listed(culprits)} out."
        )
        raise ValueError(msg)
    if column_space(np.hstack([kept, removed])).rank >= len(kept):
        msg = (
            f"{listed([*parts, *kept_names])} would fit all {len(kept)} samples exactly, and leave no variation. "
            f"Drop a term; pass a measurement as one of the `covariates`, and not as a `batch`."
        )
        raise ValueError(msg)
