"""Log2 counts per million."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ebayes._typing import FloatArray
from ebayes.stats._expression import Block, Expression
from ebayes.stats.counts._filter import positive_sizes


def log_cpm(counts: ArrayLike | Expression, *, sizes: ArrayLike | None = None, prior_count: float = 2) -> Expression:
    """Log2 counts per million, with a prior count in proportion to each library's size.

    A zero therefore has the same value in every sample, however deep.

    Parameters
    ----------
    counts
        Samples x genes.
    sizes
        Effective library sizes; by default the samples' totals.
    prior_count
        The count added in a library of the mean size.

    Returns
    -------
    The values, computed as they are read; :meth:`Expression.to_array` gives them all.

    Examples
    --------
    >>> log_cpm([[0, 999_996], [0, 999_996]]).to_array().round(3).tolist()
    [[1.0, 19.932], [1.0, 19.932]]
    """
    return with_offsets(counts, sizes).then(partial(_log_cpm, prior_count=prior_count))


def with_offsets(counts: ArrayLike | Expression, sizes: ArrayLike | None) -> Expression:
    """Counts whose blocks carry the log of their library sizes. Offsets already there are moved to that level."""
    counts = Expression.of(counts)
    return counts.then(partial(_set_offsets, log_sizes=np.log(positive_sizes(counts, sizes))[:, None]))


def _set_offsets(block: Block, *, log_sizes: FloatArray) -> Block:
    if block.offsets is None:
        return replace(block, offsets=log_sizes)
    return replace(block, offsets=block.offsets + (log_sizes.mean() - block.offsets.mean(axis=0)))


def effective_sizes(block: Block) -> FloatArray:
    """Samples x genes (or x 1): the library sizes of a block that has passed :func:`with_offsets`."""
    assert block.offsets is not None
    return np.exp(block.offsets)


def _log_cpm(block: Block, *, prior_count: float) -> Block:
    sizes = effective_sizes(block)
    mean_size = sizes.mean(axis=0)
    # This is log2(1e6 (count + prior) / (size + 2 prior)), arranged so that zeros are equal to the last digit.
    of_zero = np.log2(1e6 * prior_count / (mean_size + 2 * prior_count))
    return replace(block, values=np.log2(block.values * (mean_size / prior_count / sizes) + 1) + of_zero)
