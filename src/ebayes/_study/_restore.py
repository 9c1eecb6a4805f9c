"""Keep a study with its results, and make it again from them. No formula is evaluated on the way back."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from ebayes._messages import listed
from ebayes._store import Fit
from ebayes._study._blocks import expression_of
from ebayes._study._design import Design
from ebayes._study._request import Request
from ebayes._study._scale import Scale
from ebayes._study._source import Source
from ebayes._study._study import Study, Values, new_study
from ebayes._study._survey import survey
from ebayes._typing import BoolArray, IntArray

_PER_SAMPLE = ("matrix", "groups", "cells", "absorb")


def describe(study: Study) -> dict[str, Any]:
    """What :func:`restore` needs, beside the object itself."""
    request = study.request
    weights_layer = request.weights if isinstance(request.weights, str) and study.sample_weights is None else None
    return {
        "design": {field.name: getattr(study.design, field.name) for field in fields(Design)},
        "scale": vars(study.scale),
        "layer": request.layer,
        "blocks": study.blocks,
        "sample_weights": study.sample_weights,
        "value_weights": weights_layer or ("weights" in study.raw.matrices),
        "n_unmasked": int(np.count_nonzero(study.status != 1)),
        "n_tested": len(study.genes),
        "n_missing": int(study.n_missing[study.genes].sum()),
    }


def restore(fit: Fit, *, genes: BoolArray | None = None, all_genes: bool = True) -> Study:
    """The study of a stored fit, as it was before the method left out any gene. Samples are in the object's order.

    It is an error if samples of the fit are gone or its values have changed, and with `all_genes` if genes are gone.
    `genes` restricts it to some of the object's genes.
    """
    stored, source, key = fit.study, Source(fit.adata), fit.result.key
    positions = fit.sample_positions()
    order = np.argsort(positions)
    unmasked = np.asarray(fit.gene("status") != "masked")
    if all_genes and genes is None and unmasked.sum() != stored["n_unmasked"]:
        msg = (
            f"This needs the {stored['n_unmasked']:,} genes that {key!r} was fitted to, but the object now has "
            f"{unmasked.sum():,} of them. Use the whole object, or run the analysis again on this one."
        )
        raise ValueError(msg)
    if stored["value_weights"] is True:
        msg = f"{key!r} was fitted with an array of weights, which is not kept. Put them in a layer, and run it again."
        raise ValueError(msg)
    matrices = {"values": source.matrix(stored["layer"])}
    raw = expression_of(matrices, positions[order], np.flatnonzero(unmasked if genes is None else unmasked & genes))
    found = survey(raw, order)
    magnitude = len(order) * np.nan_to_num(np.fmax(np.abs(found.low), np.abs(found.high)))
    if (changed := ~(np.abs(found.checksum - fit.gene("checksum")[raw.genes]) <= 1e-7 * magnitude)).any():
        names = listed(source.var.index[raw.genes[changed]], 3)
        msg = (
            f"The values that {key!r} was fitted to have changed since, for {names}. "
            f"Run the analysis again; keeping its input in a layer of its own avoids this."
        )
        raise ValueError(msg)
    if stored["value_weights"]:
        raw = replace(raw, matrices=matrices | {"weights": source.matrix(stored["value_weights"], "weights")})
    design = stored["design"] | {name: _rows(stored["design"][name], order) for name in _PER_SAMPLE}
    return new_study(
        Values(source, raw, Scale(**stored["scale"])),
        found,
        request=Request(**fit.result.arguments),
        design=Design(**design),
        stratum=fit.stratum,
        blocks=_rows(stored["blocks"], order),
        sample_weights=_rows(stored["sample_weights"], order),
    )


def describe_columns(data: dict[str, Any], rows: IntArray) -> dict[str, str]:
    """Each design column in a few words: its levels with their sizes, or its range."""
    described = {}
    for name, column in data.items():
        values = column[rows]
        if isinstance(values, pd.Categorical):
            sizes = zip(values.categories, np.bincount(values.codes), strict=False)
            levels = [f"{level} ({size})" for level, size in sizes if size]
            described[name] = ", ".join(levels[:10]) + (f" and {len(levels) - 10} more" if len(levels) > 10 else "")
        else:
            described[name] = f"a number (slope) from {values.min():.4g} to {values.max():.4g}"
    return described


def _rows(array: Any, order: IntArray) -> Any:
    return None if array is None else array[order]
