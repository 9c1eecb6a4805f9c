"""From an object and the shared arguments to checked studies, one for each stratum."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from ebayes import _store
from ebayes._messages import listed, warn
from ebayes._study._blocks import Matrix, expression_of
from ebayes._study._columns import categories, is_missing
from ebayes._study._design import build_design
from ebayes._study._request import Data, Request
from ebayes._study._scale import check_not_cells, find_scale
from ebayes._study._sheet import Columns, Sheet
from ebayes._study._source import Source
from ebayes._study._study import Study, Values, new_study, without_minus_infinity
from ebayes._study._survey import Survey, survey
from ebayes._typing import BoolArray, FloatArray, IntArray
from ebayes.stats._expression import Block, Expression


@dataclass(frozen=True)
class Strata:
    """The studies of one call. Making one raises a ValueError if that stratum cannot be fitted."""

    #: Under the key None without `split_by`.
    studies: dict[str | None, Callable[[], Study]]
    #: The samples that were left out, and not by a mask, for each reason.
    left_out: dict[str, list[str]]
    #: The positions of the samples of all strata, and their design columns.
    samples: IntArray
    sheet: Sheet


def read_values(data: Data, request: Request) -> Values:
    """For a `pp` step: the values and their scale. No design is read, and no sample or gene is left out unasked."""
    source = Source.of(data, request.mod)
    request = replace(request, layer=source.layer_name(request.layer))
    samples, genes = source.mask(request.mask_obs, "obs"), source.mask(request.mask_var, "var")
    raw = expression_of({"values": source.matrix(request.layer)}, np.flatnonzero(samples), np.flatnonzero(genes))
    found = survey(raw)
    _check_values(source, raw, found)
    if found.n_minus_infinity:
        raw = raw.then(without_minus_infinity)
    judged = raw
    if (empty := _empty(found, request)).any() and not empty.all():
        judged = replace(raw, samples=raw.samples[~empty])
        found = survey(judged)
    return Values(source, raw, find_scale(source, judged, found, request, for_testing=False, zeros_allowed=True))


def build_strata(data: Data, request: Request, *, test_needed: bool = True, zeros_allowed: bool = False) -> Strata:
    """Check the input of a tool. With `zeros_allowed`, genes with linear values that have no log get a status."""
    source = Source.of(data, request.mod)
    request = replace(request, layer=source.layer_name(request.layer), mod=source.mod)
    matrix = source.matrix(request.layer)
    used, genes = source.mask(request.mask_obs, "obs"), np.flatnonzero(source.mask(request.mask_var, "var"))
    named = Columns.named_by(source, request, used)
    sample_weights, value_weights = source.weights(request.weights, used)
    grouping = {"block": request.block, "split_by": request.split_by}
    labels = {argument: source.column(name, argument) for argument, name in grouping.items() if name is not None}
    left_out = _LeftOut(source, used)
    for name, missing in (named.missing() | {str(c.name): is_missing(c) for c in labels.values()}).items():
        left_out.drop(missing, f"no value for {name!r}")
    if sample_weights is not None:
        _check_weights(sample_weights[used])
        left_out.drop(np.isnan(sample_weights), "no value for `weights`")
        left_out.drop(sample_weights == 0, "a weight of 0", expected=True)

    names, strata, surveys = _surveyed(matrix, genes, labels.get("split_by"), left_out, request)
    samples, found = np.flatnonzero(used), Survey.pooled(surveys)
    raw = expression_of({"values": matrix}, samples, genes)
    _check_values(source, raw, found)
    check_not_cells(source, found, request)
    scale = find_scale(source, raw, found, request, for_testing=True, zeros_allowed=zeros_allowed)
    if request.weights is None and scale.weights is not None:
        request, value_weights = replace(request, weights=scale.weights), source.matrix(scale.weights, "weights")
    if value_weights is not None:
        _check_weights(expression_of({"values": value_weights}, samples, genes).map_genes(_extremes))
        raw = replace(raw, matrices={"values": matrix, "weights": value_weights})
    sheet = Sheet.of(named, request, samples, strata)
    if test_needed and request.block is None:
        _check_counted_once(source, samples, strata, sheet)
    blocks = categories(labels["block"].iloc[samples]).codes if "block" in labels else None

    def study(number: int) -> Study:
        rows = np.flatnonzero(strata == number)
        return new_study(
            Values(source, replace(raw, samples=samples[rows]), scale),
            surveys[number],
            request=request,
            design=build_design(sheet.take(rows), request, test_needed=test_needed),
            stratum=names[number],
            blocks=None if blocks is None else np.unique(blocks[rows], return_inverse=True)[1],
            sample_weights=None if sample_weights is None else sample_weights[samples[rows]],
        )

    studies = {name: partial(study, number) for number, name in enumerate(names)}
    return Strata(studies | left_out.emptied_strata(labels.get("split_by"), names), left_out.reasons, samples, sheet)


class _LeftOut:
    """Takes samples out of `used`, and keeps the reasons."""

    def __init__(self, source: Source, used: BoolArray) -> None:
        self.names, self.used, self.unmasked = source.obs.index, used, used.copy()
        self.reasons: dict[str, list[str]] = {}

    def drop(self, samples: BoolArray, reason: str, *, expected: bool = False) -> None:
        if not (dropped := samples & self.used).any():
            return
        self.used &= ~dropped
        if not self.used.any():
            msg = f"No sample is left to analyse: all {dropped.sum():,} that remained have {reason}."
            raise ValueError(msg)
        self.reasons.setdefault(reason, []).extend(self.names[dropped].tolist())
        if not expected:
            warn(f"Left out {dropped.sum():,} of the samples for having {reason}: {listed(self.names[dropped], 20)}.")

    def emptied_strata(
        self, split_by: pd.Series | None, kept: list[str | None]
    ) -> dict[str | None, Callable[[], Study]]:
        def no_samples() -> Study:
            msg = "All of its samples were left out."
            raise ValueError(msg)

        if split_by is None or not self.reasons:
            return {}
        levels = categories(split_by[self.unmasked & ~is_missing(split_by)]).categories
        return {level: no_samples for level in levels if level not in kept}


def _surveyed(
    matrix: Matrix, genes: IntArray, split_by: pd.Series | None, left_out: _LeftOut, request: Request
) -> tuple[list[str | None], IntArray, list[Survey]]:
    """The strata, each sample's stratum and each stratum's survey, once empty samples are out."""
    done: dict[bytes, Survey] = {}
    while True:
        samples = np.flatnonzero(left_out.used)
        names: list[str | None] = [None]
        strata = np.zeros(len(samples), dtype=int)
        if split_by is not None:
            levels = categories(split_by.iloc[samples])
            names, strata = levels.categories.tolist(), levels.codes.astype(int)
            if len(names) == len(samples):
                msg = f"`split_by={split_by.name!r}` puts each sample in a stratum of its own. Name a column of groups."
                raise ValueError(msg)
        empty, surveys = np.zeros(len(left_out.used), dtype=bool), []
        for members in (samples[strata == number] for number in range(len(names))):
            if (key := members.tobytes()) not in done:
                done[key] = survey(expression_of({"values": matrix}, members, genes))
            surveys.append(done[key])
            empty[members] = _empty(done[key], request)
        if not empty.any():
            return names, strata, surveys
        left_out.drop(empty, "no counts or values at all")


def _empty(found: Survey, request: Request) -> BoolArray:
    n_genes = len(found.low)
    # Among a handful of genes, or of values that are not expression, zeros throughout can be a real measurement.
    zeros_are_values = request.input_scale == "as_is" or (n_genes < 10 and not found.whole)
    return found.sample_missing + (0 if zeros_are_values else found.sample_zeros) == n_genes


def _check_values(source: Source, raw: Expression, found: Survey) -> None:
    if (infinite := found.high == np.inf).any():
        genes = listed(source.var.index[raw.genes[infinite]])
        msg = f"These genes have a value of +inf, as from a division by zero: {genes}. Correct it, or set it to NaN."
        raise ValueError(msg)
    if not found.varies.any():
        msg = f"None of the {raw.n_genes:,} genes varies between the {raw.n_samples:,} samples in use. Check `layer`."
        raise ValueError(msg)
    if found.n_minus_infinity:
        warn(
            f"{found.n_minus_infinity:,} values are -inf, as from log(0), and are treated as missing. "
            f"To keep them, add a pseudocount before taking logs."
        )


def _check_counted_once(source: Source, samples: IntArray, strata: IntArray, sheet: Sheet) -> None:
    """Refuse the pseudobulks of one sample, as for its several cell types, as replicates of each other."""
    columns, _ = _store.pseudobulk_columns(source.adata)
    if not columns or not set(columns) <= set(source.obs.columns):
        return
    codes = [pd.factorize(source.obs[name].iloc[samples])[0] for name in columns]
    # One irregular sum of a design's row stands for the row.
    row = (sheet.matrix * np.sqrt(np.arange(2, sheet.matrix.shape[1] + 2) + np.pi)).sum(axis=1)
    if (repeated := pd.DataFrame(np.column_stack([strata, row, *codes])).duplicated(keep=False).to_numpy()).any():
        msg = (
            f"Some pseudobulks come from one sample (the same {listed(columns)}), and would count as independent "
            f"replicates: {listed(source.obs.index[samples[repeated]], 4)}. Pass the column that tells them apart, "
            f"such as the cell type, as `split_by`; or keep one of its levels; or pass the sample as `block`."
        )
        raise ValueError(msg)


def _extremes(block: Block) -> FloatArray:
    return np.array([np.fmin.reduce(block.values), np.fmax.reduce(block.values)]).T


def _check_weights(weights: FloatArray) -> None:
    if np.any(weights < 0) or np.isinf(weights).any() or not np.any(weights > 0):
        low, high = np.fmin.reduce(weights, axis=None), np.fmax.reduce(weights, axis=None)
        msg = f"`weights` are precisions: finite, 0 or more, and not all 0. These run from {low:g} to {high:g}."
        raise ValueError(msg)
