"""Library sizes, and the filter that keeps genes with enough counts to test (Chen, Lun and Smyth 2016)."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ebayes._messages import listed
from ebayes._typing import BoolArray, FloatArray
from ebayes.stats._expression import Block, Expression, Total
from ebayes.stats.linear._design import column_space

#: In groups larger than this, only a share of the further samples has to express a gene.
_LARGE_GROUP, _SHARE_OF_FURTHER_SAMPLES = 10, 0.7


@dataclass(frozen=True)
class ExpressedGenes:
    """The genes that pass the filter."""

    keep: BoolArray = field(repr=False)
    #: Each sample's total over the kept genes.
    library_sizes: FloatArray = field(repr=False)
    #: A kept gene reaches `min_cpm` counts per million in at least `min_samples` samples.
    min_cpm: float
    min_samples: float


def library_sizes(counts: ArrayLike | Expression) -> FloatArray:
    """Each sample's total count.

    Parameters
    ----------
    counts
        Samples x genes. None may be negative or missing.

    Examples
    --------
    >>> library_sizes([[1, 2], [30, 40]]).tolist()
    [3.0, 70.0]
    """
    return Expression.of(counts).map_genes(_checked_totals)


def _checked_totals(block: Block) -> Total:
    totals = block.values.sum(axis=1)
    if not (np.isfinite(totals).all() and block.values.min(initial=0) >= 0):
        wrong = block.values[~np.isfinite(block.values) | (block.values < 0)]
        msg = f"Counts cannot be negative, missing or infinite, but the matrix holds {listed(np.unique(wrong), 3)}."
        raise ValueError(msg)
    return Total(totals)


def positive_sizes(counts: Expression, sizes: ArrayLike | None) -> FloatArray:
    """The given library sizes or else the samples' totals, checked."""
    sizes = library_sizes(counts) if sizes is None else np.asarray(sizes, dtype=float)
    if sizes.shape != (counts.n_samples,):
        msg = f"Expected a library size for each of {counts.n_samples} samples (rows), but got shape {sizes.shape}."
        raise ValueError(msg)
    if len(empty := np.flatnonzero(~((sizes > 0) & np.isfinite(sizes)))):
        msg = f"The samples in rows {listed(empty)} have no positive library size. Leave them out."
        raise ValueError(msg)
    return sizes


def filter_by_expression(
    counts: ArrayLike | Expression,
    *,
    groups: ArrayLike | None = None,
    design: ArrayLike | None = None,
    sizes: ArrayLike | None = None,
    min_count: float = 10,
    min_total: float = 15,
) -> ExpressedGenes:
    """Find the genes that have a worthwhile count in about as many samples as the smallest group has.

    The rule does not look at which samples those are, so it does not bias the tests that follow.

    Parameters
    ----------
    counts
        Samples x genes.
    groups
        Each sample's group.
    design
        Samples x columns. Without `groups`, one over its largest leverage stands for the smallest group's size.
        With neither, all samples are one group.
    sizes
        Effective library sizes; by default the samples' totals.
    min_count
        The count needed in a library of the median size, and in proportion in the others.
    min_total
        The count needed over all samples.

    Examples
    --------
    >>> counts = [[20, 20, 900], [20, 0, 900], [0, 0, 900], [0, 0, 900]]
    >>> filter_by_expression(counts, groups=["a", "a", "b", "b"]).keep.tolist()
    [True, False, True]
    """
    counts = Expression.of(counts)
    sizes = positive_sizes(counts, sizes)
    min_samples = _smallest_group(counts.n_samples, groups, design)
    if min_samples > _LARGE_GROUP:
        min_samples = _LARGE_GROUP + _SHARE_OF_FURTHER_SAMPLES * (min_samples - _LARGE_GROUP)
    median = float(np.median(sizes))
    # The ratio comes first, so that a library of exactly the median size needs exactly `min_count`.
    needed = min_count * (sizes / median)
    keep, kept_sizes = counts.map_genes(partial(_passes, needed=needed, min_samples=min_samples, min_total=min_total))
    return ExpressedGenes(keep, kept_sizes, 1e6 * min_count / median, min_samples)


def _smallest_group(n_samples: int, groups: ArrayLike | None, design: ArrayLike | None) -> float:
    given = design if groups is None else groups
    if given is None:
        return n_samples
    if len(given := np.asarray(given)) != n_samples:
        msg = f"The counts have {n_samples} samples (rows), but the groups or design have {len(given)}."
        raise ValueError(msg)
    if groups is not None:
        return int(np.unique(given, return_counts=True)[1].min())
    return float(1 / column_space(np.column_stack([np.ones(n_samples), given])).leverage.max())


def _passes(block: Block, *, needed: FloatArray, min_samples: float, min_total: float) -> tuple[BoolArray, Total]:
    counts = block.values
    n_expressing = (counts >= needed[:, None]).sum(axis=0, dtype=np.int32)
    keep = (n_expressing >= min_samples - 1e-9) & (np.ones(len(counts)) @ counts >= min_total)
    return keep, Total(counts @ keep.astype(float))
