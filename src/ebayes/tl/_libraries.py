"""The filter and the library sizes of a study of counts, as its `Counts` settings ask."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ebayes import stats
from ebayes._messages import listed, warn
from ebayes._study import Study, Values
from ebayes._typing import FloatArray
from ebayes.stats._expression import Block, Total
from ebayes.stats.counts import Counts
from ebayes.stats.counts._scale_factors import factors_of_detected
from ebayes.stats.prior._squeeze import MIN_GENES

#: No two libraries differ by a factor of e to this power.
_WIDEST_OFFSETS = 30
#: The default cut-off of 10 counts is under one count in a library this many times below the median; at this, two.
_THIN_GROUP, _TOLERABLE_SHORTFALL = 10, 5


@dataclass(frozen=True)
class Libraries:
    """Counts with their library sizes."""

    #: With the user's offsets, if there are any.
    counts: stats.Expression
    #: Each sample's total over the genes in use, and the size that the method takes it to have.
    totals: FloatArray
    effective: FloatArray
    #: How the one became the other, in words.
    scaling: str

    @property
    def factors(self) -> FloatArray:
        """The scale factors. With sizes of the user's own, a total can be 0."""
        return self.effective / np.where(self.totals > 0, self.totals, self.effective)

    def __str__(self) -> str:
        return (
            f"libraries of {self.totals.min():,.0f} to {self.totals.max():,.0f}; "
            f"{self.scaling} ({self.factors.min():.2f} to {self.factors.max():.2f})"
        )


def check_is_counts(values: Values, what: str) -> None:
    """Refuse values on any other scale."""
    if values.scale.name != "counts":
        msg = (
            f"{what} is for counts, but the scale here is {values.scale}. Name the `layer` that holds the counts "
            f'(the layers are: {listed(values.source.layers)}), or pass `input_scale="counts"` if these are counts.'
        )
        raise ValueError(msg)


def expressed_genes(study: Study, settings: Counts, totals: FloatArray | None = None) -> stats.ExpressedGenes:
    """Filter by the smallest group where there are groups, and else by the design's leverage."""
    return stats.filter_by_expression(
        study.raw,
        groups=study.design.groups,
        design=study.design.matrix,
        sizes=totals,
        min_count=settings.min_count,
        min_total=settings.min_total,
    )


def genes_to_analyse(study: Study, settings: Counts) -> stats.ExpressedGenes:
    """The filter of the tools, which also looks out for a group that was sequenced far less deeply than the rest.

    Where a gene's expected count is under about one, its log-CPM is mostly the half count that is added, and too high.
    In a whole group of thin libraries that passes for a difference.
    """
    totals, groups, levels = stats.library_sizes(study.raw), study.design.groups, study.design.levels or []
    typical = {level: np.median(totals[groups == number]) for number, level in enumerate(levels)}
    thinnest = min(typical, key=typical.__getitem__, default=None)
    if thinnest is not None and (shortfall := np.median(totals) / typical[thinnest]) > _THIN_GROUP:
        problem = f"The libraries of {thinnest!r} are {shortfall:.0f} times smaller than the median."
        needed = settings.min_count * shortfall / _TOLERABLE_SHORTFALL
        if len(levels) == 2:
            settings = replace(settings, min_count=needed)
            warn(f"{problem} The filter was raised to {needed:.0f} counts, as rarer genes cannot be compared with it.")
        else:
            # A stricter filter would take those genes from the comparisons of the other groups too.
            warn(
                f"{problem} Rare genes will seem higher in it than they are. Compare it with one other group at a "
                f"time, using `mask_obs`, and the filter is raised to suit."
            )
    return expressed_genes(study, settings, totals)


def check_enough_genes(n_genes: int, settings: Counts) -> None:
    """Refuse to estimate library sizes or a trend from a handful of genes."""
    own_sizes = settings.size_factors is not None or settings.offsets is not None
    if n_genes < (1 if own_sizes and not settings.voom else MIN_GENES):
        msg = (
            f"Only {n_genes} genes have enough counts, and library sizes and weights need at least {MIN_GENES}. "
            "Analyse all genes and pick yours from the results, lower `min_count` in `counts=eb.Counts(...)`, "
            "or give the sizes with `counts=eb.Counts(size_factors=..., voom=False)`."
        )
        raise ValueError(msg)


def libraries(values: Values, settings: Counts, totals: FloatArray | None = None) -> Libraries:
    """The library sizes over the genes in use, which all have counts. `totals` saves a pass if they are known."""
    counts = values.raw
    totals = stats.library_sizes(counts) if totals is None else totals
    if settings.offsets is not None:
        counts = values.with_layer("offsets", settings.offsets, "offsets")
        log_sizes, scaling = _mean_offsets(values, counts), f"offsets from {settings.offsets!r}"
    elif settings.size_factors is not None:
        log_sizes = np.log(_size_factors(values, settings.size_factors))
        scaling = f"size factors from {settings.size_factors!r}"
    else:
        _check_none_empty(values, totals)
        if settings.scaling is None:
            return Libraries(counts, totals, totals, "no scale factors")
        factors = factors_of_detected(counts, settings.scaling, totals)
        return Libraries(counts, totals, totals * factors, f"{settings.scaling!r} scale factors")

    log_totals = np.log(np.maximum(totals, 1))
    depth, given = log_totals - log_totals.mean(), log_sizes - log_sizes.mean()
    if np.ptp(depth) > np.log(1.5) and given @ depth < 0.3 * depth @ depth:
        warn(
            f"The {scaling} hardly follow the samples' totals, which differ {np.exp(np.ptp(depth)):.1f}-fold. They "
            f"must include sequencing depth: multiply scale factors, such as edgeR's `norm.factors`, by the totals."
        )
    return Libraries(counts, totals, np.exp(given + log_totals.mean()), scaling)


def _check_none_empty(values: Values, totals: FloatArray) -> None:
    if not totals.all():
        msg = (
            f"These samples have no counts in any of the {len(values.genes):,} genes that are analysed: "
            f"{listed(values.source.obs.index[values.samples[totals == 0]])}. Leave them out with `mask_obs`."
        )
        raise ValueError(msg)


def _size_factors(values: Values, name: str) -> FloatArray:
    column = values.obs(name, "size_factors")
    # decoupler's pseudobulks hold numbers as categories.
    numbers = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(float, na_value=np.nan)
    if (wrong := ~((numbers > 0) & np.isfinite(numbers))).any():
        msg = (
            f"`size_factors={name!r}` must hold positive numbers, but has {listed(column[wrong], 3)} for "
            f"{listed(column.index[wrong], 3)}. Correct them, or leave those samples out with `mask_obs`."
        )
        raise ValueError(msg)
    return numbers


def _mean_offsets(values: Values, counts: stats.Expression) -> FloatArray:
    spread, sums = counts.map_genes(_offset_summary)
    if (wrong := ~(spread < _WIDEST_OFFSETS)).any():
        msg = (
            f"`offsets` must be natural logs of library sizes, with none missing, but they are not finite or differ by "
            f"over {_WIDEST_OFFSETS} between samples for {listed(values.source.var.index[values.genes[wrong]], 3)}. "
            f"Take their logarithm, or leave those genes out with `mask_var`."
        )
        raise ValueError(msg)
    return sums / counts.n_genes


def _offset_summary(block: Block) -> tuple[FloatArray, Total]:
    assert block.offsets is not None
    with np.errstate(invalid="ignore"):
        return np.ptp(block.offsets, axis=0), Total(block.offsets.sum(axis=1))
