"""Tell what scale the values are on, or ask; and bring them to log2."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn, cast, get_args

import numpy as np

from ebayes import _store
from ebayes._messages import check_choice
from ebayes._study._request import InputScale, Request
from ebayes._study._source import Source
from ebayes._study._survey import Survey
from ebayes._typing import FloatArray
from ebayes.stats._expression import Block, Expression

#: No instrument reaches 2**50, so larger values are not guessed to be logs; past 100 they are not accepted as logs.
_LARGEST_GUESSED_LOG, _LARGEST_LOG = 50, 100
#: Mass spectrometers report log2 intensities from about here upwards.
_LOWEST_LOG_INTENSITY = 10
_CELL_COUNT_COLUMNS = {"n_cells", "psbulk_cells", "n_obs_aggregated"}
_BASES = {"log2": 2.0, "ln": np.e, "log10": 10.0}


@dataclass(frozen=True)
class Scale:
    """The scale of the stored values."""

    name: InputScale
    #: ``"given"``, ``"recorded"`` by the step that wrote the matrix, or ``"inferred"``.
    origin: str
    #: The base of stored logs.
    base: float = 2.0
    pseudocount: float = 0.0
    #: Whether the variance prior should follow the mean unless the user says otherwise.
    trend: bool = False
    #: The layer of weights that was written with the values.
    weights: str | None = None
    #: Whether batch effects were removed, so that the values must not be tested.
    for_plots: bool = False
    #: Whatever else the step that wrote the values recorded with them.
    facts: dict[str, Any] = field(default_factory=dict)

    def to_log2(self, raw: Expression) -> Expression:
        """The values as the methods take them. Counts stay counts, as their logs depend on the design."""
        if self.name == "linear":
            return raw.then(partial(_log2, pseudocount=self.pseudocount))
        return raw if self.base == 2 else raw.then(partial(_times, factor=np.log2(self.base)))

    def __str__(self) -> str:
        how = {"given": "", "recorded": " (as recorded)", "inferred": " (inferred; set `input_scale` if not)"}
        return self.name + (f" + {self.pseudocount:g}" if self.pseudocount else "") + how[self.origin]


def check_not_cells(source: Source, found: Survey, request: Request) -> None:
    """Refuse single cells as replicates."""
    if request.cells_as_samples or len(found.sample_zeros) < 100 or _CELL_COUNT_COLUMNS & set(source.obs.columns):
        return
    n_genes = np.count_nonzero(found.varies)
    n_zeros = np.median(found.sample_zeros) - np.count_nonzero(~found.varies & (found.high == 0))
    if n_zeros > 0.7 * n_genes and n_genes - n_zeros < 6000:
        sample = ["donor", request.groupby or "condition"]
        msg = (
            f"These {len(found.sample_zeros):,} rows look like single cells: a typical one is "
            f"{n_zeros / n_genes:.0%} zeros. Cells from one donor are not replicates, and testing them as such finds "
            f"differences that are not there. Sum their counts for each sample first, as in `bulk = "
            f"eb.pp.pseudobulk(adata, {sample!r}, by={request.split_by or 'cell_type'!r})`, and analyse `bulk`. "
            f"If the rows are independent, pass `cells_as_samples=True`."
        )
        raise ValueError(msg)


def find_scale(
    source: Source, raw: Expression, found: Survey, request: Request, *, for_testing: bool, zeros_allowed: bool
) -> Scale:
    """The scale that the user gave, checked against the values; or the recorded one; or what the values show."""
    varying = found.varies
    record = _store.recorded_scale(
        source.adata, request.layer, raw.genes[varying], found.low[varying], found.high[varying]
    )
    if record is not None and record.for_plots and for_testing:
        msg = (
            "Batch effects were removed from this matrix, for plots. Tests on it would take no account of what was "
            "estimated, and find too much. Test the matrix that it was made from, and pass the batch as `covariates`."
        )
        raise ValueError(msg)
    if record is not None and request.input_scale in (None, record.scale):
        scale = _named(cast(InputScale, record.scale), "recorded", source)
        scale = replace(scale, trend=scale.trend or record.trend, weights=record.weights, facts=record.facts)
    elif request.input_scale is None:
        scale = _named(_infer(source, raw, found, request.layer), "inferred", source)
    else:
        check_choice("input_scale", request.input_scale, get_args(InputScale))
        scale = _named(request.input_scale, "given", source)
    scale = replace(scale, for_plots=record is not None and record.for_plots)
    if request.pseudocount is not None:
        if scale.name != "linear" or isinstance(request.pseudocount, str) or not 0 <= request.pseudocount < np.inf:
            msg = (
                f'`pseudocount={request.pseudocount!r}` must be 0 or more, and goes with `input_scale="linear"`; '
                f"the scale here is {scale}."
            )
            raise ValueError(msg)
        scale = replace(scale, pseudocount=float(request.pseudocount))
    _check_against_values(scale, found, zeros_allowed=zeros_allowed)
    return scale


def _named(name: InputScale, origin: str, source: Source) -> Scale:
    if name != "log1p":
        return Scale(name, origin, _BASES.get(name, 2.0))
    flag: Any = source.adata.uns.get("log1p")
    base = flag.get("base") if hasattr(flag, "get") else None
    return Scale(name, origin, np.e if base is None else float(base), trend=True)


def _infer(source: Source, raw: Expression, found: Survey, layer: str | None) -> InputScale:
    varying = found.varies
    low, high = found.low[varying].min(), found.high[varying].max()
    zero_share = found.n_zero[varying].mean() / raw.n_samples
    flagged = "log1p" in source.adata.uns

    def ask(because: str, *likely: str) -> NoReturn:
        where = "`X`" if layer is None else f"layer {layer!r}"
        others = [name for name in source.layers if name != layer]
        msg = (
            f"Cannot tell the scale of {where} (values from {low:.4g} to {high:.4g}): {because}. Pass "
            + " or ".join(f'`input_scale="{name}"`' for name in likely)
            + (f", or choose another matrix with `layer=` from {others}." if others else ".")
        )
        raise ValueError(msg)

    if not found.whole and _standardised(source, raw, found):
        reason = "each gene is standardised, as by `sc.pp.scale`, so fold changes and the variance prior mean nothing"
        ask(f"{reason}. Use the values from before that step if you have them", "as_is")
    if found.whole and high <= 30:
        ask("they are whole numbers but small for counts, like scores or rounded logs", "counts", "log2", "as_is")
    if found.whole and low >= 0:
        if not found.has_small[varying].any() or found.n_missing[varying].any():
            ask("they are whole numbers, but all large or partly missing, like intensities", "linear", "counts")
        return "counts"
    if max(high, -low) > _LARGEST_GUESSED_LOG:
        reason = "they are too large for logs, like TPM or intensities (linear) or estimated counts (counts)"
        ask(reason, "linear", "counts", "as_is")
    if low < 0 and "pearson_residuals_normalization" in source.adata.uns and layer is None:
        ask("`uns` says that they are Pearson residuals, which are not logs. Use the counts if you have them", "as_is")
    if low < 0 and flagged and layer is None and _adjusted_log1p(raw, found):
        reason = "they look like scanpy's logs after `sc.pp.regress_out` or `sc.pp.combat`"
        ask(
            f"{reason}. Test the values from before that step, with the batch in `covariates`, if you can", "ln", "log2"
        )
    if low == 0 and not flagged and raw.take(varying).map_genes(_lowest_positive).min() > _LOWEST_LOG_INTENSITY:
        reason = "zeros lie far below all other values, like log intensities with 0 for missing"
        ask(f"{reason}. Set those to NaN, unless they are real", "log2", "linear")
    if low >= 0 and flagged and (layer is None or zero_share > 0):
        return "log1p"
    if low >= 0 and high <= 1:
        ask(
            "they lie between 0 and 1, like methylation or splicing ratios, which are best as logits", "as_is", "linear"
        )
    if low >= 0 and (flagged or zero_share >= 0.01):
        ask("they look like logs, but the base cannot be told", "log1p", "log2", "log10", "linear")
    return "log2"


def _standardised(source: Source, raw: Expression, found: Survey) -> bool:
    varying, flagged = found.varies, {"mean", "std"} <= set(source.var.columns)
    if flagged and np.mean((found.low < 0)[varying] & (found.high > 0)[varying]) > 0.5:
        return True
    n_observed = raw.n_samples - found.n_missing[varying]
    mean = found.total[varying] / n_observed
    if not flagged and np.abs(mean).max() > 0.01:
        return False
    squares = raw.take(varying).map_genes(_sum_squares, mean)
    # Programs differ in whether they divide by n or by n - 1.
    unit = np.isclose(squares, n_observed, rtol=0.02) | np.isclose(squares, n_observed - 1, rtol=0.02)
    return bool(unit.mean() > 0.9)


def _adjusted_log1p(raw: Expression, found: Survey) -> bool:
    """Whether every gene is centred, as by regression, or former zeros lie just below 0, as after ComBat."""
    varying = found.varies
    mean = found.total[varying] / (raw.n_samples - found.n_missing[varying])
    negative = found.low[varying & (found.low < 0)]
    return bool(np.abs(mean).max() < 0.01 or (len(negative) > 0.05 * len(mean) and np.median(negative) > -0.25))


def _check_against_values(scale: Scale, found: Survey, *, zeros_allowed: bool) -> None:
    varying = found.varies
    low, high = found.low[varying].min(), found.high[varying].max()
    problem = None
    if scale.name in {*_BASES, "log1p"} and max(high, -low) > _LARGEST_LOG:
        problem = 'that is too large for logs. Use "linear", "counts" or "as_is", and set codes for missing to NaN'
    elif scale.name in {"counts", "log1p"} and low < 0:
        problem = 'that scale has no negative values. Use "log2" for logs, or choose another `layer`'
    elif scale.name == "counts" and not found.whole and high <= 30:
        problem = 'small fractions are not counts. Use "log1p" or "log2", or choose the `layer` with the counts'
    elif scale.name == "counts" and found.n_missing[varying].any():
        problem = 'some are missing, and counts cannot be. Use "linear", or mask those genes with `mask_var`'
    elif scale.name == "linear" and low + scale.pseudocount <= 0 and not zeros_allowed:
        n_genes = np.count_nonzero(found.low[varying] + scale.pseudocount <= 0)
        problem = (
            f"{n_genes:,} genes have zeros or negative values, which have no log. Pass a `pseudocount` to add to all "
            f"values (above {abs(low):.4g}), or set them to NaN if they stand for values that were not measured"
        )
    if problem:
        msg = f'`input_scale="{scale.name}"` does not fit values from {low:.4g} to {high:.4g}: {problem}.'
        raise ValueError(msg)


def _sum_squares(block: Block, mean: FloatArray) -> FloatArray:
    return np.nansum((block.values - mean) ** 2, axis=0)


def _lowest_positive(block: Block) -> FloatArray:
    return block.values.min(axis=0, where=block.values > 0, initial=np.inf)


def _log2(block: Block, *, pseudocount: float) -> Block:
    return replace(block, values=np.log2(block.values + pseudocount if pseudocount else block.values))


def _times(block: Block, *, factor: float) -> Block:
    return replace(block, values=block.values * factor)
